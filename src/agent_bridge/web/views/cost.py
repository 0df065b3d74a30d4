"""What the bridge has put into each session: wakes and bytes, over time."""

from collections import defaultdict
from typing import cast

from agent_bridge.daemon.hub import Hub
from agent_bridge.kernel.context import Context
from agent_bridge.model.sessions import HUMAN
from agent_bridge.store import board, sessions
from agent_bridge.web.views import Page, Query, view

HOUR = 3600
SPANS = {"": (24, 1), "week": (28, 6), "month": (30, 24)}  # how many bars, of how many hours
MOST_LISTED = 50


@view("cost")
async def cost(ctx: Context, query: Query) -> Page:
    bars, step = SPANS.get(query.only, SPANS[""])
    first = int(ctx.now // HOUR) + 1 - bars * step
    unsaved = [(id, bars - 1, 0, size) for id, size in cast(Hub, ctx.hub).timers.bytes_sent.items() if size]
    series: defaultdict[int, tuple[list[int], list[int]]] = defaultdict(lambda: ([0] * bars, [0] * bars))
    wakes, sizes = total = [0] * bars, [0] * bars
    for id, bar, woken, size in board.costs(ctx.tx, first, step) + unsaved:
        for each in (series[id], total) if id != HUMAN and bar < bars else ():
            each[0][bar] += woken
            each[1][bar] += size
    dearest = sorted(series, key=lambda id: (-sum(series[id][0]), -sum(series[id][1])))[:MOST_LISTED]
    rows = [(sessions.get(ctx.tx, id), *series[id]) for id in dearest]
    starts = [(first + bar * step) * HOUR for bar in range(bars)]
    return Page("cost", "Cost", {"wakes": wakes, "sizes": sizes, "rows": rows, "starts": starts, "step": step}, wait=5)
