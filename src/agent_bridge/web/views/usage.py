"""Tokens and cost, by day and by who spent them."""

from datetime import date, timedelta

from agent_bridge.kernel.context import Context
from agent_bridge.ops import usage
from agent_bridge.web.views.frame import known_projects
from agent_bridge.web.views.page import Page, Query, ask

SPANS = {"week": 7, "": 30, "quarter": 90}
MOST_ROWS = 10
PATIENCE = 1.0  # seconds to wait for transcripts to be read, before showing what is known so far


async def charts(ctx: Context, query: Query) -> Page:
    today = date.fromtimestamp(ctx.now)
    days = [str(today - timedelta(back)) for back in reversed(range(SPANS.get(query.only, SPANS[""])))]
    given = {"since": days[0], "scope": "project" if query.project else "all", "project": query.project}
    daily = await ask(ctx, usage.usage, by="day", wait=PATIENCE, **given)
    shares = [
        await ask(ctx, usage.usage, by=by, limit=MOST_ROWS, wait=0, **given)
        for by in ("project", "client", "model", "session")
    ]
    spent = {row.key: row for row in daily.rows}
    values = {"daily": daily, "days": [(day, spent.get(day)) for day in days], "shares": shares}
    values["choices"] = await known_projects(ctx, query.project, *(row.key for row in shares[0].rows))
    return Page("team/usage", "Usage", values, wait=PATIENCE, still=daily.indexed_percent is None)
