"""A job's own branch and folder. Nothing here forces git, so it cannot remove work that exists nowhere else.

Worktrees lie inside the project, where they inherit the trust that the user has given it in each client.
"""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from agent_bridge.model.errors import Refused
from agent_bridge.system import git, repos

PARENT = Path(".agent-bridge", "worktrees")
MOST_DIFF = 500_000


def choose(folder: str, name: str) -> tuple[str, str]:
    """The folder that corresponds to this one in a new worktree, and the branch."""
    place = repos.locate(folder)
    if not place.git_dir:
        raise Refused(f"{folder} is not in a git repository.", "Leave `worktree` out, or run `git init` and commit.")
    if place.branch and not repos.head(place):
        raise Refused(f"{place.root} has no commit to start a worktree from.", "Commit, or leave `worktree` out.")
    # A submodule's project is a folder inside .git, where clients refuse to write.
    top = place.root if place.project == place.common_dir else place.project
    return str(Path(top, PARENT, name, os.path.relpath(folder, place.root))), f"agent-bridge/{name}"


def _root(worktree: str, branch: str) -> Path:
    return next(each for each in (Path(worktree), *Path(worktree).parents) if each.name == branch.partition("/")[2])


def create(folder: str, worktree: str, branch: str, base: str) -> str:
    """Make it, unless an earlier run has left it. Returns the commit that the job's changes are measured from."""
    root = _root(worktree, branch)
    if not root.is_dir():
        root.parent.mkdir(parents=True, exist_ok=True)
        (root.parent / ".gitignore").write_text("*\n")
        if base and git.run(folder, "branch", "--list", branch):
            with suppress(git.GitFailed):  # git still lists one whose folder was deleted by hand
                git.run(folder, "worktree", "remove", str(root))
            git.run(folder, "worktree", "add", str(root), branch, hooks=True, timeout=git.CHECKOUT_TIME_LIMIT)
        else:
            git.run(
                folder, "worktree", "add", "-b", branch, str(root), "HEAD", hooks=True, timeout=git.CHECKOUT_TIME_LIMIT
            )
            base = ""
    os.makedirs(worktree, exist_ok=True)
    return base or git.run(worktree, "rev-parse", "HEAD").strip()


def changes(worktree: str, branch: str, base: str) -> str:
    """Where the work is and its diff, new files included; nothing if there is none."""
    import tempfile

    root = str(_root(worktree, branch))
    with tempfile.TemporaryDirectory() as scratch:
        index = os.path.join(scratch, "index")  # the job's own index stays as it is
        try:
            shutil.copy2(os.path.join(repos.locate(root).git_dir, "index"), index)
            git.run(root, "add", "--all", "--intent-to-add", env={"GIT_INDEX_FILE": index})
            plain = ("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")
            diff = git.run(root, "diff", *plain, base, "--", env={"GIT_INDEX_FILE": index})
        except (git.GitFailed, OSError) as error:
            diff = f"git could not make the diff: {error}"
    cut = "\nThe diff is cut here; the worktree has the rest." * (len(diff) > MOST_DIFF)
    return diff and f"Changes on branch {branch}, in {root}:\n{diff[:MOST_DIFF]}{cut}"


def remove(folder: str, worktree: str, branch: str) -> str:
    """Remove the worktree and its branch. Returns why not, if they hold anything that `folder` lacks."""
    root = str(_root(worktree, branch))
    if not os.path.isdir(folder):  # as when it was another job's worktree
        folder = repos.locate(root).project
    try:
        # Git would delete ignored files without a word.
        if files := git.run(root, "status", "--porcelain", "--ignored", "--untracked-files=normal").splitlines():
            return f"it has uncommitted or ignored files, such as {files[0][3:]}"
        if git.run(folder, "rev-list", "-1", git.run(root, "rev-parse", "HEAD").strip(), branch, "--not", "HEAD", "--"):
            return f"{branch} has commits that are not merged"
        git.run(folder, "worktree", "remove", root)
        git.run(folder, "branch", "--delete", branch)
    except git.GitFailed as error:
        return f"git says: {error}"
    return ""
