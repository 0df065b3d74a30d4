"""Puts a backup in the store's place. No daemon may be running meanwhile, and nothing is deleted."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

import apsw

from agent_bridge.model.errors import BadInput, Unavailable
from agent_bridge.store import records
from agent_bridge.store.database import APPLICATION_ID, MIGRATIONS

ASIDE = "before-restore-"  # starts the name of a folder that holds a replaced store


@contextmanager
def checked_copy(backup: Path, home: Path) -> Iterator[Path]:
    """Copies a backup into the bridge's folder, once it has proved to be a whole store that this release can open."""
    hint = "Name a file that `agent-bridge backup` wrote. Nothing has been changed."
    with tempfile.TemporaryDirectory(prefix="restoring-", dir=home) as folder:
        copy = Path(folder, "bridge.db")
        try:
            with closing(apsw.Connection(str(backup), apsw.SQLITE_OPEN_READONLY)) as source:
                if source.pragma("application_id") != APPLICATION_ID:
                    raise BadInput(f"{backup} is not a store of agent-bridge.", hint)
                if source.pragma("user_version") > len(MIGRATIONS):
                    raise BadInput(f"{backup} is from a newer agent-bridge.", "Upgrade this one first.")
                if (verdict := source.pragma("integrity_check", 1)) != "ok":
                    raise apsw.CorruptError(verdict)
                source.execute("VACUUM INTO ?", (str(copy),))
            copy.chmod(0o600)
            records.forget_epoch(copy)
        except (apsw.FullError, apsw.IOError) as error:
            raise Unavailable(f"{backup} cannot be copied ({error}).", "Check the free space.") from error
        except apsw.Error as error:
            raise BadInput(f"{backup} cannot be read as a store ({error}).", hint) from error
        with copy.open("r+b") as file:
            os.fsync(file.fileno())
        yield copy


def replace_store(copy: Path, home: Path) -> Path | None:
    """Moves the present store aside, with its log, and the copy into its place. Says where the present one went."""
    aside = None
    if present := sorted(home.glob("bridge.db*")):
        folder = Path(tempfile.mkdtemp(prefix=f"{ASIDE}{datetime.now():%Y%m%d-%H%M%S}-", dir=home))
        for path in present:
            path.rename(folder / path.name)
        aside = folder / "bridge.db"
    copy.rename(home / "bridge.db")
    return aside


def replaced_stores(home: Path) -> list[Path]:
    """Lists the folders in which earlier restores have kept the stores that they replaced."""
    return sorted(home.glob(f"{ASIDE}*"))
