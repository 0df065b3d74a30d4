"""Clients take exit status 2 from a hook as "wake" or "deny", and read its output as an order.

So no installed hook gives either when the bridge is broken.
"""

import json
import sys

import pytest

from agent_bridge.clients.target import Settings, Setup, is_ours
from agent_bridge.install.targets import client_targets
from agent_bridge.wire import home

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="The hooks are run through sh")
PAYLOAD = json.dumps({"hook_event_name": "FileChanged", "session_id": "s", "cwd": "/", "file_path": "/bell"})


def commands_in(value):
    if is_ours(value) and value["type"] == "command":
        yield (value["command"], *value["args"]) if "args" in value else ("/bin/sh", "-c", value["command"])
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else []:
        yield from commands_in(inner)


def installed_hooks(machine):
    machine.install(*client_targets())
    files = machine.call(lambda: [file for target in client_targets().values() for file in target.files(Setup())])
    paths = [file.path for file in files if isinstance(file, Settings) and file.path.suffix == ".json"]
    settings = [json.loads(path.read_bytes()) for path in paths]
    return {command for data in settings for command in commands_in({**data, "mcpServers": None})}


@pytest.mark.parametrize("fault", ["package gone", "python gone", "broken import", "unknown flag", "damaged store"])
def test_no_hook_wakes_or_denies(machine, monkeypatch, fault):
    if fault in ("package gone", "broken import"):
        monkeypatch.setattr(home, "PACKAGE_ROOT", str(machine.home / "package"))
    if fault == "broken import":
        machine.write("package/agent_bridge/entry.py", "import not_there")
    if fault == "python gone":
        monkeypatch.setattr(sys, "executable", str(machine.home / "python"))
    if fault == "damaged store":
        machine.write(".agent-bridge/bridge.db", "not a database" * 100)
    commands = installed_hooks(machine)
    assert len(commands) >= 4
    for command in commands:
        shell = command[0] == "/bin/sh"
        if fault == "python gone" and not shell:
            continue  # Nothing starts, so there is no status.
        if fault == "unknown flag":
            command = (*command[:-1], command[-1] + " --new") if shell else (*command, "--new")
        done = machine.run(*command, input=PAYLOAD, check=False)
        assert done.returncode != 2 and not done.stdout, (command, done.stderr)
