"""A plain question finds the closest texts, after those that hold every word."""

from datetime import datetime

import pytest

from agent_bridge.search import index
from agent_bridge.search.queries import closest, dates, exact
from tests.history import formats
from tests.history.formats import OTHER, SESSION, START, append, claude_record

FILLER = [f"note {number} on the weather" for number in range(12)]


def say(shelf, *texts, **options):
    return formats.claude(shelf.home, [("user", text) for text in texts], **options)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("signin test failed intermittently", "flaky login test"),
        ("signin test failed intermittently", "failing intermittently"),
        ("signin test failed intermittently", "why does sign in break?"),
        ("the migration broke", "breaking"),
        ("one retry is enough", "retries"),
        ("I keep a diary", "What kind of diaries?"),
        ("call parseHTTPConfig first", "parse_http_config"),
        ("call load_user_profile first", "where are user profiles loaded"),
        ("see the configuration", "configs please config"),
        ("ошибка в базе данных", "ошибки базы"),
        ("修复了数据库连接的问题", "数据库为什么连接不上"),
        ("데이터베이스를 고쳤다", "데이터베이스가 왜"),
    ],
)
def test_other_wordings_find_a_text_as_the_first_partial_hit(shelf, text, query):
    say(shelf, *FILLER, text, *FILLER)
    assert (shelf.texts(query), shelf.close_texts(query)[0]) == ([], text)


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("it doesn't start", "doesn\u2019t"),
        ("it doesn\u2019t start", '"doesn\'t start"'),
        ("le café est prêt", "cafe pret"),
        ("le cafe\u0301", "CAFÉ"),
        ("error 404 in API", "\uff21\uff30\uff29\u3000\uff14\uff10\uff14\uff1f"),
        ("データベース", "\uff83\uff9e\uff70\uff80"),
        ("修复数据库", "数据库\uff1f"),
        ("ISPARTA İstanbul", "\u0131sparta istanbul"),
        ("ещё раз", "еще"),
        ("الكِتَاب ٣", "الكتاب 3"),
        ("यह परीक्षण है", "परीक्षण।"),
        ("use --force now", "\u00abuse --force\u00bb"),
        ("re-run it", "\u201ere\u2011run it\u201c"),
    ],
)
def test_what_people_type_alike_is_an_exact_hit(shelf, text, query):
    say(shelf, "something else", text)
    assert shelf.texts(query) == [text]


def test_exact_hits_come_first_and_rare_words_count_most(shelf):
    for number, text in enumerate(["test the quorum", "the quorum", *["a test"] * 5]):
        say(shelf, text, session=f"session-{number}", first=number)
    found = [(hit.text, hit.partial) for hit in shelf.search("quorum test").hits]
    assert found[:3] == [("test the quorum", False), ("the quorum", True), ("a test", True)]


def test_phrases_and_expressions_stay_exact_and_one_name_needs_all_its_parts(shelf):
    say(shelf, "retry with backoff fails", "backoff with retry failed", "retrying")
    assert [hit.text for hit in shelf.search('"retry with backoff" failing').hits] == ["retry with backoff fails"]
    assert shelf.search('"backoff retry"').hits == shelf.search("failing", regex=True).hits == []
    assert shelf.search("retryForever").hits == []


def test_a_word_comes_whole_then_inside_others_and_then_in_other_forms(shelf):
    say(shelf, "we configure it", "we reconfigured it", "it is configuring", "a configurator")
    found = [(hit.text, hit.partial) for hit in shelf.search("configure").hits]
    assert found[:2] == [("we configure it", False), ("we reconfigured it", False)]
    assert sorted(found[2:]) == [("a configurator", True), ("it is configuring", True)]


def test_neighbours_and_the_title_help(shelf):
    say(
        shelf,
        "start",
        "which port does staging use?",
        "it listens on 8443",
        *FILLER,
        "some port wine for after dinner",
        *FILLER,
    )
    found = shelf.search("staging server port").hits
    assert [hit.text for hit in found[:2]] == ["which port does staging use?", "it listens on 8443"]
    assert [line.text for line in found[1].before] == ["which port does staging use?"]
    append(say(shelf, "a limit", session=OTHER), [{"type": "ai-title", "aiTitle": "Uploads"}])
    say(shelf, "a limit", session="later", first=99)
    assert shelf.search("upload limit").hits[0].session.id == OTHER


@pytest.mark.parametrize("query", ["cache", "cache eviction policy"])
@pytest.mark.parametrize("few", [False, True])
def test_one_session_does_not_fill_the_page_and_paging_gives_each_hit_once(shelf, monkeypatch, query, few):
    if few:  # As in a large index, where these would be common words.
        monkeypatch.setattr(exact, "COMMON", 5)
        monkeypatch.setattr(closest, "LEAST_POOL", 5)
    say(shelf, "an old word on the cache, among very many other words", session=OTHER)
    texts = [f"cache eviction {number}" for number in range(40)]
    say(shelf, *texts, first=1)
    page = shelf.search(query, limit=10)
    assert {hit.session.id for hit in page.hits} == {SESSION, OTHER}
    seen = [hit.text for hit in page.hits]
    for step in range(10):
        if page.cursor:
            say(shelf, "still going", session=OTHER, first=100 + step)
            if step == 2:
                shelf.restart()
            page = shelf.search(query, limit=10, cursor=page.cursor)
            seen += [hit.text for hit in page.hits]
    assert sorted(text for text in seen if "eviction" in text) == sorted(texts)


def test_a_common_word_that_only_old_sessions_have_is_found_in_each(shelf, monkeypatch):
    monkeypatch.setattr(exact, "COMMON", 2)
    monkeypatch.setattr(exact, "MOST_MISSES", 2)
    for number, text in enumerate(["cache 0", "cache 1", "other", "other", "other", "cache 5"]):
        say(shelf, text, session=f"session-{number}", first=number)
    assert shelf.texts("cache") == ["cache 5", "cache 1", "cache 0"]


def test_the_words_that_only_frame_a_question_count_for_nothing(shelf):
    say(shelf, "how kind", *FILLER, "it may take 7 tries", *FILLER, "a queue with some further words", *FILLER)
    assert shelf.close_texts("What kind of queue did we pick on 7 May?") == ["a queue with some further words"]


def test_a_text_that_names_the_day_of_a_question_leads(shelf):
    say(shelf, *FILLER, "the release is planned for May 7", *FILLER, "a release, 7 fixes", *FILLER)
    assert shelf.close_texts("Which release was due on 7 May?")[0] == "the release is planned for May 7"


def test_the_answer_to_a_turn_that_asks_about_one_of_the_words_is_a_hit(shelf):
    say(shelf, *FILLER, "which database?", "Postgres", *FILLER)
    assert shelf.close_texts("database chosen for billing")[:2] == ["which database?", "Postgres"]


def test_texts_from_the_time_that_a_question_names_lead(shelf):
    for month in range(1, 7):
        first = int(datetime(2026, month, 15).timestamp() - START) // 10
        say(shelf, f"we changed the cache ({'I' * month})", session=f"session-{month}", first=first)
    for when, month in ("in March 2026", 3), ("on 14 February, 2026", 2), ("on 2026-05-12", 5):
        assert shelf.close_texts(f"What happened to the cache {when}?")[0].count("I") == month


@pytest.mark.parametrize(
    ("question", "start", "end"),
    [
        ("on May 3rd, 2023?", "2023-05-03", "2023-05-04"),
        ("the 31st of dec", "2025-12-31", "2026-01-01"),
        ("in December", "2025-12-01", "2026-01-01"),
        ("February 2024", "2024-02-01", "2024-03-01"),
        ("what broke in 2025", "2025-01-01", "2026-01-01"),
        ("what broke yesterday", "2026-03-09", "2026-03-10"),
        ("may we march to port 2024", None, None),
        ("on 30 February, or 2026-13-01", None, None),
    ],
)
def test_a_date_is_read_as_people_write_it(question, start, end):
    spans = dates.spans(question, datetime(2026, 3, 10, 12))
    if start:
        assert (datetime.fromisoformat(start).timestamp(), datetime.fromisoformat(end).timestamp()) in spans
    else:
        assert not spans


def test_in_a_dialogue_the_turns_of_the_person_asked_about_lead(shelf):
    chat = [f"{name}: {text}" for text in FILLER for name in ("Ana", "Bo")]
    say(shelf, *chat, "Ana: last night I painted a lake for hours", "Bo: I painted a door, Ana", *chat)
    assert shelf.close_texts("What has Ana been painting?")[0].startswith("Ana: last night")


def test_an_old_text_with_the_rare_word_keeps_credit_for_common_ones(shelf, monkeypatch):
    monkeypatch.setattr(closest, "LEAST_LISTED", 3)
    say(shelf, *FILLER, "quorum deploy", *FILLER, "quorum other", *FILLER, *["deploy"] * 5)
    assert shelf.close_texts("quorum deploy zebra")[0] == "quorum deploy"


def test_filters_hold_for_partial_hits(shelf):
    say(shelf, "tests early", "tests late", folder="/one")
    formats.codex(shelf.home, [("user", "tests elsewhere")], OTHER)
    query = "testing zebra"
    assert shelf.close_texts(query, project="/work") == shelf.close_texts(query, without=SESSION) == ["tests elsewhere"]
    assert shelf.close_texts(query, since=START + 5) == ["tests late"]


def test_a_hit_shows_the_passage_and_opens_at_it(shelf):
    say(shelf, "lock " + "padding " * 9000 + "the lock timed out here" + " padding" * 900, *["x" * 9000] * 5)
    append(formats.claude_path(shelf.home), [claude_record("assistant", f"aside {n}", isSidechain=True) for n in "12"])
    assert len(shelf.read(SESSION, cursor="from:0").entries[0].text) < index.LONG_TEXT
    for query, text in ("lock timed", "lock timed out"), ("locks timing", "lock timed out"), ("aside 1", "aside 1"):
        hit = shelf.search(query).hits[0]
        assert text in hit.text and text in shelf.read(SESSION, cursor=hit.cursor).entries[0].text
    assert shelf.turns(SESSION, cursor=shelf.read(SESSION, cursor=hit.cursor, last=1).cursor)[0][1] == "aside 2"


def test_every_word_of_a_very_long_text_is_found(shelf):
    say(shelf, " ".join(f"w{number}x" for number in range(40_000)))
    assert len(shelf.texts("w39999x w1x")) == len(shelf.texts('"w30000x w30001x"')) == 1
