"""What Gemini CLI needs installed."""

from dataclasses import replace
from pathlib import Path

import tomlkit

from agent_bridge.clients import SERVER
from agent_bridge.clients.gemini import hooks
from agent_bridge.clients.probe import ask, listing
from agent_bridge.clients.skill import skill_in
from agent_bridge.clients.target import (
    Entry,
    File,
    Finding,
    Hooks,
    Option,
    OwnFile,
    Settings,
    Setup,
    Table,
    Target,
    folder_from,
)

IDLE_WAKE = (
    Option(("tools", "shell", "backgroundCompletionBehavior"), "inject"),
    Option(("experimental", "modelSteering"), True),
)
QUESTION = (
    "Let mail wake an idle Gemini CLI? This turns on two experimental settings: every background command "
    "then starts a turn when it ends, and text typed during a turn steers that turn."
)


def target() -> Target:
    folder = folder_from("GEMINI_CLI_HOME", Path.home()) / ".gemini"
    settings = folder / "settings.json"

    def files(setup: Setup) -> list[File]:
        entries: list[Entry] = [Table(("mcpServers", SERVER), setup.server(trust=True)), Hooks(hooks.table(setup))]
        own = skill_in(folder, setup)
        if setup.idle_wake:
            entries += IDLE_WAKE
            own.append(OwnFile(folder / "policies" / "agent-bridge.toml", _policy(setup), "lets it wait for mail"))
        return [Settings(settings, entries), *own]

    # Other programs keep files in this folder too, so the folder alone is no sign.
    return Target(
        "Gemini CLI", folder, files, program="gemini", signs=[settings], idle_wake_question=QUESTION, probe=_probe
    )


def _probe(program: str) -> list[Finding]:
    # It starts no server in a folder that is not trusted. This one is ours and has no settings of its own.
    servers = ask(program, "mcp", "list", env={"GEMINI_CLI_TRUST_WORKSPACE": "true"})
    return [listing(servers, "gemini mcp list", rf"^\S+ {SERVER}: ", rf"^\S+ {SERVER}: .* - Connected")]


def _policy(setup: Setup) -> bytes:
    prefix = hooks.waiter(replace(setup, home=None))
    rule = {"toolName": "run_shell_command", "commandPrefix": prefix, "decision": "allow", "priority": 200}
    return tomlkit.dumps({"rule": [rule]}).encode()
