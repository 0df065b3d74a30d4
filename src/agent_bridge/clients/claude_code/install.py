"""What Claude Code needs installed."""

import json
from pathlib import Path

from agent_bridge.clients import SERVER
from agent_bridge.clients.claude_code import hooks
from agent_bridge.clients.probe import ask, listing
from agent_bridge.clients.skill import skill_in
from agent_bridge.clients.target import File, Finding, Hooks, Item, Settings, Setup, Table, Target, folder_from


def target() -> Target:
    folder = folder_from("CLAUDE_CONFIG_DIR", Path.home() / ".claude")
    # Servers are read from this file only. It lies beside the default folder, but inside a moved one.
    state = folder_from("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json"
    settings = folder / "settings.json"

    def files(setup: Setup) -> list[File]:
        allow = Item(("permissions", "allow"), f"mcp__{SERVER}")
        return [
            Settings(state, [Table(("mcpServers", SERVER), setup.server(type="stdio", alwaysLoad=True))], plain=True),
            Settings(settings, [allow, Hooks(hooks.table(setup))], plain=True),
            *skill_in(folder, setup),
        ]

    def probe(program: str) -> list[Finding]:
        server = ask(program, "mcp", "get", SERVER)
        # In a folder that is not trusted it lists a server without starting it.
        working = r"Status: \S+ (Connected$|Not checked)"
        found = listing(server, f"claude mcp get {SERVER}", f"^{SERVER}:", working)
        return [found, *_switches(settings)]

    return Target("Claude Code", folder, files, program="claude", signs=[folder, state], probe=probe)


def _switches(path: Path) -> list[Finding]:
    """The user's own settings that stop hooks or wakes. We report them and leave them be."""
    try:
        settings = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return []  # The check of the settings reports that.
    findings = []
    if settings.get("disableAllHooks"):
        findings.append(Finding("hooks", "All hooks are turned off.", f"Remove `disableAllHooks` from {path}."))
    if (inbound := settings.get("crossSessionInbound")) in ("hold", "refuse"):
        cure = f"Remove `crossSessionInbound` from {path}, or have the agent call `inbox`."
        findings.append(Finding("wake", f"It is set to {inbound} messages from other sessions.", cure))
    return findings
