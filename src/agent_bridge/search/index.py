"""The index file. It holds nothing that cannot be read again, so one that is damaged or out of date is deleted.

All text goes in through `add`, which masks it. Entries and the bookmark that they were read up to commit together.
Words are indexed at once. Trigrams, for substrings, follow when there is time, as does erasing removed text.
"""

import os
import zlib
from collections.abc import Callable, Iterable
from hashlib import blake2b
from pathlib import Path
from typing import Any

import apsw
from msgspec import Struct, msgpack

from agent_bridge.model.transcript import Bookmark, Entry, Stamp, folder_digest
from agent_bridge.search.masking import mask
from agent_bridge.search.terms import as_grams, as_words
from agent_bridge.version import VERSION

SCHEMA = """
CREATE TABLE sources (id INTEGER PRIMARY KEY, source BLOB NOT NULL, mark BLOB) STRICT;
-- Apart from the texts, so that filtering thousands of candidates reads few pages.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, source INTEGER NOT NULL, position INTEGER NOT NULL, role TEXT NOT NULL, kind TEXT NOT NULL,
    at REAL NOT NULL, origin INTEGER, final INTEGER, ref TEXT, UNIQUE (source, position)
) STRICT;
CREATE INDEX copies ON entries (origin) WHERE origin IS NOT NULL;
CREATE INDEX notes ON entries (ref) WHERE ref IS NOT NULL;
CREATE TABLE texts (id INTEGER PRIMARY KEY, text TEXT NOT NULL) STRICT;
CREATE TABLE removed (id INTEGER PRIMARY KEY) STRICT;
CREATE TABLE counters (name TEXT PRIMARY KEY, value INTEGER NOT NULL) STRICT;
CREATE VIRTUAL TABLE words USING fts5 (text, content='', columnsize=0, tokenize='unicode61 remove_diacritics 0');
CREATE VIRTUAL TABLE grams USING fts5 (
    text, content='', columnsize=0, detail=none, tokenize='trigram case_sensitive 1'
);
INSERT INTO words (words, rank) VALUES ('hashsize', 16000000), ('secure-delete', 1), ('automerge', 8);
INSERT INTO grams (grams, rank) VALUES ('hashsize', 16000000);
"""
PRAGMAS = """
PRAGMA page_size = 16384; PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = ON; PRAGMA cache_size = -24000; PRAGMA temp_store = MEMORY; PRAGMA wal_autocheckpoint = 2000;
"""
CHORE_CHARACTERS = 200_000


class Source(Struct):
    """A transcript, or the notes of one author."""

    id: int
    address: str
    client: str
    session: str = ""
    parent: str = ""
    folder: str = ""
    projects: list[str] = []
    title: str = ""
    is_notes: bool = False
    excluded: bool = False
    # Of the transcript when it was last read to its end.
    stamp: Stamp | None = None
    problem: str = ""
    skipped: int = 0  # records
    active: float = 0
    # Bounds on its entries' ids and positions.
    first_id: int = 0
    last_id: int = 0
    last_position: int = -1


def in_project(project: str) -> Callable[[Source], bool]:
    """Nothing stands for every project. Mail that touches no project, such as the human's own, belongs to each."""
    names = {project, folder_digest(project)}
    return lambda each: not project or not names.isdisjoint(each.projects) or (each.is_notes and not each.projects)


class Outdated(Exception):
    """The file was made by another version, under other exclusions, or has been cut short."""


def delete(path: Path) -> None:
    for ending in ("-wal", "-shm", ""):
        Path(f"{path}{ending}").unlink(missing_ok=True)


class Index:
    def __init__(self, path: Path, exclude: list[str]) -> None:
        self.path = path
        self.db = apsw.Connection(str(path))
        try:
            # The indexer of a daemon that has just handed over may still hold the file.
            self.db.set_busy_timeout(5000)
            self.db.execute(PRAGMAS).fetchall()
            edition = zlib.crc32(f"{SCHEMA}{VERSION}{sorted(exclude)}".encode()) >> 1 | 1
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
        self._addresses = {source.address: source for source in self.sources.values()}
        self._last_source = max(self.sources, default=0)
        self._size = self._file()
        self._unerased = True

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
            self._last_source += 1
            self._addresses[address] = self.sources[self._last_source] = Source(self._last_source, address, client)
        return self._addresses[address]

    def mark(self, source: Source) -> Bookmark | None:
        data = self.db.execute("SELECT mark FROM sources WHERE id = ?", (source.id,)).get
        return msgpack.decode(data, type=Bookmark) if data else None

    def save(self, source: Source, mark: Bookmark | None = None) -> None:
        """Has to follow `add` before the commit."""
        self.count("entries", self.counters.get("entries", 0))
        self.rows(
            "REPLACE INTO sources VALUES (?, ?, ?)", source.id, msgpack.encode(source), mark and msgpack.encode(mark)
        )

    def count(self, name: str, value: int) -> None:
        self.counters[name] = value
        self.rows("REPLACE INTO counters VALUES (?, ?)", name, value)

    def add(self, source: Source, entries: Iterable[tuple[Entry, str | None]]) -> None:
        """Entries, each with its reference if it is a note, at positions that are free."""
        rows, texts = [], []
        number = self.counters.get("entries", 0)
        for entry, ref in entries:
            number += 1
            text = mask(entry.text)
            copy = f"{entry.origin} {entry.role} {text[:200]}".encode()
            origin = int.from_bytes(blake2b(copy, digest_size=7).digest()) if entry.origin else None
            rows.append((number, source.id, entry.position, entry.role, entry.kind, entry.at, origin, entry.final, ref))
            texts.append((number, text))
        if not rows:
            return
        self.db.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        self.db.executemany("INSERT INTO texts VALUES (?, ?)", texts)
        self.db.executemany("INSERT INTO words (rowid, text) VALUES (?, ?)", ((at, as_words(t)) for at, t in texts))
        self.counters["entries"] = number
        source.first_id, source.last_id = source.first_id or rows[0][0], number
        source.active = max(source.active, *(row[5] for row in rows))

    def cut(self, source: Source, start: int, end: int) -> None:
        span = "source = ? AND position >= ? AND position < ?"
        self._remove(self.rows(f"SELECT id FROM entries WHERE {span}", source.id, start, end))

    def cut_note(self, ref: str) -> None:
        self._remove(self.rows("SELECT id FROM entries WHERE ref = ?", ref))

    def _remove(self, gone: list[tuple[int]]) -> None:
        # Row by row: a statement that writes several would make FTS5 flush what it has gathered.
        self.db.executemany("DELETE FROM entries WHERE id = ?", gone)
        self.db.executemany("INSERT INTO removed VALUES (?)", gone)
        self._unerased |= bool(gone)

    def forget(self, source: Source) -> None:
        self.cut(source, 0, source.last_position + 1)
        self.rows("DELETE FROM sources WHERE id = ?", source.id)
        del self.sources[source.id], self._addresses[source.address]

    @property
    def grams_through(self) -> int:
        return self.counters.get("grams", 0)

    @property
    def has_chores(self) -> bool:
        return self._unerased or self.grams_through < self.counters.get("entries", 0)

    def chore(self) -> bool:
        """A few milliseconds of the work that can wait. Says whether the last removed text has just been erased."""
        if self._unerased:
            batch = self._some("SELECT id, text FROM removed JOIN texts USING (id) LIMIT 20")
            for number, text in batch:
                self.rows("INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", number, as_words(text))
                if number <= self.grams_through:
                    self.rows("INSERT INTO grams (grams, rowid, text) VALUES ('delete', ?, ?)", number, as_grams(text))
            for table in ("texts", "removed"):
                self.db.executemany(f"DELETE FROM {table} WHERE id = ?", [row[:1] for row in batch])
            self._unerased = bool(batch)
            return not batch
        batch = self._some(f"SELECT id, text FROM texts WHERE id > {self.grams_through} ORDER BY id LIMIT 20")
        self.db.executemany("INSERT INTO grams (rowid, text) VALUES (?, ?)", ((at, as_grams(t)) for at, t in batch))
        self.count("grams", batch[-1][0] if batch else self.counters["entries"])
        return False

    def _some(self, sql: str) -> list[Any]:
        batch, size = [], 0
        cursor = self.db.execute(sql)
        for row in cursor:
            batch.append(row)
            if (size := size + len(row[1])) > CHORE_CHARACTERS:
                break
        cursor.close(True)
        return batch

    def empty_log(self) -> None:
        """The log still holds the pages that erased text was on."""
        self.db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
