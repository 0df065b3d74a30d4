"""After a task changes hands, mail about it goes where it would on one machine."""

from tests.link.conftest import drained, eventually, take
from tests.link.test_crossing import receipt
from tests.rig.sandbox import until


def succeed(home, former):
    former.me(line="lead")
    heir = home.join("heir")
    heir.me(line="lead", take_over=True)
    return heir


def test_replies_about_a_task_follow_its_new_delegator_through_a_reassignment(homes, linked):
    ana, bo, cy = linked
    task = ana.delegate("bo@b", "build")
    [offer] = take(bo, 1)
    heir = succeed(homes[0], ana)
    drained(ana)
    asked = bo.send(text="which arch?", reply_to=offer.task, ask=True)
    assert asked.to == bo.tasks([offer.task]).tasks[0].delegator == "heir@a"
    [question] = take(heir, 1)
    heir.send(text="arm", reply_to=question.id)
    assert question.task == task.id and take(bo, 1)[0].reply_to == asked.id
    bo.send("ana@a", "for you in person", reply_to=offer.task)
    assert take(ana, 1)[0].text == "for you in person"
    heir.reassign(task.id, "cy@c")
    assert take(bo, 1)[0].sender == "heir@a"
    cy.send(text="which board?", reply_to=take(cy, 1)[0].task)
    assert take(heir, 1)[0].task == task.id and ana.inbox().messages == []


def test_a_question_that_crosses_with_the_take_over_reaches_the_heir(nats, homes, linked):
    """It comes from a member of a line, who took the task over there and whom its owner never named."""
    ana, bo, _ = linked
    bo.me(line="dsp")
    task = eventually(lambda: ana.delegate("dsp@b", "tune it"))
    take(bo, 1)
    homes[1].human.unlink()
    di = homes[1].join("di")
    di.me(line="dsp", take_over=True)
    asked = di.send(text="which key?", reply_to=take(di, 1)[0].task, ask=True)
    heir = succeed(homes[0], ana)
    nats.link(homes[1], "b")
    [question] = take(heir, 1)
    assert (question.sender, question.task, question.ask) == ("di@b", task.id, True)
    heir.send(text="C minor", reply_to=question.id)
    assert take(di, 1)[0].reply_to == asked.id and ana.inbox().messages == []
    until(lambda: receipt(di, asked.id) == "answered")


def test_a_task_that_the_heir_works_on_stays_with_its_delegator_on_every_machine(homes, linked):
    ana, bo, _ = linked
    heir = homes[0].join("heir")
    ana.me(line="lead")
    ana.group("pair", add=["heir", "bo@b"])
    ana.delegate("#pair", "review")
    assert heir.me(line="lead", take_over=True).taken_over == []
    drained(ana)
    bo.send(text="which part?", reply_to=take(bo, 1)[0].task)
    assert take(ana, 1)[0].text == "which part?"
