"""Going back to a backup, which happens while no daemon runs."""

from collections.abc import Callable
from pathlib import Path

from filelock import FileLock, Timeout

from agent_bridge.core.history import INDEX_FILE
from agent_bridge.model.errors import Unavailable
from agent_bridge.store import restoring
from agent_bridge.system.databases import remove_database

TRIES = 10


def restore(backup: Path, home: Path, stop_daemon: Callable[[], object]) -> Path | None:
    """Replaces the store. Says where the one that it replaced is kept, if there was one."""
    home.mkdir(0o700, parents=True, exist_ok=True)
    with restoring.checked_copy(backup, home) as copy:
        # An open session may start another daemon as soon as this one has stopped.
        for _ in range(TRIES):
            stop_daemon()
            try:
                with FileLock(home / "daemon.lock", mode=0o600).acquire(timeout=1, poll_interval=0.005):
                    remove_database(home / INDEX_FILE)
                    return restoring.replace_store(copy, home)
            except Timeout:
                continue
    raise Unavailable("The daemon keeps starting again, so nothing was restored.", "Close your sessions and try again.")
