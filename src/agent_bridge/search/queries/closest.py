"""Ranks the texts that hold only some of a question's words, or hold them in other forms.

The score is BM25's: a word counts by its rarity, and for less in a long text. A word in a nearby turn or in the
session's title counts as a fraction of one in the turn itself, because an answer seldom repeats the question.
A turn gets further credit if it was written at the time that the question names, or by the person that it names.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy
from numpy.typing import NDArray

from agent_bridge.model.times import DAY
from agent_bridge.search import words
from agent_bridge.search.index import ENTRY_BITS
from agent_bridge.search.queries import dates, exact
from agent_bridge.search.queries.meaning import Concept, as_typed, names
from agent_bridge.search.queries.scope import Groups, Match, Scope
from agent_bridge.search.terms import Query, all_of, any_of

Ids = NDArray[numpy.int64]
Scores = NDArray[numpy.float64]

SATURATION = 1.2
LENGTH_EFFECT = 0.4
# What a word counts for in a turn that is so many places later, or earlier.
NEIGHBOURS = {-4: 0.04, -3: 0.07, -2: 0.18, -1: 0.35, 1: 0.25, 2: 0.15, 3: 0.06, 4: 0.04}
TITLE = 0.15
ALIKE = 0.4
# What a word loses of its weight if every session has it, as with the name of someone who is greeted each time.
EVERYWHERE, LEAST_SESSIONS = 0.5, 5
# A name is a speaker's if it opens this many turns, as in `Ana: ...`, and half of those that hold it.
SPEAKER, LEAST_SPOKEN = 0.8, 10
# A time counts by its rarity, like a word. People tell of things afterwards, so the days that follow count in part.
DATE, DAYS_AFTER = 0.6, {1: 1.0, 7: 0.5}
DATE_SAMPLE = 500  # texts, from which that rarity is judged
# Of a common word only the newest texts are listed: this many, or this share of the index if that is more.
LEAST_LISTED, SHARE_LISTED = 4000, 1 / 40
QUESTION_END = 100  # characters
LEAST_POOL = 150
OTHER_SESSIONS = 20
TIMES = "SELECT ifnull(at, 0) FROM json_each(?) LEFT JOIN entries ON entries.id = value"
SIZES = "SELECT entries.id, size FROM json_each(?) CROSS JOIN entries ON entries.id = value"


@dataclass
class Holders:
    """The texts that hold one concept."""

    concept: Concept
    ids: Ids  # in rising order
    alike: Ids
    count: float  # estimated, if `ids` are only the newest
    is_whole: bool
    weight: float = 0


def with_all_parts(scope: Scope, query: Query, concepts: list[Concept], alike: bool) -> Groups:
    """Finds the texts that hold some form of every concept. They need no score, so the recent ones come first."""

    def inexact(forms: list[str]) -> list[str]:
        return [form for form in forms if not query.only_word or query.only_word not in form]

    forms = [inexact(each.forms + each.alike if alike else each.forms) for each in concepts]
    if not forms or not all(forms) or (alike and not any(inexact(each.alike) for each in concepts)):
        return
    wanted = {form: (number, 1.0) for number, each in enumerate(forms) for form in each}

    def marked(matches: Iterator[Match]) -> Iterator[Match]:
        for match in matches:
            match.partial, match.wanted = True, wanted
            yield match

    for source, matches in exact.matching(scope, " AND ".join(map(any_of, forms)), bool):
        yield source, marked(matches)


def ranked(scope: Scope, query: Query, concepts: list[Concept], needed: int) -> Iterator[Match]:
    """Yields the closest texts, best first. At least `needed` come if there are so many."""
    postings = _Postings(scope, all_of(query.phrases))
    found = postings.of(concepts) if concepts else []
    if not found:
        return
    circumstances = _Circumstances(scope, query, postings, found)
    pool = _pool(scope, found, circumstances, max(LEAST_POOL, 2 * needed))
    ids, scores, held = _scores(scope, found, pool)
    scores += circumstances.credit(ids)
    wanted = {
        as_typed(form): (number, each.weight)
        for number, each in enumerate(found)
        for form in each.concept.forms + each.concept.alike
    }
    held_by = dict(zip(ids.tolist(), held.tolist(), strict=True))
    for number in ids[numpy.lexsort((-ids, -scores))].tolist():
        source, helper = scope.index.sources[number >> ENTRY_BITS], 0
        if not held_by[number]:
            helper = 1 if held_by.get(number + 1, 0) > max(1, held_by.get(number - 1, 0)) else -1
            if source.is_notes or len(concepts) < 3 or not (count := held_by.get(number + helper, 0)):
                continue
            if not _speaks_for_neighbour(scope, query, number + helper, has_several=count > 1):
                continue
        if match := scope.match(source, number, query.has_phrases):
            match.partial, match.wanted, match.helper = True, wanted, helper
            yield match


def _speaks_for_neighbour(scope: Scope, query: Query, number: int, has_several: bool) -> bool:
    """Whether a turn with none of the words is a hit because of this one, which must not be an exact hit itself.

    It is if this one has several of the words, or asks something with one of them.
    """

    def check(text: str) -> bool:
        return (has_several or "?" in text[-QUESTION_END:]) and not query.matches(text)

    return bool(scope.match(scope.index.sources[number >> ENTRY_BITS], number, check))


class _Postings:
    """Lists the texts in scope that hold each concept."""

    def __init__(self, scope: Scope, phrases: str) -> None:
        self._scope = scope
        self._phrases = f" AND ({phrases})" if phrases else ""
        self._sources = list(scope.sources() if scope.is_narrow else scope.index.sources.values())
        self._total = sum([source.added for source in self._sources])
        self._most = max(LEAST_LISTED, int(self._total * SHARE_LISTED))
        self._sql = "SELECT words.rowid AS rowid FROM words"
        conditions = ["words MATCH ?"]
        if scope.ask.since or scope.ask.until:
            self._sql += " CROSS JOIN entries ON entries.id = words.rowid"
            conditions.append(f"at >= {float(scope.ask.since)} AND at < {float(scope.until)}")
        if scope.is_narrow and self._sources:
            numbers = [source.id for source in self._sources]
            conditions.append(f"words.rowid BETWEEN {min(numbers) << ENTRY_BITS} AND {max(numbers) + 1 << ENTRY_BITS}")
            conditions.append(f"words.rowid >> {ENTRY_BITS} IN ({','.join(map(str, numbers))})")
        self._sql += f" WHERE {' AND '.join(conditions)}"

    def of(self, concepts: list[Concept]) -> list[Holders]:
        found = [self._holders(concept) for concept in concepts] if self._total else []
        # A word that no text has may still be in a title.
        absent = [each for each in found if not each.count]
        found.sort(key=lambda each: each.count)
        for each in found:
            count = min(max(each.count, 1), self._total)
            each.weight = _rarity(count, self._total)
            if len(self._sources) >= LEAST_SESSIONS:
                sessions = numpy.count_nonzero(numpy.diff(each.ids >> ENTRY_BITS, prepend=0))
                each.weight *= 1 - EVERYWHERE * min(1, sessions / len(self._sources)) ** 2
        found = found[len(absent) :]
        if not found:
            return []
        if not found[0].is_whole:
            found[0].ids, found[0].is_whole = self._list(any_of(found[0].concept.forms), 10 * self._most), True
        # An older text with one of the rare words should get credit for its common words too.
        rare: list[str] = []
        listed = 0.0
        for each in found:
            listed += each.count
            if not rare or listed <= self._most:
                rare += each.concept.forms
        for each in found:
            if not each.is_whole and each.count < self._total / 3:
                beside_rare = self._list(f"{any_of(each.concept.forms)} AND {any_of(rare)}", self._most)
                each.ids = numpy.union1d(each.ids, beside_rare)
        return found + absent

    def opened_by(self, word: str) -> Ids:
        """Lists the texts that begin with a word."""
        return self._list(f'^"{word}"', self._most)

    def _holders(self, concept: Concept) -> Holders:
        ids = self._list(any_of(concept.forms), self._most)
        if len(ids) < self._most:
            alike = self._list(any_of(concept.alike), self._most // 4) if concept.alike else ids[:0]
            alike = numpy.setdiff1d(alike, ids, assume_unique=True)
            return Holders(concept, ids, alike, len(ids) + ALIKE * len(alike), is_whole=True)
        return Holders(concept, ids, ids[:0], self._estimate(concept, ids), is_whole=False)

    def _estimate(self, concept: Concept, newest: Ids) -> float:
        """Says about how many texts hold a concept. The oldest are sampled, since a word may be common only of late."""
        sample = self._most // 8 + 1
        sql = f"{self._sql} ORDER BY words.rowid LIMIT 1 OFFSET ?"
        reached = self._scope.index.rows(sql, any_of(concept.forms) + self._phrases, sample - 1)[0][0]
        first, last = self._spans.T
        sampled, unlisted = ((numpy.minimum(last, end) - first).clip(min=0).sum() for end in (reached, newest[0] - 1))
        return len(newest) + float(unlisted * sample / max(sampled, sample))

    @cached_property
    def _spans(self) -> Ids:
        return numpy.array([source.ids for source in self._sources], numpy.int64)

    def _list(self, expression: str, most: int) -> Ids:
        sql = f"SELECT group_concat(rowid) FROM ({self._sql} ORDER BY words.rowid DESC LIMIT ?)"
        listed = self._scope.index.rows(sql, expression + self._phrases, most)[0][0]
        return numpy.fromstring(listed or "", numpy.int64, sep=",")[::-1]


class _Circumstances:
    """Gives texts credit for who said them and when, as far as the question names that."""

    def __init__(self, scope: Scope, query: Query, postings: _Postings, found: list[Holders]) -> None:
        self._index = scope.index
        self._spans = dates.spans(" ".join(query.loose), datetime.now())
        self._date_weight = 0.0
        self._spoken: list[Ids] = []
        named = names(query)
        for each in found:
            if each.concept.word in named and len(each.ids) >= LEAST_SPOKEN:
                opened = postings.opened_by(each.concept.word)
                if len(opened) >= max(LEAST_SPOKEN, len(each.ids) / 2):
                    self._spoken.append(opened)
        if self._spans:
            holders = numpy.concatenate([each.ids for each in found])
            sample = holders[:: len(holders) // DATE_SAMPLE + 1]
            self._date_weight = DATE * _rarity(self._nearness(sample).sum(), len(sample))

    def credit(self, ids: Ids) -> Scores:
        credit = numpy.zeros(len(ids))
        for opened in self._spoken:
            credit += SPEAKER * _has(opened, ids)
        if self._spans:
            credit += self._date_weight * self._nearness(ids)
        return credit

    def _nearness(self, ids: Ids) -> Scores:
        times = numpy.array([at for (at,) in self._index.rows(TIMES, json.dumps(ids.tolist()))])
        nearness = numpy.zeros(len(times))
        for start, end in self._spans:
            for days, share in DAYS_AFTER.items():
                nearness = numpy.maximum(nearness, share * ((start <= times) & (times < end + days * DAY)))
        return nearness


def _rarity(count: float, total: int) -> float:
    return math.log(1 + (total - count + 0.5) / (count + 0.5))


def _pool(scope: Scope, found: list[Holders], circumstances: _Circumstances, size: int) -> Ids:
    """Picks the texts that are worth a full score, by a rough one."""
    listed = [(each.ids, each.weight) for each in found] + [(each.alike, each.weight * ALIKE) for each in found]
    ids, places = numpy.unique(numpy.concatenate([ids for ids, _ in listed]), return_inverse=True)
    own = numpy.bincount(places, numpy.concatenate([numpy.full(len(ids), weight) for ids, weight in listed]))
    adjacent = numpy.diff(ids) == 1
    # The full score gives a word that occurs once this part of its weight, and the rough one all of it.
    rough = own + circumstances.credit(ids) * (1 + SATURATION)
    rough[1:] += NEIGHBOURS[-1] * own[:-1] * adjacent
    rough[:-1] += NEIGHBOURS[1] * own[1:] * adjacent
    covered: dict[int, bool] = {}
    pool: list[int] = []
    others = 0
    for number in ids[numpy.argsort(rough, kind="stable")[::-1]].tolist():
        source = number >> ENTRY_BITS
        is_new = source not in covered
        if is_new:
            covered[source] = scope.covers(scope.index.sources.get(source))
        # The best text of some other sessions comes too, so that one session cannot fill the pool.
        if covered[source] and (len(pool) < size or is_new):
            pool.append(number)
            others += is_new
        if len(pool) >= size and others >= OTHER_SESSIONS:
            break
    return numpy.array(pool, numpy.int64)


def _scores(scope: Scope, found: list[Holders], pool: Ids) -> tuple[Ids, Scores, Ids]:
    """Scores the pool and the turns next to it. Gives their ids, their scores, and how many concepts each holds."""
    ids = numpy.unique(pool[:, None] + numpy.array([-1, 0, 1]))
    ids = ids[numpy.isin(ids >> ENTRY_BITS, pool >> ENTRY_BITS)]
    offsets = numpy.array([0, *NEIGHBOURS])
    around, places = numpy.unique(ids[:, None] + offsets, return_inverse=True)
    places = places.reshape(len(ids), len(offsets))
    presence = numpy.array([_has(each.ids, around) + ALIKE * _has(each.alike, around) for each in found])
    sizes = dict(scope.index.rows(SIZES, json.dumps(around[presence.any(axis=0)].tolist())))
    if not sizes:
        return ids[:0], numpy.zeros(0), ids[:0]
    # A text that has been removed, but not yet erased, has no size and counts for nothing.
    lengths = numpy.array([sizes.get(number, math.inf) for number in around.tolist()])
    frequency = presence / (1 - LENGTH_EFFECT + LENGTH_EFFECT * lengths / numpy.median(list(sizes.values())))
    numbers, of_source = numpy.unique(ids >> ENTRY_BITS, return_inverse=True)
    sources = [scope.index.sources[number] for number in numbers.tolist()]
    # Mail and documents are stored by author, so the note before one has nothing to do with it.
    is_talk = numpy.array([not source.is_notes for source in sources])[of_source]
    stems = scope.index.vocabulary.stems
    titles = [f" {' '.join(stems(words.as_indexed(source.title).decode()))} " for source in sources]
    in_title = numpy.array([[f" {each.concept.stem} " in title for title in titles] for each in found])
    counted = frequency[:, places[:, 0]] + TITLE * in_title[:, of_source]
    counted += is_talk * (frequency[:, places[:, 1:]] @ numpy.array(list(NEIGHBOURS.values())))
    scores = numpy.array([each.weight for each in found]) @ (counted / (counted + SATURATION))
    return ids, scores, numpy.count_nonzero(frequency[:, places[:, 0]], axis=0)


def _has(ids: Ids, wanted: Ids) -> Scores:
    if not len(ids):
        return numpy.zeros(len(wanted))
    found: Scores = (ids[numpy.searchsorted(ids, wanted).clip(max=len(ids) - 1)] == wanted).astype(float)
    return found
