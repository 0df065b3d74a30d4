"""The lists of tasks and jobs, and one task in full."""

from typing import Any

from agent_bridge.core.tasks.lookup import find_task
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import BadInput
from agent_bridge.model.tasks import FINAL, Status
from agent_bridge.ops import jobs
from agent_bridge.store import board
from agent_bridge.store import tasks as store
from agent_bridge.store.database import NEWEST
from agent_bridge.views import tasks as task_views
from agent_bridge.web.graph import Graph, lay_out
from agent_bridge.web.views import Page, Query, ask, view
from agent_bridge.web.views.mail import conversation, part_of

ORDER: tuple[Status, ...] = ("blocked", "working", "accepted", "offered", "pending")
ORDER += ("done", "failed", "timeout", "rejected", "cancelled")
MOST_OPEN, MOST_ENDED, MOST_OF_ONE = 25, 8, 100
MOST_DRAWN = 40
RESULT_ROOM = 24_000


def picture(ctx: Context, starts: list[int]) -> Graph | None:
    """Those of the tasks that depend on others or are depended on, with their neighbours, nearest first."""
    ids = [id for id in starts if board.neighbours(ctx.tx, id, 1)][:MOST_DRAWN]
    for id in ids:  # grows as it is walked
        ids += [each for each in board.neighbours(ctx.tx, id, MOST_DRAWN) if each not in ids][: MOST_DRAWN - len(ids)]
    return lay_out([task_views.view(ctx, store.known(ctx.tx, id), 0, steps=0) for id in sorted(ids)])


@view("tasks")
async def listing(ctx: Context, query: Query) -> Page:
    if query.only and query.only not in ORDER:
        raise BadInput(f"{query.only[:60]!r} is not a status.", f"Use one of: {', '.join(ORDER)}.")
    sections, under_way = [], []
    for status in ORDER:
        most = MOST_OF_ONE if query.only else MOST_ENDED if status in FINAL else MOST_OPEN
        if query.only in ("", status) and (
            found := store.listing(ctx.tx, None, most + 1, status, before=query.before or NEWEST)
        ):
            views = [task_views.view(ctx, task, 0, steps=0) for task in found[:most]]
            sections.append((status, views, found[most - 1].id if len(found) > most else 0))
            under_way += [task.id for task in found if status not in FINAL]
    return Page("tasks", "Tasks", {"sections": sections, "graph": picture(ctx, under_way)})


@view("task")
async def one(ctx: Context, query: Query) -> Page:
    task = find_task(ctx, query.key)
    shown = task_views.view(ctx, task, RESULT_ROOM)
    job = next((each for each in (await ask(ctx, jobs.jobs, ref=shown.id)).jobs if each.task == shown.id), None)
    values: dict[str, Any] = {
        "task": shown,
        "graph": picture(ctx, [task.id]),
        "job": job,
        "open": task.status not in FINAL,
    }
    prompt = store.prompt(ctx.tx, task.id)
    heading, _, rest = prompt.strip().partition("\n\n")
    if len(heading) > 160 or "\n" in heading or not heading[:1].isalnum():  # it opens with no line that can be a title
        heading, rest = task.title, prompt
    values |= await part_of(rest, query.part) | {"heading": heading, "statuses": ORDER}
    return Page("task", f"{shown.id} {task.title}", values, {"reply_to": shown.id} if values["open"] else None)


@view("jobs")
async def background(ctx: Context, query: Query) -> Page:
    return Page("jobs", "Jobs", {"jobs": (await ask(ctx, jobs.jobs, ended=30)).jobs})


@view("task-mail")
async def mail(ctx: Context, query: Query) -> Page:
    task = find_task(ctx, query.key)
    values = conversation(ctx, query, "task", task.id)
    return Page("conversation", f"Mail about t{task.id}", values, {"reply_to": f"t{task.id}"})
