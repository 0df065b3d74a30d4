"""Giving up on a machine that will not come back, so that nothing here waits for it."""

from collections import defaultdict

from agent_bridge.core.mail.posting import notify
from agent_bridge.core.tasks import lifecycle
from agent_bridge.kernel.context import Context
from agent_bridge.model.sessions import BRIDGE, Session
from agent_bridge.model.tasks import FINAL, Status
from agent_bridge.model.text import count, listing
from agent_bridge.store import deliveries, groups, machines, sessions, tasks
from agent_bridge.store.database import NEWEST


def retire(ctx: Context, machine: str) -> str:
    """Returns a sentence that says what was given up."""
    theirs = machines.all_sessions_of(ctx.tx, machine)
    ended = _end_tasks(ctx, machine, theirs)
    unread = _return_mail(ctx, machine, theirs)
    for session in theirs:
        sessions.update(ctx.tx, session, active_at=0)  # so that `who` and broadcasts leave it out
    for group in groups.names(ctx.tx):
        for member in groups.members(ctx.tx, group):
            if member.name.endswith(f"@{machine}"):
                groups.remove(ctx.tx, group, member.id)
        if group.endswith(f"@{machine}"):
            groups.delete(ctx.tx, group)
    machines.retire(ctx.tx, machine)
    return f"{machine} is retired: {count(ended, 'open task')} ended, and {count(unread, 'message')} went unread."


def _end_tasks(ctx: Context, machine: str, theirs: list[Session]) -> int:
    ended, reason = set(), f"The machine {machine} was retired."
    for session in theirs:
        for part in tasks.open_parts(ctx.tx, session.id):
            ending: Status = "rejected" if part.status == "pending" else "failed"
            if (task := tasks.get(ctx.tx, part.task)) and lifecycle.move(ctx, task, part, ending, reason, by=BRIDGE):
                ended.add(task.id)
    for id in machines.tasks_owned_by(ctx.tx, machine):
        if (task := tasks.get(ctx.tx, id)) and task.status not in FINAL:
            lifecycle.call_off(ctx, task, "cancelled", reason)
            ended.add(id)
    return len(ended)


def _return_mail(ctx: Context, machine: str, theirs: list[Session]) -> int:
    """Tell each sender which of its messages nobody there is known to have read."""
    by_sender: defaultdict[int, set[int]] = defaultdict(set)
    for session in theirs:
        for waiting in deliveries.waiting(ctx.tx, session.id, NEWEST):
            message = waiting.message
            deliveries.withdraw(ctx.tx, message.id, session.id)
            if message.kind == "mail" and message.sender != BRIDGE:
                by_sender[message.sender].add(message.id)
    for sender, ids in by_sender.items():
        refs = listing([f"m{id}" for id in sorted(ids)])
        news = f"The machine {machine} was retired. Nobody there is known to have read {refs}."
        notify(ctx, sender, news, wake=False)
    return len(set().union(*by_sender.values()))
