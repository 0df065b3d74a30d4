"""Processes, known by pid and start time because pids are reused."""

import os
import re
import sys
from contextlib import suppress
from functools import lru_cache

import psutil

from agent_bridge.model.process import NO_PROCESS, Process

# On macOS, psutil raises SystemError if a process ends while its arguments or variables are being read.
UNREADABLE = (psutil.Error, OSError, SystemError)
# What stands between a client and the command that it asked for.
_WRAPPERS = {"sh", "bash", "dash", "zsh", "fish", "cmd", "powershell", "pwsh", "env", "uv", "uvx", "agent-bridge"}


def identity(pid: int) -> Process:
    """NO_PROCESS if it has ended."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return NO_PROCESS
        # On Linux and macOS `create_time()` moves when the clock is set. psutil's own key for a process does not.
        return pid, round(process._ident[1] or process.create_time(), 2)  # type: ignore[attr-defined]
    except (psutil.Error, ValueError):
        return NO_PROCESS


def alive(process: Process) -> bool:
    return process != NO_PROCESS and identity(process[0]) == process


def ancestors(pid: int) -> list[psutil.Process]:
    """That process, then its parent, and so on."""
    chain: list[psutil.Process] = []
    with suppress(psutil.Error, ValueError):
        while pid > 0 and len(chain) < 64:
            chain.append(psutil.Process(pid))
            pid = chain[-1].ppid()
    return chain


def environment(pid: int) -> dict[str, str]:
    """Return the process's variables, or none if they cannot be read. On macOS, Apple's own programs hide theirs."""
    with suppress(*UNREADABLE):
        return psutil.Process(pid).environ()
    return {}


def command_line(pid: int) -> list[str]:
    with suppress(*UNREADABLE):
        return psutil.Process(pid).cmdline()
    return []


def parent(pid: int) -> int:
    with suppress(psutil.Error):
        return psutil.Process(pid).ppid()
    return 0


def kill(pid: int) -> None:
    with suppress(psutil.Error):
        psutil.Process(pid).kill()


def end_with_children(pid: int) -> None:
    """End a process and what it started. Each is asked first, because only then does git remove its lock files."""
    with suppress(psutil.Error):
        family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
        for member in family:
            with suppress(psutil.Error):
                member.terminate()
        for member in psutil.wait_procs(family, timeout=2)[1]:
            with suppress(psutil.Error):
                member.kill()


def program(process: psutil.Process) -> str:
    with suppress(psutil.Error):
        return os.path.splitext(process.name())[0].lower()
    return ""


def client_above(parent: int) -> Process:
    """The program that started one of our processes, given that process's parent."""
    with suppress(psutil.Error, ValueError):
        process = psutil.Process(parent)
        while _passes_through(process) and process.ppid() > 1:
            process = psutil.Process(process.ppid())
        return identity(process.pid)
    return NO_PROCESS


def _passes_through(process: psutil.Process) -> bool:
    if sys.platform == "win32" and "agent_bridge" in " ".join(command_line(process.pid)):
        return True  # in a virtual environment, python.exe is a launcher for the real one
    # A shell that was given no command is a person's, and so the client itself.
    return program(process) in _WRAPPERS and any(not word.startswith("-") for word in command_line(process.pid)[1:])


@lru_cache(maxsize=1024)
def client_of(process: Process) -> Process:
    """Return the client behind a session's process, which is either that client or a shim that it started."""
    with suppress(psutil.Error):
        found = psutil.Process(process[0])
        command = command_line(found.pid)
        if "mcp" in command and re.search("agent[_-]bridge", " ".join(command[: command.index("mcp")])):
            return client_above(found.ppid())
    return process


def holder_of(local_port: int, remote_port: int) -> Process:
    """Return the process that has that end of a TCP connection. It looks at every process, so it is slow."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            for each in process.net_connections("tcp"):
                if each.raddr and (each.laddr.port, each.raddr.port) == (local_port, remote_port):
                    return NO_PROCESS if program(process).startswith("ssh") else identity(process.pid)
    return NO_PROCESS
