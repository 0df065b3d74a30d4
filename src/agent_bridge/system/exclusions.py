"""What `search.exclude` means: the folders whose text stays inside them, however the user has spelled them."""

import difflib
import glob
import os
import re
import sys
import time
import unicodedata
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import PurePath

KEPT_SECONDS = 5
ALIKE = 0.8
WILDCARDS = re.compile(r"[*?[]")
# These systems' disks usually take names in any case, and `realpath` does not correct it.
IGNORES_CASE = sys.platform in ("darwin", "win32")


def expand(written: str) -> str:
    """Gives the absolute path or pattern that an entry stands for. A `ValueError` says why there is none."""
    path = os.path.expanduser(os.path.expandvars(written.strip()))
    if not path or "\0" in path:
        raise ValueError(f"{written!r} in search.exclude is no folder")
    if variable := re.match(r"\$\{?\w+\}?|%\w+%|~\w+", path):
        raise ValueError(f"{written!r} in search.exclude begins with {variable[0]}, which the bridge does not know")
    if path.startswith(("**/", "*/")):
        path = os.sep + "**" + path.lstrip("*")
    # The daemon has no current folder of the user's, so a relative path begins at home.
    path = os.path.join(os.path.expanduser("~"), path)
    return re.sub(r"(?:[/\\]\*\*?)+$", "", os.path.normpath(path)) or os.sep


class Exclusion:
    """One entry. It covers each folder that it names, and all below."""

    def __init__(self, written: str) -> None:
        self.written = written
        self.path = expand(written)
        names = PurePath(self.path).parts
        plain = next((at for at, name in enumerate(names) if WILDCARDS.search(name)), len(names))
        real = os.path.join(os.path.realpath(os.path.join(*names[:plain])), *names[plain:])
        # What a pattern matches today may be a link to somewhere else.
        matched = [] if "**" in self.path else glob.glob(self.path, include_hidden=True)
        self.folders = sorted({os.path.realpath(each) for each in [self.path, *matched] if os.path.isdir(each)})
        self._patterns = {_names(each) for each in (self.path, real, *self.folders)}

    def covers(self, folder: str) -> bool:
        return any(_begins_with(_names(folder), pattern) for pattern in self._patterns)

    def may_mean(self, folder: str) -> bool:
        """Whether this entry names no folder, and looks like an attempt to name that one."""
        if self.folders or not folder:
            return False
        written, actual = PurePath(self.path.casefold()), PurePath(folder.casefold())
        is_alike = difflib.SequenceMatcher(None, written.name, actual.name).ratio() >= ALIKE
        return written.name == actual.name or (written.parent == actual.parent and is_alike)


class Exclusions:
    def __init__(self, written: list[str]) -> None:
        self.entries = [Exclusion(each) for each in written]

    def cover(self, *folders: str) -> bool:
        return any(entry.covers(folder) for entry in self.entries for folder in folders if folder)

    def may_mean(self, folder: str) -> bool:
        return any(entry.may_mean(folder) for entry in self.entries)


def of(written: list[str]) -> Exclusions:
    """Gives the same object for a few seconds, since making one looks at the disk."""
    return _lately(tuple(written), int(time.monotonic() // KEPT_SECONDS))


@lru_cache(maxsize=1)
def _lately(written: tuple[str, ...], _period: int) -> Exclusions:
    return Exclusions(list(written))


@lru_cache(maxsize=4096)
def _names(path: str) -> tuple[str, ...]:
    path = unicodedata.normalize("NFC", path)
    return PurePath(path.casefold() if IGNORES_CASE else path).parts


def _begins_with(names: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    if not pattern:
        return True
    if pattern[0] == "**":
        return any(_begins_with(names[skipped:], pattern[1:]) for skipped in range(len(names) + 1))
    # A folder's own name may hold brackets.
    same = bool(names) and (names[0] == pattern[0] or fnmatchcase(names[0], pattern[0]))
    return same and _begins_with(names[1:], pattern[1:])
