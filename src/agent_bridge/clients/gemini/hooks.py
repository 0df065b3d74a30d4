"""Gemini CLI's hooks."""

from agent_bridge.clients.gemini import SUBAGENT_TOOL
from agent_bridge.clients.shell import shell_line
from agent_bridge.clients.target import HOOK_SECONDS, HookTable, Setup, group
from agent_bridge.clients.waiter import OPTION

EVENTS = ("SessionStart", "SessionEnd", "BeforeAgent", "AfterTool", "AfterAgent", "Notification")


def table(setup: Setup) -> HookTable:
    line = shell_line(setup.command("hook", "gemini"), setup.platform)
    handler = {"type": "command", "name": "agent-bridge", "command": line, "timeout": HOOK_SECONDS * 1000}
    return {event: [group(handler)] for event in EVENTS} | {"BeforeTool": [group(handler, SUBAGENT_TOOL)]}


def waiter(setup: Setup) -> str:
    """The background command whose exit wakes an idle session."""
    return shell_line(setup.command("hook", "gemini", *OPTION.split()), setup.platform)
