"""What surrounds every page: the sidebar, and the addresses that the composer offers."""

from collections import Counter, defaultdict
from pathlib import PurePath
from typing import Any

from msgspec import Struct

from agent_bridge.kernel.context import Context
from agent_bridge.model import refs
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.ops.needs import Need
from agent_bridge.store import board, deliveries, groups, jobs, sessions
from agent_bridge.views import approvals as approval_views

LATELY = 86_400
MOST_OFFLINE = 20
ROOM, LEAST_ROOM = 40, 5  # rows in the sidebar for all projects, and for each
MOST_COUNTED = 100
MOST_NAMED = 30


def project_name(session: Session) -> str:
    if session.kind == "remote":
        return f"{PurePath(session.folder).name or 'No project'} on {session.name.partition('@')[2]}"
    return PurePath(session.project).name or "No project"


class Project(Struct):
    name: str
    members: list[tuple[Session, int]]  # each with its count of unread mail
    more: int


def by_project(ctx: Context, found: list[Session], room: int, chosen: str = "") -> list[Project]:
    """The order is steady, so that rows do not jump. Of a project with too many, those that matter most are kept."""
    projects: defaultdict[tuple[bool, str], list[Session]] = defaultdict(list)
    for each in found:
        projects[each.kind == "remote" or not each.project, each.project].append(each)
    listed = []
    most = max(LEAST_ROOM, room // len(projects)) if len(found) > room else None
    for (last, _), members in projects.items():
        kept = sorted(members, key=lambda each: (each.name != chosen, each.state != "waiting", not each.live))[:most]
        kept.sort(key=lambda each: (not each.live, each.name))
        counted = [(each, deliveries.count_unread(ctx.tx, each.id, MOST_COUNTED)) for each in kept]
        listed.append((last, Project(project_name(members[0]), counted, len(members) - len(kept))))
    return [project for _, project in sorted(listed, key=lambda pair: (pair[0], pair[1].name))]


def _approval(ctx: Context, ref: str) -> approval_views.ApprovalView:
    found = jobs.approval(ctx.tx, refs.expect(ref, "a").number)
    assert found
    return approval_views.view(ctx, found)


def surroundings(ctx: Context, needs: list[Need], chosen: str) -> dict[str, Any]:
    found = [ctx.hub.observe(each) for each in sessions.recent(ctx.tx, ctx.now - LATELY, MOST_OFFLINE)]
    return {
        "needs": needs,
        "unread": deliveries.count_unread(ctx.tx, HUMAN, MOST_COUNTED),
        "open_tasks": board.count_open_tasks(ctx.tx, MOST_COUNTED),
        "live_jobs": board.count_live_jobs(ctx.tx),
        "approval": lambda ref: _approval(ctx, ref),
        "projects": by_project(ctx, found, ROOM, chosen),
        "states": Counter(each.state for each in found),
        "names": sorted(each.name for each in found),
        "clients": sorted({each.client for each in found if each.client}),
        "folders": sorted({each.project for each in found if each.project and each.kind != "remote"}),
        "lines": sessions.lines(ctx.tx)[:MOST_NAMED],
        "groups": groups.names(ctx.tx)[:MOST_NAMED],
        "topics": sorted(board.recent_topics(ctx.tx, 500, 8), key=str.lower),
    }
