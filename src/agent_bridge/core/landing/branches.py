"""Finding a branch that a caller names and where it started, and removing it once it has landed."""

import re
from contextlib import suppress
from pathlib import Path

import psutil

from agent_bridge.core.landing import checkouts
from agent_bridge.core.landing.checkouts import Checkout
from agent_bridge.model.text import listing
from agent_bridge.runner import removal
from agent_bridge.runner.preparation import Supplied
from agent_bridge.system import git

# People merge these into other branches too, and never mean to lose them by it.
LASTING = ("main", "master", "trunk", "develop", "development", "dev", "staging", "production", "next")
_REFLOG_ENTRY = re.compile(r"@\{(\d+)\} (.*)")
_SWITCH = re.compile(r"checkout: moving from (\S+) to (\S+)")


class Branches:
    """A project's branches as they are at this moment."""

    def __init__(self, project: str) -> None:
        self.project = project
        listed = git.run(project, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/remotes")
        # A local branch goes by its short name, and a remote one by its full name.
        self.tips = dict(line.removeprefix("refs/heads/").rsplit(" ", 1) for line in listed.split("\n") if line)
        self.checkouts = checkouts.listed(project)

    def find(self, name: str) -> str:
        """Return the branch of that name, as `tips` has it, or nothing."""
        spellings = name.removeprefix("refs/heads/"), f"refs/remotes/{name}"
        return next((each for each in spellings if each in self.tips), "")

    def is_local(self, branch: str) -> bool:
        return branch in self.tips and not branch.startswith("refs/remotes/")

    def started_from(self, branch: str) -> str:
        """Return the local branch that this one was made from, or else the main checkout's. It may be nothing."""
        main = next((each for each in self.checkouts if each.main), None)
        guesses = [*self._recorded_starts(branch, main), main.branch if main else ""]
        if branch not in LASTING[:3]:
            guesses += LASTING[:3]
        return next((each for each in guesses if each != branch and self.is_local(each)), "")

    def _recorded_starts(self, branch: str, main: Checkout | None) -> list[str]:
        made_at, how = next(iter(_reflog(self.project, f"refs/heads/{branch}")), (0, ""))
        if not how.startswith("branch: Created from "):
            return []
        start = how.removeprefix("branch: Created from ").removeprefix("refs/heads/").removeprefix("refs/remotes/")
        if start != "HEAD":
            return [start] if self.is_local(start) else [start.partition("/")[2]]  # origin/main stands for main
        # Git notes only "HEAD", so the checkouts' own logs must say which branch that was.
        roots = [each.root for each in self.checkouts if each.main or each.branch == branch]
        switches = {root: _switches(root) for root in roots}
        came_from = [old for each in switches.values() for at, old, new in each if new == branch and at == made_at]
        left_later = [old for at, old, _ in switches[main.root] if at > made_at] if main else []
        return came_from[:1] or left_later[:1]

    def remove(self, branch: str, landed: str, inhabited: set[str]) -> str:
        """Remove a landed branch that the bridge did not make, with its worktree. Returns why not, or nothing.

        `inhabited` holds the roots of the checkouts that have a live session.
        """
        if not self.is_local(branch):
            return ""
        if branch in LASTING or branch.startswith(("release/", "release-")) or branch == self._remote_default():
            return "it is a lasting branch"
        if self.tips[branch] != landed:
            return "it has newer commits"
        try:
            for each in self.checkouts:
                if each.branch == branch:
                    if reason := _reason_to_keep(self.project, each, inhabited):
                        return reason
                    git.run(self.project, "worktree", "remove", each.root)
            # With the old value given, git deletes it only if nobody has committed to it meanwhile.
            git.run(self.project, "update-ref", "-d", f"refs/heads/{branch}", landed)
            git.attempt(self.project, "config", "--remove-section", f"branch.{branch}")
        except git.GitFailed as error:
            return f"git says: {error}"
        return ""

    def _remote_default(self) -> str:
        with suppress(OSError):
            said = Path(self.project, ".git/refs/remotes/origin/HEAD").read_text("utf-8", "replace")
            return said.strip().removeprefix("ref: refs/remotes/origin/")
        return ""


def _reflog(folder: str, ref: str) -> list[tuple[int, str]]:
    """Return the time and the text of each entry, oldest first."""
    done = git.attempt(folder, "reflog", "show", "--no-show-signature", "--date=unix", "--format=%gd %gs", ref, "--")
    return [(int(at), text) for at, text in _REFLOG_ENTRY.findall(done.stdout.decode(errors="replace"))][::-1]


def _switches(root: str) -> list[tuple[int, str, str]]:
    """Return when the checkout went from which branch to which, oldest first."""
    return [(at, found[1], found[2]) for at, text in _reflog(root, "HEAD") if (found := _SWITCH.fullmatch(text))]


def _reason_to_keep(project: str, checkout: Checkout, inhabited: set[str]) -> str:
    if paths := checkouts.uncommitted(checkout.root):
        return f"{checkout.root} has uncommitted files, which did not land: {listing(paths, 3)}"
    if checkout.main or checkout.root in inhabited or checkout.unfinished() or _is_a_current_folder(checkout.root):
        return f"it is in use in {checkout.root}"
    return removal.only_copy(checkout.root, project, Supplied())


def _is_a_current_folder(root: str) -> bool:
    """Whether a shell, an editor or any other program is working there."""
    folders = [each.info["cwd"] for each in psutil.process_iter(["cwd"])]
    return any(folder and Path(folder).is_relative_to(root) for folder in folders)
