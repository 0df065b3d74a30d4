"""Erasing text from rows. Rows stay, emptied, so that ids are never used again and references still resolve.

Every column that can hold text is in `ERASURES` or in `HOLDS_NO_WORDS`. A test fails for one that is in neither.
"""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from agent_bridge.model.text import FORGOTTEN
from agent_bridge.store import deliveries, messages, texts
from agent_bridge.store.database import Tx
from agent_bridge.store.forgetting.selection import (
    DOCUMENTS,
    MESSAGES,
    QUOTING_TASKS,
    SESSIONS,
    TASKS,
    THEIR_JOBS,
    VERSIONS,
    Selection,
    unread,
)
from agent_bridge.store.machines import BYTES, OWN_BYTES, PIECE

AT_ONCE = 50  # ids in one step
ENDING = f"\n\n{FORGOTTEN} Read the task for the rest."  # of an offer that had quoted an erased text


class Erasure(NamedTuple):
    table: str
    columns: dict[str, str]  # each with the text that it is left with
    rows: dict[str, str]  # for a field of `Selection`, the condition for the rows that go with those ids
    deletes: bool = False  # nothing refers to these rows, so they go


_OF_TASKS = {"tasks": f"task IN {TASKS}"}
_OF_SESSIONS = {"sessions": f"session IN {SESSIONS}"}
ERASURES = [
    Erasure(
        "messages",
        {"text": FORGOTTEN, "rest": "", "data": "", "topic": "", "hints": "", "quotes": ""},
        {"messages": f"id IN {MESSAGES}"},
    ),
    Erasure("bodies", {"text": ""}, {"messages": f"message IN {MESSAGES}"}, deletes=True),
    Erasure(
        "tasks", {"title": FORGOTTEN, "deliverable": "", "topic": "", "check_command": ""}, {"tasks": f"id IN {TASKS}"}
    ),
    Erasure("checks", {"run": ""}, _OF_TASKS),
    Erasure("prompts", {"text": FORGOTTEN, "rest": ""}, _OF_TASKS),
    Erasure("assignments", {"result": FORGOTTEN, "result_rest": "", "evidence": "", "problem": ""}, _OF_TASKS),
    Erasure("task_steps", {"note": ""}, _OF_TASKS | {"sessions": f"session IN {SESSIONS} AND note != ''"}),
    Erasure("jobs", {"output": ""}, {"tasks": f"session IN {THEIR_JOBS}"} | _OF_SESSIONS),
    Erasure(
        "approvals", {"detail": FORGOTTEN, "request": "", "reason": "", "grant_key": "", "command_key": ""}, _OF_TASKS
    ),
    Erasure("work", {"base": "", "head": "", "summary": ""}, _OF_TASKS | _OF_SESSIONS, deletes=True),
    Erasure("documents", {"title": FORGOTTEN, "topic": ""}, {"documents": f"id IN {DOCUMENTS}"}),
    Erasure(
        "versions",
        {"body": FORGOTTEN, "body_rest": "", "context": "", "context_rest": ""},
        {"versions": f"id IN {VERSIONS}"},
    ),
    Erasure("acknowledgements", {"note": ""}, {"documents": f"document IN {DOCUMENTS}"} | _OF_SESSIONS),
    Erasure(
        "sessions",
        {"title": "", "status": "", "instruction": "", "problem": "", "doing": "", "question": ""},
        {"tasks": f"id IN {THEIR_JOBS}", "sessions": f"id IN {SESSIONS}"},
    ),
    Erasure(
        "landings",
        {"note": "", "output": ""},
        {"tasks": f"task IN {TASKS} OR mend_task IN {TASKS}", "sessions": f"author IN {SESSIONS}"},
    ),
    Erasure("edits", {"project": "", "path": ""}, _OF_SESSIONS, deletes=True),
]

# These hold names, places, states and ids, and nothing that anyone wrote as a text.
HOLDS_NO_WORDS = {
    "facts": "key value",
    "erasures": "selection",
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
    "passages": "text",  # once no row lists them
    "outbox": "piece",  # by `machines/forgetting.py`
    "pieces": "piece",  # half of something that has not arrived yet, and so cannot have been chosen
}


def begin(tx: Tx, selection: Selection) -> None:
    """Record what is to be erased, so that another daemon can finish the work."""
    tx.run("INSERT INTO erasures (selection) VALUES (:json)", json=msgspec.json.encode(selection).decode())


def unfinished(tx: Tx) -> dict[int, Selection]:
    rows = tx.rows("SELECT id, selection FROM erasures")
    return {id: msgspec.json.decode(selection, type=Selection) for id, selection in rows}


def end(tx: Tx, ids: list[int]) -> None:
    tx.run("DELETE FROM erasures WHERE id IN (SELECT value FROM json_each(:ids))", ids=str(ids))


def erase(tx: Tx, selection: Selection) -> Iterator[None]:
    """Erase a few rows at each step. No step does harm if it is taken twice."""
    for ids in _few_at_a_time(selection.tasks):
        _erase(tx, Selection(tasks=ids))
        yield
    # The selection was made earlier, and a task may have had mail since.
    for ids in _few_at_a_time(selection.tasks):
        sql = f"SELECT id FROM messages WHERE task IN {TASKS}"
        selection.messages.update(tx.column(sql, **Selection(tasks=ids).ids()))
        yield
    for name in ("messages", "documents", "versions", "sessions"):
        for ids in _few_at_a_time(getattr(selection, name)):
            _erase(tx, Selection(**{name: ids}))
            yield


def _few_at_a_time(ids: set[int]) -> Iterator[set[int]]:
    ordered = sorted(ids)  # so that a step touches few pages
    return (set(ordered[start : start + AT_ONCE]) for start in range(0, len(ordered), AT_ONCE))


def _erase(tx: Tx, few: Selection) -> None:
    ids = few.ids()
    for message in unread(tx, few):
        deliveries.withdraw(tx, message)
    tx.run(f"UPDATE deliveries SET asked = 0 WHERE message IN {MESSAGES} AND asked", **ids)
    erase_quotes(tx, few)
    for each in ERASURES:
        sets = ", ".join(f"{name} = :new_{name}" for name in each.columns)
        action = f"DELETE FROM {each.table}" if each.deletes else f"UPDATE {each.table} SET {sets}"
        for kind, rows in each.rows.items():
            if getattr(few, kind):
                tx.run(f"{action} WHERE {rows}", **ids, **{f"new_{name}": text for name, text in each.columns.items()})
    tx.run(f"UPDATE messages SET length = length(text) WHERE id IN {MESSAGES}", **ids)


def erase_quotes(tx: Tx, selection: Selection) -> None:
    """Erase the copies that other tasks have made of the selected texts."""
    ids = selection.ids()
    sql = f"""UPDATE task_steps SET note = '' WHERE (task, note) IN
              (SELECT task, text FROM messages WHERE id IN {MESSAGES} AND task IS NOT NULL)"""
    tx.run(sql, **ids)
    # A message that starts an ended job again is copied into a new task, as its prompt and title.
    mail = f"SELECT id FROM messages WHERE id IN {MESSAGES} AND kind = 'mail'"
    continued = f"(SELECT task FROM assignments WHERE offer IN ({mail}))"
    tx.run(f"UPDATE prompts SET text = :forgotten, rest = '' WHERE task IN {continued}", forgotten=FORGOTTEN, **ids)
    tx.run(f"UPDATE tasks SET title = :forgotten WHERE id IN {continued}", forgotten=FORGOTTEN, **ids)
    for opening, tasks in QUOTING_TASKS.items():
        for offer in messages.offers(tx, tx.column(tasks, **ids)):
            text = messages.kept_text(tx, offer)
            if (start := texts.find(tx, text, opening)) >= 0:
                messages.reword(tx, offer.id, texts.keep(tx, texts.cut_off(tx, text, start), ENDING))


def replace_replies(tx: Tx, reply: bytes) -> Iterator[None]:
    """Replace the answers that are kept for replays, since any may quote mail. The requests still act only once."""
    sql = "UPDATE requests SET reply = :reply WHERE reply IS NOT NULL AND rowid >= :start AND rowid < :start + :most"
    first, last = (tx.value(f"SELECT coalesce({end}(rowid), 0) FROM requests") for end in ("min", "max"))
    for start in range(first, last + 1, AT_ONCE):
        tx.run(sql, reply=reply, start=start, most=AT_ONCE)
        yield


def next_packet(tx: Tx, machine: str, after: int) -> dict[int, bytes]:
    """Return the pieces of the outbox's next packet, by their numbers."""
    sql = f"""SELECT number, {BYTES} FROM outbox WHERE machine = :machine AND number > :after AND number <= (
                 SELECT min(number) FROM outbox WHERE machine = :machine AND number > :after AND NOT more)
             ORDER BY number"""
    return dict(tx.rows(sql, machine=machine, after=after))


def replace_packet(tx: Tx, machine: str, numbers: list[int], packet: bytes) -> None:
    """Put a packet in the place of a longer one. The pieces that it does not need stay, empty."""
    for place, number in enumerate(numbers):
        piece = packet[place * PIECE :] if number == numbers[-1] else packet[place * PIECE : (place + 1) * PIECE]
        tx.update("outbox", OWN_BYTES | {"piece": piece}, machine=machine, number=number)
