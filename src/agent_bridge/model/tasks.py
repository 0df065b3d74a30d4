"""A task has one assignment for each assignee; its own status follows from theirs."""

from collections.abc import Collection
from typing import Literal, get_args

from msgspec import Struct

from agent_bridge.model.text import one_line

Open = Literal["pending", "offered", "accepted", "working", "blocked"]
Final = Literal["done", "failed", "rejected", "cancelled", "timeout"]
Status = Literal[Open, Final]
Reported = Literal["accepted", "working", "blocked", "done", "failed", "rejected"]

FINAL: frozenset[Status] = frozenset(get_args(Final))
_UNDER_WAY: frozenset[Status] = FINAL | {"working", "blocked"}

# Final states have no row, so a late report cannot reopen a task that its delegator has acted on.
MOVES: dict[Status, frozenset[Status]] = {
    "pending": frozenset({"offered", "cancelled", "timeout"}),
    "offered": _UNDER_WAY | {"accepted"},
    "accepted": _UNDER_WAY | {"accepted"},
    "working": _UNDER_WAY,
    "blocked": _UNDER_WAY | {"accepted"},
}


def overall(statuses: Collection[Status]) -> Status:
    """A task is open while any assignment is, and done only when all are."""
    order: tuple[Status, ...] = ("blocked", "working", "accepted", "offered", "pending")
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
    problem: str
    base: str  # the commit that the assignee started from
    evidence: str
    result: str


class Evidence(Struct):
    """What the bridge itself saw in the assignee's worktree."""

    branch: str
    commits: list[str] = []
    changed: list[str] = []
    uncommitted: list[str] = []
    known: bool = True

    def render(self) -> str:
        if not self.known:
            return "Evidence: git could not be read."
        lists = {"commits": self.commits, "changed": self.changed, "uncommitted": self.uncommitted}
        facts = [f"{label}: {one_line(', '.join(items), 400)}" for label, items in lists.items() if items]
        nothing = [] if self.commits or self.changed else ["nothing changed"]
        return f"Evidence: branch {one_line(self.branch) or 'unknown'}; " + "; ".join(nothing + facts)
