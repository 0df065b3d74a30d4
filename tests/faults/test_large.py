"""One caller's large text neither holds up the others nor swells the daemon."""

import json
from unittest import mock

import msgspec
from hypothesis import given
from hypothesis import strategies as st

from agent_bridge.model import long_json
from agent_bridge.model import text as texts
from tests.faults.probes import linux
from tests.rig.sandbox import until


@given(st.text("a.>\n\r\x0b\u2028", max_size=12), st.integers(1, 4))
def test_a_text_quoted_in_pieces_is_the_same_wherever_it_is_cut(text, piece):
    with mock.patch.object(texts, "PIECE", piece):
        assert "".join(texts.quote_in_pieces(text)) == texts.quote(text)


def peak_mib(daemon):
    with open(f"/proc/{daemon.pid}/status", encoding="ascii") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) >> 10


@linux
def test_export_and_show_need_little_more_memory_than_one_message(team):
    ana, text = team.join("ana"), "xy\n" * 700_000
    for _ in range(25):
        ana.send("human", text)
    team.run("status")
    before = peak_mib(team.daemon())
    ana.export("out")
    assert team.run("show", "m1").stdout.endswith("\n" + "> xy\n" * 700_000)
    assert peak_mib(team.daemon()) < before + 25
    with (team.sandbox.project / "out" / "messages.jsonl").open() as file:
        assert [json.loads(line)["text"] == text for line in file] == [True] * 25


VALUES = st.recursive(
    st.none() | st.integers(0, 9) | st.text('a"\\\n\U0001f600', max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab", max_size=2), inner, max_size=3),
)


@given(VALUES)
def test_json_in_pieces_is_the_same_as_whole(value):
    with mock.patch.object(long_json, "PIECE", 2):
        assert b"".join(long_json.pieces(value)) == msgspec.json.encode(value)


def test_the_log_is_copied_into_the_store_after_a_large_write_and_does_not_grow(team):
    ana, store = team.join("ana"), team.home / "bridge.db"
    for number in range(1, 5):
        ana.send("human", "x" * 9_000_000)
        until(lambda: store.stat().st_size > number * 9_000_000 - 4_000_000, "a checkpoint")  # noqa: B023
    assert (team.home / "bridge.db-wal").stat().st_size < 20_000_000
