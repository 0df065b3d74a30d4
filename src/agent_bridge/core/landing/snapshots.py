"""Finding the checkouts whose work would not merge, uncommitted and new files included.

A snapshot is a commit of a checkout as it is now. Snapshots are written to a folder of our own, which borrows the
repository's objects, so the repository and each checkout's index stay exactly as they are.
"""

import itertools
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent_bridge.core.landing import checkouts, merging
from agent_bridge.core.landing.checkouts import Checkout
from agent_bridge.system import git, repos

SCRATCH_PREFIX = "landing-"  # the folders in which landings are checked
LARGEST_FILE = 32 << 20  # a larger one is data, and would be copied at the end of every turn
MOST_SNAPSHOTS = 500  # then the folder is emptied, so that it cannot grow without end


@dataclass(frozen=True, slots=True)
class Clash:
    first: Checkout
    second: Checkout
    files: list[str]
    # One side has only taken these files from the main checkout's branch, so the quarrel is with that branch.
    inherited: bool = False


class Scanner:
    """Compares the checkouts of one project, and repeats only the work that a change has outdated."""

    def __init__(self, project: str, folder: Path) -> None:
        self.project, self.folder = project, folder
        self._env: dict[str, str] = {}
        self._made = 0
        self._snapshots: dict[str, tuple[object, str]] = {}  # by root: what the checkout looked like, and its snapshot
        self._conflicts: dict[tuple[str, str], list[str]] = {}  # by pair of snapshots

    def scan(self) -> list[Clash]:
        found = [each for each in checkouts.listed(self.project) if not _is_scratch(each)]
        if len(found) < 2:
            return []
        if not self._env or self._made > MOST_SNAPSHOTS or not self.folder.is_dir():
            self._start_afresh()
        with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            snapshot = dict(zip(found, pool.map(self._snapshot, found), strict=True))
            pairs = {(a, b): (snapshot[a], snapshot[b]) for a, b in itertools.combinations(found, 2)}
            wanted = list(set(pairs.values()))
            self._conflicts = dict(zip(wanted, pool.map(self._compare, wanted), strict=True))
        files = {pair: self._conflicts[commits] for pair, commits in pairs.items()}
        main = found[0]

        def only_inherits(side: Checkout, other: Checkout, paths: list[str]) -> bool:
            if main in (side, other) or not set(paths) <= set(files[main, other]):
                return False
            since_main = f"{main.head}...{snapshot[side]}"
            own = git.attempt(self.project, "diff", "--name-only", "--no-renames", "-z", since_main, env=self._env)
            return set(paths).isdisjoint(own.stdout.decode(errors="replace").split("\0"))

        return [
            Clash(a, b, paths, only_inherits(a, b, paths) or only_inherits(b, a, paths))
            for (a, b), paths in files.items()
            if paths
        ]

    def _start_afresh(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)
        (self.folder / "info").mkdir(parents=True, exist_ok=True)
        borrowed = os.path.join(repos.locate(self.project).common_dir or self.project, "objects")
        (self.folder / "info" / "alternates").write_bytes(os.fsencode(borrowed))
        self._env = {"GIT_OBJECT_DIRECTORY": str(self.folder), **git.author(self.project)}
        self._made, self._snapshots, self._conflicts = 0, {}, {}

    def _snapshot(self, checkout: Checkout) -> str:
        """Return the checkout's snapshot. Its last commit stands in while its files cannot be taken at their word."""
        if checkout.unfinished():
            return checkout.head
        try:
            # A path that ends in a slash is another repository.
            stamps = {
                path: _stamp(os.path.join(checkout.root, path))
                for path in checkouts.uncommitted(checkout.root)
                if not path.endswith("/")
            }
            paths = [path for path, (size, *_) in stamps.items() if size <= LARGEST_FILE]
            if not paths:
                return checkout.head
            looks = checkout.head, stamps
            if self._snapshots.get(checkout.root, (None,))[0] != looks:
                self._snapshots[checkout.root] = looks, self._commit(checkout, paths)
        except (git.GitFailed, OSError):  # as when the worktree is being removed
            return checkout.head
        return self._snapshots[checkout.root][1]

    def _commit(self, checkout: Checkout, paths: list[str]) -> str:
        index = self.folder / f"index-{os.path.basename(checkout.git_dir)}"
        env = self._env | {"GIT_INDEX_FILE": str(index)}
        listing = b"\0".join(map(os.fsencode, paths))
        shutil.copy2(os.path.join(checkout.git_dir, "index"), index)
        try:
            update = ("update-index", "--add", "--remove", "--replace", "-z", "--stdin")
            git.run(checkout.root, "-c", "core.splitIndex=false", *update, stdin=listing, env=env)
            tree = git.run(checkout.root, "-c", "core.splitIndex=false", "write-tree", env=env).strip()
        finally:
            index.unlink()
        self._made += 1
        return merging.commit(checkout.root, tree, [checkout.head], "Snapshot", self._env)

    def _compare(self, pair: tuple[str, str]) -> list[str]:
        if pair in self._conflicts:
            return self._conflicts[pair]
        if pair[0] == pair[1]:
            return []
        try:
            return merging.merge(self.project, *pair, self._env).conflicts
        except git.GitFailed as error:
            if "unrelated histories" in str(error):  # such as a branch of web pages, which nobody will merge
                return []
            raise


def _is_scratch(checkout: Checkout) -> bool:
    return not checkout.branch and os.path.basename(checkout.root).startswith(SCRATCH_PREFIX)


def _stamp(path: str) -> tuple[int, ...]:
    """Return the file's size, and what else changes when it is written."""
    with suppress(OSError):
        stat = os.lstat(path)
        return stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino
    return (0,)
