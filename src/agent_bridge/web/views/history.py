"""Documents, transcripts, and the search of both and of mail."""

import re
from typing import Any

from agent_bridge.core import documents
from agent_bridge.core.mail import addresses
from agent_bridge.kernel.context import Context
from agent_bridge.machines.service import Machines
from agent_bridge.model.errors import BadInput, BridgeError, NotFound
from agent_bridge.ops import read
from agent_bridge.ops.documents import docs
from agent_bridge.ops.search import search
from agent_bridge.search.protocol import Read
from agent_bridge.store import board
from agent_bridge.views import documents as document_views
from agent_bridge.views import transcripts as transcript_views
from agent_bridge.views.reading import Reading
from agent_bridge.web.views import RESTING, Page, Query, ask, view
from agent_bridge.web.views.mail import PART, SHOWN, part_of, profile

FOLLOWING = 1.0  # seconds between looks at what changes with no commit


@view("docs")
async def listing(ctx: Context, query: Query) -> Page:
    found = await ask(ctx, docs, kind=query.only or None, cursor=query.before)
    return Page("documents", "Documents", {"found": found})


@view("doc")
async def document(ctx: Context, query: Query) -> Page:
    found, version = documents.find_document(ctx, query.key)
    values: dict[str, Any] = {"document": document_views.view(ctx, found), "version": version}
    values["versions"] = board.versions(ctx.tx, found.id, 50)
    return Page("document", found.title, values | await part_of(version.body, query.part))


async def _read(ctx: Context, query: Query) -> Reading | None:
    given = {"ref": query.key, "last": SHOWN, "tools": query.tools, "thinking": query.tools, "cursor": query.cursor}
    if elsewhere := ctx.hub.service(Machines).elsewhere(read.read, given, ""):
        found: Reading = await elsewhere(ctx)
        return found
    question = Read(query.key, SHOWN, thinking=query.tools, tools=query.tools, cursor=query.cursor, budget=PART)
    return await transcript_views.transcript(ctx, question, compact=False)


@view("transcript")
async def transcript(ctx: Context, query: Query) -> Page:
    """Of a session that the bridge knows, or by its id of any that a client has kept."""
    known = addresses.find_session(ctx, query.key)
    values: dict[str, Any] = {"reading": None, "problem": ""}
    try:
        values["reading"] = await _read(ctx, query)
    except BridgeError as error:
        values["problem"] = str(error)
    if not known:
        if not (about := values["reading"] and values["reading"].session):
            raise NotFound(values["problem"] or f"No session or transcript is called {query.key[:80]!r}.")
        return Page("transcript", about.title or "Transcript", values, wait=5 * FOLLOWING)
    wait = FOLLOWING if known.live and not query.cursor else RESTING
    return Page("transcript", known.name, values | profile(ctx, known), {"to": known.name}, wait)


@view("search")
async def found(ctx: Context, query: Query) -> Page:
    values: dict[str, Any] = {"found": None, "problem": ""}
    # The words to mark in a hit. A regular expression is for the indexer alone, whose engine is safe with any.
    words = [] if query.regex else re.findall(r"\w+", query.q)[:10]
    values["pieces"] = re.compile(f"({'|'.join(words)})", re.I).split if words else lambda text: [text]
    if query.q.strip():
        options = {"regex": query.regex, "client": query.only, "cursor": query.cursor or None}
        try:
            values["found"] = await ask(ctx, search, query=query.q, scope="all", **options)
        except BadInput as error:
            values["problem"] = str(error)
    building = bool(values["found"]) and values["found"].indexed_percent is not None
    return Page("search", "Search", values, wait=FOLLOWING if building else RESTING, still=not building)
