"""One way to call an operation through each interface."""

import subprocess
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

from msgspec import json

from agent_bridge.catalog import operations
from bench.driver import ENVELOPE, text_of
from tests.rig.sandbox import BRIDGE
from tests.team import APART

RUN_EACH_LINE = """
import json, subprocess, sys
for line in sys.stdin:
    print(subprocess.run(json.loads(line), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE).returncode, flush=True)
"""


class Http:
    """Requests on one connection, which is opened again if the server has closed it for idling."""

    def __init__(self, stage):
        self.connection = HTTPConnection(urlsplit(stage.human.status().url).netloc)
        self.headers = {
            "Authorization": f"Bearer {(stage.home / 'token').read_text('ascii')}",
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
        }

    def post(self, path, body):
        try:
            self.connection.request("POST", path, json.encode(body), self.headers)
            response = self.connection.getresponse()
        except ConnectionError:
            self.connection.close()
            self.connection.request("POST", path, json.encode(body), self.headers)
            response = self.connection.getresponse()
        data = response.read()
        assert response.status < 300, data
        if session := response.getheader("mcp-session-id"):
            self.headers["Mcp-Session-Id"] = session
        return data and json.decode(data.rpartition(b"\ndata: ")[2])

    def api(self, name, /, **arguments):
        return self.post(f"/api/{name}", arguments)

    def api_as(self, script, name, /, **arguments):
        return self.post(f"/api/{name}?as={script}", arguments)

    def greet(self, name):
        self.path = f"/mcp?name={name}"
        self._rpc("initialize", ENVELOPE | {"clientInfo": {"name": "bench", "version": "1"}})
        self.headers["Mcp-Protocol-Version"] = ENVELOPE["protocolVersion"]
        self.post(self.path, {"jsonrpc": "2.0", "method": "notifications/initialized"})
        return self

    def _rpc(self, method, params):
        return self.post(self.path, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})["result"]

    def tool(self, name, /, **arguments):
        return text_of(self._rpc("tools/call", {"name": name, "arguments": arguments}))


class Terminal:
    """Runs commands apart from this process. It stands above sessions, so a command below it is not the human's."""

    def __init__(self, stage):
        command = [sys.executable, "-I", "-S", "-c", APART, sys.executable, "-I", "-c", RUN_EACH_LINE]
        sandbox, pipe = stage.sandbox, subprocess.PIPE
        self.process = subprocess.Popen(command, env=sandbox.env, cwd=sandbox.project, stdin=pipe, stdout=pipe)

    def spawn(self, *command):
        self.process.stdin.write(json.encode(command) + b"\n")
        self.process.stdin.flush()
        assert self.process.stdout.readline() == b"0\n", command


def command_line(place, *identity):
    """`place` is a stage, or a terminal of its own."""

    def call(name, /, **arguments):
        words = []
        for key, value in arguments.items():
            flag = [] if operations()[name].parameters[key].positional else [f"--{key.replace('_', '-')}"]
            words += flag + ([] if value is True else [",".join(value) if isinstance(value, list) else str(value)])
        return place.spawn(*BRIDGE, *identity, name, *words)

    return call


def python(bridge):
    return lambda name, /, **arguments: bridge.call(operations()[name], arguments)
