"""A real repository to land in, and ways to wait for what the bridge does in the background."""

import asyncio
import subprocess
import time
from pathlib import Path

import msgspec

from agent_bridge.config import Project
from agent_bridge.store import landings

LINES = "".join(f"line {number}\n" for number in range(30))


class Repo:
    """One checkout."""

    def __init__(self, root):
        self.root = Path(root)

    @classmethod
    def create(cls, root, files=None):
        root.mkdir(parents=True, exist_ok=True)
        repo = cls(root.resolve())
        repo.git("init", "-q", "-b", "main")
        repo.git("config", "user.name", "Pat")
        repo.git("config", "user.email", "pat@example.com")
        repo.commit(files or {"shared.txt": LINES, ".gitignore": "*.log\n"})
        return repo

    def git(self, *arguments, check=True):
        done = subprocess.run(["git", *map(str, arguments)], cwd=self.root, capture_output=True, text=True)
        assert not (check and done.returncode), done.stderr + done.stdout
        return done.stdout.strip()

    def write(self, files):
        """A text of None deletes the file."""
        for name, text in files.items():
            path = self.root / name
            if text is None:
                path.unlink()
            else:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, "utf-8")

    def read(self, name):
        return (self.root / name).read_text("utf-8")

    def commit(self, files):
        self.write(files)
        self.git("add", "--force", "--", *files)
        self.git("commit", "-q", "-m", f"Change {', '.join(files)}")
        return self.tip("HEAD")

    def worktree(self, branch, start="main"):
        self.git("worktree", "add", "-q", "-b", branch, path := self.root.parent / f"tree-{branch}", start)
        return Repo(path)

    def branch(self, name, files, start="main"):
        """Make a branch with one commit, and no checkout."""
        tree = self.worktree(name, start)
        tree.commit(files)
        self.git("worktree", "remove", tree.root)
        return name

    def tip(self, ref="main"):
        return self.git("rev-parse", ref)

    def files(self, ref="main"):
        return set(self.git("ls-tree", "-r", "--name-only", ref).splitlines())

    def branches(self):
        return set(self.git("for-each-ref", "--format=%(refname:short)", "refs/heads").splitlines())

    def history(self, branch="main"):
        """Every commit that the branch has pointed to, oldest first."""
        return self.git("reflog", "show", "--format=%H", branch, "--").split()[::-1]


def changed(number, text):
    return {"shared.txt": LINES.replace(f"line {number}\n", f"{text}\n")}


def run_until(world, condition, seconds=40):
    """Let the world's background work run until the condition holds, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "The condition never held"
        world.run(asyncio.sleep(0.01))
    return value


def set_check(world, repo, check, **more):
    projects = {str(repo.root): Project(check=check, **more)}
    world.config = world.hub.config = msgspec.structs.replace(world.config, projects=projects)


def statuses(result):
    return {each.ref: each.status for each in result.landings}


def landing_of(world, ref):
    tx = world.hub.store.tx
    return next(each for each in landings.under_way(tx) + landings.ended(tx) if each.ref == ref)


def reach(world, ref, state):
    return run_until(world, lambda: (found := landing_of(world, ref)).state == state and found)
