"""What is outstanding anywhere on the board, newest first."""

from agent_bridge.model.mail import Message
from agent_bridge.store import messages
from agent_bridge.store.database import Tx


def urgent(tx: Tx, most: int) -> list[tuple[int, str]]:
    """Each urgent message that is unread, with a reader who has not had it."""
    sql = """SELECT message, name FROM deliveries INDEXED BY deliveries_urgent CROSS JOIN sessions ON id = session
             WHERE urgent AND deliveries.state IN ('queued', 'handed') ORDER BY message DESC, name LIMIT :most"""
    return tx.rows(sql, most=most)


def questions(tx: Tx, most: int) -> list[Message]:
    asked = "SELECT message FROM deliveries INDEXED BY deliveries_asked WHERE asked"
    return tx.all(Message, f"{messages.SELECT} WHERE id IN ({asked}) ORDER BY id DESC LIMIT :most", most=most)
