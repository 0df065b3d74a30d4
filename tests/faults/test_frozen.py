"""A daemon that has stopped moving holds nobody up for long, and loses nothing."""

import json

import psutil
import pytest

from agent_bridge import shim
from agent_bridge.clients import HOOK_TOOL
from agent_bridge.model.errors import Unavailable
from tests.faults.probes import posix
from tests.faults.releases import Release
from tests.rig.sandbox import until
from tests.team import gone

pytestmark = posix


@pytest.mark.parametrize("transport", ["unix", "tcp"])
def test_every_interface_names_the_pid_and_stop_ends_it(team, transport):
    team.configure('transport = "tcp"' if transport == "tcp" else "")
    ana = team.join("ana")
    team.human.send("ana", "before")
    daemon = team.daemon()
    daemon.suspend()
    named = f"pid {daemon.pid}"
    for command in (["status"], ["doctor", "claude-desktop"]):
        done = team.run(*command, check=False)
        assert done.returncode == 1 and named in done.stdout + done.stderr
    with pytest.raises(Unavailable, match=named):
        ana.send("human", "more than a socket holds " * 100_000)
    hook = team.run("hook", "claude-code", input=json.dumps({"hook_event_name": "SessionStart", "session_id": "s"}))
    assert hook.stdout == "" and named in hook.stderr
    late = team.mcp("late", greet=False)
    assert named in late.reply(late.begin("initialize"))["error"]["message"]
    late.close()
    assert named in team.run("stop").stdout and gone(daemon)
    assert [mail.text for mail in ana.inbox().messages] == ["before"]


@pytest.mark.parametrize("ending", ["resume", "kill"])
def test_a_shim_answers_for_it_and_the_mail_of_a_call_that_was_given_up_comes_again(team, ending):
    assert shim.HOOK_TOOL == HOOK_TOOL
    model = team.mcp("model")
    team.human.send("model", "hello")
    daemon = team.daemon()
    daemon.suspend()
    for _ in range(2):
        assert f"pid {daemon.pid}" in model.reply(model.start("inbox"))["error"]["message"]
    assert model.call(HOOK_TOOL, hook_event_name="Stop") == ""
    getattr(daemon, ending)()
    until(lambda: gone(daemon) or not (team.home / "frozen").exists())
    assert "> hello" in model.call("inbox", wait=20)


def test_a_daemon_that_is_only_slow_is_waited_for(team):
    busy = """
import time
_admit = Daemon._admit
def _slowly(self, facts):
    until = time.monotonic() + 2
    while facts["mode"] == "cli" and time.monotonic() < until:
        pass
    return _admit(self, facts)
Daemon._admit = _slowly
"""
    assert "is running" in Release(team, changes={"daemon/lifecycle.py": busy}).run("status").stdout


def test_a_release_that_is_slow_to_load_is_not_taken_for_a_frozen_daemon(team):
    team.human.status()
    slow = Release(team, "99.0.0", {"daemon/connections/stdio.py": "import time; time.sleep(2)"})
    assert "99.0.0 is running" in slow.run("status").stdout


def test_a_frozen_indexer_is_replaced(team):
    team.join("ana").send("human", "zebra crossing")
    assert team.human.search("zebra", scope="all").hits
    indexer = psutil.Process(team.human.status().details["indexer_pid"])
    indexer.suspend()
    assert team.human.search("zebra", scope="all").hits and gone(indexer)
