"""The night: a real lead starts ten real jobs with `land`, and finds nine merged without having minded them."""

import re

from tests.landing.repo import LINES, Repo, changed
from tests.rig.desk import Desk
from tests.rig.sandbox import until
from tests.rig.script import Call, Hold, Say, Write

CHECK = """
if test -e bad.txt && grep -q bad bad.txt; then echo "FAILED test_bad"; exit 1; fi
if grep -qs taken left.txt && grep -qs taken right.txt; then echo "FAILED test_both"; exit 1; fi
! grep -q '^<<<<<<<' shared.txt
"""
WORK = {
    "slow": {},
    "red": {"bad.txt": "bad\n"},
    "ours": changed(2, "ours"),
    "theirs": changed(2, "theirs"),
    "left": {"left.txt": "taken\n"},
    "right": {"right.txt": "taken\n"},
    **{f"plain{number}": {f"file{number}.txt": "work\n"} for number in range(4)},
}
TIME_LIMIT = 600


def test_ten_jobs_in_the_evening_are_nine_landings_in_the_morning():
    with Desk() as desk:
        model, team, repo = desk.model, desk.team, Repo(desk.sandbox.project)
        repo.commit({"shared.txt": LINES, "check.sh": CHECK})
        settings = f'[projects."{repo.root}"]\ncheck = "sh check.sh"\n[jobs]\nconcurrency = 10\n'
        team.configure(settings)
        names, holds = {}, {name: Hold() for name in WORK}

        def writing(name, files):
            """Steps that write files in that job's worktree with its client's own tool."""
            task = f"t{list(WORK).index(name) + 1}"

            def step(file, text):
                [root] = (repo.root / ".agent-bridge/worktrees").glob(f"{task}-*")
                (root / file).unlink(missing_ok=True)  # a client overwrites only a file that its model has read
                return Write(root / file, text)

            return [lambda _, file=file, text=text: step(file, text) for file, text in files.items()]

        def began(name):
            return lambda request: names.setdefault(name, request.session) and holds[name]

        def heard(name, words):
            return lambda request: request.session == names.get(name) and words in request.text

        for name, files in WORK.items():
            steps = began(name), *writing(name, files), Say(f"I have built the part called {name}.")
            model.on(re.compile(rf"background job.*Build {name}\b", re.S), *steps)
        model.on(heard("red", "FAILED test_bad"), *writing("red", {"bad.txt": "good\n"}), Say("Mended."))
        for name in ("ours", "theirs"):
            model.on(heard(name, "conflicts with main"), *writing(name, changed(2, "both")), Say("Resolved."))
        for name in ("left", "right"):
            model.on(heard(name, "FAILED test_both"), *writing(name, {f"{name}.txt": "free\n"}), Say("Mended."))

        def spawning(number, name):
            def step(_):
                # Only the first job is to reach its time limit, however slow this machine is.
                if number == 1:
                    model.wait("Build slow", client="codex")
                team.configure(f"{settings}time_limit = {TIME_LIMIT if number else 20}\n")
                client = "claude-code" if number % 2 else "codex"
                return Call("spawn", client=client, prompt=f"Build {name}", access="edit", land=True)

            return step

        desk.clients["claude-code"].arguments = ("--permission-mode", "acceptEdits")
        lead = desk.open("claude-code")
        model.on("Good night", *(spawning(*each) for each in enumerate(WORK)), Say("All are started."))
        lead.prompt("Good night")
        lead.wait_for("All are started.", timeout=120)
        evening = model.seen(session=lead.session)
        for hold in holds.values():
            hold.reached(120)
        for name in WORK.keys() - {"slow"}:
            holds[name].release()
        until(lambda: repo.history()[2:], "the first landing", 200)
        team.kill_daemon()
        morning = model.wait("landed on main", session=lead.session, timeout=150)

        landings = {each.ref: each.status for each in team.human.landings().landings}
        assert landings == {"t1": "failed"} | {f"t{number}": "landed" for number in range(2, 11)}, morning.text
        assert team.human.tasks(["t1"]).tasks[0].status == "timeout"
        assert "both" in repo.read("shared.txt") and repo.read("bad.txt") == "good\n"
        assert {repo.read("left.txt"), repo.read("right.txt")} == {"taken\n", "free\n"}
        judge = repo.worktree("judge")
        for commit in repo.history()[1:]:
            judge.git("reset", "-q", "--hard", commit)
            desk.sandbox.run("sh", "check.sh", cwd=judge.root)
        assert repo.branches() == {"main", "judge"}
        assert not team.human.approvals(answered=50).approvals and not team.human.needs().needs
        assert not team.human.inbox().messages
        until(lambda: not team.human.tasks(status="open").tasks and desk.state(lead.name) == "idle")
        wakes = model.seen(session=lead.session, after=evening[-1])
        read = [each.result for each in evening[1:]] + [each.text for each in wakes]
        assert len(wakes) <= 2 and len("".join(read).encode()) <= 4096
