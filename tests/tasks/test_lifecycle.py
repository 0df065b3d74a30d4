"""Tasks that change hands, end in numbers, or outlive a daemon."""

import re
import sys

import pytest

from agent_bridge.core.tasks import lifecycle, results
from agent_bridge.kernel.declare import Done, op
from agent_bridge.model import errors
from agent_bridge.system import evidence, git
from tests.jobs.stage import spawn
from tests.rig.sandbox import REPOSITORY


def chain(lead, length, **first):
    given = [lead.delegate("worker", "step 0", **first).id]
    for number in range(1, length):
        given.append(lead.delegate("worker", f"step {number}", after=[given[-1]]).id)
    return given


@pytest.mark.parametrize("ending", ["cancel", "fail", "deadline"])
def test_a_chain_deeper_than_the_stack_ends_with_its_head(world, ending):
    lead, worker = world.script("lead"), world.script("worker")
    given = chain(lead, sys.getrecursionlimit() // 3, deadline=60)
    if ending == "cancel":
        assert lead.cancel(given[0]).followers == given[1:]
    elif ending == "fail":
        worker.report(given[0], "failed")
    else:
        world.advance(61)
    assert lead.tasks(status="open").tasks == []


def test_a_fault_with_one_task_stops_no_other_deadline(world, lead, monkeypatch):
    world.script("worker")
    bad, good = (lead.delegate("worker", text, deadline=60).id for text in ("bad", "good"))
    call_off = lifecycle.call_off

    def faulty(ctx, task, *reasons):
        call_off(ctx, task, *reasons)
        assert task.title != "bad"

    with monkeypatch.context() as patch:
        patch.setattr(lifecycle, "call_off", faulty)
        world.advance(61)
    assert [task.status for task in lead.tasks([bad, good]).tasks] == ["offered", "timeout"]
    world.advance(301)
    assert lead.tasks([bad]).tasks[0].status == "timeout"


def test_nothing_of_a_former_assignee_passes_for_its_successors(world, lead, sandbox):
    job = spawn(lead)
    job.finish("Out of ideas", "blocked")
    heir = world.script("heir", sandbox.project)
    lead.inbox()
    world.human.reassign(job.task, "heir")
    task = lead.tasks([job.task]).tasks[0]
    assert task.result is None and task.assignees[0].evidence is None
    assert [(step.by, step.status) for step in task.timeline[-2:]] == [("pat", "reassigned"), ("pat", "offered")]
    assert lead.texts() == [f"The human has handed {job.task} from {job.name} to heir."]
    (sandbox.project / "new.py").write_text("x")
    heir.report(job.task, "done")
    assert lead.tasks([job.task]).tasks[0].assignees[0].evidence.changed == ["new.py"]


def test_the_delegator_hears_what_the_human_does_to_its_task(world, lead):
    world.script("worker")
    task = lead.delegate("worker", "rename it")
    lead.stop()
    world.human.send(text="Keep the old name too", reply_to=task.id)
    assert lead.wakes == []
    world.human.cancel(task.id, reason="Not this week")
    told = lead.take_wakes()
    assert "The human has amended t1" in told and "Keep the old name too" in told and "cancelled by the human" in told
    assert "[cancelled by the human]" in lead.tasks([task.id]).render()


def test_a_restricted_job_cannot_reassign_its_task_to_a_freer_session(world, lead):
    job = spawn(lead)
    helper = job.spawn("codex", "look too")
    with pytest.raises(errors.Forbidden, match="more access"):
        job.reassign(helper.id, "lead")


def test_a_result_that_was_not_told_before_a_restart_is_told_after_it(world, lead, sandbox, monkeypatch):
    worker = world.script("worker", sandbox.project)
    task = lead.delegate("worker", "count")

    async def never(*_):
        return

    with monkeypatch.context() as patch:
        patch.setattr(results, "_gather", never)
        worker.report(task.id, "done", note="42")
    assert lead.texts() == []
    world.restart()
    assert ["42" in text for text in lead.texts()] == [True]


def test_a_refused_call_has_none_of_its_effects(world, monkeypatch):
    effects = []

    @op()
    def refuse(ctx) -> Done:
        ctx.after_commit.append(lambda: effects.append("ran"))
        raise errors.Refused("No.")

    monkeypatch.setitem(world.hub.operations, "refuse", refuse)
    with pytest.raises(errors.Refused):
        world.human.refuse()
    assert effects == []


def test_git_is_asked_once_for_a_worktree_however_many_work_in_it(world, lead, sandbox, monkeypatch):
    workers = [world.script(f"w{number}", sandbox.project) for number in range(4)]
    lead.group("team", add=[f"w{number}" for number in range(4)])
    task, run, asked = lead.delegate("#team", "go"), git.run, []
    monkeypatch.setattr(
        git, "run", lambda folder, *words, **options: asked.append(words[0]) or run(folder, *words, **options)
    )
    for worker in workers:
        worker.report(task.id, "done")
    assert asked == ["status"] and lead.take_wakes().count("Evidence:") == 4


def test_evidence_counts_what_it_leaves_out(world, lead, sandbox):
    worker = world.script("worker", sandbox.project)
    world.clock.wall -= 60
    task = lead.delegate("worker", "generate")
    for number in range(100):
        (sandbox.project / f"generated_{number:03}.py").write_text("x")
    worker.report(task.id, "done")
    shown, others = re.search(r"changed: (.*?) and (\d+) others", lead.take_wakes()).groups()
    assert len(shown.split(", ")) + int(others) == 100


def test_only_the_lifecycles_move_tasks_and_jobs():
    package = REPOSITORY / "src/agent_bridge"
    sources = {path.relative_to(package).as_posix(): path.read_text("utf-8") for path in package.rglob("*.py")}

    def files_with(pattern):
        return {name for name, text in sources.items() if re.search(pattern, text)}

    assert all(name.startswith("core/tasks/") for name in files_with(r"\.update_part\("))
    assert files_with(r"(tasks|store)\.update(_part)?\(ctx\.tx, (task|part)\b[^)]*\bstatus=") == {
        "core/tasks/lifecycle.py"
    }
    assert files_with(r"\.update\(ctx\.tx, job\b[^)]*\bstate=") == {"core/jobs/lifecycle.py"}


def test_evidence_runs_no_git_in_a_worktree_that_was_pointed_at_other_settings(sandbox):
    worktree = sandbox.project / ".agent-bridge/worktrees/t1-abcd"
    sandbox.run("git", "worktree", "add", "-q", worktree)
    assert evidence.gather(str(worktree), "", 0).known
    (worktree / ".git").write_text(f"gitdir: {sandbox.repository('other')}/.git")
    assert not evidence.gather(str(worktree), "", 0).known
