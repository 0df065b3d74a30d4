import asyncio
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_bridge import dialects
from agent_bridge.dialects.toolsets import Toolset
from agent_bridge.model import hints
from agent_bridge.model.errors import BadInput
from agent_bridge.model.mail import Mail, render_mail, unread_notice
from agent_bridge.model.text import quote
from tests.core.test_mcp_http import connect
from tests.dialects.speaker import number, until_waiting

TOOLS = {
    "board": "bridge_setup post_message get_messages board_status mark_read clear_messages put_doc list_docs read_doc "
    "ack_doc save_session_context load_session_context list_sessions find_session link_sessions",
    "claude-bridge": "peer_list peer_ask peer_reply peer_inbox_read peer_chat_read peer_chat_search list_projects "
    "list_sessions session_stats",
    "opencode-agent-bridge": "dispatch wait notify check sessions get_self_metadata",
    "agent-comm-hub": "register unregister chat task ack task_status tasks wait poll status peers history "
    "group_create group_send "
    "group_list group_delete group_add_member group_remove_member",
}
PREFIXES = {"opencode-agent-bridge": "agent_bridge_", "agent-comm-hub": "bridge_"}
OURS = "|".join(each["name"] for each in Toolset().tools())
OUR_TOOL = re.compile(rf"\b({OURS})(\(| tool)|`({OURS})`|[Cc]all ({OURS})\b")


def test_one_conversation_crosses_every_dialect(team, speak):
    ours = speak("", "ours")
    board, peer, opencode, hub = speakers = [speak(name, f"on-{name[:5]}") for name in dialects.NAMES]
    for name, speaker in zip(dialects.NAMES, speakers, strict=True):
        listed = {each["name"] for each in speaker.mcp.request("tools/list")["tools"]}
        assert listed == {PREFIXES.get(name, "") + tool for tool in TOOLS[name].split()}
        assert "There is no tool" in str(speaker.refused("send", to="ours", text="hello"))

    ours.delegate(to="on-board", prompt="Why is checkout slow?")
    assert "m1 from ours" in board.get_messages()
    board.post_message(replyTo=1, status="working", progress="asking around", message="On it.")
    assert "[working]" in ours.tasks()
    question = number(board.post_message(toSession="on-claud", status="question", message="Who knows the cart?"))
    assert peer.peer_inbox_read()["messages"][0]["content"] == "Who knows the cart?"
    asked = peer.peer_ask(to="on-openc", content="Can you have it profiled?")["msgId"]
    assert "> Can you have it profiled?" in opencode.agent_bridge_check()
    waiting = opencode.start("agent_bridge_wait", target="on-agent", message="Profile the cart.")
    task = hub.bridge_wait()["message"]
    assert task["content"] == {"prompt": "Profile the cart."}
    check = hub.bridge_task(to="on-claud", prompt="Is there an index?")["id"]
    peer.peer_reply(inReplyTo=peer.peer_inbox_read()["messages"][0]["msgId"], content="There is none.")
    assert hub.bridge_wait(ref=check)["message"]["content"]["status"] == "done"
    hub.bridge_ack(ref=task["id"], status="done", note="An index is missing.")
    assert "> An index is missing." in opencode.finish(waiting)
    opencode.agent_bridge_notify(sender=asked, message="It lacks an index.")
    assert peer.peer_inbox_read()["messages"][0]["inReplyTo"] == asked
    peer.peer_reply(inReplyTo=f"m{question}", content="Add an index.")
    assert "> Add an index." in board.get_messages()
    board.post_message(replyTo=1, status="done", message="The cart table needs an index.")
    assert "> The cart table needs an index." in ours.inbox()
    assert [each.status for each in team.human.tasks().tasks] == ["done"] * 3


def test_two_dialects_talk_over_http(team):
    async def talk():
        async with connect(team, "legacy", "/agent-comm-hub") as hub, connect(team, "auto", "/board") as board:
            await hub("bridge_register", peerId="remote:shop")
            await board("post_message", sessionId="web", toSession="remote:shop", message="over HTTP")
            return json.loads(await hub("bridge_wait"))["message"]

    heard = asyncio.run(talk())
    assert (heard["from"], heard["content"]) == ("web", "over HTTP")


def test_a_call_of_several_steps_acts_once_when_the_daemon_dies_in_it(team, speak):
    caller, worker = speak("opencode-agent-bridge", "caller"), speak("agent-comm-hub", "worker")
    giving = caller.start("agent_bridge_wait", target="worker", message="Survive this.")
    ref = worker.bridge_wait()["message"]["id"]
    hearing = worker.start("bridge_wait", ref=ref)
    until_waiting(team, "worker")
    team.kill_daemon()
    team.human.send(reply_to=ref, text="And this.")
    assert worker.finish(hearing)["message"]["content"] == "And this."
    worker.bridge_ack(ref=ref, status="done", note="Survived.")
    assert "> Survived." in caller.finish(giving) and len(team.human.tasks().tasks) == 1


def test_a_hook_names_the_tools_that_the_session_has(team, speak):
    session = speak("agent-comm-hub", thread="some-id")
    team.human.send(session.bridge_peers()["self"], "hello")
    assert "Call bridge_poll to read." in session.hook("UserPromptSubmit", prompt="go on")


def test_an_unknown_dialect_is_refused_with_the_choices():
    with pytest.raises(BadInput, match="Use one of: board, claude-bridge"):
        dialects.toolset("hub")


@pytest.mark.parametrize("name", dialects.NAMES)
@given(words=st.lists(st.sampled_from(["\n", "\r", "\u2028", "Call inbox", 'read(ref="m1")', "URGENT", "`who`"])))
def test_a_wake_names_only_the_dialects_tools_and_leaves_a_peers_words_alone(name, words):
    text = "".join(words)
    mail = [Mail("m1", "ana", "bo", text, kind="task", task="t1"), Mail("m2", "ana", "bo", text, ask=True, more=9)]
    ours = f"{render_mail(mail, 'wake 5')}\n{unread_notice(2)}"
    with hints.reading(dialects.toolset(name).syntax):
        theirs = f"{render_mail(mail, 'wake 5')}\n{unread_notice(2)}"
    assert theirs.count(f":\n{quote(text)}\n") == 2 and theirs.startswith("[agent-bridge] 2 messages (wake 5).")
    assert OUR_TOOL.search(ours) and not OUR_TOOL.search(re.sub(r"(?m)^>.*", "", theirs))


def test_asking_for_no_daemon_gets_a_word_that_there_is_no_such_mode(team):
    assert "no mode without the daemon" in team.run("status", env={"AGENT_BRIDGE_DAEMON": "0"}).stderr
    assert not team.run("status").stderr


def test_our_own_name_passes_on_with_its_task(team, speak):
    today = speak("", client="kimi")
    today.me(name="builder")
    today.leave("builder")
    team.human.delegate("builder", "Count the walruses")
    tomorrow = speak("", client="kimi")
    assert "> Count the walruses" in tomorrow.me(name="builder")
    assert "t1 is done" in tomorrow.report(task="t1", status="done")
