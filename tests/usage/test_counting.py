"""Each request is counted once and charged to the session that made it, in every client's format."""

import json
import os
import random
from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price
from msgspec import msgpack

from agent_bridge.model.usage import ModelRequest, Stretch, UsageAnswer, UsageQuestion
from agent_bridge.search.usage import desk, meter, prices
from tests.history import formats
from tests.history.formats import OTHER, SESSION, START, append, claude_path, codex_path, codex_record, stamp
from tests.history.shelf import FOLDERS
from tests.usage.records import SONNET, answer


class Counter:
    def __init__(self, home):
        self.home, self.desk = home, desk.UsageDesk(home / "usage.db")

    def ask(self, by="session", **filters):
        folders = {client: [str(self.home / folder)] for client, folder in FOLDERS.items()}
        while (reply := self.desk.reply(UsageQuestion(by, **filters), folders, True)).building:
            pass
        assert not reply.error
        return msgpack.decode(reply.answer, type=UsageAnswer)

    def tokens(self, by="session", **filters):
        return {
            key: (each.input_tokens, each.output_tokens, each.cache_read_tokens, each.cache_write_tokens)
            for key, each in self.ask(by, **filters).groups.items()
        }


@pytest.fixture
def counter(tmp_path):
    made = Counter(tmp_path)
    yield made
    made.desk.close()


def test_streamed_repeats_count_once_with_their_final_size(counter):
    cached = {"cache_read_input_tokens": 30, "cache_creation_input_tokens": 40}
    path = append(claude_path(counter.home), [answer("a", 0, 10, 1, **cached)])
    assert counter.tokens() == {SESSION: (10, 1, 30, 40)}
    append(path, [answer("a", 1, 10, 20, **cached), answer("a", 2, 10, 20, **cached)])
    assert counter.tokens() == {SESSION: (10, 20, 30, 40)}
    assert counter.ask().totals.requests == 1


@pytest.mark.parametrize("fork_is_read_first", [False, True])
def test_a_fork_pays_only_for_its_own_and_a_subagent_is_charged_to_its_parent(counter, fork_is_read_first):
    opening = {"type": "queue-operation", "timestamp": stamp(50)}
    append(claude_path(counter.home, OTHER), [opening, answer("a", 0, 100, 1), answer("b", 51, 7, 1)])
    if fork_is_read_first:
        counter.ask()
    append(claude_path(counter.home), [answer("a", 0, 100, 1)])
    below = claude_path(counter.home).with_suffix("") / "subagents/agent-1.jsonl"
    append(below, [answer("c", 1, 20, 1) | {"sessionId": SESSION, "isSidechain": True}])
    assert counter.tokens() == {SESSION: (120, 2, 0, 0), OTHER: (7, 1, 0, 0)}


def count_event(step, total, last):
    def usage(whole):
        return {"input_tokens": whole, "cached_input_tokens": whole // 2, "output_tokens": whole // 10}

    info = {"total_token_usage": usage(total), "last_token_usage": usage(last)}
    return codex_record("event_msg", step, type="token_count", info=info)


@pytest.mark.parametrize("since", [0, START + 400])
def test_an_older_codex_repeats_its_total_and_its_forks_replay_it_under_new_times(counter, since):
    header, context = codex_record("session_meta", id=SESSION), codex_record("turn_context", model="gpt-5")
    events = [(100, 100), (100, 100), (300, 200)]
    parent = append(codex_path(counter.home), [header, context, *(count_event(1, *each) for each in events)])
    os.utime(parent, (START, START))
    fork = [codex_record("session_meta", 50, id=OTHER, forked_from_id=SESSION), header, context]
    append(codex_path(counter.home, OTHER), [*fork, *(count_event(50, *each) for each in [*events, (340, 40)])])
    assert counter.tokens(since=since) == {OTHER: (20, 4, 20, 0)} | ({} if since else {SESSION: (150, 30, 150, 0)})


def test_a_codex_rollout_that_is_archived_or_deleted_stays_counted_once(counter):
    usage = {"input_tokens": 100, "cached_input_tokens": 50, "output_tokens": 10, "reasoning_output_tokens": 4}
    record = codex_record("token_usage_record", response_id="r1", model="gpt-5", usage=usage)
    path = append(
        codex_path(counter.home), [codex_record("session_meta", id=SESSION), record, count_event(1, 100, 100)]
    )
    expected = {SESSION: (50, 10, 50, 0)}
    assert counter.tokens() == expected
    archived = append(counter.home / ".codex/archived_sessions" / path.name, path.read_bytes())
    path.unlink()
    assert counter.tokens() == expected
    archived.unlink()
    assert counter.tokens() == expected


def test_geminis_thoughts_are_output_and_its_cache_is_not_input(counter):
    tokens = {"input": 100, "output": 5, "cached": 60, "thoughts": 7, "tool": 1}
    message = {"id": "g", "timestamp": stamp(0), "type": "gemini", "tokens": tokens, "model": "gemini-2.5-pro"}
    append(formats.gemini_path(counter.home), [{"sessionId": SESSION}, message, {"$set": {"messages": [message]}}])
    assert counter.tokens("project") == {"/work": (41, 12, 60, 0)}


def test_an_opencode_answer_is_counted_when_it_has_finished_at_the_cost_that_opencode_states(counter):
    formats.opencode(counter.home, [("user", "hello"), ("assistant", "hi")])

    def write(output, cost):
        tokens = {"input": output * 2, "output": output, "reasoning": output, "cache": {"read": 0, "write": 0}}
        data = {"role": "assistant", "modelID": "homemade", "time": {"created": START * 1000}}
        with formats.opencode_database(counter.home) as database:
            sql = "UPDATE message SET data = ? WHERE id GLOB '*001'; UPDATE session SET time_updated = ?"
            database.execute(sql, (json.dumps(data | {"tokens": tokens, "cost": cost}), START * 1000 + output))

    write(0, 0)
    assert counter.tokens() == {}
    write(5, 0.25)
    assert (counter.tokens(), counter.ask().totals.cost) == ({SESSION: (10, 10, 0, 0)}, 0.25)


def test_an_unknown_model_is_unpriced_and_gets_its_price_from_a_newer_list(counter, monkeypatch):
    append(claude_path(counter.home), [answer("a", 0, 10**5, 0), answer("b", 1, 10, 0, model="homemade")])
    found = counter.ask("model")
    assert (found.groups[SONNET].cost, found.groups["homemade"].cost) == (0.3, None)
    assert (found.totals.cost_text(), found.unpriced_models) == ("about $0.30, and 1 unpriced request", ["homemade"])
    counter.desk.close()
    monkeypatch.setattr(prices, "edition", lambda: "newer")
    monkeypatch.setattr(prices, "cost", lambda request: 2.0)
    assert counter.ask().totals.cost_text() == "about $4.00"


@pytest.mark.parametrize("model", [SONNET, "claude-opus-4-6", "gpt-5.4", "gemini-2.5-pro", "deepseek-chat"])
def test_costs_agree_with_the_price_package(model):
    chance = random.Random(model)
    for _ in range(100):
        plain, output, read, written = (chance.randrange(150_000) for _ in range(4))
        at, hour = chance.uniform(1.74e9, 1.8e9), chance.randint(0, written)
        ours = prices.cost(ModelRequest("", at, model, plain, output, read, written, hour))
        usage = Usage(
            input_tokens=plain + read + written,
            output_tokens=output,
            cache_read_tokens=read,
            cache_write_tokens=written,
            cache_write_1h_tokens=hour,
        )
        theirs = calc_price(usage, model, genai_request_timestamp=datetime.fromtimestamp(at, UTC))
        assert ours == pytest.approx(float(theirs.total_price))


@pytest.mark.parametrize("seed", range(5))
def test_any_span_of_time_and_any_tasks_add_up_to_the_requests_in_them(counter, monkeypatch, seed):
    monkeypatch.setattr(desk, "SLICE_SECONDS", 0)
    monkeypatch.setattr(meter, "BATCH", 7)
    chance = random.Random(seed)
    sizes = {step: chance.randint(1, 999) for step in sorted(chance.sample(range(1000), 120))}
    data = formats.encode(each for step, size in sizes.items() for each in ({}, answer(step, step, size, 0)))
    for start in range(0, len(data), 9000):  # it grows by pieces that end within a record
        append(claude_path(counter.home), data[start : start + 9000])
        counter.ask()
    for _ in range(20):
        spans = [sorted(START + 10 * step for step in chance.sample(range(1000), 2)) for _ in range(5)]
        (since, until), *tasks = spans
        stretches = [Stretch(f"t{number}", SESSION, *span) for number, span in enumerate(sorted(tasks))]
        expected = {}
        for step, size in sizes.items():
            if since <= (at := START + 10 * step) < until:
                label = ["", *(each.label for each in stretches if each.start <= at < each.end)][-1]
                expected[label] = expected.get(label, 0) + size
        found = counter.tokens("task", since=since, until=until, stretches=stretches)
        assert {label: tokens[0] for label, tokens in found.items()} == expected
        assert counter.ask("day", since=since, until=until).totals.input_tokens == sum(expected.values())


def test_odd_records_and_a_damaged_file_of_sums_lose_nothing(counter):
    odd = [answer("x", 0, "many", -4), answer("y", 0, 1, 0) | {"timestamp": None, "sessionId": [], "cwd": "/a\0"}]
    append(append(claude_path(counter.home), b"not json\n[]\n"), [*odd, answer("a", 1, 10, 2)])
    assert counter.tokens() == {SESSION: (11, 2, 0, 0)}
    counter.desk.close()
    (counter.home / "usage.db").write_bytes(b"rubbish" * 1000)
    assert counter.tokens() == {SESSION: (11, 2, 0, 0)}
