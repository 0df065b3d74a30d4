"""One round of the queue: merge what waits, check it, and move the target as far as it is green.

The target moves only to a commit that has just passed the check, and only from the commit that it was merged onto.
A round keeps nothing that a kill could lose: the next one finds from git whether the target has moved.
"""

import asyncio
from collections.abc import Callable

from agent_bridge.core.landing import chain, clearing, mending, merging, queue, telling
from agent_bridge.core.landing.chain import Chain, Step
from agent_bridge.core.landing.target import Target
from agent_bridge.core.landing.trials import Trials, Verdict
from agent_bridge.core.mail.posting import notify
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.model.landing import Fault, Landing
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.text import listing, quote
from agent_bridge.store import jobs, landings, tasks

# Git refuses while another git command holds its lock, which is over too soon to tell anyone.
PAUSES_BEFORE_MOVING = (0, 0.2, 1)


class Overtaken(Exception):
    """The target moved, or a landing was withdrawn, while the check ran. Its result no longer counts."""


class Round:
    def __init__(self, hub: Runtime, waiting: list[Landing], trials: Trials) -> None:
        """All that is `waiting` shares a project and a target."""
        self.hub, self.waiting, self.trials = hub, waiting, trials
        self.progress = False  # whether any landing has left the queue
        self.has_moved = False

    async def play(self) -> None:
        if not (waiting := await self._pin(self.waiting)):
            self.progress = True
            return
        built = await self._build(waiting)
        for landing, reason in built.impossible:
            await self._fail([landing], reason)
        for landing, files in built.conflicting:
            await self._went_wrong(landing, "conflict", built.target.tip, files=files)
        for landing, reason in built.blocked:
            await self._wait([landing], reason)
        await self._finish_contained(built)
        if built.steps:
            await self._check_and_move(built)

    async def _pin(self, waiting: list[Landing]) -> list[Landing]:
        """Fix the commit of each landing that has none yet. Returns those that can go on."""
        loose = [each for each in waiting if not each.head]
        if not loose:
            return waiting
        heads = await asyncio.to_thread(lambda: [merging.resolve(each.project, each.full_ref) for each in loose])

        def store(ctx: Context) -> None:
            for landing, head in zip(loose, heads, strict=True):
                if not _is_unchanged(ctx, landing):
                    continue
                work = jobs.work(ctx.tx, landing.task or 0)
                if work and not work.committed and not landing.tries:
                    queue.move(ctx, landing, "failed", work.summary)
                elif finished := _before_unfinished_work(ctx, landing):
                    landings.update(ctx.tx, landing, head=finished)
                else:  # a job that has changed nothing takes its branch with it when it ends
                    landings.update(ctx.tx, landing, head=head or (work.head if work else ""))
            telling.tell(ctx)

        await self.hub.run(store)
        return [each for each in waiting if each.state == "queued"]

    async def _build(self, waiting: list[Landing]) -> Chain:
        found = [tasks.get(self.hub.store.tx, each.task or 0) for each in waiting]
        return await asyncio.to_thread(chain.build, waiting, {task.id: task.title for task in found if task})

    async def _check_and_move(self, built: Chain) -> None:
        green, verdict = await self._longest_green(built)
        if green:
            await self._move(built, built.steps[:green])
        if verdict.passed or (green and not self.has_moved):
            return
        if not green:
            own = await self.trials.of_target(built.target.tip, built.steps[0].landing)
            await self._still_at(built.target)
            if not own.passed:
                await self._target_is_red(built, own)
                return
        culprit = built.steps[green].landing
        tip = built.steps[green - 1].commit if green else built.target.tip
        await self._went_wrong(culprit, "red", tip, output=verdict.output)

    async def _longest_green(self, built: Chain) -> tuple[int, Verdict]:
        """Return how many steps pass, found by halving, and the verdict on the first that does not."""
        steps, tip = built.steps, built.target.tip
        if (verdict := await self.trials.of_steps(tip, steps)).passed:
            return len(steps), verdict
        green, red = 0, len(steps)
        while red - green > 1:
            middle = (green + red) // 2
            if (half := await self.trials.of_steps(tip, steps[:middle])).passed:
                green = middle
            else:
                red, verdict = middle, half
        return green, verdict

    async def _target_is_red(self, built: Chain, verdict: Verdict) -> None:
        """Blame nobody. Halving cannot find a landing that cures the target, so each is tried alone."""
        stranded = [step.landing for step in built.steps]
        for landing in stranded[1:]:
            alone = await self._build([landing])
            if alone.steps and (await self.trials.of_steps(alone.target.tip, alone.steps)).passed:
                await self._move(alone, alone.steps)
                return
        reason = f"The check fails on {built.target.branch} without it, too. Land it again when that is mended."
        await self._fail(stranded, reason, verdict.output)
        if verdict.is_broken and any(each.asker != HUMAN for each in stranded):
            names = listing([each.ref for each in stranded])
            text = f"{names} did not land in {built.target.project}. Mend the check, and land again."
            text += f"\n{quote(verdict.output)}"
            await self.hub.run(lambda ctx: notify(ctx, HUMAN, text))

    async def _fail(self, group: list[Landing], reason: str, output: str = "") -> None:
        await self._record(group, lambda ctx, each: queue.move(ctx, each, "failed", reason, fault="", output=output))

    async def _move(self, built: Chain, steps: list[Step]) -> None:
        arriving = [step.landing for step in steps]
        if not (verdict := await self.trials.of_steps(built.target.tip, steps)).passed:  # the check has been changed
            raise Overtaken

        def announce(ctx: Context) -> bool:
            """Record the intent, so that a daemon which finds the target moved knows what was checked."""
            if not all(_is_unchanged(ctx, each) for each in arriving):
                return False
            for step in steps:
                landings.update(ctx.tx, step.landing, merged=step.commit, checked=verdict.checked)
            return True

        for pause in PAUSES_BEFORE_MOVING:
            await asyncio.sleep(pause)
            target = await self._still_at(built.target)
            if not await self.hub.run(announce):
                raise Overtaken
            if not (obstacle := await asyncio.to_thread(target.advance, steps[-1].commit)):
                self.has_moved = True
                await self._finish(arriving)
                return
        await self._wait(arriving, obstacle)

    async def _still_at(self, before: Target) -> Target:
        now = await asyncio.to_thread(Target, before.project, before.branch)
        if now.tip != before.tip:
            raise Overtaken
        return now

    async def _finish_contained(self, built: Chain) -> None:
        """Finish what the target has already: by somebody's own merge, or by a daemon that was then killed."""
        for each in built.contained:
            if each.merged and not await asyncio.to_thread(
                merging.contains, each.project, built.target.tip, each.merged
            ):
                each.merged = each.checked = ""
        await self._finish(built.contained)

    async def _finish(self, arrived: list[Landing]) -> None:
        if not arrived:
            return
        notes = await clearing.clear_away(self.hub, arrived)
        results = {each.id: {"merged": each.merged, "checked": each.checked} for each in arrived}

        def land(ctx: Context, each: Landing) -> None:
            queue.move(ctx, each, "landed", notes[each.id], fault="", output="", **results[each.id])
            landings.forget_warnings(ctx.tx, each.project, each.branch)

        await self._record(arrived, land)

    async def _wait(self, blocked: list[Landing], reason: str) -> None:
        progress = self.progress
        await self._record(blocked, lambda ctx, each: queue.note_wait(ctx, each, reason))
        self.progress = progress

    async def _went_wrong(
        self, landing: Landing, fault: Fault, tip: str, files: list[str] | None = None, output: str = ""
    ) -> None:
        overtaken = fault == "conflict" and await asyncio.to_thread(mending.was_overtaken, landing, tip)
        refusal = await self.hub.run(lambda ctx: mending.obstacle(ctx, landing, overtaken))
        job, target_is_in = clearing.owner(self.hub.store.tx, landing), False
        if job and not refusal and job.state == "ended":
            target_is_in = await asyncio.to_thread(mending.bring_target_in, landing, tip)

        def send_back(ctx: Context, each: Landing) -> None:
            mending.record(ctx, each, fault, tip, files or [], output)
            if refusal:
                queue.move(ctx, each, "failed", refusal)
            else:
                mending.send_back(ctx, each, target_is_in)

        await self._record([landing], send_back)

    async def _record(self, group: list[Landing], change: Callable[[Context, Landing], None]) -> None:
        """Change those landings that nobody has withdrawn meanwhile, and tell whoever is due news."""

        def work(ctx: Context) -> None:
            for each in group:
                if _is_unchanged(ctx, each):
                    change(ctx, landings.get(ctx.tx, each.id))
            telling.tell(ctx)

        await self.hub.run(work)
        self.progress = True


def _before_unfinished_work(ctx: Context, landing: Landing) -> str:
    """Return the commit that the work ended at, if its job has since begun another task and not done it."""
    job, task = clearing.owner(ctx.tx, landing), landing.mend_task or landing.task
    if not job or tasks.known(ctx.tx, job.task).status == "done":
        return ""
    work = jobs.work(ctx.tx, task or 0)
    return work.head if work else ""


def _is_unchanged(ctx: Context, landing: Landing) -> bool:
    now = landings.get(ctx.tx, landing.id)
    return now.state == "queued" and now.head == landing.head
