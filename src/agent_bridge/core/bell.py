"""What the bell rings for: urgent mail, and the human's questions and approvals."""

from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.model.mail import Message
from agent_bridge.model.sessions import BRIDGE, HUMAN
from agent_bridge.store import jobs, records, sessions

SWITCH = "bell"


def is_on(hub: Runtime) -> bool:
    return hub.config.bell and bool(records.fact(hub.store.tx, SWITCH, True))


def announcement(ctx: Context, message: Message) -> str:
    """Say who is calling and why, or nothing if the message is not worth a ring. It never holds what was written."""
    caller = message.sender
    if message.priority == "urgent":
        what = f"sent urgent mail to {'you' if message.address == sessions.name_of(ctx.tx, HUMAN) else message.address}"
    elif message.ask:
        what = "has a question for you"
    elif caller == BRIDGE and (asked := [each for each in jobs.open_approvals(ctx.tx) if each.message == message.id]):
        caller, what = asked[0].session, "needs your approval"
    else:
        return ""
    return f"{sessions.name_of(ctx.tx, caller)} {what} (m{message.id})"
