"""What Kimi Code needs installed: our server, and in config.toml its hooks and two rules that spare approvals."""

import os
import re

from agent_bridge.clients import SERVER
from agent_bridge.clients.kimi_code import data_folder, settings
from agent_bridge.clients.probe import ask
from agent_bridge.clients.shell import cmd_line, posix_line
from agent_bridge.clients.skill import skill_in
from agent_bridge.clients.target import HOOK_SECONDS, REASON, File, Finding, Json, Rows, Settings, Setup, Table, Target
from agent_bridge.clients.waiter import OPTION

EVENTS = (
    *("SessionStart", "SessionEnd", "UserPromptSubmit", "TurnStarted", "PostToolUse", "PostCompact"),
    *("PermissionRequest", "PermissionResult", "Stop", "StopFailure", "Interrupt"),
)
CALL_MILLISECONDS = 600_000


def target() -> Target:
    folder = data_folder(os.environ).absolute()

    def files(setup: Setup) -> list[File]:
        line = cmd_line if setup.platform == "win32" else posix_line
        command = line(setup.command("hook", "kimi-code"))
        hooks: list[Json] = [{"event": event, "command": command, "timeout": HOOK_SECONDS} for event in EVENTS]
        matcher = f"^(mcp__{SERVER}__.*|AskUserQuestion)$"
        hooks.append({"event": "PreToolUse", "matcher": matcher, "command": command, "timeout": HOOK_SECONDS})
        patterns = f"mcp__{SERVER}__*", f"Bash({_literal(f'{command} {OPTION}')})"
        rules = [{"decision": "allow", "pattern": pattern, "reason": REASON} for pattern in patterns]
        server = Table(("mcpServers", SERVER), setup.server(toolTimeoutMs=CALL_MILLISECONDS))
        return [
            Settings(folder / "mcp.json", [server]),
            Settings(folder / settings.FILE, [Rows(("hooks",), hooks), Rows(("permission", "rules"), rules)]),
            *skill_in(folder, setup),
        ]

    return Target("Kimi Code", folder, files, program="kimi", probe=_probe)


def _literal(command: str) -> str:
    """Return a pattern that matches this command and no other."""
    return re.sub(r'[\\*?[\]{}()!+@|"]', r"\\\g<0>", command)


def _probe(program: str) -> list[Finding]:
    """It has no command that lists its servers, but it has one that checks its settings."""
    if re.search(r"^OK +config\.toml", ask(program, "doctor"), re.MULTILINE):
        return [Finding("hooks", "`kimi doctor` accepts config.toml.")]
    return [Finding("hooks", "`kimi doctor` does not accept config.toml.", "Run `kimi doctor` for the cause.")]
