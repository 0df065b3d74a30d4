"""Finding tasks, and the questions about them that change nothing."""

from agent_bridge.core import exclusion
from agent_bridge.kernel.context import Context
from agent_bridge.model import refs
from agent_bridge.model.errors import Forbidden, NotFound
from agent_bridge.model.hints import hint
from agent_bridge.model.sessions import ACCESS_RANK, HUMAN, Session
from agent_bridge.model.tasks import FINAL, Assignment, Task
from agent_bridge.store import tasks


def find_task(ctx: Context, ref: str) -> Task:
    """Return the task that a caller has named."""
    if task := tasks.get(ctx.tx, refs.expect(ref, "t").number):
        if exclusion.hides_task(ctx, task.id):
            raise exclusion.refusal(f"t{task.id}")
        return task
    raise NotFound(f"There is no task {ref}.", f"{hint('tasks')} lists yours.")


def task_of(ctx: Context, part: Assignment) -> Task:
    return tasks.known(ctx.tx, part.task)


def check_access(ctx: Context, assignees: list[Session]) -> None:
    """A restricted job must not get its writing done by a freer session."""
    mine = ACCESS_RANK.get(ctx.caller.access, 0)
    if ctx.caller.job and ctx.caller.access != "edit":
        for each in assignees:
            if each.id != HUMAN and not (each.job and ACCESS_RANK.get(each.access, 0) <= mine):
                raise Forbidden(f"{each.name} has more access than this job.", "Report what you found instead.")


def has_finished(ctx: Context, task: Task, session: Session) -> bool:
    """A session holds one part of a task at most, so a second would overwrite its result."""
    part = tasks.part_of(ctx.tx, task.id, session.id)
    return bool(part and part.status in FINAL)


def in_hand(ctx: Context, session: Session) -> list[Assignment]:
    """Return the open assignments that the session has really seen, and that wait for it and not for a check."""
    return tasks.parts_in_hand(ctx.tx, session.id)[::-1]
