import asyncio
import http.client
import json
import socket
import threading
from contextlib import asynccontextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from agent_bridge.wire.home import launch_command
from tests.rig.sandbox import REPOSITORY, need, until


def address(team):
    return team.human.status().url.rstrip("/") + "/mcp"


def token(team):
    return team.run("token").stdout.strip()


@asynccontextmanager
async def connect(team, mode, path=""):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token(team)}"}, timeout=30) as http,
        Client(streamable_http_client(address(team) + path, http_client=http), mode=mode) as client,
    ):

        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments)).content[0].text

        yield call


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_two_connections_with_one_client_name_are_two_sessions(team, mode):
    async def talk():
        async with connect(team, mode) as one, connect(team, mode) as two:
            await one("me", name="one")
            await two("me", name="two")
            await one("send", to="two", text="hello")
            assert "hello" not in await one("inbox")
            assert "> hello" in await two("inbox")

    asyncio.run(talk())
    until(lambda: team.state("one") == team.state("two") == "offline")


def test_a_client_with_neither_a_session_id_nor_a_name_is_told_the_cure(team):
    async def talk():
        async with connect(team, "2026-07-28") as call:
            with pytest.raises(MCPError, match=r"\?name=NAME"):
                await call("who")

    asyncio.run(talk())
    assert team.human.who(past=True).sessions == []


@pytest.mark.parametrize("mode", ["auto", "2026-07-28"])
def test_a_name_in_the_address_is_the_same_session_on_every_connection(team, mode):
    async def talk():
        async with connect(team, mode, "?name=bot") as first:
            assert "You are bot." in await first("who")
        team.human.send("bot", "hello")
        async with connect(team, mode, "?name=bot") as second:
            assert "> hello" in await second("inbox")

    asyncio.run(talk())


class Raw:
    def __init__(self, team):
        self.team = team
        self.headers = {"Authorization": f"Bearer {token(team)}", "Content-Type": "application/json"}
        self.headers["Accept"] = "application/json, text/event-stream"
        hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "raw", "version": "1"}}
        self.headers["Mcp-Session-Id"] = self.post("initialize", **hello).getresponse().headers["Mcp-Session-Id"]

    def post(self, method, **params):
        connection = http.client.HTTPConnection(urlsplit(address(self.team)).netloc, timeout=30)
        body = json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        connection.request("POST", "/mcp", body, self.headers)
        return connection

    def call(self, tool):
        return json.load(self.post("tools/call", name=tool).getresponse())["result"]["content"][0]["text"]


def test_a_session_outlives_the_daemon_and_a_wait_that_was_hung_up_on_takes_no_mail(team):
    client = Raw(team)
    team.kill_daemon()
    assert "You are raw." in client.call("who")
    waiting = client.post("tools/call", name="inbox", arguments={"wait": 20})
    until(lambda: team.human.who().sessions[0].wakeable)
    waiting.close()
    team.human.send("raw", "hello")
    until(lambda: "> hello" in client.call("inbox"))


def test_a_deleted_session_is_not_found(team):
    client = Raw(team)
    connection = http.client.HTTPConnection(urlsplit(address(team)).netloc, timeout=30)
    connection.request("DELETE", "/mcp", headers=client.headers)
    assert connection.getresponse().status == 200
    assert client.post("tools/list").getresponse().status == 404
    until(lambda: team.state("raw") == "offline")


def test_it_needs_the_token(team):
    client = Raw(team)
    del client.headers["Authorization"]
    assert client.post("tools/list").getresponse().status == 401


def test_the_official_typescript_client_works_over_both_transports(team):
    need("conformance")
    script = [need("node"), Path(__file__).with_name("official_client.mjs"), REPOSITORY / ".clients"]
    for where in (["-", *launch_command("mcp")], [address(team), token(team)]):
        assert team.sandbox.run(*script, *where).stdout.startswith("Sent m")
    assert [(mail.client, mail.text) for mail in team.human.inbox().messages] == [("typescript", "true")] * 2


@pytest.fixture
def signed(team):
    """The conformance suite cannot send a token, so a relay adds it, and passes on all else as it came."""
    port, header = urlsplit(address(team)).port, f" HTTP/1.1\r\nAuthorization: Bearer {token(team)}\r\n".encode()

    def pump(source, target, change):
        with source, target:
            try:
                while data := source.recv(65536):
                    target.sendall(change(data))
            except OSError:
                return

    def sign(data):
        return data.replace(b" HTTP/1.1\r\n", header).replace(b":%d" % ours, b":%d" % port)

    def serve():
        while True:
            try:
                near = server.accept()[0]
            except OSError:
                return
            far = socket.create_connection(("127.0.0.1", port))
            threading.Thread(target=pump, args=(near, far, sign), daemon=True).start()
            threading.Thread(target=pump, args=(far, near, bytes), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        ours = server.getsockname()[1]
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{ours}/mcp"


def test_the_general_conformance_scenarios_pass(team, signed):
    command = [need("node"), need("conformance"), "server", "--url", signed, "--scenario"]
    for scenario in [
        "server-initialize",
        "ping",
        "tools-list",
        "dns-rebinding-protection",
        "server-sse-multiple-streams",
    ]:
        assert " 0 failed" in team.sandbox.run(*command, scenario).stdout, scenario
