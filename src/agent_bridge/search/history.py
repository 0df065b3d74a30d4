"""The daemon's side of search. It only passes frames to the indexer process, which it starts when it is needed."""

import asyncio
import os
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from msgspec import msgpack

from agent_bridge.model.errors import BadInput, Unavailable, by_code
from agent_bridge.model.usage import UsageQuestion
from agent_bridge.search.channel import Channel
from agent_bridge.search.protocol import (
    SESSIONS,
    AnyQuestion,
    Feed,
    Progress,
    Reply,
    Request,
    Settings,
    frame,
)
from agent_bridge.system.databases import remove_database
from agent_bridge.wire.home import launch_command

T = TypeVar("T")

IDLE_SECONDS = 300
PATIENCE_SECONDS = 10
# For what cannot be answered in part, such as one long transcript. Both stay within the 25 s that clients allow a call.
GRACE_SECONDS = 10


class Notes(Protocol):
    """The store's messages and documents, each series numbered upwards."""

    latest: dict[str, int]

    def after(self, series: str, number: int) -> Feed:
        """The next batch, small enough to be gathered on the event loop."""


@cache
def _decoder(kind: Any) -> "msgpack.Decoder[Any]":
    return msgpack.Decoder(kind | None)


class History:
    def __init__(self, path: Path, log: Path, idle: float = IDLE_SECONDS) -> None:
        self._log = log
        self._command = launch_command("indexer", str(path), str(idle), bare=False)
        self._child: Channel | None = None
        self._path = path
        self._closed = False
        self._erasures = 0
        self._starting = asyncio.Lock()
        self.not_understood: int | None = None  # as of the last question

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child and self._child.is_open else None

    async def ask(
        self,
        question: AnyQuestion,
        kind: type[T],
        settings: Settings,
        notes: Notes | None = None,
        patience: float = PATIENCE_SECONDS,
        progress: Callable[[str], None] | None = None,
    ) -> tuple[T, Progress | None]:
        """The answer and, if the index was still behind after `patience` seconds, how far it is."""
        deadline = time.monotonic() + patience
        latest = notes.latest if notes else {}
        behind, shown = None, False
        while True:
            reply = await self._exchange(Request(question, settings, latest, time.monotonic() < deadline))
            answer: T | None = _decoder(cast(type, kind)).decode(reply.answer)
            if answer is not None:
                if shown and progress:
                    progress("")
                return answer, reply.building or behind
            if notes and reply.missing:
                if behind := await self._feed(notes, reply.missing, settings, deadline):
                    latest = {}
            elif reply.building and progress:
                progress(f"Indexing transcripts: {reply.building.percent}%")
                shown = True
            if time.monotonic() > deadline + GRACE_SECONDS:
                done = f" ({reply.building.percent}% done)" if reply.building else ""
                raise Unavailable(f"The search index is still being built{done}.", "Ask again in a moment.")

    async def _feed(self, notes: Notes, have: dict[str, int], settings: Settings, deadline: float) -> Progress | None:
        """Sends the notes that the index lacks. If time runs out first, says how far it came."""
        for series, number in have.items():
            # Even with nothing new, one feed lets the indexer see whether its last note is the store's.
            while True:
                feed = notes.after(series, number)
                await self._exchange(Request(feed, settings, {}, False))
                number = feed.through
                if number >= notes.latest[series]:
                    break
                if series != SESSIONS and time.monotonic() > deadline:
                    return Progress(number, notes.latest[series])
        return None

    async def close(self) -> None:
        self._closed = True
        async with self._starting:
            await self._stop()

    async def discard(self, erasures: int) -> None:
        """Deletes the index, and refuses questions from before this erasure, which would bring its text back."""
        self._erasures = erasures
        async with self._starting:
            await self._stop()
            remove_database(self._path)

    async def _stop(self) -> None:
        child, self._child = self._child, None
        if child:
            await child.close()

    async def _exchange(self, request: Request) -> Reply:
        try:
            data = frame(request)
        except (UnicodeEncodeError, OverflowError) as error:
            raise BadInput(f"An argument cannot be used: {error}.", "Give text as UTF-8.") from error
        reply = await self._round_trip(request, data)
        if reply.not_understood is not None:
            self.not_understood = reply.not_understood
        if reply.error:
            raise by_code(reply.error[0])(reply.error[1])
        return reply

    async def _start(self) -> None:
        async with self._starting:
            if self.pid or self._closed:
                return
            await self._stop()
            with suppress(OSError), self._log.open("ab") as log:
                # numpy would start a thread for each core, for work that the indexer never does.
                env = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
                loop = asyncio.get_running_loop()
                _, self._child = await loop.subprocess_exec(Channel, *self._command, stderr=log, env=env)

    async def _round_trip(self, request: Request, data: memoryview) -> Reply:
        # The second try is for an indexer that left, being idle, just as it was asked, or that is frozen.
        for _ in range(2):
            if not self.pid:
                await asyncio.shield(self._start())
            if request.settings.erasures < self._erasures and not isinstance(request.question, UsageQuestion):
                return Reply(error=(Unavailable.code, "The human has just had something forgotten. Ask again."))
            if self._child and (reply := await self._child.ask(data)):
                return msgpack.decode(reply, type=Reply)
        return Reply(error=(Unavailable.code, "The indexer stopped. Mail is not affected; the daemon's log says why."))
