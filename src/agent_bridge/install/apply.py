"""Carries out a plan: a backup first, then each file replaced in one step, and all put back if one fails."""

import os
import stat
import tempfile
from contextlib import suppress
from datetime import datetime
from pathlib import Path

import msgspec

from agent_bridge.clients.target import OwnFile
from agent_bridge.install.plan import Change, Plan
from agent_bridge.install.record import record_path
from agent_bridge.model.errors import Refused
from agent_bridge.wire.home import home


def backups() -> Path:
    return Path(home(), "backups")


def apply(plan: Plan) -> None:
    record = record_path(plan.name, plan.target)
    made = plan.record.made_folders
    done: list[Change] = []
    path = Path(home())
    try:
        for change in plan.changes:
            path = backups() / plan.name / f"{datetime.now():%Y%m%d-%H%M%S-%f}-{change.file.path.name}"
            if change.before is not None:
                _write(path, change.before)
            path = change.file.path
            made += _write(path, change.after, change.file.mode if isinstance(change.file, OwnFile) else 0o600)
            done.append(change)
        path = record
        _write(record, msgspec.json.encode(plan.record) if plan.installs else None)
    except OSError as error:
        for change in done:
            _write(change.file.path, change.before)
        _remove_empty(made)
        raise Refused(
            f"{path} cannot be written: {error.strerror}.", hint="Put that right, then run this again."
        ) from error
    if not plan.installs:
        _remove_empty(made)


def _write(path: Path, content: bytes | None, mode: int = 0o600) -> list[str]:
    """Replace or delete the file that `path` leads to, keeping links, mode and owner. Returns the folders made."""
    path = Path(os.path.realpath(path))
    if content is None:
        path.unlink(missing_ok=True)
        return []
    made = [folder for folder in reversed(path.parents) if not folder.exists()]
    for folder in made:
        folder.mkdir(mode=0o700, exist_ok=True)
    old = path.stat() if path.exists() else None
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if old and hasattr(os, "chown"):
            with suppress(PermissionError):
                os.chown(temporary, old.st_uid, old.st_gid)
        os.chmod(temporary, stat.S_IMODE(old.st_mode) if old else mode)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    return [str(folder) for folder in made]


def _remove_empty(folders: list[str]) -> None:
    for folder in sorted(folders, reverse=True):
        with suppress(OSError):
            os.rmdir(folder)
