"""The child process that owns the index: it answers the daemon's questions, and reads transcripts in between.

It runs at low priority, leaves when it has been idle for a while, and ends at once when its input closes.
"""

import logging
import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

import apsw
from msgspec import DecodeError, Raw, msgpack

from agent_bridge.model.errors import (
    AmbiguousSession,
    BridgeError,
    Forbidden,
    NoTranscript,
    Unavailable,
    UnknownSession,
)
from agent_bridge.model.usage import UsageQuestion
from agent_bridge.search import finding, index, reading, surveys
from agent_bridge.search.index import Outdated, Source
from agent_bridge.search.library import Library, Stop
from agent_bridge.search.protocol import (
    LENGTH_BYTES,
    Feed,
    Health,
    Projects,
    Read,
    Reply,
    Request,
    Search,
    Sessions,
    Settings,
    Stats,
    frame,
)
from agent_bridge.search.usage.desk import UsageDesk

log = logging.getLogger(__name__)

NICENESS = 10
SLICE_SECONDS = 0.5
LEAST_PREFIX = 8
DAMAGE = (Outdated, apsw.Error, UnicodeDecodeError, DecodeError)
# The file is sound, and building it again would fail in the same way.
OBSTACLES = (apsw.FullError, apsw.BusyError, apsw.CantOpenError, apsw.ReadOnlyError, apsw.PermissionsError)


class Indexer:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._library: Library | None = None
        self._fed = False
        self._usage = UsageDesk(path.with_name("usage.db"))

    @property
    def busy(self) -> bool:
        return self._library is not None and self._library.busy

    def reply(self, request: Request) -> Reply:
        if isinstance(request.question, UsageQuestion):
            return self._usage.reply(request.question, request.settings.folders, request.patient)
        try:
            try:
                reply = self._answer(request)
            except DAMAGE as error:
                self._discard(error)
                reply = self._answer(request)
            if self._library and not self._library.pending and not isinstance(request.question, Feed | Read):
                reply.not_understood = sum([bool(each.problem) for each in self._library.index.sources.values()])
            return reply
        except DAMAGE as error:
            self.close()
            hint = "Mail is not affected. Check the disk's free space and the file's permissions."
            return Reply(error=(Unavailable.code, f"The search index {self._path} cannot be used: {error}. {hint}"))

    def work(self, stop: Stop) -> None:
        assert self._library
        try:
            self._library.index.check()
            self._library.work(stop)
            self._library.index.settle()
        except DAMAGE as error:
            with suppress(*OBSTACLES):
                self._discard(error)

    def close(self) -> None:
        self._usage.close()
        if self._library:
            with suppress(apsw.Error):
                self._library.index.db.close(True)
        self._library = None

    def _discard(self, error: Exception) -> None:
        self.close()
        if isinstance(error, OBSTACLES):
            raise error
        log.warning("The search index will be built again: %r", error)
        index.delete(self._path)

    def _answer(self, request: Request) -> Reply:
        if self._library and self._library.exclude != request.settings.exclude:
            self.close()
        library = self._library = self._library or Library(self._path, request.settings.exclude)
        library.index.check()
        question, counters = request.question, library.index.counters
        assert not isinstance(question, UsageQuestion)
        if isinstance(question, Feed):
            library.take(question)
            return Reply()
        if request.latest and not self._fed:
            self._fed = True
            if any(counters.get(series, 0) > latest for series, latest in request.latest.items()):
                raise Outdated("the store is not the one that it was built from")
        try:
            if isinstance(question, Read | Stats):
                source = _transcript(library, request.settings, question.session, isinstance(question, Stats))
                if source is None:
                    return Reply(building=library.progress())
                answer: Any = (
                    reading.read(library.index, _readable(source), question)
                    if isinstance(question, Read)
                    else surveys.statistics(library.index, source)
                )
                return Reply(Raw(msgpack.encode(answer)))
            library.refresh(request.settings)
            library.catch_up(_after(SLICE_SECONDS))
            if library.pending and request.patient:
                return Reply(building=library.progress())
            # Notes come after transcripts, so that in a new index they do not rank below the oldest of those.
            have = {series: counters.get(series, 0) for series in request.latest}
            if missing := {series: number for series, number in have.items() if number < request.latest[series]}:
                return Reply(missing=missing)
            return Reply(Raw(msgpack.encode(_survey(library, question))), building=library.progress())
        except BridgeError as error:
            return Reply(error=(error.code, str(error)))
        finally:
            library.index.settle()


def _survey(library: Library, question: Search | Sessions | Projects | Health) -> Any:
    match question:
        case Search():
            return finding.search(library.index, question)
        case Sessions():
            return surveys.sessions(library.index, question)
        case Projects():
            return surveys.projects(library.index)
    return surveys.condition(library.index)


def _transcript(library: Library, settings: Settings, session: str, whole: bool) -> Source | None:
    """The transcript with that id, or with an id that begins so, read to its end. Nothing, if that takes more time."""

    def known() -> list[Source]:
        sources = [
            each for each in library.index.sources.values() if each.session.startswith(session) and not each.is_notes
        ]
        return [each for each in sources if each.session == session] or sources * (len(session) >= LEAST_PREFIX)

    # An address holds its id or the beginning of it, so the other transcripts need be neither checked nor read.
    part = session[:LEAST_PREFIX]
    unusual = {source.address for source in known() if part not in source.address}
    library.refresh(settings, "" if unusual or whole else part)
    likely = [each for each in library.pending if session in each] or [each for each in library.pending if part in each]
    likely += [each for each in unusual if each in library.pending and each not in likely]
    library.catch_up(_after(SLICE_SECONDS), likely)
    if any(address in library.pending for address in likely):
        return None
    if not (found := known()):
        library.refresh(settings)
        library.catch_up(_after(SLICE_SECONDS))
        found = known()
    if not found:
        raise UnknownSession(f"No transcript has the id {session[:60]!r}.", "`who` with `past` lists past sessions.")
    if len(names := sorted({each.session for each in found})) > 1:
        raise AmbiguousSession(f"Several sessions begin with {session!r}.", f"Use one of: {', '.join(names[:5])}.")
    source = max(found, key=lambda each: each.active)
    if source.excluded:
        raise Forbidden("That session's project is excluded from history.", "See `exclude` in config.toml.")
    return source


def _readable(source: Source) -> Source:
    if source.problem and not source.first_id:
        hint = "If its client has been updated lately, update agent-bridge too."
        raise NoTranscript(f"{source.address} is not understood: {source.problem}.", hint)
    return source


def _after(seconds: float, requests: "SimpleQueue[bytes] | None" = None) -> Stop:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline or (requests is not None and not requests.empty())


def _listen(requests: "SimpleQueue[bytes]") -> None:
    # Not sys.stdin: Python aborts at exit if a thread is still inside it.
    with open(0, "rb", closefd=False) as stream:
        while size := int.from_bytes(stream.read(LENGTH_BYTES)):
            requests.put(stream.read(size))
    # Whatever was not committed is read again by the next indexer.
    os._exit(0)


def main(args: list[str]) -> None:
    """Takes the index's path and the idle seconds after which to leave."""
    os.umask(0o077)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    if sys.platform != "win32":
        os.nice(NICENESS)
    requests: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    indexer = Indexer(Path(args[0]))
    decode = msgpack.Decoder(Request).decode
    while True:
        if indexer.busy and requests.empty():
            indexer.work(_after(SLICE_SECONDS, requests))
            continue
        try:
            request = decode(requests.get(timeout=float(args[1])))
        except Empty:
            return indexer.close()
        sys.stdout.buffer.write(frame(indexer.reply(request)))
        sys.stdout.buffer.flush()
