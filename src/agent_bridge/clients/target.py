"""The words in which a client says what it needs installed. `agent_bridge.install` does the work."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from agent_bridge.clients import HOOK_TOOL, SERVER
from agent_bridge.wire.home import lasting_command

HOOK_SECONDS = 10
MARK = "from agent_bridge.entry import"
"""In every command that starts the bridge."""
REASON = "Added by agent-bridge"
"""In every rule of ours, where a client's rules have a place for a reason."""

Key = tuple[str | int, ...]
Json = dict[str, Any]
HookTable = dict[str, list[Json]]
"""Groups of handlers by event: the layout that most clients with hooks share."""


@dataclass(frozen=True)
class Setup:
    """What one installation was asked for, and the commands that follow from it."""

    dialect: str | None = None
    idle_wake: bool = False
    home: str | None = None
    """Set only if the bridge's folder was moved. It goes on each command, as clients filter the environment."""
    platform: str = sys.platform

    def command(self, *args: str, bare: bool = True) -> list[str]:
        return lasting_command(*args, *(["--home", self.home] if self.home else []), bare=bare)

    def mcp(self) -> list[str]:
        return self.command("mcp", *(["--dialect", self.dialect] if self.dialect else []))

    def server(self, **extras: Any) -> Json:
        program, *args = self.mcp()
        return {"command": program, "args": args, **extras}


class Document(Protocol):
    """A settings file being edited. All that an edit does not name stays byte for byte."""

    def get(self, key: Key) -> Any:
        """The value, or None."""

    def set(self, key: Key, value: Any) -> None:
        """Makes missing parents. The index just past the end of a list appends."""

    def remove(self, key: Key) -> None: ...


@dataclass(frozen=True)
class Table:
    """A table that is ours, such as the server's. Keys that the user adds to it last until uninstall."""

    key: Key
    value: Json


@dataclass(frozen=True)
class Retired:
    """A table that an earlier release wrote, and that must go."""

    key: Key


@dataclass(frozen=True)
class Hooks:
    """Our handlers, among the user's under the key `hooks`."""

    table: HookTable


@dataclass(frozen=True)
class Rows:
    """Our tables in a list of the user's, such as TOML's `[[hooks]]`. `is_ours` tells them from the user's."""

    key: Key
    rows: Sequence[Json]


@dataclass(frozen=True)
class Item:
    """A value in a list of the user's."""

    key: Key
    value: str


@dataclass(frozen=True)
class Option:
    """One of the client's own settings. Uninstall gives it its earlier value."""

    key: Key
    value: str | bool


Entry = Table | Retired | Hooks | Rows | Item | Option
Versions = Mapping[Path, tuple[Document, Document]]
"""The client's earlier files, each before and after this run's edits."""


@dataclass(frozen=True)
class Settings:
    """A JSON or TOML file of the user's."""

    path: Path
    entries: Sequence[Entry]
    follow: Callable[[Document, Versions], None] | None = None
    """Further edits, for a file that refers to what is in another. It runs on uninstall too."""
    plain: bool = False
    """The client ignores this file if it has comments or trailing commas."""


@dataclass(frozen=True)
class OwnFile:
    """A whole file of ours."""

    path: Path
    content: bytes
    purpose: str
    mode: int = 0o600
    shown: bool = True


File = Settings | OwnFile


@dataclass(frozen=True)
class Finding:
    """One result of `doctor`. It is a fault if it has a cure."""

    check: str
    detail: str
    cure: str = ""
    notable: bool = False
    """No fault, but something that does not work and that the user may have chosen or cannot help."""


@dataclass(frozen=True)
class Target:
    title: str
    folder: Path
    files: Callable[[Setup], Sequence[File]]
    program: str = ""
    signs: Sequence[Path] = field(default_factory=tuple)
    """The client is here if its program is on PATH or one of these exists. The default is its folder."""
    idle_wake_question: str = ""
    """Asked of the user, if waking an idle session needs settings that change more than that."""
    next_step: str = "Restart sessions that are open."
    probe: Callable[[str], list[Finding]] | None = None
    """Given the path of the program, asks it what it has loaded."""


def folder_from(variable: str, default: Path) -> Path:
    """A client's folder, which the user may have moved with that variable."""
    return Path(os.path.abspath(os.path.expanduser(os.environ.get(variable) or default)))


def application_data(platform: str) -> Path:
    if platform == "win32":
        return folder_from("APPDATA", Path.home() / "AppData" / "Roaming")
    if platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return folder_from("XDG_CONFIG_HOME", Path.home() / ".config")


def tool_hook(event: str, *fields: str, seconds: int = HOOK_SECONDS, **templates: str) -> Json:
    """A handler that starts no process: the client calls our hidden tool with these fields of its payload."""
    payload = {"hook_event_name": event, **{name: f"${{{name}}}" for name in ("session_id", *fields)}, **templates}
    return {"type": "mcp_tool", "server": SERVER, "tool": HOOK_TOOL, "input": payload, "timeout": seconds}


def group(handler: Json, matcher: str = "") -> Json:
    return {**({"matcher": matcher} if matcher else {}), "hooks": [handler]}


def is_ours(value: Any) -> bool:
    """Whether this server, handler or rule is the bridge's, whichever release or folder it was installed from."""
    if not isinstance(value, dict):
        return False
    if value.get("type") == "mcp_tool":
        return (value.get("server"), value.get("tool")) == (SERVER, HOOK_TOOL)
    return value.get("reason") == REASON or MARK in str([value.get("command"), value.get("args")])
