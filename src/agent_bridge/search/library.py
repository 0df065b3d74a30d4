"""Keeps the index in step with the clients' transcripts, in slices short enough to answer questions between.

Transcripts are read in the order of their last change, so that in a new index higher ids mean more recent work.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from agent_bridge import clients
from agent_bridge.clients.records import from_bridge, listing
from agent_bridge.model.errors import BadInput
from agent_bridge.model.text import one_line
from agent_bridge.model.transcript import (
    DIGEST,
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
from agent_bridge.search.forgotten import without_mail
from agent_bridge.search.index import Index, Outdated, Source
from agent_bridge.search.masking import mask
from agent_bridge.search.places import Places
from agent_bridge.search.protocol import Feed, Progress, Settings
from agent_bridge.search.watching import Transcripts
from agent_bridge.system.exclusions import Exclusion, Exclusions

log = logging.getLogger(__name__)

BATCH_CHARACTERS = 500_000
# Smaller blocks leave less to read for a hit, and larger ones fewer signatures to test.
BLOCK_CHARACTERS = 32_000
BULK_TRANSCRIPTS = 10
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


class Batch:
    """Gathers a transcript's entries, and passes them to the index in pieces of a good size."""

    def __init__(self, index: Index, source: Source) -> None:
        self._index, self._source = index, source
        self._texts: list[Entry] = []
        self._tools: list[Entry] = []
        self._text_size = self._tool_size = 0
        self._stored_through = source.last_position

    def add(self, entry: Entry) -> None:
        if entry.position <= self._source.last_position:
            self.cut(entry.position, entry.position + 1)
        if entry.kind in ("text", "subagent"):
            self._texts.append(entry)
            self._text_size += len(entry.text)
        elif entry.kind in ("call", "result"):
            self._tools.append(entry)
            self._tool_size += len(entry.text)
        else:
            return
        self._source.last_position = max(self._source.last_position, entry.position)
        if self._tool_size > BLOCK_CHARACTERS:
            self._store_tools()
        if self._text_size > BATCH_CHARACTERS:
            self.store()

    def cut(self, start: int, end: int) -> None:
        self._texts = [each for each in self._texts if not start <= each.position < end]
        self._tools = [each for each in self._tools if not start <= each.position < end]
        if start <= self._stored_through:
            self._index.cut(self._source, start, end)

    def store(self) -> None:
        self._index.add(self._source, [(entry, None) for entry in self._texts])
        self._texts, self._text_size = [], 0
        self._store_tools()

    def _store_tools(self) -> None:
        if self._tools:
            self._index.add_tools(self._source, self._tools)
        self._tools, self._tool_size = [], 0
        self._stored_through = self._source.last_position


class Library:
    def __init__(self, path: Path, settings: Settings) -> None:
        self.rules = list(settings.exclude), dict(settings.forgotten), settings.erasures
        self._exclusions = Exclusions(settings.exclude)
        self._excluded_folders = [folder for entry in self._exclusions.entries for folder in entry.folders]
        self._unconfirmed = [entry for entry in self._exclusions.entries if not entry.folders]
        self._forgotten = settings.forgotten
        self._forgotten_mail = set(settings.forgotten_mail)
        excluded = sorted(entry.path for entry in self._exclusions.entries)
        self.index = Index(path, (excluded, settings.forgotten, settings.erasures))
        self.places = Places(path.with_name("places.jsonl"))
        # Once it has been seen, an excluded folder that is deleted is not taken for a typing error.
        for folder in self._excluded_folders:
            self.places.of(folder, "", folder, ())
        self.places.save()
        self.pending: dict[str, Pending] = {}
        self._folders: dict[str, list[str]] = {}
        self._failed: dict[str, Pending] = {}
        self._retry_at = 0.0
        self._transcripts = {client: Transcripts(reader, {}) for client, reader in READERS.items()}
        for source in self.index.sources.values():
            if not source.is_notes and source.client in READERS:
                self._transcripts[source.client].stamps[source.address] = source.stamp

    def close(self) -> None:
        for transcripts in self._transcripts.values():
            transcripts.watch.close()
        self.index.db.close(True)

    def refresh(self, settings: Settings, part: str = "") -> None:
        """Finds what has changed and forgets what is gone, at least among transcripts with `part` in their address."""
        self._folders = settings.folders
        if self._failed and time.monotonic() > self._retry_at:
            self.pending, self._failed = self._failed | self.pending, {}
        changed, gone = [], []
        for client, transcripts in self._transcripts.items():
            for address, stamp in transcripts.changes(settings.folders.get(client, []), part):
                self.pending.pop(address, None)
                self._failed.pop(address, None)
                if stamp:
                    changed.append((stamp.modified_ns, address, Pending(client, stamp)))
                elif source := self.index.find(address):
                    gone.append(source)
        for _, address, pending in sorted(changed, key=lambda each: each[:2]):
            self.pending[address] = pending
        if gone:
            with self.index.writing():
                for source in gone:
                    self.index.forget(source)

    def progress(self) -> Progress | None:
        if not self.pending:
            return None
        total = sum(stamp.size for each in self._transcripts.values() for stamp in each.stamps.values() if stamp)
        left = sum(
            each.stamp.size - min(each.mark.offset if each.mark else 0, each.stamp.size)
            for each in self.pending.values()
        )
        return Progress(max(total - left, 0), max(total, left))

    def catch_up(self, stop: Stop, addresses: list[str] | None = None) -> None:
        """Reads pending transcripts, or only those named, until `stop` says so."""
        if not self.pending:
            return
        with self.index.writing():
            if self._is_bulk():
                self.index.vocabulary.fall_behind()
            for address in list(self.pending) if addresses is None else addresses:
                if self._advance(address, self.pending[address], stop):
                    del self.pending[address]
                if stop():
                    break
            self.places.save()
            if self.pending:
                self.index.keep_open()
            else:
                self.index.vocabulary.catch_up()

    def _is_bulk(self) -> bool:
        """Whether so much is left to read that going through the whole index once more costs little beside it."""
        if len(self.pending) < BULK_TRANSCRIPTS:
            return False
        progress = self.progress()
        return bool(progress and progress.percent < 80)

    def work(self, stop: Stop) -> None:
        if self.pending:
            self.catch_up(stop)
        elif self.index.has_chores:
            self.erase(stop)
        else:
            self._merge(stop)

    def _merge(self, stop: Stop) -> None:
        with self.index.writing():
            while self.index.merge_step and not stop():
                self.index.merge_next()
        if not self.index.merge_step:
            self.index.empty_log()

    def erase(self, stop: Stop) -> None:
        """Erases removed text from the file, until `stop` says so."""
        with self.index.writing():
            self.index.erase_next()
            while self.index.has_chores and not stop():
                self.index.erase_next()
        if not self.index.has_chores:
            self.index.empty_log()

    @property
    def busy(self) -> bool:
        return bool(self.pending or self.index.has_chores or self.index.merge_step)

    def take(self, feed: Feed) -> None:
        """Notes that the index has already are left out, so a feed can be sent twice."""
        known = self.index.counters.get(feed.series, 0)
        if feed.after > known:
            # The index has been built anew since this was asked for, and would be left with a gap.
            return
        written = f"{feed.series} written"
        if feed.after == known and self.index.counters.get(written, 0) != round(feed.after_at * 1e6):
            raise Outdated("the store is not the one that it was built from")
        for place in feed.places:
            self.places.learn(place)
        self.places.save()
        latest = {note.ref: note for note in feed.notes if note.number > known}
        added: dict[int, list[tuple[Entry, str | None]]] = {}
        with self.index.writing():
            for note in latest.values():
                self.index.cut_note(note.ref)
                if self._exclusions.cover(*note.projects, *note.folders):
                    continue
                address = "\n".join([feed.series, note.author, note.client, *note.projects])
                source = self.index.source(address, note.client)
                source.is_notes, source.session, source.projects = True, note.author, note.projects
                added.setdefault(source.id, []).append(
                    (Entry(note.number, note.role, "".join([note.text, *note.rest]), note.at), note.ref)
                )
            # FTS5 takes rising ids fastest.
            for number in sorted(added):
                self.index.add(self.index.sources[number], added[number])
                self.index.save(self.index.sources[number])
            if feed.through > known:
                self.index.count(feed.series, feed.through)
                self.index.count(written, round(feed.through_at * 1e6))

    def forgotten_until(self, source: Source) -> float:
        """Gives the time up to which a transcript's entries are left out, or -1."""
        return max(self._forgotten.get(name, -1) for name in ("", source.session, source.parent))

    @property
    def has_unconfirmed_exclusions(self) -> bool:
        return bool(self._unconfirmed)

    def check_exclusions(self) -> None:
        """Refuses to go on with an entry that looks mistyped, since the folder that it was meant for would be shown."""
        while self._unconfirmed and not self.pending:
            entry = self._unconfirmed[-1]
            folders = [each for place in self.places.all() for each in (place.folder, place.project)]
            folders += [each.folder for each in self.index.sources.values()]
            if not os.path.isdir(entry.path) and not any(self._covers(entry, folder) for folder in folders):
                raise _mistyped(entry, folders)
            self._unconfirmed.pop()

    def _covers(self, entry: Exclusion, folder: str) -> bool:
        if not folder.startswith(DIGEST):
            return bool(folder) and entry.covers(folder)
        known = [
            entry.path,
            *entry.folders,
            *(place.folder for place in self.places.all() if entry.covers(place.folder)),
        ]
        return folder in map(folder_digest, known)

    def _advance(self, address: str, pending: Pending, stop: Stop) -> bool:
        """Reads on in one transcript. Says whether it came to the end."""
        source = self.index.source(address, pending.client)
        mark = pending.mark = pending.mark or self.index.mark(source) or Bookmark(Facts())
        pending.changes = pending.changes or READERS[pending.client].read(address, mark)
        batch, facts = Batch(self.index, source), mark.facts
        floor, finished, failure = self.forgotten_until(source), False, ""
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
            if facts.folder != source.folder or facts.id != source.session or facts.parent != source.parent:
                self._place(source, facts)
                floor = self.forgotten_until(source)
            if source.excluded:
                batch.cut(0, END)
                finished = True
                break
            finished = changes is None
            for change in changes or ():
                if isinstance(change, Cut):
                    batch.cut(change.start, change.end)
                elif change.at > floor:
                    if self._forgotten_mail and change.role == "peer":
                        change.text = without_mail(change.text, self._forgotten_mail)
                    batch.add(change)
                else:
                    source.is_partly_forgotten = True
            if stop():
                break
        batch.store()
        self._describe(source, facts, failure)
        source.stamp = pending.stamp if finished and not failure else None
        if failure:
            self._failed[address] = Pending(pending.client, pending.stamp)
            self._retry_at = time.monotonic() + RETRY_SECONDS
        self.index.save(source, mark)
        return finished

    def _place(self, source: Source, facts: Facts) -> None:
        source.session, source.parent, source.folder = facts.id, facts.parent, facts.folder
        place = self.places.of(facts.id, facts.parent, facts.folder, self._excluded_folders)
        source.projects, source.root = [place.project] if place.project else [], place.root
        folders = facts.folder, place.folder, place.project
        source.excluded = any(self._covers(entry, folder) for entry in self._exclusions.entries for folder in folders)
        # Where accounts share their transcripts, only the path that the client itself gave tells whose this one is.
        accounts = self._folders.get(source.client, [])
        for path in source.address, place.transcript:
            if account := max([each for each in accounts if path.startswith(each + os.sep)], key=len, default=""):
                source.account = "" if account == accounts[0] else account

    def _describe(self, source: Source, facts: Facts, failure: str) -> None:
        # A title has no time of its own, so it goes with the first entry that was forgotten.
        facts.title = "" if source.excluded or source.is_partly_forgotten else one_line(mask(facts.title))
        source.title, source.skipped = facts.title, facts.damaged + facts.unknown
        unknown = not source.added and not source.excluded and not source.is_partly_forgotten and source.skipped
        source.problem = failure or (NOT_UNDERSTOOD if unknown else "")
        if not source.title:
            texts = [self.index.text(entry) for (entry,) in self.index.rows(FIRST_PROMPTS, source.id)]
            source.title = one_line(next((text for text in texts if not from_bridge(text)), ""))


def _mistyped(entry: Exclusion, folders: list[str]) -> BadInput:
    known = [str(each) for folder in folders for each in (folder, *Path(folder).parents)]
    close = [each for each in [*listing(os.path.dirname(entry.path))[1], *known] if entry.may_mean(each)]
    close.sort(key=lambda each: os.path.basename(each).casefold() != os.path.basename(entry.path).casefold())
    guess = f"Did you mean {close[0]}? " if close else ""
    return BadInput(
        f"search.exclude has {entry.written!r}, but there is no folder {entry.path}, and no session is known there.",
        f"{guess}Correct or remove that entry in config.toml. Until then, no history is shown.",
    )
