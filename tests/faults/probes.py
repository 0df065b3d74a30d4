"""Looking at a team's daemon without starting one, and checks that several kinds of fault share."""

import json
import socket
import sys

import psutil
import pytest

from agent_bridge.model.errors import Unavailable
from agent_bridge.wire import dial, liveness
from tests.rig.sandbox import until
from tests.team import gone

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs Unix sockets and signals")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs limits on a running process")


def serving(team):
    """The process that answers on the socket, if one does."""
    if not (found := dial.connect(str(team.home))):
        return None
    with socket.socket(fileno=found[0].detach()) as sock:
        return psutil.Process(liveness.peer_pid(sock))


def daemons(team):
    found = []
    for process in team.sandbox.processes():
        try:
            found += [process] * ("daemon" in process.cmdline() and not gone(process))
        except psutil.Error:
            continue
    return found


def stop(team):
    daemon = team.daemon()
    team.run("stop")
    until(lambda: gone(daemon), "the daemon to end")


def texts(bridge):
    """All of its mail."""
    found = []
    while mail := bridge.inbox(limit=200).messages:
        found += [each.text for each in mail]
    return found


def assert_everyone_is_told(team, reason):
    """With no daemon able to start, each interface gives the reason, and a hook stays out of its client's way."""
    with pytest.raises(Unavailable, match=reason):
        team.human.who()
    done = team.run("who", check=False)
    assert done.returncode == 1 and reason in done.stderr and "Traceback" not in done.stderr
    shim = team.mcp("model", greet=False)
    assert reason in shim.reply(shim.begin("initialize"))["error"]["message"]
    assert shim.process.poll() is None
    hook = team.run("hook", "claude-code", input=json.dumps({"hook_event_name": "SessionStart", "session_id": "s"}))
    assert hook.stdout == "" and reason in hook.stderr
