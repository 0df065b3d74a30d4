"""Every machine ends up with the same documents, whenever it joined and whatever it missed."""

from tests.faults.test_store import sql
from tests.link.conftest import drained, link_of, replace_store, take
from tests.link.test_faults import as_machine
from tests.rig.sandbox import until


def shelf(member):
    """Each document with all its versions, the newest document first."""
    return [
        (each.title, each.kind, [member.show(f"{each.id}.{number + 1}").text for number in range(each.version)])
        for each in member.docs().documents
    ]


def agree(owner, *others):
    until(lambda: all(shelf(each) == shelf(owner) for each in others), lambda: f"{[shelf(each) for each in others]}")
    drained(owner, *others)
    assert all(shelf(each) == shelf(owner) for each in others)


def test_a_machine_that_joins_later_gets_every_version_once(nats, homes):
    ana, bo, cy = (home.join(name) for home, name in zip(homes, ("ana", "bo", "cy"), strict=True))
    nats.link(homes[0], "a")
    plan = ana.save("Plan", "first", context="saved before there was another machine")
    ana.save("Large", "x" * 2_000_000, context="past the server's payload limit")
    nats.link(homes[1], "b")
    agree(ana, bo)
    bo.save("State", "mine", context="c", kind="snapshot")
    agree(bo, ana)
    ana.save("Plan", "second", context="c")
    nats.link(homes[2], "c")
    ana.save("Plan", "third", context="c")
    agree(ana, bo, cy)
    assert [cy.show(ref).text for ref in (f"{plan.id}.1@a", "Plan")] == ["first", "third"]
    assert [each.author for each in cy.docs().documents] == ["ana@a", "bo@b", "ana@a"]
    homes[2].human.unlink()
    nats.link(homes[2], "c")
    until(lambda: link_of(ana)["online"] == ["b", "c"])
    homes[2].human.unlink()
    assert link_of(ana)["backlog"] == {}
    theirs = cy.docs().documents[0].id
    assert cy.save("Plan", "another", context="c").id != theirs
    assert f"{theirs} has that title too" in take(cy, 1)[0].text


def test_a_document_from_before_the_link_stays_until_it_is_saved_again(nats, homes):
    ana, bo = homes[0].join("ana"), homes[1].join("bo")
    ana.save("Diary", "private", context="c")
    ana.save("Plan", "first", context="c")
    nats.link(homes[0], "a")
    nats.link(homes[1], "b")
    until(lambda: len(ana.who().sessions) == 2)
    drained(ana)
    assert shelf(bo) == []
    ana.save("Plan", "second", context="c")
    until(lambda: shelf(bo) == [("Plan", "doc", ["first", "second"])])


def test_an_old_document_keeps_its_age_and_brings_no_old_author_back(nats, homes):
    nats.link(homes[0], "a")
    homes[0].script("gone").save("Plan", "old", context="c")
    homes[0].run("stop")
    for table, column in (("documents", "at"), ("versions", "at"), ("sessions", "active_at")):
        sql(homes[0].home / "bridge.db", f"UPDATE {table} SET {column} = max(0, {column} - 30 * 86400)")
    sql(homes[0].home / "bridge.db", "UPDATE sessions SET state = 'offline', pid = 0")
    bo = homes[1].join("bo")
    homes[0].run("status")
    nats.link(homes[1], "b")
    [plan] = until(lambda: bo.docs().documents)
    assert (plan.author, round(plan.age / 86400)) == ("gone@a", 30) and bo.send("all", "hello").recipients == []


def test_a_restored_or_new_store_is_filled_in_and_a_new_owner_overwrites_nothing(homes, linked):
    ana, bo, cy = linked
    ana.save("Plan", "first", context="c")
    agree(ana, bo)
    bo.backup(str(backup := homes[1].sandbox.root / "copy.db"))
    ana.save("Plan", "second", context="c")
    agree(ana, bo, cy)
    replace_store(homes[1], backup)
    ana.save("Plan", "third", context="it gets there before the second does again")
    agree(ana, bo)
    replace_store(homes[2])
    agree(ana, homes[2].script("cy"))
    replace_store(homes[0])
    homes[0].script("ana").save("Plan", "afresh", context="c")
    until(lambda: [texts for *_, texts in shelf(bo)] == [["afresh"], ["first", "second", "third"]])


def test_a_machine_that_was_away_for_longer_than_the_stream_keeps_things_misses_nothing(nats, homes):
    def stream():
        found = []

        async def look(client):
            found.append(await client.jetstream().stream_info("BRIDGE"))

        as_machine(nats, "a", look)
        return found[0].state

    short = {"name": "BRIDGE", "subjects": ["bridge.*.mail.*"], "retention": "workqueue", "max_age": 0.3}
    as_machine(nats, "a", lambda client: client.jetstream().add_stream(**short))
    ana, bo = homes[0].join("ana"), homes[1].join("bo")
    nats.link(homes[0], "a")
    nats.link(homes[1], "b")
    until(lambda: len(ana.who().sessions) == 2)
    homes[1].human.unlink()
    ana.save("Plan", "first", context="c")
    ana.save("Plan", "second", context="c", to="bo@b")
    ana.delegate("bo@b", "build")
    until(lambda: stream().last_seq >= 4 and not stream().messages, "the stream to forget")
    nats.link(homes[1], "b")
    assert [mail.kind for mail in take(bo, 2)] == ["document", "task"]
    agree(ana, bo)


def test_an_acknowledgement_is_of_the_version_that_was_read(nats, homes, linked):
    ana, bo, _ = linked
    ana.save("Plan", "first", context="c")
    agree(ana, bo)
    homes[1].human.unlink()
    ana.save("Plan", "second", context="c")
    bo.ack("d1@a", note="agreed")
    nats.link(homes[1], "b")
    take(ana, 1)
    assert ana.docs().documents[0].acknowledged == {}
