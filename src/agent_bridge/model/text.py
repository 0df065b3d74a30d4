"""How words from users and agents are cut, quoted and kept from acting on a terminal."""

import json
import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

MARK = "[agent-bridge]"
WITHDRAWN = "(withdrawn)"
FORGOTTEN = "(forgotten)"  # stands in the place of a text that the human has erased
MAX_TEXT = 16 * 1024 * 1024
PIECE = 32_000  # characters of a long text that are worked on in one turn of the event loop
PREVIEW = 4_000
PAGE = 24_000  # characters in one result: clients cut or spill from about 40,000

# C0 and C1 controls but for tab and newline, and the marks that reverse the direction of text.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

Passage = tuple[int, int]  # its id in the store, and its length


class Kept(Struct, frozen=True):
    """A text of any length, in the form in which a row holds it. `store/texts.py` reads and writes the passages."""

    start: str
    rest: str = ""  # JSON: the passages that follow

    @classmethod
    def of(cls, start: str, passages: list[Passage]) -> "Kept":
        return cls(start, json.dumps(passages) if passages else "")

    @property
    def passages(self) -> list[Passage]:
        return [(id, length) for id, length in json.loads(self.rest)] if self.rest else []

    def first(self, length: int) -> "Kept":
        """Return so many characters of it. The last passage may then hold more than its listed length."""
        passages, room = [], length - len(self.start)
        for id, size in self.passages:
            if room > 0:
                passages.append((id, min(size, room)))
            room -= size
        return Kept.of(self.start[:length], passages)

    def __len__(self) -> int:
        return len(self.start) + sum(length for _, length in self.passages)


class Staged(Struct, eq=False):
    """A caller's long text, whose passages are stored ahead of the call."""

    text: str
    passages: list[Passage] = []
    is_whole: bool = False
    is_used: bool = False


def printable(text: str) -> str:
    """Show control characters as escapes. Valid JSON stays valid and keeps its value."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def quote(text: str) -> str:
    """Frame another's words. Every line is marked, so no text can end the frame."""
    return "\n".join(f"> {line}" for line in text.splitlines() or [""])


def in_pieces(text: str) -> Iterator[str]:
    return (text[start : start + PIECE] for start in range(0, len(text), PIECE))


def quote_in_pieces(text: str) -> Iterator[str]:
    """Yield the same as `quote`, each piece from at most `PIECE` characters of the text."""
    yield "> "
    start, line_ended = 0, False
    while start < len(text):
        end = start + PIECE
        if text[end - 1 : end + 1] == "\r\n":
            end += 1
        lines = f"{text[start:end]}.".splitlines()  # the dot shows whether the piece ends with its line
        last = lines.pop().removesuffix(".")
        if line_ended:
            yield "\n> "
        line_ended = not last
        yield "\n> ".join(lines if line_ended else [*lines, last])
        start = end


def quoted_size(text: str) -> int:
    return len(text) + 2 * len(text.splitlines())


def one_line(text: str, most: int = 100) -> str:
    words = " ".join(text[: most * 4].split())
    return words if len(words) <= most and len(text) <= most * 4 else words[: most - 1] + "…"


def file_or_subject(words: str, most: int) -> str:
    """Fit a file's name or a commit's subject into a line of the bridge's. An agent chose it, so a phrase is quoted."""
    shown = one_line(words, most)
    return repr(shown) if " " in shown else shown


def joined(separator: str, *parts: object) -> str:
    """The parts that are not empty or false, so that one can be given as `condition and text`."""
    return separator.join([str(part) for part in parts if part])


def duration(seconds: float) -> str:
    """Say a length of time in one unit, rounded down."""
    minutes = int(seconds // 60)
    if minutes >= 48 * 60:
        return f"{minutes // (24 * 60)} d"
    if minutes == 60 or minutes >= 2 * 60:  # in between, whole hours would be wrong by up to a half
        return f"{minutes // 60} h"
    return f"{minutes} min" if minutes > 0 else f"{max(0, int(seconds))} s"


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listing(names: Sequence[str], most: int = 8) -> str:
    """Join names on one line, and count those that do not fit."""
    shown = ", ".join(one_line(name, 200) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
