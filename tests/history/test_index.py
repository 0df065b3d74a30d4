import os
import random
from contextlib import closing
from unittest import mock

import apsw
import pytest

from agent_bridge.model.errors import AmbiguousSession, BadInput, BadRegex, Forbidden, TooLarge, UnknownSession
from agent_bridge.search import finding, index, indexer, protocol
from agent_bridge.search.word_list import WordList
from tests.history import formats
from tests.history.formats import OTHER, SESSION, START, append, claude_record


def say(shelf, *texts, **options):
    return formats.claude(shelf.home, [("user", text) for text in texts], **options)


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("retry backoff", [0, 1]),
        ('"retry with backoff"', [0]),
        ("BACKOFF?", [0, 1]),
        ("parse_config", [2]),
        ("ConfigLoad", [2]),
        ("数据", [3]),
        ("据库连", [3]),
        ("=>", [4]),
        ("straße", [5]),
        ('NEAR(a b) OR "', []),
    ],
)
def test_queries(shelf, query, found):
    texts = ["Retry with\nbackoff", "backoff, then retry", "parse_config(myConfigLoader)", "修复数据库连接", "x => y"]
    say(shelf, *(texts := [*texts, "STRASSE", "parse config"]))
    assert sorted(shelf.texts(query)) == sorted(texts[at] for at in found)


def test_whole_words_come_before_substrings_and_newer_before_older(shelf):
    say(shelf, "log one", "catalog", "log two", "login")
    assert shelf.texts("log") == ["log two", "log one", "login", "catalog"]


def test_a_hit_shows_the_match_with_its_neighbours_and_how_to_go_there(shelf):
    say(shelf, "first", "second", "ß" * 900 + " needle " + "b" * 900, "fourth", folder="/my work")
    (hit,) = shelf.search("needle", around=1).hits
    assert "needle" in hit.text and len(hit.text) < 400
    assert [line.text for line in hit.before + hit.after] == ["second", "fourth"]
    assert hit.session.resume == f"cd '/my work' && claude --resume {SESSION}"
    assert "needle" in shelf.turns(SESSION, cursor=hit.cursor)[0][1]


def test_regex_is_linear_and_says_what_is_wrong(shelf):
    say(shelf, "a" * 50_000 + "!", "port 8080")
    assert shelf.texts(r"^(a+)+$|port \d+", regex=True) == ["port 8080"]
    with pytest.raises(BadRegex, match=r"missing \)"):
        shelf.search("(open", regex=True)


def test_bad_arguments_are_refused(shelf):
    say(shelf, "word")
    with pytest.raises(TooLarge):
        shelf.search("w" * 3000)
    for ask in (
        lambda: shelf.search(" "),
        lambda: shelf.search("w", cursor="x"),
        lambda: shelf.read(SESSION, cursor="9"),
    ):
        with pytest.raises(BadInput):
            ask()


def test_filters(shelf):
    say(shelf, "note early", "note late", folder="/one")
    formats.codex(shelf.home, [("user", "note elsewhere")], OTHER)
    assert shelf.texts("note", project="/work") == shelf.texts("note", client="codex") == ["note elsewhere"]
    assert shelf.texts("note", without=SESSION) == shelf.texts("note", sessions=[OTHER]) == ["note elsewhere"]
    assert shelf.texts("note", since=START + 5) == ["note late"]
    assert shelf.texts("note", until=START + 5, project="/one") == ["note early"]


def test_a_search_that_runs_long_goes_on_from_its_cursor(shelf):
    say(shelf, "=>")
    say(shelf, "hay", "hay", session=OTHER)
    with mock.patch.object(finding, "SECONDS", -1):
        stopped = shelf.search("=>")
    assert (stopped.hits, shelf.texts("=>", cursor=stopped.cursor)) == ([], ["=>"])


def test_reading_the_latest_exchange_matches_and_what_is_new(shelf):
    talk = [("user", "plan"), ("assistant", "use a queue"), ("user", "build"), ("assistant", "on it")]
    formats.claude(shelf.home, talk)
    assert shelf.turns(SESSION, since_prompt=True) == talk[2:]
    assert shelf.turns(SESSION, query="QUEUE", around=1) == talk[:3]
    assert shelf.turns(SESSION, query="listing", tools=True) == [("tool", "listing")] * 2
    newer = shelf.read(SESSION, last=1).newer
    assert shelf.read(SESSION, cursor=newer).newer == newer
    say(shelf, "and test")
    assert shelf.turns(SESSION, cursor=newer) == [("user", "and test")]


def test_a_long_entry_is_cut_and_can_be_read_to_its_end(shelf):
    long = "".join(f"{number}," for number in range(20_000))
    say(shelf, "short", long)
    short, line = shelf.read(SESSION).entries
    assert (short.text, len(line.text) + line.more) == ("short", len(long))
    text, cursor = line.text, line.rest
    while cursor:
        page = shelf.read(SESSION, cursor=cursor)
        text, cursor = text + page.entries[0].text, page.cursor
    assert text == long


def test_a_line_of_many_megabytes_hides_nothing_around_it(shelf):
    image = {"type": "image", "source": {"data": "A" * 30_000_000}}
    append(say(shelf, "before"), [claude_record("user", [image, {"type": "text", "text": "see this"}])])
    say(shelf, "after")
    assert [text for _, text in shelf.turns(SESSION)] == ["before", "see this", "after"]


def test_the_start_of_an_id_will_do_if_it_is_the_only_one(shelf):
    say(shelf, "one")
    assert shelf.turns(SESSION[:8]) == [("user", "one")]
    say(shelf, "two", session=SESSION[:-1] + "9")
    with pytest.raises(AmbiguousSession):
        shelf.read(SESSION[:8])
    with pytest.raises(UnknownSession):
        shelf.read("../../etc/passwd")


def test_only_new_bytes_are_read(shelf):
    path = say(shelf, "earlier", "padding " * 50)
    assert shelf.texts("earlier")
    path.write_bytes(path.read_bytes().replace(b"earlier", b"EARLIER"))
    say(shelf, "later")
    shelf.restart()
    assert shelf.texts("earlier") + shelf.texts("later") == ["earlier", "later"]


@pytest.mark.parametrize("replacement", ["new", "wording", "a much longer wording"])
def test_a_rewritten_transcript_is_read_again(shelf, replacement):
    path = say(shelf, "earlier", "padding " * 50)
    assert shelf.texts("earlier")
    path.write_bytes(path.read_bytes().replace(b"earlier", replacement.encode()))
    os.utime(path, (1, 1))
    assert shelf.texts("earlier") + shelf.texts(replacement) == [replacement]


def test_a_deleted_transcript_leaves_the_index_file(shelf):
    path = say(shelf, "the zanzibar plan")
    say(shelf, "another plan", session=OTHER)
    shelf.settle()
    assert b"zanzibar" in shelf.stored()
    path.unlink()
    assert shelf.texts("plan") == ["another plan"]
    shelf.settle()
    assert b"zanzibar" not in shelf.stored()


def test_an_excluded_project_is_neither_stored_nor_read(shelf):
    say(shelf, "the zanzibar plan", folder="/private/sub")
    say(shelf, "another plan", session=OTHER, folder="/private-not")
    assert len(shelf.texts("plan")) == 2
    shelf.settings.exclude = ["/private"]
    assert shelf.texts("plan") == ["another plan"]
    assert [each.id for each in shelf.sessions()] == [OTHER]
    assert b"zanzibar" not in shelf.stored()
    with pytest.raises(Forbidden):
        shelf.read(SESSION)
    shelf.settings.exclude = []
    assert len(shelf.texts("plan")) == 2


@pytest.mark.parametrize("is_open", [True, False])
@pytest.mark.parametrize(
    "damage",
    [
        lambda path: os.truncate(path, 0),
        lambda path: os.truncate(path, path.stat().st_size // 2),
        lambda path: path.write_bytes(b"\xa5" * path.stat().st_size),
        lambda path: path.write_bytes(path.read_bytes()[:20_000].ljust(path.stat().st_size, b"\xa5")),
        lambda path: path.unlink(),
    ],
)
def test_a_damaged_index_is_built_again(shelf, damage, is_open):
    say(shelf, "first word")
    shelf.settle()
    if not is_open:
        shelf.restart()
    damage(shelf.path)
    say(shelf, "second word", first=1)
    for _ in range(2):
        assert shelf.texts("word") == ["second word", "first word"]
        shelf.restart()


def test_while_building_an_answer_says_how_far_it_is_and_a_read_does_not_wait(shelf):
    os.utime(say(shelf, *["word"] * 50), (1, 1))
    say(shelf, "urgent", session=OTHER)
    with mock.patch.object(indexer, "SLICE_SECONDS", -1):
        ask = protocol.Request(protocol.Search("word"), shelf.settings, {}, patient=False)
        percents = [shelf.indexer.reply(ask).building.percent for _ in range(10)]
        assert percents == sorted(percents) and 0 < percents[0] < percents[-1] < 30
        assert shelf.turns(OTHER) == [("user", "urgent")]
        assert shelf.indexer.reply(ask).building
    assert len(shelf.texts("word", limit=100)) == 50


def test_surveys(shelf):
    talk = [("user", "plan it"), ("assistant", "looking"), ("assistant", "done"), ("user", "thanks")]
    formats.claude(shelf.home, talk)
    formats.codex(shelf.home, talk[:2], OTHER)
    subagent = formats.claude_path(shelf.home).with_suffix("") / "subagents/agent-a1.jsonl"
    append(subagent, [claude_record("user", "scout", isSidechain=True, sessionId=SESSION)])
    listed = [(each.id, each.title, each.prompts, each.replies) for each in shelf.sessions()]
    assert listed == [(SESSION, "plan it", 2, 1), (OTHER, "plan it", 1, 1)]
    assert (shelf.stats(SESSION).subagents, shelf.turns("agent-a1")) == (1, [("peer", "scout")])
    (project,) = shelf.ask(protocol.Projects(), list[protocol.Project])
    assert (project.project, project.sessions, project.clients) == ("/work", 2, ["claude-code", "codex"])


def test_a_word_index_that_has_grown_much_is_merged_in_idle_time(shelf, monkeypatch):
    monkeypatch.setattr(index, "MERGE_TEXTS", 5)
    for step in range(6):
        formats.claude(shelf.home, [("user", f"step {step}")], first=step)
        shelf.health()
    shelf.settle()
    assert len(shelf.texts("step")) == 6
    shelf.restart()
    with closing(apsw.Connection(str(shelf.path))) as db:
        assert db.execute("SELECT count(DISTINCT segid) FROM words_idx").get == 1


def test_the_word_list_finds_a_part_of_a_word_wherever_it_lies():
    chance = random.Random(1)
    words = [bytes(chance.choices(b"abcdefghijklmnopqrstuvwxyz", k=chance.randint(1, 40))) for _ in range(4000)]
    listed = WordList(b"\n".join(words[:-50]))
    listed.extend(set(words[-50:]))
    for word in words:
        assert word in listed.containing(word[len(word) // 4 :])
    for piece in b"a", b"ab", b"abc", b"0000":
        assert set(map(bytes, listed.containing(piece))) == {word for word in words if piece in word}
