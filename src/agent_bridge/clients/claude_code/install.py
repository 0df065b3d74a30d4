"""What Claude Code needs installed."""

import os
from pathlib import Path

from agent_bridge.clients import DESKTOP_SERVER, SERVER
from agent_bridge.clients.claude_code import hooks, switches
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
        deny = Item(("permissions", "deny"), f"mcp__{DESKTOP_SERVER}")
        return [
            Settings(state, [Table(("mcpServers", SERVER), setup.server(type="stdio", alwaysLoad=True))], plain=True),
            Settings(settings, [allow, deny, Hooks(hooks.table(setup))], plain=True),
            *skill_in(folder, setup),
        ]

    def probe(program: str) -> list[Finding]:
        server = ask(program, "mcp", "get", SERVER)
        # In a folder that is not trusted it lists a server without starting it.
        working = r"Status: \S+ (Connected$|Not checked)"
        found = listing(server, f"claude mcp get {SERVER}", f"^{SERVER}:", working)
        return [found, *_switches(folder)]

    return Target("Claude Code", folder, files, program="claude", signs=[folder, state], probe=probe)


def _switches(folder: Path) -> list[Finding]:
    """Check the user's settings, and those of the project that `doctor` runs in."""
    found = switches.read(folder, os.getcwd())
    findings = []
    if off := found.no_hooks:
        findings.append(Finding("hooks", f"None of ours runs, because {off.reason}.", off.cure))
    if off := found.no_messages:
        findings.append(Finding("wake", f"Mail wakes no session, because {off.reason}.", off.cure))
    return findings
