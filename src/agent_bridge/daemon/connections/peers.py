"""The far end of a call, whatever carries it, and the calls that are waiting."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from agent_bridge.model.errors import Unavailable
from agent_bridge.model.process import NO_PROCESS
from agent_bridge.model.sessions import HUMAN, Claim
from agent_bridge.wire import dial


class Peer:
    """The far end of a call. Unless it `confirms` its replies, the mail that it is given counts as delivered."""

    mode = "http"
    confirms = False
    pid = 0
    http_client = NO_PROCESS  # the process that holds an MCP session over HTTP

    def __init__(self, folder: str = "") -> None:
        self.id = secrets.token_hex(9)
        self.folder = folder
        self.sessions: set[int] = set()  # that have called through it
        self.open: set[int] = set()  # requests whose replies it cannot have seen yet
        self.queued = 0  # calls that are in `in_turn`, or waiting to be
        self._turn = asyncio.Lock()

    @asynccontextmanager
    async def in_turn(self) -> AsyncIterator[None]:
        """Let its calls through one at a time, in the order in which they came."""
        self.queued += 1
        try:
            async with self._turn:
                yield
        finally:
            self.queued -= 1

    def progress(self, text: str) -> None:
        return

    async def launch(self, command: list[str]) -> None:
        if complaint := await asyncio.to_thread(dial.launch, command):
            raise Unavailable(complaint)


class Peers(dict[str, Peer]):
    """The open connections by id. `who` asks about each session's, so groupings are kept until one comes or goes."""

    def __init__(self) -> None:
        self._groupings: dict[Hashable, dict[Hashable, list[Peer]]] = {}

    def __setitem__(self, id: str, peer: Peer) -> None:
        self._groupings.clear()
        super().__setitem__(id, peer)

    def __delitem__(self, id: str) -> None:
        self._groupings.clear()
        super().__delitem__(id)

    def grouped(self, mode: str, name: str, key: Callable[[Any], Hashable]) -> dict[Hashable, list[Any]]:
        """Those of that mode, by a `key` that is fixed for a connection's life and is known by `name`."""
        if (mode, name) not in self._groupings:
            groups = self._groupings[mode, name] = {}
            for peer in self.values():
                if peer.mode == mode:
                    groups.setdefault(key(peer), []).append(peer)
        return self._groupings[mode, name]


@dataclass(slots=True)
class Request:
    peer: Peer
    claim: Claim | None  # without one, the caller is `session`
    number: int = 0  # with the peer's id and the step, names the request for good; 0 if it is never replayed
    replay: bool = False
    step: int = 0  # a dialect's tool may run several operations
    by_model: bool = False  # a client stands between us and the reader, and may drop what we return
    ride: bool = False
    max_wait: float = float("inf")
    passive: bool = False  # it cannot register or revive a session
    session: int = HUMAN
    waited: bool = False  # so its client may have stopped listening

    @property
    def key(self) -> str:
        return f"{self.peer.id}:{self.number}.{self.step}"
