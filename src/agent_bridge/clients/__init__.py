"""The list of clients. All else that is known of one lives in its own folder, one module a part:

adapter (identity, hooks, wake), install, transcript and launch. A part is imported only where it is used.
"""

from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

CLIENTS = ("claude-code", "codex", "opencode", "gemini", "copilot", "kimi-code")
# What people call a client, where that is not our name for it.
NICKNAMES = {"claude": "claude-code", "kimi": "kimi-code", "gemini-cli": "gemini", "copilot-cli": "copilot"}
ADAPTER_ONLY = ("antigravity",)  # we read no transcripts of these, and start no jobs in them

# What clients know our MCP server by, and its tool for their hooks.
SERVER = "bridge"
HOOK_TOOL = "hook"
# Claude Desktop gives its servers to its Code tabs too, in place of any with the same name. All tabs would then
# share one process, which cannot tell them apart. So that server has another name, which Claude Code is denied.
DESKTOP_SERVER = "bridge-chat"


def package(client: str) -> ModuleType:
    """It has `data_folder(env)`, and the `FOLDER_VARIABLE` that moves that folder."""
    return import_module(f"{__name__}.{client.replace('-', '_')}")


def parts(part: str, of: tuple[str, ...] = CLIENTS + ADAPTER_ONLY) -> dict[str, ModuleType]:
    """That module of each client that has it, by client name."""
    modules = {client: f"{package(client).__name__}.{part}" for client in of}
    return {client: import_module(module) for client, module in modules.items() if find_spec(module)}


def account_variables(client: str, folder: str) -> dict[str, str]:
    """Gives the variable that makes the client use that data folder. The usual folder needs none."""
    found = package(client)
    if folder and found.data_folder({}) != Path(folder):
        for value in folder, str(Path(folder).parent):
            if found.data_folder({found.FOLDER_VARIABLE: value}) == Path(folder):
                return {found.FOLDER_VARIABLE: value}
    return {}
