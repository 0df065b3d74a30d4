import json
from unittest import mock

import re2
from hypothesis import assume, given
from hypothesis import strategies as st

from agent_bridge.clients import records
from agent_bridge.model.errors import BadRegex
from agent_bridge.model.transcript import Bookmark, Facts
from agent_bridge.search.library import READERS
from agent_bridge.search.terms import Query
from tests.history import formats
from tests.history.formats import LINES, SESSION, WRITERS, append
from tests.history.shelf import scratch, seeded

said = st.text(max_size=30).map(lambda text: f"a{text}z")
talks = st.lists(st.tuples(st.sampled_from(["user", "assistant"]), said), min_size=1, max_size=8)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["text", "type", "id"]), inner),
    max_leaves=4,
)
# Few letters, so that queries often match. Among them: FTS5's syntax, letters that fold oddly, and Chinese.
LETTERS = "abAB1 _-.\"'*^:(\n\0éßİ数据库"
texts = st.lists(st.text(LETTERS, min_size=1, max_size=25).map(lambda text: f"z{text}z"), min_size=1, max_size=8)


@seeded(60)
@given(st.sampled_from(list(WRITERS)), talks, st.integers(1, 4), st.booleans())
def test_pages_in_either_direction_add_up_to_the_conversation(client, talk, size, tools):
    with scratch() as shelf:
        WRITERS[client](shelf.home, talk)
        assert shelf.turns(SESSION) == talk
        whole = shelf.read(SESSION, tools=tools).entries
        for cursor, backward in ("", True), ("from:0", False):
            seen = []
            for _ in whole:
                page = shelf.read(SESSION, last=size, cursor=cursor, tools=tools)
                seen = page.entries + seen if backward else seen + page.entries
                if not (cursor := page.cursor):
                    break
            assert (seen, cursor) == (whole, "")


@seeded(50)
@given(st.sampled_from(list(LINES)), talks, st.lists(st.floats(0, 1), max_size=4), st.booleans())
def test_a_file_read_while_it_is_written_gives_each_turn_once(client, talk, breaks, restart):
    path, written = LINES[client]
    data = formats.encode(written(talk))
    ends = sorted(int(share * len(data)) for share in breaks)
    with scratch() as shelf:
        for start, end in zip([0, *ends], [*ends, len(data)], strict=True):
            append(path(shelf.home), data[start:end])
            assert shelf.health().not_understood == 0
            if restart:
                shelf.restart()
        assert shelf.turns(SESSION) == talk
        assert shelf.read(SESSION).skipped == 0


def slots(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@seeded(250)
@given(st.sampled_from(list(LINES)), st.lists(st.tuples(st.integers(0, 10**4), values), min_size=1, max_size=6))
def test_no_value_in_any_field_stops_a_reader(client, changes):
    path, written = LINES[client]
    made = json.loads(json.dumps(written([("user", "a"), ("assistant", "b"), ("user", "last")])))
    for place, value in changes:
        holders = [slot for record in made[:-1] for slot in slots(record)]
        holder, key = holders[place % len(holders)]
        holder[key] = value
    with scratch() as shelf:
        address = str(append(path(shelf.home), made))
        read = [change for step in READERS[client].read(address, Bookmark(Facts())) for change in step]
        assert "last" in [getattr(change, "text", "") for change in read]
        assert shelf.texts("last") == ["last"]


@seeded(200)
@given(st.lists(st.text('a"\\\né😀', max_size=30), max_size=4), st.integers(1, 9), st.booleans())
def test_an_overlong_line_keeps_its_shape_and_the_start_of_each_string(strings, piece, escaped):
    with scratch() as shelf:
        path = str(append(shelf.home / "f", json.dumps({"k": strings}, ensure_ascii=escaped).encode() + b'\n{"n":1}\n'))
        with mock.patch.multiple(records, LONG=piece, MAX_STRING=20):
            first, second = [record for _, record in records.lines(path, Bookmark(Facts()))]
        assert second == {"n": 1}
        for whole, kept in zip(strings, first["k"], strict=True):
            assert kept == whole or (kept.endswith(" [cut]") and whole.startswith(kept[:-6].rstrip("?")))


def everything(shelf, query, **options):
    found, cursor = [], ""
    while True:
        page = shelf.search(query, cursor=cursor, limit=2, **options)
        found += [hit.text for hit in page.hits if not hit.partial]
        if not (cursor := page.cursor):
            return sorted(found)


@seeded(150)
@given(texts, st.data())
def test_the_indexes_find_what_a_plain_scan_finds(stored, data):
    chosen = data.draw(st.sampled_from(stored))
    start = data.draw(st.integers(0, len(chosen) - 1))
    piece = chosen[start : start + data.draw(st.integers(1, 8))]
    assume(piece.strip())
    with scratch() as shelf:
        formats.claude(shelf.home, [("user", text) for text in stored[::2]])
        shelf.settle()
        formats.claude(shelf.home, [("user", text) for text in stored[1::2]])
        for _ in ("at once", "after chores"):
            assert chosen in everything(shelf, piece)
            for query in piece, data.draw(st.text(LETTERS, max_size=6).filter(str.strip)):
                assert everything(shelf, query) == sorted(filter(Query(query).matches, stored))
            shelf.settle()


PIECES = ["aba", "ab", "b", "数据库", " ", "|", "(", ")", "(?:", "(?i)", "?", "*", "+", "{0}", "{1,2}", "{", "[", "]"]
PIECES += ["[ab]", r"\w", r"\b", r"\x61", r"\141", r"\pL", r"\(", r"\Qab", r"\E", "^", "."]


@seeded(1500)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join).filter(str.strip))
def test_every_match_of_a_regex_has_the_pieces_that_it_is_looked_up_by(pattern):
    try:
        query = Query(pattern, regex=True)
    except BadRegex:
        return
    for text in "a", "ab", "aba", "abb", "abab", "b", "ab b", "数据", "(", "ABA":
        if re2.search(f"(?i){pattern}", text):
            assert query.matches(text)
            assert all(piece in text.lower() for piece in query.pieces())


@seeded(200)
@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=5))
def test_any_text_finds_itself(stored):
    stored = [f"{text.strip()} z" for text in stored]
    with scratch() as shelf:
        formats.claude(shelf.home, [("assistant", text) for text in stored])
        shelf.settle()
        for text in stored:
            assert text in shelf.texts(text)
