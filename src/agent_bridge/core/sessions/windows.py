"""A window outlasts its conversations. After `/clear` it shows a new session, which takes the old one's place.

The new session gets the old one's line, groups and pause, and its mail until the old one is resumed. Tasks do not
move by themselves, because the new session knows nothing of them. They are offered to it.
"""

from agent_bridge.core.mail.posting import remind
from agent_bridge.core.sessions import lines
from agent_bridge.kernel.context import Context
from agent_bridge.model.hints import hint
from agent_bridge.model.sessions import Session
from agent_bridge.model.text import joined
from agent_bridge.store import deliveries, groups, sessions, tasks

MOST_OFFERED = 20


def succeed(ctx: Context, former: Session, heir: Session) -> None:
    """Put the heir in the place of the session that its window showed before."""
    sessions.update(ctx.tx, former, successor=heir.id)
    sessions.redirect(ctx.tx, former.id, heir.id)
    sessions.update(ctx.tx, heir, line=heir.line or former.line, paused=former.paused, streak=former.streak)
    if former.limit_text:  # the same account has run out for the new conversation
        limit = {name: getattr(former, name) for name in ("limit_text", "limited_at", "resets_at", "told_of_limit")}
        sessions.update(ctx.tx, heir, state="limited", **limit)
    groups.replace_member(ctx.tx, former.id, heir.id)
    deliveries.forward(ctx.tx, former.id, heir.id)
    lines.pick_up(ctx, heir)
    _offer_tasks(ctx, heir)
    ctx.hub.nudge(heir.id)


def replace(ctx: Context, native_id: str, heir: Session) -> None:
    """As `succeed`, for a client whose adapter names the former session because its process does not tell."""
    for former in sessions.with_native_id(ctx.tx, native_id)[:1]:
        if former.id != heir.id and not former.job:
            succeed(ctx, former, heir)


def _offer_tasks(ctx: Context, heir: Session) -> None:
    for former in sessions.predecessors(ctx.tx, heir.id):
        to_do = ", ".join(f"t{part.task}" for part in tasks.open_parts(ctx.tx, former.id, MOST_OFFERED))
        given = ", ".join(f"t{task.id}" for task in tasks.given_open(ctx.tx, former.id, MOST_OFFERED))
        if open_tasks := joined("; ", to_do and f"to do: {to_do}", given and f"given out: {given}"):
            remind(
                ctx,
                heir.id,
                [
                    f"You are {heir.name}. Earlier this window was {former.name}, ",
                    f"which has open tasks ({open_tasks}). ",
                    hint("brief", of=former.name),
                    " shows them. If you are to carry on with them, call ",
                    hint("me", take_over=True),
                    ".",
                ],
            )
