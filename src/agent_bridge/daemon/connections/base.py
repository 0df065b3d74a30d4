"""The daemon's end of a channel. Each kind of caller has a subclass that says what a request means."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Coroutine
from functools import cached_property
from typing import Any

from agent_bridge.clients.adapter import WakeFailed
from agent_bridge.daemon.connections.peers import Peer
from agent_bridge.daemon.hub import Hub
from agent_bridge.model.errors import Unavailable
from agent_bridge.model.process import NO_PROCESS, Process
from agent_bridge.store import deliveries, sessions
from agent_bridge.system import processes
from agent_bridge.wire import frames

log = logging.getLogger(__name__)

ERRAND_TIMEOUT = 30
# Decoded, a value can take thirty times its bytes. A string counts as one part, and so does each mark outside one.
MOST_PARTS = 1_000_000
BYTES_AT_ONCE = 250_000
_MARKS = b",:[{"  # each value but the first follows one of these
_OTHER_BYTES = bytes(set(range(256)) - set(_MARKS + b'"'))
Answer = tuple[bytes, bytes]  # the kind of reply, and its payload


async def too_intricate(json: bytes) -> bool:
    """Whether it would take too much memory to decode. Other calls are served while a long one is looked through."""
    if len(json) <= MOST_PARTS:
        return False
    quotes, marks, escape = 0, 0, b""
    for start in range(0, len(json), BYTES_AT_ONCE):
        await asyncio.sleep(0)
        piece = (escape + json[start : start + BYTES_AT_ONCE]).replace(b"\\\\", b"")
        escape = b"\\" if piece.endswith(b"\\") else b""
        runs = piece.replace(b'\\"', b"").translate(None, _OTHER_BYTES).split(b'"')
        marks += sum(map(len, runs[quotes % 2 :: 2]))  # every other run is inside a string
        quotes += len(runs) - 1
        if quotes // 2 + marks > MOST_PARTS:
            return True
    return False


class Connection(Peer):
    confirms = True
    failed = b""  # the reply when we are at fault

    def __init__(self, hub: Hub, transport: asyncio.WriteTransport, facts: dict[str, str], pid: int) -> None:
        super().__init__(facts["folder"])
        self.hub, self.facts = hub, facts
        self.id, self.mode = facts["id"], facts["mode"]
        self.pid = pid or int(facts["pid"])
        self.env = {name[1:]: value for name, value in facts.items() if name.startswith("$")}
        self.requests: dict[int, asyncio.Task[None]] = {}
        self._transport = transport
        self._vouched_for = bool(pid)  # the system, not the caller, has said which process it is
        self._errands: dict[int, asyncio.Future[str]] = {}
        self._errand_numbers = itertools.count(1)
        self._held: deque[frames.Frame] = deque()  # a long frame that is being looked through, and those behind it

    @cached_property
    def client_process(self) -> Process:
        # A sandbox may number its processes apart from ours.
        if self.pid != int(self.facts["pid"]):
            return processes.client_above(processes.parent(self.pid))
        return processes.client_above(int(self.facts["parent"]))

    def opened(self) -> None:
        return

    def follow_client(self) -> None:
        """End the process with its client, whose pipes a grandchild may hold open."""
        if self.client_process == NO_PROCESS:
            self.send(frames.EXIT)
        self.hub.watch(self.client_process)
        for session in sessions.in_process(self.hub.store.tx, self.client_process):
            self.hub.nudge(session.id)  # it may have a new route

    def closed(self) -> None:
        for request in self.requests.values():
            request.cancel()
        for errand in self._errands.values():
            errand.cancel()
        self.hub.drop(self)

    async def answer(self, kind: bytes, number: int, payload: bytes) -> Answer:
        raise NotImplementedError

    def send(self, kind: bytes, number: int = 0, payload: bytes = b"") -> None:
        if self._transport.is_closing():
            return
        header = frames.header(kind, number, len(payload))
        if len(payload) > BYTES_AT_ONCE:  # this spares two copies of it
            self._transport.write(header)
            self._transport.write(memoryview(payload))
        else:
            self._transport.writelines([header, payload])

    def close(self) -> None:
        self._transport.close()

    def end_process(self) -> None:
        """For a shim that cannot hear EXIT, as it is writing to a pipe that nobody reads."""
        if self._vouched_for and not self._transport.is_closing():
            processes.kill(self.pid)

    def receive(self, kind: bytes, number: int, payload: bytes) -> None:
        if not self._held and (len(payload) <= MOST_PARTS or self.mode == "cli"):
            self._take(kind, number, payload)
            return
        self._held.append((kind, number, payload))
        if len(self._held) == 1:
            self.hub.spawn(self._take_held())

    async def _take_held(self) -> None:
        try:
            while self._held:
                kind, number, payload = self._held[0]
                if await too_intricate(payload):
                    kind, payload = frames.OVERSIZE, payload[: frames.EDGE] + payload[-frames.EDGE :]
                if self.hub.closing or self._transport.is_closing():  # a relay replays what has not been answered
                    return
                self._take(kind, number, payload)
                self._held.popleft()
        except ValueError as error:
            log.warning("dropped a connection that did not follow the protocol: %r", error)
            self._transport.abort()

    def _take(self, kind: bytes, number: int, payload: bytes) -> None:
        if kind == frames.POSTED:
            if (errand := self._errands.get(number)) and not errand.done():
                errand.set_result(payload.decode(errors="replace"))
        elif kind == frames.RECEIVED:
            self._serve(number, self._confirm(int(payload)))
        elif kind == frames.ABANDONED:
            self._serve(number, self._take_back(int(payload)))
        elif kind == frames.CLOSING:
            self._serve(number, self._finish_up())
        else:
            self._serve(number, self.answer(kind, number, payload))

    def _serve(self, number: int, answering: Coroutine[Any, Any, Answer]) -> None:
        self.open.add(number)
        self.requests[number] = asyncio.create_task(self._reply(number, answering))

    async def _reply(self, number: int, answering: Coroutine[Any, Any, Answer]) -> None:
        kind = frames.REPLY
        try:
            kind, payload = await answering
            self.send(kind, number, payload)
        except Exception:
            log.exception("a %s request failed", self.mode)
            self.send(frames.REPLY, number, self.failed)
        finally:
            if kind != frames.REPLY_WITH_MAIL:  # that one is open until the relay has written it out
                self.open.discard(number)
            self.requests.pop(number, None)

    async def _confirm(self, ticket: int) -> Answer:
        self.open.discard(ticket)
        try:
            await self.hub.run(lambda ctx: deliveries.confirm(ctx.tx, self.id, ticket))
        except Unavailable as error:  # it will come again, as a repeat
            log.warning("%s", error)
        return frames.REPLY, b""

    async def _take_back(self, ticket: int) -> Answer:
        """The relay has given up on that request, so the mail in its reply reaches nobody."""
        if request := self.requests.get(ticket):
            request.cancel()
        self.open.discard(ticket)
        await self.hub.run(lambda ctx: self.hub.release(ctx, self.id, ticket))
        return frames.REPLY, b""

    async def _finish_up(self) -> Answer:
        """The client has closed its end: answer what is quick, then let the shim go."""
        others = [task for task in self.requests.values() if task is not asyncio.current_task()]
        await asyncio.sleep(0)
        for session in self.sessions:
            self.hub.end_waits(session)
        if others:
            await asyncio.wait(others, timeout=3)
        return frames.EXIT, b""

    def note(self, line: bytes) -> None:
        self.send(frames.NOTE, 0, line)

    async def _errand(self, kind: bytes, *fields: str) -> str:
        """Returns the process's complaint, if it has one."""
        number = next(self._errand_numbers)
        self._errands[number] = errand = asyncio.get_running_loop().create_future()
        self.send(kind, number, frames.join(*fields))
        await asyncio.wait([errand], timeout=0 if self._transport.is_closing() else ERRAND_TIMEOUT)
        del self._errands[number]
        return errand.result() if errand.done() and not errand.cancelled() else "its bridge process did not answer"

    async def post(self, address_variable: str, secret_variable: str, before_secret: str, after_secret: str) -> None:
        if complaint := await self._errand(frames.POST, address_variable, secret_variable, before_secret, after_secret):
            raise WakeFailed(complaint)

    async def launch(self, command: list[str]) -> None:
        if complaint := await self._errand(frames.LAUNCH, *command):
            raise Unavailable(complaint)


def reply_kind(carries_mail: bool) -> bytes:
    return frames.REPLY_WITH_MAIL if carries_mail else frames.REPLY
