from collections.abc import Mapping
from pathlib import Path

FOLDER_VARIABLE = "COPILOT_HOME"
SESSION_VARIABLE = "COPILOT_AGENT_SESSION_ID"
SESSIONS = "session-state"
EVENTS = "events.jsonl"
EDITING_TOOLS = ("create", "edit", "apply_patch", "str_replace_editor")


def data_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get(FOLDER_VARIABLE) or "~/.copilot").expanduser()
