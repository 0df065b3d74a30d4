"""Committing what a job leaves in its worktree, and telling its own changes from those of others."""

import os
import re
import shutil
import tempfile
from pathlib import Path

from agent_bridge.model.changes import FileChange, Work
from agent_bridge.model.text import count, joined, one_line
from agent_bridge.runner import litter, preparation, worktrees
from agent_bridge.system import git, repos

MOST_NAMED = 5
_CONFLICT_MARKER = re.compile(rb"^(<{7}|>{7}) ", re.M)
_UNMERGED = ("DD", "AU", "UD", "UA", "DU", "AA", "UU")
_PLAIN = ("--no-color", "--no-ext-diff", "--no-textconv", "--find-renames", "--no-relative", "--submodule=short")
_LITERAL = {"GIT_LITERAL_PATHSPECS": "1"}


def save(worktree: str, branch: str, start: str, target: str, subject: str) -> Work | None:
    """Commit the job's work and describe it. Returns None if it has no worktree. No failure of git is raised."""
    if not (start and os.path.isdir(root := worktrees.root_of(worktree, branch))):
        return None
    problem, nested = "", []
    try:
        try:
            nested = commit(root, branch, subject)
            head = git.run(root, "rev-parse", "HEAD").strip()
        except git.GitFailed as error:
            problem, head = str(error), snapshot(root)
        base = own_base(root, start, target)
        changed = files(root, base, head)
    except (git.GitFailed, OSError) as error:
        return Work("", "", f"The work in {root} could not be committed: {error}", committed=False)
    if problem:
        summary = f"Not committed, in {root}: {_summary(changed)}. {problem}"
    else:
        summary = f"Committed on {branch}: {_summary(changed)}." if changed else ""
    if nested:
        summary = joined("\n", summary, f"{_name(nested[0])} is a repository of its own, and stays in {root}.")
    return Work(base, head, summary, committed=not problem)


def commit(root: str, branch: str, subject: str) -> list[str]:
    """Commit all that the job has left, on its branch. That also concludes a merge whose conflicts it has resolved.

    Returns the folders that could not be committed, because each is a repository of its own.
    """
    worktrees.verify(root)
    git_dir = Path(repos.locate(root).git_dir)
    if (git_dir / "rebase-merge").exists() or (git_dir / "rebase-apply").exists():
        raise git.GitFailed("A rebase is unfinished.")
    leftovers = _leftovers(root)
    for path, code in leftovers.items():
        file = Path(root, path)
        if code in _UNMERGED and file.is_file() and _CONFLICT_MARKER.search(file.read_bytes()):
            raise git.GitFailed(f"{_name(path)} still has conflict markers.")
    if git.attempt(root, "symbolic-ref", "--quiet", "HEAD").stdout.decode().strip() != f"refs/heads/{branch}":
        # The branch that is checked out may be one of the user's, which must not move.
        if not worktrees.is_ancestor(root, f"refs/heads/{branch}", "HEAD"):
            raise git.GitFailed(f"The job has checked out something else than {branch}.")
        git.run(root, "update-ref", f"refs/heads/{branch}", "HEAD")
        git.run(root, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
    _stage(root, leftovers, {})
    nested = [path for path in leftovers if path.endswith("/")]
    if (git_dir / "MERGE_HEAD").exists():
        message = ["--no-edit", "--cleanup=strip"]
    elif git.attempt(root, "diff-index", "--cached", "--quiet", "HEAD").returncode:
        message = ["--cleanup=whitespace", f"--message={subject or 'Save the work of a job'}"]
    else:
        return nested
    # Signing could wait for a passphrase that nobody is there to give.
    options = ["-c", "gc.auto=0", "-c", "maintenance.auto=false", "commit", "--quiet", "--no-gpg-sign", "--no-status"]
    git.run(root, *options, "--allow-empty", *message, env=git.author(root))
    return nested


def snapshot(root: str) -> str:
    """Return the tree that a commit would have now. The job's own index stays as it is."""
    worktrees.verify(root)
    with tempfile.TemporaryDirectory() as scratch:
        env = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
        shutil.copy2(os.path.join(repos.locate(root).git_dir, "index"), env["GIT_INDEX_FILE"])
        _stage(root, _leftovers(root), env)
        return git.run(root, "write-tree", env=env).strip()


def so_far(root: str, start: str, target: str) -> Work:
    """Return the work as it stands, without committing any."""
    tree = snapshot(root)
    committed = tree == git.run(root, "rev-parse", "HEAD^{tree}").strip()
    return Work(own_base(root, start, target), tree, "", committed)


def _leftovers(root: str) -> dict[str, str]:
    """Return the part of `git status` that is the job's own doing."""
    supplied = preparation.supplied(root)
    return {
        path: code
        for path, code in worktrees.status(root).items()
        if not (path in supplied.included or supplied.untouched(root, path) or litter.is_litter(root, path, code))
    }


def _stage(root: str, leftovers: dict[str, str], env: dict[str, str]) -> None:
    # A folder here is a repository of its own, which git would record as a link to nowhere.
    paths = b"".join(os.fsencode(path) + b"\0" for path in leftovers if not path.endswith("/"))
    if paths:
        git.run(root, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=paths, env=env)


def own_base(root: str, start: str, target: str) -> str:
    """Return what the job's files would be without its own work: its start, and all that it has since taken in."""
    others = [*worktrees.commits(root, start), *worktrees.mainlines(root, target)]
    base, *more = git.attempt(root, "merge-base", "--all", "HEAD", *others).stdout.decode().split() or [start]
    for other in more:
        base = worktrees.merge_commit(root, base, other) or base
    # A rebase replays the unlanded work that the job started from, or else drops it. The smaller diff tells which.
    if start in others and (replayed := worktrees.merge_commit(root, base, start)) not in ("", base):
        return min(base, replayed, key=lambda each: len(files(root, each, "HEAD")))
    return base


def files(folder: str, base: str, head: str) -> list[FileChange]:
    """List the files that differ. A name that is not UTF-8 is kept as `os.fsdecode` gives it."""
    done = git.attempt(folder, "diff", *_PLAIN, "--numstat", "-z", base, head, "--")
    if done.returncode:
        raise git.GitFailed(git.reason(done))
    words, found = iter(os.fsdecode(done.stdout).split("\0")[:-1]), []
    for word in words:
        added, removed, path = word.split("\t", 2)
        old, new = (path, path) if path else (next(words), next(words))
        binary = added == "-"
        found.append(FileChange(new, old, 0 if binary else int(added), 0 if binary else int(removed), binary))
    return found


def write_patch(folder: str, base: str, head: str, only: FileChange | None, output: str) -> None:
    """Write the patch to a file, since it can be of any size."""
    paths = [only.old_path, only.path] if only else []
    form = ("--src-prefix=a/", "--dst-prefix=b/", f"--output={output}")
    git.run(folder, "diff", *_PLAIN, *form, base, head, "--", *paths, env=_LITERAL)


def _name(path: str) -> str:
    return one_line(os.fsencode(path).decode(errors="replace"), 80)


def _summary(changed: list[FileChange]) -> str:
    largest = sorted(changed, key=lambda each: -each.added - each.removed)[:MOST_NAMED]
    names = ", ".join(_name(each.path) for each in largest)
    if len(changed) > MOST_NAMED:
        names += f" and {count(len(changed) - MOST_NAMED, 'more file')}"
    lines = f"+{sum(each.added for each in changed)} -{sum(each.removed for each in changed)}"
    return f"{names or 'no file'} ({lines})"
