"""The PATH of the terminal in which the bridge was installed.

launchd, systemd and apps in the Dock give their programs a bare PATH, on which no client can be found. Only the
installer writes this file, because a PATH that came with an agent's call would let that agent choose what we run.
"""

import os
from contextlib import suppress

FILE = "path"  # handled without pathlib, which a job's runner has not loaded when it starts its client


def remember(home: str) -> None:
    folders = [folder for folder in os.environ.get("PATH", "").split(os.pathsep) if os.path.isabs(folder)]
    with suppress(OSError):  # the daemon reports a folder that cannot be written
        os.makedirs(home, mode=0o700, exist_ok=True)
        with open(os.path.join(home, FILE), "wb") as file:
            file.write(os.fsencode(os.pathsep.join(folders)))


def completed(path: str, home: str, first: bool = False) -> str:
    """Return that PATH with the remembered folders after its own, or before them if `first` is set."""
    try:
        with open(os.path.join(home, FILE), "rb") as file:
            remembered = os.fsdecode(file.read()).strip("\0\r\n")
    except OSError:
        return path
    both = os.pathsep.join([remembered, path] if first else [path, remembered])
    return os.pathsep.join(dict.fromkeys(filter(None, both.split(os.pathsep))))
