"""A delegator hears of every outcome, once, from whoever said it."""

import pytest

from agent_bridge.model import errors


@pytest.fixture
def lead(world):
    agent = world.agent("lead")
    agent.prompt()
    return agent


@pytest.fixture
def pair(world, lead):
    """Two workers who have read one task to their group."""
    one, two = world.script("one"), world.script("two")
    lead.group("pair", add=["one", "two"])
    lead.delegate("#pair", "review")
    assert one.texts() == two.texts() == ["review"]
    return one, two


@pytest.mark.parametrize("how", ["blocked", "offline"])
def test_a_stuck_task_and_those_behind_it_do_not_hold_up_their_batch(world, lead, how):
    stuck, worker = world.agent("stuck"), world.script("worker")
    first = lead.delegate("stuck", "one")
    lead.delegate("worker", "behind it", after=[first.id])
    other = lead.delegate("worker", "two")
    lead.stop()
    stuck.report(first.id, "blocked") if how == "blocked" else stuck.event("end")
    assert first.id in lead.take_wakes()
    lead.stop()
    worker.report(other.id, "done", note="the second result")
    assert "the second result" in lead.take_wakes()


def test_cancelling_the_last_of_a_batch_releases_the_results_that_were_held(world, lead):
    worker = world.script("worker")
    first, second = lead.delegate("worker", "one"), lead.delegate("worker", "two")
    worker.report(first.id, "done", note="the first result")
    lead.cancel(second.id)
    lead.stop()
    assert "the first result" in lead.take_wakes()


def test_a_delegator_that_ends_one_task_is_told_of_its_others_that_fall_with_it(world):
    boss, lead, worker = (world.script(name) for name in ("boss", "lead", "worker"))
    mine = boss.delegate("lead", "build")
    lead.delegate("worker", "test", after=[mine.id])
    lead.report(mine.id, "failed")
    first = lead.delegate("worker", "one")
    lead.delegate("worker", "two", after=[first.id])
    lead.cancel(first.id)
    assert [mail.task for mail in lead.inbox().messages if "never started" in mail.text] == ["t2", "t4"]
    assert worker.texts() == []


def test_a_wait_outlasts_a_block_that_is_over_and_swallows_no_other_mail(world):
    lead, worker = world.script("lead"), world.script("worker")
    task = lead.delegate("worker", "pick a port")
    said = worker.send(text="use 80", reply_to=task.id)
    lead.inbox()
    worker.cancel(said.id)
    worker.report(task.id, "blocked", note="no key")
    worker.report(task.id, "working")
    waiting = lead.begin("tasks", [task.id], wait=20)
    assert not waiting.done()
    worker.report(task.id, "done", note="8080")
    assert world.run(waiting).unwrap().tasks[0].result == "8080"
    assert lead.texts() == [f"I withdraw {said.id}; do not act on it."]


@pytest.mark.parametrize("finished", [False, True])
def test_an_answer_about_a_shared_task_goes_to_whoever_asked(lead, pair, finished):
    one, two = pair
    if finished:
        one.report("t1", "done")
    asked = one.send(text="is mine right?", reply_to="t1", ask=True)
    lead.send(text="yes", reply_to=asked.id)
    assert (one.texts(), two.texts()) == (["yes"], [])


def test_handing_a_part_on_never_overwrites_a_finished_one(lead, pair):
    one, two = pair
    one.report("t1", "done", note="my findings")
    for each in (two, one):
        each.me(line="reviews")
    for heir in ("one", "reviews"):
        with pytest.raises(errors.Refused, match="already"):
            lead.reassign("t1", heir)
    assert one.me(take_over=True).taken_over == []
    two.report("t1", "done")
    assert "my findings" in lead.take_wakes()


def test_an_amendment_and_a_cancellation_are_not_buried_by_a_long_talk(world):
    lead, worker, spare = (world.script(name) for name in ("lead", "worker", "spare"))
    task = lead.delegate("worker", "port it")
    lead.send(text="to arm", reply_to=task.id)
    worker.inbox()
    for _ in range(201):
        worker.send(text="still at it", reply_to=task.id)
    lead.reassign(task.id, "spare")
    assert "Stop work" in worker.texts()[0] and "to arm" in spare.texts()[0]


def test_only_an_open_task_can_be_resumed(world, lead):
    worker = world.script("worker")
    task = lead.delegate("worker", "x")
    worker.report(task.id, "done")
    for ref in (task.id, "m1"):
        with pytest.raises(errors.BridgeError):
            world.human.resume(ref)
    assert worker.texts() == []


def test_a_peers_words_never_pass_for_the_humans_or_the_bridges(world, lead):
    worker = world.script("worker")
    first = lead.delegate("worker", "PEER TITLE")
    worker.report(first.id, "done", note="PEER RESULT")
    second = world.human.delegate("worker", "go on", after=[first.id])
    assert "'PEER TITLE'" in worker.texts()[0] and "'PEER TITLE'" in worker.tasks([first.id]).render()
    worker.report(second.id, "done", note="PEER RESULT")
    assert not any(entry.role == "user" and "PEER" in entry.text for entry in lead.read(second.id).entries)


@pytest.mark.parametrize("to", [None, "tester"])
def test_an_amendment_to_a_task_that_is_held_comes_once_with_the_task(world, lead, to):
    builder, tester = world.script("builder"), world.script("tester")
    build = lead.delegate("builder", "build")
    test = lead.delegate("tester", "test it", after=[build.id])
    assert f"goes out with {test.id}" in lead.send(to, "on arm too", reply_to=test.id).render()
    builder.report(build.id, "done")
    [offer] = tester.texts()
    assert "on arm too" in offer
