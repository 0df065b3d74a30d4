"""The daemon's own book-keeping: facts, requests that have acted, client folders and costs."""

from contextlib import closing
from pathlib import Path
from typing import Any

import apsw

from agent_bridge.store.database import Tx


def fact(tx: Tx, key: str, default: Any = None) -> Any:
    value = tx.value("SELECT value FROM facts WHERE key = :key", key=key)
    return default if value is None else value


def set_fact(tx: Tx, key: str, value: Any) -> None:
    tx.run("INSERT OR REPLACE INTO facts VALUES (:key, :value)", key=key, value=value)


def remember(tx: Tx, key: str, reply: bytes, awake: float) -> None:
    sql = "INSERT OR REPLACE INTO requests (at, key, reply) VALUES (:at, :key, :reply)"
    tx.run(sql, at=int(awake), key=key, reply=reply)


def recall(tx: Tx, key: str, awake: float) -> tuple[int, bytes | None]:
    """Count a replay. Returns the count, and the reply if the request has acted."""
    sql = """INSERT INTO requests (at, key, tries) VALUES (:at, :key, 1)
             ON CONFLICT DO UPDATE SET tries = tries + 1 RETURNING tries, reply"""
    tries, reply = tx.rows(sql, at=int(awake), key=key)[0]
    return tries, reply


def forget_requests(tx: Tx, before: float, most: int) -> int:
    sql = "DELETE FROM requests WHERE rowid IN (SELECT rowid FROM requests ORDER BY rowid LIMIT :most) AND at < :before"
    return tx.run(sql, before=before, most=most)


def client_folders(tx: Tx, client: str) -> list[str]:
    return tx.column("SELECT folder FROM client_folders WHERE client = :client", client=client)


def add_client_folder(tx: Tx, client: str, folder: str) -> None:
    tx.run("INSERT OR IGNORE INTO client_folders VALUES (:client, :folder)", client=client, folder=folder)


def add_cost(tx: Tx, at: float, session: int, wakes: int, size: int) -> None:
    sql = """INSERT INTO costs VALUES (:hour, :session, :wakes, :size)
             ON CONFLICT DO UPDATE SET wakes = wakes + :wakes, bytes = bytes + :size"""
    tx.run(sql, hour=int(at // 3600), session=session, wakes=wakes, size=size)


def forget_epoch(copy: Path) -> None:
    """A restored store numbers its packets again, so other machines must take it for a new one."""
    with closing(apsw.Connection(str(copy))) as connection:
        connection.execute("DELETE FROM facts WHERE key = 'epoch'")
