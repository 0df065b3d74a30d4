"""Joining a real daemon as users do: the Python API, the command line and MCP over the shim."""

import json
import queue
import subprocess
import sys
import threading

import psutil

from agent_bridge import Bridge
from agent_bridge.wire.home import launch_command
from tests.rig.sandbox import BRIDGE, WINDOWS, kill, until

MODERN = "2026-07-28"
# Runs a command as an orphan, and passes on its exit status.
APART = """
import os, subprocess, sys
(status, report), (orphaned, cut) = os.pipe(), os.pipe()
if not os.fork():
    if not os.fork():
        os.read(orphaned, 1)
        os.write(report, b"%d" % subprocess.call(sys.argv[1:]))
    os._exit(0)
os.wait()
os.write(cut, b".")
os.close(report)
sys.exit(int(os.read(status, 8)))
"""


class Team:
    def __init__(self, sandbox, home=None):
        self.sandbox = sandbox
        self.home = home or sandbox.home / ".agent-bridge"
        self.env = {"AGENT_BRIDGE_HOME": str(home)} if home else {}
        self._opened = []
        self.configure()
        self.human = self.script(None)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._opened:
            each.close()
        log = self.home / "daemon.log"
        assert not log.exists() or "Traceback" not in log.read_text("utf-8"), log.read_text("utf-8")

    def configure(self, text=""):
        """Takes effect at the daemon's next start."""
        self.home.mkdir(parents=True, exist_ok=True)
        (self.home / "config.toml").write_text(f"port = 0\nbell = false\n{text}")

    def script(self, name):
        self._opened.append(bridge := Bridge(name, home=self.home))
        return bridge

    def join(self, *names):
        """Scripts that the daemon knows of."""
        bridges = [self.script(name) for name in names]
        for bridge in bridges:
            bridge.me()
        return bridges if len(names) > 1 else bridges[0]

    def run(self, *arguments, env=None, **options):
        """Run a command as the human. A hook, or a command with `env`, runs as a child of this process."""
        terminal = [] if env is not None or arguments[:1] == ("hook",) else self.own_terminal()
        return self.sandbox.run(*terminal, *BRIDGE, *arguments, env=self.env | (env or {}), **options)

    def own_terminal(self):
        """Once this process has started a shim it is a client, and a command below it would not be the human's."""
        is_client = any(isinstance(each, Mcp) for each in self._opened)
        return [sys.executable, "-I", "-S", "-c", APART] if is_client and not WINDOWS else []

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def mcp(self, name=None, *arguments, **options):
        command = launch_command("mcp", *(["--name", name] if name else []), *arguments)
        options = {"command": command, "cwd": self.sandbox.project} | options
        options["env"] = self.sandbox.env | self.env | options.get("env", {})
        self._opened.append(client := Mcp(**options))
        return client

    def daemon(self):
        return psutil.Process(self.human.status().pid)

    def kill_daemon(self):
        kill(daemon := self.daemon())
        until(lambda: gone(daemon), "the daemon to end")

    def state(self, name):
        return next(each.state for each in self.human.who(past=True).sessions if each.name == name)

    def receipt(self, ref):
        return next(entry for entry in self.human.read(ref).entries if entry.message.id == ref).receipts[0].receipt


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Mcp:
    """A bare MCP client, which ignores notifications."""

    def __init__(self, command, env, cwd, client="test-client", modern=False, greet=True):
        self.process = subprocess.Popen(command, env=env, cwd=cwd, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._lines, self._replies, self._number = queue.Queue(), {}, 0
        threading.Thread(target=lambda: [self._lines.put(line) for line in self.process.stdout], daemon=True).start()
        info = {"name": client, "version": "1"}
        prefix = "io.modelcontextprotocol/"
        envelope = {"protocolVersion": MODERN, "clientInfo": info, "clientCapabilities": {}}
        self._meta = {prefix + key: value for key, value in envelope.items()} if modern else {}
        if greet and modern:
            self.hello = self.request("server/discover")
        elif greet:
            self.hello = self.request("initialize", protocolVersion="2025-11-25", capabilities={}, clientInfo=info)
            self.notify("notifications/initialized")

    def write(self, line):
        self.process.stdin.write(line + b"\n")
        self.process.stdin.flush()

    def notify(self, method, **params):
        self.write(json.dumps({"jsonrpc": "2.0", "method": method, "params": params}).encode())

    def begin(self, method, meta=None, **params):
        self._number += 1
        params |= {"_meta": self._meta | (meta or {})} if self._meta or meta else {}
        self.write(json.dumps({"jsonrpc": "2.0", "id": self._number, "method": method, "params": params}).encode())
        return self._number

    def reply(self, number, timeout=40):
        while number not in self._replies:
            message = json.loads(self._lines.get(timeout=timeout))
            self._replies[message.get("id")] = message
        return self._replies.pop(number)

    def request(self, method, **params):
        reply = self.reply(self.begin(method, **params))
        assert "result" in reply, reply
        return reply["result"]

    def start(self, tool, /, meta=None, **arguments):
        return self.begin("tools/call", meta, name=tool, arguments=arguments)

    def text(self, number, error=False):
        reply = self.reply(number)
        assert reply.get("result", {}).get("isError", "result" not in reply) == error, reply
        return "\n".join(block["text"] for block in reply["result"]["content"])

    def call(self, tool, /, **arguments):
        return self.text(self.start(tool, **arguments))

    def refused(self, tool, /, **arguments):
        return self.text(self.start(tool, **arguments), error=True)

    def close(self):
        self.process.kill()
        self.process.wait()
