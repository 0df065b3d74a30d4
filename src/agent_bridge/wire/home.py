"""Where the bridge keeps its files, and the command that starts a part of it.

The shim and hooks import this, so it uses built-in modules only: `os` alone would add a tenth to their start-up.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:  # the stubs of `nt` leave out most of what it has
    import os as system
elif sys.platform == "win32":
    import nt as system
else:
    import posix as system

__all__ = ["NoDaemon", "check_owner", "getenv", "home", "lasting_command", "launch_command", "system"]

HOME_VARIABLE = "AGENT_BRIDGE_HOME"
PACKAGE_ROOT = __file__[: -len("/agent_bridge/wire/home.py")]

# Python exits 2 when a script is missing, which clients read as "deny" or "wake". A failed import exits 1.
# It has no quote, dollar or backslash, so every shell passes it on unchanged inside double quotes.
BOOT = "import sys;sys.path[:0]=[sys.argv.pop(1)];from agent_bridge.entry import main;main()"
# The same, for a folder that is named after the version of Python.
BOOT_ANY_PYTHON = BOOT.replace("pop(1)", "pop(1)%sys.version_info[:2]")


class NoDaemon(Exception):
    """None answers and none can be started. The text says why."""


def getenv(name: str) -> str:
    """The variable's value, or an empty string."""
    if sys.platform == "win32":
        import os

        return os.environ.get(name, "")
    else:  # noqa: RET505 (mypy skips the other system's code only in a branch)
        from posix import environ

        return environ.get(name.encode(), b"").decode(errors="surrogateescape")


def home() -> str:
    chosen = getenv(HOME_VARIABLE) or (getenv("HOME") + "/.agent-bridge" if sys.platform != "win32" else "")
    if chosen.startswith("/") and chosen != "/.agent-bridge":
        return chosen
    from os import path

    return path.abspath(path.expanduser(getenv(HOME_VARIABLE) or "~/.agent-bridge"))


def check_owner(home: str) -> None:
    """Keep root, as under `sudo`, out of a user's folder, where it would leave files that the user cannot open."""
    if sys.platform == "win32" or system.geteuid():
        return
    path = home
    while path:
        try:
            owner = system.stat(path).st_uid
        except OSError:  # it is yet to be made, and whoever owns the folder above is meant to have it
            path = path.rpartition("/")[0]
            continue
        if owner:
            raise NoDaemon(
                f"{path} belongs to user {owner}, and files that root made there would break that user's bridge. "
                f"Run this as that user, without sudo, or set {HOME_VARIABLE} to a folder of root's."
            )
        return


def launch_command(*args: str, bare: bool = True) -> list[str]:
    """The argv that runs `agent-bridge ARGS` from this installation.

    `bare` leaves out site-packages, which only `mcp` and `hook` can do without.
    """
    return [sys.executable, "-I", *(["-S"] if bare else []), "-c", BOOT, PACKAGE_ROOT, *args]


def lasting_command(*args: str, bare: bool = True) -> list[str]:
    """Return the argv to write into settings. It still works after an upgrade has given us another Python."""
    python, *flags, _, root = launch_command(bare=bare)
    library = root.removesuffix(f"/python{sys.version_info.major}.{sys.version_info.minor}/site-packages")
    if library == root:
        return launch_command(*args, bare=bare)
    return [python, *flags, BOOT_ANY_PYTHON, library.replace("%", "%%") + "/python%d.%d/site-packages", *args]
