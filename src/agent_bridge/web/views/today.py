"""The digest as a page: what has happened since the human last looked."""

from agent_bridge.kernel.context import Context
from agent_bridge.ops import brief, documents
from agent_bridge.web.views.frame import known_projects
from agent_bridge.web.views.page import Page, Query, ask

CARDS = 10
SPANS = [("24h", "Last 24 hours"), ("3d", "Last 3 days"), ("7d", "Last 7 days"), ("30d", "Last 30 days")]


async def digest(ctx: Context, query: Query) -> Page:
    scope = "project" if query.project else "all"
    # Without `seen` it only reads. The page is drawn again and again, so the human says when they have seen it.
    given = {"since": query.since, "scope": scope, "folder": query.project, "seen": False, "all": True}
    found = await brief.digest.function(ctx, **brief.digest.check(given))
    values: dict[str, object] = {"found": found, "spans": SPANS, "choices": await known_projects(ctx, query.project)}
    values["latest"] = max((line.at for each in found.sections for line in each.lines), default=0)
    listed = (await ask(ctx, documents.docs, limit=200)).documents
    values["acknowledged"] = {each.id for each in listed if ctx.caller.name in each.acknowledged}
    return Page("work/today", "Today", values, cards=CARDS, dear=True)
