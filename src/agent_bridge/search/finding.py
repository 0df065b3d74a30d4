"""Puts the hits of a search in order, and hands them out a page at a time.

Exact hits come first: those on whole words, and then those inside words. The closest texts follow, marked as partial.
Sessions take turns, so that none fills a page. A search that has run for too long stops and hands back a cursor.
"""

import re
import secrets
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice, zip_longest

from msgspec.structs import replace

from agent_bridge.model.errors import BadInput
from agent_bridge.search import terms
from agent_bridge.search.forgotten import mail_in
from agent_bridge.search.index import Index
from agent_bridge.search.library import Library
from agent_bridge.search.protocol import Findings, Found, Passage, Search
from agent_bridge.search.queries import closest, exact, files, meaning, tools
from agent_bridge.search.queries.scope import Groups, Match, Scope
from agent_bridge.search.reading import OPENING_WIDTH
from agent_bridge.search.surveys import about
from agent_bridge.search.terms import Query

SECONDS = 5
EXCERPT = 300
NEIGHBOUR = 200
BUDGET = 20_000
# How many hits a session gives before the others have their turn.
EXACT_SHARE, CLOSEST_SHARE = 3, 8
MOST_REMEMBERED = 16
NEIGHBOURS = """
SELECT role, substr(text, 1, {most}), at, position FROM entries JOIN texts USING (id)
WHERE source = ? AND position {side} ? AND kind = ? ORDER BY position {order} LIMIT ?"""

# A match with what orders it on its page: the way in which it was found, and its session's turn.
Ranked = tuple[tuple[int, int], Match]


class OutOfTime(Exception):
    pass


@dataclass
class Course:
    """How far a search has come. Sessions go on between its pages, so a count alone would skip or repeat hits."""

    ask: Search
    given: list[int] = field(default_factory=list)  # the keys of the hits so far
    barren: set[tuple[str, int]] = field(default_factory=set)  # each way and source that gave no match


class Searches:
    def __init__(self) -> None:
        self._courses: dict[str, Course] = {}

    def page(self, library: Library, ask: Search) -> Findings:
        query = Query(ask.query, ask.regex) if ask.query or not ask.file else None
        name, count, course = self._course(ask)
        scope = Scope(library.index, ask)
        given = dict.fromkeys(course.given[:count])
        page: list[tuple[tuple[int, int], Found]] = []
        size, has_more = 0, False
        try:
            for rank, match in _Order(library, scope, query, course.barren, count + ask.limit).matches():
                if match.key in given:
                    continue
                if len(page) == ask.limit or size > BUDGET:
                    has_more = True
                    break
                given[match.key] = None
                # If the course has been forgotten, the count says how many hits the earlier pages had.
                if len(given) > count:
                    page.append((rank, hit := _found(library.index, match, query, ask.around)))
                    size += 250 + len(hit.text) + sum(len(line.text) + 20 for line in hit.before + hit.after)
        except OutOfTime:
            has_more = True
        hits = [hit for _, hit in sorted(page, key=lambda each: (each[0], -each[1].at))]
        if not has_more:
            return Findings(hits, "")
        name = name or secrets.token_hex(3)
        course.given = list(given)
        self._courses[name] = course
        if len(self._courses) > MOST_REMEMBERED:
            del self._courses[next(iter(self._courses))]
        return Findings(hits, f"{name}.{max(count, len(given))}")

    def _course(self, ask: Search) -> tuple[str, int, Course]:
        # An age such as 7d is another time on each page.
        same = replace(ask, cursor="", limit=0, around=0, since=0, until=0)
        if not ask.cursor:
            return "", 0, Course(same)
        place = re.fullmatch(r"([0-9a-f]{6})\.([0-9]{1,7})", ask.cursor)
        if not place:
            raise BadInput(f"{ask.cursor[:60]!r} is not a cursor of a search.", "Use the one that the last page gave.")
        known = self._courses.get(place[1])
        return place[1], int(place[2]), known if known and known.ask == same else Course(same)


class _Order:
    def __init__(self, library: Library, scope: Scope, query: Query | None, barren: set[tuple[str, int]], needed: int):
        self._library, self._scope, self._query, self._barren, self._needed = library, scope, query, barren, needed
        self._deadline = time.monotonic() + SECONDS

    def matches(self) -> Iterator[Ranked]:
        """Yields every match in order. One may come more than once."""
        scope, query = self._scope, self._query
        if scope.ask.file:
            touches = files.touches(scope, self._library.places)
            if not query:
                yield from [((0, 0), match) for match in files.latest_by_session(touches)]
            scope.only = {touch.source.id for touch in touches}
        if not query:
            return
        said = chain(
            self._in_turns(0, "whole", exact.whole_words(scope, query)),
            self._in_turns(1, "inside", exact.inside_words(scope, query)),
        )
        yield from _alternate(said, self._in_turns(0, "tools", tools.exact(scope, query))) if scope.ask.tools else said
        if scope.ask.exact or query.is_regex:
            return
        concepts = meaning.concepts(scope.index.vocabulary, query)
        if meaning.is_one_name(query):
            yield from self._in_turns(2, "forms", closest.with_all_parts(scope, query, concepts, alike=False))
            yield from self._in_turns(3, "alike", closest.with_all_parts(scope, query, concepts, alike=True))
            return
        close = self._spread(closest.ranked(scope, query, concepts, self._needed))
        if scope.ask.tools:
            close = _alternate(close, self._spread(tools.closest(scope, query, concepts)))
        for number, (_, match) in enumerate(close):
            yield (2, number), match

    def _share(self, most: int) -> int:
        return max(1, min(most, self._scope.ask.limit - 1))

    def _in_turns(self, tier: int, way: str, groups: Groups) -> Iterator[Ranked]:
        share, waiting = self._share(EXACT_SHARE), []
        for source, matches in groups:
            if (way, source.id) in self._barren:
                continue
            if first := list(islice(matches, share)):
                yield from [((tier, 0), match) for match in first]
                waiting.append(matches)
            else:
                self._barren.add((way, source.id))
                # The next page skips this source, so a search that stops here has always made progress.
                if time.monotonic() > self._deadline:
                    raise OutOfTime
        turn = 0
        while waiting:
            turn, active, waiting = turn + 1, waiting, []
            for matches in active:
                if further := list(islice(matches, share)):
                    yield from [((tier, turn), match) for match in further]
                    waiting.append(matches)

    def _spread(self, matches: Iterator[Match]) -> Iterator[Ranked]:
        """Keeps the order, except that a session which has had its share waits until others have had two hits."""
        share = self._share(CLOSEST_SHARE)
        had: Counter[int] = Counter()
        held: list[Match] = []
        passed = 0
        for match in matches:
            if had[match.source.id] >= share:
                held.append(match)
                continue
            had[match.source.id] += 1
            yield (2, 0), match
            passed += bool(held)
            if passed == 2:
                yield from [((2, 0), each) for each in held[:share]]
                held, passed = held[share:], 0
        yield from [((2, 0), each) for each in held]


def _alternate(*streams: Iterator[Ranked]) -> Iterator[Ranked]:
    return (each for turn in zip_longest(*streams) for each in turn if each)


def _found(index: Index, match: Match, query: Query | None, around: int) -> Found:
    entry, start = match.entry, 0
    if query and len(entry.text) > EXCERPT:
        start = terms.densest(entry.text, match.wanted) if match.wanted else query.start(entry.text)
    is_tool = entry.kind in ("call", "result")
    cursor = f"{'tools' if is_tool else 'from'}:{entry.position}"
    if start + EXCERPT > OPENING_WIDTH:
        cursor += f":{start - EXCERPT}"
    text = terms.excerpt(entry.text, start, EXCERPT) if query else entry.text
    hit = Found(match.ref, about(match.source), entry.role, text, entry.at, cursor)
    hit.partial, hit.kind, hit.position = match.partial, entry.kind, entry.position
    if not match.ref:
        hit.mail = {entry.position: mail_in(entry.text)}
        hit.before = _neighbours(index, match, -1, around, hit.mail)
        hit.after = _neighbours(index, match, 1, around, hit.mail)
    return hit


def _neighbours(index: Index, match: Match, side: int, number: int, mail: dict[int, list[int]]) -> list[Passage]:
    """Gives the entries before or after a match. The one that a match owes its place to is always among them.

    The messages that they delivered are added to `mail`.
    """
    is_helper = side == match.helper
    if not (number or is_helper):
        return []
    comparison, order = ("<", "DESC") if side < 0 else (">", "ASC")
    sql = NEIGHBOURS.format(most=20_000 if is_helper else NEIGHBOUR + 1, side=comparison, order=order)
    kind = "subagent" if match.entry.kind == "subagent" else "text"
    passages = []
    for role, text, at, position in index.rows(sql, match.source.id, match.entry.position, kind, number or 1):
        start = terms.densest(text, match.wanted) if is_helper and match.wanted else 0
        mail[position] = mail_in(text)
        passages.append(Passage(role, terms.excerpt(text, start, NEIGHBOUR), at, position=position))
    return passages[::side]
