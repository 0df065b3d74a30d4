"""The requests in Codex's rollouts.

Newer releases write a `token_usage_record` with an id for each request. Older ones write only `token_count` events,
which hold a running total. Codex repeats such an event when nothing was used, and an older fork copies its parent's
under new times.
"""

import os
import re
from collections.abc import Iterator

from agent_bridge.clients import records
from agent_bridge.clients.records import Record, number, string
from agent_bridge.model.transcript import Bookmark, Stamp
from agent_bridge.model.usage import ModelRequest

BULK = re.compile(rb'"type":"(?:function_call_output|custom_tool_call_output|item_completed)"(?P<bulk>)')
COUNTS = ("input_tokens", "cached_input_tokens", "cache_write_input_tokens", "output_tokens")


def find(folder: str, part: str) -> dict[str, Stamp]:
    """Return every rollout. Unlike a reader of the conversation, we want turns that were reverted too."""
    found: dict[str, Stamp] = {}
    for name in ("sessions", "archived_sessions"):
        found |= records.stamps(os.path.join(folder, name), part, (".jsonl", ".jsonl.zst"), depth=3)
    return found


def read(address: str, mark: Bookmark) -> Iterator[ModelRequest | None]:
    memo = mark.memo
    for _, record in records.lines(address, mark, BULK):
        request = None
        match record.get("type"), record.get("payload"):
            case "session_meta", dict(header):
                _introduce(mark, header)
            case "turn_context", dict(context):
                memo["model"], memo["turn"] = string(context.get("model")), string(context.get("turn_id"))
            case "response_item", dict(item) if item.get("role", "assistant") == "assistant":
                memo["total_is_inherited"] = False
            case "token_usage_record", {"response_id": str(key), "usage": dict(usage)}:
                body = record["payload"]
                memo["has_records"] = True
                request = _request(key, record, string(body.get("model")), _counts(usage), mark)
                request.copied = body.get("thread_id", mark.facts.id) != mark.facts.id
            case "event_msg", {"type": "token_count", "info": dict(info)} if not memo.get("has_records"):
                request = _from_running_total(record, info, mark)
        yield request


def _introduce(mark: Bookmark, header: Record) -> None:
    """Take in a header. The first is the rollout's own, and any later one was copied from an ancestor."""
    facts, memo = mark.facts, mark.memo
    memo["root"] = string(header.get("forked_from_id") or header.get("id"))
    if facts.id:
        return
    facts.id, facts.folder = string(header.get("id")), string(header.get("cwd"))
    memo["is_fork"] = "forked_from_id" in header
    memo["total_is_inherited"] = "history_base" in header
    match header:
        case {"parent_thread_id": str(parent)}:
            facts.parent = parent
        case {"source": {"subagent": {"thread_spawn": dict(spawn)}}}:
            facts.parent = string(spawn.get("parent_thread_id"))


def _from_running_total(record: Record, info: Record, mark: Bookmark) -> ModelRequest | None:
    memo = mark.memo
    total, last = _counts(info.get("total_token_usage")), _counts(info.get("last_token_usage"))
    before, memo["total"] = memo.get("total", _counts(None)), total
    if (any(total) and total == before) or memo.get("total_is_inherited"):
        return None
    if not any(last):
        last = [max(now - then, 0) for now, then in zip(total, before, strict=True)]
    place = total if any(total) else record.get("timestamp")
    key = f"{memo.get('turn') or memo.get('root')} {place}"
    request = _request(key, record, string(info.get("model")), last, mark)
    request.copied = memo.get("is_fork", False)
    return request


def _counts(usage: object) -> list[int]:
    return [number(usage.get(name)) if isinstance(usage, dict) else 0 for name in COUNTS]


def _request(key: str, record: Record, model: str, counts: list[int], mark: Bookmark) -> ModelRequest:
    # Codex's input includes what the cache served and took, and its output includes reasoning.
    whole_input, read, written, output = counts
    at = records.seconds(record.get("timestamp"))
    model = model or mark.memo.get("model", "")
    return ModelRequest(key, at, model, max(whole_input - read - written, 0), output, read, written)
