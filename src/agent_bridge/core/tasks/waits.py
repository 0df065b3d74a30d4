"""Calls that wait for tasks. A wait that could never end is refused."""

from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import Refused
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.tasks import FINAL, Task
from agent_bridge.model.text import joined
from agent_bridge.store import sessions
from agent_bridge.store import tasks as store


def wait_for(ctx: Context, awaited: list[Task], seconds: float) -> None:
    if not seconds:
        return
    workers: set[int] = set()
    unseen, seen = list(awaited), set()
    while unseen:
        if (task := unseen.pop()).id not in seen and task.status not in FINAL:
            seen.add(task.id)
            workers |= {part.session for part in store.parts(ctx.tx, task.id) if part.status not in FINAL}
            unseen += store.priors(ctx.tx, task.id)
    paths = [[ctx.caller.id, worker] for worker in workers]
    reached = set(workers)
    for path in paths:  # grows as it is walked
        if path[-1] == ctx.caller.id:
            cycle = " -> ".join(sessions.name_of(ctx.tx, id) for id in path)
            raise Refused(
                f"That wait would never end: {cycle}.", "Go on without waiting, or finish your own task first."
            )
        onward = (ctx.hub.blocked_on(path[-1]) or set()) - reached
        reached |= onward
        paths += [[*path, id] for id in onward]
    ctx.wait(seconds, sessions=workers, tasks=[task.id for task in awaited])


def show_question(ctx: Context, event: events.Posted) -> None:
    """The human may be waiting in a terminal for the asker's task."""
    message, readers = event.message, event.readers
    if message.ask and any(reader.id == HUMAN for reader in readers):
        for part in store.open_parts(ctx.tx, message.sender):
            ctx.hub.tell_terminals(part.task, f"m{message.id} is a question for you: see `agent-bridge inbox`.\n")


def show_move(ctx: Context, event: events.Moved) -> None:
    """Keep a terminal that waits for the task up to date."""
    part = event.part
    ctx.hub.tell_terminals(
        part.task, joined(", ", f"t{part.task} is {part.status}", part.progress and f"{part.progress}%")
    )
