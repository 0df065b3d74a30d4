"""The human's consent to what an agent asks the bridge to do, and could not do by hand unasked.

A check runs outside any sandbox. So a task with a check of an agent's choosing starts only once the human allows it.
"""

from agent_bridge.core.jobs import approvals
from agent_bridge.core.tasks import lifecycle
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import BadInput
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.tasks import FINAL, Task
from agent_bridge.model.text import Kept
from agent_bridge.store import jobs, tasks


def acts_freely(session: Session) -> bool:
    """Return whether the session needs nobody's consent. A job must ask for its commands, whatever its access."""
    return session.id == HUMAN or (session.access == "edit" and session.kind == "agent" and not session.job)


def begin(ctx: Context, task: Task, prompt: str | Kept, assignees: list[Session], priors: list[Task]) -> None:
    """Begin the caller's new task, and hold it for the human if its check needs their consent."""
    if "\0" in task.check_command:
        raise BadInput("`check` holds a NUL character, which no command can.", "Remove it.")
    # The project's own check has the human's consent already.
    is_projects = all(task.check_command == ctx.config.project(each.folder).check.strip() for each in assignees)
    if task.check_command and not (acts_freely(ctx.caller) or is_projects):
        task.waits_for = "consent"
    lifecycle.begin(ctx, task, prompt, assignees, priors)
    if task.waits_for == "consent":
        approvals.ask_human(ctx, task.id, "check", task.check_command)


def on_settled(ctx: Context, event: events.Settled) -> None:
    approval = event.approval
    task = tasks.get(ctx.tx, approval.task) if approval.kind == "check" else None
    if not task or any(part.status in FINAL for part in tasks.parts(ctx.tx, task.id)):
        return
    if approval.answer == "allowed":
        tasks.update(ctx.tx, task, waits_for="")
        lifecycle.start_if_ready(ctx, task)
        return
    why = f"It never started, as its check was not allowed. {approvals.verdict(ctx, approval).reason}"
    for part in tasks.parts(ctx.tx, task.id):
        lifecycle.move(ctx, task, part, "rejected", why, by=approval.decider or BRIDGE)


def on_moved(ctx: Context, event: events.Moved) -> None:
    """Withdraw the request of a task that has ended while it waited."""
    if event.task.waits_for == "consent" and event.part.status in FINAL:
        for approval in jobs.open_approvals(ctx.tx):
            if approval.kind == "check" and approval.task == event.task.id:
                approvals.settle(ctx, approval, "withdrawn", BRIDGE, "The task has ended.")
