import shutil
from pathlib import Path

import pytest

from agent_bridge.model.errors import Refused
from agent_bridge.runner import worktrees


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


def test_a_repository_with_no_commit_is_refused(sandbox):
    sandbox.run("git", "init", "-q", sandbox.root / "empty")
    with pytest.raises(Refused, match="no commit"):
        worktrees.choose(str(sandbox.root / "empty"), "t1-ab")


def test_a_submodules_worktree_lies_in_its_checkout(sandbox):
    sandbox.run("git", "-c", "protocol.file.allow=always", "submodule", "add", sandbox.repository("part"))
    part = str(sandbox.project / "part")
    folder, branch = worktrees.choose(part, "t1-ab")
    base = worktrees.create(part, folder, branch, "")
    Path(folder, "new").write_text("one\n")
    assert Path(folder).is_relative_to(part) and "+one" in worktrees.changes(folder, branch, base)


def test_the_diff_has_what_was_added_by_force_and_not_what_a_sparse_checkout_leaves_out(sandbox):
    sandbox.run("sh", "-c", "mkdir a b && echo x | tee a/f b/f && echo '*.log' > .gitignore && git add .")
    sandbox.run("sh", "-c", "git commit -qm More && git sparse-checkout set a")
    folder, branch = worktrees.choose(str(sandbox.project / "a"), "t1-ab")
    base = worktrees.create(str(sandbox.project / "a"), folder, branch, "")
    sandbox.run("sh", "-c", r"echo one > kept.log && git add -f kept.log && printf '\0\377' > binary", cwd=folder)
    changes = worktrees.changes(folder, branch, base)
    assert "+one" in changes and "b/a/binary differ" in changes and "b/f" not in changes


def test_a_worktree_that_was_deleted_by_hand_comes_back_with_its_commits(sandbox, made):
    project, folder, branch, base = made
    sandbox.run("sh", "-c", "echo x > new && git add . && git commit -qm Work", cwd=folder)
    shutil.rmtree(folder)
    assert worktrees.create(project, folder, branch, base) == base and Path(folder, "new").exists()


def test_a_worktree_is_cleaned_up_after_the_one_that_it_started_from(made):
    project, outer, outer_branch, _ = made
    inner, branch = worktrees.choose(outer, "t2-cd")
    worktrees.create(outer, inner, branch, "")
    assert worktrees.remove(project, outer, outer_branch) == worktrees.remove(outer, inner, branch) == ""
