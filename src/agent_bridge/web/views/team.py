"""The list of sessions, and what the bridge has put into each of them."""

from typing import cast

from agent_bridge.daemon.hub import Hub
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import MAX_LIST
from agent_bridge.ops.board import team
from agent_bridge.web.views.frame import by_project
from agent_bridge.web.views.page import Page, Query, ask

SPANS = {"": (24, 1), "week": (28, 6), "month": (30, 24)}  # how many bars, of how many hours


async def sessions(ctx: Context, query: Query) -> Page:
    found = (await ask(ctx, team.roster, since=0, ended=200)).sessions
    listed = [each for each in await by_project(ctx, found, len(found)) if query.project in ("", each.key)]
    return Page("team/sessions", "Sessions", {"listed": listed})


async def cost(ctx: Context, query: Query) -> Page:
    steps, hours = SPANS.get(query.only, SPANS[""])
    unsaved = [(id, size) for id, size in cast(Hub, ctx.hub).timers.bytes_sent.items() if size][:MAX_LIST]
    costs = await ask(ctx, team.costs, steps=steps, hours=hours, unsaved=unsaved)
    return Page("team/cost", "Cost", {"costs": costs, "hours": hours}, wait=5)
