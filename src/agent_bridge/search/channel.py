"""The daemon's end of the pipes to one indexer process. Replies come in the order of the requests."""

import asyncio
from collections import deque
from contextlib import suppress
from typing import cast

from agent_bridge.search.protocol import LENGTH_BYTES
from agent_bridge.system.exits import until_stalled

PROMPT_SECONDS = 0.2  # an indexer that takes longer to reply is watched
STUCK_SECONDS = 120
FROZEN_SECONDS = 5  # of neither computing nor reading, with a question open


class Channel(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        # A caller that gives up leaves its place here, so that its reply is not taken for the next one's.
        self._waiting: deque[asyncio.Future[bytearray | None]] = deque()
        self._received = bytearray()
        self._timer: asyncio.TimerHandle | None = None
        self._watch: asyncio.Task[None] | None = None
        self._exited = asyncio.Event()
        self.is_open = True

    @property
    def pid(self) -> int:
        return self._process.get_pid()

    def ask(self, request: memoryview) -> "asyncio.Future[bytearray | None]":
        """Sends a frame. The result is the reply, or None if the indexer ends without one."""
        reply: asyncio.Future[bytearray | None] = self._loop.create_future()
        self._waiting.append(reply)
        if self.is_open and not self._input.is_closing():
            self._input.write(request)
        else:
            self._abandon()
        self._look_soon()
        return reply

    async def close(self) -> None:
        self._abandon()
        await self._exited.wait()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._input = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._received += data
        while self._waiting and len(self._received) >= LENGTH_BYTES:
            end = LENGTH_BYTES + int.from_bytes(self._received[:LENGTH_BYTES])
            if len(self._received) < end:
                return
            self._answer(self._received[LENGTH_BYTES:end])
            del self._received[:end]

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 1:
            self._give_up()

    def process_exited(self) -> None:
        self._give_up()
        self._process.close()
        self._exited.set()

    def _answer(self, reply: bytearray | None) -> None:
        if not (waiting := self._waiting.popleft()).cancelled():
            waiting.set_result(reply)
        if self._watch:
            self._watch.cancel()
            self._watch = None
        self._look_soon()

    def _give_up(self) -> None:
        self.is_open = False
        while self._waiting:
            self._answer(None)

    def _abandon(self) -> None:
        if not self._exited.is_set():
            with suppress(ProcessLookupError):
                self._process.kill()
        self._give_up()

    def _look_soon(self) -> None:
        """Sets a timer, since most replies come so soon that a task to watch each would only slow them."""
        if self._waiting and not (self._timer or self._watch):
            self._timer = self._loop.call_later(PROMPT_SECONDS, self._look)

    def _look(self) -> None:
        self._timer = None
        if self._waiting:
            self._watch = self._loop.create_task(self._end_if_frozen())

    async def _end_if_frozen(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(until_stalled(self.pid, FROZEN_SECONDS), STUCK_SECONDS)
        self._abandon()
