"""Claude Code's transcripts: `projects/<folder>/<session>.jsonl`, with a file for each subagent below it."""

import os
import zlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

from agent_bridge.clients import calls, records
from agent_bridge.clients.claude_code import prompts
from agent_bridge.clients.claude_code.branches import Branches
from agent_bridge.clients.records import Record, string
from agent_bridge.model.transcript import SLOTS, Bookmark, Change, Cut, Facts, Said, Stamp

KNOWN = {
    *("user", "assistant", "attachment", "system", "summary", "progress", "custom-title", "ai-title", "agent-name"),
    *("queue-operation", "last-prompt", "api-request", "api-request-shape", "api-request-blob", "api-request-route"),
    *("file-history-snapshot", "call-started", "cost-state", "mode", "permission-mode", "tools-used", "atis-latch"),
    *("started", "result"),
}
# In rising order of preference.
TITLES = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}
LONGEST_QUEUE = 50
CONTEXT_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")


def find(folder: str, part: str) -> dict[str, Stamp]:
    found = records.stamps(os.path.join(folder, "projects"), part, (".jsonl",), depth=5)
    return {path: stamp for path, stamp in found.items() if _is_transcript(folder, path)}


@lru_cache(maxsize=1 << 16)
def _is_transcript(folder: str, path: str) -> bool:
    """Tools' results and memories lie in the same tree, and may be JSON lines too."""
    parts = Path(path).relative_to(folder).parts
    return len(parts) <= 3 or parts[-1].startswith("agent-")


def resume(session: str) -> list[str]:
    return ["claude", "--resume", session]


def seek(mark: Bookmark, position: int) -> Bookmark:
    return Bookmark(Facts(), position // SLOTS)


def read(address: str, mark: Bookmark) -> Iterator[list[Change]]:
    facts, branches = mark.facts, Branches(mark.memo)
    facts.id = os.path.basename(address).removesuffix(".jsonl")
    for offset, record in records.lines(address, mark):
        if not record:
            yield []
            continue
        kind, position = string(record.get("type")), offset * SLOTS
        facts.count(kind, kind in KNOWN)
        facts.folder = facts.folder or string(record.get("cwd"))
        if is_subagent := facts.id.startswith("agent-") or bool(record.get("agentId") and record.get("isSidechain")):
            facts.parent = facts.parent or string(record.get("sessionId"))
        aside = bool(record.get("isSidechain")) and not is_subagent
        said, final = _said(kind, record, mark, is_subagent or aside, aside)
        changes: list[Change] = []
        if kind == "queue-operation":
            said = _queue(address, record, offset, mark.memo)
        elif kind == "last-prompt" and record.get("explicit"):
            changes += branches.mark_rewind()
        elif aside:
            said = [each._replace(kind="subagent") if each.kind == "text" else each for each in said]
        else:
            if span := branches.revived(record):
                changes += _again(address, *span)
            if kind == "user" and said and said[0].kind == "text":
                changes += branches.begin_turn(record, position, said[0].role == "user")
            elif kind == "attachment" and said:
                changes += _leave_queue(said[0].text, mark.memo)
            branches.passed(record)
        if said:
            at, origin = records.seconds(record.get("timestamp")), string(record.get("uuid"))
            changes += records.entries(said, position, at, origin, final)
        yield changes


def _said(kind: str, record: Record, mark: Bookmark, delegated: bool, aside: bool) -> tuple[list[Said], bool | None]:
    """Gives what a record holds, and whether it ends a turn if the record says so."""
    facts = mark.facts
    match kind, record.get("attachment" if kind == "attachment" else "message"):
        case "assistant", dict(message):
            reason = message.get("stop_reason")
            return _answer(record, message, facts, aside), (reason != "tool_use" if reason else None)
        case "user", {"content": content}:
            return prompts.read(record, content, delegated), None
        case "attachment", {"type": "queued_command", "prompt": content}:
            return prompts.read(record["attachment"], content, delegated), None
        case "attachment", {"type": "hook_additional_context", "content": content}:
            return [Said("peer", "text", text) for text in records.texts(content) if records.from_bridge(text)], None
        case "user" | "assistant", _:
            facts.damaged += 1
        case "system", _ if record.get("subtype") == "local_command":
            return prompts.read(
                record, f"<command-{string(record.get('content')).partition('<command-')[2]}", False
            ), None
        case "system", _:
            facts.compactions += record.get("subtype") == "compact_boundary"
        case _ if kind in TITLES:
            _retitle(mark, kind, string(record.get(TITLES[kind])))
    return [], None


def _again(address: str, start: int, end: int) -> list[Change]:
    """Reads a stretch of the transcript once more."""
    mark = Bookmark(Facts(), start // SLOTS)
    changes: list[Change] = []
    for step in read(address, mark):
        changes += step
        if mark.offset * SLOTS >= end:
            break
    return changes


def _queue(address: str, record: Record, offset: int, memo: Record) -> list[Said]:
    """In some releases, what was typed during a turn is recorded only as entering the queue and being removed."""
    # Offsets and checksums stand for the texts, because the memo is stored and a text may hold a secret.
    queue = memo.setdefault("queue", [])
    text = "\n".join(records.texts(record.get("content")))
    match record.get("operation"):
        case "enqueue":
            queue[:] = [*queue[-LONGEST_QUEUE:], [offset, _checksum(text)]]
        case "popAll":
            queue.clear()
        case "dequeue":
            del queue[:1]
        case "remove" if waiting := [each for each in queue if not text or each[1] == _checksum(text)]:
            queue.remove(waiting[0])
            _, queued = next(records.lines(address, Bookmark(Facts(), waiting[0][0])), (0, {}))
            said = prompts.read(queued, queued.get("content"), False)[0]
            if said.role == "user" and not said.text.startswith(("{", "<")):
                memo["removed"] = [*memo.get("removed", [])[-LONGEST_QUEUE:], [offset, _checksum(said.text)]]
                return [said]
    return []


def _leave_queue(text: str, memo: Record) -> list[Cut]:
    """Other releases also attach the queued text to the turn. That copy is the one that stays."""
    checksum = _checksum(text)
    for name in "removed", "queue":
        for each in memo.get(name, []):
            if each[1] == checksum:
                memo[name].remove(each)
                return [Cut(each[0] * SLOTS, (each[0] + 1) * SLOTS)] if name == "removed" else []
    return []


def _checksum(text: str) -> int:
    return zlib.crc32(text.strip().encode())


def _answer(record: Record, message: Record, facts: Facts, aside: bool) -> list[Said]:
    content = message.get("content")
    if record.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
        # The client's own words, such as a usage limit: they tell what became of the session, but are no reply.
        return [
            Said("tool", "text" if record.get("isApiErrorMessage") else "notice", "\n".join(records.texts(content)))
        ]
    if not aside and isinstance(usage := message.get("usage"), dict):
        facts.model = string(message.get("model"))
        facts.context_tokens = sum([records.number(usage.get(name)) for name in CONTEXT_TOKENS])
    said: list[Said] = [Said("assistant", "text", content)] if isinstance(content, str) else []
    for block in records.items(content):
        match block.get("type"):
            case "text":
                said.append(Said("assistant", "text", string(block.get("text"))))
            case "thinking":
                said.append(Said("assistant", "thinking", string(block.get("thinking"))))
            case "tool_use" | "server_tool_use":
                facts.tool_calls += 1
                said.append(calls.call(block.get("name"), block.get("input")))
    return said


def _retitle(mark: Bookmark, kind: str, title: str) -> None:
    rank = list(TITLES).index(kind)
    if title and rank >= mark.memo.get("title_rank", 0):
        mark.facts.title, mark.memo["title_rank"] = title, rank
