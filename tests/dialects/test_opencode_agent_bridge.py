from tests.dialects.speaker import until_waiting
from tests.history import formats

DIALECT = "opencode-agent-bridge"


def test_a_dispatch_notifies_once_when_the_turn_ends_and_check_has_the_result(sandbox, speak):
    caller, worker = speak(DIALECT, "caller"), speak(DIALECT, thread="worker-id")
    worker.hook("UserPromptSubmit", prompt="Mind the importer")
    worker.hook("Stop")
    me = worker.agent_bridge_get_self_metadata()
    assert (me["sessionID"], me["title"]) == ("worker-id", "Mind the importer")
    speak(DIALECT, "stranger", cwd=sandbox.home)
    assert [each["sessionID"] for each in caller.agent_bridge_sessions()["sessions"]] == ["caller", "worker-id"]
    assert caller.agent_bridge_sessions(keyword="IMPORTER")["sessions"] == [me]

    caller.agent_bridge_dispatch(target="worker-id", message="Count the rows.")
    task = worker.agent_bridge_check()
    assert "> Count the rows." in task and 'agent_bridge_notify(sender="t1", message=RESULT)' in task
    formats.codex(sandbox.home, [("user", "Mind the importer"), ("assistant", "There are 12.")], "worker-id")
    worker.hook("Stop", last_assistant_message="There are 12.")
    assert "already ended" in worker.agent_bridge_notify(message="There are 12.")
    checked = caller.agent_bridge_check(target="worker-id", limit=1)
    assert "idle" in checked.splitlines()[0] and "> There are 12." in checked and "> Mind" not in checked
    assert caller.added.count("outcome of t1") == 1
    assert caller.agent_bridge_check() == "No new mail."


def test_two_dispatchers_to_one_target_each_hear_of_their_own_task(speak):
    ana, bo, worker = (speak(DIALECT, name) for name in ("ana", "bo", "worker"))
    assert "Nothing was dispatched" in worker.refused("agent_bridge_notify")
    ana.agent_bridge_dispatch(target="worker", message="apples")
    bo.agent_bridge_dispatch(target="worker", message="pears")
    assert "t2 from bo, t1 from ana" in worker.refused("agent_bridge_notify")
    worker.agent_bridge_notify(sender="bo", message="3 pears")
    assert "already ended" in worker.agent_bridge_notify(sender="bo", message="3 pears")
    worker.agent_bridge_notify(message="5 apples")
    for caller, own, other in ((ana, "5 apples", "pears"), (bo, "3 pears", "apples")):
        told = caller.agent_bridge_check()
        assert told.count(own) == 1 and other not in told


def test_wait_returns_the_whole_reply_and_refuses_a_circle(team, speak):
    caller, worker = speak(DIALECT, "caller"), speak(DIALECT, "worker")
    waiting = caller.start("agent_bridge_wait", target="worker", message="Write the report.")
    until_waiting(team, "caller")
    assert "worker -> caller -> worker" in worker.refused("agent_bridge_wait", target="caller", message="You first.")
    aside = team.human.send("caller", "an aside").id
    worker.agent_bridge_notify(message="a line\n" * 5000 + "the end")
    reply = caller.finish(waiting)
    assert reply.count("> a line") == 5000 and reply.endswith("> the end")
    # The client may have given up on so long a call, so no other mail is staked on it.
    assert not caller.added and team.receipt(aside) == "queued"

    assert "Timed out" in caller.agent_bridge_wait(target="worker", message="Take your time.", timeout=0.05)
    worker.agent_bridge_notify(message="late, but here")
    assert "> late, but here" in caller.agent_bridge_check()


def test_after_a_bare_notify_the_waiter_gets_the_answer_that_follows(team, speak):
    caller, worker = speak(DIALECT, "caller"), speak(DIALECT, thread="worker-id")
    worker.hook("UserPromptSubmit", prompt="Mind the importer")
    waiting = caller.start("agent_bridge_wait", target="worker-id", message="Count the rows.")
    until_waiting(team, "caller")
    worker.agent_bridge_check()
    assert "Now give your answer" in worker.agent_bridge_notify()
    worker.hook("Stop", last_assistant_message="There are 12.")
    assert "> There are 12." in caller.finish(waiting)
