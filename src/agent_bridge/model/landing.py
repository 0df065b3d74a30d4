"""A landing is the request to merge one branch into another, its target. A conflict is one that is foreseen."""

from typing import Literal

from msgspec import Struct

# held:     the human must allow it first
# expected: its task has not ended
# queued:   the worker has it, or will take it next
# mending:  it went back to whoever did the work
State = Literal["held", "expected", "queued", "mending", "landed", "failed"]
Fault = Literal["", "conflict", "red"]
Status = Literal["queued", "landed", "conflict", "failed"]

# Final states have no row. To try again after one, a caller asks for a new landing.
MOVES: dict[State, frozenset[State]] = {
    "held": frozenset({"expected", "queued", "failed"}),
    "expected": frozenset({"queued", "failed"}),
    "queued": frozenset({"mending", "landed", "failed"}),
    "mending": frozenset({"queued", "failed"}),
}


class Landing(Struct):
    id: int
    project: str
    folder: str  # the folder of the work, whose settings apply, as the main checkout has it
    branch: str  # a local branch, or the full name of a remote one
    target: str
    asker: int
    batch: str  # the landings of one batch are reported in one message
    state: State
    at: float
    task: int | None = None
    author: int | None = None  # the session that did the work, if one is known
    head: str = ""  # the commit to land; if empty, the worker takes the branch's tip
    approval: int | None = None
    origin: str = ""  # the connection that asked, whose environment a job that starts again should get
    # If the human asked: their command's process, whose variables the check gets, and its PATH for when it has ended.
    caller_pid: int = 0
    caller_started: float = 0
    search_path: str = ""
    holds_result: bool = False  # the task's delegator hears of the task and of its landing in one message
    fault: Fault = ""  # of the last try
    files: str = ""  # one on each line: those that conflicted
    note: str = ""  # why it is stuck or has failed, or what was left after it landed
    output: str = ""  # the end of a red check's output
    tries: int = 0  # that have gone wrong
    against: str = ""  # the target's commit at the last of them
    mend_task: int | None = None
    merged: str = ""  # the target's first commit that holds it
    checked: str = ""  # the commands that passed, as they are shown
    notice: int | None = None  # the message that told the asker how it stands; 0 when none was needed
    ended_at: float | None = None

    @property
    def ref(self) -> str:
        return f"t{self.task}" if self.task else self.branch.removeprefix("refs/remotes/")

    @property
    def full_ref(self) -> str:
        return self.branch if self.branch.startswith("refs/remotes/") else f"refs/heads/{self.branch}"

    @property
    def is_open(self) -> bool:
        return self.state in MOVES

    @property
    def is_stuck(self) -> bool:
        """Whether it is open, and waits for something that may not happen by itself."""
        return self.is_open and bool(self.note)

    @property
    def status(self) -> Status:
        """The state in the four words that callers see."""
        if self.state in ("mending", "failed"):
            return "conflict" if self.fault == "conflict" else "failed"
        return "landed" if self.state == "landed" else "queued"


class Conflict(Struct):
    """Two checkouts whose work would not merge."""

    branches: list[str]  # a detached checkout is named by its commit
    folders: list[str]
    files: list[str]
