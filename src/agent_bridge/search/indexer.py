"""The child process that owns the index: it answers the daemon's questions, and reads transcripts in between.

It runs at low priority, leaves when it has been idle for a while, and ends when its input closes.
"""

import gc
import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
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
from agent_bridge.search import finding, reading, surveys
from agent_bridge.search.index import Outdated, Source
from agent_bridge.search.library import Library, Stop
from agent_bridge.search.protocol import (
    LENGTH_BYTES,
    SESSIONS,
    Erase,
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
from agent_bridge.system.databases import remove_database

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
        self._compared: set[str] = set()  # the series whose last note has been compared with the store's
        self._searches = finding.Searches()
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
            if self._library and not self._library.pending and not isinstance(request.question, Feed | Erase | Read):
                reply.not_understood = len(self._library.index.problems)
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
                self._library.close()
        self._library = None
        self._searches = finding.Searches()

    def _discard(self, error: Exception) -> None:
        self.close()
        if isinstance(error, OBSTACLES):
            raise error
        log.warning("The search index will be built again: %r", error)
        remove_database(self._path)

    def _answer(self, request: Request) -> Reply:
        settings = request.settings
        if self._library and self._library.rules != (settings.exclude, settings.forgotten, settings.erasures):
            self.close()
        library = self._library = self._library or Library(self._path, request.settings)
        library.index.check()
        question, counters = request.question, library.index.counters
        assert not isinstance(question, UsageQuestion)
        if isinstance(question, Feed):
            library.take(question)
            self._compared.add(question.series)
            return Reply()
        have = {series: counters.get(series, 0) for series in request.latest}
        if any(have[series] > request.latest[series] for series in have.keys() - self._compared):
            raise Outdated("the store is not the one that it was built from")
        missing = {
            series: number
            for series, number in have.items()
            if number < request.latest[series] or (number and series not in self._compared)
        }
        if SESSIONS in missing:
            # A transcript is filed as it is read, so what the daemon knows of sessions has to come first.
            return Reply(missing={SESSIONS: missing[SESSIONS]})
        try:
            if isinstance(question, Erase):
                return _erase(library, question)
            if isinstance(question, Read | Stats):
                source = _transcript(library, request.settings, question.session, isinstance(question, Stats))
                if source is None:
                    return Reply(building=library.progress())
                library.check_exclusions()
                answer: Any = (
                    reading.read(library.index, _readable(source), question, library.forgotten_until(source))
                    if isinstance(question, Read)
                    else surveys.statistics(library.index, source)
                )
                return Reply(Raw(msgpack.encode(answer)))
            library.refresh(request.settings)
            library.catch_up(_after(SLICE_SECONDS))
            if library.pending and request.patient:
                return Reply(building=library.progress())
            library.check_exclusions()
            if missing:
                return Reply(missing=missing)
            library.index.plan_merge()
            return Reply(Raw(msgpack.encode(self._survey(library, question))), building=library.progress())
        except BridgeError as error:
            return Reply(error=(error.code, str(error)))
        finally:
            library.index.settle()

    def _survey(self, library: Library, question: Search | Sessions | Projects | Health) -> Any:
        match question:
            case Search():
                return self._searches.page(library, question)
            case Sessions():
                return surveys.sessions(library.index, question)
            case Projects():
                return surveys.projects(library.index)
        return surveys.condition(library.index)


def _erase(library: Library, question: Erase) -> Reply:
    """Gives no answer while text is left to erase, so that the daemon asks again and other questions come between."""
    with library.index.writing():
        for ref in question.refs:
            library.index.cut_note(ref)
    library.erase(_after(SLICE_SECONDS))
    return Reply() if library.index.has_chores else Reply(Raw(msgpack.encode(True)))


def _transcript(library: Library, settings: Settings, session: str, whole: bool) -> Source | None:
    """The transcript with that id, or with an id that begins so, read to its end. Nothing, if that takes more time."""

    def known() -> list[Source]:
        sources = [
            each for each in library.index.sources.values() if each.session.startswith(session) and not each.is_notes
        ]
        exact = [each for each in sources if each.session == session]
        return exact if exact or len(session) < LEAST_PREFIX else sources

    # An address holds its id or the beginning of it, so the other transcripts need be neither checked nor read.
    part = session[:LEAST_PREFIX]
    unusual = {source.address for source in known() if part not in source.address}
    library.refresh(settings, "" if unusual or whole or library.has_unconfirmed_exclusions else part)
    likely = [each for each in library.pending if session in each] or [each for each in library.pending if part in each]
    likely += [each for each in unusual if each in library.pending and each not in likely]
    library.catch_up(_after(SLICE_SECONDS), likely)
    if library.has_unconfirmed_exclusions:
        library.catch_up(_after(SLICE_SECONDS))
        likely = list(library.pending)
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
    if source.problem and not source.added:
        hint = "If its client has been updated lately, update agent-bridge too."
        raise NoTranscript(f"{source.address} is not understood: {source.problem}.", hint)
    return source


def _after(seconds: float) -> Stop:
    deadline = time.monotonic() + seconds
    return lambda: time.monotonic() > deadline


class Shifts:
    """Shares the indexer between two threads: one answers requests, and the other works while none is open.

    The thread that reads a request also answers it, since waking another would take as long as a quick search.
    """

    def __init__(self, indexer: Indexer) -> None:
        self._indexer = indexer
        self._turn = threading.Lock()
        self._has_work = threading.Event()
        self._is_asked = False
        self._last_active = time.monotonic()

    def answer(self) -> None:
        """Answers requests until the input closes."""
        decode = msgpack.Decoder(Request).decode
        while size := int.from_bytes(sys.stdin.buffer.read(LENGTH_BYTES)):
            request = decode(sys.stdin.buffer.read(size))
            self._is_asked = True
            with self._turn:
                sys.stdout.buffer.write(frame(self._indexer.reply(request)))
                sys.stdout.buffer.flush()
                self._is_asked, self._last_active = False, time.monotonic()
                if self._indexer.busy:
                    self._has_work.set()

    def work(self, idle: float) -> None:
        """Works between requests. After so many idle seconds it closes the index and returns, keeping the turn."""
        while True:
            self._has_work.wait(self._last_active + idle - time.monotonic())
            self._turn.acquire()
            self._has_work.clear()
            while self._indexer.busy and not self._is_asked:
                self._work_a_slice()
            if not self._is_asked and time.monotonic() >= self._last_active + idle:
                return self._indexer.close()
            self._turn.release()

    def _work_a_slice(self) -> None:
        is_over = _after(SLICE_SECONDS)
        self._indexer.work(lambda: self._is_asked or is_over())
        self._last_active = time.monotonic()


def _exit_after(shift: Callable[[], None]) -> None:
    """Ends the process without waiting for the other thread. The next indexer reads what was not committed again."""
    try:
        shift()
    except Exception:
        log.exception("The indexer failed")
        os._exit(1)
    os._exit(0)


def main(args: list[str]) -> None:
    """Takes the index's path and the idle seconds after which to leave."""
    os.umask(0o077)
    # Reading makes millions of short-lived objects and no cycles, so frequent collections would find nothing.
    gc.freeze()
    gc.set_threshold(50_000)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    if sys.platform != "win32":
        os.nice(NICENESS)
    shifts = Shifts(Indexer(Path(args[0])))
    threading.Thread(target=_exit_after, args=(lambda: shifts.work(float(args[1])),), daemon=True).start()
    _exit_after(shifts.answer)
