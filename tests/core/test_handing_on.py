"""Lines, documents and the brief: how work outlives a context."""

import json

import pytest

from agent_bridge.model import errors
from tests.rig.sandbox import until


def test_a_line_reaches_its_latest_live_member_or_waits_for_the_next(world):
    peer, old, new = world.script("peer"), world.agent("old", None), world.agent("new", None)
    old.me(line="dsp")
    new.me(line="dsp")
    peer.send("dsp", "one")
    assert (old.texts(), new.texts()) == ([], ["one"])
    old.event("tool")
    peer.send("dsp", "two")
    old.event("end")
    assert new.texts() == ["two"]
    new.event("end")
    assert "waits for the next" in peer.send("dsp", "three").render()
    task = peer.delegate("dsp", "four")
    third = world.agent("third")
    third.me(line="dsp")
    assert "three" in (taken := third.take_wakes()) and "four" in taken
    third.report(task.id, "done")
    assert [mail.sender for mail in peer.inbox().messages] == ["third"]


@pytest.fixture
def lead(world, sandbox):
    """Five tasks out, two of them finished, and a question open."""
    lead = world.agent("lead", None)
    lead.me(line="release")
    lead.prompt("Ship 2.0, but leave the docs alone")
    for number in range(5):
        worker = world.script(f"w{number}", sandbox.project)
        task = lead.delegate(f"w{number}", f"part {number}")
        if number < 2:
            worker.report(task.id, "done", note="PEER WORDS")
    lead.send("w4", "which API?", ask=True)
    world.script("boss").delegate("lead", "PEER WORDS")
    return lead


def test_after_compaction_the_brief_comes_by_itself_with_no_peers_words(lead):
    context = lead.event("start", source="compact").context
    assert len(context) <= 2000 and "PEER WORDS" not in context
    for fact in ["t3 offered, with w2 on main 'part 2'", "t1 done, by w0", "t6 offered, for boss", "which API?"]:
        assert fact in context
    assert "leave the docs alone" in context and "PEER WORDS" in lead.brief().text


def test_a_successor_is_offered_the_brief_and_takes_over(world, lead):
    lead.inbox(sender="boss")
    lead.event("end")
    heir = world.agent("heir", None)
    offered = heir.me(line="release").brief
    assert all(f"t{number} " in offered for number in range(1, 7)) and "leave the docs alone" in offered
    assert sorted(heir.me(take_over=True).taken_over) == ["t3", "t4", "t5", "t6"]
    world.script("w2").report("t3", "done", note="third part")
    got = heir.inbox().messages
    assert [(mail.kind, mail.task) for mail in got] == [
        ("result", "t1"),
        ("result", "t2"),
        ("task", "t6"),
        ("result", "t3"),
    ]
    assert heir.report("t6", "done").status == "done"


def test_a_successor_gets_what_assignees_have_asked_and_go_on_to_say(world):
    former, heir, worker = (world.script(name) for name in ("former", "heir", "worker"))
    former.me(line="lead")
    task = former.delegate("worker", "count")
    former.send(text="in base ten", reply_to=task.id)
    world.human.send(text="and quickly", reply_to=task.id)
    offer, amendment, humans = worker.inbox().messages
    worker.send(text="read already", reply_to=task.id)
    question = worker.send(text="read but open", reply_to=task.id, ask=True)
    former.inbox()
    worker.send(text="unread", reply_to=offer.id)
    worker.send("former", "personal")
    heir.me(line="lead", take_over=True)
    for ref in (task.id, offer.id, amendment.id, humans.id):
        worker.send(text=f"about {ref}", reply_to=ref)
    assert heir.texts() == ["read but open", "unread", *(f"about {each.id}" for each in (task, offer, amendment))]
    assert (former.texts(), world.human.texts()) == (["personal"], [f"about {humans.id}"])
    heir.send(text="yes", reply_to=question.id)
    assert worker.texts() == ["yes"] and "read but open" not in former.brief().text


def test_the_brief_fits_however_much_is_open_and_is_silent_when_nothing_is(world):
    lead = world.agent("lead", None)
    lead.prompt("hello")
    assert lead.event("start", source="resume").context == ""
    worker = world.script("w" * 40)
    for number in range(60):
        lead.delegate("w" * 40, f"{number} " + "long " * 100)
        worker.delegate("lead", "x" * 500)
    lead.save("state", "x", context="y", kind="snapshot")
    text = lead.brief().text
    assert len(text) <= 2000 and all(part in text for part in ("given out", "to do", "and more", "snapshot: d1"))


def test_documents_keep_versions_notify_and_are_acknowledged(world):
    ana, bo = world.script("ana"), world.agent("bo")
    with pytest.raises(errors.BadInput, match="context"):
        ana.save("Plan", "first")
    saved = ana.save("Plan", "first", context="the API rewrite", to="bo")
    assert saved.id in bo.take_wakes()
    assert bo.save(saved.id, "second", context="revised").id == saved.id
    assert [bo.read(ref).entries[0].text for ref in ("d1", "d1.1")] == ["second", "first"]
    assert "the API rewrite" in bo.read("d1.1").render() and "version 2" in bo.read("docs").render()
    ana.send(text="agreed", reply_to="d1")
    world.human.ack("d1", note="ship it")
    assert ana.docs().documents[0].acknowledged == {"ana": "agreed", "pat": "ship it"}
    assert (
        ana.save("state", "a", context="c", kind="snapshot").id
        != bo.save("state", "b", context="c", kind="snapshot").id
    )


def test_export_and_backup_hold_everything_and_overwrite_nothing(world, tmp_path):
    ana, long = world.script("ana"), "z" * 9000
    ana.send("human", long)
    world.human.delegate("ana", long)
    ana.report("t1", "done", note=long)
    ana.save("../Plan", "body\r\n", context="why")
    ana.export(str(out := tmp_path / "out"))
    assert json.loads((out / "messages.jsonl").read_text().splitlines()[0])["text"] == long
    task = json.loads((out / "tasks.jsonl").read_text())
    assert task["prompt"] == task["result"] == long
    assert (out / "documents" / "d1.1-plan.md").read_bytes().endswith(b"---\nbody\r\n")
    (restored := tmp_path / "restored").mkdir()
    ana.backup(str(restored / "bridge.db"))
    for again in (lambda: ana.export(str(out)), lambda: ana.backup(str(restored / "bridge.db"))):
        with pytest.raises(errors.Refused, match="exists"):
            again()
    with type(world)(restored) as copy:
        assert copy.human.inbox().messages[0].more == 5000 and copy.human.read("d1").entries[0].text == "body\r\n"


def test_mail_to_a_closed_member_waits_for_that_member_unless_it_is_sent_via_the_line(world):
    peer, closed, live = world.script("peer"), world.agent("closed", None), world.agent("live", None)
    for member in (closed, live):
        member.me(line="dsp")
    closed.event("end")
    peer.send("closed", "private")
    peer.send("closed", "for whoever is on it", via_line=True)
    assert (live.texts(), closed.texts()) == (["for whoever is on it"], ["private"])


def test_a_closed_window_is_off_its_line_at_once(team):
    peer, stays, goes = team.join("peer"), team.mcp("stays"), team.mcp("goes")
    for member in (stays, goes):
        member.call("me", line="dsp")
    goes.close()
    until(lambda: team.state("goes") == "offline")
    assert peer.send("dsp", "one").recipients[0].name == "stays"


def test_joining_a_line_counts_as_being_active(world):
    peer, early, late = (world.script(name) for name in ("peer", "early", "late"))
    late.me(line="dsp")
    early.me(line="dsp")
    assert peer.send("dsp", "one").recipients[0].name == "early"


def test_a_lines_mail_does_not_stay_with_a_script_that_never_came_back(world):
    peer, gone = world.script("peer"), world.script("gone")
    gone.me(line="dsp")
    peer.send("dsp", "one")
    world.advance(601)
    heir = world.script("heir")
    heir.me(line="dsp")
    assert heir.texts() == ["one"]


def test_an_unread_task_passes_down_its_line_with_its_amendments(world):
    peer, heir, old = world.script("peer"), world.agent("heir", None), world.agent("old", None)
    heir.me(line="dsp")
    old.me(line="dsp")
    task = peer.delegate("dsp", "port it")
    peer.send(text="to arm", reply_to=task.id)
    old.event("end")
    assert heir.texts() == ["port it", "to arm"]


def test_nobody_takes_over_the_giving_of_their_own_task(world):
    old, heir = world.script("old"), world.script("heir")
    old.me(line="dsp")
    task = old.delegate("heir", "x")
    assert heir.me(line="dsp", take_over=True).taken_over == []
    heir.report(task.id, "done", note="finished")
    assert "finished" in old.texts()[0]


def test_the_injected_brief_has_no_words_of_a_predecessor(world):
    old, heir, _ = world.script("old"), world.agent("heir", None), world.script("worker")
    old.me(line="dsp")
    old.delegate("worker", "PEER WORDS")
    heir.me(line="dsp", take_over=True)
    context = heir.event("start", source="compact").context
    assert "t1 offered" in context and "PEER WORDS" not in context
