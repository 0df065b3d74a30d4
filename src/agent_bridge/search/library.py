"""Keeps the index in step with the clients' transcripts, in slices short enough to answer questions between.

Transcripts are read in the order of their last change, so that higher ids in the index mean more recent work.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import cast

from agent_bridge import clients
from agent_bridge.clients.records import from_bridge
from agent_bridge.model.text import one_line
from agent_bridge.model.transcript import (
    END,
    Bookmark,
    Change,
    Cut,
    Entry,
    Facts,
    Reader,
    Rewritten,
    Stamp,
    folder_digest,
)
from agent_bridge.search.index import Index, Source
from agent_bridge.search.masking import mask
from agent_bridge.search.protocol import Feed, Progress, Settings
from agent_bridge.system import repos

log = logging.getLogger(__name__)

BATCH_CHARACTERS = 500_000
RETRY_SECONDS = 10
NOT_UNDERSTOOD = "none of its records is a message in a format that this version knows"
FIRST_PROMPTS = """
SELECT id FROM entries WHERE source = ? AND role IN ('user', 'peer') AND kind = 'text' ORDER BY position LIMIT 5"""
READERS = cast(dict[str, Reader], clients.parts("transcript"))

Stop = Callable[[], bool]


@dataclass
class Pending:
    """A transcript that has changed since it was read."""

    client: str
    stamp: Stamp
    mark: Bookmark | None = None
    changes: Iterator[list[Change]] | None = None


class Library:
    def __init__(self, path: Path, exclude: list[str]) -> None:
        self.exclude = exclude
        self._excluded = [Path(os.path.realpath(os.path.expanduser(folder))) for folder in exclude if folder]
        self.index = Index(path, [str(folder) for folder in self._excluded])
        self.pending: dict[str, Pending] = {}
        self._listed: dict[str, dict[str, Stamp]] | None = None
        self._retry_at = float("inf")

    def refresh(self, settings: Settings, part: str = "") -> None:
        """Finds what has changed and forgets what is gone, among the transcripts with `part` in their address."""
        listed: dict[str, dict[str, Stamp]] = {client: {} for client in READERS}
        for client, folders in settings.folders.items():
            for folder in folders:
                listed[client] |= READERS[client].find(folder, part)
        if not part and listed == self._listed and time.monotonic() < self._retry_at:
            return
        self._listed, self._retry_at = (self._listed, 0) if part else (listed, float("inf"))
        read = {
            each.address: each for each in self.index.sources.values() if part in each.address and not each.is_notes
        }
        if gone := [source for address, source in read.items() if address not in listed.get(source.client, ())]:
            with self.index.db:
                for source in gone:
                    self.index.forget(source)
        changed = [
            (stamp.modified_ns, address, Pending(client, stamp))
            for client, stamps in listed.items()
            for address, stamp in stamps.items()
            if address not in read or read[address].stamp != stamp
        ]
        earlier = self.pending
        self.pending = {address: each for address, each in earlier.items() if part not in address}
        for _, address, fresh in sorted(changed, key=lambda each: each[:2]):
            self.pending[address] = (
                earlier[address] if address in earlier and earlier[address].stamp == fresh.stamp else fresh
            )

    def progress(self) -> Progress | None:
        if not self.pending:
            return None
        total = sum(stamp.size for stamps in (self._listed or {}).values() for stamp in stamps.values())
        left = sum(
            each.stamp.size - min(each.mark.offset if each.mark else 0, each.stamp.size)
            for each in self.pending.values()
        )
        return Progress(max(total - left, 0), max(total, left))

    def catch_up(self, stop: Stop, addresses: list[str] | None = None) -> None:
        """Reads pending transcripts, or only those named, until `stop` says so."""
        if not self.pending:
            return
        with self.index.db:
            for address in list(self.pending) if addresses is None else addresses:
                if self._advance(address, self.pending[address], stop):
                    del self.pending[address]
                if stop():
                    break

    def work(self, stop: Stop) -> None:
        if self.pending:
            return self.catch_up(stop)
        erased = False
        with self.index.db:
            while self.index.has_chores and not erased and not stop():
                erased = self.index.chore()
        if erased or not self.index.has_chores:
            self.index.empty_log()
        return None

    @property
    def busy(self) -> bool:
        return bool(self.pending) or self.index.has_chores

    def take(self, feed: Feed) -> None:
        """Notes that the index has already are left out, so a feed can be sent twice."""
        known = self.index.counters.get(feed.series, 0)
        if feed.after > known:
            # The index has been built anew since this was asked for, and would be left with a gap.
            return
        changed = {}
        with self.index.db:
            for note in feed.notes:
                if note.number <= known or any(map(self.is_excluded, note.projects)):
                    continue
                source = self.index.source(
                    "\n".join([feed.series, note.author, note.client, *note.projects]), note.client
                )
                source.is_notes, source.session, source.projects = True, note.author, note.projects
                self.index.cut_note(note.ref)
                self.index.add(source, [(Entry(note.number, note.role, note.text, note.at), note.ref)])
                changed[source.id] = source
            for source in changed.values():
                self.index.save(source)
            self.index.count(feed.series, max(known, feed.through))

    def is_excluded(self, folder: str) -> bool:
        return any(Path(folder).is_relative_to(each) or folder == folder_digest(str(each)) for each in self._excluded)

    def _advance(self, address: str, pending: Pending, stop: Stop) -> bool:
        """Reads on in one transcript. Says whether it came to the end."""
        source = self.index.source(address, pending.client)
        mark = pending.mark = pending.mark or self.index.mark(source) or Bookmark(Facts())
        pending.changes = pending.changes or READERS[pending.client].read(address, mark)
        batch: list[Entry] = []
        size, finished, failure = 0, False, ""
        while not finished:
            try:
                changes = next(pending.changes, None)
            except Rewritten:
                self.index.forget(source)
                pending.mark = pending.changes = None
                return self._advance(address, pending, stop)
            except Exception as error:
                # One transcript that defeats its reader must not keep the others from being found.
                log.log(logging.INFO if isinstance(error, OSError) else logging.ERROR, "%s", address, exc_info=True)
                changes, failure = None, f"it cannot be read: {one_line(mask(str(error)))}"
            if mark.facts.folder != source.folder:
                self._place(source, mark.facts.folder)
            finished = changes is None or source.excluded
            for change in changes or ():
                if isinstance(change, Cut) or change.position <= source.last_position:
                    self._store(source, batch)
                    start, end = (
                        (change.start, change.end)
                        if isinstance(change, Cut)
                        else (change.position, change.position + 1)
                    )
                    self.index.cut(source, start, end)
                if isinstance(change, Entry) and change.kind in ("text", "subagent"):
                    source.last_position = max(source.last_position, change.position)
                    batch.append(change)
                    size += len(change.text)
            if size > BATCH_CHARACTERS:
                self._store(source, batch)
                size = 0
            if stop():
                break
        self._store(source, batch)
        self._describe(source, mark.facts, failure)
        source.stamp = pending.stamp if finished and not failure else None
        if failure:
            self._retry_at = time.monotonic() + RETRY_SECONDS
        self.index.save(source, mark)
        return finished

    def _store(self, source: Source, batch: list[Entry]) -> None:
        if not source.excluded:
            self.index.add(source, ((entry, None) for entry in batch))
        batch.clear()

    def _place(self, source: Source, folder: str) -> None:
        source.folder = folder
        real, project = _locate(folder)
        source.projects = [project] if project else []
        source.excluded = self.is_excluded(real) or self.is_excluded(project)
        if source.excluded:
            self.index.cut(source, 0, END)

    def _describe(self, source: Source, facts: Facts, failure: str) -> None:
        facts.title = "" if source.excluded else one_line(mask(facts.title))
        source.session, source.parent, source.skipped = facts.id, facts.parent, facts.damaged + facts.unknown
        source.title = facts.title
        unknown = not source.first_id and not source.excluded and source.skipped
        source.problem = failure or (NOT_UNDERSTOOD if unknown else "")
        if not source.title:
            texts = [self.index.text(entry) for (entry,) in self.index.rows(FIRST_PROMPTS, source.id)]
            source.title = one_line(next((text for text in texts if not from_bridge(text)), ""))


@lru_cache(maxsize=4096)
def _locate(folder: str) -> tuple[str, str]:
    """A folder without its links, and its project. One written on another system is taken as it stands."""
    if not os.path.isabs(folder) or "\0" in folder:
        return folder, folder
    return os.path.realpath(folder), repos.locate(folder).project
