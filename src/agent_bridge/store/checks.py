"""Each time that a task's work was checked."""

from agent_bridge.model.checks import Attempt
from agent_bridge.store.database import Tx, columns

_SELECT = f"SELECT {columns(Attempt, 'checks')} FROM checks"


def add(tx: Tx, task: int, session: int, at: float) -> Attempt:
    sql = "INSERT INTO checks (task, session, at, state, run) VALUES (:task, :session, :at, 'running', '')"
    return Attempt(tx.insert(sql, task=task, session=session, at=at), task, session, at, "running")


def end(tx: Tx, attempt: Attempt, state: str, run: str = "") -> bool:
    """Returns False if it had ended already."""
    sql = "UPDATE checks SET state = :state, run = :run WHERE id = :id AND state = 'running'"
    return bool(tx.run(sql, id=attempt.id, state=state, run=run))


def of_task(tx: Tx, task: int) -> list[Attempt]:
    """Oldest first."""
    return tx.all(Attempt, f"{_SELECT} WHERE task = :task ORDER BY id", task=task)


def running(tx: Tx) -> list[Attempt]:
    return tx.all(Attempt, f"{_SELECT} INDEXED BY checks_running WHERE state = 'running' ORDER BY id")
