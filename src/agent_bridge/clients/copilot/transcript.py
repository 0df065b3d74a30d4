"""Copilot CLI's transcripts: `session-state/<session>/events.jsonl`, which also holds its subagents' events."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agent_bridge.clients import calls, records
from agent_bridge.clients.copilot import EVENTS, SESSIONS
from agent_bridge.clients.copilot.signs import error_text
from agent_bridge.clients.records import Record, number, string
from agent_bridge.model.transcript import SLOTS, Bookmark, Change, Facts, Said, Stamp

# The part of an event's type before the dot.
KNOWN = {
    *("session", "user", "assistant", "tool", "system", "abort", "hook", "permission", "subagent", "model", "skill"),
    *("mcp", "external_tool", "tool_search", "human_response"),
}
QUESTION_TOOL = "ask_user"
ANSWER_LABEL = re.compile(r"^User (?:selected|responded):\s*")
TITLE = re.compile(r"^name: (.*)$", re.MULTILINE)


def find(folder: str, part: str) -> dict[str, Stamp]:
    return records.stamps(os.path.join(folder, SESSIONS), part, (os.sep + EVENTS,), depth=1)


def resume(session: str) -> list[str]:
    return ["copilot", f"--resume={session}"]


def seek(mark: Bookmark, position: int) -> Bookmark:
    return Bookmark(Facts(), position // SLOTS, memo={"questions": list(mark.memo.get("questions", []))})


def read(address: str, mark: Bookmark) -> Iterator[list[Change]]:
    facts = mark.facts
    facts.id, facts.title = Path(address).parent.name, _title(address) or facts.title
    for offset, record in records.lines(address, mark):
        kind, data = string(record.get("type")), record.get("data")
        if record:
            facts.count(kind, kind.partition(".")[0] in KNOWN)
        if not isinstance(data, dict):
            yield []
            continue
        facts.folder = facts.folder or folder_in(record)
        said = _said(kind, data, mark)
        if record.get("agentId"):
            said = [_of_subagent(each) for each in said]
        else:
            _note_facts(kind, data, facts)
        final = not data.get("toolRequests") if kind == "assistant.message" else None
        at = records.seconds(record.get("timestamp"))
        yield records.entries(said, offset * SLOTS, at, string(record.get("id")), final)


def folder_in(record: Record) -> str:
    match record:
        case {"type": "session.start" | "session.resume", "data": {"context": {"cwd": str(folder)}}}:
            return folder
    return ""


def _said(kind: str, data: Record, mark: Bookmark) -> list[Said]:
    content = string(data.get("content"))
    match kind:
        case "user.message" if records.from_bridge(content):
            return [Said("peer", "text", content)]
        case "user.message" if data.get("source") in (None, "user") and not data.get("isAutopilotContinuation"):
            return [Said("user", "text", content)]
        case "user.message" if string(data.get("source")).startswith("agent-"):
            return [Said("peer", "text", content)]
        case "user.message" | "system.notification":
            return [Said("tool", "notice", content)]
        case "assistant.message":
            requests = records.items(data.get("toolRequests"))
            mark.facts.tool_calls += len(requests)
            for request in requests:
                if request.get("name") == QUESTION_TOOL:
                    mark.memo.setdefault("questions", []).append(request.get("toolCallId"))
            return [
                Said("assistant", "thinking", string(data.get("reasoningText"))),
                Said("assistant", "text", content),
                *(calls.call(request.get("name"), request.get("arguments")) for request in requests),
            ]
        case "tool.execution_complete":
            return [_result(data, data.get("toolCallId") in mark.memo.get("questions", ()))]
        case "session.error":
            return [Said("tool", "text", error_text(data))]
    return []


def _result(data: Record, answers_question: bool) -> Said:
    match data:
        case {"result": {"content": str(text)}} if answers_question and ANSWER_LABEL.match(text):
            return Said("user", "text", ANSWER_LABEL.sub("", text))
        case {"result": {"content": str(text)}} | {"error": {"message": str(text)}}:
            return Said("tool", "result", text)
    return Said("tool", "result", "")


def _of_subagent(said: Said) -> Said:
    if said.kind != "text":
        return said
    return said._replace(role="peer" if said.role == "user" else said.role, kind="subagent")


def _note_facts(kind: str, data: Record, facts: Facts) -> None:
    match kind, data:
        case "session.usage_record", {"usage": dict(usage)}:
            facts.model = string(usage.get("model")) or facts.model
            facts.context_tokens = number(usage.get("inputTokens")) + number(usage.get("outputTokens"))
            facts.context_window = number(usage.get("maxPromptTokens"))
        case "session.compaction_complete", {"success": True}:
            facts.compactions += 1


def _title(address: str) -> str:
    """The title is a line of the YAML file beside the transcript. One that takes several lines is passed over."""
    with suppress(OSError):
        found = TITLE.search(Path(address).with_name("workspace.yaml").read_text("utf-8", "replace"))
        title = found[1].strip("\"' ") if found else ""
        if not (title.startswith(("|", ">")) or records.from_bridge(title)):
            return title
    return ""
