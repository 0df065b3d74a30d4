"""Names that people choose freely, for a session, a line or the human. Any text can be an alias.

A name never has two holders. It passes on only from an agent's session that has ended, to one of the same client in the
same project. So a label in standing instructions works in tomorrow's window, and signs for nobody who is still there.
"""

from agent_bridge.core.sessions import lines
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import BadInput
from agent_bridge.model.sessions import Session, check_name, reserved, slug
from agent_bridge.store import aliases, sessions

MEMBERS = ("agent", "script")  # the kinds that can be on a line


def as_name(text: str) -> str:
    """The nearest thing to that text that can be shown as a name, if there is one."""
    try:
        return check_name(text)
    except BadInput:
        return "" if reserved(name := slug(text)) else name


def claim(ctx: Context, name: str, claimant: Session) -> bool:
    """Make the name lead to the claimant, if it may."""
    if reserved(name) or name.startswith(("#", "@")):
        return False
    if owners := sessions.with_native_id(ctx.tx, name) or sessions.with_native_id(ctx.tx, name.lower()):
        return any(each.id == claimant.id for each in owners)
    holder = sessions.named(ctx.tx, name)
    if holder and holder.id == claimant.id:
        return True
    if holder and not _succeeds(claimant, holder):
        return False
    aliases.add(ctx.tx, name, claimant.id)
    if claimant.kind in MEMBERS and (awaited := aliases.expected_on(ctx.tx, name)):
        aliases.expect(ctx.tx, name, None)
        lines.join(ctx, claimant, sessions.name_of(ctx.tx, awaited))
    if holder:
        if holder.name.lower() == name.lower():
            sessions.rename(ctx.tx, holder, sessions.free_name(ctx.tx, f"{holder.name[:30]}-ended"))
        aliases.bequeath(ctx.tx, name, holder.id, claimant.id)
        if holder.line and not claimant.line:
            lines.join(ctx, claimant, sessions.name_of(ctx.tx, holder.line))
        ctx.hub.nudge(claimant.id)
    return True


def _succeeds(heir: Session, former: Session) -> bool:
    alike = (heir.kind, heir.client, heir.project) == (former.kind, former.client, former.project)
    return alike and former.kind == "agent" and not (former.live or former.job or heir.job)


def label(ctx: Context, session: Session, text: str, shown: bool) -> bool:
    if not claim(ctx, text, session):
        return False
    if shown and (name := as_name(text)) and claim(ctx, name, session):
        sessions.rename(ctx.tx, session, name)
    return True
