"""Checks, run by real processes in a real repository."""

import asyncio
import time

import msgspec
import psutil
import pytest

from agent_bridge.config import Checks, Project
from agent_bridge.model import errors
from tests.jobs import stage
from tests.rig.sandbox import kill
from tests.rig.sandbox import until as wait_until

GREEN_IF_FIXED = "echo collecting; test -f fixed || { echo 'FAILED test_login'; exit 1; }"


def configure(world, **settings):
    world.config = world.hub.config = msgspec.structs.replace(world.config, **settings)


def until(world, condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        world.run(asyncio.sleep(0.02))


def checked(world, task="t1"):
    """Return the task once its check is over."""

    def view():
        return world.human.tasks([task]).tasks[0]

    until(world, lambda: view().status != "checking" or view().problem)
    return view()


@pytest.fixture
def shop(world, sandbox):
    """A project whose check is green once the file `fixed` is there."""
    world.clock.wall -= 60  # files are written by the real clock
    configure(world, projects={str(sandbox.project.resolve()): Project(check=GREEN_IF_FIXED)})
    return sandbox.project


def assignee(world, lead, shop, way):
    """Give t1 to an assignee. Returns a function with which it says "All tests pass", and one that reads its mail."""
    if way == "job":
        job = stage.Played(world, world.human.spawn("codex", "fix it", access="edit", folder=str(shop)))
        job.start()
        return lambda: job.finish("All tests pass"), lambda: job.tell().text
    worker = world.agent("worker", folder=shop)
    lead.delegate("worker", "fix it")
    worker.take_wakes()
    if way == "report":
        return lambda: worker.report("t1", "done", note="All tests pass"), worker.take_wakes
    return lambda: worker.stop("All tests pass"), worker.take_wakes


@pytest.mark.parametrize("way", ["report", "final answer", "job"])
def test_a_red_check_goes_back_to_the_assignee_and_only_a_green_one_ends_the_task(world, lead, shop, sandbox, way):
    hand_in, read_mail = assignee(world, lead, shop, way)
    delegator = world.human if way == "job" else lead
    (shop / "login.py").write_text("broken")
    hand_in()
    assert checked(world).status == "working" and lead.wakes == delegator.texts() == []
    assert "FAILED test_login" in (told := read_mail()) and "attempt 1 of 3" in told
    (shop / "fixed").touch()
    hand_in()
    task = checked(world)
    check, head = task.assignees[0].evidence.check, sandbox.run("git", "rev-parse", "HEAD").stdout.strip()
    assert (task.status, task.result) == ("done", "All tests pass")
    assert (check.command, check.exit_status, check.commit) == (GREEN_IF_FIXED, 0, head)
    assert [run.verdict for run in task.checks] == ["red", "passed"]
    [result] = delegator.texts()
    assert f"passed with exit status 0 at commit {head[:8]}" in result


def test_the_third_red_check_fails_the_task_though_the_change_was_undone(world, lead, shop):
    hand_in, read_mail = assignee(world, lead, shop, "report")
    (shop / "login.py").write_text("broken")
    for _ in range(3):
        read_mail()
        hand_in()
        task = checked(world)
        (shop / "login.py").unlink(missing_ok=True)
    assert task.status == "failed" and "failed 3 times" in task.result and "FAILED test_login" in task.result
    assert len(lead.wakes) == 1
    for shown in (lead.take_wakes(), task.render()):
        assert "\nIts check failed 3 times" in shown and "\nWhat it reported last:\n> All tests pass" in shown


def test_a_projects_check_is_skipped_if_nothing_changed_and_a_tasks_own_never_is(world, lead, shop):
    worker = world.script("worker", shop)
    worker.report(lead.delegate("worker", "review").id, "done")
    assert (checked(world).status, checked(world).checks) == ("done", [])
    worker.report(lead.delegate("worker", "review", check="exit 3").id, "done")
    assert [run.exit_status for run in checked(world, "t2").checks] == [3]


def test_an_assignee_cannot_leave_its_check_behind_in_another_folder(world, lead, shop, tmp_path):
    world.script("worker", shop)
    lead.delegate("worker", "fix it")
    (shop / "login.py").write_text("broken")
    world.script("worker", tmp_path).report("t1", "done")
    assert checked(world).status == "working"


def test_a_check_that_cannot_start_is_the_humans_problem(world, lead, shop):
    worker = world.script("worker", shop)
    lead.delegate("worker", "fix it", check="./check.sh")
    lead.stop()
    worker.inbox()
    worker.report("t1", "done", note="Fixed")
    assert checked(world).status == "checking" and worker.texts() == lead.wakes == []
    [need] = world.human.needs().needs
    assert need.reason == "check" and "could not start" in need.text
    (shop / "check.sh").write_text("#!/bin/sh\n")
    (shop / "check.sh").chmod(0o755)
    world.human.resume("t1")
    assert (checked(world).status, checked(world).result) == ("done", "Fixed")


def test_the_human_can_replace_a_check_that_cannot_start(world, lead, shop):
    world.script("worker", shop).report(lead.delegate("worker", "fix it", check="pytset").id, "done")
    assert "pytset" in checked(world).problem
    world.human.resume("t1", check="true")
    assert checked(world).status == "done"


def test_a_check_is_ended_at_its_time_limit_with_all_that_it_started_and_its_output_is_capped(world, lead, shop):
    configure(world, checks=Checks(time_limit=2))
    worker, secret = world.script("worker", shop), "ghp_" + "a1B2c3D4e5" * 4
    flood = "yes | head -c 5000000; cat key; sleep 300 & echo $! > pid; wait"
    (shop / "key").write_text(f"\x1b[31mtoken\x1b[0m {secret}\n")
    worker.report(lead.delegate("worker", "fix it", check=flood).id, "done")
    [run] = checked(world).checks
    assert run.timed_out and len(run.output) <= 32_000 and "\ntoken " in run.output and secret not in run.output
    told = worker.texts()[-1]
    assert "time limit" in told and len(told) < 8_000
    pid = int((shop / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == "zombie"


def test_a_check_runs_once_through_a_restart_and_others_wait_for_their_turn(world, lead, shop):
    configure(world, checks=Checks(concurrency=1))
    worker, log = world.script("worker", shop), shop / "log"
    slow = "echo start >> log; until test -f go; do sleep 0.05; done; echo end >> log"
    for _ in range(2):
        worker.report(lead.delegate("worker", "fix it", check=slow).id, "done")
        until(world, log.exists)
    world.restart()
    (shop / "go").touch()
    assert [checked(world, task).status for task in ("t1", "t2")] == ["done", "done"]
    assert log.read_text().split() == ["start", "end", "start", "end"]
    until(world, lambda: not any((world.folder / "checks").iterdir()))


@pytest.mark.parametrize("change", ["cancel", "amend", "reassign"])
def test_a_check_of_work_that_is_out_of_date_is_ended(world, lead, shop, change):
    worker = world.script("worker", shop)
    world.script("heir", shop)
    worker.report(lead.delegate("worker", "fix it", check="echo $$ > new; mv new pid; sleep 300").id, "done")
    until(world, (shop / "pid").exists)
    shell = psutil.Process(int((shop / "pid").read_text()))
    {
        "cancel": lambda: lead.cancel("t1"),
        "amend": lambda: lead.send(text="and the docs", reply_to="t1"),
        "reassign": lambda: lead.reassign("t1", "heir"),
    }[change]()
    until(world, lambda: not shell.is_running() or shell.status() == "zombie")
    assert checked(world).status == {"cancel": "cancelled", "amend": "working", "reassign": "offered"}[change]


@pytest.mark.parametrize("answer", ["allow", "deny", "silence", "cancel"])
@pytest.mark.parametrize("access", ["ask", "read", ""])
def test_a_check_of_an_agents_choosing_needs_the_access_or_the_humans_consent(world, shop, access, answer):
    asker, worker = stage.lead(world, access), world.script("worker", shop)
    assert "waits for the human to allow its check" in asker.delegate("worker", "x", check="make deploy").render()
    [approval] = world.human.approvals().approvals
    assert approval.detail == "make deploy" and worker.texts() == []
    with pytest.raises(errors.Forbidden):
        asker.decide(approval.id, "allow")
    if answer == "silence":
        world.advance(601)
    elif answer == "cancel":
        asker.cancel("t1")
    else:
        world.human.decide(approval.id, answer)
    assert checked(world).status == {"allow": "offered", "cancel": "cancelled"}.get(answer, "rejected")
    assert world.human.approvals().approvals == []


def test_naming_the_projects_own_check_needs_no_consent_but_a_job_must_ask_for_any_other(world, lead, shop):
    world.script("worker", shop)
    job = stage.spawn(lead, access="edit")
    assert job.delegate("worker", "x", check=GREEN_IF_FIXED).status == "offered"
    assert job.delegate("worker", "x", check="make deploy").status == "pending"


def test_a_check_that_outlives_a_killed_daemon_starts_another_for_its_result(team, sandbox):
    team.run("--as", "worker", "me")
    team.run("delegate", "worker", "fix it", "--check", "echo ran >> log; until test -f go; do sleep 0.05; done")
    assert "is being checked" in team.run("--as", "worker", "report", "t1", "done").stdout
    wait_until((sandbox.project / "log").exists)
    daemon = psutil.Process(team.json("status")["pid"])
    kill(daemon)
    (sandbox.project / "go").touch()
    wait_until(lambda: not any((team.home / "checks").iterdir()), "a new daemon to take the result")
    assert team.json("tasks", "t1")["tasks"][0]["status"] == "done"
    assert (sandbox.project / "log").read_text() == "ran\n"
