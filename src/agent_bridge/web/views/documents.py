"""Documents: their list, one version, and what changed between two."""

import asyncio

from agent_bridge.kernel.context import Context
from agent_bridge.ops import documents
from agent_bridge.ops.board import history
from agent_bridge.web import diffs, long_text
from agent_bridge.web.views.page import Page, Query, ask


async def listing(ctx: Context, query: Query) -> Page:
    found = await ask(ctx, documents.docs, kind=query.only or None, cursor=query.skip)
    return Page("history/documents", "Documents", {"found": found})


async def one(ctx: Context, query: Query) -> Page:
    found = await ask(ctx, history.version, ref=query.key)
    values: dict[str, object] = {"found": found, "document": found.document}
    if query.against:  # its diff comes in pieces
        await ask(ctx, history.version, ref=f"{found.document.id}.{query.against}")
    else:
        values["part"] = await long_text.part(found.body, query.part, query.mark, query.raw)
        values["context"] = await long_text.part(found.context, query.part, query.mark, query.raw)
    return Page("history/document", found.document.title, values)


async def piece(ctx: Context, query: Query) -> diffs.Piece:
    """Return a piece of the diff of two versions. `query.file` says whether of their contexts or their bodies."""
    new = await ask(ctx, history.version, ref=query.key)
    old = await ask(ctx, history.version, ref=f"{new.document.id}.{query.against}")
    texts = (old.context, new.context) if query.file == "context" else (old.body, new.body)
    return await asyncio.to_thread(diffs.piece, diffs.compare(*texts), query.skip)
