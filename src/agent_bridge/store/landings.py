"""Landings, and the conflicts that were last foreseen."""

from typing import Any

import msgspec
from msgspec.structs import asdict

from agent_bridge.model.landing import Conflict, Landing
from agent_bridge.store.database import Tx, columns

_SELECT = f"SELECT {columns(Landing, 'landings')} FROM landings"
_OPEN = f"{_SELECT} INDEXED BY landings_open WHERE ended_at IS NULL"
_FIELDS = Landing.__struct_fields__[1:]


def add(tx: Tx, landing: Landing) -> None:
    sql = f"INSERT INTO landings ({', '.join(_FIELDS)}) VALUES (:{', :'.join(_FIELDS)})"
    landing.id = tx.insert(sql, **asdict(landing))


def update(tx: Tx, landing: Landing, **fields: Any) -> None:
    """Change the row and the record alike."""
    if changes := {name: value for name, value in fields.items() if getattr(landing, name) != value}:
        tx.update("landings", changes, id=landing.id)
        for name, value in changes.items():
            setattr(landing, name, value)


def get(tx: Tx, id: int) -> Landing:
    return tx.all(Landing, f"{_SELECT} WHERE id = :id", id=id)[0]


def under_way(tx: Tx, project: str = "") -> list[Landing]:
    """Return the landings that have not ended, oldest first. An empty path means all projects."""
    return tx.all(Landing, f"{_OPEN} AND :project IN ('', project) ORDER BY id", project=project)


def ended(tx: Tx, project: str = "", since: float = 0, most: int = 200, state: str = "") -> list[Landing]:
    """Return those that landed or failed since then, newest first, except failures that were tried again."""
    where = "project = :project" if project else "1"
    retried = """SELECT 1 FROM landings AS later WHERE later.project = landings.project
                 AND later.branch = landings.branch AND later.id > landings.id"""
    index = "INDEXED BY landings_by_end" if state else ""
    sql = f"""{_SELECT} {index} WHERE {where} AND ended_at >= :since AND :state IN ('', state)
              AND (state = 'landed' OR NOT EXISTS ({retried})) ORDER BY ended_at DESC, id DESC LIMIT :most"""
    return tx.all(Landing, sql, project=project, since=since, most=most, state=state)


def of_task(tx: Tx, task: int) -> Landing | None:
    """Return the task's latest landing."""
    return tx.one(Landing, f"{_SELECT} WHERE task = :task ORDER BY id DESC LIMIT 1", task=task)


def of_branch(tx: Tx, project: str, branch: str) -> Landing | None:
    """Return the branch's latest landing."""
    sql = f"{_SELECT} WHERE project = :project AND branch = :branch ORDER BY id DESC LIMIT 1"
    return tx.one(Landing, sql, project=project, branch=branch)


def holds_result(tx: Tx, task: int) -> bool:
    """Return whether the task's result waits to be told with that of its landing."""
    sql = "SELECT 1 FROM landings WHERE task = :task AND holds_result AND ended_at IS NULL"
    return bool(tx.value(sql, task=task))


def may_come_back(tx: Tx, author: int) -> bool:
    """Return whether work of that session waits to land, and so may need mending."""
    return any(each.author == author for each in under_way(tx))


def told_by(tx: Tx, message: int) -> set[int]:
    return set(tx.column("SELECT id FROM landings WHERE notice = :message", message=message))


def untold(tx: Tx) -> list[Landing]:
    return tx.all(Landing, f"{_SELECT} INDEXED BY landings_untold WHERE notice IS NULL ORDER BY id")


def conflicts(tx: Tx, project: str = "") -> list[Conflict]:
    """Return what the last comparison found. An empty path means all projects."""
    rows = tx.column("SELECT found FROM conflicts WHERE :project IN ('', project) ORDER BY project", project=project)
    return [each for row in rows for each in msgspec.json.decode(row, type=list[Conflict])]


def set_conflicts(tx: Tx, project: str, found: list[Conflict]) -> None:
    if found != conflicts(tx, project):
        sql = "INSERT OR REPLACE INTO conflicts VALUES (:project, :found)"
        tx.run(sql, project=project, found=msgspec.json.encode(found).decode())


def add_warning(tx: Tx, project: str, branch: str, paths: list[str], session: int) -> bool:
    """Record that the session is warned about these files of the branch. Returns whether any of that is new."""
    sql = "INSERT OR IGNORE INTO conflict_warnings SELECT :project, :branch, value, :session FROM json_each(:paths)"
    return bool(tx.run(sql, project=project, branch=branch, session=session, paths=msgspec.json.encode(paths).decode()))


def forget_warnings(tx: Tx, project: str, branch: str) -> None:
    tx.run(
        "DELETE FROM conflict_warnings WHERE project = :project AND branch = :branch", project=project, branch=branch
    )
