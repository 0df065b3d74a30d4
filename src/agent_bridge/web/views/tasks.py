"""The lists of tasks and jobs, and one task in full."""

from typing import Any

from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import BadInput, UnknownSession
from agent_bridge.ops import jobs as job_operations
from agent_bridge.ops.board import tasks
from agent_bridge.web import long_text
from agent_bridge.web.graph import lay_out
from agent_bridge.web.links import link
from agent_bridge.web.views import review
from agent_bridge.web.views.frame import known_projects
from agent_bridge.web.views.page import RESTING, Page, Query, ask

MOST_NAMED = 10  # of the tasks that a cancellation takes along


async def listing(ctx: Context, query: Query) -> Page:
    values: dict[str, Any] = {"sections": [], "graph": None, "problem": "", "statuses": tasks.SECTIONS}
    filters = {"section": query.only, "project": query.project, "assignee": query.who, "text": query.q}
    try:
        found = await ask(ctx, tasks.ledger, skip=query.skip, **filters)
        values |= {"sections": found.sections, "graph": lay_out(found.related)}
    except (BadInput, UnknownSession) as error:  # the filters stay on the page, to be corrected
        values["problem"] = str(error)
    values |= {"filtered": any(filters.values()), "choices": await known_projects(ctx, query.project)}
    return Page("work/tasks", "Tasks", values)


def _cancelling(found: tasks.Dossier) -> str:
    """Return the question to ask before the task is cancelled."""
    lines = [f"Cancel {found.task.id} for good?"]
    if found.followers:
        lines += ["", "These wait for it, and are cancelled with it:", *found.followers[:MOST_NAMED]]
    if len(found.followers) > MOST_NAMED:
        lines.append(f"and {len(found.followers) - MOST_NAMED} more")
    return "\n".join(lines)


async def one(ctx: Context, query: Query) -> Page:
    found = await ask(ctx, tasks.dossier, ref=query.key, all_steps=query.only == "steps")
    task = found.task
    heading, _, rest = found.prompt.strip().partition("\n\n")
    if len(heading) > 160 or "\n" in heading or not heading[:1].isalnum():  # it opens with no line that can be a title
        heading, rest = task.title, found.prompt
    job = (await ask(ctx, job_operations.jobs, ref=task.id)).jobs if found.runs else []
    values: dict[str, Any] = {
        "found": found,
        "task": task,
        "heading": heading,
        "part": await long_text.part(rest, query.part, raw=query.raw),
        # A job has one record, which is that of its latest task.
        "job": next((each for each in job if each.task == task.id), None),
        "graph": lay_out(found.related),
        "statuses": tasks.UNDER_WAY + tasks.ENDED,
        "under_way": tasks.UNDER_WAY,
        "cancelling": _cancelling(found),
    }
    values |= await review.changes(ctx, task.id)
    wait = review.FRESH if values["branch"].under_way else RESTING
    compose = None if task.ended_at else {"reply_to": task.id}
    return Page("work/task", f"{task.id} {task.title}", values, compose, wait, draft=link("task", task.id))


async def report(ctx: Context, query: Query) -> Page:
    text = (await ask(ctx, tasks.report_of, ref=query.key, assignee=query.who)).text
    values = {"part": await long_text.part(text, query.part, raw=query.raw)}
    return Page("work/report", f"Report from {query.who}", values, still=True)


async def jobs(ctx: Context, query: Query) -> Page:
    found = (await ask(ctx, job_operations.jobs, ended=30)).jobs
    # A job whose client has stopped at a usage limit has no runner, but its work is not over.
    ended = [each for each in found if each.state == "ended" and each.status in tasks.ENDED]
    sections = {"Under way": [each for each in found if each not in ended], "Lately ended": ended}
    return Page("work/jobs", "Jobs", {"sections": sections})
