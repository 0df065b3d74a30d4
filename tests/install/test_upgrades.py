"""An installation keeps working when its files, its Python or its PATH change under it."""

import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

from agent_bridge import clients
from agent_bridge.clients.others import targets
from agent_bridge.clients.target import Setup
from agent_bridge.runner import tree
from agent_bridge.system import processes
from agent_bridge.wire import home
from tests.rig.sandbox import BRIDGE, REPOSITORY, until
from tests.team import Team

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="These use the layout and the shell of POSIX")
PYTHON = f"python{sys.version_info.major}.{sys.version_info.minor}"


def put_package(library):
    """Do what an installer does: remove the old files, and write new ones."""
    shutil.rmtree(library / "agent_bridge", ignore_errors=True)
    shutil.copytree(REPOSITORY / "src/agent_bridge", library / "agent_bridge", copy_function=shutil.copy)


def test_entries_written_under_one_python_start_the_bridge_under_another(machine, monkeypatch):
    libraries = machine.root / "100% tools" / "lib"
    version = SimpleNamespace(major=3, minor=2)
    with monkeypatch.context() as older:
        older.setattr(home, "PACKAGE_ROOT", f"{libraries}/python3.2/site-packages")
        older.setattr(home, "sys", SimpleNamespace(executable=sys.executable, version_info=version))
        command = Setup().mcp()
    put_package(libraries / PYTHON / "site-packages")
    with Team(machine) as team:
        assert "You are" in team.mcp(command=command).call("who")


def test_a_daemon_whose_files_are_replaced_hands_over_and_open_sessions_go_on(machine):
    put_package(library := machine.root / "library")
    command = [sys.executable, "-I", "-c", home.BOOT, str(library)]
    with Team(machine) as team:
        session = team.mcp(command=[*command, "mcp", "--name", "open"])
        before = team.daemon()
        put_package(library)
        team.run("send", "open", "after the upgrade")
        assert team.daemon() != before and str(library) in team.daemon().cmdline()
        assert "after the upgrade" in session.call("inbox")


def test_a_daemon_with_a_bare_path_finds_what_the_installer_could(machine):
    machine.script("a-check", "echo found")
    machine.install("login")
    with Team(machine) as team:
        machine.run(*BRIDGE, "who", env={"PATH": os.defpath})
        worker = team.join("worker")
        task = team.human.delegate("worker", "work", check="a-check").id
        worker.report(task, "done")
        assert team.human.tasks([task], wait=60).tasks[0].status == "done"


def test_the_script_makes_an_environment_again_once_its_python_has_gone(machine):
    """It stops at pip, since the tests have no package index."""
    python = machine.home / ".agent-bridge/program/bin/python"
    python.parent.mkdir(parents=True)
    for name in ("python", "python3", PYTHON):
        python.with_name(name).symlink_to(machine.root / "removed/python")
    done = machine.run(sys.executable, REPOSITORY / "scripts/up", "--repair", env={"PIP_NO_INDEX": "1"}, check=False)
    assert "The Python that it had is gone" in done.stdout and "hatchling" in done.stderr
    machine.run(python, "-c", "import pip")


def test_claude_desktops_entry_of_release_0_1_0_is_replaced_and_removed(machine):
    path = machine.call(lambda: targets()["claude-desktop"].files(Setup())[0].path)
    old = json.dumps({"mcpServers": {clients.SERVER: Setup().server(), "other": {"command": "other"}}})
    machine.write(path, old)
    machine.install("claude-desktop")
    assert json.loads(path.read_text())["mcpServers"].keys() == {clients.DESKTOP_SERVER, "other"}
    machine.uninstall()
    assert json.loads(path.read_text())["mcpServers"].keys() == {"other"}


def test_an_orphan_that_hides_its_variables_ends_with_its_run(machine):
    """Apple's own programs show none. Another session's process that hides them too is left alone."""
    sleep, options = shutil.which("sleep"), {"start_new_session": True, "stdout": subprocess.PIPE}
    script = f"(/usr/bin/env -i {sleep} 60 & echo $!); exec {sleep} 60"
    with subprocess.Popen(["/bin/sh", "-c", script], env=machine.env, **options) as runner:
        orphan = processes.identity(int(runner.stdout.readline()))
        with subprocess.Popen([sleep, "60"], env={}, **options) as stranger:
            until(lambda: not processes.environment(orphan[0]), "the orphan to drop its variables")
            tree.end(processes.identity(runner.pid))
            survivors = [processes.alive(orphan), stranger.poll() is None, runner.poll() is None]
            stranger.kill()
        runner.kill()
    assert survivors == [False, True, True]
