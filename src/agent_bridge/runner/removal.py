"""Removing a job's worktree and branch. Unless it is forced, nothing goes that exists nowhere else."""

import filecmp
import os
import shutil
from contextlib import suppress
from pathlib import Path

from agent_bridge.runner import litter, preparation, worktrees
from agent_bridge.system import git, repos

MOST_COMPARED = 500  # commits of a main line, among which a squashed copy of the branch is looked for


def remove(folder: str, worktree: str, branch: str, target: str = "", force: bool = False, start: str = "") -> str:
    """Remove the worktree and the branch, or whichever is left of them. Returns why they were kept, or nothing.

    Work has landed if it is in `target`, in what `folder` has checked out or in the project's main line.
    A branch that is still at its `start` has no work of its own.
    """
    root = worktrees.root_of(worktree, branch)
    checkout = worktrees.checkout_of(root)
    try:
        tips = worktrees.commits(checkout, f"refs/heads/{branch}")
        if not force and (reason := _reason_to_keep(folder, root, branch, tips, target, start)):
            return reason
        record = _record_of(checkout, root)
        if "locked" in record and "locked initializing" not in record:  # the latter is left by a killed checkout
            return "it is locked; `git worktree unlock` frees it"
        # One rename takes it away, so a kill cannot leave half a worktree that looks like a job's deletions.
        trash = f"{root}.removed"
        if os.path.isdir(root):
            shutil.rmtree(trash, ignore_errors=True)
            os.rename(root, trash)
        if record:
            git.run(checkout, "worktree", "remove", "--force", "--force", root)
        shutil.rmtree(trash, ignore_errors=True)
        if tips:
            git.run(checkout, "branch", "--delete", "--force", branch)
    except (git.GitFailed, OSError) as error:
        return str(error).rstrip(".")
    return ""


def _record_of(checkout: str, root: str) -> list[str]:
    """Return the lines that git lists for this worktree."""
    for record in git.run(checkout, "worktree", "list", "--porcelain", "-z").split("\0\0"):
        first, *rest = record.split("\0")
        if Path(first.removeprefix("worktree ")) == Path(root):
            return [*rest, *(line.partition(" ")[0] for line in rest)]
    return []


def _reason_to_keep(folder: str, root: str, branch: str, tips: list[str], target: str, start: str) -> str:
    checkout = worktrees.checkout_of(root)
    if os.path.isdir(root):
        worktrees.verify(root)
        if reason := only_copy(root, checkout, preparation.supplied(root)):
            return reason
        tips = [*tips, *worktrees.commits(root, "HEAD")]
    homes = worktrees.mainlines(root, target)
    if os.path.isdir(folder) and repos.locate(folder).root != root:
        homes += worktrees.commits(folder, "HEAD")
    if not all(_has_landed(checkout, tip, homes) for tip in set(tips) - {start}):
        return f"{branch} has commits that are not merged"
    return ""


def only_copy(root: str, checkout: str, supplied: preparation.Supplied) -> str:
    """Say which file may exist nowhere else, if any."""
    for path, code in worktrees.status(root, ignored=True).items():
        if litter.is_litter(root, path, code) or supplied.untouched(root, path):
            continue
        name = os.fsencode(path).decode(errors="replace")
        if code != "!!":
            return f"{name} is not committed"
        if not _is_copy(root, checkout, path):
            return f"{name} is ignored by git and may be the only copy"
    return _submodule_with_work(root, checkout)


def _is_copy(root: str, checkout: str, path: str) -> bool:
    """Whether the user's checkout has the same file, or all the files of the same folder."""
    ours = Path(root, path)
    inside = [Path(folder, name) for folder, _, names in os.walk(ours) for name in names] if ours.is_dir() else [ours]
    with suppress(OSError):
        return all(
            each.is_symlink()
            or litter.is_litter(root, str(each.relative_to(root)), "!!")
            or filecmp.cmp(each, checkout / each.relative_to(root), shallow=False)
            for each in inside
        )
    return False


def _submodule_with_work(root: str, checkout: str) -> str:
    """A worktree has its own clone of each submodule, so commits that were made there would go with it."""
    if not Path(root, ".gitmodules").is_file():
        return ""
    for entry in git.run(root, "ls-files", "--stage", "-z").split("\0"):
        path = entry.partition("\t")[2]
        if not (entry.startswith("160000") and Path(module := os.path.join(root, path), ".git").exists()):
            continue
        if not Path(repos.locate(module).git_dir).resolve().is_relative_to(Path(repos.locate(root).git_dir).resolve()):
            return f"{path} is a repository of its own"
        if reason := only_copy(module, os.path.join(checkout, path), preparation.Supplied()):
            return f"in the submodule {path}, {reason}"
        made = git.run(module, "rev-list", "HEAD", "--branches", "--not", "--remotes").split()
        if made and len(worktrees.commits(os.path.join(checkout, path), *made)) < len(made):
            return f"the submodule {path} has commits of its own"
    return ""


def _has_landed(checkout: str, tip: str, homes: list[str]) -> bool:
    """Whether one of the branches has the work, by a merge, a rebase, a cherry-pick or a squash."""
    if any(worktrees.is_ancestor(checkout, tip, home) for home in homes):
        return True
    for home in homes:
        if worktrees.merged_tree(checkout, home, tip) == git.run(checkout, "rev-parse", f"{home}^{{tree}}").strip():
            return True
        # The same lines may have changed again since it landed, so look for its patches in the history.
        if not (fork := git.attempt(checkout, "merge-base", home, tip).stdout.decode().strip()):
            continue
        each_commit = ("log", "--patch", "--format=commit %H", "--no-merges")
        theirs = _patch_ids(checkout, *each_commit, f"--max-count={MOST_COMPARED}", f"{fork}..{home}")
        ours = [_patch_ids(checkout, "diff", fork, tip)]
        if not git.run(checkout, "rev-list", "--merges", f"{fork}..{tip}"):  # a merge can hold changes of its own
            ours.append(_patch_ids(checkout, *each_commit, f"{fork}..{tip}"))
        if any(ids and ids <= theirs for ids in ours):
            return True
    return False


def _patch_ids(checkout: str, *command: str) -> set[str]:
    patches = git.attempt(checkout, *command, "--no-color", "--no-ext-diff", "--no-textconv", "--full-index", "--")
    # By default git ignores white space here, which can be the whole of a change.
    listed = git.attempt(checkout, "patch-id", "--verbatim", stdin=patches.stdout).stdout.decode()
    return {line.split()[0] for line in listed.splitlines()}
