"""Clients as editors and desktop apps run them, and under settings that stand in the bridge's way."""

import json
import subprocess
import threading

import pytest

from agent_bridge.clients import DESKTOP_SERVER
from agent_bridge.wire.home import launch_command
from tests.rig.clients import write
from tests.rig.desk import Desk, word
from tests.rig.sandbox import until
from tests.rig.script import Call

NOTICE = "unread message"


class Editor:
    """Drives a `codex app-server` of its own over stdio, as Codex's extension and desktop app do."""

    def __init__(self, sandbox):
        pipe, command = subprocess.PIPE, [sandbox.bin / "codex", "app-server"]
        self.server = subprocess.Popen(command, cwd=sandbox.project, env=sandbox.env, stdin=pipe, stdout=pipe)
        self.heard, self.number = [], 0
        threading.Thread(target=lambda: self.heard.extend(map(json.loads, self.server.stdout)), daemon=True).start()
        self.call("initialize", clientInfo={"name": "codex_vscode", "version": "1"})

    def call(self, method, **params):
        self.number += 1
        self.server.stdin.write(json.dumps({"id": self.number, "method": method, "params": params}).encode() + b"\n")
        self.server.stdin.flush()
        return until(lambda: [each for each in self.heard if each.get("id") == self.number], method)[0]["result"]

    def turns_ended(self):
        return sum(each.get("method") == "turn/completed" for each in self.heard)


def woken_by_a_notice(desk, name):
    desk.model.on(NOTICE, Call("inbox"))
    sent = desk.peer.send(name, text := word("for-codex"))
    assert sent.recipients[0].outlook == "woke it"
    assert desk.model.wait(text).roles(text) == ["tool"]
    desk.delivered(sent)


def faults(desk, name):
    report = json.loads(desk.sandbox.bridge("doctor", "claude-code", "--json", check=False).stdout)
    return [each for each in report["checks"] if not each["ok"] and each["detail"].startswith(f"{name} ")]


def project_with(desk, settings):
    project = desk.sandbox.repository(word("project"))
    write(path := project / ".claude/settings.json", json.dumps(settings))
    return project, path


def test_a_codex_thread_in_an_editor_is_woken_until_the_editor_closes(desk):
    known, editor = set(desk.live()), Editor(desk.sandbox)
    thread = editor.call("thread/start", cwd=str(desk.sandbox.project))["thread"]["id"]
    editor.call("turn/start", threadId=thread, input=[{"type": "text", "text": "get ready"}])
    until(lambda: editor.turns_ended() == 1, "the first turn")
    (name,) = desk.live().keys() - known
    woken_by_a_notice(desk, name)
    until(lambda: editor.turns_ended() == 2, "the editor to show the woken turn")
    editor.server.stdin.close()
    until(lambda: desk.state(name) == "offline", "the thread to go offline")


def test_without_codexs_control_socket_a_thread_is_woken_only_while_its_window_is_open():
    """So it is on Windows, where Python has no Unix sockets."""
    with Desk() as desk:
        desk.sandbox.bridge("stop")
        window = desk.launch("codex")
        (desk.sandbox.home / ".codex/app-server-control/app-server-control.sock").unlink()
        desk.sandbox.bridge("stop")
        window.turn("get ready")
        desk.newcomer(window, set())
        assert not desk.live()[window.name].push
        woken_by_a_notice(desk, window.name)
        desk.reaches(window, "idle")
        window.kill()
        until(lambda: not any(each.wakeable for each in desk.live().values() if each.name == window.name), "no route")


def test_claude_code_with_no_hooks_gets_each_message_in_one_turn(desk):
    project, path = project_with(desk, {"disableAllHooks": True})
    window = desk.open("claude-code", cwd=project)
    for _ in range(2):
        desk.wakes(window)
    assert len([each for each in desk.model.requests if each.session == window.session and not each.side]) == 2
    [fault] = faults(desk, window.name)
    assert fault["cure"] == f"Remove `disableAllHooks` from {path}."


@pytest.mark.parametrize("how", ["refuses", "strict"])
def test_claude_code_that_cannot_take_a_wake_gets_none_and_all_are_told_why(desk, how):
    project, path = project_with(desk, {"crossSessionInbound": "refuse"} if how == "refuses" else {})
    window = desk.open("claude-code", *(["--strict-mcp-config"] if how == "strict" else []), cwd=project)
    cause = "--strict-mcp-config" if how == "strict" else f"`crossSessionInbound` is set to refuse in {path}"
    sent = desk.peer.send(window.name, text := word("kept"))
    assert sent.recipients[0].outlook.startswith("it cannot be woken") and cause in sent.recipients[0].outlook
    [fault] = faults(desk, window.name)
    assert cause in fault["detail"]
    assert not [each for each in desk.model.requests if each.session == window.session]
    if how == "refuses":
        assert text in window.turn("any mail?", Call("inbox")).result


def test_claude_desktops_server_is_kept_from_its_code_tab(desk):
    program, *args = launch_command("mcp")
    servers = {name: {"command": program, "args": args, "alwaysLoad": True} for name in (DESKTOP_SERVER, "other")}
    window = desk.open("claude-code", f"--mcp-config={json.dumps({'mcpServers': servers})}")
    tools = {tool["name"] for tool in window.turn("get ready").body["tools"]}
    assert {"mcp__bridge__inbox", "mcp__other__inbox"} <= tools
    assert not [name for name in tools if DESKTOP_SERVER in name]


@pytest.mark.parametrize("theirs", [{"cursor_version": "2.0"}, {"hookEventName": "session_start"}])
def test_programs_that_borrow_claude_codes_hooks_get_silence_and_no_session(desk, theirs):
    [group] = json.loads((desk.sandbox.home / ".claude/settings.json").read_text())["hooks"]["SessionStart"]
    payload = {"hook_event_name": "SessionStart", "session_id": "borrowed", "sandboxed": True, **theirs}
    done = desk.sandbox.run("sh", "-c", group["hooks"][0]["command"], input=json.dumps(payload))
    assert (done.stdout, done.stderr) == ("", "")
    assert "borrowed" not in [each.id for each in desk.human.who(past=True).sessions]
