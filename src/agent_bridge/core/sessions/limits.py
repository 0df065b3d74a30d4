"""A session whose client has run out is `limited`. Its mail waits, and spends no wakes.

The limit is lifted when it resets, when the session starts a turn after all, or by `resume`. If the client gave no
reset time, mail may try the session again an hour later.
"""

import msgspec

from agent_bridge.core.sessions import identity
from agent_bridge.core.tasks import lifecycle
from agent_bridge.core.tasks.lookup import in_hand, task_of
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.limits import Allowance, Limit, until
from agent_bridge.model.sessions import Session
from agent_bridge.model.text import one_line
from agent_bridge.search.masking import mask
from agent_bridge.store import deliveries, sessions, tasks
from agent_bridge.store.deliveries import DUE, PUSH, RUNG

WAIT = "wait"  # in a project's `on_limit`
TRY_AGAIN_AFTER = 3600
# A limit resets by the calendar, but timers stand still while the machine sleeps. So no timer is set further ahead.
LONGEST_TIMER = 60


def reach(ctx: Context, session: Session, limit: Limit, details: str = "") -> None:
    """Record that the session's client has run out."""
    is_news = not session.limit_text
    text = one_line(mask(limit.text), 300) or "It gave no reason."
    # A reset time that has already passed says nothing of when to try again.
    resets_at = limit.resets_at if limit.resets_at > ctx.now else 0
    if is_news:
        sessions.update(ctx.tx, session, limited_at=ctx.now)
    sessions.update(ctx.tx, session, limit_text=text, resets_at=resets_at or session.resets_at)
    identity.set_state(ctx, session, "limited")
    deliveries.release(ctx.tx, PUSH, session=session.id)
    deliveries.move_wakes(ctx.tx, session.id, RUNG, DUE)
    ctx.hub.due(ctx.awake)
    if is_news:
        ctx.emit(events.Limited(session, details))


def lift(ctx: Context, session: Session, by_itself: bool = False) -> None:
    """Let mail wake the session again."""
    if not session.limit_text or session.kind == "remote":
        return
    sessions.update(ctx.tx, session, limit_text="", limited_at=0, resets_at=0)
    if session.state == "limited":
        identity.set_state(ctx, session, "idle")
    ctx.hub.nudge(session.id)
    ctx.emit(events.Lifted(session, by_itself))


def take_up_tasks(ctx: Context, session: Session) -> None:
    """The client has gone on by itself with the turn that its limit ended, and so with that turn's tasks."""
    for part in in_hand(ctx, session):
        if part.stuck == "limited" and part.offered_at > session.prompted_at:
            lifecycle.carry_on(ctx, task_of(ctx, part), part, by=session.id)


def lift_for_task(ctx: Context, task: int) -> None:
    for part in tasks.parts(ctx.tx, task):
        lift(ctx, sessions.get(ctx.tx, part.session))


def note_allowance(ctx: Context, session: Session, allowance: Allowance | None) -> None:
    if allowance:
        sessions.update(ctx.tx, session, allowance=msgspec.json.encode(allowance).decode())


def retry_at(session: Session) -> float:
    return session.resets_at or session.limited_at + TRY_AGAIN_AFTER


def waits_for_reset(ctx: Context, session: Session) -> bool:
    return WAIT in ctx.config.project(session.folder).on_limit


def describe(ctx: Context, session: Session, relative: bool = True) -> str:
    return f"{session.name} is at its usage limit {until(session.resets_at, ctx.now, relative)}"


def lift_if_due(ctx: Context, session: Session) -> None:
    """Lift a limit that has reset. One with no reset time is lifted only if there is work to try it with."""
    if not session.limit_text or session.kind != "agent" or ctx.now < retry_at(session):
        return
    has_tasks = waits_for_reset(ctx, session) and tasks.open_parts(ctx.tx, session.id, 1)
    if session.resets_at or not session.live or has_tasks or deliveries.has_wake(ctx.tx, session.id, DUE):
        lift(ctx, session, by_itself=True)


def on_posted(ctx: Context, event: events.Posted) -> None:
    for reader in event.readers:
        lift_if_due(ctx, reader)


def sweep(ctx: Context) -> float | None:
    ahead = []
    for session in sessions.limited(ctx.tx):
        lift_if_due(ctx, session)
        if session.limit_text and retry_at(session) > ctx.now:
            ahead.append(retry_at(session) - ctx.now)
    return ctx.awake + min(*ahead, LONGEST_TIMER) if ahead else None
