"""Merging commits inside git's database, so that no checkout is touched."""

from collections.abc import Mapping
from dataclasses import dataclass

from agent_bridge.system import git

USAGE_ERROR = 129


@dataclass(frozen=True, slots=True)
class Merge:
    tree: str
    conflicts: list[str]  # empty if the merge is clean


def merge(folder: str, ours: str, theirs: str, env: Mapping[str, str] | None = None) -> Merge:
    """Merge two commits as `git merge` would. Raises `GitFailed` if git will not try, as for unrelated histories."""
    done = git.attempt(folder, "merge-tree", "--write-tree", "--name-only", "-z", ours, theirs, env=env)
    if done.returncode == USAGE_ERROR:
        raise git.GitFailed("This needs git 2.38 or later, which can merge without a checkout.")
    if done.returncode > 1 or not done.stdout:
        raise git.GitFailed(git.reason(done))
    listing, _, messages = done.stdout.decode(errors="replace").partition("\0\0")
    tree, *files = listing.rstrip("\0").split("\0")
    if done.returncode and not files:  # some conflicts between renamed folders name a path only in their message
        files = messages.split("\0")[1:2]
    return Merge(tree, files)


def commit(folder: str, tree: str, parents: list[str], message: str, env: Mapping[str, str]) -> str:
    """Make a commit that no branch points to yet."""
    options = [word for parent in parents for word in ("-p", parent)]
    return git.run(folder, "commit-tree", *options, tree, stdin=message.encode(), env=env).strip()


def tip(folder: str, branch: str) -> str:
    """Return the commit of a local branch, or nothing if there is no such branch."""
    return resolve(folder, f"refs/heads/{branch}")


def resolve(folder: str, ref: str) -> str:
    """Return the commit of a full ref. Unlike `rev-parse`, this takes no expression such as `main~2`."""
    done = git.attempt(folder, "show-ref", "--verify", "--hash", "--", ref)
    return "" if done.returncode else done.stdout.decode().strip()


def fork_point(folder: str, first: str, second: str) -> str:
    """Return the newest commit that both contain, or nothing if they share none."""
    done = git.attempt(folder, "merge-base", first, second)
    if done.returncode > 1:
        raise git.GitFailed(git.reason(done))
    return done.stdout.decode().strip()


def contains(folder: str, whole: str, part: str) -> bool:
    return fork_point(folder, whole, part) == part
