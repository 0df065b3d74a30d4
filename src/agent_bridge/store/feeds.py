"""Messages and documents in the order of their writing, for the search index."""

from typing import Any

from agent_bridge.store.database import Tx

# Notices and announcements of documents only point at text that is stored elsewhere.
_MESSAGES = """
SELECT messages.id, 'm' || messages.id, at, sender, client,
    CASE WHEN withdrawn OR messages.kind IN ('notice', 'document') THEN ''
         ELSE coalesce((SELECT text FROM bodies WHERE message = messages.id), messages.text) END,
    (SELECT json_group_array(DISTINCT project) FROM sessions WHERE project != '' AND id IN
        (SELECT sender UNION SELECT session FROM deliveries WHERE message = messages.id))
FROM messages JOIN sessions ON sessions.id = sender WHERE messages.id = :id"""
_VERSIONS = """
SELECT versions.id, 'd' || document, versions.at, versions.author, client,
    documents.title || char(10) || context || char(10) || body, json_array(documents.project)
FROM versions JOIN documents ON documents.id = document JOIN sessions ON sessions.id = versions.author
WHERE versions.id = :id"""
SERIES = {"messages": _MESSAGES, "versions": _VERSIONS}


def latest(tx: Tx) -> dict[str, int]:
    return {series: tx.value(f"SELECT max(id) FROM {series}") or 0 for series in SERIES}


def row(tx: Tx, series: str, id: int) -> Any:
    """Its number, reference, time, author, the author's client, its text, and its projects as JSON. None at a gap."""
    return next(iter(tx.rows(SERIES[series], id=id)), None)
