"""The queries behind a digest. In each, an empty path means all projects."""

import json

from msgspec import Struct

from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.tasks import Task
from agent_bridge.model.text import FORGOTTEN
from agent_bridge.store import documents, records, sessions, tasks
from agent_bridge.store.database import Tx

_ENDED = "status IN (SELECT value FROM json_each(:statuses)) AND ended_at >= :since AND instr(projects, :line)"
_BUT = "(SELECT value FROM json_each(:but))"
_SAVED = "WHERE at >= :since AND (:project = '' OR project IN ('', :project)) AND title != :forgotten"


class FinishedBranch(Struct):
    """A branch with the commits of a task that is done."""

    project: str
    branch: str
    task: int
    at: float


def last_look(tx: Tx, project: str) -> float:
    """Return when the human last read this project's digest, or that of all projects. 0 means never."""
    return float(max(records.fact(tx, f"digest read {each}", 0) for each in (project, "")))


def note_look(tx: Tx, project: str, at: float) -> None:
    records.set_fact(tx, f"digest read {project}", at)


class Endings(Struct):
    """The tasks of a project that ended since some time in one of some statuses, less those with some ids."""

    project: str
    since: float
    statuses: list[str]
    but: list[int]

    def count(self, tx: Tx) -> int:
        # To take the few away is far quicker than to test each of the many.
        sql = f"""SELECT (SELECT count(*) FROM tasks INDEXED BY tasks_outcomes WHERE {_ENDED})
                  - (SELECT count(*) FROM tasks NOT INDEXED WHERE id IN {_BUT} AND {_ENDED})"""
        return int(tx.value(sql, **self._values()))

    def newest(self, tx: Tx, most: int) -> list[Task]:
        sql = f"""{tasks.SELECT} INDEXED BY tasks_outcomes WHERE {_ENDED} AND id NOT IN {_BUT}
                  ORDER BY ended_at DESC LIMIT :most"""
        return tx.all(Task, sql, most=most, **self._values())

    def _values(self) -> dict[str, object]:
        lists = {"statuses": json.dumps(self.statuses), "but": json.dumps(self.but)}
        return {"line": self.project and f"\n{self.project}\n", "since": self.since, **lists}


def landed_tasks(tx: Tx, project: str, since: float) -> list[int]:
    """Return the task of each landing that has landed since then, or 0 where it has none."""
    sql = """SELECT coalesce(task, 0) FROM landings INDEXED BY landings_by_end
             WHERE ended_at >= :since AND state = 'landed' AND :project IN ('', project)"""
    return tx.column(sql, project=project, since=since)


def finished_branches(tx: Tx, project: str, since: float) -> list[FinishedBranch]:
    """Return each branch with the commits of a task that was given since then and is done."""
    sql = """SELECT sessions.project, evidence ->> 'branch' AS its_branch, tasks.id, max(ended_at)
             FROM assignments INDEXED BY assignments_committed CROSS JOIN tasks ON task = tasks.id
             CROSS JOIN sessions ON sessions.id = session
             WHERE offered_at >= :since AND tasks.status = 'done' AND evidence GLOB '*"commits":[[]"*'
             AND :project IN ('', sessions.project) AND kind != 'remote' GROUP BY 1, 2"""
    return tx.all(FinishedBranch, sql, project=project, since=since)


def asking(tx: Tx, project: str, since: float) -> list[Session]:
    """Return the sessions whose closing question the human has not answered, by a prompt or by mail."""
    sql = f"""{sessions.SELECT} WHERE question != '' AND NOT gone AND :project IN ('', project)
              AND (state != 'offline' OR asked_at >= :since) AND NOT EXISTS (
                  SELECT 1 FROM deliveries JOIN messages ON messages.id = message
                  WHERE session = sessions.id AND sender = {HUMAN} AND address = sessions.name AND at > asked_at)
              ORDER BY asked_at DESC"""
    return tx.all(Session, sql, project=project, since=since)


def saved(tx: Tx, project: str, since: float, most: int) -> list[documents.Document]:
    sql = f"{documents.SELECT} {_SAVED} ORDER BY at DESC LIMIT :most"
    return tx.all(documents.Document, sql, project=project, since=since, forgotten=FORGOTTEN, most=most)


def count_saved(tx: Tx, project: str, since: float) -> int:
    return int(tx.value(f"SELECT count(*) FROM documents {_SAVED}", project=project, since=since, forgotten=FORGOTTEN))
