"""Keeping the record of what each task's job has changed in its worktree."""

from msgspec.structs import replace

from agent_bridge.core.tasks import results
from agent_bridge.kernel.context import Context
from agent_bridge.model.changes import Work
from agent_bridge.model.jobs import Job
from agent_bridge.model.tasks import FINAL
from agent_bridge.search.masking import mask
from agent_bridge.store import jobs, tasks


def record(ctx: Context, job: Job, work: Work | None) -> None:
    if not work:
        return
    work = replace(work, summary=mask(work.summary))
    jobs.set_work(ctx.tx, job, work)
    for part in tasks.parts(ctx.tx, job.task):
        if work.summary and part.session == job.session and part.status in FINAL:  # it was cancelled, and saved after
            results.add_to(ctx, part, work.summary)


def to_build_on(ctx: Context, job: Job) -> list[str]:
    """Return the branches of the jobs that this one comes after. The runner skips those that have landed and gone."""
    branches = []
    for prior in tasks.priors(ctx.tx, job.task):
        if earlier := jobs.with_worktree_for(ctx.tx, prior.id):
            branches.append(f"refs/heads/{earlier.branch}")
    return branches
