"""Erasing text from the store. Rows stay, emptied, so that ids are never used again and references still resolve.

Every column that can hold text is in `ERASURES` or in `HOLDS_NO_WORDS`. A test fails for one that is in neither.
"""

import json
import re
from typing import NamedTuple

from msgspec import Struct

from agent_bridge.model.tasks import HANDED_OFF
from agent_bridge.model.text import FORGOTTEN
from agent_bridge.store import messages
from agent_bridge.store.database import Tx
from agent_bridge.store.machines import PIECE


class Selection(Struct):
    """The ids of what is to be forgotten."""

    messages: set[int] = set()
    tasks: set[int] = set()
    documents: set[int] = set()  # with all their versions
    versions: set[int] = set()
    sessions: set[int] = set()


# A landing runs its task's check, which erasing the task would remove.
_LANDING = "SELECT task FROM landings WHERE ended_at IS NULL AND task IS NOT NULL"


class Erasure(NamedTuple):
    table: str
    columns: dict[str, str]  # each with the text that it is left with
    rows: str  # a condition
    deletes: bool = False  # nothing refers to these rows, so they go


# For conditions: the ids in the `Selection`.
MESSAGES, TASKS, DOCUMENTS, VERSIONS, SESSIONS = (
    f"(SELECT value FROM json_each(:{name}))" for name in Selection.__struct_fields__
)
_THEIR_JOBS = f"(SELECT id FROM sessions JOIN assignments ON session = id WHERE job AND task IN {TASKS})"

ERASURES = [
    Erasure("messages", {"text": FORGOTTEN, "data": "", "topic": "", "hints": "", "quotes": ""}, f"id IN {MESSAGES}"),
    Erasure("bodies", {"text": ""}, f"message IN {MESSAGES}", deletes=True),
    Erasure("tasks", {"title": FORGOTTEN, "deliverable": "", "topic": "", "check_command": ""}, f"id IN {TASKS}"),
    Erasure("checks", {"run": ""}, f"task IN {TASKS}"),
    Erasure("prompts", {"text": FORGOTTEN}, f"task IN {TASKS}"),
    Erasure("assignments", {"result": FORGOTTEN, "evidence": "", "problem": ""}, f"task IN {TASKS}"),
    Erasure("task_steps", {"note": ""}, f"task IN {TASKS} OR session IN {SESSIONS}"),
    Erasure("jobs", {"output": ""}, f"session IN {_THEIR_JOBS} OR session IN {SESSIONS}"),
    Erasure(
        "approvals",
        {"detail": FORGOTTEN, "request": "", "reason": "", "grant_key": "", "command_key": ""},
        f"task IN {TASKS}",
    ),
    Erasure("work", {"base": "", "head": "", "summary": ""}, f"task IN {TASKS} OR session IN {SESSIONS}", deletes=True),
    Erasure("documents", {"title": FORGOTTEN, "topic": ""}, f"id IN {DOCUMENTS}"),
    Erasure("versions", {"body": FORGOTTEN, "context": ""}, f"id IN {VERSIONS}"),
    Erasure("acknowledgements", {"note": ""}, f"document IN {DOCUMENTS} OR session IN {SESSIONS}"),
    Erasure(
        "sessions",
        {"title": "", "status": "", "instruction": "", "problem": "", "doing": "", "question": ""},
        f"id IN {SESSIONS} OR id IN {_THEIR_JOBS}",
    ),
    Erasure("landings", {"note": "", "output": ""}, f"task IN {TASKS} OR mend_task IN {TASKS} OR author IN {SESSIONS}"),
    Erasure("edits", {"project": "", "path": ""}, f"session IN {SESSIONS}", deletes=True),
]

# These hold names, places, states and ids, and nothing that anyone wrote as a text.
HOLDS_NO_WORDS = {
    "facts": "key value",
    "requests": "key",
    "client_folders": "client folder",
    "sessions": "name kind client native_id folder project branch transcript state paused access limit_text allowance",
    "names": "name",
    "groups": "name",
    "members": "name",
    "messages": "address kind priority",
    "deliveries": "state carrier",
    "checks": "state",
    "tasks": "address status batch pool waits_for projects",
    "assignments": "status base stuck folder",
    "task_steps": "status",
    "documents": "kind project address",
    "jobs": "client model granted fork folder worktree branch base state origin target effort profile",
    "approvals": "kind tool answer",
    "landings": "project folder branch target batch state head origin search_path fault files against merged checked",
    "conflicts": "project found",
    "conflict_warnings": "project branch path",
    "machines": "name",
    "outbox": "machine",
    "received": "machine epoch",
    "pieces": "machine epoch",
    "crossings": "kind uid machine assignee",
}
# These cannot be erased by a condition.
ERASED_APART = {
    "requests": "reply",  # by `replace_replies`
    "outbox": "piece",  # by `machines/forgetting.py`
    "pieces": "piece",  # half of something that has not arrived yet, and so cannot have been chosen
}

# The tasks whose offers quote a selected text, by the words with which the quoting begins.
_QUOTING_TASKS = {
    "\n\nAmended: ": f"SELECT task FROM messages WHERE id IN {MESSAGES} AND kind = 'amendment'",
    "\n\nResult of t": f"SELECT task FROM task_order WHERE prior IN {TASKS}",
}


def _ids(selection: Selection) -> dict[str, str]:
    return {name: json.dumps(list(getattr(selection, name))) for name in Selection.__struct_fields__}


def erase(tx: Tx, selection: Selection) -> None:
    erase_quotes(tx, selection)
    ids = _ids(selection)
    for each in ERASURES:
        sets = ", ".join(f"{name} = :new_{name}" for name in each.columns)
        action = f"DELETE FROM {each.table}" if each.deletes else f"UPDATE {each.table} SET {sets}"
        tx.run(f"{action} WHERE {each.rows}", **ids, **{f"new_{name}": text for name, text in each.columns.items()})
    tx.run(f"UPDATE messages SET length = length(text) WHERE id IN {MESSAGES}", **ids)


def erase_quotes(tx: Tx, selection: Selection) -> None:
    """Erase the copies that tasks which are kept have made of the selected texts."""
    ids = _ids(selection)
    sql = f"""UPDATE task_steps SET note = '' WHERE (task, note) IN
              (SELECT task, text FROM messages WHERE id IN {MESSAGES} AND task IS NOT NULL)"""
    tx.run(sql, **ids)
    # A message that starts an ended job again is copied into a new task, as its prompt and title.
    continued = f"""(SELECT task FROM assignments
                     WHERE session IN (SELECT session FROM deliveries WHERE message IN {MESSAGES})
                     AND +offer IN (SELECT id FROM messages WHERE id IN {MESSAGES} AND kind = 'mail'))"""
    tx.run(f"UPDATE prompts SET text = :forgotten WHERE task IN {continued}", forgotten=FORGOTTEN, **ids)
    tx.run(f"UPDATE tasks SET title = :forgotten WHERE id IN {continued}", forgotten=FORGOTTEN, **ids)
    for opening, tasks in _QUOTING_TASKS.items():
        sql = f"""SELECT id, coalesce((SELECT text FROM bodies WHERE message = id), text) FROM messages
                  WHERE kind = 'task' AND task IN ({tasks}) AND id NOT IN {MESSAGES}"""
        for id, text in tx.rows(sql, **ids):
            if opening in text:
                messages.reword(tx, id, f"{text.partition(opening)[0]}\n\n{FORGOTTEN} Read the task for the rest.")


def replace_replies(tx: Tx, reply: bytes) -> None:
    """Replace the answers that are kept for replays, since any may quote mail. The requests still act only once."""
    tx.run("UPDATE requests SET reply = :reply WHERE reply IS NOT NULL", reply=reply)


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
    selection.tasks.update(tx.column(sql, **_ids(selection)))
    sql = f"""SELECT id FROM messages WHERE task IN {TASKS}
              UNION SELECT offer FROM assignments WHERE task IN {TASKS} AND offer
              UNION SELECT notice FROM landings WHERE task IN {TASKS} AND notice"""
    selection.messages.update(tx.column(sql, **_ids(selection)))
    selection.versions.update(tx.column(f"SELECT id FROM versions WHERE document IN {DOCUMENTS}", **_ids(selection)))
    sql = f"""SELECT document, min(id IN {VERSIONS} OR body = :forgotten) FROM versions
              WHERE document IN (SELECT document FROM versions WHERE id IN {VERSIONS}) GROUP BY document"""
    touched = dict(tx.rows(sql, forgotten=FORGOTTEN, **_ids(selection)))
    selection.documents.update(id for id, is_whole in touched.items() if is_whole)
    for id, text in tx.rows("SELECT id, text FROM messages WHERE kind = 'document'") if touched else ():
        if (named := re.search(r"\bd(\d+)\b", text)) and int(named[1]) in touched:
            selection.messages.add(id)


def open_tasks(tx: Tx, selection: Selection) -> list[int]:
    """Return the selected tasks that have not ended, or whose job or landing has not."""
    sql = f"""SELECT id FROM tasks WHERE id IN {TASKS} AND ended_at IS NULL
              UNION SELECT task FROM jobs WHERE task IN {TASKS} AND state != 'ended'
              UNION {_LANDING} AND task IN {TASKS}"""
    return tx.column(sql, **_ids(selection))


def unread(tx: Tx, selection: Selection) -> list[int]:
    """Return the selected messages that someone has not got yet."""
    sql = f"SELECT DISTINCT message FROM deliveries WHERE message IN {MESSAGES} AND state IN ('queued', 'handed')"
    return tx.column(sql, **_ids(selection))


def document_versions(tx: Tx, selection: Selection) -> list[tuple[int, int]]:
    """Return the document and number of each selected version."""
    sql = f"SELECT document, number FROM versions WHERE id IN {VERSIONS} ORDER BY document, number"
    return tx.rows(sql, **_ids(selection))


def involved(tx: Tx, selection: Selection) -> list[int]:
    """Return the sessions that wrote or got any of it."""
    sql = f"""SELECT sender FROM messages WHERE id IN {MESSAGES}
              UNION SELECT session FROM deliveries WHERE message IN {MESSAGES} AND (state != 'queued' OR attempts)
                  AND (state != 'withdrawn' OR attempts)
              UNION SELECT author FROM versions WHERE id IN {VERSIONS}
              UNION SELECT id FROM sessions WHERE id IN {SESSIONS}"""
    return tx.column(sql, **_ids(selection))


def shared_names(tx: Tx, selection: Selection) -> set[str]:
    """Return the names by which other machines know the selected messages, tasks and versions."""
    sql = f"""SELECT uid FROM crossings WHERE (kind = 'm' AND id IN {MESSAGES}) OR (kind = 't' AND id IN {TASKS})
              UNION SELECT uid || '.' || number FROM versions JOIN crossings ON kind = 'd' AND crossings.id = document
              WHERE versions.id IN {VERSIONS}"""
    return set(tx.column(sql, **_ids(selection)))


def next_packet(tx: Tx, machine: str, after: int) -> dict[int, bytes]:
    """Return the pieces of the outbox's next packet, by their numbers."""
    sql = """SELECT number, piece FROM outbox WHERE machine = :machine AND number > :after AND number <= (
                 SELECT min(number) FROM outbox WHERE machine = :machine AND number > :after AND NOT more)
             ORDER BY number"""
    return dict(tx.rows(sql, machine=machine, after=after))


def replace_packet(tx: Tx, machine: str, numbers: list[int], packet: bytes) -> None:
    """Put a packet in the place of a longer one. The pieces that it does not need stay, empty."""
    for place, number in enumerate(numbers):
        piece = packet[place * PIECE :] if number == numbers[-1] else packet[place * PIECE : (place + 1) * PIECE]
        tx.update("outbox", {"piece": piece}, machine=machine, number=number)


def close_questions(tx: Tx, selection: Selection) -> None:
    tx.run(f"UPDATE deliveries SET asked = 0 WHERE message IN {MESSAGES} AND asked", **_ids(selection))


def sessions_and_jobs(tx: Tx, selection: Selection) -> list[int]:
    """Return the selected sessions, and the jobs that worked on the selected tasks."""
    sql = f"SELECT id FROM sessions WHERE id IN {SESSIONS} OR id IN {_THEIR_JOBS} ORDER BY id"
    return tx.column(sql, **_ids(selection))


def in_transcripts(tx: Tx, selection: Selection, since: float) -> list[int]:
    """Return the messages since then that a transcript may hold: the selected ones, and offers that quote those."""
    quoting = " UNION ".join(_QUOTING_TASKS.values())
    sql = f"""SELECT DISTINCT message FROM deliveries JOIN sessions ON sessions.id = session
              WHERE native_id != '' AND message IN (SELECT id FROM messages WHERE at >= :since
                  AND (id IN {MESSAGES} OR (kind = 'task' AND task IN ({quoting}))))"""
    return tx.column(sql, since=since, **_ids(selection))
