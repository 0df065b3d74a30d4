"""What surrounds every page: the sidebar, and the addresses that the composer offers."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import PurePath
from typing import Any

from msgspec import Struct

from agent_bridge.clients import registry
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import MAX_LIST
from agent_bridge.model.sessions import Session
from agent_bridge.ops.board import team
from agent_bridge.web.views.page import ask

LATELY = 86_400
MOST_OFFLINE = 20
ROOM, LEAST_ROOM = 40, 5  # rows in the sidebar for all projects, and for each
NO_PROJECT = "none"


def labels(paths: Iterable[str]) -> dict[str, str]:
    """Name each project by as few of the last parts of its path as tell it from the others."""
    parts = {path: PurePath(path).parts for path in paths if path}
    found: dict[str, str] = {}
    for depth in range(1, max(map(len, parts.values()), default=0) + 1):
        endings = Counter(each[-depth:] for each in parts.values())
        for path, each in parts.items():
            if endings[each[-depth:]] == 1:
                found.setdefault(path, str(PurePath(*each[-depth:])))
    return dict(sorted(((path, found.get(path, path)) for path in parts), key=lambda pair: pair[1].lower()))


class Project(Struct):
    key: str
    name: str
    members: list[tuple[Session, int]]  # each with its count of unread mail
    more: int


async def by_project(ctx: Context, found: list[Session], room: int, chosen: str = "") -> list[Project]:
    """Group sessions in a steady order, so that rows do not jump. A crowded project keeps those that matter most."""
    names = labels(each.project for each in found if each.kind != "remote")
    projects: defaultdict[tuple[bool, str, str], list[Session]] = defaultdict(list)
    for each in found:
        if each.kind == "remote":
            name = f"{PurePath(each.folder).name or 'No project'} on {each.name.partition('@')[2]}"
            projects[True, name, name].append(each)
        else:
            projects[not each.project, names.get(each.project, "No project"), each.project or NO_PROJECT].append(each)
    listed = []
    most = max(LEAST_ROOM, room // len(projects)) if len(found) > room else None
    for (_, name, key), members in sorted(projects.items()):
        kept = sorted(members, key=lambda each: (each.name != chosen, each.state != "waiting", not each.live))[:most]
        kept.sort(key=lambda each: (not each.live, each.name))
        unread: dict[int, int] = {}
        for start in range(0, len(kept), MAX_LIST):
            unread |= (await ask(ctx, team.unread, ids=[each.id for each in kept[start : start + MAX_LIST]])).counts
        listed.append(Project(key, name, [(each, unread[each.id]) for each in kept], len(members) - len(kept)))
    return listed


async def surroundings(ctx: Context, chosen: str) -> dict[str, Any]:
    found = (await ask(ctx, team.roster, since=ctx.now - LATELY, ended=MOST_OFFLINE)).sessions
    return {
        "summary": await ask(ctx, team.summary),
        "projects": await by_project(ctx, found, ROOM, chosen),
        "states": Counter(each.state for each in found),
        "job_clients": registry.job_clients(ctx.config),
        "names": sorted(each.name for each in found),
        "only_open": _only_open(found),
        "clients": sorted({each.client for each in found if each.client}),
        "folders": sorted({each.project for each in found if each.project and each.kind != "remote"}),
    }


async def known_projects(ctx: Context, *others: str) -> dict[str, str]:
    """Return the paths and names of the projects that a filter offers."""
    found = (await ask(ctx, team.roster, since=0, ended=200)).sessions
    return labels([*(each.project for each in found if each.kind != "remote"), *others])


def _only_open(sessions: list[Session]) -> dict[str, str]:
    """Name the session of each client that has just one open. Mail to it by name wakes it, as a broadcast does not."""
    windows = [each for each in sessions if each.live and not each.job and each.kind != "remote"]
    counts = Counter(each.client for each in windows)
    return {each.client: each.name for each in windows if counts[each.client] == 1}
