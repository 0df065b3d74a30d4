"""A link ends whenever it is told to, and a machine that is away costs the server no more than its mail."""

import asyncio
import shutil

import pytest

from agent_bridge.machines.node import Node
from agent_bridge.machines.settings import Settings
from agent_bridge.model import errors
from tests.link.conftest import drained, eventually, free_port, link_of, take
from tests.link.test_faults import as_machine
from tests.rig.sandbox import until


async def close_after(node, turns):
    await node.start(now=False)
    for _ in range(turns):
        await asyncio.sleep(0)
    closing = asyncio.create_task(node.close())
    assert (await asyncio.wait([closing], timeout=10))[0], f"closing hung, {turns} turns after the start"


@pytest.mark.parametrize("server_runs", [False, True])
def test_a_link_ends_at_whatever_moment_of_connecting_it_is_told_to(world, nats, server_runs):
    url = nats.url("a") if server_runs else f"nats://127.0.0.1:{free_port()}"
    for turns in range(40):
        world.run(close_after(Node(world.hub, Settings(url, "a", heartbeat=0.1)), turns))


def stream(nats):
    found = []

    async def look(client):
        found.append(await client.jetstream().stream_info("BRIDGE"))

    as_machine(nats, "a", look)
    return found[0]


def test_a_reconnect_publishes_only_what_the_stream_lacks(nats, homes, linked):
    ana, bo, cy = linked
    drained(ana, bo, cy)
    homes[1].human.unlink()
    before = stream(nats).state.last_seq
    for number in range(1, 4):
        ana.send("bo@b", str(number))
        until(lambda: stream(nats).state.last_seq >= before + number)  # noqa: B023
        homes[0].run("stop")
    ana.send("bo@b", "4")
    until(lambda: stream(nats).state.last_seq >= before + 4)
    assert stream(nats).state.last_seq == before + 4

    nats.kill()
    shutil.rmtree(nats.folder / "data")
    until(lambda: not link_of(ana)["connected"])
    nats.start()
    until(lambda: link_of(ana)["connected"] and stream(nats).state.messages >= 4)
    homes[0].run("stop")
    nats.link(homes[1], "b")
    assert [mail.text for mail in take(bo, 4)] == ["1", "2", "3", "4"]


def test_a_server_that_demands_a_size_for_each_stream_gets_one_that_fits(nats, homes):
    nats.kill()
    settings = nats.folder / "nats.conf"
    limits = "jetstream { max_bytes_required: true, max_file: 100M }"
    settings.write_text(settings.read_text().replace("authorization {", f"accounts {{ team {{ {limits}") + "}\n")
    nats.start()
    ana, bo = homes[0].join("ana"), homes[1].join("bo")
    nats.link(homes[0], "a")
    nats.link(homes[1], "b")
    until(lambda: len(ana.who().sessions) == 2)
    ana.send("bo@b", "hello")
    assert take(bo, 1)[0].text == "hello" and stream(nats).config.max_bytes == 1 << 26


def test_nothing_waits_for_a_retired_machine_and_it_may_still_return(nats, homes, linked):
    ana, bo, _ = linked
    human = homes[0].human
    theirs = bo.delegate("ana@a", "review")
    take(ana, 1)
    with pytest.raises(errors.Refused, match="is online"):
        human.retire("b")
    homes[1].human.unlink()
    until(lambda: link_of(ana)["online"] == ["c"])
    ana.group("crew", add=["ana", "bo@b"])
    ours, sent = ana.delegate("bo@b", "build"), ana.send("bo@b", "are you there?")
    assert homes[0].run("retire", "b").stdout == "b is retired: 2 open tasks ended, and 1 message went unread.\n"
    assert [each.status for each in ana.tasks([f"{theirs.id}@b", ours.id]).tasks] == ["cancelled", "failed"]
    assert any(f"read {sent.id}." in mail.text for mail in ana.inbox().messages)
    assert "bo@b" not in ana.who().render()
    for address in ({"to": "bo@b"}, {"reply_to": "m1"}):
        with pytest.raises(errors.UnknownSession, match="retired"):
            ana.send(text="hello", **address)
    ana.save("Plan", "written meanwhile", context="c")
    assert "b" not in link_of(ana)["backlog"]

    nats.link(homes[1], "b")
    assert eventually(lambda: bo.show("Plan")).text == "written meanwhile"
    ana.send("bo@b", "welcome back")
    until(lambda: "welcome back" in [mail.text for mail in bo.inbox().messages])
