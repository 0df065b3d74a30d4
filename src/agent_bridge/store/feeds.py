"""Messages and documents in the order of their writing, for the search index."""

from typing import Any

from agent_bridge.model.text import Kept
from agent_bridge.store import texts
from agent_bridge.store.database import NEWEST, Tx

# Notices and announcements of documents only point at text that is stored elsewhere.
_MESSAGES = """
SELECT messages.id, 'm' || messages.id, at, sender, client,
    CASE WHEN withdrawn OR messages.kind IN ('notice', 'document') THEN ''
         ELSE coalesce((SELECT text FROM bodies WHERE message = messages.id), messages.text) END,
    (SELECT json_group_array(DISTINCT project) FROM sessions WHERE project != '' AND id IN
        (SELECT sender UNION SELECT session FROM deliveries WHERE message = messages.id)),
    (SELECT json_group_array(DISTINCT folder) FROM sessions WHERE folder != '' AND kind = 'agent' AND id IN
        (SELECT sender UNION SELECT session FROM deliveries WHERE message = messages.id)),
    iif(messages.kind IN ('notice', 'document'), '', rest), '', ''
FROM messages JOIN sessions ON sessions.id = sender WHERE messages.id = :id"""
_VERSIONS = """
SELECT versions.id, 'd' || document, versions.at, versions.author, client,
    documents.title || char(10) || context, json_array(documents.project),
    iif(sessions.project = documents.project, json_array(sessions.folder), '[]'),
    context_rest, char(10) || body, body_rest
FROM versions JOIN documents ON documents.id = document JOIN sessions ON sessions.id = versions.author
WHERE versions.id = :id"""
SERIES = {"messages": _MESSAGES, "versions": _VERSIONS}
_LATEST = " UNION ALL ".join(f"SELECT '{table}', ifnull(max(id), 0) FROM {table}" for table in (*SERIES, "sessions"))


def latest(tx: Tx) -> dict[str, int]:
    return dict(tx.rows(_LATEST))


def row(tx: Tx, series: str, id: int) -> Any:
    """Gives its number, reference, time, author, client and text, and its projects and folders as JSON, or None.

    Last come the pieces in which a long text goes on.
    """
    if not (found := tx.rows(SERIES[series], id=id)):
        return None
    *head, text, projects, folders, rest, body, body_rest = found[0]
    more = texts.pieces(tx, [Kept("", rest), Kept(body, body_rest)], 0, NEWEST) if rest or body else ()
    return (*head, text, projects, folders, list(more))


def withdrawn(tx: Tx, ids: list[int]) -> list[int]:
    """Gives those of the messages that have been withdrawn."""
    sql = "SELECT messages.id FROM json_each(:ids) CROSS JOIN messages ON messages.id = value WHERE withdrawn"
    return tx.column(sql, ids=str(ids)) if ids else []


def written(tx: Tx, series: str, id: int) -> float:
    return tx.value(f"SELECT at FROM {series} WHERE id = :id", id=id) or 0


def places(tx: Tx, after: int, through: int) -> list[Any]:
    """Gives the client's id, the folder, the project and the transcript of the sessions on this machine."""
    sql = """SELECT iif(native_id = '', '#' || id, native_id), folder, project, transcript FROM sessions
             WHERE id > :after AND id <= :through AND kind = 'agent' AND folder != '' """
    return tx.rows(sql, after=after, through=through)
