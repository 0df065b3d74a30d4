"""Making a new worktree as ready for work as the user's own checkout.

What this adds to a worktree is noted, because it is not the job's work: it is neither committed nor worth keeping.
"""

import os
import shutil
import subprocess
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from agent_bridge.runner import worktrees
from agent_bridge.system import git, processes, repos

INCLUDE = ".worktreeinclude"
RECORD = "agent-bridge-prepared"  # in the worktree's git folder, so it goes when the worktree does
CHECKOUT_VARIABLE = "AGENT_BRIDGE_CHECKOUT"
SETUP_TIME_LIMIT = 1800.0

Stamp = tuple[int, int] | None


class Supplied(Struct):
    """What preparation has put into a worktree."""

    finished: bool = False
    included: set[str] = set()  # copies of the user's ignored files
    stamps: dict[str, Stamp] = {}  # each path that it made or changed, as it left it
    at: int = 0  # when it ended, in nanoseconds on the file system's clock

    def untouched(self, root: str, path: str) -> bool:
        """Whether a path from `git status` is still as preparation left it."""
        if _printable(path) not in self.stamps:
            return False
        if not path.endswith("/"):
            return self.stamps[_printable(path)] == _stamp(root, path)
        inside = (Path(folder, name) for folder, _, names in os.walk(Path(root, path)) for name in names)
        return all(each.lstat().st_ctime_ns <= self.at for each in inside)


def supplied(root: str) -> Supplied:
    record = Path(repos.locate(root).git_dir, RECORD)
    with suppress(OSError, ValueError):
        found = msgspec.json.decode(record.read_bytes(), type=Supplied)
        found.at = record.stat().st_mtime_ns
        return found
    return Supplied()


def prepare(root: str, source: str, setup: str, hook: bool = False, stop: threading.Event | None = None) -> list[str]:
    """Prepare the worktree at `root` from the checkout `source`, once. Returns a sentence for each step that failed.

    `hook` also runs the repository's post-checkout hook, which is safe only where no agent has changed the files.
    Once `stop` is set no further step begins. The sentences quote programs' output, which is not yet masked.
    """
    if (record := supplied(root)).finished:
        return []
    source = repos.locate(source).root
    steps: dict[str, Callable[[], object]] = {
        f"Copying what {INCLUDE} names": lambda: record.included.update(_copy_included(root, source)),
        "Checking out the submodules": lambda: _check_out_submodules(root, source),
    }
    if setup:
        steps[f"The setup command `{setup}`"] = lambda: _run_setup(root, source, setup)
    if hook:  # last, since hooks often need what `setup` installs
        steps["The post-checkout hook"] = lambda: _run_hook(root)
    before, problems = worktrees.status(root, ignored=True), []
    for name, step in steps.items():
        try:
            if not (stop and stop.is_set()):
                step()
        except (git.GitFailed, OSError) as error:
            problems.append(f"{name} failed: {error}")
    made = worktrees.status(root, ignored=True).keys() - before.keys()
    record.stamps |= {_printable(path): _stamp(root, path) for path in made}
    record.finished = not (stop and stop.is_set())
    Path(repos.locate(root).git_dir, RECORD).write_bytes(msgspec.json.encode(record))
    return problems


def _printable(path: str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _stamp(root: str, path: str) -> Stamp:
    with suppress(OSError):
        found = Path(root, path).lstat()
        return found.st_mtime_ns, found.st_size
    return None


def _copy_included(root: str, source: str) -> list[str]:
    """Copy the files that the user's git ignores and that match a pattern in `.worktreeinclude`."""
    if not Path(source, INCLUDE).is_file():
        source = repos.locate(source).project  # the file need not be committed, so a worktree may lack it
        if not Path(source, INCLUDE).is_file():
            return []
    listing = ["ls-files", "-z", "--others", "--ignored", f"--exclude-from={INCLUDE}"]
    named = git.attempt(source, *listing, "--", f":(exclude){worktrees.PARENT.parts[0]}").stdout
    copied = []
    for path in os.fsdecode(git.attempt(source, "check-ignore", "-z", "--stdin", stdin=named).stdout).split("\0"):
        copy = Path(root, path)
        # A link that an agent has committed could lead the copy out of the worktree.
        if path.endswith("/") or os.path.lexists(copy) or not copy.resolve().is_relative_to(os.path.realpath(root)):
            continue
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(Path(source, path), copy, follow_symlinks=False)
        copied.append(_printable(path))
    return copied


def _check_out_submodules(root: str, source: str) -> None:
    """Check out the submodules that the user has, from the user's own copies, so that no network or login is needed."""
    if not Path(root, ".gitmodules").is_file():
        return
    listed = git.attempt(root, "config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$").stdout
    for entry in filter(None, os.fsdecode(listed).split("\0")):
        key, _, path = entry.partition("\n")
        theirs, name = Path(source, path), key.removesuffix(".path")
        if (theirs / ".git").exists() and theirs.resolve().is_relative_to(source):
            settings = ["-c", f"{name}.url={theirs}", "-c", f"{name}.active=true", "-c", "protocol.file.allow=always"]
            git.run(root, *settings, "submodule", "update", "--checkout", "--", path, timeout=git.CHECKOUT_TIME_LIMIT)
            _check_out_submodules(os.path.join(root, path), str(theirs.resolve()))


def _run_setup(root: str, source: str, command: str) -> None:
    env = os.environ | {CHECKOUT_VARIABLE: repos.locate(source).project, "PWD": root}
    # Its output goes to a file, because a server that it leaves running would hold a pipe open.
    with tempfile.TemporaryFile() as output:
        quiet = subprocess.DEVNULL
        process = subprocess.Popen(command, shell=True, cwd=root, env=env, stdin=quiet, stdout=output, stderr=output)
        try:
            status = process.wait(SETUP_TIME_LIMIT)
        except subprocess.TimeoutExpired:
            processes.end_with_children(process.pid)
            raise OSError(f"it did not finish within {SETUP_TIME_LIMIT:g} seconds.") from None
        if status:
            output.seek(max(0, output.seek(0, os.SEEK_END) - 64_000))
            raise OSError(f"exit status {status}.\n{output.read().decode(errors='replace').strip()}")


def _run_hook(root: str) -> None:
    head = git.run(root, "rev-parse", "HEAD").strip()
    words = ["hook", "run", "--ignore-missing", "post-checkout", "--", "0" * len(head), head, "1"]
    git.run(root, *words, hooks=True, timeout=git.CHECKOUT_TIME_LIMIT)
