"""Upgrading a working installation of release 0.1.0, taken from this repository's history."""

import io
import json
import subprocess
import sys
import tarfile

import pytest

from agent_bridge.version import VERSION
from agent_bridge.wire.home import BOOT
from tests.link.conftest import Nats
from tests.rig.sandbox import REPOSITORY, need, until
from tests.rig.script import Hold, Say
from tests.team import Team

RELEASED = "1b13618"


@pytest.fixture
def released(sandbox):
    """The command that runs release 0.1.0."""
    archive = subprocess.run([need("git"), "archive", RELEASED, "src"], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip("this clone's history does not reach release 0.1.0")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(sandbox.root / "released", filter="data")
    return [sys.executable, "-I", "-c", BOOT, str(sandbox.root / "released/src")]


def test_sessions_a_running_job_and_a_machine_that_stays_behind_lose_nothing(team, sandbox, released, claude, model):
    def old(machine, *words):
        command = [*machine.own_terminal(), *released, "--json", *words]
        return json.loads(sandbox.run(*command, env=machine.env).stdout)

    nats = Nats(sandbox, ("here", "there"))
    with Team(sandbox, sandbox.root / "there") as there:
        for machine, name in ((team, "here"), (there, "there")):
            old(machine, "link", nats.url(name), "--machine", name, "--heartbeat", "0.3")
        window, far = (
            each.mcp(command=[*released, "mcp", "--name", name]) for each, name in ((team, "ana"), (there, "bo"))
        )
        until(lambda: "bo@there" in window.call("who") and "ana@here" in far.call("who"), "the rosters")
        window.call("delegate", to="bo@there", prompt="Port the parser")
        assert "Port the parser" in far.call("inbox", wait=30)
        model.on("Count the tests", gate := Hold(), Say("There are 212."))
        job = old(team, "spawn", "claude-code", "Count the tests")["id"]
        gate.reached()
        waiting = window.start("inbox", wait=60)
        assert old(team, "status")["version"] == "0.1.0"

        assert team.json("status")["version"] == VERSION

        far.call("report", task="t1", status="done", note="It is ported")
        assert "It is ported" in window.text(waiting)
        gate.release()
        assert team.json("tasks", job, "--wait", "60")["tasks"][0]["result"] == "There are 212."
        far.call("delegate", to="ana@here", prompt="Review the port")
        assert "Review the port" in window.call("inbox", wait=30)
        window.call("report", task="t3", status="done", note="It reads well")
        assert "It reads well" in far.call("inbox", wait=30)

        # The old machine cannot run a check, so its word alone does not make such a task done.
        checked = team.json("delegate", "bo@there", "Fix it", "--check", "true")["id"]
        assert "Fix it" in far.call("inbox", wait=30)
        far.call("report", task="t3", status="done")
        assert "did not run the check" in team.json("tasks", checked, "--wait", "30")["tasks"][0]["result"]
        assert old(there, "status")["version"] == "0.1.0"
    nats.kill()
