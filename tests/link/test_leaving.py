"""A link ends whenever it is told to, and a machine that is away costs the server no more than its mail."""

import asyncio
import shutil

import pytest

from agent_bridge.machines.node import Node
from agent_bridge.machines.settings import Settings
from tests.link.conftest import drained, free_port, link_of, take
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
