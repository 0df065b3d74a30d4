"""Sessions and lines as their readers are shown them."""

from pathlib import Path

import msgspec
from msgspec import Struct, field

from agent_bridge.clients import CLIENTS
from agent_bridge.core import exclusion, history
from agent_bridge.core.sessions import work
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result
from agent_bridge.model.limits import Allowance, until
from agent_bridge.model.sessions import Kind, Obstacle, Session, State
from agent_bridge.model.text import duration, joined, one_line
from agent_bridge.store import deliveries, sessions

MOST_LISTED = 100


class SessionView(Struct):
    name: str
    client: str
    state: State
    kind: Kind = "agent"
    id: str = ""  # the client's own
    since: float = 0
    duration: float = 0  # in this state
    folder: str = ""
    project: str = ""
    branch: str = ""
    title: str = ""
    status: str = ""
    line: str | None = None
    unread: int = 0
    wakeable: bool = False
    push: bool = False  # its wakes carry the mail itself
    paused: bool = False
    problem: str = ""
    access: str = ""
    job: str | None = None
    active_at: float = 0
    prompts: int | None = None  # counted only for `who(past)`
    replies: int | None = None
    doing: str = ""  # the task in hand, or else the human's latest prompt
    limit: str = ""  # what its client said when it ran out
    resets_at: float | None = None
    allowance: Allowance | None = None
    successor: str | None = None  # gets its mail, since its window was cleared
    pid: int = 0
    obstacle: Obstacle | None = None

    def state_text(self) -> str:
        if self.state == "limited":
            return f"limited {until(self.resets_at or 0, self.since + self.duration)}"
        if self.state == "waiting":
            return f"waiting on the human for {duration(self.duration)}"
        return f"{self.state} for {duration(self.duration)}" if self.duration >= 60 else self.state

    def remarks(self) -> list[str]:
        """Return what a sender should know of the session, beside its state."""
        facts = [
            self.allowance and self.allowance.render(),
            self.successor and f"its window is now {self.successor}",
            self.job and f"job {self.job} with {self.access} access",
            self.line and f"line {self.line}",
            self.paused and "wakes paused",
            self.state not in ("offline", "limited") and not self.wakeable and "cannot be woken",
            self.obstacle and self.obstacle.reason,
            self.problem and f"could not wake: {self.problem}",
            self.unread and f"{self.unread} unread",
        ]
        return [str(fact) for fact in facts if fact]

    def render(self) -> str:
        doing = self.doing or self.title
        facts = [
            self.client,
            self.state_text(),
            *self.remarks(),
            self.prompts is not None and history.exchanges(self.prompts, self.replies or 0),
            self.folder and one_line(joined(" on ", self.folder, self.branch), 200),
            self.title not in doing and f"titled {self.title!r}",
        ]
        words = joined("; ", doing and repr(doing), self.status and f"says {self.status!r}")
        return joined(" ", self.name, f"({joined(', ', *facts)})", words)


def view(ctx: Context, session: Session) -> SessionView:
    session = ctx.hub.observe(session)
    allowance = msgspec.json.decode(session.allowance, type=Allowance) if session.allowance else None
    is_hidden = exclusion.hides_session(ctx, session)
    can_push = ctx.hub.can_push(session)
    return SessionView(
        name=session.name,
        client=session.client or session.kind,
        # A job has no process between its runs, yet its limit is what keeps it from working.
        state="limited" if session.job and session.limit_text else session.state,
        kind=session.kind,
        id=session.native_id,
        since=session.since,
        duration=round(ctx.now - session.since) if session.since else 0,
        folder=session.folder,
        project=session.project,
        branch=session.branch,
        title="" if is_hidden else session.title,
        status="" if is_hidden else session.status,
        line=sessions.name_of(ctx.tx, session.line) if session.line else None,
        unread=deliveries.count_unread(ctx.tx, session.id, 100),
        wakeable=can_push or ctx.hub.can_wake(session),
        push=can_push,
        paused=bool(session.paused),
        problem=session.problem,
        obstacle=ctx.hub.obstacle(session),
        access=session.access,
        job=f"t{session.job}" if session.job else None,
        active_at=session.active_at,
        pid=session.pid if session.live else 0,
        doing=work.describe(ctx, session),
        limit=session.limit_text,
        resets_at=session.resets_at or None,
        allowance=allowance if allowance and allowance.resets_at > ctx.now else None,
        successor=sessions.name_of(ctx.tx, session.successor) if session.successor else None,
    )


class LineView(Result):
    name: str
    members: list[str]  # the most recently active first
    expected: list[str]  # named just now, and not known yet
    accounts: dict[str, str] = field(default_factory=dict)  # of each member for which it is known

    def render(self) -> str:
        later = [f"No session is called {each!r} yet; one that takes that name joins." for each in self.expected]
        members = [
            f"{each} (account {self.accounts[each]})" if each in self.accounts else each for each in self.members
        ]
        return " ".join([f"Line {self.name}: {', '.join(members) or 'no members'}.", *later])


def line_view(ctx: Context, line: Session, *expected: str) -> LineView:
    members = sessions.on_line(ctx.tx, line.id)
    accounts = {each.name: account for each in members if (account := account_of(ctx, each))}
    return LineView(line.name, [each.name for each in members], list(expected), accounts)


def account_of(ctx: Context, session: Session) -> str:
    """Return the client's data folder that holds the session's transcript. Each login has a folder of its own."""
    if not session.transcript or session.client not in CLIENTS:
        return ""
    folders = ctx.hub.folders(session.client)
    return next((one_line(str(each), 200) for each in folders if Path(session.transcript).is_relative_to(each)), "")
