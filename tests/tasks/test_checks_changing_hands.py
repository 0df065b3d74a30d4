"""Checks of tasks whose assignee is replaced or has gone."""

import pytest

from tests.core.test_limits import run_out
from tests.landing.repo import Repo
from tests.tasks.test_checks import GREEN_IF_FIXED, checked, shop, until  # noqa: F401


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_successor_that_changes_nothing_is_checked_for_what_it_took_over(world, lead, shop, is_committed):  # noqa: F811
    first, second = (world.agent(name, folder=shop) for name in ("first", "second"))
    lead.delegate("first", "fix it")
    first.take_wakes()
    repo = Repo(shop)
    repo.write({"broken.py": ""})
    if is_committed:
        repo.git("add", "broken.py")
        repo.git("-c", "user.name=Pat", "-c", "user.email=pat@example.com", "commit", "-m", "Break it")
    world.advance(300)
    lead.reassign("t1", "second")
    second.take_wakes()
    second.report("t1", "done", note="It was finished already")
    assert checked(world).status == "working" and "FAILED test_login" in second.take_wakes()


@pytest.mark.parametrize("leaves", [lambda member: member.event("end"), run_out], ids=["offline", "limited"])
def test_a_pooled_task_moves_on_if_its_check_is_red_and_its_member_has_gone(world, lead, shop, leaves):  # noqa: F811
    first, second = (world.agent(name, folder=shop) for name in ("first", "second"))
    lead.group("crew", add=["first", "second"])
    lead.delegate("any:#crew", "fix it")
    holder, other = (first, second) if first.unread_wakes else (second, first)
    holder.take_wakes()
    (shop / "broken.py").touch()
    holder.report("t1", "done", note="Fixed")
    leaves(holder)
    checked(world)
    until(world, lambda: other.unread_wakes)
    assert "fix it" in other.take_wakes()
    assert not any("not done yet" in text for text in holder.texts())


def test_work_that_the_human_takes_over_is_checked_too(world, lead, shop):  # noqa: F811
    world.agent("first", folder=shop)
    lead.delegate("first", "fix it")
    (shop / "broken.py").touch()
    lead.reassign("t1", "human")
    world.human.report("t1", "done")
    assert [run.verdict for run in checked(world).checks] == ["red"]


def test_typed_work_that_is_handed_off_is_checked_though_its_successor_changes_nothing(world, shop):  # noqa: F811
    first, second = (world.agent(name, folder=shop) for name in ("first", "second"))
    first.prompt("Add a retry")
    world.clock.wall += 300
    second.report(world.human.handoff("first", "second").id, "done")
    assert [run.verdict for run in checked(world).checks] == ["red"]


def test_a_projects_check_that_needed_no_consent_does_not_travel_to_another_project(world, shop, sandbox):  # noqa: F811
    asker, _ = world.script("asker"), world.script("first", shop)
    second = world.script("second", sandbox.repository("other"))
    asker.delegate("first", "fix it", check=GREEN_IF_FIXED)
    asker.reassign("t1", "second")
    second.report("t1", "done")
    assert (checked(world).status, checked(world).checks) == ("done", [])
