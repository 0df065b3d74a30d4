import pytest

from tests.dialects.speaker import until_waiting

HUB = "agent-comm-hub"


@pytest.fixture
def pair(speak):
    return speak(HUB, "planner"), speak(HUB, "builder")


def test_connecting_registers_and_two_windows_of_a_client_share_no_inbox(speak):
    first, second = speak(HUB, client="kimi"), speak(HUB, client="kimi")
    assert [each["id"] for each in first.bridge_peers()["peers"]] == ["kimi-project", "kimi-project-2"]
    assert first.bridge_register(peerId="kimi:shop") == {"ok": True, "peerId": "kimi:shop"}
    assert "already taken" in second.refused("bridge_register", peerId="kimi:shop")["error"]
    assert "already taken" in second.refused("bridge_register", peerId="all")["error"]
    second.bridge_chat(to="kimi:shop", message="only for the first")
    assert second.bridge_poll()["messages"] == []
    assert second.bridge_status()["peers"][0] | {"lastSeenMs": 0} == {
        "id": "kimi:shop",
        "client": "kimi",
        "connected": True,
        "state": "idle",
        "queued": 1,
        "status": "",
        "lastSeenMs": 0,
    }
    assert "bridge_peers lists" in second.refused("bridge_chat", to="kimi:shpo", message="hello")["error"]


def test_an_id_passes_to_the_next_window_with_the_mail_that_queued_meanwhile(speak):
    today, other = speak(HUB, client="kimi"), speak(HUB, client="minimax")
    today.bridge_register(peerId="kimi:shop")
    other.bridge_group_create(group="shop", members=["kimi:shop"])
    today.leave("kimi:shop")
    other.bridge_chat(to="kimi:shop", message="while you were away")
    assert "taken" in other.refused("bridge_register", peerId="kimi:shop")["error"]
    tomorrow = speak(HUB, client="kimi")
    tomorrow.bridge_register(peerId="kimi:shop")
    other.bridge_group_send(group="shop", message="welcome back")
    assert [each["content"] for each in tomorrow.bridge_poll()["messages"]] == ["while you were away", "welcome back"]


def test_a_task_is_accepted_worked_on_and_delivered_while_its_sender_loops_on_wait(pair):
    planner, builder = pair
    content = {"prompt": "Port the cart.\n\nContext: none", "context": "It is in shop/", "deliverable": "A branch"}
    ref = planner.bridge_task(to="builder", threadId="cart", **content)["id"]
    builder.bridge_peers()
    (task,) = builder.bridge_poll()["messages"]
    assert (task["kind"], task["id"], task["from"], task["content"]) == ("task", ref, "planner", content)
    assert [each["status"] for each in builder.bridge_tasks(role="received", status="pending")["tasks"]] == ["pending"]
    builder.bridge_chat(to="planner", message="on another matter")
    builder.bridge_ack(ref=ref, status="accepted")
    builder.bridge_ack(ref=ref, status="working", note="half of it", progress=50)
    assert planner.bridge_task_status(ref=ref)["assignees"] == [{"id": "builder", "status": "working", "progress": 50}]
    builder.bridge_chat(to="planner", message="see the branch cart", ref=ref)
    builder.bridge_ack(ref=ref, status="done", note="ported")
    heard = [planner.bridge_wait(ref=ref)["message"] for _ in range(5)]
    assert [each["kind"] for each in heard] == ["ack", "ack", "chat", "ack", "ack"]
    assert [heard[at]["content"]["status"] for at in (0, 1, 3)] == ["accepted", "working", "done"]
    assert heard[1]["content"]["progress"] == 50 and "ported" in heard[3]["content"]["note"]
    assert heard[4]["repeat"] and heard[4]["content"] == {"status": "done", "note": "ported"}
    assert [each["content"] for each in planner.bridge_poll()["messages"]] == ["on another matter"]
    assert builder.bridge_ack(ref=ref, status="working") == {"ok": True, "ref": ref, "status": "done", "late": True}
    steps = [each["status"] for each in planner.bridge_task_status(ref=ref)["timeline"]]
    assert steps == ["pending", "accepted", "working", "done", "late: working"]
    assert planner.bridge_tasks(role="received")["tasks"] == planner.bridge_poll()["messages"] == []


def test_tasks_that_are_rejected_fail_or_run_out_of_time(pair):
    planner, builder = pair
    for status in ("rejected", "failed"):
        ref = planner.bridge_task(to="builder", prompt="Rewrite it all")["id"]
        assert "not to you" in planner.refused("bridge_ack", ref=ref, status="done")["error"]
        builder.bridge_ack(ref=ref, status=status, note="too large")
        assert planner.bridge_poll(**{"from": "builder"})["messages"][0]["content"]["status"] == status
    ref = planner.bridge_task(to="builder", prompt="Be quick", timeoutMs=50)["id"]
    assert planner.bridge_wait(ref=ref)["message"]["content"]["status"] == "timeout"
    assert [each["status"] for each in planner.bridge_tasks(role="sent", limit=2)["tasks"]] == ["timeout", "failed"]
    chat = planner.bridge_chat(to="builder", message="never mind")["id"]
    assert "no task" in builder.refused("bridge_ack", ref=chat, status="done")["error"]


def test_a_discussion_on_one_thread_ends_after_five_hops(team, pair):
    planner, builder = pair
    assert builder.bridge_wait(timeoutMs=20) == {"type": "timeout"}
    waiting = builder.start("bridge_wait", threadId="schema", **{"from": "planner"})
    until_waiting(team, "builder")
    planner.bridge_chat(to="all", message="lunch")
    ref = planner.bridge_chat(to="builder", message="one table or two?", threadId="schema")["id"]
    assert builder.finish(waiting)["message"]["id"] == ref
    for hop in range(5):
        speaker, listener, to = (planner, builder, "builder") if hop % 2 else (builder, planner, "planner")
        sent = speaker.bridge_chat(to=to, message=f"hop {hop}", ref=ref)["id"]
        heard = listener.bridge_wait(threadId="schema")["message"]
        assert (heard["ref"], heard["content"]) == (ref, f"hop {hop}")
        ref = sent
    assert "hop limit exceeded" in planner.refused("bridge_chat", to="builder", message="again", ref=ref)["error"]
    planner.bridge_chat(to="builder", message="to sum up", threadId="schema-2")
    assert [each["content"] for each in builder.bridge_history(limit=2)["messages"]] == ["to sum up", "hop 4"]
    assert [each["content"] for each in builder.bridge_poll()["messages"]] == ["lunch", "to sum up"]


def test_groups(speak, pair):
    (planner, builder), checker = pair, speak(HUB, "checker")
    assert planner.bridge_group_create(group="web", members=["builder"])["group"]["members"] == ["planner", "builder"]
    planner.bridge_group_send(group="web", message="first")
    planner.bridge_group_add_member(group="web", member="checker")
    planner.bridge_group_remove_member(group="web", member="builder")
    planner.bridge_chat(to="web", message="second")
    assert "No group" in planner.refused("bridge_group_add_member", group="wbe", member="checker")["error"]
    assert checker.bridge_group_list() == {"groups": [{"id": "web", "members": ["planner", "checker"]}]}
    for member, text in ((builder, "first"), (checker, "second")):
        assert [(each["channel"], each["content"]) for each in member.bridge_poll()["messages"]] == [("web", text)]
    planner.bridge_group_delete(group="web")
    assert checker.bridge_group_list() == {"groups": []}
    assert [each["content"] for each in checker.bridge_history(channel="web")["messages"]] == ["second", "first"]
    assert [each["content"] for each in checker.bridge_history(peer="builder")["messages"]] == ["first"]


def test_a_long_queue_and_a_long_text_arrive_whole_and_outlive_the_daemon(team, speak):
    builder, script = speak(HUB, "builder"), team.join("script")
    texts = [*map(str, range(230)), 'a "long" one\n' * 9000]
    for text in texts:
        script.send("builder", text)
    team.kill_daemon()
    got, more = [], True
    while more:
        page = builder.bridge_poll()
        got, more = got + page["messages"], page["more"]
    assert [each["content"] for each in got] == texts
    assert builder.bridge_history(ref=got[-1]["id"])["messages"][0]["content"] == texts[-1]
