"""Gemini CLI's chats: `tmp/<project>/chats/*.jsonl`, a log of operations to replay, or one older `.json` document.

A message keeps the position of its first version. What compression removes from the model's history stays in ours.
"""

import os
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from agent_bridge.clients import calls, records
from agent_bridge.clients.records import Record, items, string, texts
from agent_bridge.model.transcript import DIGEST, SLOTS, Bookmark, Change, Cut, Entry, Facts, Said, Stamp

KNOWN = ("user", "gemini", "info", "warning", "error")
FROM_CLIENT = ("<session_context>", "<hook_context>", "User steering update:", "System: Please", "System: Potential")
SUMMARY = "<state_snapshot>"
SUMMARY_REPLY = "Got it. Thanks for the additional context!"
INLINED_FILES = "--- Content from referenced files ---"
STEERING = re.compile(r"\s*User steering update:\s*<user_input>(.*)</user_input>", re.DOTALL)
PLAN_FEEDBACK = re.compile(r"Plan rejected\. User feedback: (.*?)(?:\n\nThe plan is stored at|\Z)", re.DOTALL)
OURS = re.compile(r"\[agent-bridge.*?(?=</hook_context>|</output>|\Z)", re.DOTALL)


def find(folder: str, part: str) -> dict[str, Stamp]:
    found: dict[str, Stamp] = {}
    for project in records.listing(os.path.join(folder, "tmp"))[1]:
        found |= records.stamps(os.path.join(project, "chats"), part, (".json", ".jsonl"), depth=1)
    # Resuming an older chat copies it into a log beside it.
    return {path: stamp for path, stamp in found.items() if path + "l" not in found}


def resume(session: str) -> list[str]:
    return ["gemini", "--resume", session]


def seek(mark: Bookmark, position: int) -> Bookmark:
    """An operation may refer to any earlier message, so a replay begins at the start."""
    return Bookmark(Facts())


def introduce(address: str, facts: Facts) -> None:
    """Note what a chat's place says of it: its parent, its folder and, until its header is read, its id."""
    path = Path(address)
    if path.parent.name != "chats":
        facts.parent, path = path.parent.name, path.parent
    root = path.parent.parent / ".project_root"
    facts.folder = root.read_text(errors="replace").strip() if root.is_file() else facts.folder
    facts.id = facts.id or Path(address).stem


def read(address: str, mark: Bookmark) -> Iterator[list[Change]]:
    facts = mark.facts
    introduce(address, facts)
    if address.endswith(".json"):
        mark.memo, facts.records, facts.tool_calls = {}, {}, 0
        whole = records.document(address)
        facts.damaged, facts.unknown = int(whole is None), 0
        yield [Cut(0), *(_operation(whole, mark) if whole else [])]
        return
    for _, record in records.lines(address, mark):
        yield _operation(record, mark) if record else []


def _operation(record: Record, mark: Bookmark) -> list[Change]:
    facts = mark.facts
    # For each message in the history: its position, role, time, text checksum and number of tool calls.
    known = mark.memo.setdefault("messages", {})
    changes: list[Change] = []
    match record:
        case {"$rewindTo": str(first)} if first in known:
            start = known[first][0]
            mark.memo["messages"] = {name: row for name, row in known.items() if row[0] < start}
            changes.append(Cut(start))
        case {"$patch": dict(patch)}:
            for update in items(patch.get("updates")):
                if (row := known.get(string(update.get("id")))) and row[3] and "content" in update:
                    changes += _reword(row, update)
            changes += _remove(texts(patch.get("removeIds")), mark)
        case {"$set": dict(header)} | ({"sessionId": _} as header):
            facts.id = string(header.get("sessionId")) or facts.id
            if not facts.folder and (digest := string(header.get("projectHash"))):
                facts.folder = DIGEST + digest
            facts.title = string(header.get("summary")) or facts.title
            if "messages" in header:
                listed = {string(message.get("id")) for message in items(header["messages"])}
                dropped = [name for name in known if name not in listed]
                for message in items(header["messages"]):
                    changes += _message(message, mark)
                changes += _remove(dropped, mark)
        case {"type": _}:
            changes = _message(record, mark)
        case _:
            facts.count("other", "$rewindTo" in record)
    return changes


def _message(message: Record, mark: Bookmark) -> list[Change]:
    facts, memo = mark.facts, mark.memo
    name, kind = string(message.get("id")), string(message.get("type"))
    earlier = memo["messages"].get(name) if name else None
    if not earlier:
        facts.count(kind, kind in KNOWN)
        memo["count"] = memo.get("count", 0) + 1
    position = earlier[0] if earlier else memo["count"] * SLOTS
    used = items(message.get("toolCalls"))
    facts.tool_calls += len(used) - (earlier[4] if earlier else 0)
    said: list[Said] = []
    if kind == "user":
        said = _prompt(message, mark)
    elif kind == "gemini":
        said = _answer(message, used)
        facts.model = string(message.get("model")) or facts.model
        if isinstance(tokens := message.get("tokens"), dict):
            facts.context_tokens = records.number(tokens.get("total"))
    at = records.seconds(message.get("timestamp"))
    entries = records.entries(said, position, at, f"{name}:{at}" if name else "", not used)
    main = said[1] if said and said[1][1] == "text" and said[1][2] else None
    memo["messages"][name] = [position, main and main[0], at, main and zlib.crc32(main[2].encode()), len(used)]
    if not earlier and said and said[1][2] == SUMMARY_REPLY:
        # Only this fixed reply shows for certain that the message before it was a summary, and no prompt.
        facts.compactions += 1
        memo["compressing"] = True
        return [Cut(position - SLOTS, position), *entries]
    return [Cut(position, position + SLOTS), *entries] if earlier else entries


def _answer(message: Record, used: list[Record]) -> list[Said]:
    """Thinking, then text, then tools. A prompt has its text in the same slot."""
    thoughts = [f"{each.get('subject')}: {each.get('description')}" for each in items(message.get("thoughts"))]
    text = _spoken(message.get("content"))
    said: list[Said] = [Said("assistant", "thinking", "\n".join(thoughts))]
    said.append(Said("tool", "notice", text) if text == SUMMARY_REPLY else Said("assistant", "text", text))
    for call in used:
        said.append(calls.call(call.get("name"), call.get("args")))
        for part in items(call.get("result")):
            match part:
                case {"functionResponse": {"response": {"output": str(output)} | {"error": str(output)}}}:
                    said.append(Said("tool", "result", output))
                    said.append(_typed_in_dialog(call.get("name"), output))
    return said


def _typed_in_dialog(tool: object, output: str) -> Said:
    if tool == "ask_user":
        return records.answered((records.decode(output.encode()) or {}).get("answers"))
    feedback = PLAN_FEEDBACK.match(output) if tool == "exit_plan_mode" else None
    return Said("user", "text", feedback[1] if feedback else "")


def _prompt(message: Record, mark: Bookmark) -> list[Said]:
    parts = texts(message.get("content"))
    first, shown = _typed(parts), _typed(texts(message.get("displayContent")))
    if any("functionResponse" in part for part in items(message.get("content"))):
        first = ""
    # A hook that continues a turn speaks as the user, and shows the prompt before it once more.
    repeated = shown != first and zlib.crc32(shown.encode()) == mark.memo.get("shown")
    main: Said = Said("peer" if mark.facts.parent else "user", "text", shown or first)
    if records.from_bridge(first):
        main = Said("peer", "text", first)
    elif not first or SUMMARY in first or first.startswith(FROM_CLIENT) or (shown and repeated):
        main = Said("tool", "notice", "" if OURS.search(first) else first)
    if shown or first:
        mark.memo["shown"] = zlib.crc32((shown or first).encode())
    # What the human types during a turn comes in the same wrapping as the output of our wake command.
    steering = [hint[1].strip() for part in parts if (hint := STEERING.match(part))]
    hints = [hint for hint in steering if not OURS.search(hint) and "<output>" not in hint]
    ours = [text.strip() for part in parts if part.lstrip().startswith(FROM_CLIENT) for text in OURS.findall(part)]
    return [
        Said("user", "thinking", ""),
        main,
        Said("peer", "text", "\n".join(ours)),
        Said("user", "text", "\n".join(hints)),
    ]


def _typed(parts: list[str]) -> str:
    text = parts[0].partition(INLINED_FILES)[0].strip() if parts else ""
    return text if text.startswith(FROM_CLIENT) else text.partition("<hook_context>")[0].strip()


def _spoken(content: object) -> str:
    if isinstance(content, list):
        content = [part for part in content if not (isinstance(part, dict) and part.get("thought"))]
    return "".join(texts(content)).strip()


def _reword(row: list[Any], update: Record) -> list[Change]:
    position, role, at, checksum, used = row
    text = _spoken(update["content"]) if role == "assistant" else _typed(texts(update["content"]))
    if not text or zlib.crc32(text.encode()) == checksum:
        return []
    row[3] = zlib.crc32(text.encode())
    return [Entry(position + 1, role, text, at, "text", f"{update['id']}:{at}", not used)]


def _remove(names: list[str], mark: Bookmark) -> list[Change]:
    known = mark.memo["messages"]
    removed = [known.pop(name) for name in dict.fromkeys(names) if name in known]
    if not (removed and mark.memo.pop("compressing", False)):
        return [Cut(row[0], row[0] + SLOTS) for row in removed]
    # Compression writes the turns that it keeps again, under new ids. Those ids take over the originals' places.
    last, originals = max(row[0] for row in removed), {row[3]: row[0] for row in removed if row[3]}
    cuts: list[Change] = []
    for row in known.values():
        if row[0] > last and row[3] in originals:
            cuts.append(Cut(row[0], row[0] + SLOTS))
            row[0] = originals[row[3]]
    return cuts
