"""What a caller means by the two names in a handoff, and whether it may ask for that."""

from agent_bridge.clients import registry
from agent_bridge.core.handoff import transfer
from agent_bridge.core.handoff.successors import NewJob
from agent_bridge.core.mail import addresses
from agent_bridge.core.mail.posting import line_reader
from agent_bridge.core.tasks.lookup import find_task, task_of
from agent_bridge.kernel.context import Context
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput, Forbidden, Refused, UnknownSession
from agent_bridge.model.hints import hint
from agent_bridge.model.sessions import HUMAN, Access, Session
from agent_bridge.model.tasks import FINAL, Assignment
from agent_bridge.store import sessions, tasks


def work_of(ctx: Context, source: str) -> tuple[Session, list[Assignment], bool]:
    """Return whose work is meant, which assignments, and whether it is all of that session's work."""
    me = ctx.caller.id
    if refs.parse(source):
        task = find_task(ctx, source)
        parts = [part for part in tasks.parts(ctx.tx, task.id) if part.status not in FINAL]
        if not parts:
            raise Refused(f"t{task.id} has already ended as {task.status}.", "Delegate a new task.")
        if me not in (task.delegator, HUMAN) and not (parts := [part for part in parts if part.session == me]):
            raise Forbidden(f"t{task.id} is not yours to hand off.", "Ask its delegator or the human.")
        if len(parts) > 1:
            raise Refused(f"t{task.id} has {len(parts)} assignees.", "Name one of them as the source.")
        return sessions.get(ctx.tx, parts[0].session), parts, False
    session = addresses.session(ctx, source)
    if session.kind not in ("agent", "script", "remote"):
        raise BadInput(f"{session.name} is not an agent's session.", f"Name one from {hint('who')}, or a task.")
    parts = [part for part in tasks.open_parts(ctx.tx, session.id) if part.status != "checking"]
    if me in (session.id, HUMAN) and session.kind != "remote":
        # This also makes a request act once that is replayed after a crash.
        if transfer.work_is_handed_off(ctx, session) and not parts:
            raise Refused(
                f"{session.name}'s work has been handed off, as t{session.handoff}.", "Name that task to move it again."
            )
        return session, parts, True
    if not (parts := [part for part in parts if me in (task_of(ctx, part).delegator, HUMAN)]):
        raise Forbidden(f"{session.name} has no task of yours.", "Only it or the human can hand off its other work.")
    return session, parts, False


def successor(ctx: Context, source: Session, to: str, access: Access | None, model: str) -> Session | NewJob:
    clients = registry.job_clients(ctx.config)
    if to in clients and not ((namesake := sessions.named(ctx.tx, to)) and namesake.live and namesake.id != source.id):
        return NewJob(to, model, access)
    try:
        found = addresses.in_its_place(ctx, addresses.session(ctx, to), source.id)
    except UnknownSession as error:
        raise UnknownSession(str(error), f"Or name a client to start: {', '.join(clients)}.") from None
    if access or model:
        raise BadInput(f"{found.name} is a session, which has its own access and model.", "Leave those out.")
    return line_reader(ctx, found, source.id) if found.kind == "line" else found
