"""What a job's worktree costs: making it ready, and committing its work."""

import time
from pathlib import Path

from agent_bridge.runner import changes, preparation, worktrees
from bench import table
from bench.stage import stage
from bench.timing import medians
from tests.rig.clients import write

SAVE_BY_HAND = "git add -A && git -c gc.auto=0 commit -qm Work && git diff --stat main..."


def worktree_costs(files):
    """Time making a ready worktree and saving its work, each beside the git commands that a person would type."""
    with stage() as machine:
        sandbox, project = machine.sandbox, str(machine.sandbox.project)
        for number in range(files):
            write(sandbox.project / f"part{number % 200}/file{number}.py", f"value = {number}\n")
        sandbox.run("sh", "-c", "git add . && git -c gc.auto=0 commit -qm Files")
        made = []

        def make():
            folder, branch = worktrees.choose(project, f"t{len(made)}")
            made.append((folder, branch, worktrees.create(project, folder, branch, "", "main")))
            preparation.prepare(folder, project, "", hook=True)

        def make_by_hand():
            sandbox.run("git", "worktree", "add", sandbox.root / f"own{time.monotonic_ns()}")

        def edit():
            Path(made[0][0], "README.md").write_text(str(time.monotonic_ns()))

        def save():
            edit()
            changes.save(*made[0], "main", "Work")

        def save_by_hand():
            edit()
            sandbox.run("sh", "-c", SAVE_BY_HAND, cwd=made[0][0])

        return medians(make, make_by_hand, rounds=1, each=3), medians(save, save_by_hand, rounds=3, each=3)


def rows(quick):
    files = 200 if quick else 20_000
    making, saving = worktree_costs(files)
    yield table.within(f"A ready worktree of {files:,} files", *making, "`git worktree add`")
    yield table.within("Committing and summing up its work", *saving, "`add`, `commit`, `diff --stat`")
