"""A task has one assignment for each assignee; its own status follows from theirs."""

from collections.abc import Collection
from typing import Literal, get_args

from msgspec import Struct

from agent_bridge.model.checks import CheckRun
from agent_bridge.model.text import Kept, count, file_or_subject, one_line

Open = Literal["pending", "offered", "accepted", "working", "blocked", "checking"]
Final = Literal["done", "failed", "rejected", "cancelled", "timeout"]
Status = Literal[Open, Final]
Reported = Literal["accepted", "working", "blocked", "done", "failed", "rejected"]

# Why the bridge thinks that an assignment is going nowhere. `Assignment.problem` says the same in words.
Stuck = Literal[
    "",
    "offline",  # the assignee's window has closed
    "silent",  # the assignee has given no sign of life for `stall_after`
    "interrupted",  # the assignee's turn ended before it had finished
    "error",  # the assignee's turn ended in an error
    "limited",  # the assignee has reached a usage limit
    "check",  # the check cannot start
    "nobody_free",  # no member of its pool has been free for `stall_after`
    "remote",  # the assignee's machine says that it is stuck, for a reason that we have no name for
]

HANDED_OFF = "handed off"  # a step in a timeline, by the session that the task was taken from

FINAL: frozenset[Status] = frozenset(get_args(Final))
_UNDER_WAY: frozenset[Status] = FINAL | {"working", "blocked", "checking"}
# An assignment that changes hands is offered again, and one that goes back to its pool is pending again.
_HANDED_ON: frozenset[Status] = frozenset({"offered", "pending"})

# Final states have no row, so a late report cannot reopen a task that its delegator has acted on.
MOVES: dict[Status, frozenset[Status]] = {
    "pending": frozenset({"offered", "rejected", "cancelled", "timeout"}),
    "offered": _UNDER_WAY | _HANDED_ON | {"accepted"},
    "accepted": _UNDER_WAY | _HANDED_ON | {"accepted"},
    "working": _UNDER_WAY | _HANDED_ON,
    "blocked": _UNDER_WAY | _HANDED_ON | {"accepted"},
    "checking": _UNDER_WAY | _HANDED_ON,
}


def overall(statuses: Collection[Status]) -> Status:
    """A task is open while any assignment is, and done only when all are."""
    order: tuple[Status, ...] = ("blocked", "working", "checking", "accepted", "offered", "pending")
    order += ("failed", "timeout", "cancelled", "rejected", "done")
    return next(status for status in order if status in statuses)


class Task(Struct):
    id: int
    delegator: int
    address: str
    status: Status
    batch: str  # tasks of one batch give one wake
    topic: str
    deadline: float | None  # on the awake clock
    created_at: float
    ended_at: float | None
    notice: int | None  # the message that told the delegator how it ended; 0 when none was needed
    title: str
    deliverable: str
    check_command: str = ""  # its own; without one, its project's check applies
    pool: str = ""  # the group of which one free member takes it
    # What a pending task waits for besides the tasks before it: the human's consent to its check, or a free member.
    waits_for: Literal["", "consent", "member"] = ""


class Assignment(Struct):
    task: int
    session: int
    status: Status
    progress: int | None
    offer: int | None  # the message that carries the task
    offered_at: float
    heard: float  # on the awake clock
    inferable: bool  # the assignee's final answer may stand in for a report
    inferred: bool
    stuck: Stuck
    problem: str
    retry_at: float | None  # when what it is stuck on should be over, on the wall clock
    folder: str  # where the assignee was when it was offered
    base: str  # the commit that the assignee started from
    evidence: str  # an `Evidence`, as JSON
    result: str  # only the start of a long one, though more than any preview shows
    result_rest: str

    @property
    def whole_result(self) -> Kept:
        return Kept(self.result, self.result_rest)


class Evidence(Struct):
    """What the bridge itself saw in the assignee's worktree."""

    branch: str
    commits: list[str] = []
    changed: list[str] = []  # while the task was open, committed or not
    uncommitted: list[str] = []  # also from before the task
    known: bool = True
    totals: dict[str, int] = {}  # the true length of each list above that was cut
    check: CheckRun | None = None

    def render(self) -> str:
        facts = [self.check.summary()] if self.check else []
        if not self.known:
            return f"Evidence: {'; '.join([*facts, 'git could not be read'])}."
        facts.append(f"branch {one_line(self.branch) or 'unknown'}")
        if not (self.commits or self.changed):
            facts.append("nothing changed during the task")
            if self.uncommitted:
                facts.append(f"uncommitted from before it: {self._listed('uncommitted')}")
        else:
            facts += [
                f"{name}: {self._listed(name)}" for name in ("commits", "changed", "uncommitted") if getattr(self, name)
            ]
        return f"Evidence: {'; '.join(facts)}"

    def _listed(self, name: str, room: int = 300) -> str:
        items: list[str] = getattr(self, name)
        shown: list[str] = []
        for item in items:
            if shown and len(", ".join([*shown, item])) > room:
                break
            shown.append(file_or_subject(item, room))
        left_out = self.totals.get(name, len(items)) - len(shown)
        return ", ".join(shown) + (f" and {count(left_out, 'other')}" if left_out else "")
