"""Claude Code's transcripts: `projects/<folder>/<session>.jsonl`, with a file for each subagent below it."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from agent_bridge.clients import records
from agent_bridge.clients.records import Record, string
from agent_bridge.model.transcript import SLOTS, Bookmark, Change, Cut, Entry, Facts, Kind, Role, Stamp

# Most of a file's bytes, and never conversation. Quotes inside text are escaped, so text cannot match.
BULK = re.compile(rb'"role":"user","content":\[\{"tool_use_id"(?P<user>)')
KNOWN = {
    *("user", "assistant", "attachment", "system", "summary", "progress", "custom-title", "ai-title", "agent-name"),
    *("queue-operation", "last-prompt", "api-request", "api-request-shape", "api-request-blob", "api-request-route"),
    *("file-history-snapshot", "call-started", "cost-state", "mode", "permission-mode", "tools-used", "atis-latch"),
    *("started", "result"),
}
# In rising order of preference.
TITLES = {"summary": "summary", "ai-title": "aiTitle", "custom-title": "customTitle"}
# Bounded by the next opening tag, so that many unclosed tags cost no more than one.
CONTEXT = re.compile(r"<(system-reminder|ide_[a-z_]+)>(?:[^<]++|<(?!/?\1>))*+</\1>\s*")
COMMAND = re.compile(r"<command-(?:name|args)>((?:[^<]++|<(?!/?command-))*+)")
FROM_PEER = ("<cross-session-message", "<teammate-message", "Another Claude session sent a message")
FROM_CLIENT = (
    *("<command-", "<local-command-", "<bash-", "<task-notification", "<user-prompt-submit-hook"),
    *("[Request interrupted by user", "Caveat: The messages below were generated", "Stop hook feedback:"),
    "This session is being continued from a previous conversation",
)
CONTEXT_TOKENS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")

Said = tuple[Role, Kind, str]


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


def read(address: str, mark: Bookmark, detail: bool) -> Iterator[list[Change]]:
    facts = mark.facts
    facts.id = os.path.basename(address).removesuffix(".jsonl")
    for offset, record in records.lines(address, mark, None if detail else BULK):
        if not record:
            yield []
            continue
        kind = string(record.get("type"))
        facts.count(kind, kind in KNOWN)
        facts.folder = facts.folder or string(record.get("cwd"))
        if is_subagent := facts.id.startswith("agent-") or bool(record.get("agentId") and record.get("isSidechain")):
            facts.parent = facts.parent or string(record.get("sessionId"))
        aside = bool(record.get("isSidechain")) and not is_subagent
        said: list[Said] = []
        final = None
        match kind, record.get("attachment" if kind == "attachment" else "message"):
            case "assistant", dict(message):
                said = _answer(record, message, facts, detail, aside)
                final = reason != "tool_use" if (reason := message.get("stop_reason")) else None
            case "user", {"content": content}:
                said = _prompt(record, content, is_subagent or aside)
            case "attachment", {"type": "queued_command", "prompt": content}:
                said = _prompt(record["attachment"], content, is_subagent or aside)
            case "attachment", {"type": "hook_additional_context", "content": content}:
                said = [("peer", "text", text) for text in records.texts(content) if records.from_bridge(text)]
            case "user" | "assistant", _:
                facts.damaged += 1
            case "system", _:
                facts.compactions += record.get("subtype") == "compact_boundary"
            case _ if kind in TITLES:
                _retitle(mark, kind, string(record.get(TITLES[kind])))
        position = offset * SLOTS
        begins_turn = kind == "user" and not aside and said and said[0][1] == "text"
        changes = _rewind(mark, record, position, said[0][0] == "user") if begins_turn else []
        for slot, (role, form, text) in enumerate(said[:SLOTS]):
            if text and (detail or form == "text"):
                at, origin = records.seconds(record.get("timestamp")), string(record.get("uuid"))
                form = "subagent" if aside and form == "text" else form
                changes.append(Entry(position + slot, role, text, at, form, origin, final))
        yield changes


def _answer(record: Record, message: Record, facts: Facts, detail: bool, aside: bool) -> list[Said]:
    content = message.get("content")
    if record.get("isApiErrorMessage") or message.get("model") == "<synthetic>":
        # The client's own words, such as a usage limit: they tell what became of the session, but are no reply.
        return [("tool", "text" if record.get("isApiErrorMessage") else "notice", "\n".join(records.texts(content)))]
    if not aside and isinstance(usage := message.get("usage"), dict):
        facts.model = string(message.get("model"))
        facts.context_tokens = sum([records.number(usage.get(name)) for name in CONTEXT_TOKENS])
    said: list[Said] = [("assistant", "text", content)] if isinstance(content, str) else []
    for block in records.items(content):
        match block.get("type"):
            case "text":
                said.append(("assistant", "text", string(block.get("text"))))
            case "thinking":
                said.append(("assistant", "thinking", string(block.get("thinking"))))
            case "tool_use" | "server_tool_use":
                facts.tool_calls += 1
                call = records.call_text(block.get("name"), block.get("input")) if detail else ""
                said.append(("tool", "call", call))
    return said


def _prompt(record: Record, content: Any, delegated: bool) -> list[Said]:
    results = [block for block in records.items(content) if block.get("type") == "tool_result"]
    if results:
        return [("tool", "result", "\n".join(records.texts(block.get("content")))) for block in results]
    text = "\n".join(records.texts(content))
    origin = record["origin"].get("kind") if isinstance(record.get("origin"), dict) else None
    if origin == "peer" or text.startswith(FROM_PEER) or records.from_bridge(text):
        return [("peer", "text", text)]
    typed = CONTEXT.sub("", text).strip() if "<" in text else text.strip()
    # A command that prompts the model begins with its message, and one that the client handles with its name.
    if typed.startswith("<command-message>") or (origin == "human" and typed.startswith("<command-")):
        typed = " ".join(COMMAND.findall(typed)).strip()
    injected = record.get("isMeta") or record.get("isCompactSummary") or record.get("commandMode", "prompt") != "prompt"
    if injected or origin not in (None, "human") or typed.startswith(FROM_CLIENT):
        return [("tool", "notice", text)]
    if not typed and any(block.get("type") == "image" for block in records.items(content)):
        typed = "[image]"
    return [("peer" if delegated else "user", "text", typed)]


def _rewind(mark: Bookmark, record: Record, position: int, is_prompt: bool) -> list[Change]:
    """A rewind leaves no record of its own: the next turn has the same parent as the prompt that it replaces."""
    # A missing parent means the very start only in releases that also number their turns.
    parent = string(record.get("parentUuid")) or "start" * ("turnPosition" in record)
    prompts = mark.memo.setdefault("prompts", {})
    replaced = prompts.get(parent)
    if parent and (is_prompt or replaced is not None):
        prompts[parent] = position
    return [] if replaced is None else [Cut(replaced)]


def _retitle(mark: Bookmark, kind: str, title: str) -> None:
    rank = list(TITLES).index(kind)
    if title and rank >= mark.memo.get("title_rank", 0):
        mark.facts.title, mark.memo["title_rank"] = title, rank
