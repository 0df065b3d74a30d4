"""Giving a task, and what its delegator is shown at once or after a wait."""

from typing import Annotated, Any

from agent_bridge.core.mail.addresses import Address
from agent_bridge.core.mail.forecast import Recipient, foresee, render_recipients
from agent_bridge.core.mail.posting import INTERRUPTED, if_interrupted
from agent_bridge.core.tasks import lifecycle
from agent_bridge.core.tasks.waits import wait_for
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, Seconds, arg
from agent_bridge.model.errors import BadInput, Refused
from agent_bridge.model.sessions import BRIDGE
from agent_bridge.model.tasks import FINAL, Status, Task
from agent_bridge.model.text import PAGE, PREVIEW, one_line
from agent_bridge.store import deliveries
from agent_bridge.store import tasks as store
from agent_bridge.views.tasks import TaskView, view

MOST_LISTED = 30
Wait = Annotated[Seconds, arg("Seconds")]


class Delegated(Result):
    id: str
    status: Status
    recipients: list[Recipient]
    result: str | None = None
    task: TaskView | None = None  # once a wait has seen it end or get stuck
    timed_out: bool = False
    interrupted: bool = False

    def render(self) -> str:
        if self.task:
            return self.task.render()
        state = "It waits for the tasks before it." if self.status == "pending" else render_recipients(self.recipients)
        late = "It has not ended yet. " if self.timed_out else ""
        return f"Task {self.id}. {state}\n{late}The result will come as mail." + f"\n{INTERRUPTED}" * self.interrupted


def give(
    ctx: Context,
    to: Address,
    prompt: str,
    deliverable: str,
    after: list[str],
    deadline: float | None,
    wait: float,
    topic: str,
) -> Delegated:
    if not prompt.strip():
        raise BadInput("The task is empty.", "Say what to do in `prompt`.")
    if not to.recipients:
        raise Refused(f"{to.name} has nobody but you in it.", "Choose a session from `who`.")
    lifecycle.check_access(ctx, to.recipients)
    priors = [lifecycle.find_task(ctx, ref) for ref in after]
    for prior in priors:
        if prior.status in FINAL - {"done"}:
            raise Refused(
                f"t{prior.id} ended as {prior.status}, so this would never start.", "Leave it out of `after`."
            )
    me = ctx.caller
    batch = f"{me.id}:{me.turn}" if me.turn and not wait else ""
    due = ctx.awake + deadline if deadline else None
    task = Task(0, me.id, to.name, "pending", batch, topic, due, ctx.now, None, None, one_line(prompt, 80), deliverable)
    readers = lifecycle.begin(ctx, task, prompt, to.recipients, priors)
    wait_for(ctx, [task], wait)
    return Delegated(f"t{task.id}", task.status, foresee(ctx, readers, True), timed_out=wait > 0)


def settled(ctx: Context, refs: list[str]) -> list[TaskView] | None:
    """The tasks, once all have ended or one of the caller's has got stuck. This then takes the place of their mail."""
    found = [lifecycle.find_task(ctx, ref) for ref in refs]
    news = [
        (task, each.message)
        for task in found
        if task.delegator == ctx.caller.id
        for each in deliveries.waiting(ctx.tx, ctx.caller.id, 50, task=task.id)
        if each.message.kind == "result" or (each.message.kind == "notice" and each.message.sender == BRIDGE)
    ]
    if any(task.notice is None for task in found) and not any(store.is_stuck(ctx.tx, task.id) for task, _ in news):
        return None
    # The others' results do not fit, and stay in the inbox.
    ctx.carried += [message.id for task, message in news if task in found[:MOST_LISTED]]
    return in_full(ctx, found)


def in_full(ctx: Context, found: list[Task]) -> list[TaskView]:
    return [view(ctx, task, min(PREVIEW, PAGE // 2 // min(len(found), MOST_LISTED))) for task in found]


def await_result(ctx: Context, given: Delegated, _: dict[str, Any]) -> Delegated | None:
    if views := settled(ctx, [given.id]):
        return Delegated(given.id, views[0].status, given.recipients, views[0].result, views[0])
    return if_interrupted(ctx, given)
