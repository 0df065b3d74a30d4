"""The wake budget, which ends loops that no reply link reveals. Mail is kept while wakes are paused."""

from agent_bridge.core.mail.posting import notify
from agent_bridge.kernel.context import Context
from agent_bridge.model.hints import hint
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.store import deliveries, jobs, records, sessions

HOUR = 3600


def allows(ctx: Context, session: Session) -> bool:
    """Whether one more wake fits. The first that does not pauses the session and tells the human."""
    if session.limit_text:  # the turn would only fail
        return False
    # The human's own mail gets through a pause that the human did not ask for.
    if session.paused != "human" and deliveries.waiting(ctx.tx, session.id, 1, sender=HUMAN):
        return True
    if session.paused:
        return False
    if jobs.only_requests_wake(ctx.tx, session.id):
        return True
    config = ctx.config
    if session.streak >= config.wake_streak:
        limit, why = "streak", f"{session.streak} times with no word from you and no task finished"
    elif sessions.wakes_since(ctx.tx, session.id, ctx.awake - HOUR) >= config.wakes_per_hour:
        limit, why = "hourly", f"{config.wakes_per_hour} times within an hour"
    else:
        return True
    sessions.update(ctx.tx, session, paused=limit)
    news = f"Agents have woken {session.name} {why}, so its wakes are paused. Its mail is kept."
    notify(ctx, HUMAN, [f"{news} Prompt it, or run: ", hint("resume", ref=session.name)])
    return False


def charge(ctx: Context, session: Session) -> None:
    """Count a wake. One for approvals alone is no loop, since the time limit of the job that asks ends them."""
    records.add_cost(ctx.tx, ctx.now, session.id, 1, 0)
    if jobs.only_requests_wake(ctx.tx, session.id):
        return
    sessions.update(ctx.tx, session, streak=session.streak + 1)
    sessions.forget_wakes(ctx.tx, session.id, before=ctx.awake - HOUR)
    sessions.add_wake(ctx.tx, session.id, ctx.awake)


def spend(ctx: Context, session: Session) -> bool:
    if allowed := allows(ctx, session):
        charge(ctx, session)
    return allowed


def restart_streak(ctx: Context, session: Session) -> None:
    """The wakes so far led somewhere."""
    if session.paused == "streak":
        ctx.hub.nudge(session.id)
    sessions.update(ctx.tx, session, streak=0, paused="" if session.paused == "streak" else session.paused)


def refill(ctx: Context, session: Session) -> None:
    """The human has taken charge."""
    if session.paused:
        sessions.forget_wakes(ctx.tx, session.id, before=ctx.awake + 1)
        ctx.hub.nudge(session.id)
    sessions.update(ctx.tx, session, streak=0, paused="")
