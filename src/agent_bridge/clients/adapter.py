"""What the daemon asks of a client's adapter. The base class is the adapter for any MCP client that has none."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

import msgspec

from agent_bridge.model.events import Answer, Event, HookOutput
from agent_bridge.model.limits import Allowance
from agent_bridge.model.process import Process
from agent_bridge.model.sessions import Claim, Obstacle, Session, State

Json = dict[str, Any]
LOOK_EVERY = 1.0  # seconds, and only while a session is in a state that no hook may end
# Seconds after which a turn's last hook is taken to have failed, as one does while an upgrade replaces our files.
HOOK_LATE_BY = 3.0


class WakeFailed(Exception):
    """The client certainly did not get it."""


@dataclass(frozen=True)
class Route:
    """A way to start a turn."""

    send: Callable[[str], Awaitable[None]]
    # Only a route that the client ranks as a peer's or as tool output may carry a peer's words.
    carries_mail: bool = False
    # Sending only makes the client run a `bell` hook, and the answer to that is the wake.
    asks_first: bool = False


class Connection(Protocol):
    """One of our processes that a client has started."""

    mode: str
    folder: str
    env: dict[str, str]  # the adapters' `variables`
    facts: dict[str, str]  # how it was started
    sessions: set[int]  # that have called through it

    @property
    def client_process(self) -> Process: ...

    def note(self, line: bytes) -> None:
        """Write a line to the client."""

    async def post(self, address_variable: str, secret_variable: str, before_secret: str, after_secret: str) -> None:
        """Have the process write to the socket that its environment names. Raises `WakeFailed`."""


class Host(Protocol):
    """The daemon, as an adapter sees it."""

    home: Path

    def folders(self, client: str) -> list[Path]: ...

    def session(self, id: int) -> Session: ...

    def can_wake(self, session: Session) -> bool: ...

    def connections_of(self, process: Process | None, mode: str) -> list[Connection]:
        """The open connections of that kind, of one client process or of all."""

    def connections_with(self, variable: str, value: str) -> list[Connection]:
        """The shims in whose environment the variable has that value."""

    def spawn(self, work: Coroutine[Any, Any, None]) -> None: ...

    def nudge(self, session: int) -> None: ...

    def recheck(self, session: int, delay: float = ...) -> None:
        """Look for proof of the session's wakes after that delay."""

    async def report(self, adapter: "Adapter", event: Event, process: Process) -> None:
        """Tell of something that the adapter found out by itself."""


class Adapter:
    name: ClassVar[str] = ""
    prefix: ClassVar[str] = ""  # of its sessions' names
    mcp_names: ClassVar[tuple[str, ...]] = ()  # in `clientInfo`
    programs: ClassVar[tuple[str, ...]] = ()  # process names
    windowed: ClassVar[bool] = False  # one process shows one session at a time
    announces: ClassVar[bool] = False  # its hooks name each session, so the MCP handshake starts none
    shell_variable: ClassVar[str] = ""  # set in the agent's shell; unless `windowed`, to the session's id
    variables: ClassVar[tuple[str, ...]] = ()  # others that it wants to see; never a secret
    max_wait: ClassVar[float] = 25  # how long a call may block
    lists_hook_tool: ClassVar[bool] = False  # it calls only tools that are listed
    cancels_finished_calls: ClassVar[bool] = False  # so a late cancellation means nothing

    def __init__(self, host: Host) -> None:
        self.host = host
        self._followed: set[int] = set()

    def claim(self, connection: Connection, meta: Json, arguments: Json) -> Claim | None:
        """Whose MCP call this is. It may remove what the client added to `arguments`.

        It is also asked at the handshake, with neither. Without an answer, a call is its connection's own session.
        """
        return None

    def claim_of(
        self, process: Process, folder: str, native_id: str, inherited: bool = False, subagent: bool = False
    ) -> Claim:
        return Claim(
            self.name, process, folder, native_id, self.windowed, inherited, prefix=self.prefix, subagent=subagent
        )

    def event(self, payload: Json, name: str) -> Event | None:
        """What a hook's payload means. `name` is the hook's `--event`, if it has one."""
        return None

    async def catch_up(self, event: Event, payload: Json) -> None:
        """Add to an event what the client writes down only a moment after it has run the hook."""

    def output(self, event: Event, answer: Answer) -> HookOutput:
        """The hook output that most clients take."""
        if answer.wake:
            return HookOutput(msgspec.json.encode({"decision": "block", "reason": answer.wake}).decode())
        if answer.context:
            return specific_output(event, additionalContext=answer.context)
        return HookOutput()

    def route(self, session: Session) -> Route | None:
        """The best way to wake a live session now."""
        return None

    def obstacle(self, session: Session) -> Obstacle | None:
        """What in the client's settings keeps this live session from being woken, or from telling us its state."""
        return None

    def peek(self, session: Session) -> tuple[State, float] | None:
        """A live session's state and its start, where the client can say better than our hooks."""
        self.follow(session)  # its turn may have begun under an earlier daemon
        return None

    def may_change_unreported(self, session: Session) -> bool:
        """Whether the session is in a state that can end with no hook. While it is, `unreported` is asked."""
        return False

    def unreported(self, session: Session) -> Event | None:
        """What has happened to the session with no hook to tell of it."""
        return None

    def follow(self, session: Session) -> None:
        """Report what no hook tells of, for as long as the session's state calls for it."""
        if session.id not in self._followed and not session.job and self.may_change_unreported(session):
            self._followed.add(session.id)
            self.host.spawn(self._keep_looking(session.id))

    async def _keep_looking(self, id: int) -> None:
        try:
            await asyncio.sleep(LOOK_EVERY)
            while self.may_change_unreported(session := self.host.session(id)):
                if event := self.unreported(session):
                    await self.host.report(self, event, session.process)
                await asyncio.sleep(LOOK_EVERY)
        finally:
            self._followed.discard(id)

    def allowance(self, session: Session) -> Allowance | None:
        """How much of its allowance the client has used. It is asked at the end of each turn."""
        return None

    def title(self, session: Session) -> str:
        """Return the title that the client has given a live session, if its hooks do not say."""
        return ""

    def can_resume(self, session: Session) -> bool:
        """Whether the client could open this ended session again. A one-shot run may leave no transcript."""
        return bool(session.native_id) and (not session.transcript or os.path.exists(session.transcript))

    def has_seen(self, session: Session, token: str) -> bool:
        """Whether the transcript shows that the push with this token entered the conversation."""
        return False

    async def look(self) -> None:
        """Find sessions that have not announced themselves. Called at start-up, and when a connection of its opens."""

    def closed(self, connection: Connection, sessions: list[Session]) -> None:
        """An MCP connection that served these sessions has closed."""


def specific_output(event: Event, **fields: object) -> HookOutput:
    return HookOutput(msgspec.json.encode({"hookSpecificOutput": {"hookEventName": event.name, **fields}}).decode())


def text(payload: Json, key: str) -> str:
    value = payload.get(key)
    return value if isinstance(value, str) else ""
