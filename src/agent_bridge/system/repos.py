"""What git says about a folder. `locate` and `head` read files only, so they are cheap enough for a transaction."""

import os
from dataclasses import dataclass

from agent_bridge.model.tasks import Evidence
from agent_bridge.system import git

MOST_LISTED = 30
EVIDENCE_TIME_LIMIT = 20  # seconds; an agent is waiting for the answer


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


def locate(folder: str) -> Place:
    root = folder = os.path.realpath(folder) if folder else ""
    while not os.path.exists(git_dir := os.path.join(root, ".git")) or not root:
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
    ref = ref.removeprefix("ref: ")
    if loose := _text(place.common_dir, ref):
        return loose
    packed = _text(place.common_dir, "packed-refs").splitlines()
    return next((line.split()[0] for line in packed if line.endswith(f" {ref}")), "")


def evidence(folder: str, base: str, since: float) -> Evidence:
    """What changed in the folder's worktree after the commit `base` and the time `since`."""
    place = locate(folder)
    commits: list[str] = []
    changed: set[str] = set()
    try:
        if not base or head(place) != base:
            span = f"{base}..HEAD" if base else "HEAD"
            form = ("--format=%x00%h %s", "--name-only", "--no-show-signature", "--ignore-missing")
            log = git.run(place.root, "log", *form, f"--since=@{int(since)}", span, "--", timeout=EVIDENCE_TIME_LIMIT)
            for commit in log.split("\0")[1:]:
                subject, *files = filter(None, commit.split("\n"))
                commits.append(subject)
                changed.update(files)
        listing = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        status = git.run(place.root, "status", *listing, timeout=EVIDENCE_TIME_LIMIT)
    except git.GitFailed:
        return Evidence(place.branch, known=False)
    uncommitted = [entry[3:] for entry in status.split("\0") if entry]
    changed.update(path for path in uncommitted if _touched(os.path.join(place.root, path), since))
    return Evidence(place.branch, commits[:MOST_LISTED], sorted(changed)[:MOST_LISTED], uncommitted[:MOST_LISTED])


def _touched(path: str, since: float) -> bool:
    # File times come from a coarser clock than ours. A deleted file has no time, so it counts.
    return not os.path.lexists(path) or os.lstat(path).st_mtime >= since - 0.02
