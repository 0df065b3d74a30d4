"""Says whether a long text may contain a string, at about one bit for each byte of the text.

A signature has one bit set for every run of four bytes in the folded text. It holds none of the text itself. A string
with a run whose bit is clear cannot be in the text; otherwise the text has to be read to be sure.
"""

from collections.abc import Iterable

import numpy

RUN = 4
MULTIPLIER = 0x9E3779B1
LEAST_BYTES = 32
CHUNK = 1 << 16
MOST_PROBES = 48


def of(folded: bytes) -> bytes:
    bits = 8 * max(LEAST_BYTES, len(folded) // 8)
    flags = numpy.zeros(bits, bool)
    count = len(folded) - RUN + 1
    for start in range(0, count, CHUNK):
        runs = numpy.ndarray((min(CHUNK, count - start),), "<u4", folded, start, (1,))
        places = (runs * numpy.uint32(MULTIPLIER)).astype(numpy.int64)
        places *= bits
        places >>= 32
        flags[places] = True
    return numpy.packbits(flags, bitorder="little").tobytes()


def probes(strings: Iterable[str]) -> list[int]:
    """Gives the hashes of the runs in folded strings. A string that is shorter than a run has none."""
    runs = [data[at : at + RUN] for each in strings for data in [each.encode()] for at in range(len(data) - RUN + 1)]
    hashes = sorted({int.from_bytes(run, "little") * MULTIPLIER & 0xFFFFFFFF for run in runs})
    return hashes[:MOST_PROBES]


def admits(signature: bytes, hashes: list[int]) -> bool:
    bits = 8 * len(signature)
    for each in hashes:
        place = each * bits >> 32
        if not signature[place >> 3] >> (place & 7) & 1:
            return False
    return True
