"""The worker that empties each project's queue, one round at a time. Nothing runs while no landing is queued."""

import asyncio
import logging
from collections import Counter, defaultdict
from contextlib import suppress

from agent_bridge.core.landing import clearing, queue, telling
from agent_bridge.core.landing.conflicts import Lookout
from agent_bridge.core.landing.rounds import Overtaken, Round
from agent_bridge.core.landing.trials import Trials
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.errors import Unavailable
from agent_bridge.model.landing import Landing
from agent_bridge.store import landings
from agent_bridge.system import git

log = logging.getLogger(__name__)

# Git gives no signal when the user commits what was in the way, so a landing that waits looks again, ever more rarely.
FIRST_PAUSE, LONGEST_PAUSE, SLOWING = 0.2, 30.0, 1.2
MOST_RETESTS = 10


class Lander(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self._news: dict[str, asyncio.Event] = {}  # for each project whose queue is being worked on

    def busy(self) -> bool:
        return bool(self._news)

    def nudge(self, project: str) -> None:
        if project not in self._news:
            self._news[project] = asyncio.Event()
            self.hub.spawn(self._work_through(project))
        self._news[project].set()

    async def _work_through(self, project: str) -> None:
        news, trials, pause = self._news[project], Trials(self.hub, project), FIRST_PAUSE
        retests: Counter[int] = Counter()
        try:
            for first in landings.under_way(self.hub.store.tx, project)[:1]:
                with suppress(git.GitFailed):
                    await trials.clear_leftovers(first)
            while queued := [each for each in landings.under_way(self.hub.store.tx, project) if each.state == "queued"]:
                news.clear()
                if await self._play_round(queued, trials, retests):
                    pause = FIRST_PAUSE
                    continue
                with suppress(TimeoutError):
                    await asyncio.wait_for(news.wait(), pause)
                pause = min(LONGEST_PAUSE, pause * SLOWING)
        finally:
            del self._news[project]
        if landings.conflicts(self.hub.store.tx, project):  # they may name branches that have gone
            self.hub.service(Lookout).look_soon(project)

    async def _play_round(self, queued: list[Landing], trials: Trials, retests: Counter[int]) -> bool:
        """Play a round for the first target that gets anywhere. Returns whether one did."""
        tx = self.hub.store.tx
        by_target: defaultdict[str, list[Landing]] = defaultdict(list)
        for each in queued:
            job = clearing.owner(tx, each)
            if not job or job.state == "ended":  # until then its branch and its worktree may change
                by_target[each.target].append(each)
        for waiting in by_target.values():
            round = Round(self.hub, waiting, trials)
            try:
                await round.play()
            except Overtaken:
                retests.update(each.id for each in waiting)
                spent = [each for each in waiting if retests[each.id] >= MOST_RETESTS]
                await self._fail(spent, f"{waiting[0].target} moved during each of {MOST_RETESTS} checks.")
                return True
            except Unavailable as error:  # the store cannot be written just now, as on a full disk
                log.error("landing must wait: %s", error)
                return False
            except (git.GitFailed, OSError) as error:
                await self._fail(waiting, f"Git could not do it: {error}")
                return True
            except Exception:
                log.exception("a landing failed")
                await self._fail(waiting, "The bridge failed at it. See daemon.log in its folder.")
                return True
            if round.progress:
                return True
        return False

    async def _fail(self, group: list[Landing], reason: str) -> None:
        def fail(ctx: Context) -> None:
            for each in [landings.get(ctx.tx, each.id) for each in group]:
                if each.state == "queued":
                    queue.move(ctx, each, "failed", reason, fault="")
            telling.tell(ctx)

        await self.hub.run(fail)


def on_queued(ctx: Context, event: events.LandingQueued) -> None:
    ctx.after_commit.append(lambda: ctx.hub.service(Lander).nudge(event.project))


def on_run_ended(ctx: Context, event: events.RunEnded) -> None:
    for each in landings.under_way(ctx.tx):
        if each.state == "queued" and each.author == event.session.id:
            on_queued(ctx, events.LandingQueued(each.project))


def recover(ctx: Context) -> None:
    for project in {each.project for each in landings.under_way(ctx.tx) if each.state == "queued"}:
        on_queued(ctx, events.LandingQueued(project))
    telling.tell(ctx)
