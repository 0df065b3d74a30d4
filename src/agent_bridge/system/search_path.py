"""The PATH of the terminal in which the bridge was installed.

launchd, systemd and apps in the Dock give their programs a bare PATH, on which no client can be found. Only the
installer writes this file, because a PATH that came with an agent's call would let that agent choose what we run.
"""

import os
from contextlib import suppress
from pathlib import Path

FILE = "path"


def remember(home: str) -> None:
    folders = [folder for folder in os.environ.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)]
    with suppress(OSError):  # the daemon reports a folder that cannot be written
        Path(home).mkdir(mode=0o700, parents=True, exist_ok=True)
        Path(home, FILE).write_bytes(os.fsencode(os.pathsep.join(folders)))


def completed(path: str, home: str, first: bool = False) -> str:
    """Return that PATH with the remembered folders after its own, or before them if `first` is set."""
    try:
        remembered = os.fsdecode(Path(home, FILE).read_bytes()).strip("\0\r\n")
    except OSError:
        return path
    both = os.pathsep.join([remembered, path] if first else [path, remembered])
    return os.pathsep.join(dict.fromkeys(filter(None, both.split(os.pathsep))))
