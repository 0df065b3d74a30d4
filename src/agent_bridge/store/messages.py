"""Messages. Who has read which is in `deliveries`."""

from collections.abc import Iterator

from msgspec.structs import asdict

from agent_bridge.model.mail import Message
from agent_bridge.model.text import PREVIEW, WITHDRAWN, Kept
from agent_bridge.store import texts
from agent_bridge.store.database import NEWEST, Tx, columns

COLUMNS = columns(Message, "messages")
SELECT = f"SELECT {COLUMNS} FROM messages"
_FIELDS = Message.__struct_fields__[1:]
_INSERT = f"INSERT INTO messages ({', '.join(_FIELDS)}) VALUES (:{', :'.join(_FIELDS)})"


def add(tx: Tx, message: Message) -> None:
    """Store a message that holds its whole text, and give it its id."""
    if message.length > texts.START and not message.rest:
        kept = texts.keep(tx, message.text)
        message.text, message.rest = kept.start, kept.rest
    start, message.text = message.text, message.text[:PREVIEW]
    message.id = tx.insert(_INSERT, **asdict(message))
    if message.length > PREVIEW:
        tx.run("INSERT INTO bodies VALUES (:id, :text)", id=message.id, text=start)


def get(tx: Tx, id: int) -> Message | None:
    return tx.one(Message, f"{SELECT} WHERE id = :id", id=id)


def whole_text(tx: Tx, message: Message) -> str:
    return texts.whole(tx, kept_text(tx, message))


def kept_text(tx: Tx, message: Message) -> Kept:
    if message.withdrawn:  # release 0.1.0 kept its text
        return Kept(WITHDRAWN)
    if message.length <= PREVIEW:
        return Kept(message.text)
    return Kept(tx.value("SELECT text FROM bodies WHERE message = :id", id=message.id), message.rest)


def reword(tx: Tx, id: int, text: Kept) -> None:
    """Put another text in the place of a message's own, of which nothing is kept."""
    blanks = {"data": "", "hints": "", "quotes": ""}
    tx.update("messages", {"text": text.start[:PREVIEW], "rest": text.rest, "length": len(text)} | blanks, id=id)
    tx.run("DELETE FROM bodies WHERE message = :id", id=id)
    if len(text) > PREVIEW:
        tx.run("INSERT INTO bodies VALUES (:id, :text)", id=id, text=text.start)


def withdraw(tx: Tx, id: int) -> None:
    tx.update("messages", {"withdrawn": True}, id=id)
    reword(tx, id, Kept(WITHDRAWN))


def after(tx: Tx, id: int, most: int) -> list[Message]:
    return tx.all(Message, f"{SELECT} WHERE id > :id ORDER BY id LIMIT :most", id=id, most=most)


def last_id(tx: Tx) -> int:
    return int(tx.value("SELECT max(id) FROM messages") or 0)


def last_id_before(tx: Tx, at: float, since: int) -> int:
    """The end of the run of messages after `since` that are all older than `at`."""
    newer = tx.value("SELECT id FROM messages WHERE id > :since AND at >= :at ORDER BY id LIMIT 1", since=since, at=at)
    return int(newer - 1) if newer else last_id(tx)


_DELIVERIES = "SELECT message AS id FROM deliveries WHERE session = :key AND state = '{}'"
_RECEIVED = [_DELIVERIES.format(state) for state in ("queued", "handed", "delivered", "answered")]
# Each arm is one ordered index scan, so a page costs the same however much is stored.
_ARMS = {
    "all": ["SELECT id FROM messages WHERE 1"],
    "thread": ["SELECT id FROM messages WHERE id = :key", "SELECT id FROM messages WHERE thread = :key"],
    "topic": ["SELECT id FROM messages WHERE topic = :key AND topic != ''"],
    "group": ["SELECT id FROM messages WHERE address = :key AND address GLOB '#*'"],
    "task": ["SELECT id FROM messages WHERE task = :key"],
    "inbox": _RECEIVED,
    "session": ["SELECT id FROM messages WHERE sender = :key", *_RECEIVED, _DELIVERIES.format("withdrawn")],
}


def page(
    tx: Tx, by: str, key: int | str, most: int, before: int = NEWEST, after: int = 0, oldest: bool = False
) -> list[Message]:
    """Return the newest `most` of a conversation between two ids, or else the `oldest`. They come oldest first."""
    order = f"ORDER BY id {'ASC' if oldest else 'DESC'} LIMIT :most"
    arms = " UNION ".join(f"SELECT id FROM ({arm} AND id < :before AND id > :after {order})" for arm in _ARMS[by])
    found = tx.all(Message, f"{SELECT} WHERE id IN ({arms}) {order}", key=key, most=most, before=before, after=after)
    return found if oldest else found[::-1]


def backwards(tx: Tx, by: str, key: int | str, before: int, first: int) -> Iterator[Message]:
    """A conversation from `before` back, in pages that grow, since most readers stop within the first."""
    while found := page(tx, by, key, first, before):
        yield from reversed(found)
        if len(found) < first:
            return
        before, first = found[0].id, min(4 * first, 400)


def instructions(tx: Tx, task: int) -> list[Message]:
    """A task's offers, amendments and requests for rework, oldest first."""
    sql = f"{SELECT} WHERE task = :task AND kind IN ('task', 'amendment', 'rework') ORDER BY id"
    return tx.all(Message, sql, task=task)


def offers(tx: Tx, tasks: list[int]) -> list[Message]:
    sql = f"{SELECT} WHERE task IN (SELECT value FROM json_each(:tasks)) AND kind = 'task'"
    return tx.all(Message, sql, tasks=str(tasks))


def replies(tx: Tx, message: Message, to: int) -> list[Message]:
    """The replies to a message that were sent to that session and are not withdrawn, oldest first."""
    sql = f"""{SELECT} JOIN deliveries ON deliveries.message = messages.id AND session = :to
              WHERE thread = :thread AND id > :id AND reply_to = :id AND NOT withdrawn AND kind != 'notice'
              ORDER BY id"""
    return tx.all(Message, sql, thread=message.thread or message.id, id=message.id, to=to)
