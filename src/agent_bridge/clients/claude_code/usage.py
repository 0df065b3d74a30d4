"""The requests in Claude Code's transcripts. Each block of an answer is a record that repeats the answer's usage."""

import os
import re
from collections.abc import Iterator

from agent_bridge.clients import records
from agent_bridge.clients.claude_code import transcript
from agent_bridge.clients.records import Record, number, string
from agent_bridge.model.transcript import Bookmark
from agent_bridge.model.usage import ModelRequest

find = transcript.find

TOOL_RESULTS = re.compile(rb'"role":"user","content":\[\{"tool_use_id"(?P<user>)')
# Some gateways number their answers from one, so a shorter id does not tell requests apart.
UNIQUE_ID_LENGTH = 16


def read(address: str, mark: Bookmark) -> Iterator[ModelRequest | None]:
    facts = mark.facts
    facts.id = os.path.basename(address).removesuffix(".jsonl")
    for offset, record in records.lines(address, mark, TOOL_RESULTS):
        facts.folder = facts.folder or string(record.get("cwd"))
        if facts.id.startswith("agent-"):
            facts.parent = facts.parent or string(record.get("sessionId"))
        if "began" not in mark.memo and (began := records.seconds(record.get("timestamp"))):
            mark.memo["began"] = began
        match record:
            case {"type": "assistant", "message": {"usage": dict(usage)} as message}:
                key = string(message.get("id"))
                if len(key) < UNIQUE_ID_LENGTH:
                    key += string(record.get("requestId") or record.get("uuid")) or f"{facts.id} {offset}"
                at = records.seconds(record.get("timestamp"))
                # A fork's copies keep their times, and in older releases their session's id.
                is_foreign = record.get("sessionId", facts.id) not in (facts.id, facts.parent)
                copied = at < mark.memo.get("began", 0) or is_foreign or "forkedFrom" in record
                yield _request(key, at, string(message.get("model")), usage, copied)
                # An advisor is another model, asked within the request. Its tokens are not in the request's own.
                for place, step in enumerate(records.items(usage.get("iterations"))):
                    if step.get("type") == "advisor_message":
                        yield _request(f"{key} {place}", at, string(step.get("model")), step, copied)
            case _:
                yield None


def _request(key: str, at: float, model: str, usage: Record, copied: bool) -> ModelRequest:
    written = usage.get("cache_creation")
    return ModelRequest(
        key,
        at,
        model,
        input_tokens=number(usage.get("input_tokens")),
        output_tokens=number(usage.get("output_tokens")),
        cache_read_tokens=number(usage.get("cache_read_input_tokens")),
        cache_write_tokens=number(usage.get("cache_creation_input_tokens")),
        hour_cache_tokens=number(written.get("ephemeral_1h_input_tokens")) if isinstance(written, dict) else 0,
        fast=usage.get("speed") == "fast",
        copied=copied,
    )
