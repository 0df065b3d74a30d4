"""Who is on agent-comm-hub's roster, and who a message to a kind of agent is for."""

from agent_bridge.core.mail import addresses
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, op
from agent_bridge.store import aliases, groups, messages, sessions


class Standing(Result):
    name: str
    now: float
    last_message: int
    unlisted: list[str]  # the open sessions that have left the roster


@op()
def standing(ctx: Context, *, listed: bool | None = None) -> Standing:
    """Say who the caller is. With `listed`, first put it on the roster or take it off. Its mail is kept."""
    ids = aliases.unlisted(ctx.tx)
    if listed is not None:
        ids = [id for id in ids if id != ctx.caller.id and sessions.get(ctx.tx, id).live]
        if not listed:
            ids.append(ctx.caller.id)
        aliases.set_unlisted(ctx.tx, ids)
    names = [each.name for id in ids if (each := sessions.get(ctx.tx, id)).live]
    return Standing(ctx.caller.name, ctx.now, messages.last_id(ctx.tx), names)


class Addressee(Result):
    session: str  # that has this very name
    only_open: str  # the one open session of that client or role


@op(reads=True)
def addressee(ctx: Context, name: str) -> Addressee:
    """Find the session that a name such as Claude stands for."""
    if found := addresses.find_session(ctx, name):
        return Addressee(found.name, "")
    only = addresses.only_open(ctx, name, groups.members(ctx.tx, name))
    return Addressee("", only.name if only else "")
