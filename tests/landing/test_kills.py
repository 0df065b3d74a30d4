"""A real daemon lands while it is killed and while the user edits and commits, at steps that a seed chooses."""

import random
import sys

import pytest

from tests.landing.repo import LINES, Repo, changed
from tests.rig.sandbox import need, until

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the checks need a POSIX shell")

STEPS = ["merge", "merge", "merge", "merge-tree", "commit-tree", "status", "add", "remove", "update-ref", "diff-tree"]
# Stands in for git. It stops once, before or after the subcommand that the file `armed` names.
PAUSING_GIT = """
pause() {{ touch {at}/paused; until test -e {at}/go; do sleep 0.01; done; }}
if read word when 2>/dev/null < {at}/armed; then
  case " $* " in *" $word "*) rm {at}/armed 2>/dev/null || when= ;; *) when= ;; esac
fi
test -z "$when" && exec {git} "$@"
test $when = before && pause
{git} "$@"; status=$?
test $when = after && pause
rm {at}/go {at}/paused
exit $status
"""


def is_green(repo, commit):
    files = repo.files(commit)
    return "bad" not in files and not {"left", "right"} <= files


class User:
    """Edits the main checkout, and remembers every byte that is not committed."""

    def __init__(self, repo, chance):
        self.repo, self.chance, self.files, self.staged = repo, chance, {}, {}

    def edit(self):
        # The landings change the first three of these.
        name = self.chance.choice(["shared.txt", "file0", "run.log", "mine", "draft"])
        text = None if name == "mine" and (self.repo.root / name).exists() else f"{self.chance.random()}\n"
        self.repo.write({name: text})
        self.files[name] = text
        if text and self.chance.random() < 0.4:
            self.repo.git("add", "--force", name)
            self.staged[name] = text

    def commit(self):
        self.repo.write({(name := f"note{self.chance.random()}"): ""})
        self.repo.git("add", name)
        self.repo.git("commit", "-qm", "A note", "--only", name)

    def check_nothing_changed(self):
        for name, text in self.files.items():
            assert (self.repo.read(name) if (self.repo.root / name).exists() else None) == text, name
        for name, text in self.staged.items():
            assert self.repo.git("show", f":{name}") == text.strip(), name

    def give_up_edits(self):
        self.check_nothing_changed()
        for name in self.files:
            if name in self.repo.files("HEAD"):
                self.repo.git("checkout", "HEAD", "--", name)
            else:
                self.repo.git("rm", "-q", "--cached", "--force", "--ignore-unmatch", name)
                (self.repo.root / name).unlink(missing_ok=True)
        self.files, self.staged = {}, {}


@pytest.mark.parametrize("seed", range(3))
def test_the_target_is_never_red_each_lands_once_and_no_uncommitted_byte_changes(team, sandbox, seed):
    chance, repo, at = random.Random(seed), Repo(sandbox.project), sandbox.tmp
    repo.commit({"shared.txt": LINES, "mine": "old\n", ".gitignore": "*.log\n"})
    work = {
        **{f"plain{number}": {f"file{number}": "work\n"} for number in range(3)},
        **{name: {name: "work\n"} for name in ("bad", "left", "right")},
        **{name: changed(2, name) for name in ("ours", "theirs")},
        "ignored": {"run.log": "work\n"},
    }
    names = [repo.branch(name, work[name]) for name in chance.sample(sorted(work), len(work))]
    team.configure(f'[projects."{repo.root}"]\ncheck = "test ! -e bad && ! (test -e left && test -e right)"')
    sandbox.script("git", PAUSING_GIT.format(at=at, git=need("git")))
    user, asked, kills = User(repo, chance), [], 0

    def landings():
        return {each["ref"]: each for each in team.json("landings")["landings"]}

    def is_at_rest():
        return all(each["status"] != "queued" or " waits to land" in each["text"] for each in landings().values())

    def disturb():
        """Stop the daemon's git at some step, and act there. Returns False if the queue came to rest first."""
        nonlocal kills
        (at / "arming").write_text(f"{chance.choice(STEPS)} {chance.choice(['before', 'after'])}\n")
        (at / "arming").rename(at / "armed")
        until(lambda: (at / "paused").exists() or is_at_rest(), "a pause", 120)
        try:
            (at / "armed").unlink()
            return False
        except FileNotFoundError:
            until((at / "paused").exists)
        chance.choice([user.edit, user.edit, user.commit, user.give_up_edits])()
        if chance.random() < 0.6:
            team.kill_daemon()
            kills += 1
        (at / "go").touch()
        until(lambda: not (at / "paused").exists())
        user.check_nothing_changed()
        team.run("status")  # the next daemon must have the sandbox's PATH
        return True

    while names:
        asked += (group := [names.pop() for _ in range(3)])
        team.run("land", *group)
        for _ in range(4):
            if not disturb():
                break
    until(is_at_rest, "the queue to rest", 120)
    team.run("stop")
    user.give_up_edits()
    team.run("land", "--wait", "100", *[ref for ref in asked if ref in repo.branches() or ref == "plain1"])

    landed = {ref for ref, each in landings().items() if each["status"] == "landed"}
    assert landed >= {"plain0", "plain1", "plain2", "ignored"} and "bad" not in landed and kills
    assert len(landed & {"left", "right"}) == len(landed & {"ours", "theirs"}) == 1
    assert all(is_green(repo, commit) for commit in repo.history())
    subjects = repo.git("log", "--format=%s").splitlines()
    assert all(subjects.count(f"Merge branch '{name}' into main") <= 1 for name in work)
    assert all(landings()[name]["checked"] for name in landed)
    assert repo.branches() == {"main", *work} - landed
    assert len(repo.git("worktree", "list").splitlines()) == 1 and repo.git("status", "--porcelain") == ""
