"""The one module that moves landings, by `MOVES`. All of it runs inside transactions, and none of it runs git."""

from typing import Any

from agent_bridge.core.jobs import approvals
from agent_bridge.core.landing import telling
from agent_bridge.core.tasks import lifecycle
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.landing import MOVES, Landing, State
from agent_bridge.model.sessions import BRIDGE
from agent_bridge.model.tasks import FINAL, Assignment, Task
from agent_bridge.model.text import one_line
from agent_bridge.search.masking import mask
from agent_bridge.store import jobs, landings, sessions, tasks


def admit(ctx: Context, landing: Landing) -> None:
    """Let a held landing go ahead, now or when its task is done."""
    task = tasks.get(ctx.tx, landing.task or 0)
    if task and task.status not in FINAL:
        move(ctx, landing, "expected")
    else:
        move(ctx, landing, "queued")


def move(ctx: Context, landing: Landing, state: State, note: str = "", **fields: Any) -> None:
    assert state in MOVES[landing.state], f"a landing cannot go from {landing.state} to {state}"
    ended_at = None if state in MOVES else ctx.now
    fields = {"notice": None} | fields
    landings.update(ctx.tx, landing, state=state, note=_on_one_line(note), ended_at=ended_at, **fields)
    if state == "queued":
        ctx.emit(events.LandingQueued(landing.project))
    ctx.hub.nudge(landing.asker)


def _on_one_line(note: str) -> str:
    """A note is shown among the bridge's own lines, and may hold git's words or the names of files."""
    return " ".join(mask(note).split())


def retry(ctx: Context, landing: Landing) -> None:
    """Look at an open landing again now, because its caller may have removed what held it up."""
    if landing.state == "queued":
        landings.update(ctx.tx, landing, note="", notice=None)
        ctx.emit(events.LandingQueued(landing.project))
    elif landing.state == "mending" and not jobs.get(ctx.tx, landing.author or 0):  # a job's own end will queue it
        _call_off_mending(ctx, landing, f"{landing.ref} has been queued again.")
        move(ctx, landing, "queued", head="")


def note_wait(ctx: Context, landing: Landing, reason: str) -> None:
    """Say why an open landing is going nowhere. Its asker is told the first time only."""
    landings.update(ctx.tx, landing, note=_on_one_line(reason))
    ctx.hub.nudge(landing.asker)


def withdraw(ctx: Context, landing: Landing, reason: str) -> None:
    """End an open landing before it has come to anything."""
    _call_off_mending(ctx, landing, reason)
    approval = jobs.approval(ctx.tx, landing.approval or 0)
    task = tasks.get(ctx.tx, landing.task or 0)
    still_holds = bool(landing.holds_result and task and task.ended_at)  # an open task will tell of its own end
    move(ctx, landing, "failed", reason, fault="", holds_result=still_holds)
    if approval and approval.answer == "open":
        approvals.settle(ctx, approval, "withdrawn", BRIDGE, reason)


def _call_off_mending(ctx: Context, landing: Landing, reason: str) -> None:
    task = tasks.get(ctx.tx, landing.mend_task or 0)
    if task and task.status not in FINAL:
        landings.update(ctx.tx, landing, mend_task=None)
        lifecycle.call_off(ctx, task, "cancelled", reason)


def on_moved(ctx: Context, event: events.Moved) -> None:
    """Follow the tasks that landings wait for: the work itself, and its mending."""
    task, part = event.task, event.part
    if not (waiting := landings.under_way(ctx.tx)):
        return
    # A task that is handed on is announced as cancelled for its former assignee, and yet stays open.
    stored = tasks.part_of(ctx.tx, task.id, part.session)
    has_ended = part.status in FINAL and stored is not None and stored.status == part.status
    for landing in waiting:
        if landing.state == "mending" and landing.mend_task == task.id:
            _follow_mending(ctx, landing, part, has_ended)
        elif landing.state in ("held", "expected") and landing.task == task.id and has_ended:
            _follow_work(ctx, landing, task, part)
    telling.tell(ctx)


def _follow_work(ctx: Context, landing: Landing, task: Task, part: Assignment) -> None:
    job = jobs.get(ctx.tx, part.session)
    if part.status != "done":
        withdraw(ctx, landing, f"t{task.id} ended as {part.status}.")
        if landing.asker == task.delegator:  # the task's own result says so
            landings.update(ctx.tx, landing, notice=0)
        return
    # Whoever has taken the task over may have carried on in the same worktree, or somewhere else.
    if landing.branch != (job.branch if job else sessions.get(ctx.tx, part.session).branch):
        withdraw(ctx, landing, f"It was finished elsewhere than on {landing.branch}. Call land for it again.")
        return
    landings.update(ctx.tx, landing, author=part.session)
    if landing.state == "expected":
        move(ctx, landing, "queued")


def _follow_mending(ctx: Context, landing: Landing, part: Assignment, has_ended: bool) -> None:
    mender = sessions.name_of(ctx.tx, part.session)
    if has_ended and part.status == "done":
        move(ctx, landing, "queued", head="", author=part.session)
    elif has_ended:
        why = one_line(part.result, 300) if part.status == "rejected" else ""  # such as a budget that is spent
        move(ctx, landing, "failed", f"{mender} did not mend it: t{part.task} ended as {part.status}. {why}".strip())
    elif part.stuck or part.status == "blocked":
        note_wait(
            ctx, landing, f"t{part.task} is stuck: {one_line(part.problem, 200) or repr(one_line(part.result, 200))}"
        )
    elif landing.note:
        landings.update(ctx.tx, landing, note="")


def on_settled(ctx: Context, event: events.Settled) -> None:
    """Admit or refuse the landings that waited for this answer of the human's."""
    approval = event.approval
    for landing in landings.under_way(ctx.tx):
        if landing.state == "held" and landing.approval == approval.id:
            if approval.answer == "allowed":
                admit(ctx, landing)
            else:
                move(ctx, landing, "failed", approvals.verdict(ctx, approval).reason)
        elif approval.kind == "spawn" and approval.answer == "withdrawn" and landing.author == approval.session:
            # The answer about the job was to cover its landing too. A task that has ended withdraws its own.
            parts = tasks.parts(ctx.tx, landing.task or 0)
            if any(part.status not in FINAL for part in parts):
                withdraw(ctx, landing, "Its task changed hands before the human had allowed it.")
    telling.tell(ctx)
