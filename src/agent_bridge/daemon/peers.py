"""The far end of a call, whatever carries it, and the calls that are waiting."""

import asyncio
import secrets
from dataclasses import dataclass, field

from agent_bridge.model.errors import Unavailable
from agent_bridge.model.sessions import HUMAN, Claim
from agent_bridge.wire import dial


class Peer:
    """A caller that neither replays nor confirms, as over HTTP: what it is given counts as delivered."""

    mode = "http"
    confirms = False

    def __init__(self, folder: str = "") -> None:
        self.id = secrets.token_hex(9)
        self.folder = folder
        self.sessions: set[int] = set()  # that have called through it
        self.open: set[int] = set()  # the numbers of its unanswered requests

    def progress(self, text: str) -> None:
        return

    async def launch(self, command: list[str]) -> None:
        if complaint := await asyncio.to_thread(dial.launch, command):
            raise Unavailable(complaint)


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


@dataclass(slots=True, eq=False)
class Wait:
    session: int
    on: set[int]
    by_model: bool
    news: asyncio.Event = field(default_factory=asyncio.Event)
    doubtful: bool = False  # its session has done something else since, so nobody may be listening
    over: bool = False

    def end(self) -> None:
        self.over = True
        self.news.set()
