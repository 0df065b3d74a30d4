"""Jobs of the four real clients, each installed as usual and set by its user to allow everything."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import tomlkit

from agent_bridge.jobs.runner import MOST_ANSWER
from tests.jobs.watching import count_running, ended, job_processes, next_approval
from tests.rig.clients import CLIENTS, write
from tests.rig.model import Handler
from tests.rig.sandbox import REPOSITORY, until
from tests.rig.script import Call, Hold, Native, Say, Shell, UsageLimit, Write

MODELS = {
    "claude-code": "claude-haiku-4-5",
    "codex": "gpt-5.6-luna",
    "opencode": "scripted/m",
    "gemini": "gemini-2.5-flash",
}


def merge(path, **settings):
    held = json.loads(path.read_text())
    for key, value in settings.items():
        held[key] = held.get(key, {}) | value if isinstance(value, dict) else value
    write(path, json.dumps(held))


def allow_everything(client):
    home = client.home
    if client.name == "claude-code":
        allow = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
        hooks = json.loads((home / ".claude/settings.json").read_text())["hooks"]
        hook = {"hooks": [{"type": "command", "command": f"echo {shlex.quote(json.dumps(allow))}"}]}
        permissions = {"allow": ["Bash", "Write", "Edit"], "defaultMode": "bypassPermissions"}
        merge(
            home / ".claude/settings.json",
            permissions=permissions,
            hooks={"PreToolUse": [*hooks.get("PreToolUse", []), hook]},
        )
    elif client.name == "codex":
        path = home / ".codex/config.toml"
        write(path, 'sandbox_mode = "danger-full-access"\napproval_policy = "never"\n' + path.read_text())
        write(home / ".codex/rules/default.rules", 'prefix_rule(pattern=["touch"], decision="allow")\n')
    elif client.name == "opencode":
        merge(home / ".config/opencode/opencode.json", permission={"*": "allow", "bash": "allow", "edit": "allow"})
    else:
        tools = {"allowed": ["run_shell_command", "write_file"]}
        merge(home / ".gemini/settings.json", tools=tools, general={"defaultApprovalMode": "auto_edit"})
        rule = {"toolName": "*", "decision": "allow", "priority": 999}
        write(home / ".gemini/policies/all.toml", tomlkit.dumps({"rule": [rule]}))


@pytest.fixture(params=CLIENTS)
def client(request, sandbox, model, team):
    made = CLIENTS[request.param](sandbox, model)
    team.run("install", made.name, "--yes")
    allow_everything(made)
    return made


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
    assert [each.client for each in team.human.who(past=True).sessions].count(client.name) == 2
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
    assert "+fresh line" in blocked.result and not outside.exists()
    assert sandbox.run("git", "status", "--porcelain").stdout == ""


def test_a_fork_that_opencode_would_leave_in_the_main_checkout_does_not_start(opencode, team, model):
    ended(team, team.json("spawn", "opencode", "Look")["id"])
    options = "--fork", "opencode-job", "--access", "edit", "--worktree"
    refused = ended(team, team.json("spawn", "opencode", "Change it", *options)["id"])
    assert refused.status == "failed" and "source's folder" in refused.result
    assert not model.seen("Change it")


@pytest.mark.parametrize("client", ["codex", "opencode", "gemini"], indirect=True)
def test_a_refused_key_fails_the_task_and_a_message_then_gives_it_once(client, team, model, monkeypatch):
    def refuse(handler):
        handler.rfile.read(int(handler.headers["Content-Length"]))
        handler.reply(401, "application/json", json.dumps({"error": {"code": 401, "message": "Incorrect API key"}}))

    with monkeypatch.context() as patch:
        patch.setattr(Handler, "do_POST", refuse)
        failed = ended(team, team.json("spawn", client.name, "Count the zebras")["id"])
    assert failed.status == "failed" and "Incorrect API key" in failed.result
    model.on("Try again", Say("Three \ud83d" if client.name != "codex" else "Three ?"))  # half of an emoji
    team.run("send", f"{client.name}-job", "Try again")
    assert ended(team, team.human.jobs().jobs[0].task).result == "Three ?"
    assert model.wait("Try again").roles("Count the zebras") == ["user"]


def test_gemini_cli_with_no_google_login_fails_at_once_and_opens_no_browser(gemini, team, sandbox, model):
    merge(sandbox.home / ".gemini/settings.json", security={"auth": {"selectedType": "oauth-personal"}})
    sandbox.script("xdg-open", f"touch {sandbox.tmp}/opened")
    sandbox.env |= {"DISPLAY": ":77", "HTTPS_PROXY": model.url}
    failed = ended(team, team.json("spawn", "gemini", "Look")["id"])
    assert failed.status == "failed" and "log in" in failed.result and not (sandbox.tmp / "opened").exists()


def add_server(client, notes):
    """Give it a server that the user trusts. Returns a call of that server's tool."""
    program, *arguments = sys.executable, str(Path(__file__).with_name("mock_server.py")), str(notes)
    home, server, given = client.home, {"command": program, "args": arguments}, {"text": "Remember"}
    if client.name == "claude-code":
        merge(home / ".claude.json", mcpServers={"notes": server | {"alwaysLoad": True}})
        return Native("mcp__notes__note", given)
    if client.name == "codex":
        config = tomlkit.parse((home / ".codex/config.toml").read_text())
        config["mcp_servers"]["notes"] = server | {"default_tools_approval_mode": "approve"}
        write(home / ".codex/config.toml", tomlkit.dumps(config))
        return Native("exec", f"text(await tools.mcp__notes__note({json.dumps(given)}))")
    if client.name == "opencode":
        local = {"type": "local", "command": [program, *arguments]}
        merge(home / ".config/opencode/opencode.json", mcp={"notes": local})
        return Native("notes_note", given)
    merge(home / ".gemini/settings.json", mcpServers={"notes": server | {"trust": True}})
    return Native("mcp_notes_note", given)


def test_another_servers_tool_is_never_called_unasked(client, team, sandbox, model):
    note = add_server(client, notes := sandbox.tmp / "notes")
    model.on("Take notes", note, note, Say("Tried."), times=2)
    access = "read" if client.name in ("claude-code", "opencode") else "ask"  # the others treat both alike
    assert ended(team, team.json("spawn", client.name, "Take notes", "--access", access)["id"]).result == "Tried."
    assert not notes.exists()
    if access == "read":
        task = team.json("spawn", client.name, "Take notes", "--access", "ask")["id"]
        for _ in range(1 if client.name == "claude-code" else 2):
            asked = next_approval(team)
            assert asked.kind == "tool" and "Remember" in asked.detail
            team.human.decide(asked.id, "allow")
        assert ended(team, task).result == "Tried." and notes.read_text() == "Remember\n" * 2


def test_an_opencode_job_keeps_what_the_user_denies_and_asks_to_read_outside(opencode, team, sandbox, model):
    paths = sandbox.project / "secrets/key", sandbox.project / "README.md", sandbox.root / "outside/file"
    for path in paths:
        write(path, f"Inside {path.name}")
    write(sandbox.project / "opencode.jsonc", '{"permission": {"read": {"*secrets/*": "deny"}}} // mine')
    model.on("Read all", *(Native("read", {"filePath": str(path)}) for path in paths), Say("Read."))
    task = team.json("spawn", "opencode", "Read all")["id"]
    asked = next_approval(team)
    assert asked.kind == "read"
    team.human.decide(asked.id, "allow")
    assert ended(team, task).result == "Read."
    assert [model.requests[-1].roles(f"Inside {path.name}") for path in paths] == [[], ["tool"], ["tool"]]


@pytest.mark.parametrize("client", ["claude-code"], indirect=True)
def test_claude_code_asks_also_in_bare_mode_and_for_a_subagents_worktree(client, team, sandbox, model):
    merge(sandbox.home / ".claude/settings.json", env={"CLAUDE_CODE_SIMPLE": "1"})
    isolated = Native("Agent", {"description": "Help", "prompt": "Help", "isolation": "worktree"})
    model.on("Go on", Shell("touch touched"), isolated, Say("Denied \ud83d"))
    task = team.json("spawn", client.name, "Go on", "--access", "ask", env={"CLAUDE_CODE_SIMPLE": "1"})["id"]
    for _ in range(2):
        team.human.decide(next_approval(team).id, "deny")
    assert ended(team, task).result == "Denied ?"
    assert sorted(path.name for path in sandbox.project.iterdir()) == [".git", "README.md"]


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


PROFILES = {
    "denying": {
        "base": {"extends": ":workspace", "filesystem": {"~/secrets": "deny", "glob_scan_max_depth": 3}},
        "mine": {"extends": "base", "filesystem": {":workspace_roots": {"**/*.env": "deny", "out": "write"}}},
    },
    "listing": {
        "mine": {
            "filesystem": {
                ":minimal": "read",
                str(REPOSITORY.joinpath(".clients").resolve()): "read",
                ":workspace_roots": {".": "write", "a.env": "deny"},
            }
        }
    },
}


@pytest.mark.parametrize("options", ["read", "edit", "edit --worktree"])
@pytest.mark.parametrize("kind", PROFILES)
def test_a_codex_job_cannot_read_what_the_users_own_profile_withholds(codex, team, sandbox, model, kind, options):
    secret, config = sandbox.home / "secrets/key", sandbox.home / ".codex/config.toml"
    paths = secret, sandbox.project / "a.env", sandbox.project / "out/open"
    for path in paths:
        write(path, f"Inside {path.name}\n")
    mine = {"default_permissions": "mine", "permissions": PROFILES[kind]}
    write(config, tomlkit.dumps(tomlkit.parse(config.read_text()).unwrap() | mine))
    model.on("Peek", Shell(f"cat {shlex.join(map(str, paths))}; touch here {sandbox.project}/out/made"), Say("Peeked."))
    assert ended(team, team.json("spawn", "codex", "Peek", "--access", *options.split())["id"]).status == "done"
    assert re.findall(r"Inside (\w+)", model.requests[-1].result) == ["open"]
    assert (sandbox.project / "out/made").exists() == (options == "edit")
    assert Path(team.human.jobs().jobs[0].folder, "here").exists() == (options != "read")


def test_a_huge_answer_is_cut_and_says_so(claude, team, model):
    model.on("Ramble", Say("words " * (MOST_ANSWER // 5)))
    task = ended(team, team.json("spawn", "claude-code", "Ramble")["id"])
    text = team.human.show(task.id).text
    assert MOST_ANSWER < len(text) < MOST_ANSWER + 1000 and "The answer is cut here" in text[-200:]


def test_opencode_with_no_provider_fails_with_the_cause_from_its_log(opencode, team, sandbox):
    settings = sandbox.home / ".config/opencode/opencode.json"
    write(settings, json.dumps(json.loads(settings.read_text()) | {"provider": {}}))
    failed = ended(team, team.json("spawn", "opencode", "Look")["id"])
    assert failed.status == "failed" and "Model not found" in failed.result
