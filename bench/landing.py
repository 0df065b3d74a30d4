"""Landing beside merging and checking one by one, and `conflicts` beside `git status`.

To compare both with git on real patches, set `AGENT_BRIDGE_PATCHES` to a folder of git bundles. Each has a `main` and
a branch for each feature. `AGENT_BRIDGE_PATCHES_CHECK` may name a check that every clean merge of them passes.
"""

import itertools
import json
import os
import subprocess
import time
from pathlib import Path

from bench import table
from bench.stage import stage
from bench.timing import Took, medians, timed
from tests.landing.repo import Repo

# They are read before the benchmark clears its environment.
PATCHES = os.environ.get("AGENT_BRIDGE_PATCHES", "")
PATCHES_CHECK = os.environ.get("AGENT_BRIDGE_PATCHES_CHECK", "")


def set_check(machine, repo, check):
    machine.configure(f'[projects."{repo.root}"]\ncheck = {json.dumps(check)}')


def land(machine, repo, names):
    answer = machine.json("land", *names, "--wait", "600", cwd=repo.root)
    return {each["ref"] for each in answer["landings"] if each["status"] == "landed"}


def one_by_one(repo, names, check):
    """Merge each branch, check the result, and undo what conflicts or is red. Returns those that stay."""
    kept = set()
    for name in names:
        before = repo.tip("HEAD")
        repo.git("merge", "-q", "--no-edit", name, check=False)
        merged = repo.tip("HEAD") != before
        if merged and not subprocess.run(check, shell=True, cwd=repo.root, capture_output=True).returncode:
            kept.add(name)
        else:
            repo.git("reset", "-q", "--hard", before)
    return kept


def landing(number, red, seconds):
    check = f"sleep {seconds}; test ! -e bad"
    with stage() as machine:
        ours, theirs = (Repo.create(machine.sandbox.root / name / "shop") for name in ("ours", "theirs"))
        for repo in (ours, theirs):
            names = [repo.branch(f"b{n}", {"bad" if n == red else f"file{n}": "work\n"}) for n in range(number)]
        set_check(machine, ours, check)
        found = []
        took = timed(lambda: found.append(land(machine, ours, names)))
        reference = timed(lambda: found.append(one_by_one(theirs, names, check)))
        assert found[0] == found[1] and ours.files() == theirs.files(), found
        return took, reference


def foreseeing(worktrees, files):
    with stage() as machine:
        repo = Repo.create(machine.sandbox.root / "large" / "shop")
        repo.write({f"src/{n // 100}/{n}.py": f"value = {n}\n" for n in range(files)})
        repo.git("add", ".")
        repo.git("-c", "gc.auto=0", "commit", "-qm", "Many files")
        trees = [repo.worktree(f"w{number}") for number in range(worktrees)]
        time.sleep(1)  # git reads again each file that is as new as its index, until a status has been saved
        for number, tree in enumerate([*trees, repo]):
            tree.git("status")
            if tree is not repo:
                tree.write({f"src/0/{number}.py": "edited\n", f"new{number}.py": "new\n"})
        edits = itertools.count()

        def ours():
            trees[0].write({"src/0/1.py": f"edit {next(edits)}\n"})
            began = time.perf_counter()
            found = machine.json("conflicts", cwd=repo.root)["conflicts"]
            assert [each["branches"] for each in found] in ([["w0", "w1"]], [["w1", "w0"]])
            return Took(time.perf_counter() - began)

        return medians(ours, lambda: [tree.git("status", "--porcelain") for tree in trees], rounds=2, each=3)


def real_patches(bundle):
    with stage() as machine:
        clones = []
        for name in ("ours", "theirs"):
            machine.sandbox.run("git", "clone", "-q", "-b", "main", bundle, folder := machine.sandbox.root / name / "p")
            clones.append(repo := Repo(folder))
            repo.git("config", "user.name", "Pat")
            repo.git("config", "user.email", "pat@example.com")
        ours, theirs = clones
        listed = ours.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/remotes").split()
        names = [name for name in listed if name not in ("HEAD", "main")]
        for name in names:
            ours.worktree(name, f"origin/{name}")
        found = machine.json("conflicts", cwd=ours.root)["conflicts"]
        foreseen = {tuple(sorted(each["branches"])): sorted(each["files"]) for each in found}
        pairs, agreed = list(itertools.combinations(names, 2)), 0
        for first, second in pairs:
            theirs.git("reset", "-q", "--hard", f"origin/{first}")
            theirs.git("merge", "--no-commit", f"origin/{second}", check=False)
            files = theirs.git("diff", "--name-only", "--diff-filter=U").splitlines()
            agreed += foreseen.get((first, second), []) == files
        measure = f"{bundle.stem}: pairs on which `conflicts` agrees with `git merge`; {len(foreseen)} conflict"
        yield table.Row(measure, str(agreed), str(len(pairs)), target="all", met=agreed == len(pairs))
        theirs.git("reset", "-q", "--hard", "origin/main")
        set_check(machine, ours, PATCHES_CHECK)
        landed = land(machine, ours, names)
        kept = one_by_one(theirs, [f"origin/{name}" for name in names], PATCHES_CHECK or "true")
        same = {f"origin/{name}" for name in landed} == kept and ours.tip("main^{tree}") == theirs.tip("main^{tree}")
        measure = f"{bundle.stem}: branches that land, of {len(names)}"
        yield table.Row(measure, str(len(landed)), f"{len(kept)} (one by one)", target="the same files", met=same)


def rows(quick):
    number, seconds = (4, 0.2) if quick else (16, 2)
    name = f"one by one, with a check of {seconds} s"
    yield table.faster(f"`land`, {number} green branches", *landing(number, None, seconds), name, 6, 10)
    yield table.faster(f"`land`, {number} branches, one red", *landing(number, number // 3, seconds), name, 2, 2.5)
    worktrees, files = (3, 1000) if quick else (10, 20_000)
    measure = f"`conflicts`, {worktrees} worktrees of {files:,} files, one changed"
    yield table.within(measure, *foreseeing(worktrees, files), "one `git status` of each", 5, 2)
    for bundle in sorted(Path(PATCHES).resolve().glob("*.bundle")) if PATCHES else ():
        yield from real_patches(bundle)
