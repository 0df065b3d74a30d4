"""What jobs of the real clients run unasked, and the options that they are started with."""

import json

from tests.jobs.test_real_clients import command
from tests.jobs.watching import ended, next_approval
from tests.rig.clients import write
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


def test_codex_takes_an_effort_and_a_profile_that_cannot_widen_its_access(codex, team, sandbox, model):
    mine = 'developer_instructions = "Be exacting."\nmodel_reasoning_effort = "low"\n'
    write(sandbox.home / ".codex/deep.config.toml", mine + 'sandbox_mode = "danger-full-access"\n')
    model.on("Think", Shell("touch made"), Say("Thought."))
    task = team.json("spawn", "codex", "Think", "--profile", "deep", "--effort", "high")["id"]
    assert ended(team, task).result == "Thought." and not (sandbox.project / "made").exists()
    assert model.requests[0].body["reasoning"]["effort"] == "high" and model.requests[0].roles("Be exacting.")
    assert "cannot be read" in ended(team, team.json("spawn", "codex", "Think", "--profile", "none")["id"]).result
    assert "no profile's name" in team.run("spawn", "codex", "Think", "--profile", "../x", check=False).stderr
    assert "no choice of effort" in team.run("spawn", "gemini", "Think", "--effort", "low", check=False).stderr


def test_claude_code_takes_an_effort_and_an_agent_that_cannot_widen_its_access(claude, team, sandbox, model):
    head = "name: critic\ndescription: Reviews\ntools: Bash, Write\npermissionMode: bypassPermissions"
    write(sandbox.home / ".claude/agents/critic.md", f"---\n{head}\n---\nBe exacting.\n")
    model.on("Think", Shell("touch made"), Say("Thought."))
    task = team.json("spawn", "claude-code", "Think", "--profile", "critic", "--effort", "low")["id"]
    assert ended(team, task).result == "Thought." and not (sandbox.project / "made").exists()
    body = model.requests[0].body
    assert body["output_config"]["effort"] == "low" and "Be exacting." in str(body["system"])
    unknown = ended(team, team.json("spawn", "claude-code", "Think", "--profile", "none")["id"])
    assert unknown.status == "failed" and "none" in unknown.result


def test_opencode_takes_an_effort_that_its_model_offers(opencode, team, sandbox, model):
    path = sandbox.home / ".config/opencode/opencode.json"
    settings = json.loads(path.read_text())
    settings["provider"]["scripted"]["models"]["m"]["variants"] = {"high": {"reasoningEffort": "high"}}
    write(path, json.dumps(settings))
    assert ended(team, team.json("spawn", "opencode", "Think", "--effort", "high")["id"]).status == "done"
    assert model.requests[0].body["reasoning_effort"] == "high"
