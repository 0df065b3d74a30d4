"""Which release should serve, when several are installed. The newest that has run does, until a `stop`."""

import os
from pathlib import Path

import msgspec
from packaging.version import InvalidVersion, Version

from agent_bridge.version import VERSION
from agent_bridge.wire.home import launch_command


class Release(msgspec.Struct, frozen=True):
    version: str
    python: str
    root: str

    def newer_than(self, other: "Release") -> bool:
        try:
            return Version(self.version) > Version(other.version)
        except InvalidVersion:  # no release of ours has such a version, so it takes over from none
            return False

    def daemon_command(self, *args: str) -> list[str]:
        _, *flags, _ = launch_command(bare=False)
        return [self.python, *flags, self.root, "daemon", *args]


THIS = Release(VERSION, launch_command()[0], launch_command()[-1])


def files_stamp() -> tuple[int, int] | None:
    """Return a value that changes when an installer replaces our files, even with those of the same version."""
    try:
        found = os.stat(f"{THIS.root}/agent_bridge/version.py")
    except OSError:
        return None
    return found.st_ino, found.st_mtime_ns


def last_to_serve(home: Path) -> Release | None:
    """If it is still installed."""
    try:
        last = msgspec.json.decode((home / "release.json").read_bytes(), type=Release)
        still_there = f'"{last.version}"' in Path(last.root, "agent_bridge", "version.py").read_text("utf-8")
    except (OSError, ValueError, msgspec.MsgspecError):
        return None
    return last if still_there and Path(last.python).exists() else None
