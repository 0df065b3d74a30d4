"""The one rule for which mail starts a turn. The wake budget can still refuse a turn that this rule allows.

| Message | A session that is open | A job that has ended |
|---|---|---|
| `fyi` | nothing | nothing |
| to it by name, or an amendment or rework of its task | woken | started again |
| a result or a notice | woken | nothing |
| to a #group | woken | nothing |
| a task, or urgent mail, to `all` or `project` | woken | nothing |
| anything else to `all` or `project` | nothing | nothing |
"""

from agent_bridge.model.mail import Message, is_broadcast
from agent_bridge.model.sessions import BRIDGE


def wakes(message: Message) -> bool:
    """Return whether the message is worth a turn of a session that is open."""
    if message.priority != "normal":
        return message.priority == "urgent"
    return message.kind in ("task", "amendment", "rework") or not is_broadcast(message.address)


def restarts_job(message: Message) -> bool:
    """Return whether the message starts a job that has ended. That is costly, and may bring back its edit access."""
    if message.priority == "fyi" or message.kind in ("result", "notice"):
        return False
    if message.kind in ("amendment", "rework"):
        return True
    return is_direct(message) and (message.sender != BRIDGE or message.kind == "task")


def is_direct(message: Message) -> bool:
    return not (is_broadcast(message.address) or message.address.startswith("#"))
