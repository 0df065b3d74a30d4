"""The private names that we use of other libraries. `pyproject.toml` bounds each; run these before raising a bound."""

import asyncio

import psutil

from agent_bridge.machines import server
from agent_bridge.machines.settings import Settings


def test_psutil_keeps_a_start_time_in_its_key_for_a_process():
    pid, started = psutil.Process()._ident
    assert pid == psutil.Process().pid and started > 0


def test_nats_shows_whether_a_server_wants_credentials_and_lets_us_drop_its_socket(nats):
    async def closed():
        return

    async def look():
        client = await server.connect(Settings(nats.url("a"), "a"), closed)
        assert client._server_info["auth_required"] is True
        transport = client._transport._io_writer.transport
        await server.hang_up(client)
        assert transport.is_closing()

    asyncio.run(look())
