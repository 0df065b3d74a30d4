"""Checks of tasks whose assignee is replaced or has gone."""

import pytest

from tests.core.test_limits import run_out
from tests.landing.repo import Repo
from tests.tasks.test_checks import checked, shop, until  # noqa: F401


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
