"""What the transcript readers share: listing files cheaply, and reading JSON lines in bounded memory."""

import json
import os
import re
import sys
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from functools import partial
from itertools import chain
from typing import Any, BinaryIO, Protocol

import msgspec

from agent_bridge.model.text import MARK
from agent_bridge.model.transcript import SLOTS, Bookmark, Change, Entry, Rewritten, Said, Stamp

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

Record = dict[str, Any]
File = BinaryIO | zstd.ZstdFile

# A record longer than LONG has each string cut at MAX_STRING, and is given up if it still exceeds MAX_RECORD.
LONG = 4 << 20
MAX_STRING = 1 << 20
MAX_RECORD = 24 << 20
SEALED_BYTES = 256
# Longer than the coarsest clock that a file system stamps folders with.
SETTLED_NS = 3 * 10**9

_STRING_BODY = re.compile(rb'(?:[^"\\]++|\\.)*+', re.DOTALL)
_WHOLE_ESCAPES = re.compile(rb"(?:[^\\]++|\\u[0-9a-fA-F]{4}|\\[^u])*+")
_WRAPPED_MARK = re.compile(r"\s*(?:<[^<>]{1,300}>\s*)*" + re.escape(MARK.removesuffix("]")))
_decode = msgspec.json.Decoder(Record).decode
# For each folder: when it last changed, its files, its folders, and those of the files that are links.
_listings: dict[str, tuple[int, list[str], list[str], list[str]]] = {}


class Observer(Protocol):
    """It is told of each folder and single file just before a reader looks at it."""

    def folder(self, path: str) -> None: ...

    def file(self, path: str) -> None: ...


_observer: ContextVar[Observer | None] = ContextVar("observer", default=None)


@contextmanager
def observed(observer: Observer | None) -> Iterator[None]:
    token = _observer.set(observer)
    try:
        yield
    finally:
        _observer.reset(token)


def stamps(folder: str, part: str, endings: tuple[str, ...], depth: int) -> dict[str, Stamp]:
    """The files with that part and ending in their path, down to `depth` folders below."""
    found = {}
    level = [folder]
    for _ in range(depth + 1):
        listed = [listing(each) for each in level]
        level = [inner for _, folders in listed for inner in folders]
        for files, _ in listed:
            for path in files:
                if part in path and path.endswith(endings):
                    try:
                        status = os.stat(path)
                    except OSError:
                        continue
                    found[path] = Stamp(status.st_mtime_ns, status.st_size)
    return found


def listing(folder: str) -> tuple[list[str], list[str]]:
    """The paths of a folder's files and of its folders. It is listed again only once it has changed."""
    if observer := _observer.get():
        observer.folder(folder)
    try:
        changed = os.stat(folder).st_ctime_ns
        known = _listings.get(folder)
        if not known or known[0] != changed:
            # A name that is not valid text could not be stored, and no client writes one.
            entries = [entry for entry in os.scandir(folder) if entry.name.isprintable()]
            known = _listings[folder] = (
                changed if time.time_ns() - changed > SETTLED_NS else 0,
                [entry.path for entry in entries if entry.is_file()],
                [entry.path for entry in entries if entry.is_dir()],
                [entry.path for entry in entries if entry.is_symlink() and entry.is_file()],
            )
    except OSError:
        return [], []
    if observer:
        for link in known[3]:
            observer.file(link)
    return known[1], known[2]


def stamp(path: str) -> Stamp | None:
    if observer := _observer.get():
        observer.file(path)
    try:
        status = os.stat(path)
    except OSError:
        return None
    return Stamp(status.st_mtime_ns, status.st_size)


def lines(
    path: str, mark: Bookmark, bulk: re.Pattern[bytes] | None = None, *, base: int = 0, stop: int | None = None
) -> Iterator[tuple[int, Record]]:
    """Each record after the mark with its offset, leaving a half-written last line for later.

    A line whose head matches `bulk` is not decoded: it is counted under the name of the group that matched, and
    comes as an empty record. The file's first byte has offset `base`. With `stop`, only that much of it is read.
    """
    with _open(path) as file:
        status = os.stat(path)
        start = max(mark.offset - base, 0)
        if mark.seal and stop is None:
            _check_seal(file, mark.seal, start, status)
        else:
            file.seek(start)
        mark.offset = base + start
        while (stop is None or mark.offset - base < stop) and (line := file.readline(LONG)):
            size, last = len(line), line
            if size == LONG and not line.endswith(b"\n"):
                line, size, last = _long_line(file, line)
            ended = last.endswith(b"\n")
            record: Record | None = {}
            if ended and bulk and (skipped := bulk.search(line, 0, 400)):
                mark.facts.count(skipped.lastgroup)
            elif not line.isspace() and (record := decode(line)) is None:
                if not ended and line.lstrip(b"\xef\xbb\xbf \t").startswith(b"{") and b"}\r{" not in line:
                    return
                mark.facts.damaged += 1
            offset = mark.offset
            mark.offset += size
            if stop is None:
                tail = last[-SEALED_BYTES:]
                mark.seal = (status.st_size, status.st_mtime_ns, len(tail), zlib.crc32(tail))
            yield offset, record or {}


def document(path: str) -> Record | None:
    """A file that is one JSON object."""
    with open(path, "rb") as file:
        if os.stat(path).st_size <= LONG:
            return decode(file.read())
        return decode(_shrink(iter(partial(file.read, LONG), b"")))


def decode(data: bytes) -> Record | None:
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        pass
    # Clients written in JavaScript cut strings in the middle of a surrogate pair, which msgspec refuses.
    try:
        value = json.loads(data.decode("utf-8-sig", "replace"))
        return _decode(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except (ValueError, RecursionError):
        return None


@contextmanager
def _open(path: str) -> Iterator[File]:
    try:
        with zstd.ZstdFile(path) if path.endswith(".zst") else open(path, "rb", buffering=1 << 16) as file:
            yield file
    except (zstd.ZstdError, EOFError) as error:
        raise OSError(str(error)) from error


def _check_seal(file: File, seal: tuple[int, ...], start: int, status: os.stat_result) -> None:
    size, modified, length, checksum = seal
    if start < length or (status.st_size == size and status.st_mtime_ns != modified):
        raise Rewritten
    file.seek(start - length)
    if zlib.crc32(file.read(length)) != checksum:
        raise Rewritten


def _long_line(file: File, head: bytes) -> tuple[bytes, int, bytes]:
    """The line made short, its true length, and its last piece."""
    size, last = len(head), head

    def rest() -> Iterator[bytes]:
        nonlocal size, last
        while not last.endswith(b"\n") and (piece := file.readline(LONG)):
            size, last = size + len(piece), piece
            yield piece

    pieces = chain([head], rest())
    short = _shrink(pieces)
    for _ in pieces:
        pass
    return short, size, last


def _shrink(pieces: Iterable[bytes]) -> bytes:
    """The same JSON with its long strings cut, without ever holding the whole of it."""
    kept = bytearray()
    opened = -1  # where in `kept` the current string began
    carry = b""
    for piece in pieces:
        piece, carry, at = carry + piece, b"", 0
        while at < len(piece) and len(kept) <= MAX_RECORD:
            if opened < 0:
                quote = piece.find(b'"', at)
                end = quote + 1 or len(piece)
                kept += piece[at:end]
                opened, at = len(kept) if quote >= 0 else -1, end
                continue
            end = _match_end(_STRING_BODY, piece, at)
            kept += piece[at : min(end, at + MAX_STRING - (len(kept) - opened))]
            if piece[end : end + 1] != b'"':
                carry = piece[end:]
                break
            if len(kept) - opened == MAX_STRING:
                body = kept[opened : _match_end(_WHOLE_ESCAPES, kept, opened)]
                kept[opened:] = body.decode(errors="ignore").encode() + b" [cut]"
            kept += b'"'
            opened, at = -1, end + 1
    return bytes(kept) if len(kept) <= MAX_RECORD else b"{"


def _match_end(pattern: re.Pattern[bytes], data: bytes | bytearray, start: int) -> int:
    match = pattern.match(data, start)
    return match.end() if match else start


def seconds(timestamp: object) -> float:
    """An ISO time or a count of milliseconds as seconds, and anything else as 0."""
    try:
        at = datetime.fromisoformat(timestamp).timestamp() if isinstance(timestamp, str) else number(timestamp) / 1000
    except (ValueError, OverflowError, OSError):
        return 0.0
    return at if 0 < at < 1e11 else 0.0


def number(value: object) -> int:
    return value if type(value) is int and 0 <= value < 1 << 46 else 0


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def items(value: object) -> list[Record]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def texts(content: object) -> list[str]:
    """The text of content that is a string, a block, or a list of either. Images and the like are left out."""
    match content:
        case str(text) | {"text": str(text)}:
            return [text]
        case list():
            return [text for block in content if not isinstance(block, list) for text in texts(block)]
    return []


def entries(said: list[Said], position: int, at: float, origin: str = "", final: bool | None = None) -> list[Change]:
    """Gives what one record holds its positions, from the record's own on. What has no text is left out."""
    return [
        Entry(position + slot, role, text, at, kind, origin, final, files)
        for slot, (role, kind, text, files) in enumerate(said[:SLOTS])
        if text
    ]


def answered(answers: object) -> Said:
    """What the human answered in a dialog. Clients keep the answers as texts in lists and objects of any depth."""
    found, left = [], [answers]
    while left:
        value = left.pop()
        if isinstance(value, str):
            found.append(value)
        elif isinstance(value, dict | list):
            left += reversed(value.values() if isinstance(value, dict) else value)
    return Said("user", "text", "\n".join(filter(None, found)))


def from_bridge(text: str) -> bool:
    """Whether the bridge put this into the session, bare or inside the client's tags."""
    return _WRAPPED_MARK.match(text) is not None
