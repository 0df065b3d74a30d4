from collections.abc import Mapping
from pathlib import Path

FOLDER_VARIABLE = "CLAUDE_CONFIG_DIR"


def data_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get(FOLDER_VARIABLE) or "~/.claude").expanduser()
