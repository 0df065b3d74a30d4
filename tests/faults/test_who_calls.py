"""Neither an agent nor root can act in the human's place by accident."""

import json
import os
import subprocess
import sys

import pytest

from agent_bridge.wire.home import launch_command
from tests.faults.probes import posix

pytestmark = posix

# A client that we have no adapter for. It connects, runs each line of its input in a shell, and prints the outcome.
CLIENT = """
import json, os, subprocess, sys, urllib.request
hello = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "stranger", "version": "1"}}
request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello}).encode() + b"\\n"
shims = []
for server in json.loads(sys.argv[1]):
    if isinstance(server, dict):
        urllib.request.urlopen(urllib.request.Request(data=request, **server)).read()
        continue
    shims.append(shim := subprocess.Popen(server, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0))
    shim.stdin.write(request)
    shim.stdout.readline()
    os.environ["SHIM"] = str(shim.pid)
for line in sys.stdin:
    done = subprocess.run(line, shell=True, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    print(json.dumps(done.stdout + done.stderr))
"""


def run_below(team, servers, *commands):
    done = team.sandbox.run(sys.executable, "-c", CLIENT, json.dumps(servers), input="\n".join(commands))
    return [json.loads(line) for line in done.stdout.splitlines()]


def server(team, way):
    if way.startswith("stdio"):
        return launch_command("mcp", *way.split()[1:])
    url = team.human.status().url + way
    headers = {"Authorization": f"Bearer {(team.home / 'token').read_text()}", "Content-Type": "application/json"}
    return {"url": url, "headers": headers | {"Accept": "application/json, text/event-stream"}}


@pytest.mark.parametrize(
    ("way", "name"),
    [("stdio", "stranger-project"), ("stdio --name bot", "bot"), ("/mcp", "stranger"), ("/mcp?name=bot", "bot")],
)
def test_a_command_below_a_client_with_no_adapter_is_that_session(team, way, name):
    _, refusal = run_below(team, [server(team, way)], "agent-bridge send human hello", "agent-bridge pause human")
    assert "Only the human" in refusal
    assert [(mail.sender, mail.human) for mail in team.human.inbox().messages] == [(name, False)]
    assert team.run("unlink").stdout == "Unlinked.\n"  # a terminal beside the client is still the human's


def test_it_is_not_the_human_while_its_shim_has_yet_to_reach_a_new_daemon(team):
    line = "agent-bridge stop; kill -STOP $SHIM; agent-bridge unlink; kill -CONT $SHIM"
    assert "Only the human" in run_below(team, [server(team, "stdio")], line)[0]


def test_a_client_with_several_sessions_is_refused(team):
    [said] = run_below(team, [server(team, "stdio")] * 2, "agent-bridge send human hello")
    assert "a session that it does not name" in said and team.human.inbox().messages == []


@pytest.mark.skipif(not hasattr(os, "geteuid") or os.geteuid() != 0, reason="needs root")
@pytest.mark.parametrize("command", ["search word", "doctor", "install claude-code --yes", "daemon"])
def test_root_makes_no_file_in_another_users_home(sandbox, command):
    subprocess.run(["chown", "-R", "4321", sandbox.home], check=True)
    before = list(sandbox.home.rglob("*"))
    done = sandbox.bridge(*command.split(), check=False)
    assert done.returncode == 1 and "without sudo" in done.stderr and "Traceback" not in done.stderr
    assert list(sandbox.home.rglob("*")) == before
