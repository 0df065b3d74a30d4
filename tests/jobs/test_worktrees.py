"""A job's worktree on real git: how it is prepared, what is committed, what counts as its work, and when it may go."""

import os
import shutil
from pathlib import Path

import pytest

from agent_bridge.model.errors import Refused
from agent_bridge.runner import changes, preparation, removal, worktrees


class Tree:
    """A worktree, made as a runner makes it."""

    def __init__(self, sandbox, source=None, name="t1-ab", setup="", after=()):
        self.sandbox, self.source = sandbox, str(source or sandbox.project)
        self.folder, self.branch = worktrees.choose(self.source, name)
        self.root, self.target = worktrees.root_of(self.folder, self.branch), worktrees.checked_out(self.source)
        self.start = worktrees.create(self.source, self.folder, self.branch, "", self.target, after)
        self.problems = preparation.prepare(self.root, self.source, setup, hook=True)

    def sh(self, script):
        return sh(self.sandbox, script, self.folder)

    def save(self):
        return changes.save(self.folder, self.branch, self.start, self.target, "Do the work")

    def changed(self):
        work = self.save()
        return [each.path for each in changes.files(self.root, work.base, work.head)]

    def remove(self, **options):
        return removal.remove(self.source, self.folder, self.branch, self.target, **options)

    def is_gone(self):
        listed = sh(self.sandbox, "git branch; git worktree list")
        return "t1-ab" not in listed and os.listdir(Path(self.root).parent) == [".gitignore"]


def sh(sandbox, script, folder=None):
    return sandbox.run("sh", "-ec", script, cwd=folder or sandbox.project).stdout.strip()


@pytest.fixture(autouse=True)
def project(sandbox, monkeypatch):
    monkeypatch.setenv("HOME", str(sandbox.home))
    sh(sandbox, r"printf '*.secret\n.env\ndata/\n' > .gitignore; git add .; git commit -qm Ignore")


@pytest.fixture
def tree(sandbox):
    return Tree(sandbox)


def test_all_that_a_job_leaves_is_committed_and_no_hook_runs(sandbox, tree):
    assert tree.save().summary == "" and tree.sh("git rev-parse HEAD") == tree.start
    sh(sandbox, "cd .git/hooks; echo 'touch ran; exit 1' | tee pre-commit post-commit; chmod +x pre-commit post-commit")
    tree.sh("echo one > first; git add .; git -c core.hooksPath=none commit -qm Own")
    tree.sh(r"git mv README.md READ; echo three > né; printf '\0\377' > ':(top)*'; echo x > f.secret; git add -f f.*")
    tree.sh("mkdir __pycache__ env; touch __pycache__/a.pyc env/pyvenv.cfg")
    work = tree.save()
    found = {
        each.path: (each.old_path, each.added, each.binary) for each in changes.files(tree.root, work.base, work.head)
    }
    assert found.pop("READ") == ("README.md", 0, False) and found.pop(":(top)*")[2]
    assert found == {name: (name, 1, False) for name in ("first", "né", "f.secret")}
    assert work.committed and work.head == sh(sandbox, f"git rev-parse {tree.branch}") and "(+3 -0)" in work.summary
    assert tree.sh("git log -2 --format=%s") == "Do the work\nOwn" and not Path(tree.root, "ran").exists()
    assert tree.save() == work


def test_a_repository_that_the_job_made_is_named_and_kept(tree):
    tree.sh("git init -q inner; echo x > inner/file")
    assert "inner/ is a repository of its own" in tree.save().summary and "inner/" in tree.remove()


def test_the_summary_stays_short_however_much_has_changed(tree):
    tree.sh("for n in $(seq 300); do seq $n > file$n; done")
    assert tree.save().summary.endswith("file297, file296 and 295 more files (+45150 -0).")


@pytest.mark.parametrize("update", ["git rebase -q main", "git merge -q --no-edit main", "git reset -q --soft HEAD"])
def test_the_diff_has_only_the_jobs_own_work(sandbox, update):
    earlier = Tree(sandbox, name="t2-cd")
    earlier.sh("echo 1 > earlier")
    tree = Tree(sandbox, after=[earlier.save().head])
    tree.sh("test -f earlier; echo 2 > own; git add .; git commit -qm Own")
    sh(sandbox, "echo 3 > theirs; git add .; git commit -qm Theirs")
    tree.sh(f"{update}; echo 4 > late")
    assert tree.changed() == ["late", "own"]


def test_a_merge_is_concluded_only_once_its_conflicts_are_resolved(sandbox, tree):
    tree.sh("echo ours > README.md; git commit -qam Ours")
    sh(sandbox, "echo theirs > README.md; git commit -qam Theirs")
    tree.sh("! git merge main")
    assert not (work := tree.save()).committed and "README.md still has conflict markers" in work.summary
    tree.sh("echo both > README.md")
    assert tree.save().committed and tree.sh("git merge-base --is-ancestor main HEAD; git status -s") == ""


def test_a_branch_of_the_users_that_the_job_has_checked_out_does_not_move(sandbox, tree):
    tree.sh("git branch theirs; git checkout -q theirs; echo x > new")
    assert tree.changed() == ["new"]
    assert sh(sandbox, f"git rev-parse theirs; git show {tree.branch}:new").split() == [tree.start, "x"]
    tree.sh("git checkout -q theirs; echo y > other")
    assert not tree.save().committed and sh(sandbox, "git rev-parse theirs") == tree.start


def test_git_is_not_run_under_settings_that_the_job_wrote(tree):
    tree.sh("rm .git; git init -q; git config filter.x.clean 'touch ran'; echo '* filter=x' > .gitattributes")
    assert "no longer a worktree" in tree.save().summary and "no longer a worktree" in tree.remove()
    assert not Path(tree.root, "ran").exists()


def test_a_worktree_gets_included_files_submodules_setup_and_the_hook_and_none_is_work(sandbox):
    sandbox.run("git", "-c", "protocol.file.allow=always", "submodule", "add", part := sandbox.repository("part"))
    shutil.rmtree(part)  # so it can come only from the user's own copy
    sh(sandbox, r"git commit -qm Part; echo A=1 > .env; echo x > other.secret; echo x > draft; echo x > local.key")
    sh(sandbox, r"echo local.key >> .gitignore; printf '\357\273\277.env\r\ndraft\r\n*.key\r\n' > .worktreeinclude")
    sh(sandbox, r"echo 'cp data/seed hooked; echo no tool; exit 1' > .git/hooks/post-checkout; chmod +x .git/hooks/*")
    tree = Tree(sandbox, setup="mkdir data; cp .env data/seed; echo x >> README.md; echo x >> lock")
    assert tree.problems == ["The post-checkout hook failed: no tool"]
    assert tree.sh("cat hooked local.key; test -f part/README.md; ! ls draft; ! ls other.secret").split() == [
        "A=1",
        "x",
    ]
    assert preparation.prepare(tree.root, tree.source, "exit 1") == [] and tree.changed() == []
    tree.sh("echo more >> lock; echo more >> local.key")
    assert tree.changed() == ["lock"]
    sh(sandbox, f"git merge -q {tree.branch}")
    assert tree.remove() == "local.key is not committed"
    tree.sh("rm local.key; sleep 0.02; echo x > data/results")
    assert "data/ is ignored" in tree.remove()
    tree.sh("rm data/results; git -C part commit -q --allow-empty -m Inner")
    assert "part" in tree.remove()
    tree.sh("git -C part checkout -q HEAD~")
    assert tree.remove() == "" and tree.is_gone()


def test_a_failing_setup_is_named_with_its_output(sandbox):
    [problem] = Tree(sandbox, setup="echo no network >&2; exit 3").problems
    assert problem.endswith("failed: exit status 3.\nno network")


@pytest.mark.parametrize(
    "work",
    [
        "echo x > new",
        "echo x >> README.md",
        "echo x > key.secret",
        "echo x > new; git add .; git commit -qm Work",
        "git checkout -q --detach; echo x > new; git add .; git commit -qm Work",
        "echo x > new; git add .; git commit -qm Work; git checkout -q --detach HEAD~",
    ],
)
def test_work_that_exists_nowhere_else_goes_only_by_force(sandbox, tree, work):
    tree.sh(work)
    assert tree.remove() and Path(tree.folder).is_dir() and tree.branch in sh(sandbox, "git branch")
    assert tree.remove(force=True) == "" and tree.is_gone()


@pytest.mark.parametrize("later", ["true", "echo later > one; git commit -qam Later", "git checkout -qb other HEAD~"])
@pytest.mark.parametrize("how", ["merge -q --no-edit B", "merge -q --squash B; git commit -qm S", "cherry-pick ..B"])
def test_work_that_has_landed_by_any_means_is_removed(sandbox, tree, how, later):
    tree.sh("echo 1 > one; git add .; git commit -qm One; echo 2 > two; git add .; git commit -qm Two")
    tree.sh("mkdir __pycache__; touch __pycache__/a.pyc; echo same > .env")
    sh(
        sandbox,
        f"echo same > .env; echo x > x; git add .; git commit -qm X; git {how.replace('B', tree.branch)}; {later}",
    )
    assert tree.remove() == "" and tree.is_gone()


def test_work_of_which_a_part_has_landed_is_kept(sandbox, tree):
    tree.sh("echo 1 > one; git add .; git commit -qm One; echo ' 1' > one; git commit -qam Indent")
    sh(sandbox, f"git cherry-pick -x {tree.branch}~")
    assert "not merged" in tree.remove()


def test_a_later_run_gets_its_folder_back(sandbox, tree):
    tree.sh("echo x > new")
    tree.save()
    shutil.rmtree(tree.folder)
    assert "not merged" in tree.remove()
    assert worktrees.create(tree.source, tree.folder, tree.branch, tree.start) == tree.start
    sh(sandbox, f"git merge -q {tree.branch}")
    assert tree.remove() == ""
    tree.start = worktrees.create(tree.source, tree.folder, tree.branch, tree.start)
    assert Path(tree.folder, "new").exists() and tree.changed() == []


def test_a_repository_with_no_commit_is_refused(sandbox):
    sandbox.run("git", "init", "-q", sandbox.root / "empty")
    with pytest.raises(Refused, match="no commit"):
        worktrees.choose(str(sandbox.root / "empty"), "t1-ab")


def test_a_submodules_worktree_lies_in_its_checkout(sandbox):
    sandbox.run("git", "-c", "protocol.file.allow=always", "submodule", "add", sandbox.repository("part"))
    tree = Tree(sandbox, sandbox.project / "part")
    tree.sh("echo one > new")
    assert Path(tree.folder).is_relative_to(tree.source) and tree.changed() == ["new"]


def test_what_a_sparse_checkout_leaves_out_is_not_deleted(sandbox):
    sh(sandbox, "mkdir a b; echo x | tee a/f b/f; git add .; git commit -qm More; git sparse-checkout set a")
    tree = Tree(sandbox, sandbox.project / "a")
    tree.sh("echo one > new")
    assert tree.changed() == ["a/new"]


def test_a_worktree_is_cleaned_up_after_the_one_that_it_started_from(sandbox, tree):
    inner = Tree(sandbox, tree.folder, "t2-cd")
    assert tree.remove() == inner.remove() == ""
