import os
import random
import sys

import pytest

from agent_bridge.model.errors import Refused
from agent_bridge.store import landings
from tests.landing.repo import LINES, Repo, changed, run_until


def pairs(member):
    return {tuple(sorted(each.branches)): each.files for each in member.conflicts().conflicts}


@pytest.fixture
def viewer(world, repo):
    return world.script("viewer", repo.root)


def test_two_edits_of_one_file_conflict_only_if_git_says_so(viewer, repo):
    one, two = repo.worktree("one"), repo.worktree("two")
    one.write(changed(2, "one"))
    two.write(changed(20, "two"))
    assert viewer.conflicts().render() == "No two worktrees of this project conflict."
    two.write(changed(2, "two"))
    assert viewer.conflicts().render() == "one and two conflict in shared.txt"
    two.write(changed(2, "one"))
    assert pairs(viewer) == {}


def test_new_staged_deleted_and_committed_files_count_and_ignored_ones_do_not(viewer, repo):
    one, two = repo.worktree("one"), repo.worktree("two")
    one.write({"new/é x.py": "one\n", "shared.txt": None, "run.log": "one\n"})
    two.commit(changed(2, "two"))
    two.write({"new/é x.py": "two\n", "run.log": "two\n"})
    two.git("add", "new")
    assert pairs(viewer) == {("one", "two"): ["new/é x.py", "shared.txt"]}


def test_looking_changes_nothing_in_the_repository(viewer, repo):
    repo.worktree("one").write({"new.txt": "one\n"})
    repo.write({"new.txt": "main\n"})

    def contents():
        return {path: path.read_bytes() for path in repo.root.parent.rglob("*") if path.is_file()}

    before = contents()
    assert pairs(viewer) == {("main", "one"): ["new.txt"]}
    assert contents() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs a disk that takes any file name")
def test_odd_checkouts_do_not_hide_a_conflict(viewer, repo):
    one, two, gone, pages = (repo.worktree(name) for name in ("one", "two", "gone", "pages"))
    gone.root.rename(gone.root.with_name("elsewhere"))
    pages.git("checkout", "-q", "--orphan", "site")
    pages.commit(changed(2, "site"))
    Repo.create(one.root / "vendored")
    for each in (one, two):
        each.write({os.fsdecode(b"caf\xe9"): each.root.name})
    assert pairs(viewer) == {("one", "two"): ["caf\ufffd"]}


def test_a_worktree_that_points_git_at_its_own_settings_runs_nothing(viewer, repo, tmp_path):
    one, ran = repo.worktree("one"), tmp_path / "ran"
    repo.worktree("two")
    own = Repo.create(one.root / "own")
    own.git("config", "filter.mine.clean", f"touch {ran}; cat")
    one.write({".git": f"gitdir: {own.root}/.git\n", ".gitattributes": "* filter=mine\n", "shared.txt": LINES.upper()})
    assert pairs(viewer) == {} and not ran.exists()


def test_both_sides_and_their_lead_are_told_once_and_nobody_is_woken(world, repo):
    trees = {name: repo.worktree(f"{name}-work") for name in ("ana", "bo", "cy")}
    lead = world.agent("lead", folder=repo.root)
    agents = {name: world.agent(name, folder=tree.root) for name, tree in trees.items()}
    for name, agent in agents.items():
        lead.delegate(name, "Change a line")
        agent.take_wakes()
        agent.wakes.clear()
        trees[name].write(changed(20 if name == "cy" else 2, name))
    agents["ana"].stop()
    run_until(world, lambda: landings.conflicts(world.hub.store.tx))
    trees["bo"].write(changed(2, "bo again"))
    world.restart()
    assert pairs(lead) == {("ana-work", "bo-work"): ["shared.txt"]}
    for reader in (lead, agents["ana"], agents["bo"]):
        [text] = reader.texts()
        assert "ana (branch ana-work)" in text and "bo (branch bo-work)" in text and "conflict in shared.txt" in text
    assert agents["cy"].texts() == []
    assert not any(each.wakes for each in (lead, *agents.values()))


def test_a_session_is_not_warned_about_a_change_that_it_only_took_from_main(world, repo):
    old = repo.worktree("old")
    old.write(changed(2, "old"))
    repo.commit(changed(2, "main"))
    behind, fresh = world.agent("behind", folder=old.root), world.agent("fresh", folder=repo.worktree("new").root)
    assert set(pairs(fresh)) == {("main", "old"), ("new", "old")}
    assert fresh.texts() == []
    assert behind.texts() == ["the main checkout (branch main) and behind (branch old) would conflict in shared.txt."]


def test_outside_a_repository_it_says_so(world, tmp_path):
    (tmp_path / ".git").mkdir()  # as a sandbox leaves it
    with pytest.raises(Refused, match="not in a git repository"):
        world.script("lost", tmp_path).conflicts()


@pytest.mark.parametrize("seed", range(2))
def test_it_agrees_with_a_real_merge_after_any_edits(viewer, repo, seed):
    chance, trees = random.Random(seed), {name: repo.worktree(name) for name in "abc"}
    judge = repo.worktree("judge")
    for _ in range(5):
        for name, tree in chance.sample(sorted(trees.items()), 2):
            edit = chance.choice([changed(chance.randrange(8), name), {f"new{chance.randrange(3)}": name}])
            tree.write(edit)
            if chance.random() < 0.3:
                tree.git("add", "--all")
                tree.git("commit", "-qm", "Go on", "--allow-empty")
        found, commits = pairs(viewer), {}
        for name, tree in trees.items():
            tree.git("add", "--all")
            commits[name] = tree.git("commit-tree", "-p", "HEAD", "-m", "All", tree.git("write-tree"))
        expected = {}
        for first, second in ("ab", "ac", "bc"):
            judge.git("reset", "-q", "--hard", commits[first])
            judge.git("merge", "--no-commit", commits[second], check=False)
            if files := judge.git("diff", "--name-only", "--diff-filter=U").split():
                expected[first, second] = files
        judge.git("reset", "-q", "--hard", "main")
        assert found == expected
