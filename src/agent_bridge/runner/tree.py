"""The processes of a run: those below its runner, and those that carry its mark after leaving that tree.

On macOS, Apple's own programs hide their variables, and so the mark. One of those belongs to the run if it shares its
session (in the system's sense, as `setsid` starts one) with a process that does.

The runner is known by pid and start time, so a record whose pid has been reused reaches nothing.
"""

import os
import sys
import time
from contextlib import suppress

import psutil

from agent_bridge.model.process import JOB_VARIABLE, Process, mark
from agent_bridge.system import processes
from agent_bridge.wire.home import BOOT

GRACE = 2.0


def mark_of(process: psutil.Process) -> str:
    return processes.environment(process.pid).get(JOB_VARIABLE, "")


def _session_of(pid: int) -> int:
    """Return the id of the process's session, or 0."""
    if sys.platform != "win32":
        with suppress(OSError):
            return os.getsid(pid)
    return 0


def _began_since(process: psutil.Process, runner: Process) -> bool:
    return processes.identity(process.pid)[1] >= runner[1]


def _stands_alone(process: psutil.Process) -> bool:
    """A job's shim may have started the daemon, or another job's runner."""
    with suppress(ValueError, IndexError):
        words = processes.command_line(process.pid)
        return words[words.index(BOOT) + 2] in ("daemon", "job", "check-runner")
    return False


def members(runner: Process, session: int = 0) -> list[psutil.Process]:
    """Return all but the runner itself. `session` is one that the runner started, whose leader may have ended."""
    everyone = [each for each in psutil.process_iter(["ppid", "status"]) if each.info["status"] != "zombie"]
    everyone = [each for each in everyone if each.pid != os.getpid() and each.is_running()]
    variables = {each: processes.environment(each.pid) for each in everyone}
    found = [each for each in everyone if variables[each].get(JOB_VARIABLE) == mark(runner) != ""]
    found = [each for each in found if not _stands_alone(each)]
    hidden = {each: _session_of(each.pid) for each in everyone if not variables[each] and _began_since(each, runner)}
    parents = {each.pid for each in found} | ({runner[0]} if processes.alive(runner) else set())
    while True:
        sessions = {session, *map(_session_of, parents)} - {0}
        related = [each for each in everyone if each.info["ppid"] in parents or hidden.get(each) in sessions]
        more = [each for each in related if each not in found and each.pid != runner[0] and not _stands_alone(each)]
        if not more:
            return found
        found += more
        parents |= {each.pid for each in more}


def end(runner: Process, session: int = 0) -> None:
    """Ask them to end, so that clients save their transcripts, then end what is left or has been started since."""
    asked = members(runner, session)
    for process in asked:
        with suppress(psutil.Error):
            process.terminate()
    for _ in range(int(GRACE / 0.02)):
        if not (asked := [each for each in asked if each.is_running() and processes.identity(each.pid)[0]]):
            break
        time.sleep(0.02)
    for _ in range(50):
        if not (left := members(runner, session) + asked):
            return
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        asked = []
        time.sleep(0.02)
