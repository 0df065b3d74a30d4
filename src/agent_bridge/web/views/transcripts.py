"""A page of a transcript: the latest, an earlier or a later one, or the one around a search's hit."""

from typing import Any

from agent_bridge.kernel.context import Context
from agent_bridge.machines.service import Machines
from agent_bridge.model.errors import BridgeError, NotFound
from agent_bridge.ops import read
from agent_bridge.ops.board import history, team
from agent_bridge.views.reading import Entry, Reading
from agent_bridge.web import long_text
from agent_bridge.web.links import link
from agent_bridge.web.views.page import RESTING, Page, Query, ask

SHOWN = 30
MOST_KEPT = 200  # on the page of a reader who stays in one place while the transcript grows
CONTEXT = 3  # entries before the one that the page is opened at
MOST_FETCHES = 50  # for one long entry of another machine, which gives it in small pieces
FOLLOWING = 1.0  # seconds between looks at what changes with no commit


async def _read(ctx: Context, query: Query, cursor: str, last: int) -> Reading:
    given = {"ref": query.key, "last": last, "tools": query.tools, "thinking": query.tools, "cursor": cursor}
    if elsewhere := ctx.hub.service(Machines).elsewhere(read.read, given, ""):
        found: Reading = await elsewhere(ctx)
        return found
    return await ask(ctx, history.entries, **given)


async def _whole(ctx: Context, query: Query, entry: Entry) -> str:
    pieces = [entry.text]
    while entry.rest and len(pieces) <= MOST_FETCHES and (more := (await _read(ctx, query, entry.rest, 1)).entries):
        entry = more[0]
        pieces.append(entry.text)
    return "".join(pieces)


async def _window(ctx: Context, query: Query) -> dict[str, Any]:
    """Return the entries to show, and the cursors of the pages before and after them."""
    cursor, most = query.cursor, SHOWN
    if query.keep is not None:
        cursor, most = f"from:{query.keep}", MOST_KEPT
    elif query.at:
        context = (await _read(ctx, query, f"before:{query.at}", CONTEXT)).entries
        cursor, most = f"from:{context[0].position if context else query.at}", MOST_KEPT
    reading = await _read(ctx, query, cursor, most)
    if cursor.startswith("from:"):
        earlier, later = cursor.replace("from:", "before:"), reading.cursor
        if not (await _read(ctx, query, earlier, 1)).entries:
            earlier = ""
    else:
        earlier, later = reading.cursor or "", reading.newer if cursor else None
    focus = next((each for each in reading.entries if str(each.position) == query.at), None)
    part = None
    if focus:
        raw = query.raw or focus.kind in ("call", "result", "thinking")
        part = await long_text.part(await _whole(ctx, query, focus), query.part, query.mark, raw)
    await long_text.prepare([each.text for each in reading.entries if each.kind == "text" and not query.raw])
    return {"reading": reading, "earlier": earlier, "later": later, "focus": focus, "part": part}


async def transcript(ctx: Context, query: Query) -> Page:
    """Show the transcript of a session that the bridge knows, or by its id any that a client has kept."""
    name = (await ask(ctx, history.known_as, ref=query.key)).name
    values: dict[str, Any] = {"reading": None, "later": None, "problem": "", "profile": None}
    try:
        values |= await _window(ctx, query)
    except BridgeError as error:
        values["problem"] = str(error)
    if not name:
        if not (about := values["reading"] and values["reading"].session):
            raise NotFound(values["problem"] or f"No session or transcript is called {query.key[:80]!r}.")
        return Page("history/transcript", about.title or "Transcript", values, wait=5 * FOLLOWING)
    values["profile"] = profile = await ask(ctx, team.profile, name=name)
    values["live"] = profile.session.state != "offline" and not values["later"]
    wait = FOLLOWING if values["live"] else RESTING
    return Page("history/transcript", name, values, {"to": name}, wait, draft=link("session", name))
