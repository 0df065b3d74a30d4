"""What a query means. Any text is valid: each word, and each "quoted phrase", has to occur, in any case.

The indexes only narrow down the candidates. `Query.matches` alone decides what is a hit.
"""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

import re2

from agent_bridge.model.errors import BadInput, BadRegex, TooLarge

MAX_QUERY = 2000
MAX_TERMS = 32
MAX_GRAMS = 12

# Scripts written without spaces. Each character is indexed as a word, so a run of them is found as a phrase.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003ffff"
_RUN = re.compile(f"[{_UNSPACED}]+")
_TERM = re.compile(r'(?<!\S)["“]([^"“”]*)["”](?![^\s,.;:?!])|\S+')
# One piece of a regular expression, with the repetition that follows it.
_PIECE = re.compile(
    r"(\\[pPx]\{[^}]*\}|\\[pP].|\\x..|\\\d+|\\.|\[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]])*\]|.)([*?]|\{.*?\})?", re.S
)


def fold(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text).casefold()


def as_words(text: str) -> str:
    """The text as the word index takes it."""
    return text if text.isascii() else _RUN.sub(lambda run: f" {' '.join(run[0])} ", fold(text))


def as_grams(text: str) -> str:
    return fold(text).replace("\0", " ")


class Query:
    def __init__(self, text: str, regex: bool = False) -> None:
        if len(text) > MAX_QUERY:
            raise TooLarge(f"The query has {len(text)} characters.", f"Keep it within {MAX_QUERY}.")
        if not text.strip():
            raise BadInput("The query is empty.", "Give a word to look for.")
        self._regex = _compile(text) if regex else None
        self._terms = _required(text) if regex else _terms(text)
        self._checks = [_check(term) for term in self._terms]
        self._first: re.Pattern[str] | None = None

    def matches(self, text: str) -> bool:
        if self._regex:
            return self._regex.search(unicodedata.normalize("NFC", text).encode()) is not None
        folded = fold(text)
        return all(check(folded) for check in self._checks)

    def words(self) -> str:
        """An FTS5 query for texts that hold each term as whole words, or nothing if that index cannot help."""
        if self._regex:
            return ""
        usable = [term for term in self._terms if any(map(str.isalnum, term))]
        return " ".join(_quoted(as_words(term)) for term in usable[:MAX_TERMS])

    def words_suffice(self) -> bool:
        """Whether no hit can be inside a longer word."""
        return not self._regex and all(_RUN.fullmatch(term) and term.isalpha() for term in self._terms)

    def grams(self) -> str:
        """An FTS5 query for texts that hold the terms' trigrams, or nothing if no term is long enough."""
        pieces = [piece for term in self._terms for piece in as_grams(term).split()]
        grams = list(dict.fromkeys(piece[at : at + 3] for piece in pieces for at in range(len(piece) - 2)))
        return " ".join(map(_quoted, grams[:: len(grams) // MAX_GRAMS + 1]))

    def excerpt(self, text: str, most: int) -> str:
        """At most about that much of a text that matches, around its first match."""
        if len(text) <= most:
            return text
        if self._regex:
            found = self._regex.search(data := text.encode())
            at = len(data[: found.start()].decode(errors="ignore")) if found else 0
        else:
            longest = max(self._terms, key=len)
            self._first = self._first or re.compile(r"\s+".join(map(re.escape, longest.split())))
            found = self._first.search(fold(text))
            at = _unfolded(text, found.start()) if found else 0
        start = max(0, min(at - most // 3, len(text) - most))
        return "…" * (start > 0) + text[start : start + most] + "…" * (start + most < len(text))


def _unfolded(text: str, folded_at: int) -> int:
    """Where a place in the folded text lies in the text itself: folding changes the length of a few letters."""
    return (
        folded_at if text.isascii() else bisect_left(range(len(text)), folded_at, key=lambda at: len(fold(text[:at])))
    )


def _terms(text: str) -> list[str]:
    # Punctuation that ends a word belongs to the question, and need not be in the answer.
    found = [term[1] if term[1] is not None else term[0].rstrip(",.;:?!") for term in _TERM.finditer(text)]
    return list(dict.fromkeys(fold(term).strip() for term in found if term.strip())) or [fold(text).strip()]


def _check(term: str) -> Callable[[str], Any]:
    pieces = term.split()
    if len(pieces) < 2:
        return lambda text: term in text
    return re.compile(r"\s+".join(map(re.escape, pieces))).search


def _quoted(term: str) -> str:
    return '"' + term.replace('"', '""').replace("\0", " ") + '"'


def _compile(pattern: str) -> Any:
    options = re2.Options()
    options.case_sensitive = options.log_errors = False
    try:
        re2.compile(pattern.encode(), options)
        return re2.compile(f"(?m){pattern}".encode(), options)
    except re2.error as error:
        reason = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else error
        hint = "The syntax is RE2's, which has no lookaround or backreferences. For plain text, leave out `regex`."
        raise BadRegex(f"That is not a valid regular expression: {reason}.", hint) from None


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
