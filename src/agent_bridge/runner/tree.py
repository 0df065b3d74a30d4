"""The processes of a run: those below its runner, and those that carry its mark after leaving that tree.

The runner is known by pid and start time, so a record whose pid has been reused reaches nothing.
"""

import os
import time
from contextlib import suppress

import psutil

from agent_bridge.model.process import JOB_VARIABLE, Process, mark
from agent_bridge.system import processes
from agent_bridge.wire.home import BOOT

GRACE = 2.0


def mark_of(process: psutil.Process) -> str:
    with suppress(psutil.Error, OSError):
        return process.environ().get(JOB_VARIABLE, "")
    return ""


def _stands_alone(process: psutil.Process) -> bool:
    """A job's shim may have started the daemon, or another job's runner."""
    with suppress(psutil.Error, OSError, ValueError, IndexError):
        words = process.cmdline()
        return words[words.index(BOOT) + 2] in ("daemon", "job", "check-runner")
    return False


def members(runner: Process) -> list[psutil.Process]:
    """All but the runner itself."""
    everyone = [each for each in psutil.process_iter(["ppid", "status"]) if each.info["status"] != "zombie"]
    everyone = [each for each in everyone if each.pid != os.getpid() and each.is_running()]
    found = [each for each in everyone if mark_of(each) == mark(runner) != "" and not _stands_alone(each)]
    parents = {each.pid for each in found} | ({runner[0]} if processes.alive(runner) else set())
    while more := [
        each for each in everyone if each.info["ppid"] in parents and each not in found and not _stands_alone(each)
    ]:
        found += more
        parents |= {each.pid for each in more}
    return found


def end(runner: Process) -> None:
    """Ask them to end, so that clients save their transcripts, then end what is left or has been started since."""
    asked = members(runner)
    for process in asked:
        with suppress(psutil.Error):
            process.terminate()
    for _ in range(int(GRACE / 0.02)):
        if not (asked := [each for each in asked if each.is_running() and processes.identity(each.pid)[0]]):
            break
        time.sleep(0.02)
    for _ in range(50):
        if not (left := members(runner) + asked):
            return
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        asked = []
        time.sleep(0.02)
