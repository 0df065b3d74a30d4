"""The requests in opencode's sessions: one for each message of the assistant."""

from collections.abc import Iterator

from agent_bridge.clients import records
from agent_bridge.clients.opencode import transcript
from agent_bridge.clients.records import Record, number, string
from agent_bridge.model.transcript import Bookmark
from agent_bridge.model.usage import ModelRequest

find = transcript.find


def read(address: str, mark: Bookmark) -> Iterator[ModelRequest | None]:
    with transcript.opened(address, mark.facts) as (session, listed, load):
        began = records.seconds(session.get("time_created")) or _created(session)
        # The last answer that was read may have been unfinished, so reading goes on from that one.
        names = [name for name, _, _ in listed]
        start = names.index(mark.memo["last"]) if mark.memo.get("last") in names else 0
        requests = []
        for name in names[start:]:
            message = next(load(name), None) or {}
            # A fork's copies have new ids, but keep their times, which lie before the fork's own.
            if isinstance(message.get("tokens"), dict) and _created(message) >= began:
                requests.append(_request(name, message))
    # The database is closed by now, so that a pause in reading does not hold opencode's log open.
    for request in requests:
        mark.memo["last"] = request.key
        yield request


def _created(record: Record) -> float:
    return records.seconds(record["time"].get("created")) if isinstance(record.get("time"), dict) else 0


def _request(name: str, message: Record) -> ModelRequest:
    tokens, cost = message["tokens"], message.get("cost")
    cache = tokens["cache"] if isinstance(tokens.get("cache"), dict) else {}
    request = ModelRequest(
        name,
        _created(message),
        string(message.get("modelID")),
        input_tokens=number(tokens.get("input")),
        output_tokens=number(tokens.get("output")),
        cache_read_tokens=number(cache.get("read")),
        cache_write_tokens=number(cache.get("write")),
        provider=string(message.get("providerID")),
        # opencode writes 0 for a model whose price it does not know.
        stated_cost=cost if isinstance(cost, int | float) and 0 < cost < 1e6 else None,
    )
    counted = request.input_tokens + request.output_tokens + request.cache_read_tokens + request.cache_write_tokens
    # Where the total is reached without reasoning, the output holds it already.
    if tokens.get("total") != counted:
        request.output_tokens += number(tokens.get("reasoning"))
    return request
