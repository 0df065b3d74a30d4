"""What crosses between machines: the outbox, how far each sender has got, and the shared names of things."""

from msgspec import Struct

from agent_bridge.model.sessions import Session
from agent_bridge.store import records, sessions
from agent_bridge.store.database import Tx

PIECE = 60_000  # bytes; under the smallest payload limit that a server is likely to have
# The bytes of a row of the outbox, and the columns of a row that holds them itself.
BYTES = "coalesce((SELECT substr(CAST(text AS BLOB), start + 1, size) FROM passages WHERE id = passage), piece)"
OWN_BYTES: dict[str, object] = {"passage": None, "start": 0, "size": 0}


class Span(Struct):
    """So many of the first bytes of a passage."""

    passage: int
    size: int


class Crossing(Struct):
    id: int
    uid: str
    machine: str
    assignee: str


def names(tx: Tx) -> list[str]:
    """Return the machines that we know of, less those that are retired."""
    return [name for name in tx.column("SELECT name FROM machines") if not is_retired(tx, name)]


def is_retired(tx: Tx, machine: str) -> bool:
    return bool(records.fact(tx, f"retired {machine}"))


def retire(tx: Tx, machine: str) -> int:
    """Returns how many pieces were dropped. Its count of pieces stays, so that no number is used twice."""
    records.set_fact(tx, f"retired {machine}", 1)
    return tx.run("DELETE FROM outbox WHERE machine = :machine", machine=machine)


def welcome_back(tx: Tx, machine: str) -> None:
    """A retired machine that is heard from again has missed documents, so it is due their history once more."""
    if is_retired(tx, machine):
        sql = "DELETE FROM facts WHERE key = 'retired ' || :machine OR key GLOB 'history for ' || :machine || '/*'"
        tx.run(sql, machine=machine)


def all_sessions_of(tx: Tx, machine: str) -> list[Session]:
    return tx.all(Session, f"{sessions.SELECT} WHERE kind = 'remote' AND name GLOB '*@' || :machine", machine=machine)


def tasks_owned_by(tx: Tx, machine: str) -> list[int]:
    return tx.column("SELECT id FROM crossings WHERE kind = 't' AND machine = :machine", machine=machine)


def add(tx: Tx, machine: str) -> None:
    tx.run("INSERT OR IGNORE INTO machines (name) VALUES (:machine)", machine=machine)


def sessions_of(tx: Tx, machine: str) -> list[Session]:
    """The live ones."""
    sql = f"{sessions.SELECT} INDEXED BY sessions_live WHERE state != 'offline' AND name GLOB '*@' || :machine"
    return tx.all(Session, sql, machine=machine)


def remote_assignees(tx: Tx) -> list[str]:
    """Return the names of the sessions on other machines that hold an open task."""
    sql = """SELECT DISTINCT name FROM tasks INDEXED BY tasks_open CROSS JOIN assignments ON task = tasks.id
             CROSS JOIN sessions ON sessions.id = session WHERE ended_at IS NULL AND open AND kind = 'remote'"""
    return tx.column(sql)


def parties_to(tx: Tx, message: int) -> list[str]:
    """Return the names of a message's sender, and of the recipients that have not read it."""
    sql = """SELECT name FROM sessions WHERE id IN (SELECT sender FROM messages WHERE id = :message
                 UNION SELECT session FROM deliveries WHERE message = :message AND state = 'queued')"""
    return tx.column(sql, message=message)


def enqueue(tx: Tx, machine: str, *parts: bytes | Span) -> None:
    """Add the packet that these parts make up."""
    if is_retired(tx, machine):
        return
    pieces = [piece for part in parts for piece in _cut(part)]
    sql = "INSERT INTO machines VALUES (:machine, :more) ON CONFLICT DO UPDATE SET sent = sent + :more RETURNING sent"
    last = tx.value(sql, machine=machine, more=len(pieces))
    sql = "INSERT INTO outbox VALUES (:machine, :number, :more, :piece, :passage, :start, :size)"
    for number, piece in enumerate(pieces, last - len(pieces) + 1):
        tx.run(sql, machine=machine, number=number, more=number < last, **piece)


def _cut(part: bytes | Span) -> list[dict[str, object]]:
    """Return the outbox's columns for each piece of a part."""
    if isinstance(part, bytes):
        return [OWN_BYTES | {"piece": part[start : start + PIECE]} for start in range(0, len(part), PIECE)]
    return [
        {"piece": b"", "passage": part.passage, "start": start, "size": min(PIECE, part.size - start)}
        for start in range(0, part.size, PIECE)
    ]


def outbox(tx: Tx, machine: str, after: int, most: int) -> list[tuple[int, bool, bytes]]:
    sql = f"""SELECT number, more, {BYTES} FROM outbox WHERE machine = :machine AND number > :after
              ORDER BY number LIMIT :most"""
    return tx.rows(sql, machine=machine, after=after, most=most)


def oldest(tx: Tx, machine: str) -> int | None:
    number: int | None = tx.value("SELECT min(number) FROM outbox WHERE machine = :machine", machine=machine)
    return number


def backlog(tx: Tx) -> dict[str, int]:
    return dict(tx.rows("SELECT machine, count(*) FROM outbox GROUP BY machine"))


def confirm(tx: Tx, machine: str, number: int) -> bool:
    """Forget whole packets only, so that a receiver that has lost its store is never sent half of one.

    Returns whether any of them had named a passage.
    """
    sql = """DELETE FROM outbox WHERE machine = :machine AND number <= (
                 SELECT number FROM outbox WHERE machine = :machine AND number <= :number AND NOT more
                 ORDER BY number DESC LIMIT 1) RETURNING passage"""
    return any(tx.column(sql, machine=machine, number=number))


def received(tx: Tx, machine: str, epoch: str) -> int:
    sql = "SELECT number FROM received WHERE machine = :machine AND epoch = :epoch"
    return int(tx.value(sql, machine=machine, epoch=epoch) or 0)


def set_received(tx: Tx, machine: str, epoch: str, number: int) -> None:
    tx.run(
        "INSERT OR REPLACE INTO received VALUES (:machine, :epoch, :number)",
        machine=machine,
        epoch=epoch,
        number=number,
    )


def keep_piece(tx: Tx, machine: str, epoch: str, piece: bytes, most: int) -> None:
    """Pieces past the limit are dropped, which makes their packet fail its checks."""
    sql = """INSERT INTO pieces SELECT :machine, :epoch, :piece
             WHERE (SELECT count(*) FROM pieces WHERE machine = :machine) < :most"""
    tx.run(sql, machine=machine, epoch=epoch, piece=piece, most=most)


def kept_pieces(tx: Tx, machine: str, epoch: str) -> list[bytes]:
    sql = "SELECT piece FROM pieces WHERE machine = :machine AND epoch = :epoch ORDER BY rowid"
    return tx.column(sql, machine=machine, epoch=epoch)


def drop_pieces(tx: Tx, machine: str, epoch: str) -> None:
    tx.run("DELETE FROM pieces WHERE machine = :machine AND epoch = :epoch", machine=machine, epoch=epoch)


_CROSSINGS = "SELECT id, uid, machine, assignee FROM crossings"


def crossing(tx: Tx, kind: str, id: int) -> Crossing | None:
    return tx.one(Crossing, f"{_CROSSINGS} WHERE kind = :kind AND id = :id", kind=kind, id=id)


def copies(tx: Tx, uid: str) -> list[Crossing]:
    return tx.all(Crossing, f"{_CROSSINGS} WHERE uid = :uid", uid=uid)


def shared_versions(tx: Tx) -> list[tuple[int, int]]:
    """The document and number of each version of our own shared documents, oldest first."""
    sql = """SELECT document, number FROM versions WHERE document IN
             (SELECT id FROM crossings WHERE kind = 'd' AND machine = '') ORDER BY id"""
    return tx.rows(sql)


def known_as(tx: Tx, ref: str) -> list[Crossing]:
    """Our copies of what its owner calls `m42@laptop`, the newest first."""
    return tx.all(Crossing, f"{_CROSSINGS} WHERE uid > :ref || '/' AND uid < :ref || '0' ORDER BY id DESC", ref=ref)


def cross(tx: Tx, id: int, uid: str, machine: str = "", assignee: str = "") -> None:
    sql = "INSERT OR REPLACE INTO crossings VALUES (:kind, :id, :uid, :machine, :assignee)"
    tx.run(sql, kind=uid[0], id=id, uid=uid, machine=machine, assignee=assignee)


def any_receipt_due(tx: Tx) -> bool:
    return bool(tx.value("SELECT 1 FROM receipts_due LIMIT 1"))


def take_receipts(tx: Tx) -> list[tuple[str, str, str, int, bool]]:
    """The sender's machine, the message's uid, the name and id that it was addressed to, and whether it is answered."""
    sql = """SELECT machine, uid, name, sessions.id, deliveries.state = 'answered' FROM receipts_due
             CROSS JOIN deliveries USING (message, session)
             JOIN crossings ON crossings.kind = 'm' AND crossings.id = message
             JOIN sessions ON sessions.id = coalesce(
                 (SELECT session FROM names WHERE name = assignee), deliveries.line, deliveries.session)"""
    due = tx.rows(sql)
    tx.run("DELETE FROM receipts_due")
    return due


def set_receipt(tx: Tx, message: int, session: int, answered: bool) -> None:
    sql = """UPDATE deliveries SET state = iif(:answered, 'answered', 'delivered')
             WHERE message = :message AND session = :session AND state != 'answered'"""
    tx.run(sql, message=message, session=session, answered=answered)
