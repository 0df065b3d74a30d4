"""What the installer remembers of one client: the user's choices, and how to get each file back as it was."""

import hashlib
from pathlib import Path

import msgspec

from agent_bridge.clients.target import Target
from agent_bridge.wire.home import home


class Written(msgspec.Struct):
    digest: str
    """Of the file as we left it. While that matches, nobody else has changed it."""
    original: bytes | None
    """The file without our entries, or None if there would be no file."""


class Record(msgspec.Struct):
    installed: bool = False
    dialect: str | None = None
    idle_wake: bool | None = None
    files: dict[str, Written] = {}
    made_folders: list[str] = []


def digest(content: bytes | None) -> str:
    return hashlib.sha256(content or b"").hexdigest()


def record_path(name: str, target: Target) -> Path:
    """One for each of a client's folders, since people keep several, such as work and private."""
    return Path(home(), "installed", f"{name}-{digest(bytes(target.folder))[:8]}.json")


def load_record(name: str, target: Target) -> Record:
    try:
        return msgspec.json.decode(record_path(name, target).read_bytes(), type=Record)
    except (FileNotFoundError, msgspec.DecodeError):
        return Record()  # Our entries can be found and taken out without it.
