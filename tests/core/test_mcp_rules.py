"""Rules of the MCP specification that the official clients do not exercise."""

import http.client
import json
from urllib.parse import urlsplit

from tests.team import MODERN

ENVELOPE = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}


def test_bad_json_and_a_bad_request_have_their_own_codes(team):
    client = team.mcp("ana")
    for line, code in ((b'{"id": 70, "method"', -32700), (b'{"id": 70, "method": 5}', -32600)):
        client.write(line)
        assert client.reply(70)["error"]["code"] == code


def test_the_handshake_outlives_the_daemon_whatever_was_asked_after_it(team):
    client = team.mcp("ana")
    assert "error" in client.reply(client.begin("initialize"))
    client.request("server/discover", meta=ENVELOPE)
    team.kill_daemon()
    assert "You are ana." in client.call("who")


def test_a_probe_with_no_name_gets_the_status_that_means_fall_back(team):
    headers = {"Authorization": f"Bearer {team.run('token').stdout.strip()}", "Content-Type": "application/json"}
    probe = {"jsonrpc": "2.0", "id": 1, "method": "server/discover", "params": {"_meta": ENVELOPE}}
    connection = http.client.HTTPConnection(urlsplit(team.human.status().url).netloc, timeout=30)
    connection.request("POST", "/mcp", json.dumps(probe), headers)
    response = connection.getresponse()
    assert (response.status, json.load(response)["error"]["code"]) == (400, -32600)
