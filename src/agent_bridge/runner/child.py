"""Starting a job's client. It needs no event loop, so it can be done before one has been loaded."""

import os
import shutil
import sys
from subprocess import PIPE

from agent_bridge.model.process import JOB_VARIABLE, mark
from agent_bridge.system import processes
from agent_bridge.wire.home import HOME_VARIABLE

if sys.platform == "win32":
    from asyncio.windows_utils import Popen  # the loop can read only its pipes
else:
    from subprocess import Popen


def environment(home: str, folder: str) -> dict[str, str]:
    return os.environ | {JOB_VARIABLE: mark(processes.identity(os.getpid())), HOME_VARIABLE: home, "PWD": folder}


def locate(program: str) -> str:
    if not (path := shutil.which(program)):
        raise FileNotFoundError(f"`{program}` is not on the PATH. Install it, or choose another client.")
    return path


def start(command: list[str], folder: str, env: dict[str, str]) -> "Popen[bytes]":
    return Popen(command, cwd=folder, env=env, stdin=PIPE, stdout=PIPE, stderr=PIPE, bufsize=0)
