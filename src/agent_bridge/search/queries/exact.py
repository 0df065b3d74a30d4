"""Finds the texts that hold every word of a query: first as whole words, and then inside longer ones."""

from collections.abc import Callable, Iterator
from itertools import chain

from agent_bridge.search import signatures, words
from agent_bridge.search.index import ENTRY_BITS, Source
from agent_bridge.search.queries.scope import Groups, Scope
from agent_bridge.search.terms import Query, all_of, any_of

# A word in more than `COMMON` texts is looked up session by session, until the page is full. If that meets many
# sessions without it, its texts are listed after all, unless there are over `MOST_LISTED`.
COMMON, MOST_LISTED, MOST_MISSES = 100, 4000, 12
FEW_WORDS, MANY_WORDS = 40, 3000
MOST_PIECES = 4
MATCHING = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rowid DESC"
MATCHING_FEW = f"{MATCHING} LIMIT ?"
MATCHING_IN = "SELECT rowid FROM words WHERE words MATCH ? AND rowid BETWEEN ? AND ? ORDER BY rowid DESC"
TEXTS = "SELECT id, CAST(text AS BLOB) FROM texts WHERE id BETWEEN ? AND ? ORDER BY id DESC"


def whole_words(scope: Scope, query: Query) -> Groups:
    if not query.is_regex and (expression := all_of(query.terms)):
        yield from matching(scope, expression, query.matches)


def matching(scope: Scope, expression: str, check: Callable[[str], bool]) -> Groups:
    """Finds the texts that fit an FTS5 query and pass the check."""
    ids = scope.ids(MATCHING_FEW, expression, COMMON)
    if len(ids) < COMMON:
        yield from scope.grouped(ids, check)
        return
    seen, misses = set(), 0
    for source in scope.sources():
        seen.add(source.id)
        own = (number for (number,) in scope.index.db.execute(MATCHING_IN, (expression, *source.ids)))
        if first := next(own, None):
            yield source, scope.matches(source, chain([first], own), check)
            continue
        yield source, iter(())
        misses += 1
        if misses == MOST_MISSES and len(ids := scope.ids(MATCHING_FEW, expression, MOST_LISTED)) < MOST_LISTED:
            yield from scope.grouped([number for number in ids if number >> ENTRY_BITS not in seen], check)
            return


def inside_words(scope: Scope, query: Query) -> Groups:
    """Finds the exact matches that `whole_words` does not find, and maybe some that it does."""
    expression = _narrowing(scope, query)
    if expression is None:
        for source in scope.sources():
            yield source, scope.matches(source, _scan(scope, source, query), query.matches)
        return
    ids = set(scope.ids(MATCHING, expression) if expression else ())
    ids.update(_long_texts(scope, query))
    yield from scope.grouped(sorted(ids, reverse=True), query.matches)


def _long_texts(scope: Scope, query: Query) -> Iterator[int]:
    """Yields the texts that may match in the part whose words are not indexed."""
    probes = None
    for number, signature in scope.index.db.execute("SELECT id, signature FROM long_texts"):
        probes = probes or signatures.probes(query.pieces())
        if signatures.admits(signature, probes):
            yield number


def _narrowing(scope: Scope, query: Query) -> str | None:
    """Gives an FTS5 query that every match fits. It is empty if no indexed word fits, and None if it cannot narrow."""
    unspaced = [run for term in query.terms for run in words.UNSPACED.findall(term) if run.isalpha()]
    clauses = [all_of(unspaced)] if unspaced else []
    distinct = {piece for term in query.terms for piece in words.split(term) if not words.UNSPACED.match(piece)}
    pieces = sorted(distinct, key=lambda piece: (-len(piece), piece))
    for most in FEW_WORDS, MANY_WORDS:
        for piece in pieces[: 2 * MOST_PIECES]:
            found = scope.index.vocabulary.containing(piece, most)
            if found and query.only_word in found:
                found.remove(query.only_word)
            if found == []:
                return ""
            if found:
                clauses.append(any_of(found))
            if len(clauses) == MOST_PIECES or (clauses and most == MANY_WORDS):
                break
        if clauses:
            return " AND ".join(f"({clause})" for clause in clauses)
    return None


def _scan(scope: Scope, source: Source, query: Query) -> Iterator[int]:
    matches = query.matches_bytes
    for number, data in scope.index.db.execute(TEXTS, source.ids):
        if matches(data):
            yield number
