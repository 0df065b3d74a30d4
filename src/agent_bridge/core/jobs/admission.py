"""Which jobs may start: how deep they nest, how many run at once, and whether a budget allows them."""

from itertools import islice

from agent_bridge.core.jobs import budget
from agent_bridge.kernel.context import Context
from agent_bridge.model.sessions import Session, State
from agent_bridge.store import jobs, landings, sessions, tasks


def depth_below(ctx: Context, session: Session) -> int:
    return above.depth + 1 if (above := jobs.get(ctx.tx, session.id)) else 1


def admitted(ctx: Context) -> set[int]:
    """Return the queued jobs that may start now. One that only waits for its own jobs lends them its place."""
    live = jobs.live(ctx.tx)
    parents = {job.supervisor for job in live if job.state != "held"}
    running = [job.session for job in live if job.state == "running"]
    resting = [id for id in running if id in parents and (ctx.hub.blocked_on(id) or state_of(ctx, id) == "idle")]
    room = ctx.config.jobs.concurrency - len(running) + len(resting)
    ready = [job for job in live if job.state == "queued" and not _waits_for_earlier_work(ctx, job.task)]
    # After a handoff two jobs have one worktree, and the second must not start while the first is still in it.
    occupied = {job.worktree for job in live if job.worktree and job.state in ("running", "stopping")}
    queue = sorted((job for job in ready if job.worktree not in occupied), key=lambda job: -job.depth)
    return {job.session for job in islice((job for job in queue if budget.allows(ctx, job.folder)), max(0, room))}


def _waits_for_earlier_work(ctx: Context, task: int) -> bool:
    """Work that is on its way to land may yet be mended, and its branch may go at any moment."""
    if tasks.known(ctx.tx, task).status == "pending":
        return True
    earlier = [landings.of_task(ctx.tx, prior.id) for prior in tasks.priors(ctx.tx, task)]
    return any(each and each.state in ("queued", "mending") and not each.is_stuck for each in earlier)


def state_of(ctx: Context, session: int) -> State:
    return sessions.get(ctx.tx, session).state
