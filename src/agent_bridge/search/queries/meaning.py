"""Reads a query as a plain question: which of its words carry meaning, and in which forms a text may have them."""

import re
from dataclasses import dataclass
from itertools import pairwise

from agent_bridge.search import words
from agent_bridge.search.queries import dates
from agent_bridge.search.terms import MAX_TERMS, Query
from agent_bridge.search.vocabulary import Vocabulary

MOST_NAMES = 4
STOP_WORDS = frozenset(
    """
    a about after again all also am an and any are as at be because been before being both but by can could d did didn
    do does doesn doing don during each ever for from had has have having he her here hers him his how i if in into is
    isn it its just ll m many may me might more most much my of on or other our over re s she should so some such t than
    that the their them then there these they this those to too us ve very was wasn we were what when where whether
    which while who whom whose why will with would you your
    """.split()  # noqa: SIM905
)
# These shape a question, though their words mean something elsewhere.
_FRAMES = re.compile(
    r"\b(?:(?:what|which) (?:kind|type|sort)s? of|how (?:long|often|many times)|according to|regarding|likely"
    r"|mention(?:s|ed)?)\b",
    re.IGNORECASE,
)
_RUNS = re.compile(f"({words.UNSPACED.pattern})")


@dataclass
class Concept:
    """One word of a question. The lists hold words and phrases as the index has them."""

    word: str
    stem: str
    forms: list[str]
    alike: list[str]  # these count for less


def concepts(vocabulary: Vocabulary, query: Query) -> list[Concept]:
    found: dict[str, Concept] = {}
    spaced = []
    question, day = dates.take_day(" ".join(query.loose))
    if day:
        found[day[0]] = Concept(day[0], day[0], day, [])
    # In a query of two words, each is meant.
    subject = _FRAMES.sub(" ", question) if len(query.loose) > 2 else question
    for typed in subject.split() or query.loose:
        for number, piece in enumerate(_RUNS.split(typed)):
            if number % 2:
                # Nothing shows where the words of this script end, so each pair of characters stands for one.
                characters = words.split(piece)
                for pair in [" ".join(pair) for pair in pairwise(characters)] or characters:
                    found[pair] = Concept(pair, pair, [pair], [])
            else:
                spaced += words.parts(piece)
    meaningful = [word for word in spaced if word not in STOP_WORDS]
    if not meaningful and not found and not query.phrases:
        meaningful = spaced
    by_word = {}
    for word in list(dict.fromkeys(meaningful))[:MAX_TERMS]:
        stem = vocabulary.stem(word)
        by_word[word] = found.setdefault(stem, Concept(word, stem, *vocabulary.forms(word, stem)))
    if len(query.loose) > 1:
        # What one person writes as `sign in`, another writes as `signin`.
        for first, second in pairwise(spaced):
            for word in by_word.keys() & {first, second}:
                by_word[word].forms.append(first + second)
    return list(found.values())[:MAX_TERMS]


def names(query: Query) -> list[str]:
    """Gives the words that were typed with a capital, in indexed form."""
    found = [word for typed in query.loose if typed[0].isupper() for word in words.split(typed)[:1]]
    return [word for word in dict.fromkeys(found) if word not in STOP_WORDS][:MOST_NAMES]


def is_one_name(query: Query) -> bool:
    """Whether the query is a single word or identifier. A close text then has all of its parts."""
    return len(query.loose) == 1 and not query.phrases and not words.UNSPACED.search(query.loose[0])


def as_typed(form: str) -> str:
    """Gives a form as it stands in a folded text."""
    return form.replace(" ", "")
