"""A job's worktree through one run. Git can be slow, so each step runs in a thread while the runner listens on."""

import asyncio
import threading
from contextlib import suppress

from agent_bridge.model.changes import Work
from agent_bridge.model.jobs import Plan
from agent_bridge.runner import changes, preparation, removal, worktrees

MOST_QUOTED = 15  # lines of a failed step's output


class Workplace:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.problems: list[str] = []  # steps of its preparation that failed, each with the end of its output
        self.work: Work | None = None  # as last saved
        self._stop = threading.Event()
        self._making: asyncio.Future[None] | None = None

    async def make(self) -> None:
        """Create and prepare the worktree, and set `plan.base`."""
        self._making = asyncio.ensure_future(asyncio.to_thread(self._make))
        await asyncio.shield(self._making)

    def _make(self) -> None:
        plan = self.plan
        plan.base = worktrees.create(plan.folder, plan.worktree, plan.branch, plan.base, plan.target, plan.after)
        root = worktrees.root_of(plan.worktree, plan.branch)
        # The hook may be a file of the repository, so it runs only on a commit that the user has.
        has_agents_work = plan.after or plan.resume or plan.target.startswith(worktrees.PREFIX)
        for problem in preparation.prepare(root, plan.folder, plan.setup, not has_agents_work, self._stop):
            first, *output = problem.splitlines()
            self.problems.append("\n".join(line[:300] for line in [first, *output[-MOST_QUOTED:]]))

    def interrupt(self) -> bool:
        """Begin no further step. Returns whether one is under way, whose processes the caller must end."""
        self._stop.set()
        return bool(self._making and not self._making.done())

    async def settled(self) -> None:
        """Wait for an interrupted step to return. It has failed, and the interruption is the reason to report."""
        if self._making:
            with suppress(Exception):
                await self._making

    async def save(self) -> Work | None:
        plan = self.plan
        self.work = await asyncio.to_thread(
            changes.save, plan.worktree, plan.branch, plan.base, plan.target, plan.title
        )
        return self.work

    def summary(self) -> str:
        """Say in a line or two what the job has changed, and what its worktree lacked."""
        lines = [problem.partition("\n")[0] for problem in self.problems]
        return "\n".join([*lines, self.work.summary if self.work else ""]).strip()

    async def remove_if_empty(self) -> None:
        if not (self.work and self.work.summary):
            plan = self.plan
            await asyncio.to_thread(
                removal.remove, plan.folder, plan.worktree, plan.branch, plan.target, start=plan.base
            )
