"""Codex's rollouts: `sessions/<date>/rollout-<time>-<thread>.jsonl`, perhaps archived or compressed.

A message may be written up to three times: as raw model history, as an older event and as an `item_completed`.
Whichever comes first is kept. A fork or a revert names a prefix of another file, which is read as its own beginning.
"""

import os
import re
import zlib
from collections.abc import Iterator
from functools import lru_cache

from agent_bridge.clients import calls, records
from agent_bridge.clients.records import Record, number, string, texts
from agent_bridge.model.transcript import SLOTS, Bookmark, Change, Cut, Entry, Facts, Said, Stamp

NAME = re.compile(r"rollout-.{19}-([^_.]+)(?:_([^.]+))?\.jsonl(?:\.zst)?$")
# Records that are understood, and hold no conversation.
QUIET = {
    *("turn_context", "world_state", "token_usage_record", "inter_agent_communication_metadata", "additional_tools"),
    *("task_started", "task_complete", "turn_aborted", "token_count", "thread_settings_applied", "context_compacted"),
    *("error", "ghost_snapshot", "exec_command_end", "patch_apply_end", "mcp_tool_call_end", "web_search_end"),
    *("item_started", "message", "ContextCompaction", "SubAgentActivity", "CollabAgentToolCall"),
    *("tool_search_call", "tool_search_output", "view_image_tool_call", "image_generation_call", "Extension"),
    *("entered_review_mode", "exited_review_mode", "sub_agent_activity", "thread_goal_updated", "undo_completed"),
}
INJECTED = re.compile(
    r"\s*(?:# AGENTS\.md instructions|<([\w -]{1,40}?)(?: \w+=[^>]*)?>.*</\1>\s*$|</?image\b)", re.DOTALL
)
# The first rollouts name their folder nowhere else.
FOLDER = re.compile(r"<environment_context>\s*(?:<cwd>|Current working directory: )([^<\n]+)")
IDE_REQUEST = "## My request for Codex:"
TWIN_SECONDS = 2
RAW, EVENT, ITEM = 1, 2, 4


def find(folder: str, part: str) -> dict[str, Stamp]:
    titles = _titles(folder)
    # A thread that was reverted has several files, and the last one made is the thread.
    newest: dict[str, tuple[tuple[str, ...], str]] = {}
    found = _rollouts(folder, part)
    for path in found:
        thread, _, age = _named(path)
        if thread not in newest or age > newest[thread][0]:
            newest[thread] = age, path
    return {
        path: Stamp(found[path].modified_ns, found[path].size, titles.get(thread, ""))
        for thread, (_, path) in newest.items()
    }


def resume(session: str) -> list[str]:
    return ["codex", "resume", session]


def seek(mark: Bookmark, position: int) -> Bookmark:
    kept: Record = {name: mark.memo[name] for name in ("paginated", "announced", "bases", "root") if name in mark.memo}
    return Bookmark(Facts(id=mark.facts.id, parent=mark.facts.parent), position // SLOTS, memo=kept)


def read(address: str, mark: Bookmark) -> Iterator[list[Change]]:
    facts, memo = mark.facts, mark.memo
    home = _home(address)
    if not mark.offset:
        _introduce(facts, _header(address))
        memo["bases"] = _bases(home, address)
    facts.id = facts.id or _named(address)[0]
    facts.title = _titles(home).get(facts.id, facts.title)
    base = 0
    for path, stop in [*memo["bases"], (address, None)]:
        if stop is None or (mark.offset < base + stop and os.path.exists(path)):
            for offset, record in records.lines(path, mark, base=base, stop=stop):
                yield _changes(record, offset * SLOTS, mark) if record else []
        base += stop or 0


def _changes(record: Record, position: int, mark: Bookmark) -> list[Change]:
    facts, memo = mark.facts, mark.memo
    # The first rollouts had no envelope around their records.
    body: Record = record["payload"] if isinstance(record.get("payload"), dict) else record
    form = EVENT if record.get("type") == "event_msg" else RAW
    if body.get("type") == "item_completed" and isinstance(body.get("item"), dict):
        body, form = body["item"], ITEM
    kind = string(body.get("type", record.get("type")))
    if not facts.folder and (folder := FOLDER.match("".join(texts(body.get("content"))))):
        facts.folder = folder[1]
    said = _message(kind, body, form, memo)
    if said is None:
        said = _activity(kind, body, form, mark)
    facts.count(record.get("type"), said is not None or _note(kind, body, mark) or kind in QUIET)
    prompts = memo.setdefault("prompts", [])
    if kind == "thread_rolled_back" and (turns := min(number(body.get("num_turns")), len(prompts))):
        start, prompts[-turns:], memo["recent"] = prompts[-turns], [], []
        return [Cut(start)]
    if kind == "compacted" and memo.get("announced") and memo.get("recent") and memo["recent"][-1][1] == RAW:
        # The summary was written as raw history alone, where a reply would have had a twin.
        return [Cut(memo["recent"].pop()[3], position)]
    changes: list[Change] = []
    at = records.seconds(record.get("timestamp"))
    for slot, (role, shape, text, files) in enumerate(said or []):
        if not text:
            continue
        if shape in ("text", "thinking") and _is_twin(memo, shape, role, text, form, at, position):
            continue
        if shape == "text" and role != "assistant" and kind not in ("FunctionCallOutput", "function_call_output"):
            prompts.append(position)
        if role == "user" and (facts.parent or records.from_bridge(text)):
            role = "peer"
        # An older fork copies its parent's records, header included, so copies agree in root and turn.
        origin = string(body.get("id")) if form == ITEM else string(body.get("call_id"))
        origin = f"{origin}:{at}" if origin else f"{memo.get('root', facts.id)}:{len(prompts)}"
        final = {"final_answer": True, "commentary": False}.get(string(body.get("phase")))
        changes.append(Entry(position + slot, role, text, at, shape, origin, final, files))
    return changes


def _message(kind: str, body: Record, form: int, memo: Record) -> list[Said] | None:
    match kind:
        case "user_message" | "UserMessage":
            memo["announced"] = True
            text = "\n".join(texts(body.get("message") or body.get("content")))
            pictured = bool(body.get("images") or body.get("local_images") or body.get("content"))
            ours = string(body.get("client_id")).startswith("agent-bridge")
            return [Said("peer" if ours else "user", "text", _typed(text) or ("[image]" if pictured else ""))]
        case "message" if body.get("role") == "user" and not memo.get("paginated") and not memo.get("announced"):
            # Raw history mixes prompts with what the client injects, so it serves only where nothing better does.
            typed = [text for text in texts(body.get("content")) if not INJECTED.match(text)]
            return [Said("user", "text", _typed("\n".join(typed)))]
        case "message" if body.get("role") == "assistant":
            return [Said("assistant", "text", "".join(texts(body.get("content"))))]
        case "message" if body.get("role") == "developer":
            return [Said("peer", "text", text) for text in texts(body.get("content")) if records.from_bridge(text)][:1]
        case "agent_message" if form == RAW:
            return [Said("peer", "text", "\n".join(texts(body.get("content"))))]
        case "agent_message" | "AgentMessage" | "Plan":
            return [Said("assistant", "text", "".join(texts(body.get("message") or body.get("content") or body)))]
        case "FunctionCallOutput" | "HookPrompt":
            text = "\n".join(texts(body.get("output") or body.get("fragments")))
            return [Said("peer", "text", text) if records.from_bridge(text) else Said("tool", "notice", text)]
    return None


def _activity(kind: str, body: Record, form: int, mark: Bookmark) -> list[Said] | None:
    """Thinking and tool use."""
    call: tuple[object, object] | None = None
    result = None
    match kind:
        case "reasoning" | "Reasoning" | "agent_reasoning":
            return [
                Said("assistant", "thinking", "\n".join(texts(body.get("summary") or body.get("summary_text") or body)))
            ]
        case "function_call" | "custom_tool_call" | "mcp_tool_call" | "local_shell_call" | "web_search_call":
            call = body.get("name", kind), body.get("arguments") or body.get("input") or body.get("action")
            if body.get("name") == "request_user_input":
                mark.memo["asked"] = string(body.get("call_id"))
        case "function_call_output" | "custom_tool_call_output":
            result = body.get("output")
            if body.get("call_id") == mark.memo.get("asked", False):
                # The human's answers are in raw history alone, whatever else the rollout has.
                answers = (records.decode("".join(texts(result)).encode()) or {}).get("answers")
                return [Said("tool", "result", "\n".join(texts(result))), records.answered(answers)]
        case "CommandExecution":
            call, result = ("shell", {"command": body.get("command")}), body.get("aggregated_output")
        case "McpToolCall":
            call = f"{body.get('server')}.{body.get('tool')}", body.get("arguments")
            result = body["result"].get("content") if isinstance(body.get("result"), dict) else None
        case "FileChange":
            changes = body.get("changes")
            call = "edit", {"paths": list(changes) if isinstance(changes, dict) else None, "changes": changes}
        case _:
            return None
    called = mark.memo.setdefault("calls", [])
    if (form == RAW and mark.memo.get("paginated")) or (form == ITEM and body.get("id") in called):
        return []
    if call:
        mark.facts.tool_calls += 1
        called[:] = [*called[-15:], string(body.get("call_id"))]
        return [calls.call(*call), Said("tool", "result", "\n".join(texts(result)))]
    return [Said("tool", "result", "\n".join(texts(result)))]


def _note(kind: str, body: Record, mark: Bookmark) -> bool:
    """Takes in a record about the session. Says whether it was one."""
    facts = mark.facts
    match kind, body:
        case ("session_meta", _) | ("", {"id": str(), "timestamp": str()}):
            mark.memo["root"] = string(body.get("id"))
            mark.memo["paginated"] = body.get("history_mode") == "paginated"
        case "turn_context", _:
            facts.model = string(body.get("model"))
            facts.folder = facts.folder or string(body.get("cwd"))
        case "token_count", {"info": {"last_token_usage": {"total_tokens": used}} as info}:
            facts.context_tokens, facts.context_window = number(used), number(info.get("model_context_window"))
        case "compacted", _:
            facts.compactions += 1
        case "thread_name_updated", _:
            facts.title = facts.title or string(body.get("thread_name"))
        case ("thread_rolled_back", _) | ("", {"record_type": "state"}):
            pass
        case _:
            return False
    return True


def _is_twin(memo: Record, shape: str, role: str, text: str, form: int, at: float, position: int) -> bool:
    """Whether this is a recent message again, in a form that it has not yet been seen in."""
    recent = memo.setdefault("recent" if shape == "text" else "thoughts", [])
    # Forms differ in what they append, such as citations.
    checksum = zlib.crc32(text.strip()[:60].encode()) * 2 + (role == "assistant")
    for seen in reversed(recent):
        if seen[0] == checksum and not seen[1] & form and (seen is recent[-1] or abs(seen[2] - at) <= TWIN_SECONDS):
            seen[1] |= form
            return True
    recent[:] = [*recent[-15:], [checksum, form, at, position]]
    return False


def _typed(text: str) -> str:
    return (text.partition(IDE_REQUEST)[2] or text if text.startswith("# Context from my IDE") else text).strip()


def _introduce(facts: Facts, header: Record) -> None:
    facts.id, facts.folder = string(header.get("id")), string(header.get("cwd"))
    match header:
        case {"parent_thread_id": str(parent)} | {
            "source": {"subagent": {"thread_spawn": {"parent_thread_id": str(parent)}}}
        }:
            facts.parent = parent
        case {"source": {"subagent": _}}:
            facts.parent = "unknown"


def _header(path: str) -> Record:
    for _, record in records.lines(path, Bookmark(Facts())):
        match record:
            case {"type": "session_meta", "payload": dict(header)}:
                return header
            case dict() if record:
                break
    return {}


def _bases(home: str, address: str) -> list[tuple[str, int]]:
    """The files whose first bytes come before this one, oldest first, each with how many."""
    bases: list[tuple[str, int]] = []
    seen = [address]
    while isinstance(base := _header(seen[-1]).get("history_base"), dict):
        paths = [path for path in _rollouts(home) if _named(path)[1] == base.get("thread_id") and path not in seen]
        if not paths:
            break
        seen.append(paths[0])
        bases.insert(0, (paths[0], number(base.get("end_byte_offset"))))
    return bases


def _rollouts(home: str, part: str = "") -> dict[str, Stamp]:
    endings = (".jsonl", ".jsonl.zst")
    live = records.stamps(os.path.join(home, "sessions"), part, endings, depth=3)
    return live | records.stamps(os.path.join(home, "archived_sessions"), part, endings, depth=0)


@lru_cache(maxsize=1 << 16)
def _named(path: str) -> tuple[str, str, tuple[str, ...]]:
    """A rollout's thread, the id by which other files refer to it, and what orders the files of one thread."""
    name = os.path.basename(path)
    thread, own = match.groups("") if (match := NAME.match(name)) else (name.partition(".")[0], "")
    return thread, own or thread, (own, "" if name.endswith(".zst") else "plain")


def _home(address: str) -> str:
    return re.sub(r"(.*)[/\\](?:archived_)?sessions[/\\].*", r"\1", address)


def _titles(home: str) -> dict[str, str]:
    path = os.path.join(home, "session_index.jsonl")
    stamp = records.stamp(path)
    return _read_titles(path, stamp) if stamp else {}


@lru_cache(maxsize=8)
def _read_titles(path: str, stamp: Stamp) -> dict[str, str]:
    named = (record for _, record in records.lines(path, Bookmark(Facts())))
    return {string(record.get("id")): string(record.get("thread_name")) for record in named}
