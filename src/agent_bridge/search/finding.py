"""Searching the index. Hits on whole words come first, then hits inside words; in each, recent work comes first.

A search that has run for too long stops and hands back a cursor, so that it holds up no other question.
"""

import re
import shlex
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import Any

from agent_bridge.clients.records import from_bridge
from agent_bridge.model.errors import BadInput
from agent_bridge.model.transcript import DIGEST, END
from agent_bridge.search.index import Index, Source, in_project
from agent_bridge.search.library import READERS
from agent_bridge.search.protocol import About, Findings, Found, Line, Search
from agent_bridge.search.terms import Query

SECONDS = 5
EXCERPT = 300
NEIGHBOUR = 200
BUDGET = 20_000
COLUMNS = "entries.id, source, position, role, at, origin, ref"
MATCHING = f"""
SELECT {COLUMNS} FROM {{0}} CROSS JOIN entries ON entries.id = {{0}}.rowid
WHERE {{0}} MATCH :match AND {{0}}.rowid >= :low AND {{0}}.rowid < :high AND at >= :since AND at < :until
ORDER BY {{0}}.rowid DESC"""
EVERY = (
    f"SELECT {COLUMNS} FROM entries WHERE id >= :low AND id < :high AND at >= :since AND at < :until ORDER BY id DESC"
)
NEIGHBOURS = """
SELECT role, substr(text, 1, {most}), at FROM entries JOIN texts USING (id)
WHERE source = ? AND position {side} ? AND kind = 'text' ORDER BY position {order} LIMIT ?"""


def about(source: Source) -> About:
    resume, folder = "", "" if source.folder.startswith(DIGEST) else source.folder
    if not source.is_notes and source.parent != "unknown":
        resume = shlex.join(READERS[source.client].resume(source.parent or source.session))
        resume = f"cd {shlex.quote(folder)} && {resume}" if folder else resume
    return About(
        id=source.session,
        client=source.client,
        title=source.title,
        folder=folder,
        project="".join(source.projects[:1]) if folder or source.is_notes else "",
        parent=source.parent,
        resume=resume,
    )


def search(index: Index, ask: Search) -> Findings:
    query = Query(ask.query, ask.regex)
    sources = _in_scope(index, ask)
    hits: list[Found] = []
    ranks: list[str] = []
    cursor, size = "", 0
    deadline = time.monotonic() + SECONDS
    for tier, (entry, source, position, role, at, origin, ref) in _candidates(index, query, ask, sources):
        if time.monotonic() > deadline:
            cursor = f"{tier}{entry + 1}"
            break
        if source not in sources or not query.matches(text := index.text(entry)):
            continue
        # Mail is found in the store, once, and not again in each transcript that it entered.
        if role == "peer" and not ref and not ask.sessions and from_bridge(text):
            continue
        copies = "SELECT source FROM entries WHERE origin = ? AND id < ? AND source != ?"
        if origin and any(other in sources for (other,) in index.rows(copies, origin, entry, source)):
            continue
        if len(hits) == ask.limit or size > BUDGET:
            cursor = f"{tier}{entry + 1}"
            break
        hit = Found(ref or "", about(sources[source]), role, query.excerpt(text, EXCERPT), at, f"from:{position}")
        if ask.around and not ref:
            hit.before = _neighbours(index, source, position, -ask.around)
            hit.after = _neighbours(index, source, position, ask.around)
        size += 200 + len(hit.text) + sum(len(line.text) + 20 for line in hit.before + hit.after)
        hits.append(hit)
        ranks.append(tier)
    ordered = [hit for _, hit in sorted(zip(ranks, hits, strict=True), key=lambda each: (each[0] == "s", -each[1].at))]
    return Findings(ordered, cursor)


def _in_scope(index: Index, ask: Search) -> dict[int, Source]:
    sources = [source for source in index.sources.values() if source.first_id]
    if ask.project:
        sources = list(filter(in_project(ask.project), sources))
    if ask.client:
        sources = [each for each in sources if each.client == ask.client]
    if ask.sessions:
        sources = [each for each in sources if each.session in ask.sessions or each.parent in ask.sessions]
    return {each.id: each for each in sources if not ask.without or each.session != ask.without}


def _candidates(index: Index, query: Query, ask: Search, sources: dict[int, Source]) -> Iterator[tuple[str, Any]]:
    """Rows that may match, each with its tier: `w` for whole words, `s` for substrings."""
    if not (place := re.fullmatch(r"([ws])([0-9]{1,18})", ask.cursor or f"w{10**17}")):
        raise BadInput(f"{ask.cursor[:60]!r} is not a cursor of a search.", "Use the one that the last page gave.")
    if not sources:
        return
    low = min([source.first_id for source in sources.values()])
    top = max([source.last_id for source in sources.values()]) + 1
    high = min(top, int(place[2]))

    def rows(sql: str, match: str, low: int, high: int) -> Iterator[Any]:
        values = {"match": match, "low": low, "high": high, "since": ask.since, "until": ask.until or END}
        if low < high:
            with closing(index.db.execute(sql, values)) as cursor:
                yield from cursor

    words, grams = query.words(), query.grams()
    if place[1] == "w":
        if words:
            yield from (("w", row) for row in rows(MATCHING.format("words"), words, low, high))
        high = top
    if query.words_suffice():
        return
    shown = "SELECT rowid FROM words WHERE words MATCH ? AND rowid >= ? AND rowid < ?"
    whole = {entry for (entry,) in index.db.execute(shown, (words, low, high))} if words else set()
    # Whatever has no trigrams yet is looked through directly.
    gap = max(low, index.grams_through + 1) if grams else low
    for row in chain(rows(EVERY, "", gap, high), rows(MATCHING.format("grams"), grams, low, min(gap, high))):
        if row[0] not in whole:
            yield "s", row


def _neighbours(index: Index, source: int, position: int, number: int) -> list[Line]:
    side, order = ("<", "DESC") if number < 0 else (">", "ASC")
    rows = index.rows(NEIGHBOURS.format(most=NEIGHBOUR + 1, side=side, order=order), source, position, abs(number))
    lines = [Line(role, text[:NEIGHBOUR] + "…" * (len(text) > NEIGHBOUR), at) for role, text, at in rows]
    return lines[::-1] if number < 0 else lines
