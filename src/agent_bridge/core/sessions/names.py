"""Names that people choose freely, for a session, a line or the human. Any text can be an alias.

A name never has two holders. It passes on only from an agent's session that has ended, to one of the same client in the
same project. So a label in standing instructions works in tomorrow's window, and signs for nobody who is still there.
"""

from agent_bridge.core.sessions import lines
from agent_bridge.core.tasks import lifecycle
from agent_bridge.core.tasks.lookup import task_of
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import BadInput
from agent_bridge.model.sessions import HUMAN, Session, check_name, reserved, slug
from agent_bridge.store import aliases, deliveries, records, sessions, tasks

MEMBERS = ("agent", "script")  # the kinds that can be on a line
HUMAN_NAMED = "human named"
NAMELESS_LOGINS = {
    *("human", "root", "admin", "administrator", "owner", "default", "guest", "dev", "developer", "app", "pi"),
    *("ubuntu", "debian", "ec2-user", "azureuser", "vagrant", "vscode", "codespace", "coder", "node", "runner"),
}


def is_human_unnamed(ctx: Context) -> bool:
    """Return whether the human is known only by a login that is nobody's name."""
    chosen = ctx.config.human or records.fact(ctx.tx, HUMAN_NAMED)
    return not chosen and sessions.name_of(ctx.tx, HUMAN) in NAMELESS_LOGINS


def as_name(text: str) -> str:
    """The nearest thing to that text that can be shown as a name, if there is one."""
    try:
        return check_name(text)
    except BadInput:
        return "" if reserved(name := slug(text)) else name


def is_free_for(ctx: Context, name: str, claimant: Session) -> bool:
    """Return whether the claimant may have the name."""
    if reserved(name) or name.startswith(("#", "@")):
        return False
    if owners := _with_id(ctx, name):
        return any(each.id == claimant.id for each in owners)
    holder = sessions.named(ctx.tx, name)
    return not holder or holder.id == claimant.id or _succeeds(claimant, holder)


def _with_id(ctx: Context, name: str) -> list[Session]:
    return sessions.with_native_id(ctx.tx, name) or sessions.with_native_id(ctx.tx, name.lower())


def claim(ctx: Context, name: str, claimant: Session) -> bool:
    """Make the name lead to the claimant, if it may."""
    if not is_free_for(ctx, name, claimant):
        return False
    join_if_expected(ctx, name, claimant)
    holder = sessions.named(ctx.tx, name)
    if _with_id(ctx, name) or (holder and holder.id == claimant.id):
        return True
    aliases.add(ctx.tx, name, claimant.id)
    if holder:
        if holder.name.lower() == name.lower():
            sessions.rename(ctx.tx, holder, sessions.free_name(ctx.tx, f"{holder.name[:30]}-ended"))
        aliases.bequeath(ctx.tx, name, holder.id, claimant.id)
        if holder.line and not claimant.line:
            lines.join(ctx, claimant, sessions.name_of(ctx.tx, holder.line))
        ctx.hub.nudge(claimant.id)
    return True


def join_if_expected(ctx: Context, name: str, session: Session) -> None:
    """Put the session on the line that was told to expect a window with that name or id."""
    if session.kind in MEMBERS and (awaited := aliases.expected_on(ctx.tx, name)):
        aliases.expect(ctx.tx, name, None)
        lines.join(ctx, session, sessions.name_of(ctx.tx, awaited))


def _succeeds(heir: Session, former: Session) -> bool:
    alike = (heir.kind, heir.client, heir.project) == (former.kind, former.client, former.project)
    return alike and former.kind == "agent" and not (former.live or former.job or heir.job)


def label(ctx: Context, session: Session, text: str, shown: bool) -> bool:
    """Give the session that alias, if it may have it. One that is `shown` becomes its name."""
    name = as_name(text) if shown else ""
    former = sessions.named(ctx.tx, name) if name else None
    if not claim(ctx, text, session):
        return False
    if name and claim(ctx, name, session):
        sessions.rename(ctx.tx, session, name)
        if former and former.id != session.id and former.name.lower() == name.lower():
            _pass_tasks(ctx, sessions.get(ctx.tx, former.id), session)
    return True


def _pass_tasks(ctx: Context, former: Session, heir: Session) -> None:
    """Give the new holder of a name the open tasks that were given to that name, and by it."""
    for part in tasks.open_parts(ctx.tx, former.id):
        task = task_of(ctx, part)
        if part.status == "checking" or task.delegator == heir.id or tasks.part_of(ctx.tx, task.id, heir.id):
            continue
        if part.offer and deliveries.state(ctx.tx, part.offer, former.id) != "queued":
            lifecycle.reassign(ctx, task, part, heir)  # the heir has not seen it, so it is offered again
            continue
        aliases.pass_unread(ctx.tx, task.id, former.id, heir.id)
        lifecycle.hand_to(ctx, part, heir)
        ctx.emit(events.Moved(task, part))
    lines.inherit_given(ctx, former, heir)
    ctx.hub.nudge(heir.id)
