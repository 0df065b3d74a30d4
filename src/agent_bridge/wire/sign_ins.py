"""The files from which browsers are signed in to the board: one secret, and one empty file for each unused link.

While no daemon holds the port, another user can hold it and see what a browser sends. So a daemon that starts ends all
sign-ins and links, unless it takes over in an upgrade.
"""

import re
import secrets
import shutil
from contextlib import suppress
from pathlib import Path

FOLDER = "sign-ins"


def begin(home: Path, upgrading: bool) -> None:
    """Prepare the folder for a daemon that is starting."""
    folder = home / FOLDER
    if upgrading and folder.exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):  # on a full disk the daemon still serves everyone but browsers
        folder.mkdir(0o700, exist_ok=True)
        # Release 0.1.0 made its sign-ins from the token, and its open tabs stay signed in through the upgrade.
        (folder / "secret").write_bytes((home / "token").read_bytes() if upgrading else secrets.token_hex().encode())


def secret(home: Path) -> str:
    """Return what a browser's cookie and key are made from. An empty secret signs nobody in."""
    with suppress(OSError):
        return (home / FOLDER / "secret").read_text("ascii").strip()
    return ""


def new_link(home: Path) -> str:
    """Return the code for a link that signs one browser in."""
    code = secrets.token_hex(24)
    (home / FOLDER / code).touch(0o600)
    return code


def use_link(home: Path, code: str) -> bool:
    """Say whether the code is that of an unused link, which it then no longer is."""
    if not re.fullmatch("[0-9a-f]{48}", code):
        return False
    try:
        (home / FOLDER / code).unlink()
    except OSError:
        return False
    return True
