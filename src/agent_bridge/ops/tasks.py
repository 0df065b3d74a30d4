"""Giving, reporting on and following tasks."""

from typing import Annotated, Any, Literal

from msgspec import field

from agent_bridge.core import exclusion, history
from agent_bridge.core.mail import addresses
from agent_bridge.core.mail.posting import collect, if_interrupted, line_reader, why_interrupted
from agent_bridge.core.tasks import amendments, lifecycle, pools
from agent_bridge.core.tasks.lookup import check_access, find_task, has_finished
from agent_bridge.core.tasks.waits import wait_for
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Done, Result, Seconds, Text, arg, op
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput, Forbidden, Refused, SelfSend
from agent_bridge.model.hints import argument, hint
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.tasks import FINAL, MOVES, Assignment, Reported, Status, Task
from agent_bridge.model.text import PAGE
from agent_bridge.model.times import moment
from agent_bridge.store import deliveries, jobs, sessions
from agent_bridge.store import tasks as store
from agent_bridge.store.database import NEWEST
from agent_bridge.views.delegation import MOST_LISTED, Check, Delegated, Wait, await_result, give, in_full, settled
from agent_bridge.views.tasks import TaskView, view, waits_for


@op(tool=True)
def delegate(
    ctx: Context,
    to: Annotated[str, arg("A session, #group (every member does it) or any:#group (one free member)")],
    prompt: Text,
    *,
    deliverable: Annotated[str, arg("What to hand in", hidden=True)] = "",
    check: Check = "",
    after: Annotated[list[str] | None, arg("Tasks to finish first; it gets their results")] = None,
    deadline: Annotated[Seconds | None, arg("Seconds")] = None,
    wait: Wait = 0,
    topic: Annotated[str, arg("A label for its mail", hidden=True, max_length=100)] = "",
) -> Delegated:
    """Give a task to an existing session (spawn starts a new one). The result comes as mail."""
    return give(ctx, pools.resolve(ctx, to), prompt, deliverable, after or [], deadline, wait, topic, check)


delegate.waits(await_result)


class Updated(Result):
    id: str
    status: Status
    late: bool = False
    deferred: bool = False
    heard_by: list[str] = field(default_factory=list)  # whose follow-up a late report answers
    task_status: Status | None = None  # of the whole task, where `status` is of the caller's part

    def render(self) -> str:
        if self.deferred:
            return f"{self.id} will be done, with this result and your diff, when this turn ends."
        if self.status == "checking":
            return (
                f"{self.id} is being checked. If the check fails, its output comes to you as mail; if not, it is done."
            )
        if self.status == "pending":
            return f"{self.id} has gone back to its pool, for another member."
        if self.heard_by:
            return f"{self.id} had already ended as {self.status}. Your report went to {', '.join(self.heard_by)}."
        if self.late:
            return f"{self.id} had already ended as {self.status}. Your report is on its timeline and changes nothing."
        if self.task_status not in (None, self.status):
            return f"Your part of {self.id} is {self.status}. The task as a whole is {self.task_status}."
        return f"{self.id} is {self.status}."


@op(tool=True)
def report(
    ctx: Context,
    task: str,
    status: Reported,
    *,
    note: Annotated[Text, arg("The result, or what blocks it")] = "",
    progress: Annotated[int | None, arg("Percent", hidden=True)] = None,
) -> Updated:
    """Report on a task that I was given: its result, or that I am stuck."""
    if progress is not None and not 0 <= progress <= 100:
        raise BadInput(f"Progress {progress} is not a percentage.", "Give 0 to 100.")
    found = find_task(ctx, task)
    if not (part := store.part_of(ctx.tx, found.id, ctx.caller.id)):
        holder = f"another member of #{found.pool}" if found.pool else found.address
        raise Forbidden(f"t{found.id} is assigned to {holder}, not to you.", f"{hint('tasks')} lists yours.")
    if part.status == "pending":
        raise Refused(f"t{found.id} has not started: it waits for {waits_for(ctx, found)}.", "It will come as mail.")
    if part.status in FINAL:
        return _report_late(ctx, found, part, status, note)
    if status == "done":
        _refuse_if_amended(ctx, found)
    if part.offer:
        deliveries.answer(ctx.tx, part.offer, ctx.caller.id)
    job = jobs.get(ctx.tx, ctx.caller.id)
    if status == "done" and job and job.worktree:
        lifecycle.keep_result(ctx, found, part, note)
        return Updated(f"t{found.id}", part.status, deferred=True)
    lifecycle.set_inferable(ctx, part, False)
    if status == "done":
        lifecycle.finish(ctx, found, part, note)
    else:
        # Once work has begun, `accepted` is only a sign of life.
        begun = status == "accepted" and part.status in ("working", "checking")
        lifecycle.move(ctx, found, part, "working" if begun else status, note, progress)
    return Updated(f"t{found.id}", part.status, task_status=found.status)


def _refuse_if_amended(ctx: Context, task: Task) -> None:
    for kind, news in (("amendment", "was amended. Do this too"), ("rework", "was handed back. Mend this")):
        ids, unread = collect(ctx, ctx.caller.id, pushed=True, task=task.id, kind=kind)
        if unread:
            ctx.carried += ids
            shown = "\n\n".join(mail.render() for mail in unread)
            raise Refused(f"t{task.id} {news}, then report again.", f"\n\n{shown}")


def _report_late(ctx: Context, task: Task, part: Assignment, status: Reported, note: str) -> Updated:
    """A report on a task that has ended changes nothing, but it answers whoever has followed the task up."""
    store.add_step(ctx.tx, task.id, ctx.now, part.session, f"late: {status}", note)
    heard_by = []
    if status not in ("accepted", "working"):
        answer = note if status == "done" and note else f"The follow-up is {status}. {note}".strip()
        heard_by = amendments.answer_follow_ups(ctx, task, part, answer)
    return Updated(f"t{task.id}", part.status, late=True, heard_by=heard_by)


class Tasks(Result):
    tasks: list[TaskView]
    cursor: str | None = None
    timed_out: bool = False
    interrupted: bool = False

    def render(self) -> str:
        shown = self.tasks[:MOST_LISTED]
        lines = [task.render(PAGE // 4 // len(shown)) for task in shown] or ["No tasks."]
        if rest := self.tasks[MOST_LISTED:]:
            lines.append(f"Ask for these by id: {', '.join(f'{task.id} ({task.status})' for task in rest)}.")
        if self.cursor:
            lines.append(f"Older ones: {hint('tasks', cursor=str(self.cursor)).bare}")
        if self.timed_out:
            lines.append("Not all have ended. Their results will come as mail, with one wake.")
        if self.interrupted:
            lines.append(why_interrupted())
        return "\n".join(lines)


@op(tool=True, reads=True)
def tasks(
    ctx: Context,
    ids: list[str] | None = None,
    *,
    status: Annotated[str | None, arg("open, or a status")] = None,
    wait: Annotated[Seconds, arg("Seconds to block until all end")] = 0,
    since: Annotated[str, arg("Such as 12h")] = "",
    scope: Annotated[history.Scope | None, arg("Not only mine")] = None,
    cursor: str | None = None,
    role: Annotated[
        Literal["given", "taken", "all"] | None, arg("Whose tasks; the human sees all", hidden=True)
    ] = None,
    limit: Annotated[int, arg("At most this many", hidden=True, ge=1, le=200)] = MOST_LISTED,
) -> Tasks:
    """List tasks that I gave or got, with status and results."""
    me = ctx.caller.id
    if status not in (None, "open", *FINAL, *MOVES):
        raise BadInput(f"{status!r} is not a status.", f"Use open, {', '.join([*MOVES, *sorted(FINAL)])}.")
    if ctx.caller.kind == "remote" and {find_task(ctx, ref).delegator for ref in ids or []} != {me}:
        raise Forbidden("Another machine sees only the tasks that it has started here.", "Name those.")
    if ids or (wait and store.given_open(ctx.tx, me, 1)):
        found = [find_task(ctx, ref) for ref in ids] if ids else store.given_open(ctx.tx, me, 200)
        mine = [task for task in found if task.delegator == me and task.notice is None]
        for task in mine if wait else []:
            store.update(ctx.tx, task, batch=f"t{mine[0].id}:{ctx.now}")
        wait_for(ctx, found, wait)
        return Tasks(in_full(ctx, found), timed_out=wait > 0)
    whose = None if role == "all" or ((scope or me == HUMAN) and not role) else me
    wanted = whose, limit + 1, status, role, refs.expect(cursor, "t").number if cursor else NEWEST
    if since or scope == "project":
        project = history.project_in_scope(ctx, scope or "all", "")
        found = store.changed(ctx.tx, *wanted, moment(since, ctx.now), project)
    else:
        found = store.listing(ctx.tx, *wanted)
    views = [view(ctx, task, 300, steps=1) for task in found[:limit] if not exclusion.hides_task(ctx, task.id)]
    return Tasks(views, f"t{found[limit - 1].id}" if len(found) > limit else None)


@tasks.waits
def _all_ended(ctx: Context, shown: Tasks, _: dict[str, Any]) -> Tasks | None:
    if views := settled(ctx, [task.id for task in shown.tasks]):
        return Tasks(views)
    return if_interrupted(ctx, shown)


@op()
def reassign(
    ctx: Context,
    task: str,
    to: str,
    *,
    assignee: Annotated[str | None, arg("Whose part, if the task went to several")] = None,
) -> Done:
    """Hand an open task to another session or line, with its amendments and the last note on it."""
    found, heir = find_task(ctx, task), addresses.session(ctx, to)
    if ctx.caller.id not in (found.delegator, HUMAN):
        raise Forbidden(f"t{found.id} is not yours to reassign.", "Ask its delegator or the human.")
    if heir.id == found.delegator:
        raise SelfSend(f"{heir.name} gave this task.", "Cancel it instead.")
    if heir.kind == "remote" and sessions.get(ctx.tx, found.delegator).kind == "remote":
        raise Refused(f"t{found.id} came from another machine.", "Choose a session here, or reassign it there.")
    check_access(ctx, [heir])
    whose = addresses.session(ctx, assignee).id if assignee else None
    parts = [
        part for part in store.parts(ctx.tx, found.id) if part.status not in FINAL and whose in (None, part.session)
    ]
    if len(parts) != 1:
        cure = f"Name one in {argument('reassign', 'assignee')}." if parts else "Delegate a new task."
        raise Refused(f"t{found.id} has {len(parts) or 'no'} such open assignments.", cure)
    reader = line_reader(ctx, heir, found.delegator) if heir.kind == "line" else heir
    if has_finished(ctx, found, reader):
        raise Refused(
            f"{reader.name} has already finished its part of t{found.id}.",
            "Choose another session, or delegate a new task.",
        )
    lifecycle.reassign(ctx, found, parts[0], heir)
    return Done(f"t{found.id} is now with {heir.name}.")
