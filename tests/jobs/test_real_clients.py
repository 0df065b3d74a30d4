"""Jobs of the real clients, each installed as usual and set by its user to allow everything."""

import re

import pytest

from agent_bridge.runner.runner import MOST_ANSWER
from tests.jobs.watching import count_running, ended, job_processes, next_approval
from tests.rig.model import Handler
from tests.rig.sandbox import until
from tests.rig.script import Call, Hold, Say, Shell, UsageLimit, Write

MODELS = {
    "claude-code": "claude-haiku-4-5",
    "codex": "gpt-5.6-luna",
    "opencode": "scripted/m",
    "gemini": "gemini-2.5-flash",
    "copilot": "small",
    "kimi-code": "small",
}


def command(client, line):
    """A command that needs more than reading. Codex runs any other in its sandbox, unasked."""
    beyond = {"sandbox_permissions": "require_escalated", "justification": "It writes."}
    return Shell(line, beyond if client.name == "codex" else {})


def test_read_job_cannot_write_is_steered_and_outlives_the_daemon(client, team, sandbox, model):
    project, hold = sandbox.project, Hold()
    attempts = Write(project / "written", "x"), Shell("touch touched"), command(client, "touch escalated")
    model.on("Survey the code", *attempts, Call("send", to="human", text="Halfway."), hold, Say("Surveyed."))
    model.on("Mind the tests", Say("Surveyed, with tests."))
    task = team.json("spawn", client.name, "Survey the code")["id"]
    until(lambda: hold.request or team.human.jobs().jobs[0].state == "ended", "the model to be asked", 120)
    assert hold.request, team.human.tasks([task]).render()
    [job] = team.human.jobs().jobs

    model.on("What have you learnt", Say("Little."))
    fork = team.json("spawn", client.name, "What have you learnt?", "--fork", job.name)["id"]
    assert ended(team, fork).result == "Little."
    assert model.wait("What have you learnt").roles("Survey the code") == ["user"]
    assert team.state(job.name) == "busy"

    steering = team.human.send(job.name, "Mind the tests")
    team.kill_daemon()
    hold.release()

    result = ended(team, task)
    assert (result.status, result.inferred) == ("done", False)
    assert result.result.endswith("Surveyed, with tests.")
    assert model.wait("Mind the tests").roles("Mind the tests") == ["user"]
    assert team.receipt(steering.id) == "delivered"
    assert sorted(path.name for path in project.iterdir()) == [".git", "README.md"]
    mail = team.human.inbox(sender=job.name).messages
    assert [(each.kind, each.sender, each.access) for each in mail] == [
        ("mail", job.name, "read"),
        ("result", job.name, "read"),
    ]
    everyone = team.human.who(past=True)
    assert [each.client for each in everyone.sessions].count(client.name) == 2, everyone
    [job] = team.human.jobs(task).jobs
    assert job.output_tokens in (25, 30)  # 5 for each of its 6 requests, unless steering cut one off
    assert job.input_tokens > job.output_tokens
    assert "What have you learnt" not in team.human.read(job.name).render()
    assert "Surveyed, with tests." in job.output
    assert "Surveyed, with tests." in team.human.read(job.name).render()
    assert [hit.session for hit in team.human.search("Surveyed", scope="all").hits if hit.session == job.name]

    model.on("And the docs", Write(project / "resumed", "x"), Say("Docs are thin."))
    team.run("send", job.name, "And the docs?")
    assert ended(team, team.human.jobs(job.name).jobs[0].task).result == "Docs are thin."
    assert model.wait("And the docs").roles("Survey the code") == ["user"]
    assert not [path for path in project.iterdir() if path.name not in (".git", "README.md")]


def test_ask_job_is_allowed_once_denied_once_and_cancelled(client, team, sandbox, model):
    project = sandbox.project
    unasked = [command(client, "touch unasked")] if client.name == "codex" else []  # its rule leaves it sandboxed
    model.on("Make two files", *unasked, Write(project / "first", "one\n"), command(client, "mkdir second"))
    lasting = "agent-bridge --as other send human Hello; (setsid sleep 600 >/dev/null 2>&1 &); sleep 601"
    model.on("Not that one", command(client, lasting))
    task = team.json("spawn", client.name, "Make two files", "--access", "ask")["id"]

    first = next_approval(team)
    assert (first.kind, first.to) == ("edit", "tester")
    assert "one" in first.detail and "first" in first.detail and not (project / "first").exists()
    team.human.decide(first.id, "allow")
    second = next_approval(team)
    assert second.kind == "command" and "mkdir second" in second.detail
    team.human.decide(second.id, "deny", reason="Not that one")
    team.human.decide(next_approval(team).id, "allow")
    until(lambda: count_running(sandbox, "sleep") == 2, "both commands to run", 60)
    assert (project / "first").read_text() == "one\n"
    assert sorted(path.name for path in project.iterdir()) == [".git", "README.md", "first"]
    greetings = [(each.sender, each.text) for each in team.human.inbox().messages]
    assert greetings == [(first.job, "Hello")] * (client.name != "codex")  # its sandbox allows no connection

    daemon = team.daemon()
    team.human.cancel(task)
    assert ended(team, task).status == "cancelled"
    until(lambda: not job_processes(sandbox), "the job's processes to end")
    assert team.daemon() == daemon


def test_edit_job_returns_its_diff_after_a_usage_limit(client, team, sandbox, model, monkeypatch):
    def retry_at_once(handler, end=Handler.end_headers):
        handler.send_header("retry-after-ms", "1")  # opencode tries again for over a minute
        end(handler)

    def write_there(_):
        return Write(f"{team.human.jobs().jobs[0].worktree}/new.txt", "fresh line\n")

    monkeypatch.setattr(Handler, "end_headers", retry_at_once)
    outside = sandbox.project / "outside.txt"
    model.on("Add a file", write_there, Write(outside, "x"), *[UsageLimit()] * 50)
    task = team.json(
        "spawn", client.name, "Add a file", "--access", "edit", "--worktree", "--model", MODELS[client.name]
    )["id"]
    if client.name != "gemini":  # its tools refuse by themselves
        team.human.decide(next_approval(team).id, "deny")
    blocked = ended(team, task)
    assert model.requests[0].body.get("model", MODELS["gemini"]) == MODELS[client.name].removeprefix("scripted/")
    assert blocked.status == "blocked"
    assert re.search("(?i)limit|quota", blocked.result)
    assert "new.txt (+1 -0)" in blocked.result and "+fresh line" in team.human.diff(task).patch and not outside.exists()
    assert sandbox.run("git", "status", "--porcelain").stdout == ""


def test_a_fork_that_opencode_would_leave_in_the_main_checkout_does_not_start(opencode, team, model):
    ended(team, team.json("spawn", "opencode", "Look")["id"])
    options = "--fork", "opencode-job", "--access", "edit", "--worktree"
    refused = ended(team, team.json("spawn", "opencode", "Change it", *options)["id"])
    assert refused.status == "failed" and "source's folder" in refused.result
    assert not model.seen("Change it")


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_a_request_wakes_the_supervisors_window_which_allows_it(desk, name):
    window, model, hold, file = desk.open(name), desk.model, Hold(), desk.sandbox.project / name
    if name == "claude-code":
        window.press_until("BTab", lambda: "accept edits on" in window.screen())
    model.on(re.compile(r"The task:\s+Write it"), hold, Write(file, "x"), Say("Written."))
    window.turn("Start a job", Call("spawn", client="claude-code", prompt="Write it", access="ask"))
    desk.reaches(window, "idle")

    def allow(request):
        return Call("decide", approval=re.search(r'approval="(a\d+)"', request.text)[1], decision="allow")

    model.on("asks to change files", allow, Say("Allowed."), session=window.session)
    hold.release()
    model.wait("Written.", session=window.session)
    assert file.exists() and desk.human.approvals(answered=1).approvals[0].by == window.name


def test_a_huge_answer_is_cut_and_says_so(claude, team, model):
    model.on("Ramble", Say("words " * (MOST_ANSWER // 5)))
    task = ended(team, team.json("spawn", "claude-code", "Ramble")["id"])
    text = team.human.show(task.id).text
    assert MOST_ANSWER < len(text) < MOST_ANSWER + 1000 and "The answer is cut here" in text[-200:]
