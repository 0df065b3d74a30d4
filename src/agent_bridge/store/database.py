"""The one connection to the store: opening, migrating, and transactions that share a commit.

A file that is damaged, newer or another program's is reported and left exactly as it is.
"""

import asyncio
import os
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar

import apsw
from msgspec import Struct

from agent_bridge.model.errors import Unavailable
from agent_bridge.model.text import Staged

T = TypeVar("T")
R = TypeVar("R", bound=Struct)

NEWEST = 1 << 62  # past every id
APPLICATION_ID = 0x41474252
MIGRATIONS = sorted(Path(__file__).with_name("migrations").glob("*.sql"))
SMALLEST_PAGE, LONGEST_PATH = 512, 500
BUSY_MILLISECONDS = 2000
CHECKPOINT_PAGES, CHECKPOINT_DELAY = 4000, 0.02
STEP_SECONDS, STEP_PAGES = 0.003, 1000  # of long work: the time in one transaction, and the log that it lets build up
PAUSE = 0.001  # between two steps: long enough for a call that has waited to be read, committed and answered
REWRITTEN_SIZE = 256 << 20  # a larger store would delay the upgrade; its first `forget` rewrites it
CHECKED_SIZE = 64 << 20  # a larger store would delay every start; damage in one is caught when it is read

# Faults of the disk or the file, as against faults in our SQL.
TROUBLE = (
    *(apsw.FullError, apsw.IOError, apsw.ReadOnlyError, apsw.CantOpenError, apsw.PermissionsError),
    *(apsw.BusyError, apsw.CorruptError, apsw.NotADBError),
)


def columns(record: type[Struct], table: str) -> str:
    return ", ".join(f"{table}.{name}" for name in record.__struct_fields__)


def _size(path: Path) -> int:
    return path.stat().st_size if path.is_file() else 0


class Tx:
    """Plain SQL with named parameters. It never commits."""

    def __init__(self, connection: apsw.Connection) -> None:
        self._connection = connection
        self._execute = connection.cursor().execute
        self._listeners: set[str] = set()
        self.reporting: set[str] = set()  # the listeners of `report_writes` that have seen no rollback
        self.staged: list[Staged] = []  # see `texts.py`

    def run(self, sql: str, /, **values: Any) -> int:
        """Returns how many rows changed."""
        self._execute(sql, values)
        return self._connection.changes()

    def insert(self, sql: str, /, **values: Any) -> int:
        self._execute(sql, values)
        return self._connection.last_insert_rowid()

    def update(self, table: str, changes: dict[str, Any], **key: Any) -> None:
        sets = ", ".join([f"{name} = :{name}" for name in changes])
        where = " AND ".join([f"{name} = :key_{name}" for name in key])
        self._execute(f"UPDATE {table} SET {sets} WHERE {where}", changes | {f"key_{k}": v for k, v in key.items()})

    def rows(self, sql: str, /, **values: Any) -> list[Any]:
        return self._execute(sql, values).fetchall()

    def column(self, sql: str, /, **values: Any) -> list[Any]:
        return [row[0] for row in self._execute(sql, values)]

    def value(self, sql: str, /, **values: Any) -> Any:
        rows = self._execute(sql, values).fetchall()
        return rows[0][0] if rows else None

    def all(self, record: type[R], sql: str, /, **values: Any) -> list[R]:
        return [record(*row) for row in self._execute(sql, values)]

    def one(self, record: type[R], sql: str, /, **values: Any) -> R | None:
        rows = self._execute(sql, values).fetchall()
        return record(*rows[0]) if rows else None

    def report_writes(self, name: str, listener: Callable[..., None], ids_by_write: dict[str, str]) -> bool:
        """Have the listener called after each such write, with each `id` that the write's query gives.

        Returns whether it has missed nothing since this was last called. It is not told of what a rollback undoes.
        """
        if name in self.reporting:
            return True
        if name not in self._listeners:
            self._connection.create_scalar_function(name, listener, 1)
            self._listeners.add(name)
        for write, ids in ids_by_write.items():
            body = f"SELECT {name}(id) FROM ({ids})"
            self.run(f'CREATE TEMP TRIGGER IF NOT EXISTS "{name} {write}" AFTER {write} BEGIN {body}; END')
        self.reporting.add(name)
        return False

    @property
    def changes(self) -> int:
        return self._connection.total_changes()


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.damage = ""
        self.on_commit: list[Callable[[], None]] = []  # called after each commit that changed something
        self.on_removed: Callable[[], None] = lambda: None
        self._sharers: list[asyncio.Future[None]] | None = None  # while a transaction is open: who waits for it
        self._changes = 0
        self._log_pages = 0
        self._checkpoint_timer: asyncio.TimerHandle | None = None
        if len(os.fsencode(path)) > LONGEST_PATH:
            raise Unavailable(f"{path} is too long a path for SQLite.", "Set AGENT_BRIDGE_HOME to a shorter one.")
        # SQLite takes such a stump for a new database, and would write over it and its log.
        size, logged = _size(path), _size(Path(f"{path}-wal"))
        if 0 < size < SMALLEST_PAGE or (path.exists() and logged and not size):
            raise Unavailable(self._damaged("it is cut short"))
        try:
            self._connection = apsw.Connection(str(path), statementcachesize=400)
            self._keep_untouched(True)
            self._open()
        except TROUBLE as error:
            raise self.explain(error) from error
        self._connection.set_wal_hook(self._note_log)  # in place of the checkpoint that SQLite makes inside a commit
        self.tx, self._execute = Tx(self._connection), self._connection.cursor().execute
        self._name, self._file = str(path), path.stat().st_ino
        if size < REWRITTEN_SIZE and self.needs_rewriting():
            with suppress(Unavailable):  # the disk may be too full, and `forget` tries again
                self.rewrite()
                self.empty_log()

    def _in_place(self) -> bool:
        """False once the file has been removed or replaced, after which no later daemon would see what we write."""
        try:
            return os.stat(self._name).st_ino == self._file
        except OSError as error:
            return not isinstance(error, FileNotFoundError)

    def _keep_untouched(self, keep: bool) -> None:
        self._connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, keep)

    def _open(self) -> None:
        db = self._connection
        db.set_busy_timeout(BUSY_MILLISECONDS)
        # Otherwise a statement with a bound LIMIT, or one that might use a partial index, is compiled at each run.
        db.config(apsw.SQLITE_DBCONFIG_ENABLE_QPSG, True)
        version = db.pragma("user_version")
        owner = db.pragma("application_id")
        if owner != APPLICATION_ID and (owner or version or db.execute("SELECT 1 FROM sqlite_schema").fetchall()):
            raise Unavailable(f"{self.path} is another program's database.", "It is untouched; move it away.")
        if version > len(MIGRATIONS):
            raise Unavailable(f"{self.path} is from a newer agent-bridge.", "It is untouched; upgrade this one.")
        if self.path.stat().st_size < CHECKED_SIZE and (found := db.pragma("quick_check", 1)) != "ok":
            raise apsw.CorruptError(found)
        self._keep_untouched(False)
        # Half the usual page size: a send rewrites several pages, each for one small row.
        db.pragma("page_size", 2048)
        settings = {"journal_mode": "wal", "synchronous": "full", "fullfsync": 1, "foreign_keys": 1}
        settings["secure_delete"] = 1  # so that withdrawn and forgotten text is overwritten
        for pragma, value in (settings | {"temp_store": "memory"}).items():
            db.pragma(pragma, value)
        db.pragma("journal_size_limit", 16 << 20)
        for number, migration in enumerate(MIGRATIONS[version:], version + 1):
            try:
                with db:
                    db.execute(migration.read_text("utf-8")).fetchall()
                    db.pragma("application_id", APPLICATION_ID)
                    db.pragma("user_version", number)
            except (apsw.SQLError, apsw.ConstraintError) as error:
                raise Unavailable(
                    f"{self.path} cannot be upgraded ({error}).", "Nothing is lost; go back to the release before."
                ) from error

    def _damaged(self, reason: str) -> str:
        # A log that stayed behind would be played into the new store.
        return (
            f"{self.path} is damaged ({reason}). It is untouched. Use a backup with `agent-bridge restore FILE`, "
            f"or run `agent-bridge stop` and move all {self.path.name}* files away to start afresh."
        )

    def explain(self, error: Exception) -> Unavailable:
        reason = re.sub(r"^\w+Error: ", "", str(error))
        if isinstance(error, apsw.CorruptError | apsw.NotADBError):
            self._keep_untouched(True)
            self.damage = self._damaged(reason)
            return Unavailable(self.damage)
        return Unavailable(f"{self.path} cannot be written ({reason}).", "Check free space and permissions, and retry.")

    def transact(self, work: Callable[[], T]) -> T:
        """Do `work` whole or not at all. It is on disk once `committed` is done.

        All that is done in one turn of the event loop shares a commit, and so a sync.
        """
        if self.damage:
            raise Unavailable(self.damage)
        run = self._execute
        try:
            if self._sharers is None:
                if not self._in_place():
                    self.on_removed()
                run("BEGIN")
                loop = asyncio.get_running_loop()
                self._sharers = []
                # Two turns, so that a reader whom this work wakes joins the same commit.
                loop.call_soon(loop.call_soon, self._finish, self._sharers)
            run("SAVEPOINT work")
            try:
                return work()
            except BaseException:
                self.tx.reporting.clear()
                if self._connection.in_transaction:
                    run("ROLLBACK TO work")
                raise
            finally:
                if self._connection.in_transaction:
                    run("RELEASE work")
        except TROUBLE as error:
            raise self._fail(error) from error

    async def in_steps(self, steps: Iterator[None]) -> None:
        """Do long work in short transactions, between which other calls are served. It may be cut off at any step."""

        def some() -> bool:
            end = time.perf_counter() + STEP_SECONDS
            return any(time.perf_counter() > end for _ in steps)

        has_more = True
        while has_more:
            has_more = self.transact(some)
            await self.committed()
            await asyncio.sleep(PAUSE)
            if self._log_pages >= STEP_PAGES:
                self._checkpoint()
                await asyncio.sleep(PAUSE)

    async def committed(self, first: bool = False) -> None:
        """With `first`, go on before the others who share the commit."""
        if self._sharers is not None:
            done = asyncio.get_running_loop().create_future()
            self._sharers.insert(0 if first else len(self._sharers), done)
            await done

    def _release(self, failure: Exception | None = None) -> None:
        sharers, self._sharers = self._sharers, None
        for done in sharers or ():
            if failure and not done.cancelled():
                done.set_exception(failure)
            elif not done.cancelled():
                done.set_result(None)

    def _finish(self, sharers: "list[asyncio.Future[None]]") -> None:
        if sharers is not self._sharers:
            return
        try:
            self.tx.run("COMMIT")
        except apsw.Error as error:
            self._fail(error)
            return
        self._release()
        if self._log_pages >= CHECKPOINT_PAGES and not self._checkpoint_timer:
            self._checkpoint_timer = asyncio.get_running_loop().call_later(CHECKPOINT_DELAY, self._checkpoint)
        if self._changes != (changes := self.tx.changes):
            self._changes = changes
            for listener in self.on_commit:
                listener()

    def _note_log(self, _connection: apsw.Connection, _name: str, pages: int) -> int:
        self._log_pages = pages
        return apsw.SQLITE_OK

    def _checkpoint(self) -> None:
        """Copy the log into the file. The delay lets calls that waited behind a large write be answered first."""
        self._commit_now()
        if self._checkpoint_timer:
            self._checkpoint_timer.cancel()
        self._checkpoint_timer, self._log_pages = None, 0
        if not self.damage:
            with suppress(apsw.Error):  # all is safe in the log, and the next commit has us try again
                self._connection.wal_checkpoint()

    def _fail(self, error: Exception) -> Unavailable:
        """SQLite may have undone the whole transaction, so all who share it fail."""
        failure = self.explain(error)
        if self._connection.in_transaction:
            self.tx.run("ROLLBACK")
        self.tx.reporting.clear()
        self._release(failure)
        return failure

    def empty_log(self) -> bool:
        """Move the log into the file and cut it, since it holds earlier forms of pages. Say whether that worked."""
        self._commit_now()
        # A backup that is under way holds the log, and mail must not wait for it.
        self._connection.set_busy_timeout(0)
        try:
            self._connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
        except apsw.BusyError:
            return False
        except TROUBLE as error:
            raise self.explain(error) from error
        finally:
            self._connection.set_busy_timeout(BUSY_MILLISECONDS)
        return True

    def forget_cached_pages(self) -> None:
        self._connection.release_memory()

    def needs_rewriting(self) -> bool:
        """Whether the file may still hold text that release 0.1.0 freed without overwriting it."""
        return bool(self.tx.value("SELECT 1 FROM facts WHERE key = 'needs rewriting'"))

    def rewrite(self) -> None:
        """Write the whole file afresh, which holds up every other call."""
        self._commit_now()
        self._connection.pragma("temp_store", "file")  # or the whole store would be held in memory
        try:
            self.tx.run("VACUUM")
            self.tx.run("DELETE FROM facts WHERE key = 'needs rewriting'")
        except TROUBLE as error:
            raise self.explain(error) from error
        finally:
            self._connection.pragma("temp_store", "memory")

    def _commit_now(self) -> None:
        if self._sharers is not None:
            self._finish(self._sharers)

    async def read_apart(self, read: Callable[[Tx], T]) -> T:
        """Do a long read in a thread, on a snapshot of what has been committed, while mail flows."""

        def on_snapshot() -> T:
            with closing(apsw.Connection(str(self.path), apsw.SQLITE_OPEN_READONLY)) as connection:
                connection.set_busy_timeout(BUSY_MILLISECONDS)
                connection.pragma("temp_store", "memory")
                connection.execute("BEGIN")
                return read(Tx(connection))

        await self.committed()
        try:
            return await asyncio.to_thread(on_snapshot)
        except TROUBLE as error:
            raise self.explain(error) from error

    def backup(self, target: Path) -> None:
        """Copy a consistent snapshot. It has its own connection, so it may run in a thread while mail flows."""
        source = apsw.Connection(str(self.path), apsw.SQLITE_OPEN_READONLY)
        try:
            source.execute("VACUUM INTO ?", (str(target),))
        except apsw.Error as error:
            raise Unavailable(f"{target} cannot be written ({error}).", "Choose another place.") from error
        finally:
            source.close()

    def close(self) -> None:
        self._commit_now()
        if self._checkpoint_timer:
            self._checkpoint_timer.cancel()
        self._connection.close(force=True)
