"""Jobs, their approvals, and what a runner and the daemon tell each other.

A job is one session. Each start of its client is a run, with a runner process of its own.
"""

from typing import Literal

from msgspec import Struct

from agent_bridge.model.changes import Work
from agent_bridge.model.limits import Allowance
from agent_bridge.model.process import Process
from agent_bridge.model.sessions import Access
from agent_bridge.model.text import duration

JobState = Literal["held", "queued", "running", "stopping", "ended"]
JOB_MOVES: dict[JobState, set[JobState]] = {
    "held": {"queued", "stopping", "ended"},  # it waits for the human's approval
    "queued": {"running", "stopping", "ended"},
    "running": {"stopping"},
    "stopping": {"ended"},
    "ended": {"queued"},  # direct mail starts its next run
}
# `read` reaches outside the job's folder but changes nothing. `tool` is any other call, and may write.
AskKind = Literal["read", "command", "edit", "tool", "spawn", "check", "land"]
Answer = Literal["open", "allowed", "denied", "withdrawn"]
Ending = Literal["done", "failed", "blocked", "timeout"]


class Job(Struct):
    session: int
    task: int  # the latest
    spawner: int
    supervisor: int  # of this run
    depth: int
    client: str
    model: str
    granted: Access  # the most that a run can have; the session has this run's
    commands: bool  # though it is `read`, it may ask to run commands
    fork: str  # the client's id for the conversation that it starts from
    folder: str
    worktree: str = ""
    branch: str = ""
    base: str = ""
    state: JobState = "queued"
    run: int = 1
    origin: str = ""  # the connection whose environment the runner should get
    runner_pid: int = 0
    runner_started: float = 0
    at: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    output: str = ""  # the end of what it has said and done
    target: str = ""  # the branch that was checked out in `folder` when it was spawned; empty if HEAD was detached
    effort: str = ""
    profile: str = ""

    @property
    def runner(self) -> Process:
        return self.runner_pid, self.runner_started


class Ask(Struct):
    """What a client wants permission for."""

    kind: AskKind
    tool: str
    detail: str  # the command, the diff or the input, for a reader
    request: str  # all that the client said of it, as JSON, without the ids of this one call
    sandbox: str = ""
    exact: bool = False  # `request` determines the call, and nothing can change its meaning unasked


class Approval(Struct):
    id: int
    session: int
    task: int
    run: int
    number: int  # among the run's requests
    kind: AskKind
    tool: str
    addressee: int
    at: float
    deadline: float  # on the awake clock
    detail: str
    request: str
    grant_key: str = ""  # while it can be reused: all that must be the same
    answer: Answer = "open"
    decider: int | None = None
    reason: str = ""
    reuses: int | None = None
    message: int | None = None  # the mail that asks for it
    command_key: str = ""  # all that must be the same for `for_job` to cover a later request
    for_job: bool = False


class Plan(Struct):
    """All that a runner needs to start the client.

    A runner outlives an upgrade of the daemon. So here, and in all that the two exchange, a new field has a default,
    and no field is removed or gets a new kind of value.
    """

    client: str
    access: Access
    commands: bool
    model: str
    folder: str
    worktree: str
    branch: str
    base: str
    resume: str
    fork: str
    time_limit: float
    tools: list[str]  # of our server
    command: list[str] = []  # that starts an agent from config.toml
    target: str = ""
    after: list[str] = []  # branches of the earlier jobs whose work a new worktree starts with
    setup: str = ""
    title: str = ""  # for the commit of its work
    effort: str = ""
    profile: str = ""
    accounts: list[str] = []  # the client's data folders, in one of which is the session to resume or fork
    transcript: str = ""  # that session's, if the bridge saw it run
    excluded: list[str] = []  # entries of `search.exclude` whose sessions this job may not copy


def out_of_time(limit: float) -> str:
    return f"It reached the time limit of {duration(limit)} (`jobs.time_limit`)."


class Outcome(Struct):
    status: Ending
    text: str
    changes: str = ""  # in its worktree: a summary, or from a runner of release 0.1.0 the whole diff
    evidence: str = ""


class Report(Struct, omit_defaults=True):
    """From a runner: what has happened since its last report."""

    takes: Literal["nothing", "urgent", "all"] = "nothing"  # which mail the client can be given now
    busy: bool = False
    native_id: str = ""
    base: str = ""
    output: str = ""
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = None
    allowance: Allowance | None = None
    arrived: list[int] = []  # the tickets of mail that the client has taken up
    asks: dict[int, Ask] = {}
    dropped: list[int] = []  # requests that the client no longer waits for
    awaits: list[int] = []
    outcome: Outcome | None = None  # of a turn
    work: Work | None = None  # with an outcome, or as it leaves
    blank: bool = False  # nothing entered the conversation that it began, so that is not one to resume
    leaving: bool = False  # none of its processes is left


class Verdict(Struct):
    allowed: bool
    reason: str = ""


class Orders(Struct, omit_defaults=True):
    plan: Plan | None = None
    text: str = ""  # for the client
    ticket: int = 0
    verdicts: dict[int, Verdict] = {}
    stop: bool = False
    keep: bool = False  # a check or a later run is using its worktree, so it must leave that as it is
    linger: bool = False  # after it has left: stay, to lend the user's environment to the next run
