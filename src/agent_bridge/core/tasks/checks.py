"""Checking an assignee's work before its task is done.

A red check goes back to the assignee, and the delegator hears nothing until the task ends. A check that cannot start
says nothing of the work, so it goes to the human.
"""

import asyncio
from dataclasses import replace
from functools import partial

import msgspec

from agent_bridge.core.check_runs import CheckRuns
from agent_bridge.core.mail.posting import notify
from agent_bridge.core.tasks import check_choice, lifecycle, results
from agent_bridge.core.tasks.check_choice import Choice
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.checks import MOST_REDS, Attempt, CheckRun
from agent_bridge.model.hints import Blank, Wording, hint
from agent_bridge.model.process import Process
from agent_bridge.model.sessions import BRIDGE, HUMAN
from agent_bridge.model.tasks import Assignment, Evidence, Task
from agent_bridge.model.text import one_line
from agent_bridge.store import checks as store
from agent_bridge.store import sessions, tasks, texts
from agent_bridge.system import evidence, repos


def on_moved(ctx: Context, event: events.Moved) -> None:
    """Start a check of work that has been handed in. Any move drops the check that was running, as out of date."""
    part, service = event.part, ctx.hub.service(TaskChecks)
    for attempt in store.of_task(ctx.tx, part.task):
        if attempt.session == part.session and store.end(ctx.tx, attempt, "dropped"):
            ctx.after_commit.append(partial(service.drop, attempt))
    if part.status == "checking" and not part.stuck:
        ctx.after_commit.append(partial(service.begin, store.add(ctx.tx, part.task, part.session, ctx.now)))


def recover(ctx: Context) -> None:
    for attempt in store.running(ctx.tx):
        ctx.after_commit.append(partial(ctx.hub.service(TaskChecks).begin, attempt))


def retry(ctx: Context, task: Task, command: str = "") -> bool:
    """Run again each check of the task that could not start, or this command instead. Returns whether there was one."""
    stuck = [part for part in tasks.parts(ctx.tx, task.id) if part.status == "checking" and part.stuck]
    if stuck and command.strip():
        tasks.update(ctx.tx, task, check_command=command.strip())
    for part in stuck:
        lifecycle.finish(ctx, task, part, part.whole_result, bool(part.inferred))
    return bool(stuck)


def runs_of(ctx: Context, task: int) -> list[CheckRun]:
    """Return the task's finished checks, oldest first."""
    return [msgspec.json.decode(each.run, type=CheckRun) for each in store.of_task(ctx.tx, task) if each.run]


class TaskChecks(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self._under_way: dict[int, asyncio.Task[object] | None] = {}

    def busy(self) -> bool:
        return bool(self._under_way)

    def begin(self, attempt: Attempt) -> None:
        self._under_way[attempt.id] = None
        self.hub.spawn(self._check(attempt))

    def drop(self, attempt: Attempt) -> None:
        if work := self._under_way.pop(attempt.id, None):
            work.cancel()
        self.hub.service(CheckRuns).discard(_key(attempt))

    async def _check(self, attempt: Attempt) -> None:
        if attempt.id not in self._under_way:
            return
        self._under_way[attempt.id] = asyncio.current_task()
        try:
            part, choice, environments, inherited_since = await self.hub.run(lambda ctx: _prepare(ctx, attempt))
            seen = results.evidence_of(part)
            if choice:
                seen = seen or await asyncio.to_thread(evidence.gather, choice.folder, part.base, part.offered_at)
                seen.check = None
                if (
                    choice.always
                    or _may_have_changed(seen, part, choice)
                    or await _was_changed(choice, inherited_since)
                ):
                    runs = self.hub.service(CheckRuns)
                    seen.check = await runs.run(_key(attempt), choice.command, choice.folder, environments)
            await self.hub.run(lambda ctx: _judge(ctx, attempt, seen))
        finally:
            self._under_way.pop(attempt.id, None)
        self.hub.service(CheckRuns).discard(_key(attempt))


def _key(attempt: Attempt) -> str:
    """It holds the time, because a store that is restored from a backup gives out its ids again."""
    return f"t{attempt.task}-{attempt.id}-{int(attempt.at)}"


def _prepare(ctx: Context, attempt: Attempt) -> tuple[Assignment, Choice | None, list[Process], float | None]:
    """The last value is when the task began, if another assignee has had it before."""
    task, part = tasks.known(ctx.tx, attempt.task), tasks.part_of(ctx.tx, attempt.task, attempt.session)
    assert part, "a check is dropped when its assignment changes hands"
    choice = check_choice.choose(ctx, task, part)
    if choice and any(each.run for each in store.of_task(ctx.tx, task.id) if each.session == part.session):
        choice = replace(choice, always=True)  # work that has failed a check cannot pass by changing nothing
    people = [sessions.get(ctx.tx, id) for id in (part.session, task.delegator)]
    inherited_since = task.created_at if check_choice.is_inherited(ctx, task) else None
    return part, choice, [each.process for each in people if each.pid], inherited_since


def _may_have_changed(seen: Evidence, part: Assignment, choice: Choice) -> bool:
    moved = bool(part.base) and repos.head(repos.locate(choice.folder)) != part.base
    return moved or not seen.known or bool(seen.commits or seen.changed)


async def _was_changed(choice: Choice, since: float | None) -> bool:
    """Return whether earlier assignees have changed files, which their successor's evidence leaves out."""
    if since is None:
        return False
    seen = await asyncio.to_thread(evidence.gather, choice.folder, "", since)
    return bool(seen.commits or seen.changed)


def _judge(ctx: Context, attempt: Attempt, seen: Evidence | None) -> None:
    run = seen.check if seen else None
    if not store.end(
        ctx.tx, attempt, run.verdict if run else "skipped", msgspec.json.encode(run).decode() if run else ""
    ):
        return
    task, part = tasks.known(ctx.tx, attempt.task), tasks.part_of(ctx.tx, attempt.task, attempt.session)
    assert part
    if seen and run:  # the output is stored once, with the attempt
        seen.check = msgspec.structs.replace(run, output="")
    if not run or run.verdict == "passed":
        lifecycle.finish(ctx, task, part, part.whole_result, bool(part.inferred), seen, checked=True)
    elif run.verdict == "broken":
        _ask_the_human(ctx, task, part, run)
    else:
        _hand_back_or_fail(ctx, task, part, run, seen)


def _ask_the_human(ctx: Context, task: Task, part: Assignment, run: CheckRun) -> None:
    problem = f"{run.summary()}: {one_line(run.output[-300:], 300) or 'it gave no reason'}"
    lifecycle.hold_check(ctx, task, part, problem)
    ref = f"t{task.id}"
    text: Wording = [
        f"{ref} cannot be finished, because {run.summary()}. Install what it needs and run ",
        hint("resume", ref=ref),
        ", or replace the check with ",
        hint("resume", ref=ref, check=Blank("COMMAND")),
        f".\n{run.useful_end()}",
    ]
    notify(ctx, HUMAN, text, task=task.id)
    if task.delegator != HUMAN:
        notify(ctx, task.delegator, f"t{task.id} waits for the human, because {run.summary()}.", False, task.id)


def _hand_back_or_fail(ctx: Context, task: Task, part: Assignment, run: CheckRun, seen: Evidence | None) -> None:
    reds = sum(each.state == "red" for each in store.of_task(ctx.tx, task.id) if each.session == part.session)
    if reds >= MOST_REDS:
        results.attach(ctx, part, seen)
        verdict = f"Its check failed {reds} times. {run.useful_end(1_000)}"
        result = texts.joined(ctx.tx, results.LAST_REPORT, verdict, part.whole_result)
        lifecycle.move(ctx, task, part, "failed", result, by=BRIDGE)
        return
    assignee = sessions.get(ctx.tx, part.session)
    again = "give your final answer again" if assignee.job else f'report t{task.id} as "done" again'
    text = (
        f"t{task.id} is not done yet: {run.summary()}. Mend the cause, then {again}. "
        f"This was attempt {reds} of {MOST_REDS}.\n{run.useful_end()}"
    )
    lifecycle.hand_back(ctx, task, part, run.summary(), text)
    # It was free to leave while its work was being checked, so nobody has been told of that.
    has_left = assignee.kind == "agent" and not (assignee.job or assignee.live)
    if has_left and (held := tasks.part_of(ctx.tx, task.id, assignee.id)):
        lifecycle.flag(ctx, held, "offline", f"its check failed, and {assignee.name} has gone offline")
