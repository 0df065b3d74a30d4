"""Acting on deadlines, and on assignees who have fallen silent."""

import logging
from collections.abc import Callable
from functools import partial

from agent_bridge.core.tasks import lifecycle
from agent_bridge.core.tasks.lookup import task_of
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import Unavailable
from agent_bridge.model.tasks import Assignment
from agent_bridge.model.text import duration
from agent_bridge.store import jobs, sessions, tasks

log = logging.getLogger(__name__)

TRY_AGAIN = 300.0  # after a fault of ours with one task


def sweep(ctx: Context) -> float | None:
    """Act on what is due. Returns when to look again, on the awake clock."""
    limit = ctx.config.stall_after
    for task in tasks.overdue(ctx.tx, ctx.awake):
        if not _alone(ctx, task.id, partial(_time_out, ctx, task.id)):
            tasks.update(ctx.tx, task, deadline=ctx.awake + TRY_AGAIN)
    for part in tasks.quiet_parts(ctx.tx, ctx.awake - limit):
        if not _alone(ctx, part.task, partial(_look_at_silence, ctx, part)):
            tasks.update_part(ctx.tx, part, heard=ctx.awake)
    return tasks.next_due(ctx.tx, limit)


def _alone(ctx: Context, task: int, work: Callable[[], None]) -> bool:
    """Do one task's work whole or not at all, so that a fault with it cannot stop the others. Returns which."""
    try:
        ctx.attempt(work)
    except Unavailable:
        raise
    except Exception:
        log.exception("t%d could not be swept", task)
        return False
    return True


def _time_out(ctx: Context, task: int) -> None:
    lifecycle.call_off(ctx, tasks.known(ctx.tx, task), "timeout", "")  # read anew: an earlier one may have ended it


def _look_at_silence(ctx: Context, part: Assignment) -> None:
    assignee, limit = sessions.get(ctx.tx, part.session), ctx.config.stall_after
    has_not_started = (job := jobs.get(ctx.tx, assignee.id)) and job.state in ("held", "queued")
    # A check has its own time limit, and another machine's daemon watches its own sessions.
    if has_not_started or part.status == "checking" or (assignee.kind == "remote" and assignee.live):
        tasks.update_part(ctx.tx, part, heard=ctx.awake)
    elif assignee.active_awake > ctx.awake - limit:
        tasks.update_part(ctx.tx, part, heard=assignee.active_awake)
    elif task_of(ctx, part).pool and assignee.kind == "script" and not ctx.hub.observe(assignee).live:
        lifecycle.flag(ctx, part, "offline", f"{assignee.name} went offline")  # a script's end shows in no other way
    else:
        lifecycle.flag(ctx, part, "silent", f"{assignee.name} has been silent for {duration(limit)}")
