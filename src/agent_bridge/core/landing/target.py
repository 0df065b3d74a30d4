"""Moving the target branch, with the checkout that shows it. Uncommitted work there is never touched.

One git command moves both, and it goes on if the daemon is killed, so a landing happens once or not at all.
"""

import os
from pathlib import Path

from agent_bridge.core.landing import checkouts, merging
from agent_bridge.model.text import listing
from agent_bridge.system import git


class Target:
    """A branch as it is at this moment."""

    def __init__(self, project: str, branch: str) -> None:
        self.project, self.branch = project, branch
        self.checkouts = [each for each in checkouts.listed(project) if each.branch == branch]
        self._edited = {each: set(checkouts.uncommitted(each.root, untracked=False)) for each in self.checkouts}
        self.tip = merging.tip(project, branch)

    def obstacle(self, old: str, new: str) -> str:
        """Say why the branch's checkout could not take the changes between two commits. Nothing means that it can."""
        if not self.checkouts:
            return ""
        checkout, *others = self.checkouts
        if others:
            return f"{self.branch} is checked out twice, in {checkout.root} and in {others[0].root}."
        if operation := checkout.unfinished():
            return f"A {operation} is under way in {checkout.root}. Finish it or abort it."
        words = git.paths(self.project, "diff-tree", "-r", "-z", "--name-status", "--no-renames", old, new)
        changes = dict(zip(words[1::2], words[::2], strict=True))
        # On a disk that ignores case, the old spelling of a renamed file answers to the new one.
        leaving = {Path(checkout.root, path).as_posix().casefold() for path, kind in changes.items() if kind == "D"}
        blocking = [path for path in changes if path in self._edited[checkout]]
        for path in [path for path, kind in changes.items() if kind == "A"]:
            present = [each for each in _occupants(checkout.root, path) if each.as_posix().casefold() not in leaving]
            blocking += [each.relative_to(checkout.root).as_posix() for each in present]
        blocking = list(dict.fromkeys(blocking))
        if blocking:
            return f"It would overwrite uncommitted work in {checkout.root}: {listing(blocking)}. Commit or move that."
        return ""

    def advance(self, new: str) -> str:
        """Move the branch to a descendant of its tip. Returns what is in the way, or nothing once it has moved."""
        if obstacle := self.obstacle(self.tip, new):
            return obstacle
        if not self.checkouts:
            ref = f"refs/heads/{self.branch}"
            done = git.attempt(self.project, "update-ref", "-m", "agent-bridge: land", ref, new, self.tip)
        elif self.checkouts[0] not in checkouts.listed(self.project):
            return f"{self.checkouts[0].root} has just changed its commit or its branch."
        else:
            # The user's settings must not turn this into a stash, a squash or a long repacking.
            settings = ("-c", f"branch.{self.branch}.mergeOptions=", "-c", "maintenance.auto=false")
            merge = ("merge", "--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", new)
            env = {"GIT_REFLOG_ACTION": "agent-bridge: land"}
            done = git.attempt(self.checkouts[0].root, *settings, *merge, env=env, timeout=git.CHECKOUT_TIME_LIMIT)
        if done.returncode:
            return f"Git would not move {self.branch}: {git.reason(done)}"
        if not merging.contains(self.project, f"refs/heads/{self.branch}", new):
            return f"Somebody changed {self.branch} or its checkout at that very moment."
        return ""


def _occupants(root: str, path: str) -> list[Path]:
    """Return the files that a new file would displace: at its path, above it or below it."""
    place = Path(root)
    for name in path.split("/"):
        place /= name
        if place.is_symlink() or place.is_file():
            return [place]
        if not place.is_dir():
            return []
    if (place / ".git").exists():  # git leaves a repository where it is, as the checkout of a new submodule
        return []
    return [Path(folder, name) for folder, _, names in os.walk(place) for name in names]
