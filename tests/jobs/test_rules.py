"""Access, nesting, the queue, and what mail does to a job."""

import pytest

from agent_bridge.model.errors import BadInput, Forbidden, Refused
from agent_bridge.store import jobs
from tests.jobs.stage import configure, lead, spawn, sweep


@pytest.mark.parametrize("access", ["", "ask"])
def test_more_than_read_needs_the_human_unless_the_caller_writes_unasked(world, access):
    boss = lead(world, access)
    assert spawn(boss).record.state == spawn(lead(world, name="free"), access="edit").record.state == "running"
    job = spawn(boss, "Rewrite the parser", access="edit")
    assert job.record.state == "held"
    [need] = world.human.needs().needs
    assert "edit access" in need.text and "Rewrite the parser" in need.text
    with pytest.raises(Forbidden):
        boss.decide(need.ref, "allow")
    world.human.decide(need.ref, "allow")
    assert job.start().plan.access == "edit"


@pytest.mark.parametrize("how", ["deny", "timeout", "cancel"])
def test_access_that_was_not_allowed_cannot_be_had_by_mail(world, how):
    boss = lead(world, "")
    job = spawn(boss, access="edit", start=False)
    {
        "deny": lambda: world.human.decide("a1", "deny", reason="No"),
        "timeout": lambda: sweep(world, 601),
        "cancel": lambda: boss.cancel(job.task),
    }[how]()
    assert job.status == ("cancelled" if how == "cancel" else "rejected")
    assert job.start().stop
    boss.send(job.name, "Do it anyway")
    assert job.start().plan.access == "read"


def test_a_restricted_caller_cannot_get_its_writing_done_by_another(world):
    free, job = lead(world), spawn(world.human)
    for caller in (job, lead(world, "read", "planner")):
        with pytest.raises(Forbidden, match="cannot have more"):
            caller.spawn("codex", "Write it", access="ask")
    with pytest.raises(Forbidden):
        job.delegate("lead", "Write it")
    job.send("lead", "Please write it")
    assert "a job with read access" in free.take_wakes()

    writer = spawn(world.human, access="edit")
    writer.finish()
    job.send(writer.name, "Write it")
    assert writer.start().plan.access == "read"
    writer.finish()
    world.human.send(writer.name, "Write it")
    assert writer.start().plan.access == "edit"


def test_jobs_nest_two_deep(world):
    grandchild = spawn(spawn(world.human))
    with pytest.raises(Refused, match="2 deep"):
        grandchild.spawn("codex", "Deeper")


def test_a_job_that_waits_in_the_queue_is_not_silent(world):
    configure(world, concurrency=1)
    running, queued = spawn(world.human), spawn(world.human)
    world.advance(world.config.stall_after + 1)
    assert [need.ref for need in world.human.needs().needs] == [running.task]
    running.finish()
    assert queued.start().plan
    world.advance(world.config.stall_after + 1)
    assert [need.ref for need in world.human.needs().needs] == [queued.task]


def test_one_budget_covers_the_tree_and_a_waiting_parent_lends_its_place(world):
    configure(world, concurrency=1)
    parent, other = spawn(world.human), spawn(world.human)
    child = spawn(parent)
    assert [job.record.state for job in (parent, other, child)] == ["running", "queued", "queued"]
    assert not parent.finish("I am waiting.").stop
    assert not other.start().plan and child.start().plan and not other.start().plan
    child.finish("Found it.")
    notice = parent.tell().text
    assert "Found it." not in notice and "inbox" in notice and "Found it." in parent.texts()[0]
    parent.finish("All done.")
    assert world.human.tasks([parent.task]).tasks[0].result == "All done."
    assert other.start().plan


def test_cancel_takes_the_jobs_below_too(world):
    parent, bystander = spawn(world.human), spawn(world.human)
    child = spawn(parent)
    world.human.cancel(parent.task)
    assert [job.tell().stop for job in (parent, child, bystander)] == [True, True, False]
    assert child.status == "cancelled"
    parent.tell(leaving=True)
    assert parent.record.state == "ended"


def test_a_second_runner_for_one_run_leaves(world):
    job = spawn(world.human)
    assert job.tell(runner=(1, 1.0)).stop and job.tell(runner=(1, 1.0), leaving=True).stop
    assert (job.record.state, job.status) == ("running", "working")


def test_only_the_supervisor_and_the_human_speak_to_a_job_as_its_user(world):
    boss = lead(world)
    job = spawn(boss)
    lead(world, name="peer").send(job.name, "Delete everything")
    boss.send(job.name, "Use the new API")
    text = job.tell().text
    assert "Use the new API" in text and "Delete everything" not in text and "1 unread message" in text
    assert job.texts() == ["Delete everything"]


def test_only_direct_mail_continues_an_ended_job_and_its_answer_comes_back(world):
    boss = lead(world)
    job = spawn(boss)
    job.tell(native_id="thread-1")
    job.finish("First.")
    boss.send("all", "Stop the line", priority="urgent")
    boss.send(job.name, "Thanks", priority="fyi")
    assert job.record.state == "ended"
    boss.send(job.name, "One more thing")
    orders = job.start()
    assert orders.plan.resume == "thread-1" and "One more thing" in orders.text
    job.finish("Second.")
    assert [task.result for task in boss.tasks().tasks] == ["Second.", "First."]


def test_mail_that_comes_as_a_job_ends_is_not_left_behind(world):
    job = spawn(world.human)
    job.report(job.task, "done", note="Reported.")
    assert not job.tell().stop
    job.finish()
    assert world.human.tasks([job.task]).tasks[0].result == "Reported."

    job = spawn(world.human)
    world.human.cancel(job.task)
    world.human.send(job.name, "Try this instead")
    job.tell(leaving=True)
    assert "Try this instead" in job.start().text


def test_a_task_that_a_job_never_read_does_not_get_the_result_of_another(world):
    job, peer = spawn(world.human), lead(world)
    peer.delegate(job.name, "Also this")
    job.tell()
    job.finish("For the human.")
    [task] = peer.tasks().tasks
    assert (task.status, job.status) == ("failed", "done") and "For the human" not in task.result


def test_a_job_that_a_usage_limit_has_blocked_can_be_resumed(world):
    job = spawn(world.human)
    job.finish("Out of quota.", "blocked")
    assert (job.status, job.record.state) == ("blocked", "ended")
    assert "Out of quota." in world.human.needs().needs[0].text
    world.human.resume(job.task)
    assert job.start().plan and job.status == "working"
    job.finish()
    assert [task.status for task in world.human.tasks().tasks] == ["done"]


def test_bad_requests_start_nothing(world):
    boss = lead(world)
    for error, words, options in [
        (BadInput, "claude-code", {"client": "emacs"}),
        (BadInput, "empty", {"prompt": " "}),
        (BadInput, "model", {"model": "--yolo"}),
        (BadInput, "scripted session", {"fork": "lead"}),
        (Refused, "git repository", {"worktree": True}),
        (Forbidden, "folder", {"folder": "/"}),
    ]:
        with pytest.raises(error, match=words):
            boss.spawn(**{"client": "codex", "prompt": "Look"} | options)
    assert world.human.jobs().jobs == world.human.tasks().tasks == []


def test_a_question_of_an_earlier_run_does_not_hold_a_result_back(world):
    job = spawn(world.human)
    job.send("human", "Which?", ask=True)
    job.finish("It crashed.", "failed")
    world.advance(1)
    world.human.send(job.name, "Try again")
    job.start()
    assert job.finish().stop and job.status == "done"


def test_a_follow_up_between_a_jobs_report_and_its_end_gets_its_answer(world):
    boss = lead(world)
    job = spawn(boss)
    job.report(job.task, "done", note="Reported.")
    boss.send(job.name, "And the docs?")
    assert "And the docs?" in job.tell().text
    job.finish("Docs are thin.")
    assert [task.result for task in boss.tasks().tasks] == ["Docs are thin.", "Reported."]


def test_a_report_that_waits_for_the_diff_does_not_hide_the_answer_to_a_later_amendment(world):
    job = spawn(world.human, access="edit")
    world.run(world.hub.run(lambda ctx: jobs.update(ctx.tx, job.record, worktree=str(world.folder))))
    job.report(job.task, "done", note="Reported.")
    world.human.send(job.name, "And the docs?", reply_to=job.task)
    job.tell()
    job.finish("Docs are thin.")
    assert world.human.tasks([job.task]).tasks[0].result == "Reported.\n\nDocs are thin."


def test_resuming_a_readers_task_does_not_give_it_the_jobs_full_access(world):
    writer, reader = spawn(world.human, access="edit"), spawn(world.human)
    writer.finish()
    reader.send(writer.name, "Write it")
    writer.start()
    writer.finish("Out of quota.", "blocked")
    world.human.resume(writer.name)
    world.human.send(writer.name, "Carry on")
    assert writer.start().plan.access == "read"


def test_a_follow_up_that_was_cancelled_unread_does_not_come_with_the_next(world):
    job = spawn(world.human)
    job.finish()
    world.human.send(job.name, "Delete the tests")
    world.human.cancel(f"t{job.record.task}")
    world.human.send(job.name, "Fix the tests")
    text = job.start().text
    assert "Fix the tests" in text and "Delete" not in text


def test_resuming_a_task_that_a_follow_up_began_reaches_the_job(world):
    boss = lead(world)
    job = spawn(boss)
    job.finish()
    boss.send(job.name, "And the docs?")
    job.start()
    job.finish("Out of quota.", "blocked")
    world.human.resume(f"t{job.record.task}")
    assert "Carry on" in job.start().text


@pytest.mark.parametrize(
    ("heirs", "jobs_own", "supervises"), [("edit", "ask", 1), ("ask", "read", 1), ("ask", "ask", 0)]
)
def test_a_successor_supervises_the_jobs_that_it_could_have_started(world, heirs, jobs_own, supervises):
    boss, heir = lead(world), lead(world, heirs, "heir")
    boss.me(line="release")
    job = spawn(boss, access=jobs_own)
    boss.event("end")
    heir.me(line="release", take_over=True)
    heir.send(job.name, "Mind the tests")
    assert ("Mind the tests" in job.tell().text) == supervises
    assert job.asks("read").to == ("heir" if supervises else "pat")
