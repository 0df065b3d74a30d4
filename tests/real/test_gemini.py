"""What is particular to the real Gemini CLI. The cases run in order, in a window that nothing can wake."""

import pytest

from tests.real.hooked import check_that_escape_ends_busy_and_flags_the_task, check_that_late_mail_continues_the_turn
from tests.real.notices import ARM, NOTICE
from tests.real.tasks import take_task, task
from tests.rig.clients import Gemini
from tests.rig.desk import Desk, word
from tests.rig.script import Call, Hold, Native, Say, Shell, UsageLimit


@pytest.fixture(scope="module")
def desk():
    with Desk([Gemini]) as made:
        yield made


@pytest.fixture(scope="module")
def window(desk):
    return desk.open("gemini")


def test_who_and_send_say_that_it_cannot_be_woken_and_the_next_prompt_tells_it(desk, window):
    assert "cannot be woken" in desk.live()[window.name].render()
    assert "cannot be woken" in desk.peer.send(window.name, text := word("mail")).render()
    request = window.turn(prompt := word("hello"), Call("inbox"))
    first = desk.model.wait(prompt).text
    assert NOTICE in first and ARM not in first
    assert request.roles(text) == ["tool"]


def test_mail_during_the_last_response_continues_the_turn(desk, window):
    check_that_late_mail_continues_the_turn(desk, window)


def test_mail_skips_a_failed_tool_whose_result_the_model_never_gets(desk, window):
    missing = Native("read_file", {"file_path": str(desk.sandbox.project / "missing")})
    desk.model.on("read it", hold := Hold(), missing, Shell("echo next"))
    window.prompt("read it")
    hold.reached()
    desk.peer.send(window.name, text := word("mail"))
    hold.release()
    assert desk.as_a_peers(desk.model.wait(text), text)
    desk.reaches(window, "idle")


def test_the_final_answer_alone_is_the_inferred_result(desk, window):
    ref = take_task(desk, window, Shell("echo counting"), Say(answer := word("answer")))
    (done,) = desk.peer.tasks([ref], wait=30).tasks
    assert (done.status, done.result, done.inferred) == ("done", answer, True)
    window.wait_idle()


def test_busy_ends_on_escape_and_the_task_is_flagged(desk, window):
    check_that_escape_ends_busy_and_flags_the_task(desk, window)


def test_a_dialog_shows_as_waiting_until_it_is_dismissed(desk, window):
    file = desk.sandbox.project / "touched"
    desk.model.on("touch it", Shell(f"touch {file}"))
    window.prompt("touch it")
    desk.reaches(window, "waiting")
    window.wait_for("Allow once")
    window.escape()
    desk.reaches(window, "idle")
    assert not file.exists()


def test_an_approved_command_shows_as_busy_while_it_runs(desk, window):
    gate = desk.sandbox.project / word("gate")
    desk.model.on("wait for it", Shell(f"sh -c 'until [ -e {gate} ]; do sleep 0.1; done'"))
    window.prompt("wait for it")
    desk.reaches(window, "waiting")
    window.wait_for("Allow once")
    window.press_until("Enter", lambda: "Allow once" not in window.screen())
    desk.reaches(window, "busy")
    gate.touch()
    desk.reaches(window, "idle")


def test_a_subagent_leaves_the_mail_to_its_parent(desk, window):
    errand, text, hold = word("errand"), word("mail"), Hold()
    done = Native("complete_task", {"result": {"response": "Back."}})
    desk.model.on(errand, hold, Call("who"), Shell("echo looking"), done)
    desk.model.on("use a helper", Native("invoke_agent", {"agent_name": "generalist", "prompt": errand}))
    window.prompt("use a helper")
    hold.reached()
    desk.peer.send(window.name, text)
    hold.release()
    request = desk.model.wait(text)
    assert request.roles("use a helper") and request.roles(text) == ["tool"]
    assert desk.model.seen(f"You are {window.name}.", after=hold.request)
    desk.reaches(window, "idle")


def test_a_cleared_window_is_a_new_session_and_a_resumed_one_the_old(desk, window):
    window.turn(word("give"), Call("delegate", to="peer", prompt="Sort the imports."))
    name, session, known = window.name, desk.live()[window.name].id, set(desk.live())
    window.clear()
    desk.newcomer(window, known)
    assert desk.state(name) == "offline"
    assert f"You are {window.name}." in window.turn(word("who"), Call("who")).result
    known = {each.name for each in desk.human.who().sessions}
    again = desk.open("gemini", "--resume", session)
    assert again.name == name
    again.until(lambda: "x" in again.draft()[:1] or again.keys("x"), "it to take keys")  # it drops them while it loads
    again.keys("C-u")
    assert again.turn(word("who"), Call("who")).roles(f"You are {name}. Your open work")
    assert {each.name for each in desk.human.who().sessions} == known


def test_a_usage_limit_is_no_result(desk, window):
    ref = take_task(desk, window, *[UsageLimit()] * 20)
    window.wait_for("2. Stop")
    window.until(lambda: "2. Stop" not in window.screen() or window.keys("2"), "the dialog to close")
    window.until(lambda: task(desk, ref).status == "blocked", "the task to be blocked")
    assert "quota" in task(desk, ref).problem
    assert desk.state(window.name) == "limited"
