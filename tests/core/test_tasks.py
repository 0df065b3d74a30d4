import pytest

from agent_bridge.model import errors
from agent_bridge.model.text import PAGE


@pytest.fixture
def lead(world):
    agent = world.agent("lead")
    agent.prompt("Ship the release")
    return agent


def shown(member, task):
    return member.tasks([task.id]).tasks[0]


def test_the_ledger_keeps_every_step_and_a_late_report_changes_nothing(world, lead):
    worker = world.script("worker")
    task = lead.delegate("worker", "audit", deliverable="a list")
    [offer] = worker.inbox().messages
    assert offer.task == task.id and "audit" in offer.text and "a list" in offer.text
    worker.report(task.id, "accepted")
    worker.report(task.id, "working", progress=40, note="half way")
    assert shown(lead, task).progress == 40 and lead.texts() == []
    worker.report(task.id, "done", note="two faults")
    assert worker.report(task.id, "failed", note="on second thoughts").late
    view = shown(lead, task)
    assert (view.status, view.result) == ("done", "two faults")
    assert [step.status for step in view.timeline] == ["offered", "accepted", "working", "done", "late: failed"]
    assert lead.take_wakes().count("two faults") == 1 and lead.texts() == []
    with pytest.raises(errors.Forbidden):
        world.script("other").report(task.id, "done")


@pytest.mark.parametrize("together", ["in one turn", "by a wait"])
def test_a_batch_of_eight_gives_one_wake_with_every_result(world, lead, together):
    workers = [world.script(f"w{number}") for number in range(8)]
    given = []
    for number in range(8):
        given.append(lead.delegate(f"w{number}", f"part {number}").id)
        if together == "by a wait":
            lead.prompt()
    if together == "by a wait":
        assert lead.tasks(given, wait=0.01).timed_out
    lead.stop()
    for worker, task in zip(workers, given, strict=True):
        assert lead.wakes == []
        worker.report(task, "accepted")
        for progress in (20, 50, 80):
            worker.report(task, "working", progress=progress)
        worker.report(task, "done", note=f"result of {task}.")
    [wake] = lead.wakes
    assert all(wake.count(f"result of {task}.") == 1 for task in given)


def test_tasks_of_different_turns_wake_apart_and_blocked_wakes_at_once(world, lead):
    worker = world.script("worker")
    first, second = lead.delegate("worker", "one"), lead.delegate("worker", "two")
    lead.prompt()
    third = lead.delegate("worker", "three")
    lead.stop()
    worker.report(third.id, "done")
    assert third.id in lead.take_wakes()
    for _ in range(2):
        worker.report(first.id, "blocked", note="no key")
    assert lead.take_wakes().count("no key") == 1
    assert [(need.kind, need.ref) for need in world.human.needs().needs] == [("blocked", first.id)]
    assert shown(lead, second).status == "offered"


def test_a_wait_returns_the_result_in_place_of_its_mail(world, lead):
    worker = world.script("worker")
    waiting = lead.begin("delegate", "worker", "count", wait=20)
    worker.report("t1", "done", note="42")
    assert world.run(waiting).unwrap().result == "42"
    assert lead.wakes == lead.texts() == []


def test_a_wait_ends_when_its_task_is_blocked_and_others_can_wait_too(world, lead):
    worker = world.script("worker")
    waiting = lead.begin("delegate", "worker", "count", wait=20)
    onlooker = world.human.begin("tasks", ["t1"], wait=20)
    worker.report("t1", "blocked", note="no key")
    assert world.run(waiting).unwrap().status == "blocked" and not onlooker.done()
    worker.report("t1", "done")
    assert world.run(onlooker).unwrap().tasks[0].status == "done"


WAITS = {"delegate": ("worker", "count"), "tasks": (["t1"],), "send": ("worker", "ready?")}


@pytest.mark.parametrize("pressing", [{"ask": True}, {"priority": "urgent"}])
@pytest.mark.parametrize("call", WAITS)
def test_a_question_or_urgent_mail_ends_an_agents_wait_and_other_mail_does_not(world, lead, call, pressing):
    worker = world.script("worker")
    lead.delegate("worker", "begin")
    waiting = lead.begin(call, *WAITS[call], wait=20)
    worker.send("lead", "by the way")
    worker.send("all", "anyone?", ask=True)
    assert not waiting.done()
    worker.send("lead", "which folder?", **pressing)
    ended = world.run(waiting).unwrap()
    assert ended.interrupted and "ended early" in ended.render()
    assert "which folder?" in lead.texts()
    assert not lead.begin(call, *WAITS[call], wait=20).done()


def test_a_question_leaves_the_wait_of_a_script_a_paused_agent_or_the_human_but_shows_in_a_terminal(
    world, lead, monkeypatch
):
    lines = []
    monkeypatch.setattr("agent_bridge.daemon.connections.peers.Peer.progress", lambda _, text: lines.append(text))
    worker = world.script("worker")
    world.human.pause("lead")
    waits = [each.begin("delegate", "worker", "count", wait=20) for each in (world.script("ci"), lead, world.human)]
    asked = [worker.send(name, "which folder?", ask=True) for name in ("ci", "lead", "human")]
    assert not any(each.done() for each in waits)
    assert {line.split(":")[0] for line in lines} == {f"{asked[2].id} is a question for you"}


def test_a_wait_that_would_close_a_cycle_is_refused_by_name(world):
    a, b, c = (world.script(name) for name in "abc")
    a.begin("delegate", "b", "x", wait=20)
    b.begin("delegate", "c", "y", wait=20)
    with pytest.raises(errors.Refused, match="c -> a -> b -> c"):
        c.delegate("a", "z", wait=20)
    assert len(world.human.tasks().tasks) == 2


def test_a_group_task_has_a_state_for_each_and_tells_once(world, lead):
    one, two = world.script("one"), world.script("two")
    lead.group("pair", add=["one", "two"])
    task = lead.delegate("#pair", "review")
    one.report(task.id, "done", note="fine")
    assert {each.name: each.status for each in shown(lead, task).assignees} == {"one": "done", "two": "offered"}
    assert lead.wakes == []
    two.report(task.id, "failed", note="no access")
    [wake] = lead.wakes
    assert shown(lead, task).status == "failed" and "fine" in wake and "no access" in wake


def test_after_holds_a_task_and_hands_it_the_results_and_amendments(world, lead):
    builder, tester = world.script("builder"), world.script("tester")
    build = lead.delegate("builder", "build")
    test = lead.delegate("tester", "test it", after=[build.id])
    lead.send(text="on arm too", reply_to=test.id)
    assert test.status == "pending" and tester.texts() == []
    builder.report(build.id, "done", note="at dist/x")
    [offer] = tester.texts()
    assert "test it" in offer and "at dist/x" in offer and "on arm too" in offer


def test_a_failure_ends_all_that_waits_on_it_with_one_wake(world, lead):
    worker = world.script("worker")
    first = lead.delegate("worker", "a")
    second = lead.delegate("worker", "b", after=[first.id])
    lead.delegate("worker", "c", after=[first.id, second.id])
    lead.stop()
    worker.report(first.id, "failed", note="no disk")
    [wake] = lead.wakes
    assert "no disk" in wake and wake.count("never started") == 2
    assert [task.status for task in lead.tasks().tasks] == ["cancelled", "cancelled", "failed"]
    with pytest.raises(errors.Refused, match="never start"):
        lead.delegate("worker", "d", after=[first.id])


def test_done_is_refused_while_an_amendment_is_unread_and_the_refusal_carries_it(world, lead):
    worker = world.script("worker")
    task = lead.delegate("worker", "rename it")
    worker.inbox()
    lead.send(text="keep the old name as an alias", reply_to=task.id)
    with pytest.raises(errors.Refused, match="keep the old name"):
        worker.report(task.id, "done")
    assert worker.texts() == [] and worker.report(task.id, "done").status == "done"


def test_cancelling_spares_an_assignee_that_has_not_read_and_stops_one_that_has(world, lead):
    worker = world.script("worker")
    read = lead.delegate("worker", "one")
    worker.inbox()
    unread = lead.delegate("worker", "two")
    assert lead.cancel(unread.id).withdrawn == lead.cancel(read.id, reason="not needed").told == ["worker"]
    assert worker.texts() == [f"{read.id} is cancelled. Stop work on it. not needed"]
    assert lead.wakes == lead.texts() == []


def test_sleep_expires_nothing_and_time_awake_does(world, lead):
    worker = world.agent("worker")
    task = lead.delegate("worker", "slow", deadline=1800)
    lead.stop()
    worker.take_wakes()
    world.advance(8 * 3600, asleep=True)
    world.restart()
    world.advance(1700)
    assert shown(lead, task).status == "offered" and lead.wakes == []
    assert {each.state for each in lead.who().sessions} == {"idle", "busy"}
    world.advance(101)
    assert shown(lead, task).status == "timeout" and "timeout" in lead.take_wakes()
    assert "deadline" in worker.take_wakes()


def test_a_final_answer_stands_in_for_a_forgotten_report(world, lead):
    worker = world.agent("worker")
    worker.prompt()
    task = lead.delegate("worker", "count the tests")
    worker.stop("the answer to something else")
    assert shown(lead, task).status == "offered"
    worker.take_wakes()
    worker.stop("There are 12.")
    view = shown(lead, task)
    assert (view.status, view.result, view.inferred) == ("done", "There are 12.", True)
    assert "inferred" in lead.take_wakes()


@pytest.mark.parametrize(
    "instead",
    [
        lambda worker: worker.report("t1", "working"),
        lambda worker: worker.send("lead", "which ones?", ask=True),
        lambda worker: worker.delegate("human", "approve"),
        lambda worker: worker.prompt("forget that, what time is it?"),
        lambda worker: worker.event("interrupt"),
        lambda worker: worker.event("fail", text="overloaded"),
    ],
)
def test_nothing_is_inferred_from_a_turn_that_was_not_the_end_of_the_task(world, lead, instead):
    worker = world.agent("worker")
    task = lead.delegate("worker", "count the tests")
    worker.take_wakes()
    instead(worker)
    worker.stop("Some words.")
    assert shown(lead, task).status != "done"


def test_one_answer_is_never_given_to_two_delegators(world, lead):
    worker, other = world.agent("worker"), world.script("other")
    worker.prompt()
    mine, theirs = lead.delegate("worker", "one"), other.delegate("worker", "two")
    worker.take_wakes()
    worker.stop("Both are done.")
    assert f"{mine.id}, {theirs.id}" in worker.take_wakes()
    worker.report(mine.id, "done", note="first")
    worker.report(theirs.id, "done", note="second")
    assert (shown(lead, mine).result, shown(other, theirs).result) == ("first", "second")


def test_a_usage_limit_blocks_the_task_which_can_be_resumed_or_reassigned(world, lead):
    worker, spare = world.agent("worker"), world.script("spare")
    one, two = lead.delegate("worker", "one"), lead.delegate("worker", "two")
    worker.take_wakes()
    worker.event("fail", text="usage limit, resets at 5pm")
    assert shown(lead, one).status == "blocked" and "resets at 5pm" in lead.take_wakes()
    world.human.reassign(two.id, "spare")
    assert "take this over from worker" in spare.texts()[0]
    world.human.resume(one.id)
    assert "Carry on" in worker.take_wakes()
    worker.stop("Finished.")
    assert (shown(lead, one).result, shown(lead, two).status) == ("Finished.", "offered")


def test_a_dead_or_silent_assignee_is_shown_and_told_once(world, lead):
    dead, silent, busy = (world.agent(name) for name in ("dead", "silent", "busy"))
    given = [lead.delegate(name, "x") for name in ("dead", "silent", "busy")]
    dead.event("end")
    silent.take_wakes()
    for _ in range(8):
        world.advance(600)
        busy.event("tool")
    assert [shown(lead, task).problem for task in given] == [
        "dead went offline",
        "silent has been silent for 30 min",
        "",
    ]
    assert lead.take_wakes().count("is not finished") == 2
    assert [need.kind for need in world.human.needs().needs] == ["stalled", "stalled"]


def test_the_bridge_attaches_what_really_changed(world, lead, sandbox):
    (sandbox.project / "notes.txt").write_text("from before")
    world.advance(1)
    idle = world.script("idle", sandbox.project)
    task = lead.delegate("idle", "fix it")
    idle.report(task.id, "done", note="done, tests pass")
    assert "nothing changed" in (told := lead.take_wakes()) and "tests pass" in told
    world.clock.wall -= 60
    task = lead.delegate("idle", "fix it now")
    (sandbox.project / "fix é.py").write_text("x")
    sandbox.run("git", "add", "fix é.py")
    sandbox.run("git", "commit", "-qm", "Fix it")
    idle.report(task.id, "done")
    evidence = shown(lead, task).assignees[0].evidence
    assert (evidence.branch, evidence.uncommitted) == ("main", ["notes.txt"])
    assert [commit[8:] for commit in evidence.commits] == ["Fix it"] and "fix é.py" in evidence.changed


def test_needs_puts_first_what_holds_up_the_most(world, lead):
    small, big = world.script("small"), world.script("big")
    small.send("human", "tabs or spaces?", ask=True)
    root = lead.delegate("big", "schema")
    lead.delegate("small", "api", after=[lead.delegate("big", "models", after=[root.id]).id])
    question = big.send("human", "which database?", ask=True)
    assert [need.session for need in world.human.needs().needs] == ["big", "small"]
    world.human.send(text="SQLite", reply_to=question.id)
    assert [need.session for need in world.human.needs().needs] == ["small"]


def test_listing_filters_and_pages(world, lead):
    worker = world.script("worker")
    given = [lead.delegate("worker", str(number)).id for number in range(7)]
    worker.report(given[1], "done")
    worker.delegate("lead", "back")
    first = lead.tasks(status="open", role="given", limit=4)
    rest = lead.tasks(status="open", role="given", cursor=first.cursor)
    assert [task.id for task in first.tasks + rest.tasks] == [task for task in given[::-1] if task != given[1]]
    for member in (lead, worker, world.human):
        assert [task.id for task in member.tasks(status="done").tasks] == [given[1]]
        assert len(member.tasks().tasks) == 8


def test_a_wait_on_very_many_tasks_is_capped_and_loses_no_result(world):
    lead, worker = world.script("lead"), world.script("worker")
    given = [lead.delegate("worker", "x" * 200).id for _ in range(100)]
    for task in given:
        worker.report(task, "done", note=f"result of {task}. " + "y" * 3000)
    shown = [lead.tasks(given, wait=5).render()]
    while (page := lead.inbox()).messages:
        shown.append(page.render())
    assert max(map(len, shown)) <= PAGE
    assert all("".join(shown).count(f"result of {task}.") == 1 for task in given)
