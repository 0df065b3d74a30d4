"""How a runner begins. The rest of it takes as long to load as a client takes to start, so that is loaded last."""

import os
import re
from contextlib import suppress

from agent_bridge.model.process import Process
from agent_bridge.runner import child
from agent_bridge.system import processes, search_path
from agent_bridge.wire import dial


def _adopt_environment(client: Process, unwanted: str) -> None:
    """The variables that the user gave the caller's client, less those whose names match `unwanted`."""
    if processes.alive(client):
        with suppress(OSError, ValueError):  # a name that the system will not set
            os.environ.update(processes.environment(client[0]) | os.environ)
    for name in list(filter(re.compile(unwanted).fullmatch, os.environ)):
        del os.environ[name]


def main(args: list[str]) -> None:
    """`pid` and `started` are of the caller's client. `ahead` is a folder and a command that can be started now."""
    home, session, run, pid, started, unwanted, *ahead = args
    dial.detach()
    _adopt_environment((int(pid), float(started)), unwanted)
    os.environ["PATH"] = search_path.completed(os.environ.get("PATH", os.defpath), home)
    client = None
    if ahead:
        folder, program, *arguments = ahead
        with suppress(OSError):  # the runner tries again, and reports the reason
            client = child.start([child.locate(program), *arguments], folder, child.environment(home, folder))
    dial.ready()

    from agent_bridge.runner import runner

    runner.main(home, session, run, client)
