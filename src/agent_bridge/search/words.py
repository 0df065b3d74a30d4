"""Turns text into the words that are indexed and looked up, so that what people type alike is treated alike.

Folding removes case, accents, character widths, and the differences between keyboards' quotes, dashes and digits.
It goes character by character, so a part of a text folds to a part of the folded text.
"""

import os
import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

# Scripts written without spaces. Each character is indexed as a word, so a run of them is found as a phrase.
UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7af\uf900-\ufaff"
    "\U00020000-\U0003ffff]+"
)
# Accents, Hebrew and Arabic vowel signs, and characters that cannot be seen.
_OPTIONAL = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
    "\u00ad\u200b-\u200f\u2060\ufe00-\ufe0f\ufeff]"
)
_ALIKE = {
    "'": "\u2018\u2019\u201a\u201b\u02bc\u2032",
    '"': "\u201c\u201d\u201e\u201f\u00ab\u00bb\u300c\u300d\u300e\u300f",
    "-": "\u2010\u2011\u2012\u2013\u2014\u2212",
    ".": "\u3002\u0964\u06d4",
    ",": "\u3001\u060c",
    ";": "\u061b",
    "?": "\u061f\u00bf",
    "!": "\u00a1",
    "i": "\u0131",
    "l": "\u0142",
    "o": "\u00f8",
    "d": "\u0111",
    "\u064a": "\u06cc\u0649",  # Persian and Arabic keyboards have different codes for yeh and kaf.
    "\u0643": "\u06a9",
}
_PLAIN = str.maketrans({variant: plain for plain, variants in _ALIKE.items() for variant in variants})
_ASCII = bytes(range(128))
# The same division into words as that of SQLite's `ascii` tokenizer.
_SPACED = bytes(byte if byte > 127 or bytes([byte]).isalnum() else ord(" ") for byte in range(256))
_CASES = bytes(ord("A" if bytes([byte]).isupper() else "a" if bytes([byte]).islower() else " ") for byte in range(256))
_PART = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+")
# With more kinds of character to replace than this, one pass over the text is quicker than a pass for each.
_MOST_PASSES = 20


def fold(text: str) -> str:
    return text.lower() if text.isascii() else folded_bytes(text).decode()


def folded_bytes(text: str) -> bytes:
    if not text.isascii():
        special = _beyond_ascii(text)
        if not unicodedata.is_normalized("NFKC", special):
            text = unicodedata.normalize("NFKC", text)
            special = _beyond_ascii(text)
        text = _substitute(text, special, _fold_character)
    return text.encode(errors="replace").lower()


def spaced(text: str) -> bytes:
    """Gives the folded text with only spaces between its words."""
    data = folded_bytes(text)
    if not data.isascii():
        folded = data.decode()
        special, runs = UNSPACED.subn("", _beyond_ascii(folded))
        folded = _substitute(folded, special, _space_character)
        data = (UNSPACED.sub(_space_run, folded) if runs else folded).encode()
    return data.translate(_SPACED)


def split(text: str) -> list[str]:
    return [word.decode() for word in spaced(text).split()]


def as_indexed(text: str) -> bytes:
    """Gives the words of a text, followed by the parts of its identifiers, such as `config` for `myConfigLoader`."""
    data = text.encode(errors="replace")
    cases = data.translate(_CASES)
    if b"aA" not in cases and b"AAa" not in cases:
        return spaced(text)
    mixed = [word for word in set(data.translate(_SPACED).split()) if not (word.islower() or word.istitle())]
    found = {part for word in mixed if not word.isupper() for part in _PART.findall(word.decode())}
    return b" ".join([spaced(text), " ".join(sorted(found)).lower().encode()])


def parts(text: str) -> list[str]:
    """Gives the words of a text, with each identifier split at its seams."""
    return split(re.sub(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", text))


def shared_start(one: str, other: str) -> str:
    return os.path.commonprefix([one, other])  # noqa: RUF071 (these are words, not paths)


def _beyond_ascii(text: str) -> str:
    return text.encode(errors="replace").translate(None, _ASCII).decode()


def _substitute(text: str, special: str, convert: Callable[[str], str]) -> str:
    table = {old: new for old in set(special) if (new := convert(old)) != old}
    if len(table) > _MOST_PASSES:
        return text.translate(str.maketrans(table))
    for old, new in table.items():
        text = text.replace(old, new)
    return text


@lru_cache(maxsize=1 << 15)
def _fold_character(character: str) -> str:
    if character.isdecimal():
        return str(unicodedata.decimal(character))
    if character.isalpha():
        character = unicodedata.normalize("NFKD", character.casefold()).casefold()
    return unicodedata.normalize("NFC", _OPTIONAL.sub("", character)).translate(_PLAIN)


@lru_cache(maxsize=1 << 15)
def _space_character(character: str) -> str:
    return character if unicodedata.category(character)[0] in "LMN" else " "


def _space_run(run: re.Match[str]) -> str:
    characters = run[0] if run[0].isalpha() else map(_space_character, run[0])
    return f" {' '.join(characters)} "
