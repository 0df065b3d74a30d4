"""Moving the target branch, with the checkout that shows it. Uncommitted work there is never touched.

One git command moves both, and it goes on if the daemon is killed, so a landing happens once or not at all.
"""

import os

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
        leaving = {path.casefold() for path, kind in changes.items() if kind == "D"}
        blocking = [
            path
            for path, kind in changes.items()
            if path in self._edited[checkout]
            or (kind == "A" and path.casefold() not in leaving and _is_file(os.path.join(checkout.root, path)))
        ]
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
        return f"Git would not move {self.branch}: {git.reason(done)}" if done.returncode else ""


def _is_file(path: str) -> bool:
    return os.path.islink(path) or os.path.isfile(path)
