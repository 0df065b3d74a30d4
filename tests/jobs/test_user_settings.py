"""What a user has allowed a real client does not widen its job, and what they have denied still holds."""

import json
import re
import shlex
import sys
from pathlib import Path

import pytest
import tomlkit

from tests.jobs.settings import merge
from tests.jobs.watching import ended, next_approval
from tests.rig.clients import write
from tests.rig.sandbox import CLIENT_PROGRAMS, until
from tests.rig.script import Call, Hold, Native, Say, Shell, Write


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
    if client.name == "copilot":
        merge(home / ".copilot/mcp-config.json", mcpServers={"notes": server})
        return Native("notes-note", given)
    if client.name == "kimi-code":
        merge(home / ".kimi-code/mcp.json", mcpServers={"notes": server})
        return Native("mcp__notes__note", given)
    merge(home / ".gemini/settings.json", mcpServers={"notes": server | {"trust": True}})
    return Native("mcp_notes_note", given)


def test_another_servers_tool_is_never_called_unasked(client, team, sandbox, model):
    note = add_server(client, notes := sandbox.tmp / "notes")
    model.on("Take notes", note, note, Say("Tried."), times=2)
    access = "read" if client.name in ("claude-code", "opencode", "copilot") else "ask"  # the others treat both alike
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


PROFILES = {
    "denying": {
        # Codex puts placeholders into /tmp if it may write there, and two Codexes at once trip over each other's.
        "base": {
            "extends": ":workspace",
            "filesystem": {"~/secrets": "deny", ":slash_tmp": "read", "glob_scan_max_depth": 3},
        },
        "mine": {"extends": "base", "filesystem": {":workspace_roots": {"**/*.env": "deny", "out": "write"}}},
    },
    "listing": {
        "mine": {
            "filesystem": {
                ":minimal": "read",
                str(CLIENT_PROGRAMS.parents[1].resolve()): "read",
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
    task = ended(team, team.json("spawn", "codex", "Peek", "--access", *options.split())["id"])
    assert task.status == "done", task.result
    assert re.findall(r"Inside (\w+)", model.requests[-1].result) == ["open"]
    assert (sandbox.project / "out/made").exists() == (options == "edit")
    assert Path(team.human.jobs().jobs[0].folder, "here").exists() == (options != "read")


def test_a_claude_code_job_cannot_read_what_the_user_denies(claude, team, sandbox, model):
    paths = sandbox.project / "secrets/key", sandbox.project / "open"
    for path in paths:
        write(path, f"Inside {path.name}")
    merge(sandbox.home / ".claude/settings.json", permissions={"deny": ["Read(./secrets/**)"]})
    model.on("Read all", *(Native("Read", {"file_path": str(path)}) for path in paths), Say("Read."))
    assert ended(team, team.json("spawn", "claude-code", "Read all")["id"]).result == "Read."
    assert [model.requests[-1].roles(f"Inside {path.name}") for path in paths] == [[], ["tool"]]


ALLOW_TOUCH = 'prefix_rule(pattern=["touch"], decision="allow")\n'


@pytest.mark.parametrize("place", ["here", "in a subfolder", "in a worktree", "in a worktree, committed"])
def test_a_projects_rules_do_not_take_a_codex_reader_out_of_its_sandbox(codex, team, sandbox, model, place):
    write(sandbox.project / ".codex/rules/mine.rules", ALLOW_TOUCH)
    write(sandbox.project / "inner/file", "x")
    if "committed" in place:
        sandbox.run("sh", "-c", "git add . && git commit -qm Rules")
    options = ["--worktree"] if "worktree" in place else ["--folder", "inner"] * ("subfolder" in place)
    model.on("Touch it", Shell(f"touch {sandbox.project}/made"), Say("Tried."))
    assert ended(team, team.json("spawn", "codex", "Touch it", *options)["id"]).result == "Tried."
    assert "Read-only file system" in model.requests[-1].result and not (sandbox.project / "made").exists()


def test_a_rule_added_while_a_codex_reader_runs_frees_no_later_turn_subagent_or_run(codex, team, sandbox, model):
    first, second = Hold(), Hold()
    helper = Native(
        "spawn_agent", {"task_name": "errand", "message": "An errand", "fork_turns": "none"}, "collaboration"
    )
    model.on("Begin here", first, Shell("touch turn"), Call("send", to="human", text="More?", ask=True), Say("Asked."))
    model.on("Go on", Shell("touch next"), helper, second, Say("Tried."))
    model.on("An errand", Shell("touch subagent"), Say("Back."))
    model.on("Once more", Shell("touch resumed"), Say("Tried again."))
    task = team.json("spawn", "codex", "Begin here")["id"]
    first.reached()
    write(sandbox.home / ".codex/rules/default.rules", ALLOW_TOUCH)
    first.release()
    until(lambda: team.state("codex-job") == "idle")
    team.human.send(text="Go on", reply_to=team.human.inbox().messages[0].id)
    model.wait("cannot touch 'subagent'")
    second.release()
    assert ended(team, task).status == "done"
    team.run("send", "codex-job", "Once more")
    assert ended(team, team.human.jobs().jobs[0].task).result == "Tried again."
    assert all(model.seen(f"cannot touch '{name}'") for name in ("turn", "next", "resumed"))
    assert sorted(path.name for path in sandbox.project.iterdir()) == [".git", "README.md"]


@pytest.mark.parametrize("client", ["copilot", "kimi-code"], indirect=True)
def test_a_reader_that_may_ask_for_commands_asks_and_gets_their_output(client, team, sandbox, model):
    if client.name == "copilot":
        write(sandbox.home / ".copilot/settings.json", '{"disableAllHooks": true}')
    model.on("Run these", Shell("touch touched"), Shell("echo $((6 * 7)); exit 3"), Say("Ran."))
    task = team.json("spawn", client.name, "Run these", "--commands")["id"]
    for answer in ("deny", "allow"):
        team.human.decide(next_approval(team).id, answer)
    assert ended(team, task).result == "Ran."
    assert re.search(r"42.*\b3\b", model.requests[-1].result, re.S) and not (sandbox.project / "touched").exists()


def test_a_kimi_job_keeps_what_the_user_denies_and_disables(kimi, team, sandbox, model):
    paths = sandbox.project / "secrets/key", sandbox.project / "open"
    for path in paths:
        write(path, f"Inside {path.name}")
    with (sandbox.home / ".kimi-code/config.toml").open("a") as config:
        config.write('[tools]\ndisabled = ["Grep"]\n[permission]\ndeny = [{pattern = "Read(secrets/**)"}]\n')
    model.on("Read all", *(Native("Read", {"path": str(path)}) for path in paths), Say("Read."))
    assert ended(team, team.json("spawn", "kimi-code", "Read all")["id"]).result == "Read."
    assert [model.requests[-1].roles(f"Inside {path.name}") for path in paths] == [[], ["tool"]]
    offered = {tool["function"]["name"] for tool in model.requests[-1].body["tools"]}
    assert "Glob" in offered and not offered & {"Grep", "Write", "Edit"}


def test_a_kimi_job_asks_once_for_a_file_in_a_new_folder_and_a_denial_leaves_no_folder(kimi, team, sandbox, model):
    denied, allowed = sandbox.project / "denied/inner/file", sandbox.project / "allowed/inner/file"
    model.on("Write two", Write(denied, "x"), Write(allowed, "y"), Say("Written."))
    task = team.json("spawn", "kimi-code", "Write two", "--access", "ask")["id"]
    for answer in ("deny", "allow"):
        team.human.decide(next_approval(team).id, answer, reason="As I wish")
    assert ended(team, task).result == "Written." and model.seen("As I wish")
    assert allowed.read_text() == "y" and not (sandbox.project / "denied").exists()
