"""Tasks as the board shows them: filtered lists with true counts, and one task with all that belongs to it."""

from collections import Counter

from msgspec import Struct

from agent_bridge.core.mail import addresses
from agent_bridge.core.tasks import checks
from agent_bridge.core.tasks.lookup import find_task
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, op
from agent_bridge.model.checks import CheckRun
from agent_bridge.model.errors import BadInput, NotFound
from agent_bridge.model.mail import Message
from agent_bridge.model.tasks import FINAL, Task
from agent_bridge.model.text import one_line
from agent_bridge.store import board, jobs, messages, sessions, tasks, texts
from agent_bridge.views.tasks import Step, TaskView, view

STUCK = "stuck"  # not a status, but a section of its own that comes first
UNDER_WAY = ["blocked", "checking", "working", "accepted", "offered", "pending"]
ENDED = ["done", *sorted(FINAL - {"done"})]
SECTIONS = [STUCK, *UNDER_WAY, *ENDED]
MOST_OPEN, MOST_ENDED, MOST_OF_ONE = 25, 8, 100
MOST_DRAWN = 40
MOST_STEPS = 200
ROOM = 60_000  # characters of the results, and of each amendment


def _brief(ctx: Context, task: Task | int) -> TaskView:
    return view(ctx, task if isinstance(task, Task) else tasks.known(ctx.tx, task), 0, steps=0)


def _related(ctx: Context, starts: list[int]) -> list[TaskView]:
    """Return those of the tasks that depend on others or are depended on, with their nearest neighbours."""
    ids = [id for id in starts if board.neighbours(ctx.tx, id, 1)][:MOST_DRAWN]
    for id in ids:  # grows as it is walked
        ids += [each for each in board.neighbours(ctx.tx, id, MOST_DRAWN) if each not in ids][: MOST_DRAWN - len(ids)]
    return [_brief(ctx, id) for id in sorted(ids)]


class Line(Struct):
    task: TaskView
    why: str = ""  # it is stuck
    holds_up: int = 0


class Section(Struct):
    name: str
    total: int
    lines: list[Line]


class Ledger(Result):
    sections: list[Section]
    related: list[TaskView]


def _stuck_line(ctx: Context, id: int, holds_up: int) -> Line:
    task = _brief(ctx, id)
    notes = [part.result for part in tasks.parts(ctx.tx, id) if part.status == "blocked"]
    return Line(task, one_line(task.problem or " ".join(notes), 300) or "It is blocked, and gave no reason.", holds_up)


@op(reads=True, human=True)
def ledger(
    ctx: Context, *, section: str = "", project: str = "", assignee: str = "", text: str = "", skip: int = 0
) -> Ledger:
    """List tasks by status, with those that are stuck first and the worst of them on top.

    Each task is in one section. But a status that is asked for by name has all of its tasks, stuck or not.
    """
    if section not in ("", "open", *SECTIONS):
        raise BadInput(f"{section[:60]!r} is not a status.", f"Use one of: open, {', '.join(SECTIONS)}.")
    wanted = board.TaskFilter(project, addresses.session(ctx, assignee).id if assignee else 0, text.split()[:10])
    names = {"": SECTIONS, "open": [STUCK, *UNDER_WAY]}.get(section, [section])
    stuck = dict(board.tasks_among(ctx.tx, wanted, [part.task for part in tasks.stuck_parts(ctx.tx)]))
    apart = list(stuck) if STUCK in names else []
    totals = (
        Counter(board.count_tasks(ctx.tx, wanted)) - Counter(stuck[id] for id in apart) + Counter({STUCK: len(stuck)})
    )
    sections, shown = [], []
    for name in filter(totals.get, names):
        most = MOST_OF_ONE if section == name else MOST_ENDED if name in FINAL else MOST_OPEN
        if name == STUCK:
            behind = {id: tasks.held_behind(ctx.tx, id) for id in stuck}
            ids = sorted(stuck, key=lambda id: (-behind[id], id))[skip : skip + most]
        else:
            ids = board.task_ids(ctx.tx, wanted, name, apart, skip, most)
        lines = [
            _stuck_line(ctx, id, tasks.held_behind(ctx.tx, id)) if id in stuck else Line(_brief(ctx, id)) for id in ids
        ]
        sections.append(Section(name, totals[name], lines))
        if name not in FINAL:
            shown += ids
    return Ledger(sections, _related(ctx, shown))


class UnderWay(Result):
    tasks: list[TaskView]


@op(reads=True, human=True)
def under_way(ctx: Context, *, most: int) -> UnderWay:
    """List the newest open tasks, with those that wait for others last."""
    found = [_brief(ctx, task) for task in tasks.listing(ctx.tx, None, most, "open")]
    return UnderWay(sorted(found, key=lambda task: task.status == "pending"))


class Amendment(Struct):
    message: Message
    by: str
    text: str  # more of it than a message holds, though perhaps not all


class Dossier(Result):
    task: TaskView
    prompt: str
    amendments: list[Amendment]
    steps: list[Step]
    earlier_steps: int  # that are left out
    related: list[TaskView]
    checks: list[CheckRun]
    followers: list[str]  # the tasks that would be cancelled with it, each as its id and title
    runs: list[TaskView]  # all the tasks of its job, oldest first


@op(reads=True, human=True)
def dossier(ctx: Context, *, ref: str, all_steps: bool = False) -> Dossier:
    """Give one task with all that belongs to it."""
    task = find_task(ctx, ref)
    amendments = [
        Amendment(
            each,
            sessions.name_of(ctx.tx, each.sender),
            texts.between(ctx.tx, [messages.kept_text(ctx.tx, each)], 0, ROOM),
        )
        for each in messages.instructions(ctx.tx, task.id)
        if each.kind == "amendment" and not each.withdrawn
    ]
    steps = [Step(*row) for row in tasks.steps(ctx.tx, task.id, -1 if all_steps else MOST_STEPS)]
    workers = [part.session for part in tasks.parts(ctx.tx, task.id) if jobs.get(ctx.tx, part.session)]
    runs = tasks.listing(ctx.tx, workers[0], 50, role="taken") if len(workers) == 1 else []
    return Dossier(
        task=view(ctx, task, ROOM, steps=0),
        prompt=tasks.prompt(ctx.tx, task.id),
        amendments=amendments,
        steps=steps,
        earlier_steps=board.count_steps(ctx.tx, task.id) - len(steps),
        related=_related(ctx, [task.id]),
        checks=checks.runs_of(ctx, task.id),
        followers=[f"t{id} {tasks.known(ctx.tx, id).title}" for id in tasks.waiting_behind(ctx.tx, task.id)],
        runs=[_brief(ctx, each) for each in reversed(runs)],
    )


class Report(Result):
    text: str


@op(reads=True, human=True)
def report_of(ctx: Context, *, ref: str, assignee: str) -> Report:
    """Give the whole of one assignee's result."""
    session = addresses.session(ctx, assignee)
    for part in tasks.parts(ctx.tx, find_task(ctx, ref).id):
        if part.session == session.id:
            return Report(texts.whole(ctx.tx, part.whole_result))
    raise NotFound(f"{session.name} has no part in {ref}.")
