"""Landing branches: what is merged, what is checked, and what is removed."""

import sys

import pytest

from agent_bridge.model.errors import BadInput, NotFound, Refused
from tests.landing.repo import Repo, changed, reach, run_until, set_check, statuses

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the checks need a POSIX shell")


def branches(repo, number, red=()):
    return [repo.branch(f"b{n}", {"bad" if n in red else f"file{n}": "bad\n"}) for n in range(number)]


def test_what_waits_together_is_checked_once_and_then_cleared_away(lead, repo, checked):
    tree = repo.worktree("mine")
    tree.commit({"mine": "1\n"})
    names = [*branches(repo, 3), "mine"]
    result = lead.land(names, wait=60)
    assert statuses(result) == dict.fromkeys(names, "landed")
    assert result.render().startswith("b0, b1, b2, mine landed on main, where `git rev-parse")
    assert checked() == repo.history()[1:] == [repo.tip()]
    assert repo.read("file2") == "bad\n" and repo.git("status", "--porcelain") == ""
    assert repo.branches() == {"main"} and not tree.root.exists()
    assert len(repo.git("worktree", "list").splitlines()) == 1
    assert lead.texts() == []
    assert statuses(lead.land(["b1"])) == {"b1": "landed"}


@pytest.mark.parametrize("culprit", [0, 5])
def test_the_culprit_is_found_by_halving_and_the_rest_land(lead, repo, checked, culprit):
    result = lead.land(names := branches(repo, 8, red=[culprit]), wait=60)
    assert statuses(result) == dict.fromkeys(names, "landed") | {names[culprit]: "failed"}
    assert "Nobody can be asked to mend it" in result.render() and "> FAILED test_shop" in result.render()
    assert len(checked()) <= 6
    assert all(commit in checked() and "bad" not in repo.files(commit) for commit in repo.history()[1:])
    assert repo.branches() == {"main", names[culprit]}


def test_of_two_that_pass_alone_and_fail_together_the_first_lands(lead, repo, checked):
    names = [repo.branch(name, {name: "1\n"}) for name in ("left", "right")]
    assert statuses(lead.land(names, wait=60)) == {"left": "landed", "right": "failed"}


def test_a_conflict_with_work_that_turns_out_red_is_none(lead, repo, checked):
    repo.branch("red", changed(2, "red") | {"bad": ""})
    repo.branch("first", changed(2, "first"))
    repo.branch("second", changed(2, "second"))
    result = lead.land(["red", "first", "second"], wait=60)
    assert statuses(result) == {"red": "failed", "first": "landed", "second": "conflict"}
    assert result.landings[2].files == ["shared.txt"]


def test_a_red_target_is_nobodys_fault_and_its_cure_lands(lead, repo, checked):
    repo.commit({"bad": ""})
    repo.branch("innocent", {"one": ""})
    assert "The check fails on main without it, too" in lead.land(["innocent"], wait=60).render()
    repo.branch("cure", {"bad": None})
    repo.branch("left", {"left": "", "right": ""})
    result = lead.land(["innocent", "left", "cure"], wait=60)
    assert statuses(result) == {"innocent": "landed", "left": "failed", "cure": "landed"}


def test_with_no_check_it_says_so_and_without_a_wait_one_message_tells_of_all(world, lead, repo):
    names = branches(repo, 2)
    assert statuses(lead.land(names)) == dict.fromkeys(names, "queued")
    lead.stop()
    run_until(world, lambda: lead.wakes)
    [wake] = lead.wakes
    assert "b0, b1 landed on main. Nothing was checked, since no check is set." in wake


def test_the_scratch_worktree_has_the_users_included_files_and_setup_and_nothing_of_an_earlier_check(world, lead, repo):
    repo.commit({".worktreeinclude": "secret.log\n"})
    repo.write({"secret.log": "key\n"})
    check = "test -e secret.log && test -e ready.log && mkdir once && test ! -e bad"
    set_check(world, repo, check, setup='cp "$AGENT_BRIDGE_CHECKOUT/secret.log" ready.log')
    assert statuses(lead.land(branches(repo, 2, red=[1]), wait=60)) == {"b0": "landed", "b1": "failed"}


def test_a_check_that_cannot_start_lands_nothing_and_blames_nobody(world, lead, repo):
    set_check(world, repo, "no-such-program")
    tree = repo.worktree("work")
    tree.commit({"one": ""})
    author = world.agent("author", folder=tree.root)
    text = lead.land(["work"], wait=60).render()
    assert "`no-such-program` could not start" in text and "one" not in repo.files()
    assert author.texts() == [] and "could not start" in world.human.texts()[0]


def test_work_lands_where_it_started_unless_into_says_otherwise(lead, repo):
    repo.git("checkout", "-q", "-b", "topic")
    repo.git("checkout", "-q", "-b", "by-checkout")
    repo.commit({"one": ""})
    repo.git("checkout", "-q", "main")
    repo.branch("by-name", {"two": ""}, start="topic")
    repo.branch("elsewhere", {"three": ""}, start="topic")
    lead.land(["by-checkout", "by-name"], wait=60)
    lead.land(["elsewhere"], into="main", wait=60)
    assert repo.files("topic") - repo.files("main") == {"one", "two"}
    assert repo.files("main") - repo.files("topic") == {"three"}


def test_a_stack_of_branches_follows_its_lowest(lead, repo):
    repo.branch("low", {"low": ""})
    repo.branch("high", {"high": ""}, start="low")
    repo.branch("late", {"late": ""}, start="high")
    assert statuses(lead.land(["high", "low"], wait=60)) == {"high": "landed", "low": "landed"}
    assert statuses(lead.land(["late"], wait=60)) == {"late": "landed"}
    assert {"low", "high", "late"} <= repo.files() and repo.branches() == {"main"}


def test_what_may_be_wanted_still_is_kept(world, lead, repo):
    trees = {name: repo.worktree(name) for name in ("develop", "edited", "ignored", "inhabited")}
    for name, tree in trees.items():
        tree.commit({name: ""})
    trees["edited"].write({"draft": "mine\n"})
    trees["ignored"].write({"notes.log": "mine\n"})
    world.agent("resident", folder=trees["inhabited"].root)
    result = lead.land(list(trees), wait=60)
    assert set(statuses(result).values()) == {"landed"}
    assert repo.branches() == {"main", *trees} and all(tree.root.exists() for tree in trees.values())
    assert "has uncommitted files, which did not land: draft" in result.render()


def test_work_that_was_never_committed_is_not_called_landed(lead, repo):
    repo.worktree("work").write({"new.py": "print()\n"})
    result = lead.land(["work"], wait=60)
    assert statuses(result) == {"work": "failed"} and "only uncommitted work" in result.render()


def test_a_remote_branch_lands_and_stays(world, repo, tmp_path):
    repo.branch("feature", {"one": ""})
    repo.git("clone", "-q", repo.root, tmp_path / "clone")
    clone, agent = Repo(tmp_path / "clone"), world.agent("lead", folder=tmp_path / "clone")
    agent.event("info", access="edit")
    assert statuses(agent.land(["origin/feature"], wait=60)) == {"origin/feature": "landed"}
    assert clone.tip() == clone.tip("origin/feature")


def test_bad_references_are_refused_and_nothing_is_queued(lead, repo):
    repo.branch("feature", {"one": ""})
    for refs, into, error, words in [
        (["feature", "featur"], "", NotFound, "Did you mean feature"),
        (["t99"], "", NotFound, "no task or branch 't99'"),
        (["--all"], "", NotFound, "no task or branch"),
        (["feature~1"], "", NotFound, "no task or branch"),
        (["t1@laptop"], "", Refused, "another machine"),
        (["feature"], "nowhere", NotFound, "no branch 'nowhere'"),
        (["feature"], "feature", BadInput, "on feature itself"),
        (["main"], "", NotFound, "not known where main started"),
        ([" "], "", BadInput, "Nothing is named"),
    ]:
        with pytest.raises(error, match=words):
            lead.land(refs, into=into)
    assert lead.landings().landings == []


def test_a_landing_that_is_withdrawn_during_its_check_does_not_land(world, lead, repo, tmp_path):
    set_check(world, repo, f"touch {tmp_path}/began; until test -e {tmp_path}/go; do sleep 0.02; done")
    lead.land(branches(repo, 2))
    run_until(world, (tmp_path / "began").exists)
    lead.land(["b0"], cancel=True)
    (tmp_path / "go").touch()
    reach(world, "b1", "landed")
    assert "file0" not in repo.files() and "b0" in repo.branches()
