"""Checking a merged commit in a scratch worktree.

Each trial gets a new worktree, because what an earlier one built or installed could decide its result.
"""

import asyncio
import hashlib
import os
import secrets
import shutil
from pathlib import Path
from typing import NamedTuple

from agent_bridge.core.check_runs import CheckRuns
from agent_bridge.core.landing.chain import Step
from agent_bridge.core.landing.snapshots import SCRATCH_PREFIX
from agent_bridge.core.tasks.check_choice import top_of_project
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.model.checks import CheckRun
from agent_bridge.model.landing import Landing
from agent_bridge.model.process import Process
from agent_bridge.model.text import joined, one_line
from agent_bridge.runner import preparation, worktrees
from agent_bridge.search.masking import mask
from agent_bridge.store import jobs, sessions, tasks
from agent_bridge.system import git, repos

MOST_OUTPUT = 2_500  # characters, from the end


class Check(NamedTuple):
    command: str
    folder: str  # below the top of the worktree


class Verdict(NamedTuple):
    passed: bool
    output: str = ""  # of a red one: how the command ended, then the end of what it printed
    is_broken: bool = False  # the command could not start
    checked: str = ""  # of a green one: the commands, as they are shown


class Trials:
    def __init__(self, hub: Runtime, project: str) -> None:
        self.hub, self.project, self._runs = hub, project, hub.service(CheckRuns)
        # Another bridge, with a home of its own, may be landing in the same project.
        self._prefix = f"{SCRATCH_PREFIX}{hashlib.sha256(os.fsencode(hub.home)).hexdigest()[:6]}-"
        # A landing that passed and then had to wait for the user's checkout is not checked again.
        self._passed: set[tuple[str, str, tuple[Check, ...]]] = set()

    async def of_steps(self, tip: str, steps: list[Step]) -> Verdict:
        """Check the last step with the project's check, and with the checks of the tasks that it holds."""
        group = [step.landing for step in steps]
        checks = await self.hub.run(lambda ctx: _checks_for(ctx, group, with_tasks=True))
        if (tip, steps[-1].tree, checks) not in self._passed:
            if not (verdict := await self._try(steps[-1].commit, checks, group)).passed:
                return verdict
            self._passed.add((tip, steps[-1].tree, checks))
        commands = dict.fromkeys(f"`{one_line(mask(each.command), 80)}`" for each in checks)
        return Verdict(True, checked=" and ".join(commands))

    async def of_target(self, tip: str, landing: Landing) -> Verdict:
        """Check the target as it is. A task's own check is left out, since it may well need the task's work."""
        checks = await self.hub.run(lambda ctx: _checks_for(ctx, [landing], with_tasks=False))
        return await self._try(tip, checks, [landing])

    async def clear_leftovers(self, landing: Landing) -> None:
        """End and remove the trials of a daemon that was killed."""
        for root in list(Path(_checkout(landing), worktrees.PARENT).glob(f"{self._prefix}*")):
            self._runs.discard(root.name)
            await asyncio.to_thread(_remove, self.project, root)

    async def _try(self, commit: str, checks: tuple[Check, ...], group: list[Landing]) -> Verdict:
        if not checks:
            return Verdict(True)
        checkout = _checkout(group[0])
        root = Path(checkout, worktrees.PARENT, self._prefix + secrets.token_hex(4))
        try:
            problems = await asyncio.to_thread(_create, checkout, root, commit)
            setups = dict.fromkeys(self.hub.config.project(each.folder).setup for each in group)
            for setup in filter(None, setups):
                if (run := await self._run(Check(setup, "."), root, group)).verdict != "passed":
                    problems.append(f"Before that, the setup `{run.command}` failed:\n{run.output[-400:]}")
            for check in checks:
                if (run := await self._run(check, root, group)).verdict != "passed":
                    return Verdict(False, _report(run, problems), run.verdict == "broken")
            return Verdict(True)
        finally:
            await asyncio.to_thread(_remove, self.project, root)

    async def _run(self, check: Check, root: Path, group: list[Landing]) -> CheckRun:
        """Run a command outside the daemon."""
        variables = {preparation.CHECKOUT_VARIABLE: _checkout(group[0])}
        if path := next((each.search_path for each in group if each.search_path), ""):
            variables["PATH"] = path
        folder = os.path.normpath(root / check.folder)
        try:
            return await self._runs.run(root.name, check.command, folder, self._lenders(group), variables)
        finally:
            self._runs.discard(root.name)

    def _lenders(self, group: list[Landing]) -> list[Process]:
        """Return the processes that may have the user's variables, which the daemon lacks."""
        tx = self.hub.store.tx
        askers = [sessions.get(tx, each.asker) for each in group]
        found = [each.process for each in askers if each.kind == "agent" and each.pid]
        found += [(each.caller_pid, each.caller_started) for each in group if each.caller_pid]
        return found + [job.runner for each in group if (job := jobs.get(tx, each.author or 0)) and job.runner_pid]


def _report(run: CheckRun, problems: list[str]) -> str:
    """Say how a check ended, what failed before it, and what it printed last."""
    summary, output = run.summary(), run.output.strip()
    if len(output) > MOST_OUTPUT:
        output = f"…{output[-MOST_OUTPUT:]}"
    return joined("\n", f"{summary[0].upper()}{summary[1:]}.", *(mask(each)[:600] for each in problems), output)


def _checks_for(ctx: Context, group: list[Landing], with_tasks: bool) -> tuple[Check, ...]:
    checkout, found = _checkout(group[0]), []
    # A branch can change any file, so a subfolder's check comes beside that of the whole checkout.
    for folder in dict.fromkeys([checkout, *(each.folder for each in group)]):
        if command := ctx.config.project(folder).check.strip():
            found.append(Check(command, os.path.relpath(top_of_project(ctx, folder), checkout)))
    for each in group:
        if with_tasks and (task := tasks.get(ctx.tx, each.task or 0)) and task.check_command:
            found.append(Check(task.check_command, os.path.relpath(each.folder, checkout)))
    return tuple(dict.fromkeys(found))


def _checkout(landing: Landing) -> str:
    return repos.locate(landing.folder).root


def _create(checkout: str, root: Path, commit: str) -> list[str]:
    """Make the worktree as a job's is made. Returns what went wrong on the way, short of stopping it."""
    root.parent.mkdir(parents=True, exist_ok=True)
    root.with_name(".gitignore").write_text("*\n")
    git.run(checkout, "worktree", "add", "--detach", str(root), commit, timeout=git.CHECKOUT_TIME_LIMIT)
    return preparation.prepare(str(root), checkout, setup="")


def _remove(project: str, root: Path) -> None:
    # The folder goes first: the check may have rewritten its `.git` file, and git then refuses to remove it.
    shutil.rmtree(root, ignore_errors=True)
    git.attempt(project, "worktree", "remove", "--force", "--force", str(root))
