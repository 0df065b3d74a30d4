"""Becoming the daemon. The losers of a race to start import next to nothing before they leave."""

import os
import sys
from pathlib import Path

from agent_bridge.model.errors import BridgeError
from agent_bridge.wire import dial
from agent_bridge.wire.home import home as find_home

SUCCESSION_TIMEOUT = 30


def main(args: list[str]) -> None:
    """`--detach` leaves the starter; `--succeed` waits for the running daemon's lock; `--stay` never idles out."""
    os.umask(0o077)
    home = Path(find_home())
    if "--detach" in args:
        dial.detach()
    try:
        _serve(home, args)
    except BridgeError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"agent-bridge cannot use {error.filename or home}: {error.strerror}. Check space and permissions.")


def _serve(home: Path, args: list[str]) -> None:
    from filelock import FileLock, Timeout

    home.mkdir(parents=True, exist_ok=True)
    if home.stat().st_mode & 0o077:
        home.chmod(0o700)
    succeeding, detached = "--succeed" in args, "--detach" in args
    if succeeding:
        # Load first, so that the running daemon leaves only for one that works, and the gap is short.
        import agent_bridge.daemon.lifecycle
        import agent_bridge.daemon.stdio  # noqa: F401

        dial.ready()
    lock = FileLock(home / "daemon.lock", mode=0o600)
    try:
        lock.acquire(timeout=SUCCESSION_TIMEOUT if succeeding else 0, poll_interval=0.01)
    except Timeout:
        return dial.ready() if detached else print("A daemon is running already.")
    from agent_bridge.daemon import releases

    if newer := releases.newer_installed(home):
        lock.release()
        complaint = dial.launch(newer.daemon_command("--detach", *{"--stay"} & set(args)))
        return sys.exit(complaint) if complaint else dial.ready()
    from agent_bridge.daemon.lifecycle import run

    run(home, stay="--stay" in args, started=dial.ready if detached and not succeeding else lambda: None)
    lock.release()
    os._exit(0)  # a thread may be blocked on a client's process
