"""What only the board's operations ask of the store."""

import msgspec
from msgspec import Struct

from agent_bridge.model.mail import Message
from agent_bridge.store.database import Tx
from agent_bridge.store.deliveries import PUSH
from agent_bridge.store.sessions import containing

_IN_A_CALL = f"deliveries.state = 'handed' AND carrier != '{PUSH}'"


def tally(tx: Tx, message: int) -> dict[str, int]:
    """Count the recipients that have each receipt."""
    sql = f"""SELECT CASE WHEN {_IN_A_CALL} THEN 'delivered' WHEN state = 'handed' THEN 'queued' ELSE state END,
              count(*) FROM deliveries WHERE message = :id GROUP BY 1"""
    return dict(tx.rows(sql, id=message))


def handed_in_calls(tx: Tx, message: int) -> list[str]:
    """Name the recipients who were given the message as the result of a call, and have not confirmed it yet."""
    sql = f"SELECT name FROM deliveries JOIN sessions ON id = session WHERE message = :id AND +{_IN_A_CALL}"
    return tx.column(sql, id=message)


def is_asked(tx: Tx, message: int, session: int) -> bool:
    sql = "SELECT asked FROM deliveries WHERE message = :message AND session = :session"
    return bool(tx.value(sql, message=message, session=session))


def open_questions(tx: Tx, thread: int, session: int) -> list[int]:
    """Return the questions in a thread that the session has yet to answer, oldest first."""
    sql = """SELECT id FROM deliveries INDEXED BY deliveries_asked CROSS JOIN messages ON id = message
             WHERE session = :session AND asked AND coalesce(thread, id) = :thread ORDER BY id"""
    return tx.column(sql, thread=thread, session=session)


def last_unread(tx: Tx, session: int) -> int:
    sql = "SELECT max(message) FROM deliveries WHERE session = :session AND state = 'queued'"
    return int(tx.value(sql, session=session) or 0)


def unread_through(tx: Tx, session: int, last: int) -> list[int]:
    sql = (
        "SELECT message FROM deliveries WHERE session = :session AND state IN ('queued', 'handed') AND message <= :last"
    )
    return tx.column(sql, session=session, last=last)


def verdict_on(tx: Tx, message: Message) -> tuple[str, str] | None:
    """Return the answer to the approval that a message asks for, and the name of who gave it."""
    sql = """SELECT answer, name FROM approvals CROSS JOIN sessions ON sessions.id = decider
             WHERE message = :id ORDER BY approvals.id DESC LIMIT 1"""
    return next(iter(tx.rows(sql, id=message.id)), None)


def recent_topics(tx: Tx, among: int, most: int) -> list[str]:
    """Return the latest topics of the last `among` messages."""
    sql = """SELECT topic FROM (SELECT id, topic FROM messages ORDER BY id DESC LIMIT :among)
             WHERE topic != '' GROUP BY topic ORDER BY max(id) DESC LIMIT :most"""
    return tx.column(sql, among=among, most=most)


def topics(tx: Tx) -> list[tuple[str, int, float]]:
    """Return every topic with the count of its messages and the time of the last, the latest first."""
    sql = """SELECT name, number, at FROM messages JOIN (
                 SELECT topic AS name, count(*) AS number, max(id) AS last
                 FROM messages WHERE topic != '' GROUP BY topic
             ) ON id = last ORDER BY last DESC"""
    return tx.rows(sql)


def groups_of(tx: Tx, session: int) -> list[str]:
    return tx.column("SELECT name FROM members WHERE session = :session ORDER BY name LIMIT 50", session=session)


def remove_line(tx: Tx, line: int) -> None:
    """Take a line's names and former members from it. Its row stays, since old mail refers to it."""
    tx.run("UPDATE sessions SET line = NULL WHERE line = :line", line=line)
    tx.run("DELETE FROM members WHERE session = :line", line=line)
    tx.run("DELETE FROM names WHERE session = :line", line=line)


def count_open_tasks(tx: Tx) -> int:
    return int(tx.value("SELECT count(*) FROM tasks INDEXED BY tasks_open WHERE ended_at IS NULL"))


def count_live_jobs(tx: Tx) -> int:
    return int(tx.value("SELECT count(*) FROM jobs INDEXED BY jobs_live WHERE state != 'ended'"))


class TaskFilter(Struct):
    """Which tasks are wanted. An empty field lets all through."""

    project: str  # of the delegator or of an assignee
    assignee: int
    words: list[str]  # all of them are in the prompt

    def condition(self) -> str:
        parts = "SELECT 1 FROM assignments JOIN sessions ON sessions.id = session WHERE task = tasks.id"
        conditions = ["1"]
        if self.project:
            conditions.append(
                f"""((SELECT project FROM sessions WHERE sessions.id = delegator) = :project
                     OR EXISTS ({parts} AND project = :project))"""
            )
        if self.assignee:
            conditions.append(f"EXISTS ({parts} AND :assignee IN (+session, line))")
        if self.words:
            conditions.append(
                """NOT EXISTS (SELECT 1 FROM prompts, json_each(:patterns)
                               WHERE task = tasks.id AND NOT lower(text) GLOB value)"""
            )
        return " AND ".join(conditions)

    def values(self) -> dict[str, str | int]:
        patterns = msgspec.json.encode([containing(word) for word in self.words]).decode()
        return {"project": self.project, "assignee": self.assignee, "patterns": patterns}


def count_tasks(tx: Tx, wanted: TaskFilter) -> dict[str, int]:
    """Count the wanted tasks of each status."""
    sql = f"SELECT status, count(*) FROM tasks WHERE {wanted.condition()} GROUP BY status"
    return dict(tx.rows(sql, **wanted.values()))


def tasks_among(tx: Tx, wanted: TaskFilter, ids: list[int]) -> list[tuple[int, str]]:
    """Return the id and status of those of these tasks that are wanted."""
    sql = f"SELECT id, status FROM tasks WHERE id IN (SELECT value FROM json_each(:ids)) AND {wanted.condition()}"
    return tx.rows(sql, ids=str(ids), **wanted.values())


def task_ids(tx: Tx, wanted: TaskFilter, status: str, without: list[int], skip: int, most: int) -> list[int]:
    """Return a page of the wanted tasks that have a status, newest first."""
    sql = f"""SELECT id FROM tasks WHERE status = :status AND id NOT IN (SELECT value FROM json_each(:without))
              AND {wanted.condition()} ORDER BY id DESC LIMIT :most OFFSET :skip"""
    return tx.column(sql, status=status, without=str(without), skip=skip, most=most, **wanted.values())


def neighbours(tx: Tx, task: int, most: int) -> list[int]:
    """Return the tasks that it waits for, and those that wait for it."""
    sql = """SELECT prior FROM task_order WHERE task = :task
             UNION ALL SELECT task FROM task_order WHERE prior = :task LIMIT :most"""
    return tx.column(sql, task=task, most=most)


def count_steps(tx: Tx, task: int) -> int:
    return int(tx.value("SELECT count(*) FROM task_steps WHERE task = :task", task=task))


def versions(tx: Tx, document: int, most: int) -> list[tuple[int, str, float]]:
    """Return the number, author and time of the latest versions."""
    sql = """SELECT number, name, at FROM versions JOIN sessions ON sessions.id = author
             WHERE document = :document ORDER BY number DESC LIMIT :most"""
    return tx.rows(sql, document=document, most=most)


def costs(tx: Tx, first_hour: int, step: int) -> list[tuple[int, int, int, int]]:
    """Return the session, the number of the step, wakes and bytes, in steps of so many hours."""
    sql = """SELECT session, (hour - :first) / :step, sum(wakes), sum(bytes) FROM costs
             WHERE hour >= :first GROUP BY 1, 2"""
    return tx.rows(sql, first=first_hour, step=step)
