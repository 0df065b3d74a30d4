import hashlib
import json
from itertools import permutations

import pytest

from agent_bridge.clients.records import zstd
from agent_bridge.model.errors import NoTranscript
from tests.history import formats
from tests.history.formats import OTHER, SESSION, WRITERS, append, claude_path, claude_record, codex_record

TALK = [("user", "go on"), ("assistant", "one"), ("user", "go on"), ("assistant", "two")]
WAKE = "[agent-bridge] 1 unread message for this session."


@pytest.mark.parametrize("client", WRITERS)
def test_thinking_and_tools_come_only_on_request(shelf, client):
    WRITERS[client](shelf.home, TALK)
    assert shelf.turns(SESSION) == TALK
    kinds = [line.kind for line in shelf.read(SESSION, tools=True).entries]
    assert sorted(kinds) == ["call"] * 2 + ["result"] * 2 + ["text"] * 4
    assert sum("pondering" in text for _, text in shelf.turns(SESSION, thinking=True)) == 2
    assert shelf.texts("listing") == shelf.texts("pondering") == []
    assert (shelf.stats(SESSION).prompts, shelf.stats(SESSION).tool_calls) == (2, 2)


@pytest.mark.parametrize("client", WRITERS)
def test_the_bridges_own_words_are_a_peers(shelf, client):
    WRITERS[client](shelf.home, [("user", WAKE), ("user", "what is [agent-bridge]?")])
    assert shelf.turns(SESSION) == [("peer", WAKE), ("user", "what is [agent-bridge]?")]


@pytest.mark.parametrize("forms", [each for size in (1, 2, 3) for each in permutations(["raw", "event", "item"], size)])
def test_codex_gives_the_same_turns_in_every_form(shelf, forms):
    formats.codex(shelf.home, TALK, forms=forms)
    assert shelf.turns(SESSION) == TALK
    assert shelf.texts("two") == ["two"]


def test_codex_keeps_every_turn_when_the_form_changes_midway(shelf):
    path = formats.codex(shelf.home, TALK, forms=["event"])
    append(path, formats.codex_records(TALK, forms=["item"], first=4)[2:])
    assert shelf.turns(SESSION) == TALK + TALK


@pytest.mark.parametrize("client", formats.LINES)
@pytest.mark.parametrize(
    "content", [b'{"type":"hologram","words":"hello"}\n', b"\x00\x01 not JSON", b"[1]\n", b"{}\r{}\r"]
)
def test_a_file_of_unknown_records_is_not_understood_rather_than_empty(shelf, client, content):
    path, records = formats.LINES[client]
    header = records([])[:1]
    append(path(shelf.home), formats.encode(header) + content)
    with pytest.raises(NoTranscript, match="not understood"):
        shelf.read(SESSION)
    assert list(shelf.health().problems) == [str(path(shelf.home))]


@pytest.mark.parametrize("client", WRITERS)
def test_a_session_that_was_never_prompted_is_empty(shelf, client):
    WRITERS[client](shelf.home, [])
    assert shelf.turns(SESSION) == []
    assert shelf.health().not_understood == 0


def test_claude_counts_only_what_the_human_typed(shelf):
    def queued(prompt, kind):
        attachment = {"type": "queued_command", "prompt": prompt, "origin": {"kind": kind}}
        return {"type": "attachment", "attachment": attachment}

    image = {"type": "image", "source": {"type": "base64", "data": "QUJD" * 50}}
    wrapped = f'<cross-session-message from-name="agent-bridge">\n{WAKE}\n</cross-session-message>'
    wrapped = f"Another Claude session sent a message:\n{wrapped}\n\nIt was not typed by your user."
    records = [
        claude_record("user", "<system-reminder>a <b> rule</system-reminder>\n<ide_selection>x</ide_selection>fix it"),
        claude_record("user", "<command-message>init</command-message><command-name>/init</command-name>"),
        claude_record("user", "the expanded command", isMeta=True),
        claude_record("user", "<command-name>/clear</command-name>"),
        claude_record("user", "<bash-stdout>out</bash-stdout>"),
        claude_record("user", "[Request interrupted by user]"),
        claude_record("user", "all that went before", isCompactSummary=True),
        claude_record("user", "a job ended", origin={"kind": "task-notification"}),
        claude_record("user", "look into the sidetrack", isSidechain=True),
        claude_record("user", wrapped, origin={"kind": "peer"}, isMeta=True),
        claude_record("user", [image]),
        queued("typed meanwhile", "human"),
        queued("<task-notification>", "task-notification"),
        {"type": "custom-title", "customTitle": "Mine"},
        {"type": "ai-title", "aiTitle": "Guessed"},
    ]
    append(claude_path(shelf.home), records)
    typed = [("user", "fix it"), ("user", "/init"), ("peer", WAKE), ("user", "[image]"), ("user", "typed meanwhile")]
    assert shelf.turns(SESSION) == typed
    assert shelf.read(SESSION).session.title == "Mine"
    assert [hit.role for hit in shelf.search("sidetrack").hits] == ["peer"]


def test_claude_drops_what_a_rewind_replaced(shelf):
    records = formats.claude_records(TALK)
    path = append(claude_path(shelf.home), records)
    assert shelf.texts("two") == ["two"]
    shelf.restart()
    append(path, [claude_record("user", "instead", parentUuid=records[4]["parentUuid"])])
    assert shelf.turns(SESSION) == [*TALK[:2], ("user", "instead")]
    assert shelf.turns(SESSION, tools=True, last=2) == [TALK[1], ("user", "instead")]
    assert shelf.texts("two") == []


def test_claude_rewound_to_its_start_and_then_woken(shelf):
    start = {"parentUuid": None, "turnPosition": {"promptIndex": 1}}
    append(claude_path(shelf.home), [claude_record("user", text, **start) for text in ("first", WAKE)])
    assert shelf.turns(SESSION) == [("peer", WAKE)]


def test_claudes_saved_tool_results_are_no_transcripts(shelf):
    append(formats.claude(shelf.home, TALK).with_suffix("") / "tool-results/rows.jsonl", [{"row": 1}])
    assert (shelf.health().transcripts, shelf.health().not_understood) == (1, 0)


def test_a_fork_gives_one_hit_and_outlives_its_original(shelf):
    original = formats.claude(shelf.home, TALK)
    append(claude_path(shelf.home, OTHER), original.read_bytes())
    assert len(shelf.texts("two")) == 1
    assert len(shelf.texts("go on")) == 2
    assert shelf.texts("two", sessions=[OTHER]) == shelf.texts("two", sessions=[SESSION]) == ["two"]
    original.unlink()
    assert [hit.session.id for hit in shelf.search("two").hits] == [OTHER]


def test_codex_fork_begins_with_the_prefix_of_its_base_even_when_compressed(shelf):
    base = formats.codex(shelf.home, TALK[:2])
    prefix = {"thread_id": SESSION, "end_byte_offset": base.stat().st_size}
    append(base, formats.codex_records(TALK[2:], first=2)[2:])
    formats.codex(shelf.home, [("user", "aside")], OTHER, first=9, history_base=prefix)
    for _ in ("plain", "compressed"):
        assert shelf.turns(OTHER) == [*TALK[:2], ("user", "aside")]
        assert shelf.turns(OTHER, tools=True, last=2) == [TALK[1], ("user", "aside")]
        assert shelf.turns(SESSION, tools=True, last=1) == TALK[-1:]
        assert shelf.texts("one") == ["one"]
        for path in base.parent.glob("*.jsonl"):
            path.with_suffix(".jsonl.zst").write_bytes(zstd.compress(path.read_bytes()))
            path.unlink()


def test_a_damaged_compressed_file_is_reported(shelf):
    append(formats.codex_path(shelf.home).with_suffix(".jsonl.zst"), b"not Zstandard")
    assert shelf.health().not_understood == 1


def test_codex_rollback_titles_and_context(shelf):
    path = formats.codex(shelf.home, TALK, forms=["raw", "event"])
    usage = {"last_token_usage": {"total_tokens": 50_000}, "model_context_window": 200_000}
    append(path, [codex_record("event_msg", type="thread_rolled_back", num_turns=1)])
    append(path, [codex_record("event_msg", type="token_count", info=usage)])
    assert shelf.turns(SESSION) == TALK[:2]
    assert (shelf.stats(SESSION).title, shelf.stats(SESSION).context_percent) == ("go on", 25)
    append(shelf.home / ".codex/session_index.jsonl", [{"id": SESSION, "thread_name": name} for name in "AB"])
    assert shelf.stats(SESSION).title == "B"


def test_codex_first_format_without_envelopes(shelf):
    bare = [record["payload"] for record in formats.codex_records(TALK, forms=["raw"])[1:]]
    append(formats.codex_path(shelf.home), [{"id": SESSION, "timestamp": "2025"}, {"record_type": "state"}, *bare])
    assert shelf.read(SESSION).session.folder == "/work"
    assert shelf.turns(SESSION) == TALK


def gemini_says(name, text, kind="user", **more):
    return {"id": name, "type": kind, "content": [{"text": text}], **more}


def test_gemini_replays_its_operations(shelf):
    path = formats.gemini(shelf.home, TALK)
    assert shelf.turns(SESSION) == TALK
    append(path, [{"$patch": {"updates": [{"id": "g1", "content": [{"text": "uno"}]}]}}, {"$rewindTo": "g2"}])
    append(path, [gemini_says("h", "keep going", displayContent=[{"text": "go on"}])])
    append(path, [gemini_says("i", f"User steering update:\n<user_input>\n<output> {WAKE}</output>")])
    append(path, [gemini_says("j", "mistake"), {"$patch": {"removeIds": ["j"]}}, {"$set": {"summary": "Counting"}}])
    assert shelf.turns(SESSION) == [TALK[0], ("assistant", "uno"), ("peer", WAKE)]
    assert shelf.read(SESSION).session.title == "Counting"


def test_gemini_compression_loses_nothing_and_doubles_nothing(shelf):
    path = formats.gemini(shelf.home, TALK)
    for mark, earlier in ("a", ["g0", "g1", "g2", "g3"]), ("b", ["a0", "a1", "a2", "a3"]):
        said = [("user", "So far, counting."), ("gemini", "Got it. Thanks for the additional context!")]
        said += [("user", "go on"), ("gemini", "two")]
        append(path, [gemini_says(f"{mark}{at}", text, kind) for at, (kind, text) in enumerate(said)])
        append(path, [{"$patch": {"removeIds": earlier}}])
        assert shelf.turns(SESSION) == TALK
    assert shelf.stats(SESSION).compactions == 2


def test_gemini_older_document(shelf):
    path = append(formats.gemini_path(shelf.home).with_suffix(".json"), b"")
    for turns in TALK[:2], TALK:
        messages = {record["id"]: record for record in formats.gemini_records(turns)[1:]}
        path.write_text(json.dumps({"sessionId": SESSION, "messages": list(messages.values())}, indent=2))
        assert shelf.turns(SESSION) == turns


def test_gemini_chat_that_has_only_a_hash_of_its_folder(shelf):
    digest = hashlib.sha256(b"/work").hexdigest()
    header = {"sessionId": SESSION, "projectHash": digest, "messages": [gemini_says("a", "hello")]}
    append(shelf.home / f".gemini/tmp/{digest}/chats/session-1.json", [header])
    assert (shelf.texts("hello", project="/work"), shelf.texts("hello", project="/play")) == (["hello"], [])
    shelf.settings.exclude = ["/work"]
    assert shelf.texts("hello") == []


def test_opencode_follows_rows_that_change_in_place(shelf):
    formats.opencode(shelf.home, TALK)
    assert shelf.turns(SESSION) == TALK
    with formats.opencode_database(shelf.home) as database:
        database.execute("""UPDATE part SET data = replace(data, '"two"', '"two and more"')""")
        assert shelf.turns(SESSION)[-1] == ("assistant", "two and more")
        undo = json.dumps({"messageID": f"msg_{SESSION}_002"})
        database.execute("UPDATE session SET revert = ?, time_updated = 2", (undo,))
        assert shelf.turns(SESSION) == TALK[:2]
        database.execute("DELETE FROM session")
        assert shelf.texts("one") == []


def test_opencode_older_files(shelf):
    storage = shelf.home / ".local/share/opencode/storage"
    append(storage / "session/p/ses_1.json", [{"id": "ses_1", "directory": "/work", "title": "Old"}])
    for step, (role, text) in enumerate(TALK):
        append(storage / f"message/ses_1/msg_{step}.json", [{"role": role}])
        for number, part in enumerate(formats.opencode_parts(role, text)):
            append(storage / f"part/msg_{step}/prt_{number}.json", [part])
    assert shelf.turns("ses_1") == TALK
    assert shelf.turns("ses_1", tools=True, last=1) == TALK[-1:]


def test_opencode_database_of_another_shape_is_reported(shelf):
    with formats.opencode_database(shelf.home) as database:
        database.execute("DROP TABLE part")
    assert shelf.health().not_understood == 1


def test_the_clients_files_are_left_as_they_were(shelf):
    def files():
        return {path: path.read_bytes() for path in shelf.home.glob(".*/**/*") if path.is_file()}

    for number, write in enumerate(WRITERS.values()):
        write(shelf.home, TALK, f"session-{number}")
    before = files()
    assert len(shelf.sessions()) == 4
    assert files() == before


@pytest.mark.parametrize(
    "change",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n\n"),
        lambda data: data.rstrip(),
        lambda data: data.replace(b'"timestamp"', b'"cut":"\\ud83d \xff","timestamp"'),
    ],
)
@pytest.mark.parametrize("client", formats.LINES)
def test_a_file_saved_another_way_reads_the_same(shelf, client, change):
    path, records = formats.LINES[client]
    append(path(shelf.home), change(formats.encode(records(TALK))))
    assert shelf.turns(SESSION) == TALK
    assert shelf.read(SESSION).skipped == 0
