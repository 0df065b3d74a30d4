"""What the board shows for reviewing and landing work."""

import os

from msgspec import Struct, field

from agent_bridge.core.landing.conflicts import Lookout
from agent_bridge.core.tasks.lookup import find_task
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Done, Result, op
from agent_bridge.model.changes import Work
from agent_bridge.model.landing import Conflict, Landing
from agent_bridge.store import digest, jobs, landings, sessions, tasks
from agent_bridge.system import repos
from agent_bridge.views import changes
from agent_bridge.views import digest as digests
from agent_bridge.views.digest import DigestLine

MOST_ENDED = 20


class Branch(Result):
    """Where a task's work is. All is empty if it has neither a job's worktree nor commits."""

    name: str = ""
    target: str = ""
    worktree: str = ""  # empty once it has been removed
    author: str = ""
    work: Work | None = None  # as it was last saved
    under_way: bool = False
    latest: bool = False  # no later task of the job has added to the branch
    apart: bool = True  # from the branch that it is meant for
    landing: Landing | None = None
    conflicts: list[Conflict] = field(default_factory=list)


@op(reads=True, human=True)
def branch(ctx: Context, *, ref: str) -> Branch:
    """Say where a task's work is, and how its landing stands."""
    task = find_task(ctx, ref)
    landing = landings.of_task(ctx.tx, task.id)
    if not (job := jobs.with_worktree_for(ctx.tx, task.id)):
        if not (made := changes.commits_of(ctx, task.id)):
            return Branch(landing=landing)
        author = sessions.get(ctx.tx, made.session)
        # What was committed in the project's main checkout is already where it would land.
        apart = bool(made.branch) and made.branch != repos.locate(made.folder).branch
        return Branch(made.branch, author=author.name, work=made.work, latest=True, apart=apart, landing=landing)
    author = sessions.get(ctx.tx, job.session)
    return Branch(
        name=job.branch,
        target=job.target,
        worktree=job.worktree if os.path.isdir(job.worktree) else "",
        author=author.name,
        work=jobs.work(ctx.tx, task.id),
        under_way=job.task == task.id and job.state != "ended",
        latest=job.task == task.id,
        landing=landing,
        conflicts=[each for each in landings.conflicts(ctx.tx, author.project) if job.branch in each.branches],
    )


class Ready(Struct):
    line: DigestLine
    summary: str  # of a job's changes


class Queue(Result):
    ready: list[Ready]  # done, and nobody has asked to land it
    under_way: list[Landing]
    ended: list[Landing]
    conflicts: list[Conflict]
    titles: dict[int, str]  # of the landings' tasks


async def _ready(ctx: Context) -> list[Ready]:
    sections = (await digests.build(ctx, "", ctx.now, in_full=True)).sections
    lines = [line for each in sections if each.name == "unlanded" for line in each.lines if line.cure]
    works = [jobs.work(ctx.tx, find_task(ctx, line.ref).id) for line in lines]
    return [Ready(line, work.summary if work else line.text) for line, work in zip(lines, works, strict=True)]


@op(reads=True, human=True)
async def queue(ctx: Context, *, compare: bool = False) -> Queue:
    """List what is ready to land, is landing and has landed, with the conflicts that were last foreseen.

    With `compare`, the worktrees of the projects in use are compared again in the background.
    """
    ready = await _ready(ctx)
    under_way, ended = landings.under_way(ctx.tx), landings.ended(ctx.tx, most=MOST_ENDED)
    if compare:
        workers = [*sessions.live(ctx.tx), *(sessions.named(ctx.tx, each.line.session) for each in ready)]
        for project in {each.project for each in workers if each and each.kind != "remote" and each.branch}:
            ctx.hub.service(Lookout).look_soon(project)
    known = [tasks.get(ctx.tx, each.task) for each in under_way + ended if each.task]
    return Queue(ready, under_way, ended, landings.conflicts(ctx.tx), {each.id: each.title for each in known if each})


@op(human=True)
def mark_seen(ctx: Context, *, project: str, at: float) -> Done:
    """Start the next digest just after that time. An empty path means all projects."""
    digest.note_look(ctx.tx, project, min(at + 0.001, ctx.now))
    return Done("The next digest starts from here.")
