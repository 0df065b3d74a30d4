"""Each session is found once, in its own project and account, and as soon as it is written."""

import os
import shutil
import subprocess
import sys
from unittest import mock

import pytest

from agent_bridge.model.jobs import Plan
from agent_bridge.runner import accounts
from agent_bridge.search import index, indexer, protocol, watching
from agent_bridge.search.library import READERS
from tests.history import formats
from tests.history.formats import OTHER, SESSION

TALK = [("user", "the walrus")]


@pytest.fixture
def worktree(shelf):
    main, tree = shelf.home / "shop", shelf.home / "shop-fix"
    main.mkdir()
    env = {"PATH": os.environ["PATH"], "HOME": str(shelf.home)}
    for words in ["init"], ["commit", "--allow-empty", "-mStart"], ["worktree", "add", str(tree)]:
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *words]
        subprocess.run(command, cwd=main, env=env, check=True, capture_output=True)
    (tree / "src").mkdir()
    formats.claude(shelf.home, TALK, folder=tree / "src")
    return main, tree


@pytest.mark.parametrize("known_from", ["the index", "the daemon", "git"])
def test_a_removed_worktree_stays_in_its_project_and_stays_excluded(shelf, worktree, known_from):
    main, tree = worktree
    if known_from == "the index":
        shelf.health()
    elif known_from == "the daemon":
        feed = protocol.Feed("sessions", [], 0, 1, places=[protocol.Place(SESSION, str(tree / "src"), str(main))])
        shelf.indexer.reply(protocol.Request(feed, shelf.settings, {}, False))
    else:
        os.utime(formats.claude(shelf.home, [("user", "other")], OTHER, folder=main), (1, 1))
    shutil.rmtree(tree)
    if known_from != "git":
        shutil.rmtree(main / ".git/worktrees")
        (tree / "src/.git").mkdir(parents=True)  # The path now belongs to another repository.
    shelf.restart()
    shelf.path.unlink(missing_ok=True)
    assert shelf.texts("walrus", project=str(main)) == ["the walrus"]
    shelf.settings.exclude = [str(main)]
    assert shelf.texts("walrus") == []


@pytest.mark.parametrize("arranged", ["apart", "linked", "shared", "copied"])
def test_accounts_however_their_folders_are_arranged(shelf, arranged):
    usual, second = shelf.home / ".claude", shelf.home / "work account"
    formats.claude(shelf.home, TALK)
    if arranged == "apart":
        usual.rename(second)
    elif arranged == "linked":
        second.symlink_to(usual)
    elif arranged == "shared":
        second.mkdir()
        (second / "projects").symlink_to(usual / "projects")
        seen = protocol.Place(SESSION, "/work", "/work", transcript=f"{second}/projects/-work/{SESSION}.jsonl")
        shelf.indexer.reply(
            protocol.Request(protocol.Feed("sessions", [], 0, 1, places=[seen]), shelf.settings, {}, False)
        )
    else:
        shutil.copytree(usual, second)
        formats.append(second / f"projects/-work/{SESSION}.jsonl", formats.claude_records([("user", "on")], first=5))
    shelf.settings.folders["claude-code"].append(str(second))
    ((hit,), (listed,)) = shelf.search("walrus").hits, shelf.sessions()
    variable = "" if arranged == "linked" else f"CLAUDE_CONFIG_DIR='{second}' "
    assert hit.session.resume == listed.resume == f"cd /work && {variable}claude --resume {SESSION}"


def test_each_build_of_opencode_has_its_own_database(shelf):
    folder = shelf.home / ".local/share/opencode"
    formats.opencode(shelf.home, TALK)
    (folder / "opencode.db").rename(folder / "opencode-stable.db")
    formats.opencode(shelf.home, [("user", "the narwhal")], OTHER, first=1)
    resumed = sorted(hit.session.resume for hit in shelf.search("the").hits)
    assert resumed == [
        f"cd /work && OPENCODE_DB=opencode-stable.db opencode --session {SESSION}",
        f"cd /work && opencode --session {OTHER}",
    ]


@pytest.mark.parametrize("has_it", [".claude", "second"])
def test_a_fork_runs_in_the_account_that_has_the_session(tmp_path, has_it):
    formats.append(tmp_path / has_it / f"projects/p/{SESSION}.jsonl", formats.claude_records(TALK))
    plan = Plan("claude-code", "read", False, "", "", "", "", "", "", SESSION, 60, [])
    plan.accounts = [str(tmp_path / name) for name in (".claude", "second", "third")]
    with mock.patch.dict(os.environ, HOME=str(tmp_path), CLAUDE_CONFIG_DIR=plan.accounts[2]):
        accounts.enter(plan)
        assert os.environ.get("CLAUDE_CONFIG_DIR") == (None if has_it == ".claude" else plan.accounts[1])
        plan.excluded = ["/work"]
        with pytest.raises(accounts.ClientFailed, match="excluded"):
            accounts.enter(plan)


@pytest.mark.parametrize("is_watched", [True, False])
def test_every_kind_of_change_shows_in_the_very_next_search(shelf, monkeypatch, is_watched):
    if not is_watched:
        monkeypatch.setattr(watching, "_remote_devices", lambda: {shelf.home.stat().st_dev})
    assert shelf.texts("word") == []
    path = formats.claude(shelf.home, [("user", "word one")])
    assert shelf.texts("word") == ["word one"]
    formats.claude(shelf.home, [("user", "word two")], first=1)
    assert shelf.texts("two") == ["word two"]
    outside = formats.append(shelf.home / "outside.jsonl", formats.claude_records([("user", "word three")]))
    (path.parent / "linked.jsonl").symlink_to(outside)
    assert shelf.texts("three") == ["word three"]
    formats.append(outside, formats.claude_records([("user", "word four")]))
    assert shelf.texts("four") == ["word four"]
    (path.parent / "linked.jsonl").unlink()
    path.parent.rename(path.parent.with_name("moved"))
    assert shelf.texts("word") == ["word two", "word one"]
    (shelf.home / ".claude").rename(shelf.home / "gone")
    assert shelf.texts("word") == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux is watched")
def test_a_transcript_that_grows_causes_no_listing(shelf):
    formats.claude(shelf.home, TALK)
    shelf.health()
    with mock.patch.object(READERS["claude-code"], "find", side_effect=AssertionError):
        formats.claude(shelf.home, [("user", "more")])
        assert shelf.texts("more") == ["more"]


def test_parts_of_words_are_found_after_a_large_build_that_was_cut_short(shelf):
    for number in range(30):
        formats.claude(shelf.home, [("user", f"walrus{number}tusk")], f"session-{number}")
    with mock.patch.object(indexer, "SLICE_SECONDS", -1), mock.patch.object(index, "LONGEST_TRANSACTION", -1):
        for _ in range(20):
            assert shelf.indexer.reply(protocol.Request(protocol.Health(), shelf.settings, {}, True)).building
    shelf.restart()
    assert len(shelf.texts("tusk", limit=50)) == 30
