"""Foreseeing conflicts: when a turn ends, git compares the project's checkouts, and those concerned are told once."""

import asyncio
import hashlib
import logging
import os
import shutil
from collections import defaultdict

from agent_bridge.core.landing.checkouts import Checkout
from agent_bridge.core.landing.snapshots import Clash, Scanner
from agent_bridge.core.mail.posting import notify
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.landing import Conflict
from agent_bridge.model.sessions import BRIDGE, Session
from agent_bridge.model.text import count, listing
from agent_bridge.store import jobs, landings, sessions, tasks
from agent_bridge.system import git, repos

log = logging.getLogger(__name__)

MOST_WARNINGS = 10  # in one message


class Lookout(Service):
    """Runs the comparisons, one at a time for each project."""

    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self._folder = hub.home / "snapshots"
        self._scanners: dict[str, Scanner] = {}
        self._locks: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._due: set[str] = set()

    async def start(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)  # a killed daemon leaves its snapshots behind

    async def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    async def look(self, project: str) -> list[Conflict]:
        """Compare the project's checkouts now, and warn of what is new."""
        async with self._locks[project]:
            self._due.discard(project)
            if project not in self._scanners:
                name = hashlib.sha256(project.encode()).hexdigest()[:16]
                self._scanners[project] = Scanner(project, self._folder / name)
            clashes = await asyncio.to_thread(self._scanners[project].scan)
            return await self.hub.run(lambda ctx: _record(ctx, project, clashes))

    def look_soon(self, project: str) -> None:
        """Compare them in the background. Turns that end during one comparison share the next."""
        if project not in self._due:
            self._due.add(project)
            self.hub.spawn(self._look_quietly(project))

    async def _look_quietly(self, project: str) -> None:
        try:
            await self.look(project)
        except (git.GitFailed, OSError) as error:
            log.warning("could not compare the worktrees of %s: %s", project, error)


def on_turn_ended(ctx: Context, event: events.TurnEnded) -> None:
    place = repos.locate(event.session.folder)
    has_worktrees = place.common_dir and os.path.isdir(os.path.join(place.common_dir, "worktrees"))
    if has_worktrees or (place.common_dir and landings.conflicts(ctx.tx, place.project)):
        ctx.after_commit.append(lambda: ctx.hub.service(Lookout).look_soon(place.project))


def _record(ctx: Context, project: str, clashes: list[Clash]) -> list[Conflict]:
    found = [
        Conflict([_name(each.first), _name(each.second)], [each.first.root, each.second.root], each.files)
        for each in clashes
    ]
    landings.set_conflicts(ctx.tx, project, found)
    if clashes:
        _warn(ctx, project, clashes)
    return found


def _name(checkout: Checkout) -> str:
    return checkout.branch or checkout.head[:8]


def _warn(ctx: Context, project: str, clashes: list[Clash]) -> None:
    workers = _workers(ctx, project)
    # The queue merges these for real in a moment, and says what it finds.
    queued = {each.branch for each in landings.under_way(ctx.tx, project) if each.state in ("queued", "mending")}
    news: defaultdict[int, list[str]] = defaultdict(list)
    for clash in clashes:
        sides = clash.first, clash.second
        worktrees = [side for side in sides if not side.main]
        is_with_queue = all(side.branch in queued for side in worktrees)
        if clash.inherited or is_with_queue or not all(workers[side.root] for side in worktrees):
            continue
        concerned = [each for side in sides for each in workers[side.root]]
        readers = {each.id for each in concerned if each.live}
        readers |= {lead for each in concerned for lead in _leads(ctx, each)}
        line = " and ".join(_describe(side, workers[side.root]) for side in sides)
        for reader in sorted(readers - {BRIDGE}):
            fresh = [landings.add_warning(ctx.tx, project, _name(side), clash.files, reader) for side in worktrees]
            if any(fresh):
                news[reader].append(f"{line} would conflict in {listing(clash.files)}.")
    for reader, lines in news.items():
        if len(lines) > MOST_WARNINGS:
            lines[MOST_WARNINGS:] = [f"So would {count(len(lines) - MOST_WARNINGS, 'more pair')}."]
        session = sessions.get(ctx.tx, reader)
        # A job's mail reaches it only if it is due. In the middle of a turn that starts no new one.
        notify(ctx, reader, "\n".join(lines), wake=bool(session.job) and session.state == "busy")


def _workers(ctx: Context, project: str) -> defaultdict[str, list[Session]]:
    """Return, by the root of each checkout, the live sessions in it and the ended jobs whose work it holds."""
    present = [each for each in sessions.live(ctx.tx) if each.kind != "remote"]
    ended = [sessions.get(ctx.tx, job.session) for job in jobs.with_worktrees(ctx.tx)]
    found: defaultdict[str, list[Session]] = defaultdict(list)
    for each in {each.id: each for each in present + ended}.values():
        if each.project == project:
            found[repos.locate(each.folder).root].append(each)
    return found


def _leads(ctx: Context, session: Session) -> set[int]:
    if job := jobs.get(ctx.tx, session.id):
        return {job.supervisor}
    given = [tasks.get(ctx.tx, part.task) for part in tasks.open_parts(ctx.tx, session.id)]
    return {task.delegator for task in given if task}


def _describe(checkout: Checkout, workers: list[Session]) -> str:
    if checkout.main and not workers:
        return f"the main checkout (branch {_name(checkout)})"
    return f"{listing([each.name for each in workers], 3)} (branch {_name(checkout)})"
