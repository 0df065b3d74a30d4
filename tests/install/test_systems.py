"""Commands reach each system's shell and launcher with their arguments intact."""

import json
import os
import plistlib
import shutil
import sys

import pytest

from agent_bridge.clients import parts
from agent_bridge.clients.shell import cmd_line, posix_line, powershell_line
from agent_bridge.clients.target import Setup
from agent_bridge.install.desktop import desktop_targets
from agent_bridge.wire.home import BOOT, lasting_command, launch_command

PYTHON = r"C:\Users\Test User\tools\python.exe"
WORDS = [PYTHON, BOOT, "O'Neil \u2019 é", "$HOME `x` & (y);", "--event"]
ECHO = [sys.executable, "-c", "import sys,json;print(json.dumps(sys.argv[1:]))"]


@pytest.mark.parametrize(
    ("shell", "line"),
    [(["bash", "-c"], posix_line), (["pwsh", "-NoProfile", "-Command"], powershell_line)],
    ids=["bash", "powershell"],
)
def test_a_shell_passes_on_the_intended_arguments(machine, shell, line):
    if not (program := shutil.which(shell[0])) or (sys.platform == "win32" and line is posix_line):
        pytest.skip(f"{shell[0]} is not a shell of this system")
    quiet = {"POWERSHELL_TELEMETRY_OPTOUT": "1", "POWERSHELL_UPDATECHECK": "Off", "PATH": os.defpath}
    assert json.loads(machine.run(program, *shell[1:], line([*ECHO, *WORDS]), env=quiet).stdout) == WORDS


def test_cmd_gets_every_word_in_quotes_that_a_backslash_cannot_escape():
    assert cmd_line([PYTHON, "D:\\"]) == f'"{PYTHON}" "D:\\\\"'


@pytest.mark.parametrize("client", ["claude-code", "codex", "gemini"])
def test_windows_hooks_suit_the_shell_that_the_client_uses(client, monkeypatch):
    monkeypatch.setattr(sys, "executable", PYTHON)
    [hook] = parts("hooks")[client].table(Setup(platform="win32"))["SessionEnd"][0]["hooks"]
    argv = lasting_command("hook", client)
    if client == "claude-code":  # Given `args`, it uses no shell.
        assert [hook["command"], *hook["args"]] == argv
    else:
        assert hook["command"] == powershell_line(argv)


def files(machine, name, platform):
    return machine.call(lambda: desktop_targets()[name].files(Setup(home="/my 100% home", platform=platform)))


@pytest.mark.parametrize("name", ["login", "shortcut"])
def test_login_and_shortcut_are_opt_in_and_reversible(machine, name):
    before = machine.snapshot()
    machine.install()
    assert machine.snapshot() == before
    machine.install(name)
    assert all(file.path.exists() for file in files(machine, name, sys.platform))
    machine.uninstall()
    assert machine.snapshot() == before


def test_systemd_accepts_the_unit_and_pulls_it_in_at_login(machine):
    if not (analyze := shutil.which("systemd-analyze")):
        pytest.skip("systemd is not a part of this system")
    machine.env |= {"AGENT_BRIDGE_HOME": str(machine.root / "my 100% home"), "XDG_RUNTIME_DIR": str(machine.tmp)}
    machine.install("login")
    dump = machine.run(analyze, "--user", "verify", "--man=no", "default.target", env={"SYSTEMD_LOG_LEVEL": "debug"})
    assert "agent-bridge.service/start" in dump.stderr
    unit = machine.run(analyze, "--user", "verify", "agent-bridge.service", env={"SYSTEMD_LOG_LEVEL": "debug"}).stdout
    assert f"Environment: AGENT_BRIDGE_HOME={machine.root}/my 100% home" in unit
    assert BOOT in unit and "daemon --stay" in unit


def test_launchd_and_windows_get_the_daemons_command(machine, monkeypatch):
    monkeypatch.setattr(sys, "executable", PYTHON)
    [job] = (plistlib.loads(file.content) for file in files(machine, "login", "darwin"))
    assert job["ProgramArguments"] == launch_command("daemon", "--stay", bare=False) and job["RunAtLoad"]
    [batch] = files(machine, "login", "win32")
    assert batch.path.parent.name == "Startup"
    assert (
        b'set "AGENT_BRIDGE_HOME=/my 100%% home"\r\nstart "" "C:\\Users\\Test User\\tools\\pythonw.exe"'
        in batch.content
    )
