"""Antigravity as its published descriptions have it. This process stands in for the program."""

import json
import subprocess

import pytest

from tests.rig.sandbox import until

ID = "antigravity.google/conversation_id"


@pytest.fixture
def hook(team):
    def run(event, conversation="one", **fields):
        payload = {"conversationId": conversation, "workspacePaths": [str(team.sandbox.project)], **fields}
        return json.loads(team.run("hook", "antigravity", "--event", event, input=json.dumps(payload)).stdout)

    return run


def test_each_conversation_on_one_connection_is_a_session(team, hook):
    client = team.mcp(client="antigravity-client")
    for conversation in ("one", "two"):
        client.call("me", meta={ID: conversation}, name=f"agent-{conversation}")
    hook("PreInvocation", invocationNum=0)
    assert {each.name: each.state for each in team.human.who().sessions} == {"agent-one": "busy", "agent-two": "idle"}


def test_hooks_carry_a_notice_and_never_a_peers_words(team, hook):
    peer = team.join("peer")
    hook("PreInvocation", invocationNum=0)
    peer.send("one", "first secret")
    (step,) = hook("PreInvocation", invocationNum=1)["injectSteps"]
    peer.send("one", "second secret")
    ending = hook("Stop", terminationReason="NO_TOOL_CALL")
    assert "1 unread message" in step["ephemeralMessage"]
    assert ending["decision"] == "continue" and "2 unread messages" in ending["reason"]
    assert "secret" not in str([step, ending])
    assert hook("Stop") == {}


@pytest.mark.parametrize(
    ("reason", "status"), [("NO_TOOL_CALL", "done"), ("ERROR", "blocked"), ("CANCELED", "offered")]
)
def test_only_a_turn_that_ends_by_itself_gives_a_result(team, hook, reason, status):
    peer, client = team.join("peer"), team.mcp(client="antigravity-client")
    hook("PreInvocation", invocationNum=0)
    task = peer.delegate("one", "Count them.").id
    assert "Count them." in client.call("inbox", meta={ID: "one"})
    client.call("who", meta={ID: "one"})
    hook("Stop", terminationReason=reason, finalModelOutput="Seven.")
    assert peer.tasks([task]).tasks[0].status == status


def test_the_command_that_it_is_asked_to_run_ends_with_the_next_mail(team, hook):
    peer = team.join("peer")
    (step,) = hook("PreInvocation", invocationNum=0)["injectSteps"]
    hook("Stop")
    assert "cannot be woken" in peer.who(query="antigravity").render()
    command, env = step["ephemeralMessage"].splitlines()[-1], team.sandbox.env | {"ANTIGRAVITY_CONVERSATION_ID": "one"}
    shell = ["powershell", "-Command"] if command.startswith("&") else ["sh", "-c"]
    watcher = subprocess.Popen([*shell, command], env=env, stdout=subprocess.PIPE, text=True)
    until(lambda: peer.who(query="antigravity").sessions[0].wakeable, "the watcher")
    assert hook("PreInvocation", invocationNum=0) == {}
    peer.send("one", "Wake up.")
    assert "Wake up." in watcher.communicate(timeout=30)[0]


def test_it_is_not_asked_for_ever_to_start_a_watcher_that_fails(hook):
    assert [bool(hook("PreInvocation", invocationNum=0)) for _ in range(5)] == [True, True, True, False, False]


def test_a_leaked_conversation_id_binds_nothing(team):
    inherited = {"ANTIGRAVITY_CONVERSATION_ID": "elsewhere"}
    assert "--as NAME" in team.run("who", env=inherited, check=False).stderr
    assert team.json("--as", "helper", "who", env=inherited)["me"] == "helper"
