from collections.abc import Mapping
from pathlib import Path

FOLDER_VARIABLE = "XDG_DATA_HOME"


def data_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get(FOLDER_VARIABLE) or "~/.local/share", "opencode").expanduser()
