"""Kimi Code's transcripts: `sessions/<workspace>/<session>/agents/<agent>/wire.jsonl`, one for each agent."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from agent_bridge.clients import calls, records
from agent_bridge.clients.kimi_code import MAIN_AGENT, WIRE
from agent_bridge.clients.records import Record, number, string
from agent_bridge.model.text import MARK
from agent_bridge.model.transcript import SLOTS, Bookmark, Change, Cut, Facts, Said, Stamp

# The part of a record's type before the dot.
KNOWN = {
    *("metadata", "turn", "context", "usage", "prompt", "task", "subagent", "interaction", "permission", "llm", "mcp"),
    *("tools", "tool_select", "profile", "plugin", "environment", "config", "changeNotifier", "file_history", "cron"),
    *("full_compaction", "plan", "plan_mode", "goal", "swarm_mode", "tower_mode", "auto_review", "forked"),
}
QUESTION_TOOL = "AskUserQuestion"
# The first line that our waiter printed.
WAKE = re.compile(rf"^Complete task output:\n({re.escape(MARK)}.*)", re.MULTILINE)


def find(folder: str, part: str) -> dict[str, Stamp]:
    return records.stamps(os.path.join(folder, "sessions"), part, (os.sep + WIRE,), depth=4)


def resume(session: str) -> list[str]:
    return ["kimi", "--session", session]


def seek(mark: Bookmark, position: int) -> Bookmark:
    """An undo counts prompts backwards, so a replay begins at the start."""
    return Bookmark(Facts())


def state(address: str) -> Record:
    """Return what Kimi Code keeps about the session of this transcript, such as its folder and its title."""
    with suppress(OSError):
        return records.document(str(Path(address).parents[2] / "state.json")) or {}
    return {}


def introduce(address: str, facts: Facts) -> None:
    agent, session, about = Path(address).parent.name, Path(address).parents[2].name, state(address)
    facts.folder = string(about.get("cwd")) or facts.folder
    if agent == MAIN_AGENT:
        facts.id, facts.title = session, string(about.get("title")) or facts.title
    else:
        facts.id, facts.parent = f"{agent}-{session}", session


def read(address: str, mark: Bookmark) -> Iterator[list[Change]]:
    facts = mark.facts
    introduce(address, facts)
    prompts: list[int] = mark.memo.setdefault("prompts", [])  # the positions of those that the human typed
    for offset, record in records.lines(address, mark):
        kind = string(record.get("type"))
        if record:
            facts.count(kind, kind.partition(".")[0] in KNOWN)
        if kind == "context.undo" and prompts and (count := number(record.get("count"))):
            first = prompts[-count:][0]
            del prompts[-count:]
            yield [Cut(first)]
            continue
        said = _said(record, mark)
        if kind == "turn.prompt" and _is_typed(record):
            prompts.append(offset * SLOTS)
        # A fork copies its source's records with their times.
        origin = f"{kind} {record.get('time')} {string(said[0].text)[:40]}" if said else ""
        yield records.entries(said, offset * SLOTS, records.seconds(record.get("time")), origin)


def _said(record: Record, mark: Bookmark) -> list[Said]:
    facts = mark.facts
    match record:
        case {"type": "turn.prompt" | "turn.steer"}:
            return _prompt(record, facts)
        case {"type": "context.append_loop_event", "event": dict(event)}:
            return _step(event, mark)
        case {"type": "turn.ended", "error": {"message": str(error)}}:
            return [Said("tool", "text", error)]
        case {"type": "usage.record", "usageScope": "turn", "usage": dict(usage)}:
            facts.model = string(record.get("model")) or facts.model
            facts.context_tokens = sum(map(number, usage.values()))
        case {"type": "context.apply_compaction"}:
            facts.compactions += 1
    return []


def _is_typed(prompt: Record) -> bool:
    match prompt.get("origin"):
        case None | {"kind": "user"} | {"trigger": "user-slash"}:
            return True
    return False


def _prompt(record: Record, facts: Facts) -> list[Said]:
    parts = records.texts(record.get("input"))
    text = "\n".join(part for part in parts if not part.startswith("<hook_result"))
    if facts.parent or records.from_bridge(text):
        return [Said("peer", "text", text)]
    match record.get("origin"):
        case {"trigger": "user-slash", "skillName": str(name), **rest}:
            return [Said("user", "text", f"/{name} {string(rest.get('skillArgs'))}".strip())]
        case None | {"kind": "user"}:
            return [Said("user", "text", text)]
    if wake := WAKE.search(text):
        return [Said("peer", "text", wake[1])]
    return [Said("tool", "notice", text)]


def _step(event: Record, mark: Bookmark) -> list[Said]:
    match event:
        case {"type": "content.part", "part": {"text": str(text)}}:
            return [Said("assistant", "text", text)]
        case {"type": "content.part", "part": {"think": str(text)}}:
            return [Said("assistant", "thinking", text)]
        case {"type": "tool.call"}:
            mark.facts.tool_calls += 1
            if event.get("name") == QUESTION_TOOL:
                mark.memo["question"] = event.get("toolCallId")
            return [calls.call(event.get("name"), event.get("args"))]
        case {"type": "tool.result", "result": {"output": output}}:
            text = "\n".join(records.texts(output))
            if "question" in mark.memo and event.get("toolCallId") == mark.memo["question"]:
                answers = (records.decode(text.encode()) or {}).get("answers")
                return [records.answered(answers)] if answers else [Said("tool", "result", text)]
            return [Said("tool", "result", text)]
    return []
