"""What a new user meets: no daemon of ours yet, and perhaps a Codex daemon that is older than the installation."""

from contextlib import suppress

import psutil
import pytest

from tests.rig.desk import Desk
from tests.rig.sandbox import until
from tests.rig.script import Call, Say


def daemons(desk):
    with suppress(psutil.Error):
        return [each for each in desk.sandbox.processes() if {"daemon", "-I"} <= set(each.cmdline())]


@pytest.mark.parametrize("client", ["claude-code", "codex"])
def test_a_client_starts_the_daemon_by_itself(desk, client):
    desk.sandbox.bridge("stop")
    until(lambda: not daemons(desk), "the daemon to stop")
    window = desk.launch(client)
    window.until(lambda: daemons(desk), "the daemon to start")
    desk.newcomer(window, set())
    desk.wakes(window)
    assert f"You are {window.name}." in window.turn("who am I?", Call("who")).result
    window.kill()
    desk.reaches(window, "offline")


def test_clients_in_moved_folders_work_while_an_older_codex_daemon_runs():
    with Desk() as desk:
        sandbox, home = desk.sandbox, desk.sandbox.home
        sandbox.bridge("uninstall", "--yes")
        (home / ".codex").rename(home / "for-codex")
        (home / ".claude").rename(home / "for-claude")
        (home / ".claude.json").rename(home / "for-claude" / ".claude.json")
        sandbox.env |= {"CODEX_HOME": str(home / "for-codex"), "CLAUDE_CONFIG_DIR": str(home / "for-claude")}
        older = desk.launch("codex")
        older.turn("before the bridge")
        older.kill()
        sandbox.bridge("install", *desk.clients, "--yes")

        for client in desk.clients:
            window = desk.open(client)
            desk.model.on(f"count for {client}", Say("Three."))
            id = desk.peer.delegate(window.name, f"count for {client}").id
            assert desk.peer.tasks([id], wait=30).tasks[0].result == "Three."
