"""Which Codex process holds a thread, and whether anyone is looking at that thread.

An editor or the desktop app runs a server of its own on stdio, which ends with it. A server that listens on a socket
outlives its windows. Where we cannot ask that server, as on Windows, a thread's window is looked for by its folder.
"""

import os
from contextlib import suppress

import psutil

from agent_bridge.model.process import Process
from agent_bridge.model.sessions import Session
from agent_bridge.system import processes


def is_one_shot(arguments: list[str]) -> bool:
    return bool({"exec", "e"} & set(arguments))


def is_shared_server(arguments: list[str]) -> bool:
    return "app-server" in arguments and not (_option(arguments, "--listen") or "stdio").startswith("stdio")


def is_window(arguments: list[str]) -> bool:
    """Return whether Codex runs in a terminal with these arguments, where it shows one thread at a time."""
    return not (is_one_shot(arguments) or {"app-server", "queue"} & set(arguments))


class Windows:
    def __init__(self) -> None:
        # By thread: when the human last typed into it, and the windows in which that can have been.
        self._candidates: dict[str, tuple[float, set[Process]]] = {}

    def shows(self, session: Session) -> bool:
        """Return whether the thread's window is surely open: every window that may be its own still is."""
        prompted_at, windows = self._candidates.get(session.native_id, (None, set()))
        if prompted_at != session.prompted_at:
            windows = _windows_in(session.folder, session.prompted_at)
            self._candidates[session.native_id] = session.prompted_at, windows
        # A window that is alone in its folder shows the thread that was typed into last.
        moved_on = any(at > session.prompted_at and same == windows for at, same in self._candidates.values())
        return bool(windows) and all(map(processes.alive, windows)) and not (moved_on and len(windows) == 1)


def _windows_in(folder: str, opened_before: float) -> set[Process]:
    found = set()
    for process in psutil.process_iter():
        if processes.program(process) != "codex":
            continue
        arguments = processes.command_line(process.pid)[1:]
        if not is_window(arguments):
            continue
        with suppress(psutil.Error, OSError):
            its_folder = os.path.join(process.cwd(), _option(arguments, "--cd") or _option(arguments, "-C"))
            if process.create_time() <= opened_before and os.path.samefile(its_folder, folder):
                found.add(processes.identity(process.pid))
    return found


def _option(arguments: list[str], name: str) -> str:
    for word, following in zip(arguments, [*arguments[1:], ""], strict=False):
        if word == name:
            return following
        if word.startswith(f"{name}="):
            return word.removeprefix(f"{name}=")
    return ""
