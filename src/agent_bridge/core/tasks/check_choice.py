"""Which check a piece of work must pass, and where it runs."""

import os
from dataclasses import dataclass

from agent_bridge.kernel.context import Context
from agent_bridge.model.tasks import HANDED_OFF, Assignment, Task
from agent_bridge.store import sessions, tasks
from agent_bridge.system import repos


@dataclass(frozen=True)
class Choice:
    command: str
    folder: str
    always: bool  # a project's check runs only if the task has changed files


def choose(ctx: Context, task: Task, part: Assignment) -> Choice | None:
    """Return the task's own check, or else its project's. Another machine's assignee is checked on that machine."""
    assignee = sessions.get(ctx.tx, part.session)
    if assignee.kind == "remote" or not (task.check_command or ctx.config.projects):
        return None
    folder = _workplace(part.folder, assignee.folder)
    if task.check_command:
        return Choice(task.check_command, folder, always=True)
    changes_nothing = assignee.kind == "human" or (assignee.job and assignee.access == "read")
    if (changes_nothing and not is_inherited(ctx, task)) or not (command := ctx.config.project(folder).check):
        return None
    # Work that was typed into a window has no recorded start from which to tell what it changed.
    began_elsewhere = not is_inherited(ctx, task) and tasks.count_steps(ctx.tx, task.id, HANDED_OFF) > 0
    return Choice(command, top_of_project(ctx, folder), always=began_elsewhere)


def is_inherited(ctx: Context, task: Task) -> bool:
    """Return whether another assignee has had the task before, and may have changed files."""
    return tasks.count_steps(ctx.tx, task.id, "offered") > 1


def top_of_project(ctx: Context, folder: str) -> str:
    """Return the highest folder of this worktree that has the same check, which is where that check runs."""
    top, root = os.path.realpath(folder), repos.locate(folder).root
    check = ctx.config.project(top).check
    while top != root and ctx.config.project(os.path.dirname(top)).check == check:
        top = os.path.dirname(top)
    return top


def _workplace(when_offered: str, now: str) -> str:
    """An assignee may move to another worktree of the project, but it cannot leave its check behind by leaving."""
    then, here = repos.locate(when_offered), repos.locate(now)
    if not now or (then.git_dir and (then.project != here.project or then.root == here.root)):
        return when_offered
    return now
