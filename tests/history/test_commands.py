"""`restore` and `read --follow`, as they are typed."""

import shutil
import subprocess

from agent_bridge.wire.home import launch_command
from tests.history import formats
from tests.history.formats import SESSION
from tests.rig.sandbox import until


def found(team, word):
    return [(hit["ref"], hit["text"]) for hit in team.json("search", word, "--scope", "all")["hits"]]


def back_up_and_go_on(team, copy):
    team.run("--as", "bot", "send", "human", "before the backup")
    team.run("backup", copy)
    team.run("--as", "bot", "send", "human", "a zebra")
    assert found(team, "zebra") == [("m2", "a zebra")]


def test_restore_goes_back_while_a_session_is_open_and_keeps_the_replaced_store(team, sandbox):
    back_up_and_go_on(team, sandbox.tmp / "copy.db")
    agent = team.mcp("ana")
    agent.call("who")
    assert "is kept as" in team.run("restore", sandbox.tmp / "copy.db").stdout
    agent.call("send", to="human", text="a giraffe")
    assert (found(team, "zebra"), found(team, "giraffe")) == ([], [("m2", "a giraffe")])
    (kept,) = team.home.glob("before-restore-*/bridge.db")
    team.run("restore", kept)
    assert (found(team, "zebra"), found(team, "giraffe")) == ([("m2", "a zebra")], [])


def test_search_notices_a_store_that_was_put_back_by_hand(team, sandbox):
    back_up_and_go_on(team, sandbox.tmp / "copy.db")
    team.run("stop")
    for path in team.home.glob("bridge.db*"):
        path.unlink()
    shutil.copy(sandbox.tmp / "copy.db", team.home / "bridge.db")
    team.run("--as", "other", "send", "human", "a giraffe")
    assert (found(team, "zebra"), found(team, "giraffe")) == ([], [("m2", "a giraffe")])


def test_restore_refuses_what_is_no_whole_store_and_mends_a_damaged_one(team, sandbox):
    copy, bad = sandbox.tmp / "copy.db", sandbox.tmp / "bad.db"
    back_up_and_go_on(team, copy)
    for content in b"", b"notes" * 500, copy.read_bytes()[:9000]:
        bad.write_bytes(content)
        done = team.run("restore", bad, check=False)
        assert done.returncode == 2 and "Nothing has been changed" in done.stderr
    assert found(team, "zebra")
    team.run("stop")
    (team.home / "bridge.db").write_bytes(b"x" * 9000)
    assert "agent-bridge restore" in team.run("status", check=False).stderr
    team.run("restore", copy)
    assert found(team, "backup") == [("m1", "before the backup")]


def test_follow_prints_each_entry_once_as_it_is_written(team, sandbox):
    formats.claude(sandbox.home, [("user", "old"), ("user", "latest")])
    team.run("status")
    output = sandbox.tmp / "followed"
    command = launch_command("read", SESSION, "--last", "1", "--follow", "--format", "compact", bare=False)
    with output.open("w") as file, subprocess.Popen(command, env=sandbox.env, stdout=file) as following:
        try:
            until(lambda: "latest" in output.read_text(), "the first page")
            formats.claude(sandbox.home, [("assistant", "one"), ("user", "two")])
            until(lambda: "two" in output.read_text(), "the new entries")
        finally:
            following.terminate()
    assert list(filter(None, output.read_text().splitlines()))[1:] == ["user: latest", "assistant: one", "user: two"]
    assert "no transcript to follow" in team.run("read", "all", "--follow", check=False).stderr
