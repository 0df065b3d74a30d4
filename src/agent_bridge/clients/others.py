"""Clients that need no adapter, only entries in their settings. These follow each client's documentation."""

import json
import sys
from dataclasses import replace
from pathlib import Path

from agent_bridge.clients import DESKTOP_SERVER, SERVER
from agent_bridge.clients.shell import cmd_line, posix_line
from agent_bridge.clients.skill import skill_archive, skill_in
from agent_bridge.clients.target import (
    HOOK_SECONDS,
    Entry,
    File,
    Json,
    Retired,
    Settings,
    Setup,
    Table,
    Target,
    application_data,
    folder_from,
)
from agent_bridge.wire.home import home


def targets(platform: str = sys.platform) -> dict[str, Target]:
    user = Path.home()
    copilot = folder_from("COPILOT_HOME", user / ".copilot")
    # VS Code reads the servers and skills in Copilot CLI's folder.
    vscode = _plain("VS Code", "code", copilot / "mcp-config.json", type="stdio")
    return {
        "antigravity": _antigravity(user / ".gemini"),
        "claude-desktop": _claude_desktop(platform),
        "cursor": _plain("Cursor", "cursor", user / ".cursor" / "mcp.json"),
        "vscode": replace(vscode, signs=[application_data(platform) / "Code"]),
    }


def snippet(setup: Setup) -> str:
    """The entry for any other MCP client, in the layout that most of them read."""
    return json.dumps({"mcpServers": {SERVER: setup.server()}}, indent=2)


def _server_in(path: Path, setup: Setup, **extras: str) -> Settings:
    return Settings(path, [Table(("mcpServers", SERVER), setup.server(**extras))])


def _plain(title: str, program: str, path: Path, **extras: str) -> Target:
    """A client with one file of servers, and its skills beside that."""

    def files(setup: Setup) -> list[File]:
        return [_server_in(path, setup, **extras), *skill_in(path.parent, setup)]

    return Target(title, path.parent, files, program=program)


def _claude_desktop(platform: str) -> Target:
    folders = [application_data(platform) / "Claude"]
    if platform == "win32":  # A build from the Store sees its own copy of that folder.
        local = folder_from("LOCALAPPDATA", Path.home() / "AppData" / "Local")
        folders += sorted(local.glob("Packages/Claude_*/LocalCache/Roaming/Claude"))
    used = [folder for folder in folders if folder.is_dir()] or folders[:1]
    archive = Path(home(), "agent-bridge-skill.zip")

    def files(setup: Setup) -> list[File]:
        entries: list[Entry] = [Table(("mcpServers", DESKTOP_SERVER), setup.server()), Retired(("mcpServers", SERVER))]
        servers = [Settings(folder / "claude_desktop_config.json", entries) for folder in used]
        return [*servers, *skill_archive(archive, setup)]

    next_step = "Quit it and start it again. Upload the skill's ZIP under Customize > Skills."
    return Target("Claude Desktop", folders[0], files, signs=folders, next_step=next_step)


def _antigravity(root: Path) -> Target:
    folder, command_line = root / "config", root / "antigravity-cli"

    def handler(setup: Setup, event: str) -> Json:
        line = cmd_line if setup.platform == "win32" else posix_line
        command = line(setup.command("hook", "antigravity", "--event", event))
        return {"type": "command", "command": command, "timeout": HOOK_SECONDS}

    def files(setup: Setup) -> list[File]:
        hooks = {event: [handler(setup, event)] for event in ("PreInvocation", "Stop")}
        return [
            _server_in(folder / "mcp_config.json", setup),
            Settings(folder / "hooks.json", [Table(("agent-bridge",), hooks)]),
            *skill_in(folder, setup),
            *(skill_in(command_line, setup) if command_line.is_dir() else []),
        ]

    signs = [folder, root / "antigravity", command_line]
    return Target("Antigravity", folder, files, program="agy", signs=signs)
