"""Claude Code's hooks."""

from agent_bridge.clients import SERVER
from agent_bridge.clients.target import HOOK_SECONDS, HookTable, Setup, group, tool_hook

EDITING_TOOLS = "Edit|MultiEdit|Write|NotebookEdit"
# A field that the payload lacks becomes an empty string, so this is whichever of the two the tool has.
EDITED_PATH = "${tool_input.file_path}${tool_input.notebook_path}"


def table(setup: Setup) -> HookTable:
    # With `args` no shell is involved, so nothing needs quoting on any system.
    program, *args = setup.command("hook", "claude-code")
    command = {"type": "command", "command": program, "args": args, "timeout": HOOK_SECONDS}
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
