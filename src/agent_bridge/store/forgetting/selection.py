"""Choosing what is to be forgotten, and finding its copies. Nothing here writes."""

import json
import re

from msgspec import Struct

from agent_bridge.model.tasks import HANDED_OFF
from agent_bridge.model.text import FORGOTTEN
from agent_bridge.store.database import Tx


class Selection(Struct):
    """The ids of what is to be forgotten."""

    messages: set[int] = set()
    tasks: set[int] = set()
    documents: set[int] = set()  # with all their versions
    versions: set[int] = set()
    sessions: set[int] = set()

    def ids(self) -> dict[str, str]:
        """Return the values for a statement that uses `MESSAGES`, `TASKS` and so on."""
        return {name: json.dumps(list(getattr(self, name))) for name in self.__struct_fields__}


# A landing runs its task's check, which erasing the task would remove.
_LANDING = "SELECT task FROM landings WHERE ended_at IS NULL AND task IS NOT NULL"


# For conditions: the ids in the `Selection`.
MESSAGES, TASKS, DOCUMENTS, VERSIONS, SESSIONS = (
    f"(SELECT value FROM json_each(:{name}))" for name in Selection.__struct_fields__
)
THEIR_JOBS = f"(SELECT id FROM sessions JOIN assignments ON session = id WHERE job AND task IN {TASKS})"

# The tasks whose offers quote a selected text, by the words with which the quoting begins.
QUOTING_TASKS = {
    "\n\nAmended: ": f"SELECT task FROM messages WHERE id IN {MESSAGES} AND kind = 'amendment'",
    "\n\nResult of t": f"SELECT task FROM task_order WHERE prior IN {TASKS}",
}


def add_older(tx: Tx, selection: Selection, before: float) -> None:
    """Select all that was last touched before then. Open tasks and live sessions are left out."""
    kept = f"SELECT id FROM tasks WHERE ended_at IS NULL OR ended_at >= :before UNION {_LANDING}"
    found = {
        "messages": f"""SELECT id FROM messages WHERE at < :before AND (task IS NULL OR task NOT IN ({kept}))
                        AND id NOT IN (SELECT offer FROM assignments WHERE offer AND task IN ({kept}))""",
        "tasks": f"SELECT id FROM tasks WHERE ended_at < :before AND id NOT IN ({_LANDING})",
        "documents": "SELECT id FROM documents WHERE at < :before",
        "versions": "SELECT id FROM versions WHERE at < :before",
        "sessions": """SELECT id FROM sessions WHERE active_at < :before AND state = 'offline'
                       AND kind IN ('agent', 'script', 'remote')
                       AND id NOT IN (SELECT session FROM assignments WHERE open)""",
    }
    for name, sql in found.items():
        getattr(selection, name).update(tx.column(sql, before=before))


def add_session(tx: Tx, selection: Selection, session: int) -> None:
    """Select what a session wrote, the mail that only it got, and the tasks that it gave, took or handed off."""
    found = {
        "messages": """SELECT id FROM messages WHERE sender = :id UNION
                       SELECT message FROM deliveries AS own WHERE session = :id AND NOT EXISTS
                           (SELECT 1 FROM deliveries WHERE message = own.message AND session != :id)""",
        "tasks": f"""SELECT id FROM tasks WHERE delegator = :id UNION SELECT task FROM assignments WHERE session = :id
                     UNION SELECT task FROM task_steps WHERE session = :id AND status = '{HANDED_OFF}'""",
        "versions": "SELECT id FROM versions WHERE author = :id",
    }
    selection.sessions.add(session)
    for name, sql in found.items():
        getattr(selection, name).update(tx.column(sql, id=session))


def add_copies(tx: Tx, selection: Selection) -> None:
    """Select what holds the same words: a task and its mail, or a document and its versions and announcements."""
    # A message that starts an ended job again becomes the prompt of a task.
    sql = f"""SELECT task FROM messages WHERE id IN {MESSAGES} AND kind IN ('task', 'result') AND task IS NOT NULL
              UNION SELECT task FROM assignments WHERE offer IN {MESSAGES}
              UNION SELECT task FROM approvals WHERE message IN {MESSAGES}"""
    selection.tasks.update(tx.column(sql, **selection.ids()))
    sql = f"""SELECT id FROM messages WHERE task IN {TASKS}
              UNION SELECT offer FROM assignments WHERE task IN {TASKS} AND offer
              UNION SELECT notice FROM landings WHERE task IN {TASKS} AND notice"""
    selection.messages.update(tx.column(sql, **selection.ids()))
    selection.versions.update(tx.column(f"SELECT id FROM versions WHERE document IN {DOCUMENTS}", **selection.ids()))
    sql = f"""SELECT document, min(id IN {VERSIONS} OR body = :forgotten) FROM versions
              WHERE document IN (SELECT document FROM versions WHERE id IN {VERSIONS}) GROUP BY document"""
    touched = dict(tx.rows(sql, forgotten=FORGOTTEN, **selection.ids()))
    selection.documents.update(id for id, is_whole in touched.items() if is_whole)
    for id, text in tx.rows("SELECT id, text FROM messages WHERE kind = 'document'") if touched else ():
        if (named := re.search(r"\bd(\d+)\b", text)) and int(named[1]) in touched:
            selection.messages.add(id)


def open_tasks(tx: Tx, selection: Selection) -> list[int]:
    """Return the selected tasks that have not ended, or whose job or landing has not."""
    sql = f"""SELECT id FROM tasks WHERE id IN {TASKS} AND ended_at IS NULL
              UNION SELECT task FROM jobs WHERE task IN {TASKS} AND state != 'ended'
              UNION {_LANDING} AND task IN {TASKS}"""
    return tx.column(sql, **selection.ids())


def unread(tx: Tx, selection: Selection) -> list[int]:
    """Return the selected messages that someone has not got yet."""
    sql = f"SELECT DISTINCT message FROM deliveries WHERE message IN {MESSAGES} AND state IN ('queued', 'handed')"
    return tx.column(sql, **selection.ids())


def document_versions(tx: Tx, selection: Selection) -> list[tuple[int, int]]:
    """Return the document and number of each selected version."""
    sql = f"SELECT document, number FROM versions WHERE id IN {VERSIONS} ORDER BY document, number"
    return tx.rows(sql, **selection.ids())


def involved(tx: Tx, selection: Selection) -> list[int]:
    """Return the sessions that wrote or got any of it."""
    sql = f"""SELECT sender FROM messages WHERE id IN {MESSAGES}
              UNION SELECT session FROM deliveries WHERE message IN {MESSAGES} AND (state != 'queued' OR attempts)
                  AND (state != 'withdrawn' OR attempts)
              UNION SELECT author FROM versions WHERE id IN {VERSIONS}
              UNION SELECT id FROM sessions WHERE id IN {SESSIONS}"""
    return tx.column(sql, **selection.ids())


def shared_names(tx: Tx, selection: Selection) -> set[str]:
    """Return the names by which other machines know the selected messages, tasks and versions."""
    sql = f"""SELECT uid FROM crossings WHERE (kind = 'm' AND id IN {MESSAGES}) OR (kind = 't' AND id IN {TASKS})
              UNION SELECT uid || '.' || number FROM versions JOIN crossings ON kind = 'd' AND crossings.id = document
              WHERE versions.id IN {VERSIONS}"""
    return set(tx.column(sql, **selection.ids()))


def sessions_and_jobs(tx: Tx, selection: Selection) -> list[int]:
    """Return the selected sessions, and the jobs that worked on the selected tasks."""
    sql = f"SELECT id FROM sessions WHERE id IN {SESSIONS} OR id IN {THEIR_JOBS} ORDER BY id"
    return tx.column(sql, **selection.ids())


def in_transcripts(tx: Tx, selection: Selection, since: float) -> list[int]:
    """Return the messages since then that a transcript may hold: the selected ones, and offers that quote those."""
    quoting = " UNION ".join(QUOTING_TASKS.values())
    sql = f"""SELECT DISTINCT message FROM deliveries JOIN sessions ON sessions.id = session
              WHERE native_id != '' AND message IN (SELECT id FROM messages WHERE at >= :since
                  AND (id IN {MESSAGES} OR (kind = 'task' AND task IN ({quoting}))))"""
    return tx.column(sql, since=since, **selection.ids())
