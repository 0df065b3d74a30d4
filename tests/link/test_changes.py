"""Tasks and receipts across the link, while names, owners and stores change under them."""

import psutil
import pytest

from agent_bridge.model import errors
from tests.link.conftest import drained, eventually, link_of, replace_store, take
from tests.link.test_crossing import receipt, states
from tests.link.test_faults import as_machine
from tests.rig.sandbox import until


def test_a_rename_loses_no_receipt_and_no_cancellation(nats, homes, linked):
    ana, bo, _ = linked
    task, sent = ana.delegate("bo@b", "build"), ana.send("bo@b", "hello")
    drained(ana)
    bo.me(name="builder")
    take(bo, 2)
    until(lambda: receipt(ana, sent.id) == "delivered" and set(states(ana)) == {"ana", "builder@b", "cy@c"})
    ana.cancel(task.id)
    assert "Stop work" in take(bo, 1)[0].text
    bo.me(name="bo")
    until(lambda: set(states(ana)) == {"ana", "bo@b", "cy@c"})
    ana.send("bo@b", "x", data={"large": 2**63 - 1})
    with pytest.raises(errors.BadInput):
        ana.send("bo@b", "x", data={"too large": 2**64})


def test_an_amendment_reaches_whoever_holds_the_task_there_from_whoever_may_amend_it_here(homes, linked):
    ana, bo, _ = linked
    bo.me(line="dsp")
    task = eventually(lambda: ana.delegate("dsp@b", "tune it"))
    [offer] = take(bo, 1)
    homes[1].script("later").me(line="dsp")
    for author in (ana, homes[0].human):
        author.send(text="and the bass", reply_to=task.id)
        drained(ana)
        with pytest.raises(errors.Refused, match="and the bass"):
            bo.report(offer.task, "done")
    with pytest.raises(errors.Refused, match="another machine"):
        homes[1].human.reassign(offer.task, "cy@c")


def test_a_task_for_several_can_be_handed_away_and_back(homes, linked):
    ana, bo, cy = linked
    di = homes[1].join("di")
    eventually(lambda: ana.group("pair", add=["bo@b", "di@b"]))
    task = ana.delegate("#pair", "review")
    [first], [other] = take(bo, 1), take(di, 1)
    ana.reassign(task.id, "cy@c", assignee="bo@b")
    ana.reassign(task.id, "bo@b", assignee="cy@c")
    stop, again = take(bo, 2)
    assert (stop.task, again.kind) == (first.task, "task")
    ana.send(text="the tests too", reply_to=task.id)
    assert [mail.task for mail in take(bo, 1) + take(di, 1)] == [again.task, other.task]
    bo.report(again.task, "done", note="from bo")
    di.report(other.task, "done", note="from di")
    [result] = take(ana, 1)
    assert "from bo" in result.text and "from di" in result.text
    drained(ana, bo, cy)
    assert ana.inbox().messages == cy.tasks(status="open").tasks == []


def test_the_delegator_is_told_when_the_assignees_store_is_replaced(homes, linked):
    ana, bo, _ = linked
    ana.delegate("bo@b", "build")
    take(bo, 1)
    drained(ana, bo)
    replace_store(homes[1])
    homes[1].mcp("bo").call("me")
    assert "new store" in take(ana, 1)[0].text


def test_another_machine_speaks_neither_as_our_bridge_nor_as_our_human(nats, homes, linked):
    ana, bo, _ = linked
    ana.delegate("bo@b", "build")
    homes[1].human.cancel(take(bo, 1)[0].task, reason="THEIR WORDS")
    [told] = take(ana, 1)
    assert told.sender == "bridge" and "\n> THEIR WORDS" in told.text
    homes[1].human.delegate("bo", "a private task")
    nats.link(homes[1], "b", allow=["transcripts", "spawn"])
    entry = eventually(lambda: ana.read("bo@b")).entries[-1]
    assert (entry.role, entry.message.human) == ("peer", False) and "(the human" not in entry.heading
    with pytest.raises(errors.Forbidden):
        ana.tasks(["t2@b"])


def test_a_piece_that_was_meant_for_another_machine_is_not_taken(nats, homes, linked):
    """A machine chooses where the server sends its own mail, and could choose another's inbox."""
    ana, bo, _ = linked
    homes[2].human.unlink()
    ana.send("cy@c", "for cy")

    async def divert(client):
        from nats.js import api

        subjects = {"filter_subject": "bridge.*.mail.c", "deliver_subject": "_INBOX_b.mail"}
        await client.jetstream().delete_consumer("BRIDGE", "c")
        await client.jetstream().add_consumer("BRIDGE", api.ConsumerConfig(name="c", durable_name="c", **subjects))

    as_machine(nats, "c", divert)
    ana.send("cy@c", "for cy again")
    ana.send("bo@b", "for bo")
    assert take(bo, 1)[0].text == "for bo"


def test_a_server_that_goes_silent_under_load_is_noticed_and_nothing_is_lost(nats, linked):
    ana, bo, _ = linked
    psutil.Process(nats.process.pid).suspend()
    for number in range(30):
        ana.send("bo@b", f"{number} " + "x" * 400_000)
    until(lambda: not link_of(ana)["connected"])
    psutil.Process(nats.process.pid).resume()
    assert [mail.text.split()[0] for mail in take(bo, 30)] == [str(number) for number in range(30)]


def test_an_alias_here_cannot_stand_in_for_a_session_there(homes, linked):
    ana = linked[0]
    ana.alias("di@b")
    di = homes[1].join("di")
    di.send("ana@a", "hello")
    assert take(ana, 1)[0].sender == "di@b" and ana.me().session.client == "script"
