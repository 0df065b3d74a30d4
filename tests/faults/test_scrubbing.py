"""`forget` works in steps. It leaves nothing in the unused parts of the file, and survives being cut off."""

import asyncio
import random
from contextlib import closing

import apsw
import pytest

from agent_bridge.core.forgetting import Eraser
from agent_bridge.model.errors import Unavailable
from agent_bridge.store import database
from agent_bridge.store.forgetting import erasure, scrubbing
from agent_bridge.store.forgetting.selection import Selection
from tests.core.test_forgetting import KEPT, SLIP, files_with
from tests.faults.test_released_store import DUMP
from tests.rig.sandbox import until
from tests.world import World

LEAF = 13  # the kind of page that holds a table's rows


def is_sound(world):
    return world.hub.store.tx.column("PRAGMA integrity_check") == ["ok"]


def leave_copies_in_gaps(store):
    """SQLite does this itself when it moves rows, but too rarely for a quick test."""
    store.empty_log()
    data = bytearray(store.path.read_bytes())
    size = store.tx.value("PRAGMA page_size")
    for page in range(size, len(data), size):
        cells_start = page + int.from_bytes(data[page + 5 : page + 7])
        if data[page] == LEAF and not any(data[cells_start - 2 * len(SLIP) : cells_start]):
            data[cells_start - len(SLIP) : cells_start] = SLIP.encode()
    store.path.write_bytes(data)
    store.forget_cached_pages()


def test_copies_that_moving_rows_left_behind_go_while_other_rows_keep_moving(world, monkeypatch):
    monkeypatch.setattr(scrubbing, "PAGES_AT_ONCE", 10)
    ana, _ = world.script("ana"), world.script("bo")
    tx, luck = world.hub.store.tx, random.Random(1)
    kept = [ana.send("bo", f"{KEPT} " * luck.randrange(1, 60)).id for _ in range(100)]
    slip = ana.send("bo", SLIP).id
    leave_copies_in_gaps(world.hub.store)
    assert is_sound(world) and world.hub.store.path.read_bytes().count(SLIP.encode()) > 10

    def reword(id):
        text = f"{KEPT} " * luck.randrange(1, 60)
        tx.update("messages", {"text": text, "length": len(text)}, id=id)

    async def keep_moving(forgetting):
        while not forgetting.done():
            await world.hub.run(lambda _: reword(luck.randrange(1, 20)))

    world.run(keep_moving(forgetting := world.human.begin("forget", [slip], yes=True)))
    assert forgetting.result().unwrap().done
    world.run(world.hub.run(lambda _: tx.run("UPDATE messages SET hops = 1")))  # writes each page from the cache
    assert files_with(world.folder, SLIP) == [] and is_sound(world)
    assert all(ana.show(ref).text.startswith(KEPT) for ref in kept)


def test_a_long_text_goes_though_its_sender_still_waits_for_an_answer(world):
    ana, _ = world.script("ana"), world.script("bo")
    waiting = ana.begin("send", "bo", f"{SLIP} " * 60_000, wait=60)

    async def sent():
        while not world.hub.waits.all():
            await asyncio.sleep(0)

    world.run(sent())
    world.human.forget(["m1"], yes=True)
    assert files_with(world.folder, SLIP) == [] and not waiting.done()


def test_a_long_amendment_leaves_the_offer_that_shared_it_and_the_prompt_stays(world):
    ana, bo = world.script("ana"), world.script("bo")
    prompt = f"{KEPT} " * 30_000
    first = ana.delegate("bo", "first").id
    second = ana.delegate("bo", prompt, after=[first]).id
    amendment = ana.send(reply_to=second, text=f"{SLIP} " * 30_000).id
    bo.report(first, "done", note="finished")
    world.human.forget([amendment], yes=True)
    assert files_with(world.folder, SLIP) == []
    assert bo.show(bo.inbox().messages[-1].id).text == prompt + erasure.ENDING


@pytest.mark.parametrize("commits", [1, 4, 9, 11])
def test_the_next_daemon_finishes_what_was_cut_off(world, monkeypatch, commits):
    monkeypatch.setattr(database, "STEP_SECONDS", 0)
    monkeypatch.setattr(erasure, "AT_ONCE", 1)
    ana, _ = world.script("ana"), world.script("bo")
    refs = [ana.send("bo", f"{SLIP} " * length).id for length in (1, 1000, 60_000, 1, 1, 1, 1)]
    store, transact, seen = world.hub.store, world.hub.store.transact, []
    store.on_commit.append(lambda: seen.append(bool(erasure.unfinished(store.tx))))

    def until_cut_off(work):
        if sum(seen) >= commits:
            seen.clear()
            raise Unavailable("The daemon has gone.")
        return transact(work)

    monkeypatch.setattr(store, "transact", until_cut_off)
    with pytest.raises(Unavailable):
        world.human.forget(refs, yes=True)
    assert erasure.unfinished(store.tx)
    world.restart()
    world.run(world.hub.service(Eraser).finish())
    assert files_with(world.folder, SLIP) == [] and is_sound(world) and not erasure.unfinished(world.hub.store.tx)


def test_a_daemon_that_starts_finishes_a_recorded_erasure_unasked(team):
    team.join("ana").send("human", SLIP)
    team.run("stop")
    with closing(apsw.Connection(str(team.home / "bridge.db"))) as db:
        erasure.begin(database.Tx(db), Selection(messages={1}))
    team.run("status")
    until(lambda: not files_with(team.home, SLIP), "the erasure to end")


@pytest.mark.parametrize("is_large", [False, True])
def test_text_that_release_0_1_0_left_in_free_pages_goes(tmp_path, monkeypatch, is_large):
    with closing(apsw.Connection(str(tmp_path / "bridge.db"))) as db:
        db.execute(DUMP.read_text("utf-8")).fetchall()
        db.pragma("secure_delete", 0)
        db.execute("INSERT INTO bodies VALUES (999, ?); DELETE FROM bodies WHERE message = 999", (SLIP * 50_000,))
    if is_large:
        monkeypatch.setattr(database, "REWRITTEN_SIZE", 0)
    with World(tmp_path) as world:
        assert bool(files_with(tmp_path, SLIP)) == world.hub.store.needs_rewriting() == is_large
        world.human.forget(["m12"], yes=True)
        assert files_with(tmp_path, SLIP) == [] and not world.hub.store.needs_rewriting()
