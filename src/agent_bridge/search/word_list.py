"""Finds the words that contain a string, at a cost that hardly grows with the number of words.

The words are kept a line each, and the lines are divided into sections. For each hash of a run of three bytes, a row of
bits says which sections have such a run. Only the sections that have all of a string's runs are looked through.
"""

from collections.abc import Iterator

import numpy

from agent_bridge.search.signatures import MULTIPLIER

RUN = 3
SECTION = 1024  # bytes
ROW_BITS = 12
# Only so many bytes of a string are looked up. A section's runs reach that far into the next section.
HEAD = 16
SECTIONS_AT_ONCE = 64


class WordList:
    def __init__(self, lines: bytes) -> None:
        self._lines = bytearray(b"\n%b\n" % lines)
        self._covered = len(self._lines)  # what is appended later is in no section
        self._rows = _rows(self._lines)

    @property
    def appended(self) -> int:
        """How many bytes have been added, which every search has to look through."""
        return len(self._lines) - self._covered

    def extend(self, words: set[bytes]) -> None:
        self._lines += b"\n".join(words) + b"\n"

    def containing(self, piece: bytes) -> Iterator[bytearray]:
        """Yields the words that contain `piece`. One may come more than once."""
        lines = self._lines
        for start, end in self._stretches(piece):
            while (at := lines.find(piece, start, end + len(piece))) >= 0:
                start = lines.find(b"\n", at)
                yield lines[lines.rfind(b"\n", 0, at) + 1 : start]

    def _stretches(self, piece: bytes) -> Iterator[tuple[int, int]]:
        """Yields the start and the end of each stretch in which `piece` may begin."""
        if len(piece) < RUN:
            yield 0, len(self._lines)
            return
        sections = -1
        for at in range(min(len(piece), HEAD) - RUN + 1):
            run = int.from_bytes(piece[at : at + RUN], "little")
            sections &= self._rows[(run * MULTIPLIER & 0xFFFFFFFF) >> 32 - ROW_BITS]
        bits, number = f"{sections:b}"[::-1], -1
        while (number := bits.find("1", number + 1)) >= 0:
            yield number * SECTION, (number + 1) * SECTION
        yield self._covered, len(self._lines)


def _rows(lines: bytearray) -> list[int]:
    step = SECTIONS_AT_ONCE * SECTION
    columns = numpy.arange(SECTIONS_AT_ONCE)[:, None]
    blocks = []
    for start in range(0, len(lines), step):
        data = lines[start : start + step + HEAD + RUN].ljust(step + HEAD + RUN)
        runs = numpy.ndarray((SECTIONS_AT_ONCE, SECTION + HEAD), "<u4", data, 0, (SECTION, 1)) & 0xFFFFFF
        flags = numpy.zeros((1 << ROW_BITS, SECTIONS_AT_ONCE), bool)
        flags[runs * numpy.uint32(MULTIPLIER) >> 32 - ROW_BITS, columns] = True
        blocks.append(numpy.packbits(flags, axis=1, bitorder="little"))
    return [int.from_bytes(row.tobytes(), "little") for row in numpy.hstack(blocks)]
