"""What every kind of search shares: which sources it covers, and what a match is."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from operator import attrgetter

from agent_bridge.clients.records import from_bridge
from agent_bridge.model.transcript import END, Entry
from agent_bridge.search.index import ENTRY_BITS, Index, Source, in_project
from agent_bridge.search.protocol import Search

ENTRY = """
SELECT position, role, text, at, kind, origin, ref,
    EXISTS (SELECT 1 FROM entries AS copy WHERE copy.origin = entries.origin AND copy.source != entries.source)
FROM entries JOIN texts USING (id) WHERE id = ?"""
COPIES = "SELECT source FROM entries WHERE origin = ? AND source != ?"


@dataclass(slots=True)
class Match:
    key: int  # the same for each copy of an entry, so that it is shown once
    source: Source
    entry: Entry
    ref: str = ""  # of a note
    partial: bool = False
    # Of a partial match: each folded string that counts, with what it stands for and its weight.
    wanted: Mapping[str, tuple[object, float]] | None = None
    helper: int = 0  # for an entry that only its neighbour's words speak for: -1 if that is before it, 1 if after


# One way to find matches, such as by whole words. It gives them source by source, the most recent first.
Groups = Iterator[tuple[Source, Iterator[Match]]]


class Scope:
    def __init__(self, index: Index, ask: Search) -> None:
        self.index, self.ask = index, ask
        self.until = ask.until or END
        self.only: set[int] | None = None  # with `file`: the sources that touched it
        self._found: set[int] = set()  # what one way has found, the next need not load again
        self._in_project = in_project(ask.project)

    @property
    def is_narrow(self) -> bool:
        return bool(self.ask.project or self.ask.client or self.ask.sessions or self.ask.file)

    def covers(self, source: Source | None) -> bool:
        ask = self.ask
        if not source or source.excluded or source.active < ask.since or not self._in_project(source):
            return False
        if ask.sessions and source.session not in ask.sessions and source.parent not in ask.sessions:
            return False
        if ask.client not in ("", source.client) or (ask.without and source.session == ask.without):
            return False
        return self.only is None or source.id in self.only

    def sources(self) -> Iterator[Source]:
        """Yields the sources in scope, the most recently active first."""
        return filter(self.covers, self._by_activity)

    @cached_property
    def _by_activity(self) -> list[Source]:
        return sorted(self.index.sources.values(), key=attrgetter("active"))[::-1]

    def grouped(self, ids: list[int], check: Callable[[str], bool]) -> Groups:
        """Turns candidates, given as ids in falling order, into matches."""
        by_source: dict[int, list[int]] = {}
        for number in ids:
            if number not in self._found:
                by_source.setdefault(number >> ENTRY_BITS, []).append(number)
        sources = [each for number in by_source if (each := self.index.sources.get(number)) and self.covers(each)]
        for source in sorted(sources, key=attrgetter("active"), reverse=True):
            yield source, self.matches(source, iter(by_source[source.id]), check)

    def matches(self, source: Source, ids: Iterator[int], check: Callable[[str], bool]) -> Iterator[Match]:
        for number in ids:
            if match := self.match(source, number, check):
                self._found.add(number)
                yield match

    def match(self, source: Source, number: int, check: Callable[[str], bool]) -> Match | None:
        """Loads an entry, and gives it if it is still there, is in scope and passes the check."""
        if number in self._found:
            return None
        for position, role, text, at, kind, origin, ref, has_copies in self.index.rows(ENTRY, number):
            if not self.ask.since <= at < self.until or not check(text):
                return None
            # Mail is found in the store, once, and not again in each transcript that it entered.
            if role == "peer" and not ref and not self.ask.sessions and from_bridge(text):
                return None
            if has_copies and self._has_better_copy(source, origin):
                return None
            return Match(number, source, Entry(position, role, text, at, kind), ref or "")
        return None

    def _has_better_copy(self, source: Source, origin: int) -> bool:
        """Of forks, the first that was indexed has the hit. Of copies of one session, the one last used has it."""
        for (number,) in self.index.rows(COPIES, origin, source.id):
            other = self.index.sources[number]
            if other.session == source.session and other.active != source.active:
                is_better = other.active > source.active
            else:
                is_better = other.id < source.id
            if is_better and self.covers(other):
                return True
        return False

    def ids(self, sql: str, *values: object) -> list[int]:
        """Runs a query for `rowid`s. One string of them comes out of SQLite faster than a row for each."""
        listed = self.index.rows(f"SELECT group_concat(rowid) FROM ({sql})", *values)[0][0]
        return list(map(int, listed.split(","))) if listed else []
