"""Pools and checks, with assignees on other machines."""

from tests.link.conftest import take
from tests.rig.sandbox import until


def status(member, task):
    return member.tasks([task.id]).tasks[0].status


def test_a_pooled_task_moves_on_from_a_member_on_another_machine_that_rejects_it_or_closes(homes, linked):
    ana = linked[0]
    first, second = homes[1].mcp("first"), homes[2].mcp("second")
    until(lambda: {"first@b", "second@c"} <= {each.name for each in ana.who().sessions if each.state == "idle"})
    ana.group("crew", add=["first@b", "second@c"])
    members = {"first@b": first, "second@c": second}

    task = ana.delegate("any:#crew", "Count the tests")
    refuser = members.pop(task.recipients[0].name)
    [(name, other)] = members.items()
    assert "Count the tests" in refuser.call("inbox", wait=30)
    refuser.call("report", task="t1", status="rejected", note="No time")
    assert "Count the tests" in other.call("inbox", wait=30)
    other.call("report", task="t1", status="done", note="212")
    [result] = take(ana, 1)
    assert (result.sender, status(ana, task)) == (name, "done") and "212" in result.text

    members = {"first@b": first, "second@c": second}
    leaver = members.pop(ana.delegate("any:#crew", "Halve them").recipients[0].name)
    assert "Halve them" in leaver.call("inbox", wait=30)
    leaver.close()
    assert "Halve them" in members.popitem()[1].call("inbox", wait=30)


def test_a_check_runs_on_the_assignees_machine_once_its_human_allows_it(homes, linked, sandbox):
    _, bo, _ = linked
    owner = homes[0].human
    task = owner.delegate("bo@b", "Fix it", check="test -f fixed")
    [approval] = until(lambda: homes[1].human.approvals().approvals)
    assert approval.detail == "test -f fixed" and bo.inbox().messages == []
    homes[1].human.decide(approval.id, "allow")
    [offer] = take(bo, 1)
    assert bo.report(offer.task, "done", note="Fixed").status == "checking"
    assert "failed with exit status 1" in take(bo, 1)[0].text and status(owner, task) != "done"
    (sandbox.project / "fixed").touch()
    bo.report(offer.task, "done", note="Really fixed")
    [result] = take(owner, 1)
    assert "`test -f fixed` passed" in result.text and "Really fixed" in result.text
