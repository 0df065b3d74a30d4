"""The checkouts of a repository, and what is uncommitted in them. These functions run git, and change nothing."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from agent_bridge.system import git, repos

# While one of these is in a checkout's git folder, somebody is in the middle of that operation.
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "BISECT_START": "bisect",
}
# A rebase or a bisect detaches the checkout, and names here the branch that it will come back to.
_RETURNS_TO = ("rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START")


@dataclass(frozen=True, slots=True)
class Checkout:
    """The repository's main folder, or one of its worktrees."""

    root: str
    git_dir: str
    head: str
    branch: str  # empty if it is detached
    main: bool

    def unfinished(self) -> str:
        """Name the operation that somebody has begun here and not finished, if there is one."""
        return next((name for file, name in _UNFINISHED.items() if Path(self.git_dir, file).exists()), "")


def listed(project: str) -> list[Checkout]:
    """Return the checkouts that exist and have a commit, the main one first."""
    common = os.path.realpath(os.path.join(project, git.run(project, "rev-parse", "--git-common-dir").rstrip("\n")))
    found = []
    for entry in git.run(project, "worktree", "list", "--porcelain", "-z").split("\0\0"):
        facts = dict(line.partition(" ")[::2] for line in entry.split("\0"))
        if not facts.get("HEAD", "").strip("0"):
            continue
        root = os.path.realpath(facts["worktree"])
        if root == common:  # git lists a submodule's main checkout under its git folder
            root = git.run(common, "rev-parse", "--show-toplevel").rstrip("\n")
        place = repos.locate(root)
        git_dir = os.path.realpath(place.git_dir)
        # An agent can rewrite its worktree's `.git` file, to make git read settings that name programs.
        if place.root != root or common not in (git_dir, os.path.dirname(os.path.dirname(git_dir))):
            continue
        branch = facts.get("branch", "").removeprefix("refs/heads/") or _returns_to(git_dir)
        found.append(Checkout(root, git_dir, facts["HEAD"], branch, main=git_dir == common))
    return found


def _returns_to(git_dir: str) -> str:
    for file in _RETURNS_TO:
        with suppress(OSError):
            return Path(git_dir, file).read_text("utf-8", "replace").strip().removeprefix("refs/heads/")
    return ""


def uncommitted(root: str, untracked: bool = True) -> list[str]:
    """Return the paths that differ from the last commit, staged or not. Ignored files are left out."""
    which = "--untracked-files=all" if untracked else "--untracked-files=no"
    entries = git.paths(root, "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty", which)
    return [entry[3:] for entry in entries]
