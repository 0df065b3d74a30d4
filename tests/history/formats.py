"""Conversations written as each client writes them. A turn is a pair of a role and a text."""

import json
import uuid
from contextlib import closing
from datetime import UTC, datetime
from itertools import pairwise

import apsw

START = 1_790_000_000
SESSION = "0199aaaa-bbbb-4ccc-8ddd-eeeeffff0001"
OTHER = "0299aaaa-bbbb-4ccc-8ddd-eeeeffff0002"


def stamp(step):
    return datetime.fromtimestamp(START + 10 * step, UTC).isoformat().replace("+00:00", ".000Z")


def encode(records):
    return b"".join(json.dumps(each, ensure_ascii=False, separators=(",", ":")).encode() + b"\n" for each in records)


def append(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(records if isinstance(records, bytes) else encode(records))
    return path


def claude_path(home, session=SESSION):
    return home / ".claude/projects/-work" / f"{session}.jsonl"


def claude_record(role, content, step=0, folder="/work", **more):
    message = {"role": role, "content": content}
    common = {"uuid": str(uuid.uuid4()), "timestamp": stamp(step), "cwd": str(folder)}
    return {"type": role, "message": message, **common, **more}


def claude_records(turns, folder="/work", first=0):
    records = []
    for step, (role, text) in enumerate(turns, first):
        if role == "assistant":
            call = {"type": "tool_use", "id": "t", "name": "Bash", "input": {"command": "ls"}}
            records.append(claude_record(role, [{"type": "thinking", "thinking": "pondering"}, call], step, folder))
            result = {"tool_use_id": "t", "type": "tool_result", "content": "listing"}
            records.append(claude_record("user", [result], step, folder))
        records.append(claude_record(role, [{"type": "text", "text": text}], step, folder))
    for parent, record in pairwise(records):
        record["parentUuid"] = parent["uuid"]
    return records


def claude(home, turns, session=SESSION, **options):
    return append(claude_path(home, session), claude_records(turns, **options))


def codex_path(home, session=SESSION):
    return home / f".codex/sessions/2026/09/21/rollout-2026-09-21T10-00-00-{session}.jsonl"


def codex_record(kind, step=0, **payload):
    return {"timestamp": stamp(step), "type": kind, "payload": payload}


def codex_records(turns, forms=("raw", "item"), session=SESSION, first=0, **header):
    injected = [{"type": "input_text", "text": "<environment_context>\n<cwd>/work</cwd>\n</environment_context>"}]
    records = [codex_record("session_meta", **{"id": session, "cwd": "/work"} | header)]
    records.append(codex_record("response_item", type="message", role="user", content=injected))
    for step, (role, text) in enumerate(turns, first):
        content, speaker = [{"type": "text", "text": text}], "User" if role == "user" else "Agent"
        if role == "assistant":
            thought = [{"type": "summary_text", "text": f"pondering {step}"}]
            records.append(codex_record("response_item", step, type="reasoning", summary=thought))
            records.append(codex_record("response_item", step, type="function_call", name="shell", arguments="ls"))
            records.append(codex_record("response_item", step, type="function_call_output", output="listing"))
        item = {"type": f"{speaker}Message", "id": f"item-{step}", "content": content}
        written = {
            "raw": codex_record("response_item", step, type="message", role=role, content=content),
            "event": codex_record("event_msg", step, type=f"{speaker.lower()}_message", message=text),
            "item": codex_record("event_msg", step, type="item_completed", item=item),
        }
        records += [written[form] for form in forms]
    return records


def codex(home, turns, session=SESSION, **options):
    return append(codex_path(home, session), codex_records(turns, session=session, **options))


def gemini_path(home, session=SESSION):
    append(home / ".gemini/tmp/work/.project_root", b"").write_text("/work")
    return home / f".gemini/tmp/work/chats/session-2026-09-21T10-00-{session[:8]}.jsonl"


def gemini_records(turns, session=SESSION):
    records = [{"sessionId": session, "kind": "main"}]
    for step, (role, text) in enumerate(turns):
        message = {"id": f"g{step}", "timestamp": stamp(step), "type": "user", "content": [{"text": text}]}
        if role == "assistant":
            message |= {"type": "gemini", "content": "", "thoughts": [{"subject": "On", "description": "pondering"}]}
            records.append(message)
            result = [{"functionResponse": {"response": {"output": "listing"}}}]
            message = message | {"content": text, "toolCalls": [{"name": "shell", "args": {}, "result": result}]}
        records.append(message)
    return records


def gemini(home, turns, session=SESSION):
    return append(gemini_path(home, session), gemini_records(turns, session))


def opencode_database(home):
    path = home / ".local/share/opencode/opencode.db"
    path.parent.mkdir(parents=True, exist_ok=True)
    database = apsw.Connection(str(path))
    database.execute("""
        PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
        CREATE TABLE IF NOT EXISTS session (id PRIMARY KEY, parent_id, directory, title, revert, time_updated);
        CREATE TABLE IF NOT EXISTS message (id PRIMARY KEY, session_id, time_created, time_updated, data);
        CREATE TABLE IF NOT EXISTS part (id PRIMARY KEY, message_id, time_updated, data)""").fetchall()
    return closing(database)


def opencode_parts(role, text):
    tool = {"type": "tool", "tool": "bash", "state": {"input": {"command": "ls"}, "output": "listing"}}
    before = [{"type": "reasoning", "text": "pondering"}, tool] if role == "assistant" else []
    return [*before, {"type": "text", "text": text}]


def opencode(home, turns, session=SESSION, first=0):
    with opencode_database(home) as database, database:
        database.execute("REPLACE INTO session VALUES (?, NULL, '/work', 'New session - 1', NULL, 1)", (session,))
        for step, (role, text) in enumerate(turns, first):
            at, name = (START + 10 * step) * 1000, f"msg_{session}_{step:03}"
            message = json.dumps({"role": role, "time": {"created": at}})
            database.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", (name, session, at, at, message))
            for number, part in enumerate(opencode_parts(role, text)):
                database.execute(
                    "INSERT INTO part VALUES (?, ?, ?, ?)", (f"{name}_{number}", name, at, json.dumps(part))
                )


WRITERS = {"claude-code": claude, "codex": codex, "gemini": gemini, "opencode": opencode}
LINES = {
    "claude-code": (claude_path, claude_records),
    "codex": (codex_path, codex_records),
    "gemini": (gemini_path, gemini_records),
}
