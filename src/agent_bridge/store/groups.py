"""Named sets of sessions. A group's mail stays when the group is deleted."""

from agent_bridge.model.sessions import Session
from agent_bridge.store import sessions
from agent_bridge.store.database import Tx


def find(tx: Tx, name: str) -> str | None:
    """The name as it was first spelt."""
    found: str | None = tx.value("SELECT name FROM groups WHERE name = :name", name=name)
    return found


def names(tx: Tx) -> list[str]:
    return tx.column("SELECT name FROM groups ORDER BY name")


def create(tx: Tx, name: str, creator: int) -> None:
    tx.run("INSERT OR IGNORE INTO groups VALUES (:name, :creator)", name=name, creator=creator)


def creator(tx: Tx, name: str) -> str:
    sql = "SELECT sessions.name FROM groups JOIN sessions ON sessions.id = groups.creator WHERE groups.name = :name"
    return str(tx.value(sql, name=name) or "")


def delete(tx: Tx, name: str) -> None:
    tx.run("DELETE FROM groups WHERE name = :name", name=name)


def members(tx: Tx, name: str) -> list[Session]:
    sql = f"{sessions.SELECT} JOIN members ON members.session = sessions.id WHERE members.name = :name"
    return tx.all(Session, sql, name=name)


def add(tx: Tx, name: str, session: int) -> None:
    tx.run("INSERT OR IGNORE INTO members VALUES (:name, :session)", name=name, session=session)


def remove(tx: Tx, name: str, session: int) -> None:
    tx.run("DELETE FROM members WHERE name = :name AND session = :session", name=name, session=session)


def replace_member(tx: Tx, former: int, heir: int) -> None:
    tx.run("UPDATE OR REPLACE members SET session = :heir WHERE session = :former", former=former, heir=heir)
