"""What the board shows of the team: the counts and sessions around every page, one session, one group, and costs."""

from collections import defaultdict

from msgspec.structs import replace

from agent_bridge.core import bell
from agent_bridge.core.handoff import successors
from agent_bridge.core.mail import addresses
from agent_bridge.core.sessions import work
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Done, Result, op
from agent_bridge.model.errors import Refused
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.text import count
from agent_bridge.store import aliases, board, deliveries, groups, records, sessions, tasks
from agent_bridge.views import tasks as task_view
from agent_bridge.views.sessions import SessionView, view
from agent_bridge.views.tasks import TaskView

MOST_COUNTED = 100  # of unread mail; the board then says "99+"
MOST_NAMED = 30
HOUR = 3600


def _present(ctx: Context, session: Session) -> Session:
    """Return the session as it is at this moment, with what it is working on."""
    seen = ctx.hub.observe(session)
    state = "limited" if seen.limit_text and seen.job else seen.state
    return replace(seen, state=state, doing=work.describe(ctx, seen) if seen.live else seen.doing)


class Roster(Result):
    sessions: list[Session]


@op(reads=True, human=True)
def roster(ctx: Context, *, since: float, ended: int) -> Roster:
    """List the live sessions, and so many of those that have ended since then."""
    return Roster([_present(ctx, each) for each in sessions.recent(ctx.tx, since, ended)])


class Unread(Result):
    counts: dict[int, int]


@op(reads=True, human=True)
def unread(ctx: Context, *, ids: list[int]) -> Unread:
    """Count the unread mail of each of these sessions."""
    return Unread({id: deliveries.count_unread(ctx.tx, id, MOST_COUNTED) for id in ids})


class Summary(Result):
    unread: int
    last_message: int  # the newest that is unread
    open_tasks: int
    live_jobs: int
    lines: list[str]
    groups: list[str]
    topics: list[str]  # the latest few


@op(reads=True, human=True)
def summary(ctx: Context) -> Summary:
    """Give the counts and names that the sidebar shows."""
    return Summary(
        unread=deliveries.count_unread(ctx.tx, HUMAN, MOST_COUNTED),
        last_message=board.last_unread(ctx.tx, HUMAN),
        open_tasks=board.count_open_tasks(ctx.tx),
        live_jobs=board.count_live_jobs(ctx.tx),
        lines=[each.name for each in sessions.lines(ctx.tx)[:MOST_NAMED]],
        groups=groups.names(ctx.tx)[:MOST_NAMED],
        topics=sorted(board.recent_topics(ctx.tx, 500, 8), key=str.lower),
    )


class Profile(Result):
    session: SessionView
    groups: list[str]
    members: list[Session]  # of a line
    tasks: list[TaskView]  # its latest open ones
    successor: str  # the client to suggest for its work, if it has run out
    aliases: list[str]  # such as the id that its window reported


@op(reads=True, human=True)
def profile(ctx: Context, *, name: str) -> Profile:
    """Describe one session or line."""
    found = addresses.session(ctx, name)
    suggested = successors.suggest(ctx, found) if found.limit_text else ""
    return Profile(
        view(ctx, found),
        board.groups_of(ctx.tx, found.id),
        [_present(ctx, each) for each in sessions.on_line(ctx.tx, found.id)],
        [task_view.view(ctx, task, 0, steps=0) for task in tasks.listing(ctx.tx, found.id, 8, "open", "taken")],
        suggested if suggested != "SESSION" else "",
        [name for name in aliases.of(ctx.tx, [found.id])[found.id] if name != found.name][:MOST_NAMED],
    )


@op(reads=True, human=True)
def members(ctx: Context, *, group: str) -> Roster:
    """List the members of a group."""
    return Roster([_present(ctx, each) for each in groups.members(ctx.tx, addresses.group(ctx, group))])


@op(human=True)
def remove_line(ctx: Context, *, name: str) -> Done:
    """Remove a line that nobody is on and for which nothing waits. Its name is then free, and its mail is kept."""
    line = addresses.session(ctx, name)
    if line.kind != "line":
        raise Refused(f"{line.name} is not a line.", "Only a line can be removed.")
    if present := [each.name for each in sessions.on_line(ctx.tx, line.id) if each.live]:
        raise Refused(f"{line.name} is still carried by {', '.join(present)}.", "Take them off it first.")
    holders = sessions.offline_with_line_mail(ctx.tx, line.id)
    if holders or tasks.open_parts(ctx.tx, line.id, 1):
        waiting = count(sum(deliveries.count_queued(ctx.tx, each.id) for each in holders), "message")
        raise Refused(f"{waiting} or a task still waits for {line.name}.", "Withdraw or reassign what waits first.")
    board.remove_line(ctx.tx, line.id)
    return Done(f"The line {line.name} is removed. Its mail is kept.")


@op(human=True)
def switch_bell(ctx: Context, *, on: bool) -> Done:
    """Switch the bell on or off."""
    records.set_fact(ctx.tx, bell.SWITCH, on)
    return Done("The bell is on." if on else "The bell is off.")


class Costs(Result):
    starts: list[int]  # when each step begins
    wakes: list[int]
    sizes: list[int]
    dearest: list[tuple[Session, list[int], list[int]]]  # each with its own wakes and sizes
    others: int  # sessions that are left out of `dearest`


@op(reads=True, human=True)
def costs(ctx: Context, *, steps: int, hours: int, unsaved: list[tuple[int, int]], most: int = 50) -> Costs:
    """Give the wakes and bytes that the bridge has put into sessions, in steps of so many hours up to now.

    `unsaved` has the sessions and bytes that the daemon has counted and not stored yet.
    """
    first = int(ctx.now // HOUR) + 1 - steps * hours
    series: defaultdict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([0] * steps, [0] * steps))
    total = [0] * steps, [0] * steps
    for id, step, woken, size in board.costs(ctx.tx, first, hours) + [(id, steps - 1, 0, size) for id, size in unsaved]:
        if id == HUMAN or step >= steps:
            continue
        for wakes, sizes in (series[id], total):
            wakes[step] += woken
            sizes[step] += size
    dearest = sorted(series, key=lambda id: (-sum(series[id][0]), -sum(series[id][1])))[:most]
    starts = [(first + step * hours) * HOUR for step in range(steps)]
    return Costs(
        starts, *total, [(sessions.get(ctx.tx, id), *series[id]) for id in dearest], len(series) - len(dearest)
    )
