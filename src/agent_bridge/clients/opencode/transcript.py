"""opencode's sessions: rows of `opencode.db`, or before that database, JSON files under `storage`.

Rows change in place, so reading goes on from the first message that is not as it was. The database also holds
credentials: only `session`, `message` and `part` are read.
"""

import os
import re
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import apsw

from agent_bridge.clients import calls, records
from agent_bridge.clients.records import Record, number, string
from agent_bridge.model.transcript import SLOTS, Bookmark, Change, Cut, Facts, Said, Stamp

KNOWN = {
    *("text", "reasoning", "tool", "step-start", "step-finish", "file", "patch", "snapshot", "agent", "subtask"),
    *("compaction", "retry"),
}
REFUSAL = re.compile(r"(?:Error: )?The user rejected permission to use this [^:\n]*feedback: ")
# A session's own time does not move with each part, so the parts of its last messages are looked at too.
SESSIONS = """
SELECT id, time_updated, title, (SELECT count(*) FROM message WHERE session_id = session.id),
    (SELECT count(*) || ' ' || max(time_updated) || ' ' || sum(octet_length(data)) FROM part WHERE message_id IN
        (SELECT id FROM message WHERE session_id = session.id ORDER BY time_created DESC, id DESC LIMIT 4))
FROM session WHERE instr(? || '#' || id, ?)"""
MESSAGES = """
SELECT id, time_created, time_updated || ' ' || octet_length(data) || ' ' ||
    (SELECT count(*) || ' ' || total(time_updated) || ' ' || total(octet_length(data)) FROM part
     WHERE message_id = message.id)
FROM message WHERE session_id = ? ORDER BY time_created, id"""
PARTS = """
SELECT iif(octet_length(data) < :most, CAST(data AS BLOB), x'7b') FROM part WHERE message_id = :id ORDER BY id"""

# A message's id, its time, and a text that differs once it has changed.
Listed = tuple[str, int, str]
Load = Callable[[str], Iterator[Record | None]]


def find(folder: str, part: str) -> dict[str, Stamp]:
    # Each release channel has a database of its own, and `OPENCODE_DB` may name yet another.
    databases = [path for path in records.listing(folder)[0] if path.endswith(".db")]
    if not databases:
        return records.stamps(os.path.join(folder, "storage", "session"), part, (".json",), depth=1)
    found: dict[str, Stamp] = {}
    for path in databases:
        found |= _in_database(path, part)
    return found


def _in_database(path: str, part: str) -> dict[str, Stamp]:
    if not (stamp := records.stamp(path)):
        return {}
    log = records.stamp(path + "-wal") or stamp
    # A commit shows only some time after the write that stamps the file, so a fresh stamp proves nothing.
    settled = time.time_ns() - max(stamp.modified_ns, log.modified_ns) > records.SETTLED_NS
    try:
        return (_sessions if settled else _sessions.__wrapped__)(path, part, stamp, log)
    except OSError:
        if not os.path.basename(path).startswith("opencode") or part not in f"{path}#":
            return {}
        # The database stands in for its sessions, and `read` reports why it cannot be used.
        return {f"{path}#": stamp}


def resume(session: str) -> list[str]:
    return ["opencode", "--session", session]


def variables(address: str) -> dict[str, str]:
    """Gives what any build of opencode needs in order to open the database that a session is in."""
    name = os.path.basename(address.rpartition("#")[0])
    return {"OPENCODE_DB": name} if name not in ("", "opencode.db") else {}


def seek(mark: Bookmark, position: int) -> Bookmark:
    return Bookmark(Facts(), memo={"seen": [row for row in mark.memo.get("seen", []) if row[0] < position // SLOTS]})


@contextmanager
def opened(address: str, facts: Facts) -> Iterator[tuple[Record, list[Listed], Load]]:
    """Give a session's own record, its messages, and a function that loads a message and then its parts."""
    with _from_files(address) if address.endswith(".json") else _from_database(address) as (session, listed, load):
        facts.id, facts.folder = string(session.get("id")), string(session.get("directory"))
        facts.parent = string(session.get("parent_id") or session.get("parentID"))
        yield session, listed, load


def read(address: str, mark: Bookmark) -> Iterator[list[Change]]:
    facts = mark.facts
    with opened(address, facts) as (session, listed, load):
        title = string(session.get("title"))
        facts.title = "" if title.startswith(("New session - ", "Child session - ")) else title
        # An undo hides the messages from one on, and deletes them only at the next prompt.
        undone = session["revert"].get("messageID") if isinstance(session.get("revert"), dict) else None
        # For each message read: its number, its checksum and the counts up to it.
        seen = mark.memo.setdefault("seen", [])
        same = 0
        for row, (name, _, version) in zip(seen, listed, strict=False):
            if name == undone or row[1] != zlib.crc32(f"{name} {version}".encode()):
                break
            same += 1
        changed = seen[same:]
        del seen[same:]
        facts.tool_calls, facts.compactions, facts.damaged, facts.unknown = seen[-1][2:] if seen else (0, 0, 0, 0)
        yield [Cut(changed[0][0] * SLOTS)] if changed else []
        for name, created, version in listed[same:]:
            if name == undone:
                break
            # Times serve as numbers because they are not used again after an undo, so cursors stay good.
            ordinal = max(number(created), seen[-1][0] + 1 if seen else 0)
            changes = _message(load(name), ordinal * SLOTS, facts)
            counts = facts.tool_calls, facts.compactions, facts.damaged, facts.unknown
            seen.append([ordinal, zlib.crc32(f"{name} {version}".encode()), *counts])
            facts.records = {"message": len(seen)}
            yield changes


def _message(loaded: Iterator[Record | None], position: int, facts: Facts) -> list[Change]:
    message = next(loaded, None) or {}
    if message.get("role") not in ("user", "assistant"):
        facts.unknown += 1
        return []
    facts.model = string(message.get("modelID")) or facts.model
    match message.get("tokens"):
        case {"input": used, "output": made, "cache": {"read": cached, "write": stored}} if used or cached:
            facts.context_tokens = sum(map(number, (used, made, cached, stored)))
    created = message["time"].get("created") if isinstance(message.get("time"), dict) else 0
    at = records.seconds(created)
    final = finish != "tool-calls" if (finish := message.get("finish")) else None
    said = [each for part in loaded for each in _part(part, message, facts)]
    # A fork gives its copies new ids, but keeps their times.
    return records.entries(said, position, at, str(at or ""), final)


def _part(part: Record | None, message: Record, facts: Facts) -> list[Said]:
    if part is None:
        facts.damaged += 1
        return []
    match part:
        case {"type": "text", "text": str(text)} if message["role"] == "assistant":
            return [Said("tool", "notice", text) if message.get("summary") is True else Said("assistant", "text", text)]
        case {"type": "text", "text": str(text), "metadata": {"bridge": _}}:
            return [Said("peer", "text", text)]
        case {"type": "text", "text": str(text)}:
            if records.from_bridge(text):
                return [Said("peer", "text", text)]
            if part.get("synthetic") or part.get("ignored"):
                return [Said("tool", "notice", text)]
            return [Said("peer" if facts.parent else "user", "text", text)]
        case {"type": "reasoning", "text": str(text)}:
            return [Said("assistant", "thinking", text)]
        case {"type": "tool", "state": dict(state)}:
            facts.tool_calls += 1
            result = Said("tool", "result", string(state.get("output") or state.get("error")))
            return [calls.call(part.get("tool"), state.get("input")), result, _typed_in_dialog(part.get("tool"), state)]
        case {"type": str(kind)} if kind in KNOWN:
            facts.compactions += kind == "compaction"
        case _:
            facts.unknown += 1
    return []


def _typed_in_dialog(tool: object, state: Record) -> Said:
    match tool, state:
        case "question", {"metadata": {"answers": answers}}:
            return records.answered(answers)
        case _, {"error": str(error)} if refusal := REFUSAL.match(error):
            return Said("user", "text", error[refusal.end() :])
    return Said("user", "text", "")


@contextmanager
def _from_database(address: str) -> Iterator[tuple[Record, list[Listed], Load]]:
    path, _, name = address.rpartition("#")
    with _connect(path) as database:

        def load(message: str) -> Iterator[Record | None]:
            own: list[Any] = database.execute(
                "SELECT CAST(data AS BLOB) FROM message WHERE id = ?", (message,)
            ).fetchall()
            yield records.decode(own[0][0] or b"") if own else None
            for (data,) in database.execute(PARTS, {"id": message, "most": records.MAX_RECORD}):
                yield records.decode(data)

        rows = database.execute("SELECT * FROM session WHERE id = ?", (name,))
        found = [{column[0]: value for column, value in zip(rows.get_description(), row, strict=True)} for row in rows]
        if not found:
            raise OSError("the database has no such session, or not the tables that are known")
        found[0]["revert"] = records.decode(string(found[0].get("revert")).encode())
        listed: list[Any] = database.execute(MESSAGES, (name,)).fetchall()
        yield found[0], listed, load


@contextmanager
def _from_files(address: str) -> Iterator[tuple[Record, list[Listed], Load]]:
    storage, name = Path(address).parents[2], Path(address).stem

    def load(message: str) -> Iterator[Record | None]:
        parts = sorted((storage / "part" / message).glob("*.json"))
        return (records.document(str(path)) for path in [storage / "message" / name / f"{message}.json", *parts])

    if (session := records.document(address)) is None:
        raise OSError("it is not a JSON object")
    messages = sorted((storage / "message" / name).glob("*.json"))
    yield session, [(path.stem, 0, str(path.stat().st_mtime_ns)) for path in messages], load


@contextmanager
def _connect(path: str) -> Iterator[apsw.Connection]:
    # Even a read-only connection creates the log's files. With no log, nobody is writing, and none is needed.
    options = "mode=ro" if os.path.exists(path + "-wal") else "immutable=1"
    flags = apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    try:
        with closing(apsw.Connection(f"{Path(path).absolute().as_uri()}?{options}", flags)) as database:
            database.set_busy_timeout(1000)
            yield database
    except (apsw.Error, UnicodeError) as error:
        raise OSError(str(error)) from error


@lru_cache(maxsize=16)
def _sessions(path: str, part: str, stamp: Stamp, log: Stamp) -> dict[str, Stamp]:
    with _connect(path) as database:
        return {
            f"{path}#{name}": Stamp(number(updated) * 10**6, count * 2000, f"{zlib.crc32(str(title).encode())} {parts}")
            for name, updated, title, count, parts in database.execute(SESSIONS, (path, part))
        }
