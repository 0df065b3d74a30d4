"""Start at login and the desktop shortcut. Each is only files, so it is shown, asked for and undone like a client."""

import plistlib
import re
from collections.abc import Callable
from pathlib import Path

from agent_bridge.clients.shell import cmd_line, posix_line
from agent_bridge.clients.target import OwnFile, Setup, Target, application_data, folder_from
from agent_bridge.wire.home import HOME_VARIABLE, launch_command

TITLE = "Agent Bridge"
Maker = Callable[[list[str], dict[str, str], str], list[OwnFile]]


def desktop_targets() -> dict[str, Target]:
    return {
        "login": _target("Start at login", _login, ("daemon", "--stay"), "It takes effect at your next login."),
        "shortcut": _target("Desktop shortcut", _shortcut, ("board",), "It opens the board."),
    }


def _target(title: str, make: Maker, args: tuple[str, ...], next_step: str) -> Target:
    def files(setup: Setup) -> list[OwnFile]:
        return make(
            launch_command(*args, bare=False), {HOME_VARIABLE: setup.home} if setup.home else {}, setup.platform
        )

    return Target(title, Path.home(), files, next_step=next_step)


def _login(argv: list[str], env: dict[str, str], platform: str) -> list[OwnFile]:
    purpose = "runs the daemon from login on"
    if platform == "win32":
        startup = application_data(platform) / "Microsoft/Windows/Start Menu/Programs/Startup"
        windowless = re.sub(r"python\.exe$", "pythonw.exe", argv[0])
        return [OwnFile(startup / "agent-bridge.cmd", _batch([windowless, *argv[1:]], env, 'start "" '), purpose)]
    # Background agents, and a newer daemon that takes over, must outlive this process.
    if platform == "darwin":
        job = {"Label": "agent-bridge", "ProgramArguments": argv, "EnvironmentVariables": env}
        content = plistlib.dumps({**job, "RunAtLoad": True, "AbandonProcessGroup": True})
        return [OwnFile(Path.home() / "Library/LaunchAgents/agent-bridge.plist", content, purpose, 0o644)]
    units = application_data(platform) / "systemd/user"
    unit = [
        *("[Unit]", f"Description={TITLE}", "", "[Service]", "KillMode=process"),
        *(f"Environment={_unit_word(f'{name}={value}')}" for name, value in env.items()),
        "ExecStart=:" + " ".join(map(_unit_word, argv)),  # The colon turns off the expansion of variables.
    ]
    # This does what `systemctl enable` would, and needs no running systemd.
    wanted = _lines("[Unit]", "Wants=agent-bridge.service")
    return [
        OwnFile(units / "agent-bridge.service", _lines(*unit), purpose, 0o644),
        OwnFile(units / "default.target.d/agent-bridge.conf", wanted, "enables that unit", 0o644),
    ]


def _shortcut(argv: list[str], env: dict[str, str], platform: str) -> list[OwnFile]:
    purpose = "opens the board"
    desktop = Path.home() / "Desktop"
    if platform == "win32":
        synced = folder_from("OneDrive", Path.home()) / "Desktop"
        return [OwnFile((synced if synced.is_dir() else desktop) / f"{TITLE}.cmd", _batch(argv, env), purpose)]
    argv = ["env", *(f"{name}={value}" for name, value in env.items()), *argv] if env else argv
    if platform == "darwin":
        return [OwnFile(desktop / f"{TITLE}.command", _lines("#!/bin/sh", f"exec {posix_line(argv)}"), purpose, 0o755)]
    command = " ".join(map(_entry_word, argv))
    entry = _lines("[Desktop Entry]", "Type=Application", f"Name={TITLE}", f"Exec={command}", "Categories=Development;")
    menu = folder_from("XDG_DATA_HOME", Path.home() / ".local/share") / "applications"
    folders = [menu, desktop] if desktop.is_dir() else [menu]
    return [OwnFile(folder / "agent-bridge.desktop", entry, purpose, 0o755) for folder in folders]


def _lines(*lines: str, end: str = "\n") -> bytes:
    return "".join(line + end for line in lines).encode()


def _batch(argv: list[str], env: dict[str, str], prefix: str = "") -> bytes:
    lines = [*(f'set "{name}={value}"' for name, value in env.items()), prefix + cmd_line(argv)]
    return _lines("@echo off", "chcp 65001 >nul", *(line.replace("%", "%%") for line in lines), end="\r\n")


def _unit_word(word: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", word).replace("%", "%%") + '"'


def _entry_word(word: str) -> str:
    """A desktop entry is unescaped twice: as a string, then as a command."""
    return '"' + re.sub(r'["`$\\]', r"\\\g<0>", word).replace("\\", "\\\\").replace("%", "%%") + '"'
