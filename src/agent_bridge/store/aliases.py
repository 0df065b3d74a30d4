"""A session's further names, and what goes with a name when it passes to another."""

import msgspec

from agent_bridge.store import records
from agent_bridge.store.database import Tx


def add(tx: Tx, name: str, session: int) -> None:
    tx.run("INSERT OR REPLACE INTO names VALUES (:name, :session)", name=name, session=session)


def of(tx: Tx, sessions: list[int]) -> dict[int, list[str]]:
    found: dict[int, list[str]] = {id: [] for id in sessions}
    sql = "SELECT session, name FROM names WHERE session IN (SELECT value FROM json_each(:ids))"
    for session, name in tx.rows(sql, ids=str(sessions)):
        found[session].append(name)
    return found


def bequeath(tx: Tx, name: str, source: int, heir: int) -> None:
    """Pass on the mail that still waits under that name, and the places in groups."""
    sql = """UPDATE OR IGNORE deliveries SET session = :heir WHERE session = :source AND state = 'queued'
             AND (SELECT address = :name AND sender != :heir AND task IS NULL FROM messages WHERE id = message)"""
    tx.run(sql, name=name, source=source, heir=heir)
    sql = "INSERT OR IGNORE INTO members SELECT name, :heir FROM members WHERE session = :source"
    tx.run(sql, source=source, heir=heir)
    records.set_fact(tx, f"predecessor {heir}", source)


def expect(tx: Tx, name: str, line: int | None) -> None:
    """Note the line that a window will join once it reports that name."""
    records.set_fact(tx, f"expected {name.lower()}", line)


def expected_on(tx: Tx, name: str) -> int | None:
    line: int | None = records.fact(tx, f"expected {name.lower()}")
    return line


def lineage(tx: Tx, session: int) -> list[int]:
    """The session, and those whose names have come down to it."""
    found = [session]
    while (earlier := records.fact(tx, f"predecessor {found[-1]}")) and earlier not in found:
        found.append(earlier)
    return found


def pass_unread(tx: Tx, task: int, source: int, heir: int) -> None:
    """Pass on the offer of a task that still waits, and what else waits about that task."""
    sql = """UPDATE OR IGNORE deliveries SET session = :heir WHERE session = :source AND state = 'queued'
             AND (SELECT task = :task AND sender != :heir FROM messages WHERE id = message)"""
    tx.run(sql, task=task, source=source, heir=heir)


def unlisted(tx: Tx) -> list[int]:
    """Return the sessions that have asked not to be listed as peers."""
    return msgspec.json.decode(records.fact(tx, "unlisted", "[]"), type=list[int])


def set_unlisted(tx: Tx, sessions: list[int]) -> None:
    records.set_fact(tx, "unlisted", str(sessions))
