"""A task as its readers are shown it."""

from msgspec import Struct, field

from agent_bridge.core.landing import telling
from agent_bridge.core.mail.addresses import POOL
from agent_bridge.core.tasks import checks, results, stuck
from agent_bridge.kernel.context import Context
from agent_bridge.model.checks import CheckRun
from agent_bridge.model.hints import TOOLS, hint
from agent_bridge.model.mail import Quote, compose, framed
from agent_bridge.model.sessions import BRIDGE
from agent_bridge.model.tasks import FINAL, Assignment, Evidence, Status, Stuck, Task
from agent_bridge.model.text import PREVIEW, duration, joined, listing, one_line, quote
from agent_bridge.search.masking import mask
from agent_bridge.store import landings, sessions, tasks, texts


class Assignee(Struct):
    name: str
    status: Status
    progress: int | None
    problem: str
    result: str | None
    inferred: bool
    branch: str
    evidence: Evidence | None
    stuck: Stuck = ""  # the kind of `problem`
    retry_at: float | None = None
    quotes: list[Quote] | None = None  # the parts of `result` that are an agent's words; by default all


class Step(Struct):
    at: float
    by: str
    status: str
    progress: int | None
    note: str


class TaskView(Struct):
    id: str
    status: Status
    result: str | None
    title: str
    delegator: str = field(name="from")
    to: str
    deliverable: str
    topic: str
    progress: int | None
    problem: str
    inferred: bool
    cut: bool  # `read` has the whole result
    after: list[str]
    due_in: float | None
    age: float  # seconds since it was given
    created_at: float
    ended_at: float | None
    assignees: list[Assignee]
    timeline: list[Step]
    cancelled_by: str = ""
    landing: str = ""  # how its landing stands, if it has one
    waits_for: str = ""  # in words, while it is pending
    check: str = ""  # its own command
    checks: list[CheckRun] = []  # that have run, oldest first
    has_diff: bool = False
    needs_me: bool = False  # the caller gave it, and it is stuck or blocked

    def render(self, room: int = PREVIEW) -> str:
        """`room` is for the evidence."""
        facts = [
            self.progress is not None and self.status not in FINAL and f"{self.progress}%",
            self.inferred and "inferred from its final answer",
            self.waits_for and f"waits for {self.waits_for}",
            self.due_in is not None and f"due in {duration(self.due_in)}",
            self.problem,
            self._times(),
        ]
        status = joined(", ", joined(" by ", self.status, self.cancelled_by), *facts)
        lines = [f"{self.id} {self.delegator} -> {self.to} [{status}] {self.title!r}"]
        if self.landing:
            lines.append(self.landing)
        for each in self.assignees:
            if len(self.assignees) > 1 or (self.to.startswith(POOL) and each.name != self.to):
                lines.append(f"{each.name}: {each.status}")
            if each.evidence:
                lines.append(one_line(each.evidence.render(), max(80, room // len(self.assignees))))
            if each.result:
                lines.append("".join(framed(each.result, each.quotes)))
        if self.status not in FINAL and self.timeline and (last := self.timeline[-1]).status == "working" and last.note:
            lines.append(quote(one_line(last.note, 300)))
        if self.needs_me:
            cause = max(each.stuck for each in self.assignees)
            lines.append("".join(map(str, stuck.next_steps(self.id, cause))))
        if self.has_diff:
            lines.append(f"Diff: {hint('read', ref=f'diff:{self.id}').bare}")
        return joined("\n", *lines, self.cut and f"The rest: {hint('read', ref=self.id).bare}")

    def _times(self) -> str:
        """Say when it was given or ended, and how long it took. What happened within the last minute needs no time."""
        if not self.ended_at:
            return f"given {duration(self.age)} ago" if self.age >= 60 else ""
        took = self.ended_at - self.created_at
        ago = self.age - took
        return joined(", ", ago >= 60 and f"{duration(ago)} ago", took >= 60 and f"took {duration(took)}")


def waits_for(ctx: Context, task: Task) -> str:
    """Say what a pending task waits for."""
    if task.status != "pending":
        return ""
    if task.waits_for == "consent":
        return "the human to allow its check"
    if task.waits_for == "member":
        return f"a member of #{task.pool}, as nobody is free"
    return listing([f"t{prior.id}" for prior in tasks.priors(ctx.tx, task.id)])


def view(ctx: Context, task: Task, room: int = PREVIEW, steps: int = 50) -> TaskView:
    """`room` is shared by the assignees' results."""
    parts = tasks.parts(ctx.tx, task.id)
    share = room // len(parts)
    assignees = [_assignee(ctx, part, share) for part in parts]
    if task.pool and parts[0].session == BRIDGE:  # which only holds it for the pool
        assignees[0].name = task.address
    shown = [f"{each.name}: {each.result}" if len(parts) > 1 else each.result for each in assignees if each.result]
    progress = [part.progress for part in parts if part.progress is not None]
    timeline = tasks.steps(ctx.tx, task.id, steps) if steps else []
    in_full = steps > 1 or steps < 0
    is_stuck = any(part.status == "blocked" or (part.stuck and part.status not in FINAL) for part in parts)
    return TaskView(
        id=f"t{task.id}",
        status=task.status,
        result="\n".join(shown) if shown else None,
        title=task.title,
        delegator=sessions.name_of(ctx.tx, task.delegator),
        to=task.address,
        deliverable=task.deliverable,
        topic=task.topic,
        progress=sum(progress) // len(parts) if progress else None,
        problem="; ".join(part.problem for part in parts if part.problem),
        has_diff=bool(shown) and results.has_diff(ctx, task.id),
        inferred=any(part.inferred for part in parts),
        cut=any(len(part.whole_result) > share for part in parts),
        after=[f"t{id}" for id in tasks.prior_ids(ctx.tx, task.id)],
        due_in=task.deadline - ctx.awake if task.deadline and not task.ended_at else None,
        age=round(ctx.now - task.created_at, 3),
        created_at=task.created_at,
        ended_at=task.ended_at,
        assignees=assignees,
        timeline=[Step(at, by, status, done, note[:500]) for at, by, status, done, note in timeline],
        waits_for=waits_for(ctx, task),
        check=mask(task.check_command),
        checks=checks.runs_of(ctx, task.id) if in_full else [],
        landing=telling.describe(ctx, landing) if (landing := landings.of_task(ctx.tx, task.id)) else "",
        cancelled_by=results.ended_by(ctx, task),
        needs_me=in_full and task.delegator == ctx.caller.id and is_stuck,
    )


def _assignee(ctx: Context, part: Assignment, room: int) -> Assignee:
    session = sessions.get(ctx.tx, part.session)
    quotes = compose(results.answer(ctx, part), TOOLS)[2] if part.result else None
    result, evidence = texts.between(ctx.tx, [part.whole_result], 0, room) or None, results.evidence_of(part)
    details = (part.status, part.progress, part.problem, result, bool(part.inferred), session.branch, evidence)
    return Assignee(session.name, *details, part.stuck, part.retry_at, quotes)
