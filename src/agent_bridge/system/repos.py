"""What git says about a folder. `locate` and `head` read files only, so they are cheap enough for a transaction."""

import os
from dataclasses import dataclass
from pathlib import Path

# Where the bridge keeps its worktrees, inside a project.
WORKTREES = Path(".agent-bridge", "worktrees")


@dataclass(frozen=True, slots=True)
class Place:
    project: str  # the main checkout, shared by all its worktrees; outside git, the folder itself
    root: str  # the top of this worktree
    branch: str = ""
    git_dir: str = ""
    common_dir: str = ""


def _text(*path: str) -> str:
    try:
        with open(os.path.join(*path), "rb", buffering=0) as file:
            return os.fsdecode(file.read().strip())
    except OSError:
        return ""


def _is_git(path: str) -> bool:
    """Codex's sandbox makes an empty `.git` folder wherever it may write, as in /tmp, and that is no repository."""
    return os.path.exists(os.path.join(path, "HEAD")) or os.path.isfile(path)


def locate(folder: str) -> Place:
    root = folder = os.path.realpath(folder) if folder else ""
    while not _is_git(git_dir := os.path.join(root, ".git")) or not root:
        if root == (root := os.path.dirname(root)):
            return Place(folder, folder)
    common = git_dir
    if os.path.isfile(git_dir):
        git_dir = os.path.join(root, _text(git_dir).removeprefix("gitdir: "))
        common = os.path.realpath(os.path.join(git_dir, _text(git_dir, "commondir")))
    ref = _text(git_dir, "HEAD")
    branch = ref.removeprefix("ref: refs/heads/") if ref.startswith("ref: ") else ref[:8]
    project = os.path.dirname(common) if os.path.basename(common) == ".git" else common
    # A reftable repository keeps this placeholder in HEAD.
    return Place(project, root, "" if branch == ".invalid" else branch, git_dir, common)


def head(place: Place) -> str:
    """The commit that is checked out, or nothing."""
    ref = _text(place.git_dir, "HEAD") if place.git_dir else ""
    if not ref.startswith("ref: "):
        return ref
    return _tip(place, ref.removeprefix("ref: "))


def has_branch(place: Place, branch: str) -> bool:
    return bool(place.common_dir and _tip(place, f"refs/heads/{branch}"))


def _tip(place: Place, ref: str) -> str:
    if loose := _text(place.common_dir, ref):
        return loose
    packed = _text(place.common_dir, "packed-refs").splitlines()
    return next((line.split()[0] for line in packed if line.endswith(f" {ref}")), "")


def is_genuine(root: str) -> bool:
    """Return False for a worktree of ours whose `.git` file is gone or leads elsewhere.

    A job can rewrite that file. Git would then obey settings that the job wrote, outside the job's sandbox.
    """
    if Path(root).parent.parts[-len(WORKTREES.parts) :] != WORKTREES.parts:
        return True
    place, ours = locate(root), locate(str(Path(root).parents[len(WORKTREES.parts)])).common_dir
    return place.root == os.path.realpath(root) and Path(place.git_dir).resolve().parent == Path(ours, "worktrees")
