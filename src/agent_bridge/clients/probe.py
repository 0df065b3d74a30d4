"""Asks a real client what it has loaded, for `doctor`."""

import json
import os
import re
import subprocess
import threading
from collections.abc import Mapping, Sequence

from agent_bridge.clients import SERVER
from agent_bridge.clients.target import Finding, Json
from agent_bridge.wire.home import home

PATIENCE = 60
STYLE = re.compile(r"\x1b\[[0-9;]*m")


def ask(*argv: str, env: Mapping[str, str] | None = None) -> str:
    """All that the command prints. It runs in our folder, where no project's settings apply."""
    done = subprocess.run(
        argv,
        cwd=home(),
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=PATIENCE,
    )
    return STYLE.sub("", done.stdout)


def converse(argv: Sequence[str], requests: Sequence[Json]) -> Json:
    """Send JSON-RPC requests to a program, each after the answer to the one before. Returns the last answer."""
    pipe, silent = subprocess.PIPE, subprocess.DEVNULL
    reply: Json = {}
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=silent, cwd=home()) as server:
        assert server.stdin and server.stdout
        watchdog = threading.Timer(PATIENCE, server.terminate)
        watchdog.daemon = True
        watchdog.start()
        for request in requests:
            server.stdin.write(json.dumps(request).encode() + b"\n")
            server.stdin.flush()
            if "id" in request:
                reply = next((each for each in map(json.loads, server.stdout) if each.get("id") == request["id"]), {})
                if "result" not in reply:
                    raise ValueError(f"{request['method']} got {reply.get('error') or 'no answer'}")
    watchdog.cancel()
    return reply


def listing(output: str, command: str, listed: str, working: str) -> Finding:
    """Judge a client's list of servers by two patterns. The list itself is never shown, as it may hold keys."""
    if not re.search(listed, output, re.MULTILINE):
        cure = f"Run `agent-bridge install` where the client's variables are set as usual, then `{command}`."
        return Finding("server", f"`{command}` does not list {SERVER}.", cure)
    if not re.search(working, output, re.MULTILINE):
        cure = f"Run `{command}` for the cause. Enable the server if it is off, or else run `agent-bridge install`."
        return Finding("server", f"`{command}` lists {SERVER}, but not as working.", cure)
    return Finding("server", f"`{command}` lists {SERVER}.")
