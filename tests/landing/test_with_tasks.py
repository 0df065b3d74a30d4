"""Where landing meets limits, handoffs, followers, follow-ups and forgetting."""

import sys

import pytest

from agent_bridge.model.errors import Refused
from agent_bridge.model.jobs import Outcome
from agent_bridge.runner import changes, worktrees
from tests.jobs.stage import spawn
from tests.jobs.test_handoff import LIMIT, job_for
from tests.landing.repo import Repo, changed, landing_of, reach, run_until, set_check
from tests.landing.test_mending import finish, restarted, start

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the checks need a POSIX shell")


def successor_of(world, former, task):
    former.finish(LIMIT, "blocked")
    run_until(world, lambda: world.human.tasks([task]).tasks[0].to != former.name)
    heir = job_for(world, task)
    heir.start()
    heir.tree, heir.base = former.tree, former.base
    heir.tell(native_id=heir.name, base=heir.base)
    return heir


@pytest.mark.parametrize("stage", ["working", "mending"])
def test_work_that_is_handed_off_at_a_limit_still_lands(world, lead, repo, stage):
    set_check(world, repo, "true", on_limit=["gemini"])
    job = start(lead)
    if stage == "mending":
        repo.commit(changed(2, "main"))
        finish(job, changed(2, "job"))
        restarted(job)
    finish(successor_of(world, job, f"t{job.record.task}"), changed(2, "both"))
    reach(world, job.task, "landed")
    assert "both" in repo.read("shared.txt") and "t1 landed on main" in lead.texts()[-1]


def test_a_job_that_follows_work_waits_until_that_is_mended_and_has_landed(world, lead, repo):
    first = start(lead)
    follower = spawn(lead, access="edit", land=True, after=[first.task])
    repo.commit(changed(2, "main"))
    finish(first, changed(2, "first"))
    assert follower.start().plan is None
    restarted(first)
    assert follower.start().plan is None
    finish(first, changed(2, "both"))
    reach(world, first.task, "landed")
    plan = follower.start().plan
    worktrees.create(plan.folder, plan.worktree, plan.branch, plan.base, plan.target, plan.after)
    assert "both" in Repo(plan.worktree).read("shared.txt")


def test_a_landing_that_nobody_allowed_does_not_outlast_the_request_for_its_job(world, repo):
    asker = world.agent("asker", folder=repo.root)
    world.agent("other", folder=repo.root)
    asker.event("info", access="ask")
    job = spawn(asker, access="edit", land=True, start=False)
    asker.reassign(job.task, "other")
    assert landing_of(world, job.task).state == "failed"


def test_what_a_cancelled_follow_up_leaves_does_not_land_with_the_finished_work(world, lead, repo):
    job = start(lead)
    record = job.record

    def save(files):
        job.tree.write(files)
        return changes.save(record.worktree, record.branch, job.base, record.target, "Work")

    job.tell(work=save({"whole": ""}))
    job.busy = False
    job.tell(outcome=Outcome("done", "Built."))
    lead.send(job.name, "Also rename it")
    job.tell(leaving=True)
    restarted(job)
    lead.cancel(f"t{job.record.task}")
    job.tell(work=save({"half": ""}), leaving=True)
    reach(world, job.task, "landed")
    assert "whole" in repo.files() and "half" not in repo.files()
    assert "half" in repo.files(record.branch)


def test_a_task_is_not_forgotten_while_it_waits_to_land(world, lead, repo):
    job = start(lead, check="test -e shared.txt")
    repo.write(changed(2, "mine"))
    finish(job, changed(20, "job"))
    run_until(world, lambda: landing_of(world, job.task).is_stuck)
    with pytest.raises(Refused, match="still under way"):
        world.human.forget([job.task], yes=True)
    world.advance(120)
    assert world.human.forget(before="1m").tasks == 0


def test_the_successor_of_a_lead_hears_of_work_that_was_done_and_had_not_landed(world, lead, repo):
    heir, job = world.agent("heir", folder=repo.root), start(lead)
    repo.commit(changed(2, "main"))
    finish(job, changed(2, "job"))
    restarted(job)
    world.human.handoff("lead", "heir")
    finish(job, changed(2, "both"))
    reach(world, job.task, "landed")
    assert any("t1 landed on main" in text for text in heir.texts())


def test_a_landing_says_why_its_mending_never_started(world, lead, repo):
    job = start(lead)
    repo.commit(changed(2, "main"))
    set_check(world, repo, "true", budget=0)
    finish(job, changed(2, "job"))
    run_until(world, lambda: landing_of(world, job.task).state == "failed" or job.start().plan)
    assert "its budget is" in landing_of(world, job.task).note
