"""Giving a task, and what its delegator is shown at once or after a wait."""

from typing import Annotated, Any

from agent_bridge.core.jobs import consent
from agent_bridge.core.mail.addresses import Address
from agent_bridge.core.mail.forecast import Recipient, foresee, render_recipients
from agent_bridge.core.mail.posting import if_interrupted, why_interrupted
from agent_bridge.core.tasks import pools
from agent_bridge.core.tasks.lookup import check_access, find_task
from agent_bridge.core.tasks.waits import wait_for
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, Seconds, arg
from agent_bridge.model.errors import BadInput, Refused
from agent_bridge.model.hints import argument, hint
from agent_bridge.model.sessions import BRIDGE
from agent_bridge.model.tasks import FINAL, Status, Task
from agent_bridge.model.text import PAGE, PREVIEW, Kept, joined, one_line
from agent_bridge.store import deliveries, jobs, messages, sessions
from agent_bridge.store import tasks as store
from agent_bridge.views.tasks import TaskView, view, waits_for

MOST_LISTED = 30
Check = Annotated[str, arg("Shell command that must pass for it to be done")]
Wait = Annotated[Seconds, arg("Seconds to block")]


class Delegated(Result):
    id: str
    status: Status
    recipients: list[Recipient]
    result: str | None = None
    task: TaskView | None = None  # once a wait has seen it end or get stuck
    timed_out: bool = False
    interrupted: bool = False
    waits_for: str = ""  # in words, while it is pending

    def render(self) -> str:
        if self.task:
            return self.task.render()
        state = f"It waits for {self.waits_for}." if self.waits_for else render_recipients(self.recipients)
        later = joined(" ", self.timed_out and "It has not ended yet.", "The result will come as mail.")
        return joined("\n", f"Task {self.id}. {state}", later, self.interrupted and why_interrupted())


def give(
    ctx: Context,
    to: Address,
    prompt: str | Kept,
    deliverable: str,
    after: list[str],
    deadline: float | None,
    wait: float,
    topic: str,
    check: str = "",
) -> Delegated:
    start = prompt if isinstance(prompt, str) else prompt.start
    if not start.strip():
        raise BadInput("The task is empty.", f"Say what to do in {argument('delegate', 'prompt')}.")
    to = _able_to_work(ctx, to)
    check_access(ctx, to.recipients)
    priors = [find_task(ctx, ref) for ref in after]
    for prior in priors:
        if prior.status in FINAL - {"done"}:
            raise Refused(
                f"t{prior.id} ended as {prior.status}, so this would never start.",
                f"Leave it out of {argument('delegate', 'after')}.",
            )
    me = ctx.caller
    batch = f"{me.id}:{me.turn}" if me.turn and not wait else ""
    due = ctx.awake + deadline if deadline else None
    task = Task(0, me.id, to.name, "pending", batch, topic, due, ctx.now, None, None, one_line(start, 80), deliverable)
    task.check_command, task.pool = check.strip(), pools.group_of(to)
    consent.begin(ctx, task, prompt, [sessions.get(ctx.tx, BRIDGE)] if task.pool else to.recipients, priors)
    if task.pool:
        pools.share_out(ctx)
        task = store.known(ctx.tx, task.id)
    wait_for(ctx, [task], wait)
    parts = store.parts(ctx.tx, task.id)
    offer = messages.get(ctx.tx, parts[0].offer or 0)
    recipients = foresee(ctx, [sessions.get(ctx.tx, part.session) for part in parts], offer) if offer else []
    return Delegated(f"t{task.id}", task.status, recipients, timed_out=wait > 0, waits_for=waits_for(ctx, task))


def _able_to_work(ctx: Context, to: Address) -> Address:
    """Leave out of a group or a broadcast those who would never take the task, and so would keep it open for ever."""
    if not to.recipients:
        raise Refused(f"{to.name} has nobody but you in it.", f"Choose a session from {hint('who')}.")
    if to.broadcast:
        able = [each for each in to.recipients if ctx.hub.observe(each).live]
    elif to.name.startswith("#"):
        able = [each for each in to.recipients if not ((job := jobs.get(ctx.tx, each.id)) and job.state == "ended")]
    else:
        return to
    if not able:
        cure = f"Name one from {hint('who')}, or use {hint('spawn')}."
        raise Refused(f"No session in {to.name} is open to take the task.", cure)
    return Address(to.name, able)


def settled(ctx: Context, refs: list[str]) -> list[TaskView] | None:
    """The tasks, once all have ended or one of the caller's has got stuck. This then takes the place of their mail."""
    found = [find_task(ctx, ref) for ref in refs]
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
