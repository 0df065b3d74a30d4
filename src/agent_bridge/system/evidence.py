"""What git says has changed in a worktree since a task began. It blocks, so the daemon calls it in a thread."""

import os
from functools import cache

from agent_bridge.model.tasks import Evidence
from agent_bridge.system import git, repos

MOST_LISTED = 30
TIME_LIMIT = 20.0


def gather(folder: str, base: str, since: float) -> Evidence:
    """Return what changed in the folder's worktree after the commit `base` and the time `since`."""
    return gather_each(folder, [(base, since)])[0]


def gather_each(folder: str, starts: list[tuple[str, float]]) -> list[Evidence]:
    """Do as `gather` does for several starts in one worktree, with one `git status`."""
    place = repos.locate(folder)
    if not repos.is_genuine(place.root):
        return [Evidence("", known=False) for _ in starts]

    @cache
    def since_start(base: str, since: float) -> Evidence:
        commits, changed = _commits(place, base, since)
        changed.update(path for path in uncommitted if _touched(os.path.join(place.root, path), since))
        lists = {"commits": commits, "changed": sorted(changed), "uncommitted": uncommitted}
        totals = {name: len(items) for name, items in lists.items() if len(items) > MOST_LISTED}
        return Evidence(
            place.branch,
            commits[:MOST_LISTED],
            lists["changed"][:MOST_LISTED],
            uncommitted[:MOST_LISTED],
            totals=totals,
        )

    try:
        listing = ("--porcelain", "-z", "--no-renames", "--untracked-files=all")
        status = git.run(place.root, "status", *listing, timeout=TIME_LIMIT)
        uncommitted = [entry[3:] for entry in status.split("\0") if entry]
        return [since_start(*start) for start in starts]
    except git.GitFailed:
        return [Evidence(place.branch, known=False) for _ in starts]


def _commits(place: repos.Place, base: str, since: float) -> tuple[list[str], set[str]]:
    """Return the new commits, and the files that they change."""
    commits: list[str] = []
    changed: set[str] = set()
    if base and repos.head(place) == base:
        return commits, changed
    span = f"{base}..HEAD" if base else "HEAD"
    form = ("--format=%x00%h %s", "--name-only", "--no-show-signature", "--ignore-missing")
    log = git.run(place.root, "log", *form, f"--since=@{int(since)}", span, "--", timeout=TIME_LIMIT)
    for commit in log.split("\0")[1:]:
        subject, *files = filter(None, commit.split("\n"))
        commits.append(subject)
        changed.update(files)
    return commits, changed


def _touched(path: str, since: float) -> bool:
    # File times come from a coarser clock than ours. A deleted file has no time, so it counts.
    return not os.path.lexists(path) or os.lstat(path).st_mtime >= since - 0.02
