"""What Gemini CLI needs installed."""

from dataclasses import replace
from pathlib import Path

import tomlkit

from agent_bridge.clients.gemini import hooks
from agent_bridge.clients.target import (
    SERVER,
    Entry,
    File,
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
        if not setup.idle_wake:
            return [Settings(settings, entries)]
        policy = OwnFile(folder / "policies" / "agent-bridge.toml", _policy(setup), "lets the model wait for mail")
        return [Settings(settings, [*entries, *IDLE_WAKE]), policy]

    # Other programs keep files in this folder too, so the folder alone is no sign.
    return Target("Gemini CLI", folder, files, program="gemini", signs=[settings], idle_wake_question=QUESTION)


def _policy(setup: Setup) -> bytes:
    prefix = hooks.waiter(replace(setup, home=None))
    rule = {"toolName": "run_shell_command", "commandPrefix": prefix, "decision": "allow", "priority": 200}
    return tomlkit.dumps({"rule": [rule]}).encode()
