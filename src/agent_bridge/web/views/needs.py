"""What waits on the human, as cards on which each thing can be settled."""

from typing import Any

from agent_bridge.kernel.context import Context
from agent_bridge.ops import approvals, needs
from agent_bridge.ops.board import mail, team
from agent_bridge.views.needs import Need
from agent_bridge.web import long_text
from agent_bridge.web.views.page import Page, Query, ask

SHOWN, AT_ONCE = 50, 1000


async def waiting(ctx: Context, query: Query) -> tuple[int, list[Need]]:
    """Return how many things wait, and those from where this page starts. Approvals come first, since they expire."""
    start, skip = divmod(query.skip if query.page == "needs" else 0, AT_ONCE)
    found = await ask(ctx, needs.needs, limit=AT_ONCE, cursor=start * AT_ONCE)
    wanted = [
        need for need in found.needs if query.page != "today" or need.project in ("", query.project or need.project)
    ]
    return found.total, sorted(wanted, key=lambda need: need.kind != "approval")[skip:]


async def cards(ctx: Context, query: Query, found: list[Need]) -> dict[str, Any]:
    """Return the values with which `work/need.html` shows these."""
    values: dict[str, Any] = {"needs": found, "questions": {}, "approvals": {}, "profiles": {}}
    for need in found:
        if need.kind == "question":
            text = (await ask(ctx, mail.whole, ref=need.ref)).text
            values["questions"][need.ref] = await long_text.part(text, raw=query.raw)
        elif need.kind == "limited":
            values["profiles"][need.ref] = await ask(ctx, team.profile, name=need.ref)
    if any(need.kind == "approval" for need in found):
        values["approvals"] = {each.id: each for each in (await ask(ctx, approvals.approvals)).approvals}
        # One may have been answered while this page was being put together.
        values["needs"] = [need for need in found if need.kind != "approval" or need.ref in values["approvals"]]
    return values


async def listing(ctx: Context, query: Query) -> Page:
    return Page("work/needs", "Needs you", {"step": SHOWN}, cards=SHOWN)
