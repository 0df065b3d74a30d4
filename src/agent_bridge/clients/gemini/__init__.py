from collections.abc import Mapping
from pathlib import Path

FOLDER_VARIABLE = "GEMINI_CLI_HOME"


def data_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get(FOLDER_VARIABLE) or "~", ".gemini").expanduser()
