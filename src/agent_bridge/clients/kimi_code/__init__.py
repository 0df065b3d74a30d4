from collections.abc import Mapping
from pathlib import Path

FOLDER_VARIABLE = "KIMI_CODE_HOME"
SESSION_VARIABLE = "KIMI_CODE_SESSION_ID"
MAIN_AGENT = "main"
WIRE = "wire.jsonl"


def data_folder(env: Mapping[str, str]) -> Path:
    return Path(env.get(FOLDER_VARIABLE) or "~/.kimi-code").expanduser()


def find_transcript(folder: Path, session: str) -> Path | None:
    """Return the main agent's transcript. Sessions are filed by workspace, under names that cannot be worked out."""
    for workspace in (folder / "sessions").glob("*"):
        if (workspace / session).is_dir():
            return workspace / session / "agents" / MAIN_AGENT / WIRE
    return None
