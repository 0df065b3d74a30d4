"""Clients that need no adapter, only entries in their settings. These follow each client's documentation."""

import json
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from agent_bridge.clients.shell import cmd_line, posix_line
from agent_bridge.clients.target import (
    HOOK_SECONDS,
    SERVER,
    File,
    Json,
    Settings,
    Setup,
    Table,
    Target,
    folder_from,
)


def targets(platform: str = sys.platform) -> dict[str, Target]:
    home = Path.home()
    kimi = folder_from("KIMI_CODE_HOME", home / ".kimi-code")
    return {
        "antigravity": _antigravity(home / ".gemini"),
        "claude-desktop": _claude_desktop(platform),
        "cursor": Target("Cursor", home / ".cursor", _server_in(home / ".cursor" / "mcp.json"), program="cursor"),
        "kimi-code": Target("Kimi Code", kimi, _server_in(kimi / "mcp.json"), program="kimi"),
        "vscode": _vscode(_application_data(platform) / "Code" / "User"),
    }


def snippet(setup: Setup) -> str:
    """The entry for any other MCP client, in the layout that most of them read."""
    return json.dumps({"mcpServers": {SERVER: setup.server()}}, indent=2)


def _server_in(*paths: Path, key: str = "mcpServers", **extras: str) -> Callable[[Setup], Sequence[File]]:
    return lambda setup: [Settings(path, [Table((key, SERVER), setup.server(**extras))]) for path in paths]


def _application_data(platform: str) -> Path:
    if platform == "win32":
        return folder_from("APPDATA", Path.home() / "AppData" / "Roaming")
    if platform == "darwin":
        return Path.home() / "Library" / "Application Support"
    return folder_from("XDG_CONFIG_HOME", Path.home() / ".config")


def _vscode(profile: Path) -> Target:
    return Target("VS Code", profile, _server_in(profile / "mcp.json", key="servers", type="stdio"), program="code")


def _claude_desktop(platform: str) -> Target:
    folders = [_application_data(platform) / "Claude"]
    if platform == "win32":  # A build from the Store sees its own copy of that folder.
        local = folder_from("LOCALAPPDATA", Path.home() / "AppData" / "Local")
        folders += sorted(local.glob("Packages/Claude_*/LocalCache/Roaming/Claude"))
    used = [folder for folder in folders if folder.is_dir()] or folders[:1]
    files = _server_in(*(folder / "claude_desktop_config.json" for folder in used))
    return Target("Claude Desktop", folders[0], files, signs=folders, next_step="Quit it and start it again.")


def _antigravity(root: Path) -> Target:
    folder = root / "config"

    def handler(setup: Setup, event: str) -> Json:
        line = cmd_line if setup.platform == "win32" else posix_line
        command = line(setup.command("hook", "antigravity", "--event", event))
        return {"type": "command", "command": command, "timeout": HOOK_SECONDS}

    def files(setup: Setup) -> list[File]:
        hooks = {event: [handler(setup, event)] for event in ("PreInvocation", "Stop")}
        return [
            *_server_in(folder / "mcp_config.json")(setup),
            Settings(folder / "hooks.json", [Table(("agent-bridge",), hooks)]),
        ]

    signs = [folder, root / "antigravity", root / "antigravity-cli"]
    return Target("Antigravity", folder, files, program="agy", signs=signs)
