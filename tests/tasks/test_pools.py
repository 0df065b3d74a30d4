"""A task for `any:#group` goes to exactly one free member."""

import random
from collections import Counter

import pytest

from agent_bridge.model import errors
from tests.world import World


def pool(world, lead, size):
    members = {f"w{number}": world.agent(f"w{number}") for number in range(size)}
    lead.group("crew", add=list(members))
    return members


def holders(world):
    """The member that has each open task, or None."""
    open_tasks = world.human.tasks(status="open", limit=200).tasks
    return {task.id: None if task.status == "pending" else task.assignees[0].name for task in open_tasks}


def test_a_task_waits_for_a_member_that_is_idle_and_its_delegator_is_told_at_once(world, lead):
    crew = pool(world, lead, 2)
    crew["w0"].prompt()
    assert "w1: woke it" in lead.delegate("any:#crew", "one").render()
    assert "nobody is free" in lead.delegate("any:#crew", "two").render()
    lead.send(text="and quickly", reply_to="t2")
    crew["w0"].stop()
    assert holders(world) == {"t1": "w1", "t2": "w0"} and "and quickly" in crew["w0"].take_wakes()
    with pytest.raises(errors.Forbidden, match="another member"):
        crew["w1"].report("t2", "done")


def test_a_script_is_free_while_it_waits_for_mail_and_an_agent_that_cannot_be_woken_is_not(world, lead):
    script = world.script("script")
    world.agent("deaf", route=None)
    lead.group("crew", add=["deaf", "script"])
    lead.delegate("any:#crew", "one")
    assert holders(world) == {"t1": None}
    assert [mail.task for mail in script.inbox(wait=20).messages] == ["t1"]


LEAVING = {
    "rejects": lambda member: member.report("t1", "rejected", note="not my field"),
    "is limited": lambda member: member.event("fail", text="You've hit your usage limit. It resets at 5pm"),
    "goes offline": lambda member: member.event("end"),
}


@pytest.mark.parametrize("how", LEAVING)
def test_a_task_moves_on_without_waking_its_delegator(world, lead, how):
    crew = pool(world, lead, 2)
    lead.delegate("any:#crew", "one")
    lead.stop()
    crew["w0"].take_wakes()
    crew["w0"].report("t1", "working", note="half way")
    LEAVING[how](crew["w0"])
    assert holders(world) == {"t1": "w1"} and lead.wakes == []
    assert "You take this over from w0" in crew["w1"].take_wakes()
    with pytest.raises(errors.Forbidden):
        crew["w0"].report("t1", "done")


def test_a_task_that_every_member_rejects_ends_with_their_reasons(world, lead):
    crew = pool(world, lead, 2)
    lead.delegate("any:#crew", "one")
    for name, member in crew.items():
        member.take_wakes()
        member.report("t1", "rejected", note=f"{name} lacks a key")
        member.stop()
    task = lead.tasks(["t1"]).tasks[0]
    assert task.status == "rejected" and "w0 lacks a key" in task.result and "w1 lacks a key" in task.result


def test_a_pooled_task_waits_for_the_tasks_before_it(world, lead):
    crew = pool(world, lead, 2)
    lead.delegate("any:#crew", "two", after=[lead.delegate("any:#crew", "one").id])
    assert holders(world) == {"t1": "w0", "t2": None}
    crew["w0"].take_wakes()
    crew["w0"].report("t1", "done", note="at dist/x")
    assert "at dist/x" in crew["w1"].take_wakes()


def test_a_pool_in_which_nobody_works_is_shown_as_stuck_and_still_serves_a_latecomer(world, lead):
    crew = pool(world, lead, 1)
    crew["w0"].event("end")
    lead.delegate("any:#crew", "one")
    world.advance(1801)
    assert "no member of #crew has been free" in lead.take_wakes()
    assert [need.reason for need in world.human.needs().needs] == ["nobody_free"]
    crew["w0"].event("start")
    assert holders(world) == {"t1": "w0"} and world.human.needs().needs == []


def test_a_script_that_closes_its_connection_loses_its_pooled_task(team):
    lead, first, second = team.join("lead", "first", "second")
    lead.group("crew", add=["first", "second"])
    task = lead.delegate("any:#crew", "one")
    assert first.inbox(wait=30).messages[0].task == task.id
    first.close()
    assert second.inbox(wait=30).messages[0].task == task.id


def test_two_hundred_tasks_go_through_a_pool_of_eight_with_kills_and_rejections(tmp_path):
    chance, done = random.Random(17), Counter()
    with World(tmp_path, wakes_per_hour=10_000) as world:
        lead = world.script("lead")
        crew, gone, rejected = pool(world, lead, 8), set(), {}
        given = [lead.delegate("any:#crew", f"chore {number}").id for number in range(200)]
        while held := holders(world):
            working = {name: task for task, name in held.items() if name}
            assert len(working) == sum(map(bool, held.values())) and not gone & set(working)
            for name in set(crew) - gone - set(working):  # nobody is idle while a task waits that it would take
                assert all(holder or rejected.get(task) == name for task, holder in held.items())
            if gone and (not working or chance.random() < 0.3):
                crew[name := min(gone)].event("start")
                gone.remove(name)
                crew[name].take_wakes()
                crew[name].stop()
                continue
            name, luck = chance.choice(sorted(working)), chance.random()
            crew[name].take_wakes()
            if luck < 0.1:
                crew[name].event("end")
                gone.add(name)
                continue
            if luck < 0.2 and working[name] not in rejected:
                rejected[working[name]] = name
                crew[name].report(working[name], "rejected")
            else:
                done[working[name]] += not crew[name].report(working[name], "done").late
            crew[name].stop()
            if luck > 0.98:
                world.restart()
        assert done == Counter(given) and len(lead.tasks(status="done", limit=200).tasks) == 200
