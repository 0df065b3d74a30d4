"""A job's own branch and folder.

Worktrees lie inside the project, where they inherit the trust that the user has given it in each client.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from agent_bridge.model.errors import Refused
from agent_bridge.system import git, repos

PARENT = repos.WORKTREES
PREFIX = "agent-bridge/"


def choose(folder: str, name: str) -> tuple[str, str]:
    """Return the folder that corresponds to this one in a new worktree, and the name of its branch."""
    place = repos.locate(folder)
    if not place.git_dir:
        raise Refused(f"{folder} is not in a git repository.", "Leave `worktree` out, or run `git init` and commit.")
    if place.branch and not repos.head(place):
        raise Refused(f"{place.root} has no commit to start a worktree from.", "Commit, or leave `worktree` out.")
    # A submodule's project is a folder inside .git, where clients refuse to write.
    top = place.root if place.project == place.common_dir else place.project
    return str(Path(top, PARENT, name, os.path.relpath(folder, place.root))), PREFIX + name


def checked_out(folder: str) -> str:
    """Return the branch that is checked out in a folder, or nothing if HEAD is detached. No process is started."""
    place = repos.locate(folder)
    return "" if repos.head(place)[:8] == place.branch else place.branch


def root_of(worktree: str, branch: str) -> str:
    """Return the top of a job's worktree, of which `worktree` may be a subfolder."""
    name = branch.removeprefix(PREFIX)
    return str(next(each for each in (Path(worktree), *Path(worktree).parents) if each.name == name))


def checkout_of(root: str) -> str:
    """Return the user's checkout that holds this worktree, whether or not the worktree still exists."""
    return str(Path(root).parents[len(PARENT.parts)])


def verify(root: str) -> None:
    """Refuse a worktree in which git cannot be trusted."""
    if not repos.is_genuine(root):
        raise git.GitFailed(f"{root} is no longer a worktree of its project.")


def commits(folder: str, *names: str) -> list[str]:
    """Return the commit that each name stands for. Names that stand for none are left out."""
    found = (git.attempt(folder, "rev-parse", "--verify", "--quiet", f"{name}^{{commit}}") for name in names if name)
    return list(dict.fromkeys(done.stdout.decode().strip() for done in found if done.returncode == 0))


def is_ancestor(folder: str, older: str, newer: str) -> bool:
    return git.attempt(folder, "merge-base", "--is-ancestor", older, newer).returncode == 0


def mainlines(root: str, target: str) -> list[str]:
    """Return the tips of the branches that a job's work comes from and goes to."""
    names = [f"refs/heads/{target}", f"{target}@{{upstream}}"] if target else []
    return commits(checkout_of(root), *names, "HEAD", "refs/heads/main", "refs/heads/master", "origin/HEAD")


def status(root: str, ignored: bool = False) -> dict[str, str]:
    """Return git's two-letter code for each path that differs from HEAD. A whole folder's path ends with a slash."""
    # Looking into a submodule would run git there, under a `.git` file that the job can write.
    options = ["--porcelain", "-z", "--no-renames", "--untracked-files=all", "--ignore-submodules=dirty"]
    done = git.attempt(root, "status", *options, "--ignored=matching" if ignored else "--ignored=no")
    if done.returncode:
        raise git.GitFailed(git.reason(done))
    return {os.fsdecode(entry[3:]): entry[:2].decode() for entry in done.stdout.split(b"\0") if entry}


def create(folder: str, worktree: str, branch: str, base: str, target: str = "", after: Sequence[str] = ()) -> str:
    """Make the worktree, unless an earlier run has left it. Returns the commit that the job starts from.

    A new branch starts from `target`, with the branches in `after` merged in.
    """
    root = root_of(worktree, branch)
    if os.path.isdir(root):
        verify(root)
    else:
        os.makedirs(os.path.dirname(root), exist_ok=True)
        Path(root).with_name(".gitignore").write_text("*\n")
        if commits(folder, f"refs/heads/{branch}"):
            with suppress(git.GitFailed):  # git still lists one whose folder was deleted by hand
                git.run(folder, "worktree", "remove", root)
            git.run(folder, "worktree", "add", root, branch, timeout=git.CHECKOUT_TIME_LIMIT)
        else:
            base = _starting_point(folder, target, after)
            git.run(folder, "worktree", "add", "-b", branch, root, base, timeout=git.CHECKOUT_TIME_LIMIT)
    os.makedirs(worktree, exist_ok=True)
    return base or git.run(root, "rev-parse", "HEAD").strip()


def merged_tree(folder: str, one: str, other: str) -> str:
    """Return the tree that merging two commits would give, or nothing if they conflict."""
    done = git.attempt(folder, "merge-tree", "--write-tree", "--no-messages", one, other)
    return "" if done.returncode else done.stdout.decode().strip()


def merge_commit(folder: str, one: str, other: str) -> str:
    """Return a commit that holds both, or nothing if they conflict. No branch moves."""
    if is_ancestor(folder, other, one):
        return one
    if is_ancestor(folder, one, other):
        return other
    if not (tree := merged_tree(folder, one, other)):
        return ""
    words = ["commit-tree", tree, "-p", one, "-p", other, "-m", "Merge the work that this builds on"]
    return git.run(folder, *words, env=git.author(folder)).strip()


def _starting_point(folder: str, target: str, after: Sequence[str]) -> str:
    start = next(iter(commits(folder, target and f"refs/heads/{target}", "HEAD")), "HEAD")
    for earlier in commits(folder, *after):
        if not (start := merge_commit(folder, start, earlier)):
            cure = "Merge that work first, then send this job a message."
            raise git.GitFailed(f"The work that it was to build on ({earlier[:8]}) does not merge cleanly. {cure}")
    return start
