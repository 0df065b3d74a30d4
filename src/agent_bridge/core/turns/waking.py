"""Deciding what a wake carries, and what to do when no proof of it comes. The daemon's courier does the sending."""

import secrets

from msgspec import Struct

from agent_bridge.core.mail import wake_budget
from agent_bridge.core.mail.posting import collect
from agent_bridge.core.turns import hook_events
from agent_bridge.kernel.context import Context
from agent_bridge.model.mail import render_mail
from agent_bridge.model.sessions import Session
from agent_bridge.store import deliveries, sessions
from agent_bridge.store.deliveries import DUE, PUSH, QUIET, RUNG

MOST_ON_THE_WAY = 5


class Wake(Struct):
    text: str
    ticket: int = 0  # of the mail in it; a bare notice has none


def prepare(ctx: Context, id: int, with_mail: bool) -> Wake | None:
    session = sessions.get(ctx.tx, id)
    if not session.live or session.limit_text or not deliveries.has_wake(ctx.tx, id, DUE):
        return None
    idle = hook_events.catch_up(ctx, session).state == "idle"
    if not with_mail:
        ringing = deliveries.has_wake(ctx.tx, id, RUNG)
        return Wake(notice) if not ringing and (notice := hook_events.ring(ctx, session)) else None
    # An idle session gets one push, and all that came meanwhile in the next.
    if len(deliveries.tickets(ctx.tx, id, PUSH)) >= (1 if idle else MOST_ON_THE_WAY):
        return None
    if not (wake_budget.spend(ctx, session) if idle else not session.paused or wake_budget.allows(ctx, session)):
        return None
    ids, mail = collect(ctx, id)
    ticket = secrets.randbelow(10**9) + 1
    deliveries.hand(ctx.tx, id, ids, PUSH, ticket)
    return Wake(render_mail(mail, hook_events.token(ticket)), ticket)


def failed(ctx: Context, id: int, wake: Wake, reason: str) -> None:
    """The client certainly did not get it."""
    if wake.ticket:
        deliveries.release(ctx.tx, PUSH, wake.ticket, id, seen=False)
    else:
        deliveries.move_wakes(ctx.tx, id, RUNG, DUE)
    sessions.update(ctx.tx, sessions.get(ctx.tx, id), problem=reason)


def overdue(ctx: Context, session: Session, tickets: list[int]) -> None:
    """The session is idle, and nothing shows that these pushes, or the last notice, arrived."""
    released = [ticket for ticket in tickets if deliveries.release(ctx.tx, PUSH, ticket, session.id)]
    if deliveries.move_wakes(ctx.tx, session.id, RUNG, QUIET) or released:
        sessions.update(ctx.tx, session, problem="its client did not take up the wake")
        ctx.hub.nudge(session.id)
