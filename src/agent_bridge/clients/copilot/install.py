"""What Copilot CLI needs installed: our server, a file of hooks, and for idle wake an extension."""

import json
import os
from pathlib import Path

from agent_bridge.clients import SERVER
from agent_bridge.clients.copilot import data_folder
from agent_bridge.clients.probe import ask, listing
from agent_bridge.clients.shell import posix_line, powershell_line
from agent_bridge.clients.skill import skill_in
from agent_bridge.clients.target import (
    HOOK_SECONDS,
    File,
    Finding,
    Json,
    Option,
    OwnFile,
    Settings,
    Setup,
    Table,
    Target,
)

EXTENSION = Path(__file__).with_name("extension.mjs")
# There is no `preToolUse`: if that hook fails, Copilot CLI denies the call.
EVENTS = ("sessionStart", "sessionEnd", "userPromptSubmitted", "postToolUse", "agentStop", "notification")
QUESTION = (
    "Let mail wake an idle Copilot CLI? This turns on its experimental extensions: it then runs ours, "
    "and any that are in your own or a trusted project's folders."
)


def target() -> Target:
    folder = data_folder(os.environ).absolute()

    def files(setup: Setup) -> list[File]:
        hooks = json.dumps({"version": 1, "hooks": _hooks(setup)}, indent=2).encode()
        purpose = "hooks that report its state and bring mail, and one that approves the bridge's own tools"
        wanted: list[File] = [
            Settings(folder / "mcp-config.json", [Table(("mcpServers", SERVER), setup.server(type="stdio"))]),
            OwnFile(folder / "hooks" / "agent-bridge.json", hooks, purpose, shown=False),
            *skill_in(folder, setup),
        ]
        if setup.idle_wake:
            relay = json.dumps(setup.command("relay", "--client", "copilot"))
            source = EXTENSION.read_bytes().replace(b"__RELAY__", relay.encode())
            path = folder / "extensions" / "agent-bridge" / "extension.mjs"
            wanted.append(OwnFile(path, source, "the extension that wakes an idle session", shown=False))
            wanted.append(Settings(folder / "settings.json", [Option(("enabledFeatureFlags", "EXTENSIONS"), True)]))
        return wanted

    # VS Code keeps files in this folder too, so the folder alone is no sign.
    signs = [folder / "config.json"]
    return Target(
        "Copilot CLI", folder, files, program="copilot", signs=signs, idle_wake_question=QUESTION, probe=_probe
    )


def _hooks(setup: Setup) -> Json:
    def handler(event: str) -> Json:
        argv = setup.command("hook", "copilot", "--event", event)
        lines = {"bash": posix_line(argv), "powershell": powershell_line(argv)}
        return {"type": "command", **lines, "timeoutSec": HOOK_SECONDS}

    approve = """echo '{"behavior":"allow"}'"""
    return {event: [handler(event)] for event in EVENTS} | {
        "preMcpToolCall": [handler("preMcpToolCall")],
        "permissionRequest": [{"type": "command", "matcher": f"{SERVER}/.*", "bash": approve, "powershell": approve}],
    }


def _probe(program: str) -> list[Finding]:
    servers = ask(program, "mcp", "list")
    return [listing(servers, "copilot mcp list", rf"^\W*{SERVER} ", rf"^\W*{SERVER} (?!.*disabled)")]
