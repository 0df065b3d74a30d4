"""What a query means. Any text is valid: in an exact hit, each word and each "quoted phrase" occurs, once folded.

The indexes only narrow down the candidates. `Query.matches` alone decides what is an exact hit.
"""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import re2

from agent_bridge.model.errors import BadInput, BadRegex, TooLarge
from agent_bridge.search import words
from agent_bridge.search.words import fold

MAX_QUERY = 2000
MAX_TERMS = 32
MOST_OCCURRENCES = 12
FOLDED_AT_ONCE = 1000

_QUOTES = '"\u201c\u201d\u201e\u201f\u00ab\u00bb\uff02'
# Chinese and Japanese brackets need no space beside them.
_TERM = re.compile(
    rf"(?<!\S)[{_QUOTES}]([^{_QUOTES}]*)[{_QUOTES}](?!\w)|[\u300c\u300e]([^\u300d\u300f]*)[\u300d\u300f]"
    r"|[^\s\u300c\u300e]+|\S"
)
# One piece of a regular expression, with the repetition that follows it.
_PIECE = re.compile(
    r"(\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\\d+|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|.)([*?]|\{.*?\})?", re.S
)


class Query:
    def __init__(self, text: str, regex: bool = False) -> None:
        if len(text) > MAX_QUERY:
            raise TooLarge(f"The query has {len(text)} characters.", f"Keep it within {MAX_QUERY}.")
        if not fold(text).strip():
            raise BadInput("The query is empty.", "Give a word to look for.")
        self.is_regex = regex
        self.phrases: list[str] = []  # folded
        self.loose: list[str] = []  # the other words, as they were typed
        if regex:
            self._regex, self._finds = _compile(text)
            self.terms = _required(text)
        else:
            self._read(text)
        self._checks = {term: _check(term) for term in self.terms}

    def _read(self, text: str) -> None:
        for term in _TERM.finditer(text):
            if term.lastindex:
                self.phrases.append(fold(term[term.lastindex]).strip())
            else:
                self.loose.append(term[0])
        self.phrases = list(filter(None, self.phrases))
        # Punctuation that ends a word belongs to the question, and need not be in the answer.
        bare = [fold(word.lstrip("\u00bf\u00a1")).rstrip(",.;:?!").strip() for word in self.loose]
        # These are the folded strings that an exact hit holds.
        self.terms = list(dict.fromkeys(filter(None, self.phrases + bare))) or [fold(text).strip()]

    def matches(self, text: str) -> bool:
        if self.is_regex:
            return self.matches_bytes(text.encode())
        folded = fold(text)
        return all(check(folded) for check in self._checks.values())

    def matches_bytes(self, data: bytes) -> bool:
        if not self.is_regex:
            return self.matches(data.decode())
        if not data.isascii():
            data = unicodedata.normalize("NFC", data.decode()).encode()
        return bool(self._finds(data))

    def has_phrases(self, text: str) -> bool:
        folded = fold(text) if self.phrases else ""
        return all(self._checks[phrase](folded) for phrase in self.phrases)

    @cached_property
    def only_word(self) -> str:
        """The query's one term, if that is a single word as the index has them. Every text with it is an exact hit."""
        is_one = not self.is_regex and len(self.terms) == 1 and words.split(self.terms[0]) == self.terms
        return self.terms[0] if is_one else ""

    def pieces(self) -> list[str]:
        """Gives the folded strings without white space that every exact hit holds."""
        return [piece for term in self.terms for piece in term.split()]

    def start(self, text: str) -> int:
        """Says where the passage of a text that matches best begins."""
        if self.is_regex:
            found = self._regex.search(data := text.encode())
            return len(data[: found.start()].decode(errors="ignore")) if found else 0
        return densest(text, {term: (term, len(term)) for term in self.terms})


def all_of(terms: list[str]) -> str:
    """Gives an FTS5 query for texts that hold each term as whole words. It is empty if no term has a word."""
    phrases = [" ".join(split) for term in terms if (split := words.split(term))]
    return " ".join([f'"{phrase}"' for phrase in phrases[:MAX_TERMS]])


def any_of(terms: list[str]) -> str:
    """Gives an FTS5 query for texts that hold one of these words or phrases, which are already in indexed form."""
    return "(" + " OR ".join([f'"{term}"' for term in terms]) + ")"


def densest(text: str, wanted: Mapping[str, tuple[object, float]], span: int = 200) -> int:
    """Says where the stretch of a text begins that holds the most of what is wanted.

    `wanted` gives each folded string what it stands for and its weight. Strings that stand for one thing count once.
    """
    folded = fold(text)
    if len(wanted) == 1 and " " not in (only := next(iter(wanted))):
        start = max(folded.find(only), 0)
    else:
        start = _densest(folded, wanted, span)
    return start if len(folded) == len(text) else _unfolded(text, start)


def _densest(folded: str, wanted: Mapping[str, tuple[object, float]], span: int) -> int:
    found = []
    for string, (meaning, weight) in wanted.items():
        if " " in string:
            places = [each.start() for each, _ in zip(_pattern(string).finditer(folded), range(3), strict=False)]
        else:
            places = [folded.find(string)]
            while places[-1] >= 0 and len(places) < MOST_OCCURRENCES:
                places.append(folded.find(string, places[-1] + len(string)))
        found += [(place, meaning, weight) for place in places if place >= 0]
    found.sort(key=lambda each: each[0])
    best, start = 0.0, 0
    for number, (place, _, _) in enumerate(found):
        weights = {}
        for other, meaning, weight in found[number:]:
            if other > place + span:
                break
            weights[meaning] = weight
        if sum(weights.values()) > best:
            best, start = sum(weights.values()), place
    return start


def excerpt(text: str, start: int, most: int) -> str:
    """Gives about `most` characters of a text, from a little before `start`."""
    if len(text) <= most:
        return text
    begin = max(0, min(start - most // 4, len(text) - most))
    before, after = "…" if begin else "", "…" if begin + most < len(text) else ""
    return before + text[begin : begin + most] + after


def _unfolded(text: str, folded_at: int) -> int:
    """Says about where a place in the folded text lies in the text itself. Folding changes some letters' length."""
    at = 0
    for step in FOLDED_AT_ONCE, 20:
        while at + step < len(text) and (length := len(fold(text[at : at + step]))) <= folded_at:
            at, folded_at = at + step, folded_at - length
    return at + folded_at


def _pattern(phrase: str) -> re.Pattern[str]:
    return re.compile(r"\s+".join(map(re.escape, phrase.split())))


def _check(term: str) -> Callable[[str], Any]:
    return _pattern(term).search if len(term.split()) > 1 else lambda text: term in text


def _compile(pattern: str) -> tuple[Any, Callable[[bytes], object]]:
    """Gives the expression, and a quicker function that only says whether it matches."""
    options = re2.Options()
    options.case_sensitive = options.log_errors = False
    try:
        re2.compile(pattern.encode(), options)
        compiled = re2.compile(f"(?m){pattern}".encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        hint = "The syntax is RE2's, which has no lookaround or backreferences. For plain text, leave out `regex`."
        raise BadRegex(f"That is not a valid regular expression: {reason}.", hint) from None
    quick = re2.Set.SearchSet(options)
    try:
        quick.Add(f"(?m){pattern}".encode())
        quick.Compile()
    except re2.error:
        return compiled, compiled.search  # It is too large for the quicker engine.
    return compiled, quick.Match


def _required(pattern: str) -> list[str]:
    """Runs of plain characters that every match holds. Leaving one out costs only time, so in doubt it is left out."""
    if r"\Q" in pattern or re.search(r"\(\?[\w-]*\)[*?+{]", pattern):
        return []
    runs, depth = [""], 0
    for piece, repetition in _PIECE.findall(pattern):
        depth += (piece == "(") - (piece == ")")
        if (piece == "|" and not depth) or not set(repetition) <= set("*?{,}0123456789"):
            return []
        if not depth and not repetition and (piece.isalnum() or piece in "_-/:=@ "):
            runs[-1] += piece
        else:
            runs.append("")
    return [fold(run) for run in runs if len(run) >= 3]
