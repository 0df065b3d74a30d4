"""A long text is stored once, a little at a time, and comes back whole wherever it is read."""

import asyncio
import json
import threading
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_bridge.catalog import operations
from agent_bridge.core.tasks import lifecycle, offers
from agent_bridge.daemon import dispatch
from agent_bridge.daemon.connections.peers import Peer, Request
from agent_bridge.machines import long_texts, packets
from agent_bridge.model.errors import UnknownSession
from agent_bridge.search import masking
from agent_bridge.store import database, machines, texts
from agent_bridge.store.database import Store
from bench.largest_calls import SMALL, uncovered


def long(word, length=600_000):
    """Return a text in which no two lines are the same, so that a piece out of place would show."""
    return "".join(f"{word} {number} größe\n" for number in range(length // 12))[:length].strip()


def stored(world):
    return world.hub.store.tx.value("SELECT coalesce(sum(length(text)), 0) FROM passages")


def finish_background(world):
    async def all_of_it():
        while work := list(world.hub._background):
            await asyncio.wait(work)

    world.run(all_of_it())


@pytest.fixture(scope="module")
def tx(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("texts") / "bridge.db")
    store.tx.run("BEGIN")
    yield store.tx
    store.close()


@settings(max_examples=60)
@given(st.lists(st.tuples(st.text("ab\0🦊", max_size=14), st.booleans()), max_size=4), st.data())
def test_a_kept_text_reads_as_the_plain_one_however_it_was_joined(tx, parts, data):
    plain = "".join(text for text, _ in parts)
    start, end = (data.draw(st.integers(0, len(plain) + 1)) for _ in range(2))
    with mock.patch.multiple(texts, START=3, PASSAGE=4):
        kept = texts.keep(tx, *(texts.keep(tx, text) if is_stored else text for text, is_stored in parts))
        cut = texts.cut_off(tx, kept, end)
    assert (texts.whole(tx, kept), len(kept)) == (plain, len(plain))
    assert texts.between(tx, [kept], start, end) == plain[start:end]
    assert texts.whole(tx, cut) == texts.whole(tx, kept.first(end)) == plain[:end]
    assert texts.find(tx, kept, "aba") == plain.find("aba")
    for id, length in cut.passages:
        assert len(tx.value("SELECT text FROM passages WHERE id = :id", id=id)) == length


@settings(max_examples=40)
@given(st.text("ab\0ö🦊", max_size=20), st.text("ab\0ö🦊", max_size=20), st.integers(0, 20))
def test_a_packet_that_names_passages_has_its_texts_and_keeps_them_until_it_is_confirmed(tx, context, body, cut):
    def paper(context, body):
        author = packets.Who(3, "ana", "script", "", "idle", 0, "", "", "", "", "")
        return packets.Paper(f"d1@desk/{'0' * 16}", author, "doc", "Plan", "", "", context, body, 1, 0, False)

    with mock.patch.multiple(texts, START=3, PASSAGE=4), mock.patch.object(machines, "PIECE", 5):
        kept = texts.keep(tx, context).first(cut), texts.keep(tx, body)
        machines.enqueue(tx, "laptop", *long_texts.encode(tx, paper(*map(long_texts.field, kept))))
    list(texts.remove(tx, texts.unused(tx)))
    numbers, more, pieces = zip(*machines.outbox(tx, "laptop", 0, 1000), strict=True)
    assert packets.decode(b"".join(pieces)) == paper(context[:cut], body)
    assert max(map(len, pieces)) <= 5 and more.index(False) == len(more) - 1
    named = {id for text in kept for id, _ in text.passages}
    assert machines.confirm(tx, "laptop", numbers[-1]) == bool(named)
    assert set(texts.unused(tx)) == named


def test_a_task_and_its_mail_share_one_copy_and_each_gives_it_whole(world):
    ana, bo, cy = world.script("ana"), world.script("bo"), world.script("cy")
    prompt, amendment, result = long("prompt"), long("amendment"), long("result")
    task = ana.delegate("bo", prompt, deliverable="a patch").id
    ana.send(reply_to=task, text=amendment)
    ana.reassign(task, "cy")
    offer = cy.show(cy.inbox().messages[0].id).text
    assert offer.startswith(f"{prompt}\n\nDeliverable: a patch") and offer.endswith(f"Amended: {amendment}")
    cy.report(task, "done", note=result)
    assert ana.show(task).text == result and ana.show(ana.inbox().messages[-1].id).text.endswith(result)
    assert bo.tasks([task]).tasks[0].cut
    assert stored(world) < len(prompt + amendment + result)
    ana.export(str(world.folder / "out"))
    exported = json.loads((world.folder / "out/tasks.jsonl").read_text("utf-8"))
    assert (exported["prompt"], exported["result"]) == (prompt, result)


def test_a_long_document_is_read_shown_and_found_to_its_end(world):
    ana, body, context = world.script("ana"), long("body") + " wombatend", long("context", 300_000) + " quokkaend"
    ref = ana.save("Plan", body, context=context).id
    shown = ana.show(ref)
    assert shown.text == body and "quokkaend" in shown.heading
    assert ana.read(ref, cursor="275000").entries[0].text[:9000] == body[275_000:284_000]
    for word in ("wombatend", "quokkaend"):
        assert [hit.ref for hit in ana.search(word, scope="all").hits] == [ref]


def test_others_are_served_while_a_long_text_is_stored_but_its_senders_mail_stays_in_order(world, monkeypatch):
    monkeypatch.setattr(database, "STEP_SECONDS", 0)
    ana, bo, cy = world.script("ana"), world.script("bo"), world.script("cy")
    connection = Peer()

    def send(member, peer, text):
        arguments = {"to": "cy", "text": text}
        return dispatch.call(world.hub, world.hub.operations["send"], arguments, Request(peer, member.claim))

    async def at_once():
        await asyncio.gather(
            send(ana, connection, long("first")), send(ana, connection, "second"), send(bo, Peer(), "other")
        )

    world.run(at_once())
    assert [text.split()[0] for text in cy.texts()] == ["other", "first", "second"]


def test_the_text_of_a_call_that_was_refused_is_not_kept(world):
    with pytest.raises(UnknownSession):
        world.script("ana").send("nobody", long("refused"))
    finish_background(world)
    assert stored(world) == 0


def test_only_the_long_results_of_earlier_tasks_are_cut_in_an_offer_and_it_says_so(world):
    ana, bo, cy = world.script("ana"), world.script("bo"), world.script("cy")
    priors = [ana.delegate("bo", "part").id for _ in range(2)]
    for task, result in zip(priors, (long("wordy"), "brief"), strict=True):
        bo.report(task, "done", note=result)
    ana.delegate("cy", "sum up", after=priors)
    offer = cy.show(cy.inbox().messages[0].id).text
    assert offer.count("It is cut here") == 1 and "`read` has t1 whole" in offer and offer.endswith("> brief")
    assert offers.MOST_QUOTED < len(offer) < 2 * offers.MOST_QUOTED


@pytest.mark.parametrize("daemon_ends", [False, True])
def test_a_long_chain_is_cancelled_in_several_transactions_and_to_its_end(world, monkeypatch, daemon_ends):
    monkeypatch.setattr(lifecycle, "CANCELLED_AT_ONCE", 2)
    ana, _ = world.script("ana"), world.script("bo")
    chain = [ana.delegate("bo", "first").id]
    for _ in range(7):
        chain.append(ana.delegate("bo", "next", after=chain[-1:]).id)
    if daemon_ends:
        with mock.patch.object(lifecycle, "cancel_stranded"):
            ana.cancel(chain[0])
        assert ana.tasks(chain[-1:]).tasks[0].status == "pending"
        world.restart()
    else:
        ana.cancel(chain[0])
    finish_background(world)
    assert {task.status for task in ana.tasks(chain).tasks} == {"cancelled"}


def test_a_long_answer_is_masked_off_the_event_loop(world, monkeypatch):
    ana, bo = world.script("ana"), world.agent("bo")
    task = ana.delegate("bo", "work").id
    bo.inbox()
    on_the_loop, spans = [], masking._spans

    def noting(data):
        if threading.current_thread() is threading.main_thread():
            on_the_loop.append(len(data))
        return spans(data)

    monkeypatch.setattr(masking, "_spans", noting)
    bo.event("stop", text="pw= " * 2000 + "\nAPI_KEY=Zq7xK29vLm4Tw")
    assert ana.show(task).text.endswith("API_KEY=[secret]")
    assert max(on_the_loop, default=0) <= masking.QUICK_CHARACTERS


def test_the_benchmark_of_the_largest_calls_leaves_no_operation_out():
    """If this fails, give the operation a row in `bench/largest_calls.py`, or name it there as small."""
    assert uncovered() == []
    for name in SMALL:
        assert not [each for each in operations()[name].parameters.values() if each.long and each.name != "password"]
