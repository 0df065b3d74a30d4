"""The requests in Copilot CLI's transcripts: one `session.usage_record` each, a subagent's among them."""

from collections.abc import Iterator
from pathlib import Path

from agent_bridge.clients import records
from agent_bridge.clients.copilot import transcript
from agent_bridge.clients.records import Record, number, string
from agent_bridge.model.transcript import Bookmark
from agent_bridge.model.usage import ModelRequest

find = transcript.find


def read(address: str, mark: Bookmark) -> Iterator[ModelRequest | None]:
    mark.facts.id = Path(address).parent.name
    for _, record in records.lines(address, mark):
        mark.facts.folder = mark.facts.folder or transcript.folder_in(record)
        match record:
            case {"type": "session.usage_record", "data": {"usage": dict(usage)}}:
                yield _request(record, usage)
            case _:
                yield None


def _request(record: Record, usage: Record) -> ModelRequest:
    from_cache, to_cache = number(usage.get("cacheReadTokens")), number(usage.get("cacheWriteTokens"))
    return ModelRequest(
        string(record.get("id")),
        records.seconds(record.get("timestamp")),
        string(usage.get("model")),
        # Its input includes what went through the cache.
        input_tokens=max(number(usage.get("inputTokens")) - from_cache - to_cache, 0),
        output_tokens=number(usage.get("outputTokens")),
        cache_read_tokens=from_cache,
        cache_write_tokens=to_cache,
    )
