"""The requests in Gemini CLI's chats. A message is written again, under the same id, each time that it changes."""

from collections.abc import Iterator

from agent_bridge.clients import records
from agent_bridge.clients.gemini import transcript
from agent_bridge.clients.records import Record, number, string
from agent_bridge.model.transcript import DIGEST, Bookmark
from agent_bridge.model.usage import ModelRequest

find = transcript.find


def read(address: str, mark: Bookmark) -> Iterator[ModelRequest | None]:
    facts = mark.facts
    transcript.introduce(address, facts)
    if address.endswith(".json"):
        operations = iter([records.document(address) or {}])
    else:
        operations = (record for _, record in records.lines(address, mark))
    for record in operations:
        header = record["$set"] if isinstance(record.get("$set"), dict) else record
        facts.id = string(header.get("sessionId")) or facts.id
        if not facts.folder and (digest := string(header.get("projectHash"))):
            facts.folder = DIGEST + digest
        for message in [record, *records.items(header.get("messages"))]:
            if isinstance(message.get("tokens"), dict):
                yield _request(message)
        yield None


def _request(message: Record) -> ModelRequest:
    tokens = {name: number(message["tokens"].get(name)) for name in ("input", "output", "cached", "thoughts", "tool")}
    return ModelRequest(
        f"{message.get('id')} {message.get('timestamp')}",
        records.seconds(message.get("timestamp")),
        string(message.get("model")),
        # Gemini's input includes what the cache served, and leaves out what its own tools added.
        input_tokens=max(tokens["input"] - tokens["cached"], 0) + tokens["tool"],
        output_tokens=tokens["output"] + tokens["thoughts"],
        cache_read_tokens=tokens["cached"],
    )
