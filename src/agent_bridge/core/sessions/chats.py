"""Sessions of a client that has no id for its conversations, so that only the connection says who is calling.

Claude Desktop serves all its chats over one connection. In the board dialect each chat signs with a label, which
chooses among the sessions of that connection and can never reach another's.
"""

from agent_bridge.core.sessions import names
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import BadInput, Refused
from agent_bridge.model.sessions import Chat, Claim, Session
from agent_bridge.store import aliases, sessions

SHARE_A_CONNECTION = ("claude-ai", "claude-desktop")


def choose(ctx: Context, chat: Chat, here: list[Session]) -> Session | None:
    """Return the chat's session among those of its connection, or None if it needs a new one."""
    ids = {each.id for each in here}
    for name in filter(None, (chat.window, chat.label)):
        if (holder := sessions.named(ctx.tx, name)) and holder.id in ids:
            return holder
    labelled = [each for each in here if has_chosen_a_name(ctx, each)]
    choices = ", ".join(each.name for each in labelled)
    if not chat.label:
        if chat.is_personal and len(labelled) > 1:
            raise BadInput(f"Several chats share this connection: {choices}.", "Give your own label as sessionId.")
        return (labelled or here)[0]
    if blank := [each for each in here if each not in labelled]:
        return blank[0]
    if names.is_free_for(ctx, chat.label, here[0]):
        return None
    if len(here) > 1 or here[0].client in SHARE_A_CONNECTION:
        raise Refused(f"The label {chat.label[:60]!r} is taken.", "Choose another as sessionId.")
    return here[0]


def has_chosen_a_name(ctx: Context, session: Session) -> bool:
    return len(aliases.of(ctx.tx, [session.id])[session.id]) > 1


def returning(ctx: Context, claim: Claim) -> Session | None:
    """Return the ended session of that client in that folder, which a new connection carries on.

    One that chose a name is left alone: its mail is for whoever takes that name.
    """
    ended = sessions.ended_without_id(ctx.tx, claim.client, claim.folder)
    return next((each for each in ended if not has_chosen_a_name(ctx, each)), None)
