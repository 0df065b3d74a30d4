"""What jobs of the real clients run unasked, and the options that they are started with."""

from tests.jobs.test_real_clients import command
from tests.jobs.watching import ended, next_approval
from tests.rig.script import Say, Shell


def test_a_read_job_looks_at_commits_and_changes_nothing(client, team, sandbox, model):
    sandbox.run("sh", "-c", "echo Committed-line > file && git add . && git commit -qm Add")
    sneaks = "git diff --output=made HEAD~", "git log > made", "git log; touch made", "git tag made", "> file"
    steps = [Shell("git show HEAD"), *map(Shell, sneaks), Shell("export A=1 > made")]
    model.on("", lambda _: steps.pop(0) if steps else Say("Reviewed."), times=50)  # a denial ends some clients' turn
    task = ended(team, team.json("spawn", client.name, "Review")["id"])
    assert task.status == "done" and model.seen("+Committed-line") and not steps
    assert sandbox.run("sh", "-c", "git status --porcelain; git tag").stdout == ""
    assert {each.by for each in team.human.approvals(answered=20).approvals} <= {"bridge"}


def test_allowed_commands_run_unasked_and_one_answer_can_cover_the_job(client, team, sandbox, model):
    team.run("settings", "--allow", "mkdir *")
    lines = "mkdir -p 'one two'", "mkdir three && mkdir four", "sh -c 'echo x >> count'", "sh -c 'echo x >> count'"
    steps = [command(client, line) for line in lines]
    model.on("", lambda _: steps.pop(0) if steps else Say("Made."), times=50)
    task = team.json("spawn", client.name, "Make", "--access", "ask")["id"]
    compound = next_approval(team)
    assert compound.detail == lines[1]
    team.human.decide(compound.id, "deny")
    team.run("decide", next_approval(team).id, "allow", "--for-job")
    assert ended(team, task).status == "done" and (sandbox.project / "count").read_text() == "x\nx\n"
    assert sorted(path.name for path in sandbox.project.iterdir()) == [".git", "README.md", "count", "one two"]
