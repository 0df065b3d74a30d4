"""Becoming the daemon. The losers of a race to start import next to nothing before they leave."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path

from agent_bridge.daemon.connections import sdk
from agent_bridge.model.errors import BridgeError
from agent_bridge.system import search_path
from agent_bridge.wire import dial, liveness
from agent_bridge.wire.home import NoDaemon, check_owner
from agent_bridge.wire.home import home as find_home

SUCCESSION_TIMEOUT = 30
BROKEN = "--broken="  # names a newer release that cannot serve


def main(args: list[str]) -> None:
    """`--detach` leaves the starter; `--succeed` waits for the running daemon's lock; `--stay` never idles out."""
    os.umask(0o077)
    home = Path(find_home())
    if "--detach" in args:
        dial.detach()
    try:
        _serve(home, args)
    except (BridgeError, NoDaemon) as error:
        complaint = str(error)
    except OSError as error:
        complaint = f"agent-bridge cannot use {error.filename or home}: {error.strerror}. Check space and permissions."
    else:
        return
    # At once: a service that did start may have a thread that a normal exit would wait for, with the lock held.
    print(complaint, file=sys.stderr, flush=True)
    os._exit(1)


def _serve(home: Path, args: list[str]) -> None:
    from filelock import FileLock, Timeout

    check_owner(str(home))
    home.mkdir(parents=True, exist_ok=True)
    if home.stat().st_mode & 0o077:
        home.chmod(0o700)
    succeeding, detached = "--succeed" in args, "--detach" in args
    if succeeding:
        with suppress(OSError):  # release 0.1.0 leaves no such note itself
            (home / liveness.UPGRADE_NOTE).touch()
        # Load first, so that the running daemon leaves only for one that works, and the gap is short.
        sdk.load()
        for module in ("agent_bridge.daemon.lifecycle", "agent_bridge.daemon.connections.stdio"):
            import_module(module)
        dial.ready()
        with suppress(OSError):
            (home / liveness.UPGRADE_NOTE).unlink()
    lock = FileLock(home / "daemon.lock", mode=0o600)
    try:
        lock.acquire(timeout=SUCCESSION_TIMEOUT if succeeding else 0, poll_interval=0.01)
    except Timeout:
        return dial.ready() if detached else print("A daemon is running already.")
    from agent_bridge.daemon.releases import THIS, last_to_serve

    kept, last = {"--stay"} & set(args), last_to_serve(home)
    broken = next((arg.removeprefix(BROKEN) for arg in args if arg.startswith(BROKEN)), "")
    if last and last.newer_than(THIS) and last.version != broken:
        lock.release()
        if dial.launch(last.daemon_command("--detach", *kept)):
            return _serve(home, [*args, BROKEN + last.version])
        return dial.ready()
    from agent_bridge.daemon.lifecycle import run

    # At login the PATH is the system's bare one, whose Node may be too old for the user's clients.
    os.environ["PATH"] = search_path.completed(os.environ.get("PATH", os.defpath), str(home), first=bool(kept))
    try:
        run(home, bool(kept), broken, started=dial.ready if detached and not succeeding else lambda: None)
    except Exception:
        if succeeding and last:  # it left for us, so bring it back
            lock.release()
            dial.launch(last.daemon_command("--detach", BROKEN + THIS.version, *kept))
            os._exit(1)
        raise
    lock.release()
    os._exit(0)  # a thread may be blocked on a client's process
