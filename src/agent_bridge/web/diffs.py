"""Unified diffs as numbered lines, a piece at a time, and the diff of two texts."""

import difflib
import re
from collections.abc import Iterable, Iterator
from itertools import groupby, islice, pairwise, takewhile
from operator import eq
from typing import Literal, NamedTuple

from msgspec import Struct

PIECE = 500  # lines of the diff of two texts
WIDEST = 2_000  # characters. A longer line of such a diff takes several rows, so that a piece stays small.
CONTEXT = 3
MOST_COMPARED = 30_000  # lines. Comparing takes quadratic time at worst, so more are shown as replaced wholesale.
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")

Kind = Literal["hunk", "added", "removed", "same", "note"]

_KINDS: dict[str, Kind] = {"+": "added", "-": "removed"}
_NOTES = ("new file", "deleted file", "old mode", "new mode")  # what is worth showing of the header


class Line(Struct):
    kind: Kind
    text: str
    number: int = 0  # in the new text, or in the old one for a removed line
    changed: tuple[int, int] = (0, 0)  # the stretch that differs from the line that it replaces, or is replaced by


class Piece(Struct):
    lines: list[Line]
    rest: dict[str, object]  # what to ask the next piece with. It is empty after the last


class Place(NamedTuple):
    """Where in a patch one piece has ended."""

    old: int  # the numbers of the next lines
    new: int
    sign: str  # that of a line which the piece has cut


def parse(patch: str, place: Place | None = None) -> tuple[list[Line], Place]:
    """Read a piece of one file's patch, which starts at `place` unless it is the first."""
    old, new, sign = place or Place(0, 0, "")
    lines, in_header = [], not place
    *rows, unfinished = (sign + patch).split("\n")
    for at, row in enumerate([*rows, unfinished] if unfinished else rows):
        if hunk := _HUNK.match(row):
            old, new, in_header = int(hunk[1]), int(hunk[2]), False
            lines.append(Line("hunk", row))
        elif row.startswith("\\") or (in_header and row.startswith(_NOTES)):
            lines.append(Line("note", row.removeprefix("\\ ")))
        elif not in_header and not (in_header := row.startswith("diff --git")):  # a file that has become a link has two
            kind = _KINDS.get(row[:1], "same")
            lines.append(Line(kind, row[1:], old if kind == "removed" else new))
            if at < len(rows):
                old, new = old + (kind != "added"), new + (kind != "removed")
    return _with_changes(lines), Place(old, new, unfinished[:1])


def compare(before: str, after: str) -> Iterator[Line]:
    """Give the lines of the diff of two texts."""
    old, new = (text.replace("\r\n", "\n").split("\n") for text in (before, after))
    # Most edits touch a small part, so only what lies between the common start and the common end is compared.
    start = max(_in_common(old, new) - CONTEXT, 0)
    end = max(_in_common(old[start:][::-1], new[start:][::-1]) - CONTEXT, 0)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if len(old) + len(new) > MOST_COMPARED:
        groups = iter([[("replace", 0, len(old), 0, len(new))]])
    else:
        groups = iter(difflib.SequenceMatcher(None, old, new).get_grouped_opcodes(CONTEXT))
    for group in groups:
        yield Line("hunk", f"From line {start + group[0][3] + 1}")
        for tag, old_from, old_to, new_from, new_to in group:
            if tag != "equal":
                yield from (Line("removed", old[at], start + at + 1) for at in range(old_from, old_to))
            kind: Kind = "same" if tag == "equal" else "added"
            yield from (Line(kind, new[at], start + at + 1) for at in range(new_from, new_to))


def _in_common(one: Iterable[str], other: Iterable[str]) -> int:
    """Count the items with which both begin."""
    return sum(1 for _ in takewhile(bool, map(eq, one, other)))


def piece(lines: Iterable[Line], skip: int) -> Piece:
    """Take a piece of the diff of two texts."""
    rows = (
        Line(line.kind, line.text[start : start + WIDEST], line.number)
        for line in lines
        for start in range(0, len(line.text) or 1, WIDEST)
    )
    found = list(islice(rows, skip, skip + PIECE + 1))
    return Piece(_with_changes(found[:PIECE]), {"skip": skip + PIECE} if len(found) > PIECE else {})


def _with_changes(lines: list[Line]) -> list[Line]:
    """Where as many lines are added as removed, mark what differs in each pair."""
    runs = [list(run) for _, run in groupby(lines, key=lambda line: line.kind)]
    for removed, added in pairwise(runs):
        if (removed[0].kind, added[0].kind) == ("removed", "added") and len(removed) == len(added):
            for pair in zip(removed, added, strict=True):
                _point_out_change(*pair)
    return lines


def _point_out_change(old: Line, new: Line) -> None:
    one, other = old.text, new.text
    start = _in_common(one, other)
    end = _in_common(one[start:][::-1], other[start:][::-1])
    if 4 * (start + end) > max(len(one), len(other)):  # lines that have little in common are simply different
        old.changed, new.changed = (start, len(one) - end), (start, len(other) - end)
