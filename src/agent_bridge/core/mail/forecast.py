"""What a sender is told will happen to a message."""

from msgspec import Struct

from agent_bridge.core.machine import ThisMachine
from agent_bridge.core.mail import turn_rule
from agent_bridge.core.mail.posting import notify
from agent_bridge.kernel.context import Context
from agent_bridge.model.limits import until
from agent_bridge.model.mail import Message, Receipt
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.text import count, duration, joined
from agent_bridge.store import deliveries, jobs, sessions

MOST_SHOWN = 12


class Recipient(Struct):
    name: str
    receipt: Receipt
    outlook: str = ""  # what will happen, or why it is still queued


def outlook(ctx: Context, session: Session, wakes: bool = True) -> str:
    if session.kind == "human":
        return "it is in the human's inbox and on the board"
    if session.kind == "line":
        return "no member of that line is online; it waits for the next"
    if session.client == "remote-human":  # a human is never online
        return "it goes to the inbox of that machine's human"
    if session.kind == "remote" and not ctx.hub.service(ThisMachine).is_current(session.name.partition("@")[2]):
        return "it is on another machine, and this waits until it reads its mail"
    if session.limit_text:
        return f"it is at its usage limit {until(session.resets_at, ctx.now)}; this waits for it"
    if session.gone and not session.native_id:
        return "it has ended; this waits for the next window that takes its name"
    if session.gone:
        return "it has ended and cannot be resumed, so it will not read this"
    if session.kind == "remote" and not session.live:
        return "it is offline, or its machine is out of reach; this waits for it"
    if session.kind == "remote" and session.state == "idle" and wakes:
        return "it is idle; its own machine wakes it"
    if ctx.hub.blocked_on(session.id) is not None:
        return "it is waiting in a bridge call"
    session = ctx.hub.observe(session)
    if not session.live:
        return _job_outlook(ctx, session) if session.job else "it is offline; this waits for it"
    if session.state == "waiting":
        return f"it has been waiting on the human for {duration(ctx.now - session.since)}, and reads this after that"
    if not wakes:
        return "not woken; it sees this on its next turn"
    if session.paused:
        return "its wakes are paused until the human resumes them; this is kept"
    if session.state == "busy":
        return "it is busy, and gets this during or after its turn"
    if not ctx.hub.can_wake(session):
        if obstacle := ctx.hub.obstacle(session):
            return f"it cannot be woken, because {obstacle.reason}; this is kept"
        return "it cannot be woken; it gets this with its next bridge call"
    return f"could not wake it last time ({session.problem}); trying again" if session.problem else "woke it"


def _job_outlook(ctx: Context, session: Session) -> str:
    """Say what becomes of mail for a job that has no client running."""
    job = jobs.get(ctx.tx, session.id)
    if not job or job.state == "ended":
        return "it is a job that has ended, and this has not started it again; the mail is kept"
    if job.run > 1:
        return f"it had ended and is starting again; its answer will be the result of t{job.task}"
    return "it is a job that gets this when it starts"


def foresee(ctx: Context, readers: list[Session], message: Message) -> list[Recipient]:
    """Say what will happen to a message just posted. The human hears, once, of a dialog that is holding mail up."""
    wakes = turn_rule.wakes(message)
    for reader in readers:
        if not wakes or reader.kind != "agent" or reader.job:
            continue
        if (seen := ctx.hub.observe(reader)).state == "waiting" and seen.told != seen.since:
            sessions.update(ctx.tx, reader, told=seen.since)
            notify(ctx, HUMAN, f"{reader.name} is waiting for you at a dialog, and mail for it is held up.")
    return [Recipient(reader.name, "queued", outlook(ctx, reader, wakes)) for reader in readers]


def receipts(ctx: Context, message: Message) -> list[Recipient]:
    found = []
    for id, receipt, wake in deliveries.receipts(ctx.tx, message.id):
        session = sessions.get(ctx.tx, id)
        reason = ""
        if receipt == "queued":
            reason = f"could not wake it: {session.problem}" if session.problem else outlook(ctx, session, bool(wake))
        found.append(Recipient(session.name, receipt, reason))
    return found


def render_recipients(recipients: list[Recipient], with_receipt: bool = False) -> str:
    lines = [
        f"{each.name}: {joined(', ', with_receipt and each.receipt, each.outlook)}." for each in recipients[:MOST_SHOWN]
    ]
    if len(recipients) > MOST_SHOWN:
        lines.append(f"And {count(len(recipients) - MOST_SHOWN, 'more recipient')}.")
    return "\n".join(lines) or "Nobody is there to get it."
