"""Searching what was done: commands, their output, and the files that they touched."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_bridge.clients import calls
from agent_bridge.search import library, signatures
from tests.history import formats
from tests.history.formats import OTHER, SESSION, WRITERS, append, claude_path, claude_record
from tests.history.shelf import seeded

TOKEN = "ghp_" + "Zq7Lm2Xw9Kd4" * 3


def used(tool, output="ok", step=0, folder="/work", **arguments):
    call = {"type": "tool_use", "id": "t", "name": tool, "input": arguments}
    result = {"tool_use_id": "t", "type": "tool_result", "content": output}
    return [claude_record("assistant", [call], step, folder), claude_record("user", [result], step, folder)]


@pytest.mark.parametrize("client", WRITERS)
def test_output_is_found_only_on_request_and_its_hit_opens_at_it(shelf, client, monkeypatch):
    monkeypatch.setattr(library, "BLOCK_CHARACTERS", 10)
    WRITERS[client](shelf.home, [("user", "go"), ("assistant", "one"), ("user", "on"), ("assistant", "two")])
    assert shelf.texts("isting") == []
    hits = shelf.search("isting", tools=True).hits
    assert [(hit.kind, hit.text) for hit in hits] == [("result", "listing")] * 2
    assert all(shelf.turns(SESSION, cursor=hit.cursor)[0] == ("tool", "listing") for hit in hits)


def test_commands_phrases_expressions_and_questions(shelf):
    output = "x" * 9000 + "\nError: connect ECONNREFUSED 127.0.0.1:5432"
    append(formats.claude(shelf.home, [("user", "go")]), used("Bash", output, command='psql -c "select 1"'))
    assert shelf.texts('-c "select', tools=True) == ['Bash command: psql -c "select 1"']
    for query, regex in ('"connect econnrefused"', False), (r":\d{4}$", True), ("errors when connecting", False):
        (hit,) = shelf.search(query, tools=True, regex=regex).hits
        assert "ECONNREFUSED" in hit.text and "ECONNREFUSED" in shelf.turns(SESSION, cursor=hit.cursor)[0][1]


def test_output_is_masked_cannot_be_probed_and_is_not_stored(shelf):
    append(formats.claude(shelf.home, [("user", "go")]), used("Bash", f"zanzibar {TOKEN}", command="env"))
    assert shelf.texts("zanzibar", tools=True) == ["zanzibar [secret]"]
    assert shelf.texts(TOKEN[:12], tools=True) == shelf.texts(TOKEN[:12], tools=True, regex=True) == []
    assert b"zanzibar" not in shelf.stored()


def test_rewound_output_is_not_found_and_a_forks_copy_is_found_once(shelf):
    kept, dropped = used("Bash", "kept output"), used("Read", "dropped output", file_path="a.py")
    records = [*kept, claude_record("user", "try", parentUuid="p"), *dropped]
    path = append(claude_path(shelf.home), records)
    append(claude_path(shelf.home, OTHER), kept)
    assert sorted(shelf.texts("output", tools=True)) == ["dropped output", "kept output"]
    append(path, [claude_record("user", "instead", parentUuid="p")])
    assert shelf.texts("output", tools=True) == ["kept output"] and shelf.texts("", file="a.py") == []


@seeded(100)
@given(st.text(min_size=1), st.integers(0, 50), st.integers(0, 50))
def test_a_signature_admits_every_part_of_its_text(text, start, length):
    assert signatures.admits(signatures.of(text.encode()), signatures.probes([text[start : start + length]]))


@pytest.mark.parametrize(
    ("tool", "arguments", "files"),
    [
        ("Read", {"file_path": "/a.py"}, {"/a.py": False}),
        ("edit", {"filePath": "a.py"}, {"a.py": True}),
        ("apply_patch", "*** Begin Patch\n*** Update File: a b.py\n*** End Patch", {"a b.py": True}),
        ("shell", '{"command":["bash","-lc","sed -n 1,9p a.py"],"workdir":"/w"}', {"/w/a.py": False}),
        ("Bash", {"command": "cd src && cat 'a b' | grep x >out 2>&1"}, {"src/a b": False, "src/out": True}),
        ("Bash", {"command": "cat > a.py <<E\ncat b.py\nE"}, {"a.py": True}),
        ("Bash", {"command": "sed -i s/a/b/ a.py 2>/dev/null; echo b.py"}, {"a.py": True}),
    ],
)
def test_the_files_that_a_call_names(tool, arguments, files):
    assert calls.call(tool, arguments).files == files


def test_file_lists_sessions_newest_first_across_worktrees(team, sandbox):
    main, feature = sandbox.project, sandbox.root / "feature"
    sandbox.run("git", "worktree", "add", "-q", feature)
    (main / "src").mkdir()
    (main / "src/app.py").touch()
    sessions = {
        "reader": used("Bash", "ok", 1, main / "src", command="cat app.py"),
        "writer": used("Edit", "ok", 2, feature, file_path=f"{feature}/src/app.py"),
        "namesake": used("Edit", "ok", 3, main, file_path=f"{main}/vendor/src/app.py"),
        "stranger": used("Edit", "ok", 4, "/elsewhere", file_path="/elsewhere/src/app.py"),
    }
    for name, records in sessions.items():
        append(claude_path(sandbox.home, name), [*records, claude_record("user", f"says {name}")])

    def who(*words, **options):
        return [hit["id"] for hit in team.json("search", *words, **options)["hits"]]

    assert who("--file", "src/app.py") == who("--file", "src") == ["writer", "reader"]
    assert who("--file", main / "src/app.py", cwd=sandbox.home) == who("--file", "app.py", cwd=main / "src")
    assert who("--file", "app.py") == ["namesake", "writer", "reader"]
    assert sorted(who("says", "--file", "src/app.py")) == ["reader", "writer"]
    sandbox.run("git", "worktree", "remove", feature)
    assert f"> {feature}/src/app.py: changed once" in team.run("search", "--file", "src/app.py").stdout


def test_the_advice_on_a_miss_fits(team, sandbox):
    formats.claude(sandbox.home, [("user", "a walrus")], folder="/elsewhere")
    formats.claude(sandbox.home, [("user", "a narwhal")], OTHER, folder=sandbox.project)
    assert 'scope="all"' in team.human.search("walrus", project=str(sandbox.project)).advice
    assert "Without the filters" in team.run("search", "narwhal", "--client", "codex").stdout
    assert "without the quotes" in team.run("search", '"narwhal a"').stdout
    missed = team.run("search", "beluga").stdout
    assert "`--tools` includes them" in missed and "scope" not in missed
