"""What an operation is given: the caller, the transaction, the clocks and the running daemon."""

from collections.abc import Callable, Collection, Coroutine
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from msgspec import Struct

from agent_bridge.config import Config
from agent_bridge.kernel.events import Event
from agent_bridge.model.process import Process
from agent_bridge.model.sessions import Obstacle, Session
from agent_bridge.store.database import Store, Tx

T = TypeVar("T")


class Service:
    """A part that lives as long as the daemon. `daemon/app.py` lists them, and `hub.service` finds one."""

    def __init__(self, hub: "Runtime") -> None:
        self.hub = hub

    async def start(self) -> None:
        """Called before the first request is served, so it must be quick."""

    async def close(self) -> None:
        """Called after the last."""

    def status(self) -> dict[str, Any]:
        """Keys to add to `status`."""
        return {}

    def busy(self) -> bool:
        """Whether the daemon must stay though nothing is connected."""
        return False


S = TypeVar("S", bound=Service)


class Runtime(Protocol):
    """The daemon, as operations see it."""

    home: Path
    config: Config
    store: Store
    on_news: list[Callable[[], None]]  # called when a session is nudged, or begins to wait

    def now(self) -> float: ...

    def service(self, kind: type[S]) -> S: ...

    def emit(self, ctx: "Context", event: Event) -> None: ...

    def tool_names(self) -> list[str]:
        """The operations that models are offered."""

    def status(self) -> dict[str, Any]: ...

    def folders(self, client: str) -> list[Path]:
        """Every data folder of that client that we know of."""

    def observe(self, session: Session) -> Session:
        """The session with its state as of this moment, which the store may not have heard of."""

    def title_of(self, session: Session) -> str:
        """The title that its client has given it by now, where no hook tells of one."""

    def can_wake(self, session: Session) -> bool: ...

    def obstacle(self, session: Session) -> Obstacle | None:
        """What in its client's settings keeps a part of the bridge from working there."""

    def can_resume(self, session: Session) -> bool:
        """Whether its client could open it again, now that it has ended."""

    def can_push(self, session: Session) -> bool:
        """Whether its wakes can carry the mail itself."""

    def blocked_on(self, session: int) -> set[int] | None:
        """The sessions whose work it is waiting for in a call, or None if it is in no waiting call."""

    def watch(self, process: Process) -> None:
        """Take the process's sessions offline when it ends."""

    def nudge(self, session: int) -> None:
        """There is news for the session: its waiting calls look again, and it is woken if that is due."""

    def nudge_task(self, task: int) -> None:
        """There is news of the task, so the calls that wait for it look again."""

    def end_waits(self, session: int) -> None: ...

    def tell_terminals(self, task: int, text: str) -> None:
        """Show a line in each terminal that waits for the task."""

    def recheck(self, session: int) -> None:
        """Its turn has ended, so a wake that is still on its way should have arrived."""

    def due(self, awake: float) -> None:
        """Check deadlines no later than that."""

    def spawn(self, work: Coroutine[Any, Any, Any], holds: Collection[int] = ()) -> None:
        """Run in the background. Calls of the sessions that it `holds` wait a moment for it."""

    async def call_as(self, session: int, op: str, arguments: dict[str, Any], key: str) -> dict[str, Any]:
        """Run an operation for a session that is not connected, once for each key. Returns its JSON form."""

    async def run(self, work: Callable[["Context"], T]) -> T:
        """Do `work` in a transaction, as the bridge itself, and return once it is on disk."""


class Origin(Protocol):
    """The connection that a call came on."""

    id: str
    folder: str
    pid: int  # of the process at its other end; 0 if that is not known

    def progress(self, text: str) -> None:
        """Show a person that a long call is alive."""

    async def launch(self, command: list[str]) -> None:
        """Start a detached process with the caller's environment if there is one, else with the daemon's."""


class Awaited(Struct, array_like=True):
    """What a call waits for. It is stored with the call's reply, so that the wait outlives the daemon."""

    seconds: float
    sessions: set[int]  # whose work it depends on
    tasks: set[int] = set()

    def __post_init__(self) -> None:
        # A wait that 0.1.0 stored, and that is replayed after the upgrade, has its tasks among the sessions, negated.
        self.tasks |= {-id for id in self.sessions if id < 0}
        self.sessions = {id for id in self.sessions if id > 0}


@dataclass(slots=True)
class Context:
    hub: Runtime
    tx: Tx
    config: Config
    caller: Session
    origin: Origin
    now: float
    awake: float  # stands still while the machine sleeps; for deadlines
    subagent: bool = False
    carried: list[int] = field(default_factory=list)  # mail for the caller that the result shows
    after_commit: list[Callable[[], object]] = field(default_factory=list)
    waiting: Awaited | None = None

    def emit(self, event: Event) -> None:
        """Let the event's subscribers act, in this transaction."""
        self.hub.emit(self, event)

    def attempt(self, work: Callable[[], T]) -> T:
        """Do `work` whole or not at all. If it raises, what it had put off until the commit is dropped too."""
        effects = len(self.after_commit)
        try:
            return self.hub.store.transact(work)
        except BaseException:
            del self.after_commit[effects:]
            raise

    def wait(self, seconds: float, sessions: Collection[int] = (), tasks: Collection[int] = ()) -> None:
        """Go on to the operation's `waits` function, which looks again at news for the caller or of those tasks."""
        if seconds:
            self.waiting = Awaited(seconds, set(sessions), set(tasks))
