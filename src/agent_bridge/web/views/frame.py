"""What surrounds every page: the sidebar, and the addresses that the composer offers."""

from collections import defaultdict
from pathlib import PurePath
from typing import Any

from agent_bridge.model.mail import ref_number
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.ops import approvals
from agent_bridge.ops.context import Context
from agent_bridge.ops.needs import Need
from agent_bridge.store import board, deliveries, groups, jobs, sessions

LATELY = 86_400
MOST_OFFLINE = 20
MOST_COUNTED = 100
MOST_NAMED = 30


def project_name(session: Session) -> str:
    if session.kind == "remote":
        return f"{PurePath(session.folder).name or 'No project'} on {session.name.partition('@')[2]}"
    return PurePath(session.project).name or "No project"


def by_project(ctx: Context, found: list[Session]) -> list[tuple[str, list[tuple[Session, int]]]]:
    """Each session as it is now, with its count of unread mail. The order is steady, so that rows do not jump."""
    projects: defaultdict[tuple[bool, str, str], list[tuple[Session, int]]] = defaultdict(list)
    for each in sorted(map(ctx.hub.observe, found), key=lambda each: (not each.live, each.name)):
        key = each.kind == "remote" or not each.project, project_name(each), each.project
        projects[key].append((each, deliveries.count_unread(ctx.tx, each.id, MOST_COUNTED)))
    return [(key[1], projects[key]) for key in sorted(projects)]


def _approval(ctx: Context, ref: str) -> approvals.ApprovalView:
    found = jobs.approval(ctx.tx, ref_number(ref, "a"))
    assert found
    return approvals.view(ctx, found)


def surroundings(ctx: Context, needs: list[Need]) -> dict[str, Any]:
    found = sessions.recent(ctx.tx, ctx.now - LATELY, MOST_OFFLINE)
    return {
        "needs": needs,
        "unread": deliveries.count_unread(ctx.tx, HUMAN, MOST_COUNTED),
        "open_tasks": board.count_open_tasks(ctx.tx, MOST_COUNTED),
        "live_jobs": board.count_live_jobs(ctx.tx),
        "approval": lambda ref: _approval(ctx, ref),
        "projects": by_project(ctx, found),
        "names": sorted(each.name for each in found),
        "clients": sorted({each.client for each in found if each.client}),
        "folders": sorted({each.project for each in found if each.project and each.kind != "remote"}),
        "lines": sessions.lines(ctx.tx)[:MOST_NAMED],
        "groups": groups.names(ctx.tx)[:MOST_NAMED],
        "topics": sorted(board.recent_topics(ctx.tx, 500, 8), key=str.lower),
    }
