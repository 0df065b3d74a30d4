from pathlib import Path

import pytest

from agent_bridge.jobs import worktrees


@pytest.fixture
def made(sandbox):
    project = str(sandbox.project)
    (sandbox.project / ".git/info/exclude").write_text("*.secret\n")
    folder, branch = worktrees.choose(project, "t1-ab")
    return project, folder, branch, worktrees.create(project, folder, branch, "")


def test_the_diff_has_commits_edits_and_new_files_and_stages_nothing(sandbox, made):
    _, folder, branch, base = made
    assert worktrees.changes(folder, branch, base) == ""
    Path(folder, "committed").write_text("one\n")
    sandbox.run("sh", "-c", "git add . && git commit -qm Add && echo two >> README.md && echo three > né", cwd=folder)
    changes = worktrees.changes(folder, branch, base)
    assert all(part in changes for part in ("+one", "+two", "+three", "b/né", branch))
    assert sandbox.run("git", "diff", "--cached", cwd=folder).stdout == ""


@pytest.mark.parametrize(
    "work",
    [
        "echo x > new",
        "echo x >> README.md",
        "echo x > key.secret",
        "git commit -q --allow-empty -m Work",
        "git checkout -q --detach && git commit -q --allow-empty -m Work",
        "git commit -q --allow-empty -m Work && git checkout -q --detach HEAD~",
    ],
)
def test_clean_up_keeps_work_that_exists_nowhere_else(sandbox, made, work):
    project, folder, branch, _ = made
    sandbox.run("sh", "-c", work, cwd=folder)
    assert worktrees.remove(project, folder, branch)
    assert Path(folder).is_dir() and branch in sandbox.run("git", "branch").stdout


def test_merged_work_is_cleaned_up_and_a_later_run_gets_its_folder_back(sandbox, made):
    project, folder, branch, base = made
    sandbox.run("sh", "-c", "echo x > new && git add . && git commit -qm Work", cwd=folder)
    sandbox.run("git", "merge", branch)
    assert worktrees.remove(project, folder, branch) == ""
    assert not Path(folder).exists() and branch not in sandbox.run("git", "branch").stdout
    assert worktrees.changes(folder, branch, worktrees.create(project, folder, branch, base)) == ""
    assert Path(folder, "new").exists()
