"""Searches tool calls and their output. Signatures pick the blocks that may match, and those are read from the file."""

import math
from array import array
from collections.abc import Callable, Iterator
from contextlib import suppress

from agent_bridge.model.transcript import SLOTS, Bookmark, Entry, Facts, Rewritten
from agent_bridge.search import signatures
from agent_bridge.search.index import Source, fingerprint
from agent_bridge.search.library import READERS
from agent_bridge.search.masking import mask
from agent_bridge.search.queries.meaning import Concept, as_typed
from agent_bridge.search.queries.scope import Groups, Match, Scope
from agent_bridge.search.terms import Query
from agent_bridge.search.words import fold, shared_start

BLOCKS = "SELECT id, signature FROM blocks WHERE source = ? AND ended >= ? AND began < ? ORDER BY last DESC"
# For the closest matches: how many of the newest blocks are weighed, and how many of the best are read.
MOST_WEIGHED, MOST_READ = 30_000, 40
USUAL_LENGTH = 2000


def exact(scope: Scope, query: Query) -> Groups:
    probes = signatures.probes(query.pieces())

    def check(text: str) -> str:
        # Masking comes last, being slow, but an expression could tell by a match before it what a secret is.
        if query.is_regex or query.matches(text):
            return masked if query.matches(masked := mask(text)) else ""
        return ""

    def matches(source: Source) -> Iterator[Match]:
        blocks = [block for block, signature in _blocks(scope, source) if signatures.admits(signature, probes)]
        yield from _read(scope, source, blocks, check)

    for source in scope.sources():
        if source.has_tools:
            yield source, matches(source)


def closest(scope: Scope, query: Query, concepts: list[Concept]) -> Iterator[Match]:
    """Yields, best first, the calls and results that hold at least half of the concepts, and at least two."""
    stems = {_stem(concept) for concept in concepts}
    probes = {stem: hashes for stem in stems if (hashes := signatures.probes([stem]))}
    if len(stems) < 2 or not probes:
        return
    required = signatures.probes([piece for phrase in query.phrases for piece in phrase.split()])
    weighed: list[tuple[Source, int, list[str]]] = []
    for source in scope.sources():
        for block, signature in _blocks(scope, source) if len(weighed) < MOST_WEIGHED else ():
            if signatures.admits(signature, required):
                weighed.append((source, block, [stem for stem in probes if signatures.admits(signature, probes[stem])]))
    weights = dict.fromkeys(stems, 0.3)
    for stem in probes:
        weights[stem] += math.log((len(weighed) + 1) / (sum([stem in held for _, _, held in weighed]) + 1))
    weighed.sort(key=lambda each: -sum([weights[stem] for stem in each[2]]))
    best: dict[int, list[int]] = {}
    for source, block, held in weighed[:MOST_READ]:
        if held:
            best.setdefault(source.id, []).append(block)
    scored = []
    wanted = {stem: (stem, weight) for stem, weight in weights.items()}
    for number, blocks in best.items():
        for match in _read(scope, scope.index.sources[number], blocks, mask):
            folded = fold(match.entry.text)
            held = [stem for stem in stems if stem in folded]
            if len(held) >= max(2, len(stems) / 2) and query.has_phrases(match.entry.text):
                match.partial, match.wanted = True, wanted
                scored.append((sum([weights[stem] for stem in held]) / math.log(USUAL_LENGTH + len(folded)), match))
    yield from [match for _, match in sorted(scored, key=lambda each: -each[0])]


def _stem(concept: Concept) -> str:
    """Gives the beginning that a word's forms share."""
    word = as_typed(concept.word)
    shared = shared_start(word, as_typed(concept.stem))
    return shared if len(shared) >= signatures.RUN else word


def _blocks(scope: Scope, source: Source) -> Iterator[tuple[int, bytes]]:
    return scope.index.db.execute(BLOCKS, (source.id, scope.ask.since, scope.until))


def _read(scope: Scope, source: Source, blocks: list[int], check: Callable[[str], str]) -> Iterator[Match]:
    """Yields the entries of these blocks for which `check` gives a text, with that text. The latest come first."""
    if not blocks:
        return
    reader, mark = READERS[source.client], scope.index.mark(source) or Bookmark(Facts())
    left = list(reversed(blocks))
    while left:
        positions = _positions(scope, left.pop())
        start = reader.seek(mark, min(positions))
        if not start.offset and not start.memo:
            # This reader can only begin at the start, so one pass serves all of the blocks.
            while left:
                positions |= _positions(scope, left.pop())
        found: dict[int, Match] = {}
        # The file may be gone or replaced by now, and the next question will notice that.
        with suppress(OSError, Rewritten):
            for changes in reader.read(source.address, start):
                for entry in changes:
                    if isinstance(entry, Entry) and entry.position in positions and entry.kind in ("call", "result"):
                        positions.remove(entry.position)
                        if scope.ask.since <= entry.at < scope.until and (text := check(entry.text)):
                            entry.text = text
                            found[entry.position] = Match(-_key(source, entry), source, entry)
                if not positions:
                    break
        yield from [found[position] for position in sorted(found, reverse=True)]


def _key(source: Source, entry: Entry) -> int:
    return fingerprint(source, entry, f"{entry.at} {entry.position % SLOTS} {len(entry.text)} {entry.text[:200]}")


def _positions(scope: Scope, block: int) -> set[int]:
    return set(array("q", scope.index.rows("SELECT positions FROM blocks WHERE id = ?", block)[0][0]))
