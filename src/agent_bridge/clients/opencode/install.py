"""What opencode needs installed: one plugin, which adds the server itself, so no file of the user's is edited."""

import json
import subprocess
from pathlib import Path

from agent_bridge.clients import SERVER
from agent_bridge.clients.probe import ask, listing
from agent_bridge.clients.skill import skill_in
from agent_bridge.clients.target import File, Finding, OwnFile, Setup, Target, folder_from

PLUGIN = Path(__file__).with_name("plugin.js")
OFFLINE = "With any plugin, opencode waits at its start for a download from npm. Offline, set npm_config_offline=true."


def target() -> Target:
    folder = folder_from("OPENCODE_CONFIG_DIR", folder_from("XDG_CONFIG_HOME", Path.home() / ".config") / "opencode")

    def files(setup: Setup) -> list[File]:
        settings = json.dumps({"mcp": setup.mcp(), "relay": setup.command("relay"), "dialect": setup.dialect})
        plugin = PLUGIN.read_bytes().replace(b"__SETTINGS__", settings.encode())
        purpose = "the plugin, which adds our server and wakes sessions"
        return [OwnFile(folder / "plugins" / "agent-bridge.js", plugin, purpose, shown=False), *skill_in(folder, setup)]

    return Target(
        "opencode", folder, files, program="opencode", probe=_probe, next_step=f"{Target.next_step} {OFFLINE}"
    )


def _probe(program: str) -> list[Finding]:
    try:
        servers = ask(program, "mcp", "list")
    except subprocess.TimeoutExpired:
        return [Finding("server", "`opencode mcp list` did not finish.", OFFLINE)]
    return [
        listing(servers, "opencode mcp list", rf"^\S+ +\S (agent_)?{SERVER} ", rf"^\S+ +\S (agent_)?{SERVER} connected")
    ]
