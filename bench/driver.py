"""An MCP client with no threads and next to no cost of its own, so that a timing is the bridge's."""

import subprocess

from msgspec import json

ENVELOPE = {"protocolVersion": "2025-11-25", "capabilities": {}}


class Driver:
    def __init__(self, command, env, cwd, client="bench"):
        self.process = subprocess.Popen(command, env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._number = 0
        self.request("initialize", ENVELOPE | {"clientInfo": {"name": client, "version": "1"}})
        self._write({"method": "notifications/initialized"})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def _write(self, message):
        self.process.stdin.write(json.encode({"jsonrpc": "2.0", **message}) + b"\n")
        self.process.stdin.flush()

    def _begin(self, method, params):
        self._number += 1
        self._write({"id": self._number, "method": method, "params": params})

    def _result(self):
        while "id" not in (reply := json.decode(self.process.stdout.readline())):
            pass
        assert "result" in reply, reply
        return reply["result"]

    def request(self, method, params):
        self._begin(method, params)
        return self._result()

    def start(self, tool, /, **arguments):
        """Begin a call, whose text `finish` returns."""
        self._begin("tools/call", {"name": tool, "arguments": arguments})

    def finish(self):
        return text_of(self._result())

    def call(self, tool, /, **arguments):
        self.start(tool, **arguments)
        return self.finish()

    def close(self):
        self.process.stdin.close()
        self.process.wait()
        self.process.stdout.close()


def text_of(result):
    assert not result.get("isError"), result
    return "\n".join([block["text"] for block in result["content"]])
