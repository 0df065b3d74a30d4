"""Claude Code's hooks."""

from agent_bridge.clients import SERVER
from agent_bridge.clients.shell import posix_line
from agent_bridge.clients.target import HOOK_SECONDS, HookTable, Json, Setup, group, tool_hook

EDITING_TOOLS = "Edit|MultiEdit|Write|NotebookEdit"
# A field that the payload lacks becomes an empty string, so this is whichever of the two the tool has.
EDITED_PATH = "${tool_input.file_path}${tool_input.notebook_path}"


def _command(setup: Setup) -> Json:
    program, *args = argv = setup.command("hook", "claude-code")
    if setup.platform == "win32":  # The shell there is Git's or PowerShell. With `args` none is involved.
        return {"type": "command", "command": program, "args": args, "timeout": HOOK_SECONDS}
    # Other programs load these hooks too. Grok drops `args`, and Python alone would run the payload as code.
    return {"type": "command", "command": f"exec {posix_line(argv)}", "timeout": HOOK_SECONDS}


def table(setup: Setup) -> HookTable:
    command = _command(setup)
    return {
        # These must work while our server is not running.
        "SessionStart": [group(command)],
        "SessionEnd": [group(command)],
        "CwdChanged": [group(command)],
        "StopFailure": [group(command)],
        "FileChanged": [group({**command, "asyncRewake": True})],
        "UserPromptSubmit": [
            group(tool_hook("UserPromptSubmit", "prompt", "permission_mode", "transcript_path", "cwd"))
        ],
        # A call does not say that a subagent makes it, and a subagent must not take its parent's mail.
        "PreToolUse": [group(tool_hook("PreToolUse", "agent_id", "tool_use_id"), f"mcp__{SERVER}__.*")],
        "PostToolBatch": [group(tool_hook("PostToolBatch", "agent_id"))],
        "PostToolUse": [group(tool_hook("PostToolUse", "agent_id", "cwd", file_path=EDITED_PATH), EDITING_TOOLS)],
        "PermissionRequest": [group(tool_hook("PermissionRequest", "agent_id", "tool_name"))],
        "Stop": [group(tool_hook("Stop", "last_assistant_message", "background_tasks"))],
    }
