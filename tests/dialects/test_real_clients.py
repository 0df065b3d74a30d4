"""A dialect as the installer sets it up, on real clients."""

import json

import pytest

from tests.rig.clients import ClaudeCode, Codex, Opencode
from tests.rig.desk import Desk
from tests.rig.script import Call, Native, Say, Shell


def test_opencode_has_the_six_names_and_is_woken_to_do_a_dispatch():
    with Desk([Opencode], "--dialect", "opencode-agent-bridge") as desk:
        window, model = desk.open("opencode"), desk.model
        echo = Shell("echo id=$OPENCODE_SESSION_ID in=$OPENCODE_SESSION_CWD")
        window.turn("introduce yourself", Native("agent_bridge_get_self_metadata", {}), echo)
        request = model.wait("sessionID")
        names = {each["function"]["name"] for each in request.body["tools"]}
        six = ("dispatch", "wait", "notify", "check", "sessions", "get_self_metadata")
        assert {name for name in names if "bridge" in name} == {f"agent_bridge_{name}" for name in six}
        assert json.loads(request.result)["sessionID"] == request.session
        assert model.seen(f"id={request.session} in={desk.sandbox.project}")

        model.on("Call agent_bridge_check with no target", Native("agent_bridge_check", {}), Say("There are 7."))
        caller = desk.team.mcp("caller", "--dialect", "opencode-agent-bridge")
        reply = caller.call("agent_bridge_wait", target=request.session, message="Count the tables.", timeout=30)
        assert "> There are 7." in reply
        assert desk.as_a_peers(model.wait("Count the tables."), "Count the tables.")

        desk.close_windows()
        desk.reaches(window, "offline")
        model.on("Count the views", Say("There are 2."))
        reply = caller.call("agent_bridge_wait", target=request.session, message="Count the views.", timeout=35)
        assert "> There are 2." in reply
        continued = model.wait("Count the views")
        assert continued.session == request.session and continued.roles("introduce yourself") == ["user"]
        assert [each.access for each in desk.team.human.jobs().jobs] == ["read"]


@pytest.mark.parametrize(
    ("kind", "dialect", "hint", "answer"),
    [
        (ClaudeCode, "board", "post_message(replyTo=1,", Call("post_message", replyTo=1, message="Port 81.")),
        (Codex, "claude-bridge", "peer_reply(inReplyTo=", Call("peer_reply", inReplyTo="m1", content="Port 81.")),
    ],
    ids=["claude-code", "codex"],
)
def test_a_woken_client_is_told_how_to_answer_in_its_dialect(kind, dialect, hint, answer):
    with Desk([kind], "--dialect", dialect) as desk:
        window = desk.open(kind.name)
        # A window this new may get a notice in place of the mail.
        desk.model.on("Call get_messages to read", Call("get_messages"), answer, Say("Answered."))
        desk.model.on(hint, answer, Say("Answered."))
        assert desk.peer.send(window.name, "Which port?", wait=40).answer.text == "Port 81."
