"""A scratch machine with a real daemon, on which a suite measures."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress

import psutil

from agent_bridge.wire.home import launch_command
from bench.driver import Driver
from tests.rig.sandbox import INHERITED, Sandbox, need
from tests.team import Team


class Stage(Team):
    def start(self):
        """Start the daemon from inside the sandbox, so that it has the sandbox's home and ends with it."""
        self.run("status")

    def settle(self, most=90):
        """Wait for background work, such as indexing a seeded store, to end. Returns whether it has."""

        def spent():
            return sum(sum(each.cpu_times()[:2]) for each in self.sandbox.processes())

        deadline = time.monotonic() + most
        while time.monotonic() < deadline:
            with suppress(psutil.NoSuchProcess):
                before = spent()
                time.sleep(0.5)
                if abs(spent() - before) < 0.02:
                    return True
        return False

    def driver(self, name, *arguments):
        """A session with that name, through the real shim."""
        return Driver(launch_command("mcp", "--name", name, *arguments), self.sandbox.env, self.sandbox.project)

    def window(self, native_id, folder=None, pushed=False):
        """A session as Claude Code connects one. `timeout` stands in for its process, so that each has its own.

        With `pushed` it names an inbox socket, as real windows do, though nothing listens there.
        """
        command = [need("timeout"), "--foreground", "1d", *launch_command("mcp")]
        env = self.sandbox.env | {"CLAUDE_CODE_SESSION_ID": native_id}
        env |= {"CLAUDE_CODE_MESSAGING_SOCKET": str(self.sandbox.tmp / native_id)} if pushed else {}
        return Driver(command, env, folder or self.sandbox.project, client="claude-code")

    def spawn(self, *command, input=b"", env=None):
        """The output of a process, with less overhead than `Sandbox.run`."""
        env = self.sandbox.env | (env or {})
        done = subprocess.run(command, input=input, env=env, cwd=self.sandbox.project, stdout=subprocess.PIPE)
        assert not done.returncode, done
        return done.stdout


@contextmanager
def stage(prepare=None, config=""):
    """`prepare(stage)` runs before the daemon starts, as seeding must."""
    with Sandbox() as sandbox, Stage(sandbox) as made:
        made.configure(config)
        if prepare:
            prepare(made)
        made.start()
        yield made


@contextmanager
def scratch_environment():
    """This process runs the product too, so it keeps no more of the machine's environment than a sandbox."""
    for name in set(os.environ) - {*INHERITED, "PATH", "LANG"}:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = os.environ["USERPROFILE"] = home
        yield


def hook_payload(event, native_id, **fields):
    return json.dumps({"hook_event_name": event, "session_id": native_id, **fields}).encode()
