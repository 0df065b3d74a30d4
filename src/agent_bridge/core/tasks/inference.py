"""Taking an agent's final answer for the result of a task on which it forgot to report."""

from agent_bridge.core.mail import turn_rule
from agent_bridge.core.mail.posting import notify
from agent_bridge.core.tasks import amendments, lifecycle
from agent_bridge.core.tasks.lookup import in_hand, task_of
from agent_bridge.kernel.context import Context
from agent_bridge.model.hints import hint
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.tasks import Assignment
from agent_bridge.store import deliveries, messages, tasks

MOST_AWAITED = 1000


def infer(ctx: Context, me: Session, answer: str) -> None:
    """Use the words with which the session has ended a turn, unless it still waits for something."""
    for part in in_hand(ctx, me):
        if part.status == "blocked" and not part.stuck and (answerer := _answered_by(ctx, me, part)):
            lifecycle.carry_on(ctx, task_of(ctx, part), part, by=answerer)
    parts = [part for part in in_hand(ctx, me) if part.inferable]
    follow_ups = [(part, question) for part, question in amendments.followed_up(ctx, me) if part.inferable]
    starts = [part.offered_at for part in parts] + [question.at for _, question in follow_ups]
    if not starts or not answer.strip() or _waits(ctx, me, min(starts)):
        return
    hearers = {task_of(ctx, part).delegator for part in parts} | {question.sender for _, question in follow_ups}
    if len(hearers) > 1:
        # One answer cannot be split between delegators, and neither should see the other's.
        stop(ctx, me)
        owed = sorted({part.task for part in parts} | {part.task for part, _ in follow_ups})
        listed = ", ".join(f"t{task}" for task in owed)
        notify(
            ctx, me.id, [f"You have not reported on {listed}. Call ", hint("report"), " for each, with its own result."]
        )
        return
    for part in parts:
        lifecycle.finish(ctx, task_of(ctx, part), part, answer, inferred=True)
    for part, _ in follow_ups:
        amendments.answer_follow_ups(ctx, task_of(ctx, part), part, answer)


def stop(ctx: Context, me: Session) -> None:
    """Keep the session's next final answer from being taken for a result, as it may be about something else."""
    for part in in_hand(ctx, me) + [part for part, _ in amendments.followed_up(ctx, me)]:
        lifecycle.set_inferable(ctx, part, False)


def _waits(ctx: Context, me: Session, since: float) -> bool:
    return (
        any(task.created_at >= since for task in tasks.given_open(ctx.tx, me.id, MOST_AWAITED))
        or any(question.at >= since for question in deliveries.questions_from(ctx.tx, me.id, MOST_AWAITED))
        or any(deliveries.waiting(ctx.tx, me.id, 1, True, kind=kind) for kind in ("amendment", "rework", "result"))
    )


def _answered_by(ctx: Context, me: Session, part: Assignment) -> int | None:
    """Return who has answered a blocked assignee by plain mail. An amendment unblocks it when it is sent."""
    blocked = tasks.last_step(ctx.tx, part.task, "blocked")
    for mail in deliveries.read_since(ctx.tx, me.id, blocked[0] if blocked else part.offered_at):
        if mail.kind != "mail" or mail.priority == "fyi" or mail.task not in (None, part.task):
            continue
        question = messages.get(ctx.tx, mail.reply_to or 0)
        if question and question.ask and question.sender == me.id:
            return mail.sender
        if mail.sender in (task_of(ctx, part).delegator, HUMAN) and turn_rule.is_direct(mail):
            return mail.sender
    return None
