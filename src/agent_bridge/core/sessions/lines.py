"""A line is one job that several sessions carry in turn. What is sent to it follows whoever is present."""

from agent_bridge.core.mail.posting import is_present, line_reader
from agent_bridge.core.tasks import lifecycle
from agent_bridge.core.tasks.lookup import has_finished, task_of
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import Refused
from agent_bridge.model.hints import Blank, hint
from agent_bridge.model.sessions import Session, check_name
from agent_bridge.model.tasks import FINAL, Task
from agent_bridge.store import deliveries, landings, sessions, tasks


def join(ctx: Context, session: Session, name: str) -> None:
    """Put the session on that line, which is made if it is new. With no name, take it off its line."""
    line = sessions.named(ctx.tx, name) or (sessions.add(ctx.tx, check_name(name), "line") if name else None)
    if line and line.kind != "line":
        raise Refused(f"{name!r} is a session's name.", "Give the line another.")
    former = session.line
    sessions.update(ctx.tx, session, line=line.id if line else None)
    if former and former != session.line:
        pass_on(ctx, former, session)
    if session.id == ctx.caller.id:
        sessions.update(ctx.tx, session, active_at=ctx.now, active_awake=ctx.awake)
    if session.live or session.id == ctx.caller.id:
        pick_up(ctx, session)


def pick_up(ctx: Context, member: Session) -> None:
    """Give an active member what has been waiting for one."""
    if not member.line:
        return
    for holder in sessions.offline_with_line_mail(ctx.tx, member.line):
        if holder.id != member.id and not is_present(ctx, holder):
            _move(ctx, member.line, holder.id, member)


def pass_on(ctx: Context, line: int, leaver: Session) -> None:
    _move(ctx, line, leaver.id, line_reader(ctx, sessions.get(ctx.tx, line), leaver.id))


def _move(ctx: Context, line: int, source: int, target: Session) -> None:
    if not deliveries.move_line_mail(ctx.tx, line, source, target.id):
        return
    ctx.hub.nudge(target.id)
    for part in tasks.open_parts(ctx.tx, source):
        if part.offer and not deliveries.state(ctx.tx, part.offer, source):
            lifecycle.hand_to(ctx, part, target)
            deliveries.move_amendments(ctx.tx, part.task, source, target.id)


def take_over(ctx: Context, heir: Session) -> list[int]:
    """Take the open tasks, given and taken, of the heir's predecessors in its window and on its line.

    Members that are at work keep theirs. Returns the tasks' ids.
    """
    members = sessions.predecessors(ctx.tx, heir.id)
    if heir.line:
        members += [each for each in sessions.on_line(ctx.tx, heir.line) if each.successor != heir.id]
    if not members:
        raise Refused("You are on no line.", f"Join one with {hint('me', line=Blank('NAME'))}.")
    taken = []
    formers = [each for each in members if each.id != heir.id and ctx.hub.observe(each).state != "busy"]
    for member in formers:
        for part in tasks.open_parts(ctx.tx, member.id):
            task = task_of(ctx, part)
            if task.delegator != heir.id and not has_finished(ctx, task, heir):
                lifecycle.reassign(ctx, task, part, heir)
                taken.append(task.id)
        taken += inherit_given(ctx, member, heir)
    ctx.hub.nudge(heir.id)
    ctx.emit(events.TakenOver(heir, formers, taken))
    return taken


def inherit_given(ctx: Context, former: Session, heir: Session) -> list[int]:
    """Give the heir the open tasks that the former gave out, and their unread results. Returns the tasks' ids."""
    taken = []
    for task in tasks.given_open(ctx.tx, former.id, 1000):
        if any(part.session == heir.id and part.status not in FINAL for part in tasks.parts(ctx.tx, task.id)):
            continue  # it would report to itself
        inherit(ctx, task, heir)
        deliveries.move_task_mail(ctx.tx, task.id, former.id, heir.id)
        taken.append(task.id)
    for landing in landings.under_way(ctx.tx):  # its task may be done already, while its outcome is still to come
        if landing.asker == former.id and (landing.task in taken or landing.author != heir.id):
            landings.update(ctx.tx, landing, asker=heir.id)
    deliveries.move_results(ctx.tx, former.id, heir.id)
    return taken


def inherit(ctx: Context, task: Task, heir: Session) -> None:
    """Make the heir the task's delegator."""
    tasks.add_step(ctx.tx, task.id, ctx.now, heir.id, "taken over", f"from {sessions.name_of(ctx.tx, task.delegator)}")
    tasks.update(ctx.tx, task, delegator=heir.id)
