"""Reviewing work: a task's diff, the landing queue and the conflicts that lie ahead."""

import time
from typing import Any

from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import NotFound
from agent_bridge.ops import jobs
from agent_bridge.ops.board import review
from agent_bridge.views.changes import Diff
from agent_bridge.web import diffs
from agent_bridge.web.views.page import Page, Query, ask

PIECE = 40_000  # bytes of a patch
FILES = 500  # on one page
FRESH = 5.0  # seconds for which the list of a running job's files is good

# A page is drawn again at every change in the store, which must not run git each time.
_listed: dict[object, Diff] = {}
MOST_LISTED = 8


async def _files(ctx: Context, ref: str, branch: review.Branch) -> Diff:
    settled = branch.work and branch.work.head and not branch.under_way
    key = branch.name, ref, repr(branch.work), settled or time.monotonic() // FRESH
    if not (found := _listed.get(key)):
        found = _listed[key] = await ask(ctx, jobs.diff, ref=ref, limit=0)
        for old in list(_listed)[:-MOST_LISTED]:
            del _listed[old]
    return found


async def changes(ctx: Context, ref: str) -> dict[str, Any]:
    """Return the values with which `work/changes.html` shows a task's work."""
    branch = await ask(ctx, review.branch, ref=ref)
    values: dict[str, Any] = {"branch": branch, "diff": None, "no_diff": "", "step": FILES}
    if branch.author:
        try:
            values["diff"] = await _files(ctx, ref, branch)
        except NotFound as error:
            values["no_diff"] = str(error)
    return values


async def piece(ctx: Context, query: Query) -> diffs.Piece:
    found = await ask(ctx, jobs.diff, ref=query.key, file=query.file, offset=query.skip, limit=PIECE)
    lines, place = diffs.parse(found.patch, diffs.Place(query.old, query.new, query.sign) if query.skip else None)
    return diffs.Piece(lines, {"skip": found.next, **place._asdict()} if found.next else {})


async def queue(ctx: Context, query: Query) -> Page:
    return Page("work/review", "Review", {"found": await ask(ctx, review.queue, compare=not query.seen)}, dear=True)
