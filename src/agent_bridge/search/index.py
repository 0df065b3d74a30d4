"""The index file. It holds nothing that cannot be read again, so one that is damaged or out of date is deleted.

The conversation goes in through `add`, which masks it. Of tool calls and their output only signatures and paths are
kept. Entries and the bookmark that they were read up to commit together. Removed text is erased when there is time.
"""

import os
import time
import zlib
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import Any

import apsw
from msgspec import Struct, msgpack

from agent_bridge.model.transcript import Bookmark, Entry, Stamp, folder_digest
from agent_bridge.search import signatures, words
from agent_bridge.search.masking import mask
from agent_bridge.search.vocabulary import Vocabulary
from agent_bridge.version import VERSION

SCHEMA = """
CREATE TABLE sources (id INTEGER PRIMARY KEY, source BLOB NOT NULL, mark BLOB) STRICT;
-- Apart from the texts, so that filtering thousands of candidates reads few pages.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, source INTEGER NOT NULL, position INTEGER NOT NULL, role TEXT NOT NULL, kind TEXT NOT NULL,
    at REAL NOT NULL, origin INTEGER, final INTEGER, ref TEXT, size INTEGER NOT NULL,
    UNIQUE (source, position)
) STRICT;
CREATE INDEX copies ON entries (origin) WHERE origin IS NOT NULL;
CREATE INDEX notes ON entries (ref) WHERE ref IS NOT NULL;
CREATE TABLE texts (id INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;
CREATE TABLE removed (id INTEGER PRIMARY KEY) STRICT;
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) STRICT;
CREATE VIRTUAL TABLE words USING fts5 (text, content='', columnsize=0, tokenize='ascii');
INSERT INTO words (words, rank)
VALUES ('hashsize', 16000000), ('secure-delete', 1), ('automerge', 16), ('crisismerge', 32);
CREATE TABLE vocabulary (word TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;
CREATE VIRTUAL TABLE indexed_words USING fts5vocab (words, row);
-- The texts of which `words` has only a part.
CREATE TABLE long_texts (id INTEGER PRIMARY KEY, signature BLOB NOT NULL) STRICT;
-- A run of tool calls and results. `positions` has those that no rewind has taken away.
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY, source INTEGER NOT NULL, last INTEGER NOT NULL, began REAL NOT NULL, ended REAL NOT NULL,
    positions BLOB NOT NULL, signature BLOB NOT NULL
) STRICT;
CREATE INDEX blocks_of ON blocks (source, last);
CREATE TABLE files (
    source INTEGER, position INTEGER, path TEXT, name TEXT NOT NULL, at REAL NOT NULL, changed INTEGER NOT NULL,
    PRIMARY KEY (source, position, path)
) STRICT, WITHOUT ROWID;
CREATE INDEX files_named ON files (name);
"""
PRAGMAS = """
PRAGMA page_size = 16384; PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON; PRAGMA cache_size = -24000; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 2000;
"""
# An entry's id is its source's id followed by this many bits that count the source's entries. So an id alone tells
# the session that a text is in, and which texts are next to it.
ENTRY_BITS = 24
# Erasing costs time for each distinct word, so of a longer text only so many further words are indexed.
LONG_TEXT = 60_000
FURTHER_TEXT = 1_000_000
FURTHER_WORDS = 6000
LONGEST_TRANSACTION = 3  # seconds
MERGE_PAGES = 100
# The word index is merged once it has grown by this many texts and by this share, which bounds the work per text.
MERGE_TEXTS, MERGE_SHARE = 2000, 0.1


class Source(Struct):
    """A transcript, or the notes of one author."""

    id: int
    address: str
    client: str
    session: str = ""
    parent: str = ""
    folder: str = ""
    projects: list[str] = []
    root: str = ""  # the top of its worktree, if that is known
    account: str = ""  # the client's data folder, unless it is the usual one
    title: str = ""
    is_notes: bool = False
    excluded: bool = False
    is_partly_forgotten: bool = False
    # Of the transcript when it was last read to its end.
    stamp: Stamp | None = None
    problem: str = ""
    skipped: int = 0  # records
    active: float = 0
    added: int = 0  # how many texts it has ever had
    has_tools: bool = False
    last_position: int = -1

    @property
    def ids(self) -> tuple[int, int]:
        """The lowest and the highest id that its entries can have."""
        return self.id << ENTRY_BITS, (self.id << ENTRY_BITS) + self.added


def in_project(project: str) -> Callable[[Source], bool]:
    """An empty path means all projects. Mail that touches no project, such as the human's own, belongs to each."""
    if not project:
        return lambda _: True
    names = {project, folder_digest(project)}
    return lambda each: not names.isdisjoint(each.projects) or (each.is_notes and not each.projects)


def fingerprint(source: Source, entry: Entry, text: str) -> int:
    """Gives a number that is the same for each copy of an entry, in a fork or in another account's folder."""
    origin = entry.origin or f"{source.session} {entry.position}"
    return int.from_bytes(blake2b(f"{origin} {entry.role} {text[:200]}".encode(), digest_size=7).digest())


def file_name(path: str) -> str:
    """Gives the last part of a path, which may have been written on another system."""
    return path.replace("\\", "/").rpartition("/")[2].lower()


def _indexed(text: str) -> bytes:
    head = words.as_indexed(text[:LONG_TEXT])
    if len(text) <= LONG_TEXT:
        return head
    known = set(head.split())
    distinct = dict.fromkeys(words.as_indexed(text[LONG_TEXT - 100 : FURTHER_TEXT]).split())
    return b" ".join([head, *[word for word in distinct if word not in known][:FURTHER_WORDS]])


class Outdated(Exception):
    """The file was made by another version, under other rules of what to leave out, or has been cut short."""


class Index:
    def __init__(self, path: Path, rules: object) -> None:
        self.path = path
        self.db = apsw.Connection(str(path))
        try:
            # The indexer of a daemon that has just handed over may still hold the file.
            self.db.set_busy_timeout(5000)
            self.db.execute(PRAGMAS).fetchall()
            edition = zlib.crc32(f"{SCHEMA}{VERSION}{rules}".encode()) >> 1 | 1
            if not self.db.execute("SELECT 1 FROM sqlite_schema").fetchone():
                self.db.execute(f"BEGIN; {SCHEMA} PRAGMA user_version = {edition}; COMMIT")
            if self.db.pragma("user_version") != edition:
                raise Outdated
            rows = self.db.execute("SELECT source FROM sources")
            self.sources = {each.id: each for (data,) in rows for each in [msgpack.decode(data, type=Source)]}
            self.counters: dict[str, int] = dict(self.rows("SELECT name, value FROM counters"))
        except BaseException:
            self.db.close()
            raise
        self.vocabulary = Vocabulary(self.db)
        self.problems = {source.id for source in self.sources.values() if source.problem}
        self._addresses = {source.address: source for source in self.sources.values()}
        self._size = self._file()
        self._began, self._stays_open = 0.0, False
        self.has_chores = True
        self._texts = sum([source.added for source in self.sources.values()])
        # As FTS5 takes it: a negative number starts a merge of all segments, and a positive one goes on with it.
        self.merge_step = 0

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Commits at the end, unless `keep_open` has been called. After an error the index has to be closed."""
        if not self.db.in_transaction:
            self.db.execute("BEGIN")
            self._began = time.monotonic()
        self._stays_open = False
        yield
        if not self._stays_open:
            self.vocabulary.store()
            self.db.execute("COMMIT")

    def keep_open(self) -> None:
        """Lets the next piece of work share this commit, since few large commits are much quicker than many small."""
        self._stays_open = time.monotonic() - self._began < LONGEST_TRANSACTION

    def rows(self, sql: str, *values: Any) -> list[Any]:
        return self.db.execute(sql, values).fetchall()

    def text(self, entry: int) -> str:
        text: str = self.db.execute("SELECT text FROM texts WHERE id = ?", (entry,)).get
        if text is None:
            raise Outdated
        return text

    def check(self) -> None:
        """SQLite would go on from its cache, and write into a file that another program has cut or replaced."""
        before, self._size = self._size, self._file()
        if self._size[0] != before[0] or self._size[1] < before[1]:
            raise Outdated

    def settle(self) -> None:
        self._size = self._file()

    def _file(self) -> tuple[int, int]:
        try:
            status = os.stat(self.path)
        except FileNotFoundError:
            raise Outdated from None
        return status.st_ino, status.st_size

    def source(self, address: str, client: str) -> Source:
        if address not in self._addresses:
            # A number is never used again, since the texts of a forgotten source stay until they are erased.
            self.count("sources", number := self.counters.get("sources", 0) + 1)
            self._addresses[address] = self.sources[number] = Source(number, address, client)
        return self._addresses[address]

    def find(self, address: str) -> Source | None:
        return self._addresses.get(address)

    def mark(self, source: Source) -> Bookmark | None:
        data = self.db.execute("SELECT mark FROM sources WHERE id = ?", (source.id,)).get
        return msgpack.decode(data, type=Bookmark) if data else None

    def save(self, source: Source, mark: Bookmark | None = None) -> None:
        """Has to follow `add` before the commit."""
        self.problems.discard(source.id)
        if source.problem:
            self.problems.add(source.id)
        self.rows(
            "REPLACE INTO sources VALUES (?, ?, ?)", source.id, msgpack.encode(source), mark and msgpack.encode(mark)
        )

    def count(self, name: str, value: int) -> None:
        self.counters[name] = value
        self.rows("REPLACE INTO counters VALUES (?, ?)", name, value)

    def add(self, source: Source, entries: Iterable[tuple[Entry, str | None]]) -> None:
        """Stores entries, each with its reference if it is a note, at positions that are free."""
        rows, texts, indexed = [], [], []
        for entry, ref in entries:
            source.added += 1
            source.active = max(source.active, entry.at)
            number, text = source.ids[1], mask(entry.text)
            origin = None if ref else fingerprint(source, entry, text)
            facts = entry.position, entry.role, entry.kind, entry.at, origin, entry.final, ref, len(text)
            rows.append((number, source.id, *facts))
            texts.append((number, text))
            indexed.append((number, _indexed(text)))
            self.vocabulary.note(indexed[-1][1])
            if len(text) > LONG_TEXT:
                self.rows("INSERT INTO long_texts VALUES (?, ?)", number, signatures.of(words.folded_bytes(text)))
        self._texts += len(rows)
        if rows:
            self.db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            self.db.executemany("INSERT INTO texts VALUES (?, ?)", texts)
            self.db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", indexed)

    def add_tools(self, source: Source, entries: list[Entry]) -> None:
        """Stores one block of tool calls and results."""
        source.has_tools = True
        signature = signatures.of(b"\n".join([words.folded_bytes(entry.text) for entry in entries]))
        positions, times = array("q", [entry.position for entry in entries]), [entry.at for entry in entries]
        row = source.id, max(positions), min(times), max(times), positions.tobytes(), signature
        self.rows("INSERT INTO blocks VALUES (NULL, ?, ?, ?, ?, ?, ?)", *row)
        source.active = max(source.active, *times)
        for entry in entries:
            for written, changed in entry.files.items() if entry.files else ():
                path = mask(os.path.normpath(os.path.join(source.folder, os.path.expanduser(written))))
                touch = source.id, entry.position, path, file_name(path), entry.at, changed
                self.rows("INSERT OR IGNORE INTO files VALUES (?, ?, ?, ?, ?, ?)", *touch)

    def cut(self, source: Source, start: int, end: int) -> None:
        span = "source = ? AND position >= ? AND position < ?"
        self._remove(self.rows(f"SELECT id FROM entries WHERE {span}", source.id, start, end))
        if not source.has_tools:
            return
        # Row by row, for the reason that `_remove` gives.
        touches = self.rows(f"SELECT source, position, path FROM files WHERE {span}", source.id, start, end)
        self.db.executemany("DELETE FROM files WHERE source = ? AND position = ? AND path = ?", touches)
        for block, data in self.rows(
            "SELECT id, positions FROM blocks WHERE source = ? AND last >= ?", source.id, start
        ):
            kept = array("q", [position for position in array("q", data) if not start <= position < end]).tobytes()
            if not kept:
                self.rows("DELETE FROM blocks WHERE id = ?", block)
            elif kept != data:
                self.rows("UPDATE blocks SET positions = ? WHERE id = ?", kept, block)

    def cut_note(self, ref: str) -> None:
        self._remove(self.rows("SELECT id FROM entries WHERE ref = ?", ref))

    def _remove(self, gone: list[tuple[int]]) -> None:
        # Row by row: a statement that writes several would make FTS5 flush what it has gathered.
        if gone:
            self.db.executemany("DELETE FROM entries WHERE id = ?", gone)
            self.db.executemany("DELETE FROM long_texts WHERE id = ?", gone)
            self.db.executemany("INSERT INTO removed VALUES (?)", gone)
            self.has_chores = True

    def forget(self, source: Source) -> None:
        self.cut(source, 0, source.last_position + 1)
        self.rows("DELETE FROM sources WHERE id = ?", source.id)
        self.problems.discard(source.id)
        self.has_chores = True
        del self.sources[source.id], self._addresses[source.address]

    def erase_next(self) -> None:
        """Erases one removed text from the file, or notes that none is left."""
        found = self.rows("SELECT id, text FROM removed CROSS JOIN texts USING (id) LIMIT 1")
        self.has_chores = bool(found)
        for number, text in found:
            indexed = _indexed(text)
            self.rows("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", number, indexed)
            self.vocabulary.drop_unused(indexed.split())
            self.rows("DELETE FROM texts WHERE id = ?", number)
            self.rows("DELETE FROM removed WHERE id = ?", number)

    def plan_merge(self) -> None:
        """Has the word index merged if it has grown much. FTS5 adds text in segments, and a query looks into each."""
        merged = self.counters.get("merged", 0)
        if not self.merge_step and self._texts - merged > max(MERGE_TEXTS, merged * MERGE_SHARE):
            self.merge_step = -MERGE_PAGES

    def merge_next(self) -> None:
        """Merges some pages of the word index, or notes that it is in one piece."""
        before = self.db.total_changes()
        self.rows("INSERT INTO words (words, rank) VALUES ('merge', ?)", self.merge_step)
        # The command itself counts as one change.
        self.merge_step = MERGE_PAGES if self.db.total_changes() - before > 1 else 0
        if not self.merge_step:
            self.count("merged", self._texts)

    def empty_log(self) -> None:
        """The log still holds the pages that erased text was on."""
        self.db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
