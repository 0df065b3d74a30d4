"""What Claude Code needs installed."""

from pathlib import Path

from agent_bridge.clients.claude_code import hooks
from agent_bridge.clients.target import SERVER, File, Hooks, Item, Settings, Setup, Table, Target, folder_from


def target() -> Target:
    folder = folder_from("CLAUDE_CONFIG_DIR", Path.home() / ".claude")
    # Servers are read from this file only. It lies beside the default folder, but inside a moved one.
    state = folder_from("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json"

    def files(setup: Setup) -> list[File]:
        allow = Item(("permissions", "allow"), f"mcp__{SERVER}")
        return [
            Settings(state, [Table(("mcpServers", SERVER), setup.server(type="stdio", alwaysLoad=True))]),
            Settings(folder / "settings.json", [allow, Hooks(hooks.table(setup))]),
        ]

    return Target("Claude Code", folder, files, program="claude", signs=[folder, state])
