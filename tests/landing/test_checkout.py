"""The user's checkout follows a landing, and their uncommitted work is never touched."""

import sys

import pytest

from tests.landing.repo import LINES, changed, reach, run_until, set_check, statuses

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the checks need a POSIX shell")


def test_staged_edited_and_new_files_stay_as_they_are_whatever_the_users_settings(lead, repo):
    repo.commit({"staged": "old\n", "deleted": "old\n"})
    repo.branch("work", {"new": "work\n"})
    repo.write({"staged": "staged\n"})
    repo.git("add", "staged")
    repo.write({"staged": "edited again\n", "deleted": None, "draft": "mine\n", **changed(2, "mine")})
    for setting in ("merge.autoStash true", "merge.ff false", "branch.main.mergeOptions --squash"):
        repo.git("config", *setting.split())
    for name in ("post-merge", "reference-transaction"):
        (hook := repo.root / ".git/hooks" / name).write_text("#!/bin/sh\ntouch hooked\n")
        hook.chmod(0o755)
    before = repo.git("status", "--porcelain"), repo.git("diff"), repo.git("diff", "--cached")
    assert statuses(lead.land(["work"], wait=60)) == {"work": "landed"}
    assert (repo.git("status", "--porcelain"), repo.git("diff"), repo.git("diff", "--cached")) == before
    assert repo.read("new") == "work\n" and repo.git("stash", "list") == ""


@pytest.mark.parametrize(
    ("theirs", "mine"),
    [
        (changed(2, "work"), changed(20, "mine")),
        (changed(2, "work"), {"shared.txt": None}),
        ({"new": "work\n"}, {"new": "mine\n"}),
        ({"run.log": "work\n"}, {"run.log": "mine\n"}),
        ({"new/file": "work\n"}, {"new": "mine\n"}),
        ({"run.log": "work\n"}, {"run.log/file": "mine\n"}),
    ],
    ids=["edited", "deleted", "untracked", "ignored", "file for folder", "ignored folder for file"],
)
def test_it_waits_for_work_that_is_in_the_way_says_why_and_goes_on_by_itself(world, lead, repo, theirs, mine):
    repo.branch("work", theirs)
    repo.branch("other", {"other": ""})
    repo.write(mine)
    [(path, text)] = mine.items()
    result = lead.land(["work", "other"], wait=60)
    assert statuses(result) == {"work": "queued", "other": "landed"}
    assert "work waits to land on main" in result.render() and path.split("/")[0] in result.render()
    assert repo.read(path) == text if text else not (repo.root / path).exists()
    assert [(need.kind, need.ref) for need in world.human.needs().needs] == [("landing", "work")]
    repo.write({path: LINES if path == "shared.txt" else None})
    reach(world, "work", "landed")
    assert ["work landed on main" in text for text in lead.texts()] == [True]


def test_it_waits_while_the_user_rebases_the_target(world, lead, repo):
    repo.branch("work", {"new": ""})
    repo.branch("base", changed(2, "base"))
    repo.commit(changed(2, "main"))
    repo.git("rebase", "base", check=False)
    assert "A rebase is under way" in lead.land(["work"], into="main", wait=60).render()
    repo.git("rebase", "--abort")
    assert statuses(lead.land(["work"], wait=60)) == {"work": "landed"}


def test_a_target_that_is_not_checked_out_moves_alone(lead, repo):
    repo.branch("work", {"new": ""})
    repo.git("checkout", "-q", "-b", "mine")
    lead.land(["work"], wait=60)
    assert "new" in repo.files("main") and not (repo.root / "new").exists() and repo.git("status", "-s") == ""


def test_if_the_target_moves_during_the_check_it_is_checked_again(world, lead, repo, tmp_path):
    pause = f"touch {tmp_path}/began; until test -e {tmp_path}/go; do sleep 0.02; done"
    set_check(world, repo, f"{pause}; test ! -e left || test ! -e right")
    lead.land([repo.branch("left", {"left": ""})])
    run_until(world, (tmp_path / "began").exists)
    mine = repo.commit({"right": ""})
    (tmp_path / "go").touch()
    assert reach(world, "left", "failed").fault == "red" and repo.tip() == mine


def test_commits_made_on_the_branch_during_its_check_neither_land_nor_are_lost(world, lead, repo, tmp_path):
    set_check(world, repo, f"touch {tmp_path}/began; until test -e {tmp_path}/go; do sleep 0.02; done")
    tree = repo.worktree("work")
    first = tree.commit({"one": ""})
    lead.land(["work"])
    run_until(world, (tmp_path / "began").exists)
    second = tree.commit({"two": ""})
    (tmp_path / "go").touch()
    assert "newer commits" in reach(world, "work", "landed").note
    assert (repo.tip(), repo.tip("work")) == (first, second)
