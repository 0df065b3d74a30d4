"""Each recipient's copy of a message, and its way from `queued` to `delivered`."""

from msgspec import Struct

from agent_bridge.model.mail import REMINDER, Message, Receipt
from agent_bridge.store import messages
from agent_bridge.store.database import Tx

QUIET, DUE, RUNG = 0, 1, 2
PUSH = "push"
MOST_PUSHES = 3

_UNREAD = "state IN ('queued', 'handed')"
_IN_INBOX = f"{_UNREAD} AND (state = 'queued' OR carrier = '{PUSH}')"  # a push is no proof that it was read
_JOINED = "FROM deliveries JOIN messages ON messages.id = message"
_HANDED = """state = 'handed' AND carrier = :carrier AND session = coalesce(:session, session)
             AND ticket = coalesce(:ticket, ticket)"""


class Waiting(Struct):
    message: Message
    repeat: bool


def add(tx: Tx, message: Message, session: int, wake: bool, line: int | None) -> None:
    sql = """INSERT OR IGNORE INTO deliveries (message, session, wake, urgent, asked, line)
             VALUES (:id, :session, :wake, :urgent, :ask, :line)"""
    tx.run(
        sql, id=message.id, session=session, wake=wake, urgent=message.priority == "urgent", ask=message.ask, line=line
    )


def any_waiting(tx: Tx, session: int) -> bool:
    """Whether `inbox` would return anything."""
    sql = f"SELECT 1 FROM deliveries WHERE session = :session AND {_IN_INBOX} LIMIT 1"
    return bool(tx.value(sql, session=session))


def count_unread(tx: Tx, session: int, most: int = 1000, state: str = _UNREAD) -> int:
    sql = f"SELECT count(*) FROM (SELECT 1 FROM deliveries WHERE session = :session AND {state} LIMIT :most)"
    return int(tx.value(sql, session=session, most=most))


def count_queued(tx: Tx, session: int) -> int:
    return count_unread(tx, session, state="state = 'queued'")


_FILTERS = {
    "sender": "sender = :sender",
    "topic": "topic = :topic",
    "task": "task = :task",
    "thread": "coalesce(thread, id) = :thread",
    "kind": "kind = :kind",
    "urgent": "urgent = :urgent",
}


def waiting(tx: Tx, session: int, most: int, pushed: bool = False, **only: int | str | None) -> list[Waiting]:
    """Queued mail, oldest first; with `pushed`, also what was pushed with no proof that it arrived."""
    filters = "".join([f" AND {_FILTERS[name]}" for name, value in only.items() if value is not None])
    select = f"SELECT {messages.COLUMNS}, attempts OR state = 'handed' {_JOINED} WHERE session = :session{filters}"
    rows = tx.rows(f"{select} AND state = 'queued' ORDER BY message LIMIT :most", session=session, most=most, **only)
    if pushed:
        rows += tx.rows(f"{select} AND state = 'handed' AND carrier = '{PUSH}'", session=session, **only)
        rows = sorted(rows)[:most]
    return [Waiting(Message(*row[:-1]), bool(row[-1])) for row in rows]


def urgent(tx: Tx, session: int, most: int) -> list[Message]:
    sql = f"""SELECT {messages.COLUMNS} FROM deliveries INDEXED BY deliveries_urgent JOIN messages ON id = message
              WHERE session = :session AND urgent AND {_IN_INBOX} ORDER BY message LIMIT :most"""
    return tx.all(Message, sql, session=session, most=most)


def any_pressing(tx: Tx, session: int) -> bool:
    """Whether `inbox` would return urgent mail, or a question that is worth a wake."""
    sql = f"""SELECT 1 FROM deliveries INDEXED BY deliveries_asked WHERE session = :session AND asked
              AND wake != {QUIET} AND {_IN_INBOX} LIMIT 1"""
    return bool(tx.value(sql, session=session) or urgent(tx, session, 1))


def _each(tx: Tx, change: str, session: int, ids: list[int], **values: int | str) -> list[int]:
    """Change those that are unread, and return them."""
    sql = f"UPDATE deliveries SET {change} WHERE message = :id AND session = :session AND +{_UNREAD}"
    return [id for id in ids if tx.run(sql, id=id, session=session, **values)]


def hand(tx: Tx, session: int, ids: list[int], carrier: str, ticket: int) -> list[int]:
    return _each(
        tx, "state = 'handed', carrier = :carrier, ticket = :ticket", session, ids, carrier=carrier, ticket=ticket
    )


def deliver(tx: Tx, session: int, ids: list[int]) -> list[int]:
    return _each(tx, "state = 'delivered', carrier = NULL", session, ids)


def doubt(tx: Tx, session: int, ids: list[int]) -> list[int]:
    return _each(tx, "attempts = attempts + 1", session, ids)


def handed(tx: Tx, session: int) -> list[tuple[str, int]]:
    """The carrier and ticket of all that is on its way to the session."""
    sql = "SELECT DISTINCT carrier, ticket FROM deliveries WHERE session = :session AND state = 'handed'"
    return tx.rows(sql, session=session)


def tickets(tx: Tx, session: int, carrier: str) -> list[int]:
    return [ticket for each, ticket in handed(tx, session) if each == carrier]


def carriers(tx: Tx) -> list[str]:
    return tx.column("SELECT DISTINCT carrier FROM deliveries INDEXED BY deliveries_handed WHERE state = 'handed'")


def confirm(tx: Tx, carrier: str, ticket: int | None = None, session: int | None = None) -> list[tuple[int, int]]:
    """Returns each message and its reader."""
    sql = f"UPDATE deliveries SET state = 'delivered' WHERE {_HANDED} RETURNING message, session"
    return tx.rows(sql, carrier=carrier, ticket=ticket, session=session)


def release(tx: Tx, carrier: str, ticket: int | None = None, session: int | None = None, seen: bool = True) -> set[int]:
    """Queue handed mail again, as a repeat if it may have been `seen`. Returns the sessions concerned."""
    sql = f"""UPDATE deliveries SET state = 'queued', attempts = attempts + :seen,
              wake = iif(attempts + :seen >= {MOST_PUSHES}, {QUIET}, wake) WHERE {_HANDED} RETURNING session"""
    return set(tx.column(sql, carrier=carrier, ticket=ticket, session=session, seen=seen))


def unconfirm(tx: Tx, session: int, ids: list[int]) -> None:
    sql = """UPDATE deliveries SET state = 'queued', attempts = attempts + 1 WHERE session = :session
             AND +state IN ('handed', 'delivered') AND message IN (SELECT value FROM json_each(:ids))"""
    tx.run(sql, session=session, ids=str(ids))


def has_wake(tx: Tx, session: int, wake: int) -> bool:
    sql = "SELECT 1 FROM deliveries WHERE session = :session AND state = 'queued' AND wake = :wake LIMIT 1"
    return bool(tx.value(sql, session=session, wake=wake))


def move_wakes(tx: Tx, session: int, old: int, new: int) -> int:
    sql = "UPDATE deliveries SET wake = :new WHERE session = :session AND state = 'queued' AND wake = :old"
    return tx.run(sql, session=session, old=old, new=new)


def answer(tx: Tx, message: int, session: int, asked: bool = False) -> None:
    sql = """UPDATE deliveries SET state = 'answered', asked = asked AND :asked
             WHERE message = :message AND session = :session AND state != 'withdrawn'"""
    tx.run(sql, message=message, session=session, asked=asked)


def close_question(tx: Tx, message: int) -> None:
    tx.run("UPDATE deliveries SET asked = 0 WHERE message = :message AND asked", message=message)


def reopen_question(tx: Tx, message: int) -> None:
    sql = """UPDATE deliveries SET asked = 1, state = iif(state = 'answered', 'delivered', state)
             WHERE message = :message AND state != 'withdrawn'"""
    tx.run(sql, message=message)


def was_sent_to(tx: Tx, message: int, session: int, line: int | None) -> bool:
    """Whether the message went to that session, or through its line."""
    sql = "SELECT 1 FROM deliveries WHERE message = :message AND (+session = :session OR line = :line)"
    return bool(tx.value(sql, message=message, session=session, line=line))


def told_of_document(tx: Tx, document: int, session: int) -> bool:
    sql = """SELECT 1 FROM messages CROSS JOIN deliveries ON message = messages.id AND session = :session
             WHERE document = :document LIMIT 1"""
    return bool(tx.value(sql, document=document, session=session))


def unanswered_about(tx: Tx, task: int, session: int, since: float) -> list[Message]:
    """The mail about a task, sent after `since`, that the session has been shown and has not answered."""
    sql = f"""SELECT {messages.COLUMNS} FROM messages CROSS JOIN deliveries ON id = message AND session = :session
              WHERE task = :task AND kind = 'mail' AND at >= :since AND NOT withdrawn
              AND +state IN ('handed', 'delivered') ORDER BY id"""
    return tx.all(Message, sql, task=task, session=session, since=since)


def read_since(tx: Tx, session: int, since: float, most: int = 100) -> list[Message]:
    """The latest mail that the session has read and not answered, if it was sent after `since`."""
    sql = f"""SELECT {messages.COLUMNS} {_JOINED} WHERE session = :session AND state = 'delivered'
              ORDER BY message DESC LIMIT :most"""
    return [each for each in tx.all(Message, sql, session=session, most=most) if each.at >= since]


def withdraw(tx: Tx, message: int, session: int | None = None) -> list[int]:
    """Take back what has not left. Returns the recipients who have it, or may have."""
    theirs = "message = :message AND +session = coalesce(:session, session)"
    sql = f"SELECT session FROM deliveries WHERE {theirs} AND state != 'withdrawn' AND (state != 'queued' OR attempts)"
    reached = tx.column(sql, message=message, session=session)
    sql = f"UPDATE deliveries SET asked = 0, state = iif({_UNREAD}, 'withdrawn', state) WHERE {theirs}"
    tx.run(sql, message=message, session=session)
    return reached


def receipts(tx: Tx, message: int) -> list[tuple[int, Receipt, int]]:
    sql = "SELECT session, iif(state = 'handed', 'queued', state), wake FROM deliveries WHERE message = :message"
    return tx.rows(sql, message=message)


def state(tx: Tx, message: int | None, session: int) -> str | None:
    sql = "SELECT state FROM deliveries WHERE message = :message AND session = :session"
    found: str | None = tx.value(sql, message=message, session=session)
    return found


def questions_to(tx: Tx, session: int, most: int = -1) -> list[Message]:
    sql = f"SELECT {messages.COLUMNS} {_JOINED} WHERE session = :session AND asked ORDER BY message DESC LIMIT :most"
    return tx.all(Message, sql, session=session, most=most)


def questions_from(tx: Tx, sender: int, most: int) -> list[Message]:
    sql = f"""SELECT DISTINCT {messages.COLUMNS} FROM deliveries INDEXED BY deliveries_asked
              CROSS JOIN messages ON id = message WHERE asked AND sender = :sender LIMIT :most"""
    return tx.all(Message, sql, sender=sender, most=most)


def move_line_mail(tx: Tx, line: int, source: int, target: int) -> int:
    """Pass on what came through a line and is still queued."""
    sql = """UPDATE OR IGNORE deliveries SET session = :target, wake = min(wake, 1)
             WHERE session = :source AND state = 'queued' AND line = :line
             AND (SELECT sender FROM messages WHERE id = message) != :target"""
    return tx.run(sql, line=line, source=source, target=target)


def forward(tx: Tx, source: int, target: int) -> None:
    """Pass on the queued mail that `Message.follows_window` lets follow a cleared window."""
    sql = f"""UPDATE OR IGNORE deliveries SET session = :target, wake = min(wake, {DUE})
              WHERE session = :source AND state = 'queued' AND (
                  SELECT kind NOT IN ('task', 'amendment') AND topic != :reminder AND sender != :target
                  FROM messages WHERE id = message)"""
    tx.run(sql, source=source, target=target, reminder=REMINDER)


def move_results(tx: Tx, source: int, target: int) -> None:
    sql = f"""UPDATE OR IGNORE deliveries SET session = :target, state = 'queued' WHERE session = :source AND {_UNREAD}
              AND (SELECT kind FROM messages WHERE id = message) = 'result'"""
    tx.run(sql, source=source, target=target)


def move_task_mail(tx: Tx, task: int, source: int, target: int) -> None:
    """Pass on what the task's assignees have written of it that is unread, or still wants an answer."""
    sql = f"""UPDATE OR IGNORE deliveries SET session = :target, state = 'queued', wake = min(wake, {DUE})
              WHERE session = :source AND (+{_UNREAD} OR asked)
              AND message IN (SELECT id FROM messages WHERE task = :task AND kind = 'mail'
                              AND sender IN (SELECT session FROM assignments WHERE task = :task))"""
    tx.run(sql, task=task, source=source, target=target)


def move_amendments(tx: Tx, task: int, source: int, target: int) -> None:
    sql = """UPDATE OR IGNORE deliveries SET session = :target WHERE session = :source AND +state = 'queued'
             AND message IN (SELECT id FROM messages WHERE task = :task AND kind = 'amendment')"""
    tx.run(sql, task=task, source=source, target=target)


def wake_for_batch(tx: Tx, session: int, batch: str) -> None:
    """Make the results that were held back for the rest of their batch due a wake."""
    sql = f"""UPDATE deliveries SET wake = {DUE} WHERE session = :session AND +state = 'queued' AND wake = {QUIET}
              AND message IN (SELECT notice FROM tasks WHERE batch = :batch AND batch != '')"""
    tx.run(sql, session=session, batch=batch)
