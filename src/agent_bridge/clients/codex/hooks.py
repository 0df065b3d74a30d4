"""Codex's hooks. One that names a field which its event lacks fails, so each asks only for what is always there."""

from agent_bridge.clients.shell import shell_line
from agent_bridge.clients.target import HookTable, Setup, group, tool_hook

# The most that Codex gives these two events. It computes trust over the clamped value.
LAST_WORD_SECONDS = 3


def table(setup: Setup) -> HookTable:
    line = shell_line(setup.command("hook", "codex"), setup.platform)
    return {
        "SessionStart": [group(tool_hook("SessionStart", "source", "transcript_path", "cwd"))],
        "UserPromptSubmit": [group(tool_hook("UserPromptSubmit", "prompt", "transcript_path", "cwd"))],
        # A patch fires both: matchers cannot exclude, and other tools' input is large and of no use to us.
        "PostToolUse": [
            group(tool_hook("PostToolUse", "tool_name")),
            group(tool_hook("PostToolUse", "tool_name", "tool_input", "cwd"), "apply_patch"),
        ],
        "PermissionRequest": [group(tool_hook("PermissionRequest", "tool_name"))],
        "Stop": [group(tool_hook("Stop", "last_assistant_message"))],
        "Interrupt": [group(tool_hook("Interrupt", seconds=LAST_WORD_SECONDS))],
        "SessionEnd": [group({"type": "command", "command": line, "timeout": LAST_WORD_SECONDS})],
    }
