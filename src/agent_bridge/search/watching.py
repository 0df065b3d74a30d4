"""Finds out which transcripts have changed, without looking at each of them before every question.

Linux queues an event before a write returns, so the answer is as fresh as a look at every file would be. On other
systems, on network drives, and whenever a watch cannot be set, every file is looked at.
"""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from agent_bridge.clients import records
from agent_bridge.model.transcript import Reader, Stamp

if sys.platform == "linux":
    from inotify_simple import INotify, flags

    WRITTEN = flags.MODIFY | flags.ATTRIB
    WATCHED = WRITTEN | flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO | flags.DELETE_SELF
else:  # no watch is set there
    INotify: Any = None
    WRITTEN = WATCHED = 0

# Another machine can write to these without an event here.
REMOTE_SYSTEMS = ("nfs", "cifs", "smb", "9p", "fuse", "virtiofs", "ceph", "lustre", "afs", "vboxsf", "drvfs", "gpfs")


class Watch:
    """Keeps watch on all that one client's reader looked at when it last listed its transcripts."""

    def __init__(self) -> None:
        self._events: Any = None
        self._folders: dict[int, set[str]] = {}
        self._watched: set[str] = set()
        self._polled: dict[tuple[str, bool], object] = {}
        self._remote = _remote_devices()
        self._complete = sys.platform == "linux"

    def folder(self, path: str) -> None:
        identity = _state(path, is_folder=True)
        # No event tells of a folder that does not exist yet, or of a change above the highest watched one.
        if identity is None or os.path.dirname(path) not in self._watched:
            self._polled[path, True] = identity
        if identity is None or not self._complete:
            return
        try:
            self._complete = identity[0] not in self._remote
            self._events = self._events or INotify(nonblocking=True)
            self._folders.setdefault(self._events.add_watch(path, WATCHED), set()).add(path)
            self._watched.add(path)
        except OSError:
            self._complete = False

    def file(self, path: str) -> None:
        state = _state(path, is_folder=False)
        # A database's commit shows only some time after the write, so a fresh file counts as changed once more.
        is_fresh = state and time.time_ns() - state[0] < records.SETTLED_NS
        self._polled[path, False] = "unsettled" if is_fresh else state

    def restart(self) -> None:
        """Forgets what was looked at, before the reader lists everything again."""
        self._folders.clear()
        self._watched.clear()
        self._polled.clear()
        self._complete = sys.platform == "linux"

    def written(self) -> set[str] | None:
        """Gives the files that have been written to, or None if the transcripts have to be listed again."""
        paths: set[str] = set()
        sure = self._complete
        for event in self._events.read(timeout=0) if self._events else ():
            if event.mask & ~WRITTEN:
                sure = False
            else:
                paths.update([os.path.join(folder, event.name) for folder in self._folders.get(event.wd, ())])
        return paths if sure and self._polled_are_unchanged() else None

    def _polled_are_unchanged(self) -> bool:
        for (path, is_folder), state in self._polled.items():
            # Most are the folders of clients that are not installed, and `access` says so quicker than `stat`.
            if (state is not None or os.access(path, os.F_OK)) and _state(path, is_folder) != state:
                return False
        return True

    def close(self) -> None:
        if self._events:
            self._events.close()


class Transcripts:
    """The transcripts of one client, with the stamp that each had when it was last seen."""

    def __init__(self, reader: Reader, stamps: dict[str, Stamp | None]) -> None:
        self.stamps = stamps
        self.watch = Watch()
        self._reader = reader
        self._folders: list[str] | None = None  # those that are being watched

    def changes(self, folders: list[str], part: str = "") -> Iterator[tuple[str, Stamp | None]]:
        """Yields each transcript that has changed with its new stamp, or with None if it is gone.

        With `part`, it may leave out the transcripts that do not have that in their address.
        """
        written = self.watch.written()
        if written is not None and folders == self._folders:
            found = {path: _restamped(path, old) for path in written if (old := self.stamps.get(path))}
        else:
            self._folders = None if part else list(folders)
            self.watch.restart()
            found = dict.fromkeys([address for address in self.stamps if part in address])
            found.update(self._list(folders, part))
        for address, stamp in found.items():
            if stamp is None:
                del self.stamps[address]
                yield address, None
            elif stamp != self.stamps.get(address):
                self.stamps[address] = stamp
                yield address, stamp

    def _list(self, folders: list[str], part: str) -> dict[str, Stamp]:
        with records.observed(None if part else self.watch):
            accounts = [self._reader.find(folder, part) for folder in folders]
        if sum(map(bool, accounts)) < 2:
            return max(accounts, key=len, default={})
        # Accounts often share their transcripts through a link.
        real: dict[str, str] = {}
        distinct: dict[tuple[str, str], tuple[str, Stamp]] = {}
        for stamps in accounts:
            for address, stamp in stamps.items():
                folder, name = os.path.split(address)
                if folder not in real:
                    real[folder] = os.path.realpath(folder)
                distinct.setdefault((real[folder], name), (address, stamp))
        return dict(distinct.values())


def _restamped(path: str, old: Stamp) -> Stamp | None:
    new = records.stamp(path)
    return new and replace(new, extra=old.extra)


def _state(path: str, is_folder: bool) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if is_folder else (status.st_mtime_ns, status.st_size)


def _remote_devices() -> set[int]:
    devices: set[int] = set()
    if sys.platform == "linux":
        with suppress(OSError):
            for line in Path("/proc/self/mountinfo").read_text(errors="replace").splitlines():
                if line.partition(" - ")[2].startswith(REMOTE_SYSTEMS):
                    major, minor = line.split()[2].split(":")
                    devices.add(os.makedev(int(major), int(minor)))
    return devices
