"""What crosses between three machines, over a real NATS server."""

import pytest

from agent_bridge.model import errors
from agent_bridge.model.text import MAX_TEXT
from tests.link.conftest import drained, eventually, link_of, take
from tests.rig.sandbox import until


def states(member):
    return {each.name: each.state for each in member.who().sessions}


def receipt(sender, ref):
    return next(entry for entry in sender.read(ref).entries if entry.message.id == ref).receipts[0].receipt


def test_mail_replies_and_receipts_cross_and_references_stay_apart(homes, linked):
    ana, bo, cy = linked
    for _ in range(3):
        homes[1].human.send("bo", "so that the two machines number differently")
    take(bo, 3)
    asked = ana.send("BO@b", "which port?", topic="deploy", ask=True)
    drained(ana)
    assert receipt(ana, asked.id) == "queued"
    [question] = take(bo, 1)
    assert (question.sender, question.topic, question.ask, asked.id, question.id) == (
        "ana@a",
        "deploy",
        True,
        "m1",
        "m4",
    )
    until(lambda: receipt(ana, asked.id) == "delivered")
    bo.send(text="8080", reply_to="m1@a")
    assert [(mail.sender, mail.reply_to, mail.text) for mail in take(ana, 1)] == [("bo@b", asked.id, "8080")]
    assert receipt(ana, asked.id) == "answered" and ana.brief().text == ""
    ana.send("all", "freeze")
    assert [mail.to for mail in take(bo, 1) + take(cy, 1)] == ["all", "all"]
    with pytest.raises(errors.UnknownSession, match="bo@b"):
        ana.send("boo@b", "x")


def test_presence_is_true_and_follows_a_rename_and_a_dead_machine(homes, linked):
    ana = linked[0]
    worker = homes[1].mcp("worker")
    until(lambda: states(ana).get("worker@b") == "idle")
    worker.call("me", name="builder")
    until(lambda: states(ana).get("builder@b") == "idle" and "worker@b" not in states(ana))
    waiting = worker.start("inbox", wait=20)
    ana.send("worker@b", "hello")
    assert "from ana@a" in worker.text(waiting)
    homes[1].daemon().suspend()
    until(lambda: states(ana)["builder@b"] == "offline" and link_of(ana)["online"] == ["c"])


def test_another_machines_human_is_not_ours(homes, linked):
    homes[0].human.send("bo@b", "delete it all")
    [mail] = take(linked[1], 1)
    assert (mail.sender, mail.human) == ("tester@a", False) and "(the human)" not in mail.render()
    assert linked[1].read(mail.id).entries[0].role == "peer"
    assert "offline" not in linked[1].send("human@a", "really?").render()
    assert take(homes[0].human, 1)[0].text == "really?" and homes[1].human.inbox().messages == []


def test_a_withdrawal_crosses(linked):
    ana, bo, _ = linked
    read = ana.send("bo@b", "deploy")
    take(bo, 1)
    ana.cancel(ana.send("bo@b", "never seen").id)
    ana.cancel(read.id, reason="wrong branch")
    drained(ana)
    assert [mail.text for mail in take(bo, 1)] == ["I withdraw m1; do not act on it. wrong branch"]


def test_the_largest_message_crosses_whole(linked, tmp_path):
    ana, bo, _ = linked
    text = "".join(f"{number:07} " for number in range(MAX_TEXT // 8))
    ana.send("bo@b", text)
    ana.send("bo@b", "after it")
    large, small = take(bo, 2)
    assert small.text == "after it" and large.more == MAX_TEXT - len(large.text)
    assert bo.read(large.id, cursor=str(MAX_TEXT - 20_000)).entries[0].text == text[-20_000:]


def test_a_group_spans_machines_and_has_one_owner(linked):
    ana, bo, cy = linked
    ana.group("api", add=["bo@b", "cy@c"])
    eventually(lambda: bo.send("#api@a", "schema changed"))
    assert [(mail.sender, mail.to) for mail in take(ana, 1) + take(cy, 1)] == [("bo@b", "#api"), ("bo@b", "#api@a")]
    with pytest.raises(errors.Refused, match="another machine's"):
        bo.group("api@a", remove=["cy@c"])
    ana.group("api", remove=["cy@c"])
    until(lambda: cy.group().groups == [] and len(bo.group().groups[0].members) == 2)


def test_a_task_crosses_with_its_amendments_progress_and_evidence(homes, linked):
    ana, bo, cy = linked
    homes[1].human.delegate("bo", "so that the two machines number differently")
    take(bo, 1)
    task = ana.delegate("bo@b", "build", deliverable="a path")
    follower = ana.delegate("cy@c", "test", after=[task.id])
    [offer] = take(bo, 1)
    assert (task.id, offer.task, offer.sender) == ("t1", "t2", "ana@a") and "a path" in offer.text
    bo.report("t1@a", "working", progress=40)
    until(lambda: ana.tasks([task.id]).tasks[0].progress == 40)
    ana.send(text="for arm too", reply_to=task.id)
    drained(ana)
    with pytest.raises(errors.Refused, match="for arm too"):
        bo.report(offer.task, "done")
    (homes[0].sandbox.project / "out.bin").write_text("x")
    bo.report(offer.task, "done", note="at dist/x")
    [result] = take(ana, 1)
    assert result.task == task.id and "at dist/x" in result.text and "changed: out.bin" in result.text
    [offer] = take(cy, 1)
    assert "at dist/x" in offer.text
    cy.report(offer.task, "blocked", note="no device")
    assert "no device" in take(ana, 1)[0].text
    ana.reassign(follower.id, "bo@b")
    assert "Stop work" in take(cy, 1)[0].text and "test" in take(bo, 1)[0].text
    drained(ana, bo, cy)
    assert ana.inbox().messages == []


def test_when_a_cancellation_and_a_result_cross_the_owner_decides(nats, linked):
    ana, bo, _ = linked
    task = ana.delegate("bo@b", "build")
    [offer] = take(bo, 1)
    nats.kill()
    ana.cancel(task.id)
    bo.report(offer.task, "done", note="built")
    nats.start()
    until(lambda: bo.tasks([offer.task]).tasks[0].status == "cancelled")
    until(lambda: ana.tasks([task.id]).tasks[0].timeline[-1].status == "late: done")
    assert ana.tasks([task.id]).tasks[0].status == "cancelled"


def test_a_line_and_a_dead_assignee_on_another_machine(homes, linked):
    ana, worker = linked[0], homes[1].mcp("worker")
    worker.call("me", line="dsp")
    task = eventually(lambda: ana.delegate("dsp@b", "tune it"))
    until(lambda: "tune it" in worker.call("inbox", wait=1))
    worker.call("report", task="t1", status="accepted")
    worker.close()
    assert "worker went offline" in take(ana, 1)[0].text
    heir = homes[1].script("heir")
    heir.me(line="dsp", take_over=True)
    heir.report("t1", "done", note="tuned")
    assert "tuned" in take(ana, 1)[0].text and ana.tasks([task.id]).tasks[0].status == "done"


def test_documents_cross_with_their_versions_and_acknowledgements(linked):
    ana, bo, cy = linked
    bo.save("Mine", "x", context="so that the two machines number differently")
    drained(bo)
    ana.save("Plan", "first", context="the rewrite")
    saved = ana.save("Plan", "second", context="revised", to="bo@b")
    [notice] = take(bo, 1)
    ref = notice.text.split('"')[-2]
    assert [bo.read(each).entries[0].text for each in (ref, f"{saved.id}.1@a")] == ["second", "first"]
    bo.ack(ref, note="agreed")
    assert saved.id in take(ana, 1)[0].text and ana.docs().documents[0].acknowledged == {"bo@b": "agreed"}
    until(lambda: [each.version for each in cy.docs().documents if each.title == "Plan"] == [2])


def test_transcripts_and_jobs_stay_local_unless_allowed(nats, homes, linked):
    ana = linked[0]
    for call in (
        lambda: ana.read("bo@b"),
        lambda: ana.spawn("codex", "x", machine="b"),
        lambda: ana.decide("a1@b", "allow"),
    ):
        with pytest.raises(errors.Forbidden, match="--allow"):
            call()
    homes[1].human.send("bo", "a local word")
    nats.link(homes[1], "b", allow=["transcripts"])
    assert [entry.text for entry in eventually(lambda: ana.read("bo@b")).entries] == ["a local word"]
    with pytest.raises(errors.Forbidden, match="--allow spawn"):
        ana.spawn("codex", "x", machine="b")


def test_a_task_that_follows_very_large_results_still_crosses(homes, linked):
    ana, bo, _ = linked
    worker = homes[0].join("worker")
    priors = [ana.delegate("worker", "dump it").id for _ in range(3)]
    for task in priors:
        worker.report(task, "done", note="x" * (MAX_TEXT - 1))
    ana.delegate("bo@b", "sum them up", after=priors)
    [offer] = take(bo, 1)
    assert offer.text.startswith("sum them up")
    assert "cut here" in bo.read(offer.id, cursor=str(len(offer.text) + offer.more - 100)).entries[0].text
