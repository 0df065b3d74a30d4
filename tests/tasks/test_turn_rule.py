"""What starts a turn: each kind of message, by its address, by the state of its recipient."""

import pytest

from agent_bridge.model import errors
from tests.jobs.stage import configure, spawn

KINDS = {
    "mail": lambda sender, to: sender.send(to, "words"),
    "fyi": lambda sender, to: sender.send(to, "words", priority="fyi"),
    "urgent": lambda sender, to: sender.send(to, "words", priority="urgent"),
    "document": lambda sender, to: sender.save("Notes", "body", context="shop", to=to),
    "task": lambda sender, to: sender.delegate(to, "a chore"),
}
WAKES_AN_IDLE_SESSION = {
    "name": {"mail", "urgent", "document", "task"},
    "#team": {"mail", "urgent", "document", "task"},
    "all": {"urgent", "task"},
    "project": {"urgent", "task"},
}


@pytest.mark.parametrize("state", ["idle", "paused", "offline", "ended job"])
@pytest.mark.parametrize("address", WAKES_AN_IDLE_SESSION)
@pytest.mark.parametrize("kind", KINDS)
def test_a_turn_starts_only_where_the_table_says_and_the_receipt_agrees(world, lead, kind, address, state):
    world.agent("bystander", folder=world.folder)
    if state == "ended job":
        reader = spawn(lead, access="edit")
        reader.finish()
        name = reader.name
    else:
        reader, name = world.agent("reader", folder=world.folder), "reader"
    lead.group("team", add=[name, "bystander"])
    if state == "paused":
        world.human.pause(name)
    if state == "offline":
        reader.event("end")

    sent = KINDS[kind](lead, name if address == "name" else address)

    outlook = next((each.outlook for each in sent.recipients if each.name == name), None)
    if state == "ended job":
        started = reader.record.state != "ended"
        assert started == (address == "name" and kind != "fyi")
        assert ("starting again" in (outlook or "")) == started
    else:
        assert bool(reader.wakes) == (state == "idle" and kind in WAKES_AN_IDLE_SESSION[address])
        assert (outlook == "woke it") == bool(reader.wakes)
    if kind == "task":  # it goes only to those who can ever take it
        left_out = address != "name" and (state == "ended job" or (state == "offline" and address != "#team"))
        assert (outlook is None) == left_out


def test_a_task_for_everyone_is_refused_when_nobody_is_open(world, lead):
    world.agent("gone").event("end")
    with pytest.raises(errors.Refused, match="No session in all is open"):
        lead.delegate("all", "a chore")


def test_a_continued_job_is_told_that_its_answer_is_the_result_of_a_task_that_the_receipt_names(world, lead):
    job = spawn(lead)
    job.finish()
    lead.inbox()
    waiting = lead.begin("send", job.name, "And the tests?", wait=20)
    briefing = job.start().text
    assert "result of t2" in briefing and "And the tests?" in briefing and "send" not in briefing
    job.finish("They pass.")
    sent = world.run(waiting).unwrap()
    assert "result of t2" in sent.recipients[0].outlook and "They pass." in sent.answer.text


def test_a_restart_by_mail_obeys_the_wake_budget(world, lead):
    job = spawn(lead)
    job.finish()
    world.human.pause(job.name)
    assert "has not started it again" in lead.send(job.name, "more").render()
    assert job.record.state == "ended"


def test_a_restart_by_mail_obeys_the_depth(world, lead):
    configure(world, depth=1)
    ended, running = spawn(lead), spawn(lead)
    ended.finish()
    running.send(ended.name, "more")
    assert ended.record.state == "ended"
    lead.send(ended.name, "more")
    assert ended.record.state == "queued"
