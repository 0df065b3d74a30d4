"""The file `usage.db`: one row for each request to a model, kept in step with the transcripts.

A request is stored under its key, so a repeat, a fork's copy or a file that has moved adds nothing. Rows stay when
a client deletes a transcript, since what was spent stays spent. Sums for each quarter of an hour make reports quick.
"""

import logging
import os
import zlib
from collections.abc import Callable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any, cast

import apsw
from msgspec import Struct, msgpack

from agent_bridge import clients
from agent_bridge.model.transcript import Bookmark, Facts, Rewritten, Stamp
from agent_bridge.model.usage import ModelRequest, UsageReader
from agent_bridge.search.usage import prices
from agent_bridge.system import repos

log = logging.getLogger(__name__)

READERS = cast(dict[str, UsageReader], clients.parts("usage"))
# Every time zone's days begin on a quarter of an hour.
QUARTER = 900
BATCH = 2000
MAX_MODEL_NAME = 100

TOKENS = ("input", "output", "cache_read", "cache_write")
_ADD_TO_SUMS = """
INSERT INTO sums VALUES (
    CAST({row}.at / {quarter} AS INTEGER), {row}.source, {row}.model, {sign}1, {sign}{row}.input, {sign}{row}.output,
    {sign}{row}.cache_read, {sign}{row}.cache_write, {sign}coalesce({row}.cost, 0), {sign}({row}.cost IS NULL)
) ON CONFLICT DO UPDATE SET
    requests = requests + excluded.requests, input = input + excluded.input, output = output + excluded.output,
    cache_read = cache_read + excluded.cache_read, cache_write = cache_write + excluded.cache_write,
    cost = cost + excluded.cost, unpriced = unpriced + excluded.unpriced;"""
_ADD_NEW = _ADD_TO_SUMS.format(row="new", sign="", quarter=QUARTER)
_TAKE_OLD = _ADD_TO_SUMS.format(row="old", sign="-", quarter=QUARTER)
SCHEMA = f"""
CREATE TABLE sources (id INTEGER PRIMARY KEY, source BLOB NOT NULL, mark BLOB NOT NULL) STRICT;
CREATE TABLE requests (
    key INTEGER PRIMARY KEY, source INTEGER NOT NULL, copied INTEGER NOT NULL, cost REAL, at REAL NOT NULL,
    model TEXT NOT NULL, input INTEGER NOT NULL, output INTEGER NOT NULL, cache_read INTEGER NOT NULL,
    cache_write INTEGER NOT NULL, hour_cache INTEGER NOT NULL, provider TEXT NOT NULL, fast INTEGER NOT NULL,
    stated_cost REAL
) STRICT;
CREATE INDEX requests_at ON requests (at);
CREATE INDEX requests_copied ON requests (at) WHERE copied;
CREATE TABLE sums (
    quarter INTEGER, source INTEGER, model TEXT, requests INTEGER, input INTEGER, output INTEGER, cache_read INTEGER,
    cache_write INTEGER, cost REAL, unpriced INTEGER, PRIMARY KEY (quarter, source, model)
) STRICT, WITHOUT ROWID;
CREATE TRIGGER added AFTER INSERT ON requests BEGIN {_ADD_NEW} END;
CREATE TRIGGER changed AFTER UPDATE ON requests BEGIN {_TAKE_OLD} {_ADD_NEW} END;
"""
PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA cache_size = -16000"
# The columns in the order of `ModelRequest`'s fields after its key.
_FIELDS = "at, model, input, output, cache_read, cache_write, hour_cache, provider, fast, stated_cost"
# Of several records of one request, the one with the most tokens is the finished one.
_IS_FULLER = " + ".join(f"excluded.{name} - {name}" for name in TOKENS) + " > 0"
# The transcript that made a request is the one that did not copy it, or else the one that has it at the earliest time.
_IS_ORIGINAL = "(excluded.copied, excluded.at) < (copied, at)"
_UPDATES = [f"{name} = iif({_IS_FULLER}, excluded.{name}, {name})" for name in ("cost", *_FIELDS.split(", ")[1:])]
_UPDATES += [f"{name} = iif({_IS_ORIGINAL}, excluded.{name}, {name})" for name in ("source", "copied", "at")]
STORE = f"""
INSERT INTO requests VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET {", ".join(_UPDATES)} WHERE {_IS_FULLER} OR {_IS_ORIGINAL}"""

Stop = Callable[[], bool]


class Source(Struct):
    """A transcript."""

    id: int
    address: str
    client: str
    session: str = ""
    parent: str = ""
    folder: str = ""
    project: str = ""
    stamp: Stamp | None = None  # as it was when it was last read to its end


class Meter:
    def __init__(self, path: Path) -> None:
        self.db = apsw.Connection(str(path))
        try:
            self.db.set_busy_timeout(5000)
            self.db.execute(PRAGMAS).fetchall()
            with self.db:
                if not self.db.execute("SELECT 1 FROM sqlite_schema").fetchone():
                    self.db.execute(SCHEMA)
                self._follow_prices()
            stored = [msgpack.decode(data, type=Source) for (data,) in self.rows("SELECT source FROM sources")]
        except BaseException:
            self.db.close()
            raise
        self.sources = {source.address: source for source in stored}
        self.unreadable: set[str] = set()
        # The transcript in which reading paused: its address, its stamp, its bookmark and the requests to come.
        self._paused: tuple[str, Stamp, Bookmark, Iterator[ModelRequest | None]] | None = None

    def rows(self, sql: str, *values: Any) -> list[Any]:
        return self.db.execute(sql, values).fetchall()

    def _follow_prices(self) -> None:
        """Price every request again when the price list has changed, since it may know more models."""
        edition = zlib.crc32(prices.edition().encode()) >> 1
        if self.db.pragma("application_id") != edition:
            self.db.create_scalar_function("price", lambda *fields: prices.cost(ModelRequest("", *fields)))
            self.rows(f"UPDATE requests SET cost = price({_FIELDS}) WHERE cost IS NOT price({_FIELDS})")
            self.db.pragma("application_id", edition)

    def catch_up(self, folders: dict[str, list[str]], since: float, stop: Stop) -> tuple[int, int] | None:
        """Read the transcripts that may hold new requests made after `since`, until `stop` says so.

        Return None when all are read, and otherwise the bytes that are done and the bytes in all.
        """
        listed = [
            (stamp, address, client)
            for client, reader in READERS.items()
            for folder in folders.get(client, ())
            for address, stamp in reader.find(folder, "").items()
        ]
        recent = [each for each in listed if each[0].modified_ns >= since * 1e9]
        progress = self._read_all(recent, stop)
        # A fork's copy with a new time is known for a copy only once its original has been read, however old.
        if not progress and since and self.rows("SELECT 1 FROM requests WHERE copied AND at >= ? LIMIT 1", since):
            return self._read_all(listed, stop)
        return progress

    def _read_all(self, listed: list[tuple[Stamp, str, str]], stop: Stop) -> tuple[int, int] | None:
        changed = [each for each in listed if each[1] not in self.sources or self.sources[each[1]].stamp != each[0]]
        if not changed:
            return None
        # Where nothing else tells a fork from its parent, the transcript that is read first is charged.
        changed.sort(key=lambda each: each[0].modified_ns)
        with self.db:
            for place, (stamp, address, client) in enumerate(changed):
                source = self.sources.setdefault(address, Source(len(self.sources) + 1, address, client))
                if not self._read(source, stamp, stop):
                    total = sum(each[0].size for each in listed)
                    return total - sum(each[0].size for each in changed[place:]), total
        return None

    def _read(self, source: Source, stamp: Stamp, stop: Stop) -> bool:
        """Read on in one transcript. Say whether there is no more to do for now."""
        paused, self._paused = self._paused, None
        if paused and paused[0] == source.address:
            _, stamp, mark, requests = paused
        else:
            data = self.db.execute("SELECT mark FROM sources WHERE id = ?", (source.id,)).get
            mark = msgpack.decode(data, type=Bookmark) if data else Bookmark(Facts())
            requests = READERS[source.client].read(source.address, mark)
        batch: list[ModelRequest] = []
        self.unreadable.discard(source.address)
        try:
            for request in requests:
                if request:
                    batch.append(request)
                if len(batch) == BATCH:
                    self._store(source, batch, stamp)
                if not request and stop():
                    self._paused = source.address, stamp, mark, requests
                    break
            else:
                source.stamp = stamp
        except Rewritten:
            self._save(source, Bookmark(Facts()))
            return self._read(source, stamp, stop)
        except apsw.Error:
            raise
        except Exception as error:
            # One transcript that defeats its reader must not keep the others from being counted.
            log.log(logging.INFO if isinstance(error, OSError) else logging.ERROR, "%s", source.address, exc_info=True)
            self.unreadable.add(source.address)
        self._store(source, batch, stamp)
        self._save(source, mark)
        return self._paused is None

    def _store(self, source: Source, batch: list[ModelRequest], stamp: Stamp) -> None:
        rows = []
        for each in batch:
            counts = each.input_tokens, each.output_tokens, each.cache_read_tokens, each.cache_write_tokens
            if not any(counts):
                continue
            each.at, each.model = each.at or stamp.modified_ns / 1e9, each.model[:MAX_MODEL_NAME]
            key = int.from_bytes(blake2b(f"{source.client} {each.key}".encode(), digest_size=8).digest(), signed=True)
            pricing = each.hour_cache_tokens, each.provider, each.fast, each.stated_cost
            rows.append((key, source.id, each.copied, prices.cost(each), each.at, each.model, *counts, *pricing))
        self.db.executemany(STORE, rows)
        batch.clear()

    def _save(self, source: Source, mark: Bookmark) -> None:
        facts = mark.facts
        source.session, source.parent = facts.id or source.session, facts.parent
        if facts.folder and facts.folder != source.folder:
            # A folder that was written on another system is taken as it stands.
            is_here = os.path.isabs(facts.folder) and "\0" not in facts.folder
            source.folder = facts.folder
            source.project = repos.locate(facts.folder).project if is_here else facts.folder
        self.rows("REPLACE INTO sources VALUES (?, ?, ?)", source.id, msgpack.encode(source), msgpack.encode(mark))
