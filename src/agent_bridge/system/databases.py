"""SQLite's files, for the databases that can be built again."""

from pathlib import Path


def remove_database(path: Path) -> None:
    """Remove a database. Its log goes first, since it would otherwise be played into the next one."""
    for ending in ("-wal", "-shm", ""):
        Path(f"{path}{ending}").unlink(missing_ok=True)
