import pytest

from tests.dialects.speaker import until_waiting

HUB = "agent-comm-hub"


@pytest.fixture
def pair(speak):
    return speak(HUB, "planner"), speak(HUB, "builder")


def test_connecting_registers_and_two_windows_of_a_client_share_no_inbox(speak):
    first, second = speak(HUB, client="kimi"), speak(HUB, client="kimi")
    assert [each["id"] for each in first.bridge_peers()["peers"]] == ["kimi-project", "kimi-project-2"]
    registered = first.bridge_register(peerId="kimi:shop", alias="The shop")
    assert registered == {
        "ok": True,
        "peerId": "kimi:shop",
        "alias": "The shop",
        "peers": ["kimi:shop", "kimi-project-2"],
    }
    assert "already taken" in second.refused("bridge_register", peerId="kimi:shop")["error"]
    assert "already taken" in second.refused("bridge_register", peerId="all")["error"]
    second.bridge_chat(to="kimi:shop", message="only for the first")
    assert second.bridge_poll()["messages"] == []
    assert second.bridge_status()["peers"][0] | {"lastSeenMs": 0} == {
        "id": "kimi:shop",
        "alias": "The shop",
        "client": "kimi",
        "clientName": "kimi",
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
    record = planner.bridge_task_status(ref=ref)["task"]
    assert record | content == record and planner.bridge_tasks()["tasks"] == [record]
    assert [(each["status"], each["applied"]) for each in record["acks"]] == [("accepted", True), ("working", True)]
    part = {"id": "builder", "peerId": "builder", "status": "working", "progress": 50, "acks": record["acks"]}
    assert record["assignees"] == [part]
    builder.bridge_chat(to="planner", message="see the branch cart", ref=ref)
    builder.bridge_ack(ref=ref, status="done", note="ported")
    heard = [planner.bridge_wait(ref=ref)["message"] for _ in range(5)]
    assert [each["kind"] for each in heard] == ["ack", "ack", "chat", "ack", "ack"]
    assert [heard[at]["content"]["status"] for at in (0, 1, 3)] == ["accepted", "working", "done"]
    assert heard[0]["content"] == {"status": "accepted"} and heard[3]["content"]["note"] == "ported"
    assert heard[1]["content"] == {"status": "working", "note": "half of it", "progress": 50}
    assert heard[4]["repeat"] and heard[4]["content"] == {"status": "done", "note": "ported"}
    assert [each["content"] for each in planner.bridge_poll()["messages"]] == ["on another matter"]
    late = builder.bridge_ack(ref=ref, status="working")
    assert late.items() >= {"ref": ref, "status": "done", "late": True, "to": "planner", "kind": "ack"}.items()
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
    assert "no task" in builder.refused("bridge_task_status", ref=chat)["error"]
    builder.bridge_ack(ref=chat, status="done")
    assert planner.bridge_wait(ref=chat)["message"]["content"] == {"status": "done"}


def test_a_discussion_on_one_thread_ends_after_five_hops(team, pair):
    planner, builder = pair
    nothing = builder.bridge_wait(timeoutMs=20)
    assert nothing["type"] == "timeout" and nothing["waitedMs"] >= 19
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
    assert checker.bridge_group_list() == {
        "groups": [{"id": "web", "members": ["planner", "checker"], "createdBy": "planner"}]
    }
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


def test_tasks_wait_for_their_id_whether_or_not_the_closed_window_had_read_them(speak):
    today, lead = speak(HUB, client="kimi"), speak(HUB, "lead")
    today.bridge_register(peerId="kimi:shop")
    begun = lead.bridge_task(to="kimi:shop", prompt="Count the seals")["id"]
    today.bridge_poll()
    given = today.bridge_task(to="lead", prompt="Find the map")["id"]
    today.leave("kimi:shop")
    unread = lead.bridge_task(to="kimi:shop", prompt="Count the walruses")["id"]
    tomorrow = speak(HUB, client="kimi")
    tomorrow.bridge_register(peerId="kimi:shop")
    offers = {each["id"]: each["content"] for each in tomorrow.bridge_poll()["messages"] if each["kind"] == "task"}
    assert offers[unread] == {"prompt": "Count the walruses"} and offers[begun]["prompt"] == "Count the seals"
    assert [tomorrow.bridge_ack(ref=ref, status="done")["status"] for ref in (begun, unread)] == ["done", "done"]
    lead.bridge_ack(ref=given, status="done", note="In the drawer")
    assert tomorrow.bridge_poll()["messages"][0]["content"] == {"status": "done", "note": "In the drawer"}


@pytest.mark.parametrize("dialect", [HUB, ""])
def test_a_client_with_no_conversation_id_comes_back_to_its_name_and_its_mail(team, sandbox, speak, dialect):
    speak(dialect, client="kimi").leave("kimi-project")
    assert "the next window" in team.human.send("kimi-project", "while you were away").render()
    for elsewhere in (speak(HUB, client="kimi", cwd=sandbox.home), speak(HUB, client="minimax")):
        assert elsewhere.bridge_poll()["messages"] == []
    again, beside = speak(HUB, client="kimi"), speak(HUB, client="kimi")
    assert (again.bridge_peers()["self"], beside.bridge_peers()["self"]) == ("kimi-project", "kimi-project-2")
    assert [each["content"] for each in again.bridge_poll()["messages"]] == ["while you were away"]


def test_a_chat_about_a_task_does_not_amend_it_and_the_note_comes_as_it_was_written(pair):
    planner, builder = pair
    ref = planner.bridge_task(to="builder", prompt="Port it\n\nDeliverable: this is the prompt's own")["id"]
    assert builder.bridge_wait()["message"]["content"] == {"prompt": "Port it\n\nDeliverable: this is the prompt's own"}
    receipt = planner.bridge_chat(to="builder", message="How is it going?", ref=ref, priority=2)
    assert (receipt["from"], receipt["to"], receipt["kind"]) == ("planner", "builder", "chat") and receipt["ts"]
    builder.bridge_ack(ref=ref, status="working")
    note = "Ported.\n" * 900
    assert builder.bridge_ack(ref=ref, status="done", note=note, artifacts=[{"name": "a"}])["status"] == "done"
    heard = planner.bridge_wait(ref=ref, terminalOnly=True)
    assert heard["message"]["content"] == {"status": "done", "note": note}
    assert [each["content"] for each in heard["skipped"]] == [{"status": "working"}, '[{"name":"a"}]']
    [chat] = builder.bridge_wait(maxMessages=5)["messages"]
    assert (chat["content"], chat["priority"]) == ("How is it going?", 2)
    assert chat["id"] not in [each["id"] for each in builder.bridge_history(since=chat["seq"])["messages"]]


def test_a_peer_leaves_the_hub_until_it_registers_again(pair):
    planner, builder = pair
    planner.bridge_chat(to="builder", message="kept")
    assert "remove another" in planner.refused("bridge_unregister", peer="builder")["error"]
    assert [builder.bridge_unregister()["peerId"] for _ in range(2)] == ["builder", None]
    assert [each["id"] for each in planner.bridge_peers()["peers"]] == ["planner"]
    assert "unknown peer" in planner.refused("bridge_chat", to="builder", message="hello")["error"]
    assert "not registered" in builder.refused("bridge_poll")["error"]
    assert builder.bridge_register(peerId="builder")["peers"] == ["planner", "builder"]
    assert [each["content"] for each in builder.bridge_poll()["messages"]] == ["kept"]
