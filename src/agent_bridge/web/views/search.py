"""The search of transcripts, mail and documents. An id opens its item, and topics are found by name."""

from typing import Any

from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Op
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput, NotFound, NoTranscript, UnknownSession
from agent_bridge.ops import approvals, surveys
from agent_bridge.ops import search as operations
from agent_bridge.ops.board import history, mail, tasks
from agent_bridge.web.links import item_link, link
from agent_bridge.web.views.frame import known_projects
from agent_bridge.web.views.page import RESTING, Page, Query, ask
from agent_bridge.web.views.transcripts import FOLLOWING

MOST_TOPICS = 8
OPENERS: dict[str, Op[..., Any]] = {"m": mail.whole, "t": tasks.dossier, "d": history.version}


async def _item(ctx: Context, words: str) -> str:
    """Return the address of the item whose id was searched for, or nothing if there is no such item."""
    if not (ref := refs.local(words)):
        return ""
    if ref.kind == "a":
        known = (await ask(ctx, approvals.approvals, answered=200)).approvals
        return next((item_link(each.task) for each in known if each.id == str(ref)), "")
    try:
        await ask(ctx, OPENERS[ref.kind], ref=str(ref))
    except NotFound:
        return ""
    return item_link(str(ref))


def _found_words(query: Query, hit: operations.Hit) -> str:
    """Return what to mark in a hit."""
    if not query.regex:
        return query.q
    import re2  # its engine is safe with any pattern, and is needed only here

    found = re2.search(f"(?i){query.q}", hit.text)
    return str(found.group()[:200]) if found else ""


def _link(hit: operations.Hit, words: str) -> str:
    if hit.kind != "transcript":
        return item_link(hit.ref, mark=words)
    return link("transcript", hit.ref, at=str(hit.position), mark=words, tools=hit.entry != "text")


async def search(ctx: Context, query: Query) -> Page:
    words = query.q.strip()
    if item := await _item(ctx, words):
        return Page("refusal", "Search", {"problem": ""}, instead=item)
    values: dict[str, Any] = {"found": None, "hits": [], "topics": [], "problem": ""}
    if words or query.file.strip():
        options: dict[str, Any] = {"regex": query.regex, "client": query.only, "cursor": query.cursor or None}
        options |= {"session": query.who, "since": query.since, "until": query.until, "tools": query.tools}
        options |= {"scope": "project" if query.project else "all", "project": query.project, "file": query.file}
        try:
            values["found"] = found = await ask(ctx, operations.search, query=query.q, **options)
            marks = [_found_words(query, hit) for hit in found.hits]
            values["hits"] = [(hit, mark, _link(hit, mark)) for hit, mark in zip(found.hits, marks, strict=True)]
        except (BadInput, NoTranscript, UnknownSession) as error:
            values["problem"] = str(error)
        if words and not (query.cursor or query.regex):
            values["topics"] = (await ask(ctx, mail.topics, query=words.strip('"'), most=MOST_TOPICS)).topics
    indexed = [each.project for each in (await ask(ctx, surveys.projects)).projects]
    values["choices"] = await known_projects(ctx, query.project, *indexed, *(hit.project for hit, *_ in values["hits"]))
    building = bool(values["found"]) and values["found"].indexed_percent is not None
    return Page("history/search", "Search", values, wait=FOLLOWING if building else RESTING, still=not building)
