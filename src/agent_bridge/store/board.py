"""What only the board asks of the store. Each query is one bounded index scan."""

from agent_bridge.model.mail import Message
from agent_bridge.store import messages
from agent_bridge.store.database import Tx

_STATES = ("queued", "handed", "delivered", "answered")


def received(tx: Tx, session: int, most: int, before: int, after: int) -> list[Message]:
    """The newest of a session's incoming mail between two ids, oldest first."""
    arms = " UNION ALL ".join(
        f"""SELECT * FROM (SELECT message FROM deliveries WHERE session = :session AND state = '{state}'
            AND message < :before AND message > :after ORDER BY message DESC LIMIT :most)"""
        for state in _STATES
    )
    sql = f"{messages.SELECT} WHERE id IN ({arms}) ORDER BY id DESC LIMIT :most"
    return tx.all(Message, sql, session=session, most=most, before=before, after=after)[::-1]


def tally(tx: Tx, message: int) -> dict[str, int]:
    """How many recipients have each receipt."""
    sql = "SELECT iif(state = 'handed', 'queued', state), count(*) FROM deliveries WHERE message = :id GROUP BY 1"
    return dict(tx.rows(sql, id=message))


def recent_topics(tx: Tx, among: int, most: int) -> list[str]:
    """The latest topics of the last `among` messages."""
    sql = """SELECT topic FROM (SELECT id, topic FROM messages ORDER BY id DESC LIMIT :among)
             WHERE topic != '' GROUP BY topic ORDER BY max(id) DESC LIMIT :most"""
    return tx.column(sql, among=among, most=most)


def groups_of(tx: Tx, session: int) -> list[str]:
    return tx.column("SELECT name FROM members WHERE session = :session ORDER BY name LIMIT 50", session=session)


def count_open_tasks(tx: Tx, most: int) -> int:
    sql = "SELECT count(*) FROM (SELECT 1 FROM tasks INDEXED BY tasks_open WHERE ended_at IS NULL LIMIT :most)"
    return int(tx.value(sql, most=most))


def count_live_jobs(tx: Tx) -> int:
    return int(tx.value("SELECT count(*) FROM jobs INDEXED BY jobs_live WHERE state != 'ended'"))


def neighbours(tx: Tx, task: int, most: int) -> list[int]:
    """The tasks that it waits for, and those that wait for it."""
    sql = """SELECT prior FROM task_order WHERE task = :task
             UNION ALL SELECT task FROM task_order WHERE prior = :task LIMIT :most"""
    return tx.column(sql, task=task, most=most)


def versions(tx: Tx, document: int, most: int) -> list[tuple[int, str, float]]:
    """The number, author and time of the latest."""
    sql = """SELECT number, name, at FROM versions JOIN sessions ON sessions.id = author
             WHERE document = :document ORDER BY number DESC LIMIT :most"""
    return tx.rows(sql, document=document, most=most)


def costs(tx: Tx, first_hour: int, step: int) -> list[tuple[int, int, int, int]]:
    """Session, number of the step, wakes and bytes, in steps of so many hours."""
    sql = """SELECT session, (hour - :first) / :step, sum(wakes), sum(bytes) FROM costs
             WHERE hour >= :first GROUP BY 1, 2"""
    return tx.rows(sql, first=first_hour, step=step)
