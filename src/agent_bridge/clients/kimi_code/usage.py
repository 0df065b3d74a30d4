"""The requests in Kimi Code's transcripts: one `usage.record` each, in the file of the agent that made it."""

from collections.abc import Iterator
from pathlib import Path

from agent_bridge.clients import records
from agent_bridge.clients.kimi_code import transcript
from agent_bridge.clients.records import number, string
from agent_bridge.model.transcript import Bookmark
from agent_bridge.model.usage import ModelRequest

find = transcript.find


def read(address: str, mark: Bookmark) -> Iterator[ModelRequest | None]:
    transcript.introduce(address, mark.facts)
    is_fork = bool(transcript.state(address).get("forkedFrom"))
    for _, record in records.lines(address, mark):
        if record.get("type") != "usage.record" or not isinstance(usage := record.get("usage"), dict):
            yield None
            continue
        counts = [number(usage.get(name)) for name in ("inputOther", "output", "inputCacheRead", "inputCacheCreation")]
        yield ModelRequest(
            f"{Path(address).parent.name} {record.get('time')} {counts}",  # a record has no id
            records.seconds(record.get("time")),
            string(record.get("model")).rpartition("/")[2],  # an alias, such as `kimi-code/k2`
            input_tokens=counts[0],
            output_tokens=counts[1],
            cache_read_tokens=counts[2],
            cache_write_tokens=counts[3],
            copied=is_fork,
        )
