"""The user's own settings and options that stop our hooks or wakes. We report them and leave them be."""

import json
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent_bridge.clients import SERVER
from agent_bridge.clients.adapter import Json
from agent_bridge.model.sessions import Obstacle

MANAGED_FOLDERS = {"darwin": "/Library/Application Support/ClaudeCode", "win32": "C:/Program Files/ClaudeCode"}
NO_TOOLS = Obstacle(
    "it has none of the bridge's tools",
    f"Enable the server `{SERVER}` under /mcp, or restart that session.",
)
STRICT = Obstacle(
    "it was started with --strict-mcp-config, and so has none of the bridge's tools",
    f"Start it without that option, or copy the server `{SERVER}` from .claude.json into the file of its --mcp-config.",
)


@dataclass(frozen=True)
class Switches:
    no_hooks: Obstacle | None = None
    no_messages: Obstacle | None = None


def read(data_folder: Path, project: str = "", arguments: Sequence[str] = ()) -> Switches:
    """Return what holds for a window in that project that was started with those arguments."""
    user = [_layer(data_folder / "settings.json")]
    local = [_layer(Path(project, ".claude", name)) for name in ("settings.json", "settings.local.json") if project]
    managed = Path(MANAGED_FOLDERS.get(sys.platform, "/etc/claude-code"), "managed-settings.json")
    above = [*_given(arguments, project), _layer(managed)]
    no_hooks = no_messages = None
    source, value = _last([*user, *local, *above], "disableAllHooks")
    if value is True:
        no_hooks = Obstacle(f"`disableAllHooks` is set in {source}", f"Remove `disableAllHooks` from {source}.")
    # A project can only make this one stricter.
    for layers in ([*user, *above], *([layer] for layer in local)):
        source, value = _last(layers, "crossSessionInbound")
        if value in ("hold", "refuse"):
            reason = f"`crossSessionInbound` is set to {value} in {source}"
            no_messages = Obstacle(reason, f"Remove `crossSessionInbound` from {source}.")
    return Switches(no_hooks, no_messages)


def _last(layers: list[tuple[str, Json]], key: str) -> tuple[str, object]:
    """Return the last layer that sets the key, and its value."""
    return next(((source, settings[key]) for source, settings in reversed(layers) if key in settings), ("", None))


def settings_option(arguments: Sequence[str]) -> tuple[str, ...]:
    """Return the part of a command line that `read` looks at, so that windows which differ otherwise can share it."""
    words = [word for each in arguments for word in (each.split("=", 1) if each.startswith("--settings=") else [each])]
    return ("--settings", words[words.index("--settings") + 1]) if "--settings" in words[:-1] else ()


def _given(arguments: Sequence[str], project: str) -> list[tuple[str, Json]]:
    """`--settings` takes JSON or the name of a file."""
    if not (option := settings_option(arguments)):
        return []
    value = option[1]
    if value.lstrip().startswith("{"):
        return [("its --settings option", _parse(value))]
    return [_layer(Path(project, value))]


def _layer(path: Path) -> tuple[str, Json]:
    with suppress(OSError):
        if path.is_file():  # a project's file could be a pipe, and reading that would never end
            return str(path), _parse(path.read_bytes())
    return str(path), {}


def _parse(text: str | bytes) -> Json:
    with suppress(ValueError, RecursionError):  # the client ignores such settings too
        if isinstance(settings := json.loads(text), dict):
            return settings
    return {}
