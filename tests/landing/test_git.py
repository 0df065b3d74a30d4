import sys

import pytest

from agent_bridge.system import git

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")


@pytest.fixture
def folder(tmp_path):
    git.run(str(tmp_path), "init", "-q")
    return str(tmp_path)


@posix
def test_hooks_run_only_where_they_are_asked_for(folder, tmp_path):
    hook = tmp_path / ".git/hooks/pre-commit"
    hook.write_text("#!/bin/sh\necho the hook says no >&2; exit 1\n")
    hook.chmod(0o755)
    git.run(folder, "commit", "--allow-empty", "-m", "one", env=git.author(folder))
    with pytest.raises(git.GitFailed, match="the hook says no"):
        git.run(folder, "commit", "--allow-empty", "-m", "two", env=git.author(folder), hooks=True)


@posix
def test_a_command_that_hangs_is_ended(folder):
    git.run(folder, "config", "alias.hang", "!sleep 600")
    with pytest.raises(git.GitFailed, match="`git hang` did not finish within"):
        git.run(folder, "hang", timeout=0.2)


def test_commits_are_the_users_own_if_git_knows_the_user(folder):
    assert git.author(folder)["GIT_AUTHOR_NAME"] == "agent-bridge"
    git.run(folder, "config", "user.name", "A User")
    git.run(folder, "config", "user.email", "user@example.com")
    assert git.author(folder) == {}


def test_an_inherited_variable_does_not_point_git_elsewhere(folder, monkeypatch):
    monkeypatch.setenv("GIT_DIR", "/nowhere")
    assert git.run(folder, "rev-parse", "--git-dir") == ".git\n"
