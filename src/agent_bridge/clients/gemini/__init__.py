from collections.abc import Mapping
from pathlib import Path

FOLDER_VARIABLE = "GEMINI_CLI_HOME"
POLICY = "policies/agent-bridge.toml"
SUBAGENT_TOOL = "invoke_agent"


def data_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get(FOLDER_VARIABLE) or "~", ".gemini").expanduser()
