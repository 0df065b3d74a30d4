import os
from unittest import mock

import pytest
from click.testing import CliRunner

from agent_bridge.cli import setup
from agent_bridge.model.errors import BridgeError
from tests.rig.clients import CLIENTS
from tests.rig.model import Model
from tests.rig.sandbox import WINDOWS, Sandbox


class Machine(Sandbox):
    """Runs the installer's commands in this process, which is much quicker, with the sandbox's variables only."""

    def invoke(self, command, *arguments, input=None):
        with mock.patch.dict(os.environ, self.env, clear=True):
            result = CliRunner().invoke(command, arguments, input=input)
        if result.exception and not isinstance(result.exception, BridgeError | SystemExit):
            raise result.exception
        return result

    def install(self, *arguments):
        result = self.invoke(setup.install, "--yes", *arguments)
        assert result.exit_code == 0, (result.output, result.exception)
        return result.output

    def uninstall(self, *arguments):
        result = self.invoke(setup.uninstall, "--yes", *arguments)
        assert result.exit_code == 0, (result.output, result.exception)
        return result.output

    def call(self, function, *arguments):
        with mock.patch.dict(os.environ, self.env, clear=True):
            return function(*arguments)

    def write(self, path, content):
        path = self.home / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def snapshot(self):
        """Every file, link and folder in the home, but for the bridge's own."""
        paths = (path for path in self.home.rglob("*") if ".agent-bridge" not in path.parts)
        return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in paths}


@pytest.fixture
def machine():
    with Machine() as machine:
        # Editors of the real machine are not to be found.
        machine.env["PATH"] = str(machine.bin)
        yield machine


@pytest.fixture
def client(machine):
    """Points a real client at a scripted model."""
    if WINDOWS:
        pytest.skip("The scripted clients are set up with links")
    machine.env["PATH"] += ":/usr/bin:/bin"
    with Model() as model:
        yield lambda name: CLIENTS[name](machine, model)
