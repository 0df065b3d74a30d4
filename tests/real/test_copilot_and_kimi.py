"""What the real Copilot CLI and Kimi Code need beyond the contract. The cases run in order, in one window of each.

They are installed without `--idle-wake`, and the model starts no waiter unless a case has it do so.
"""

import pytest

from tests.real.hooked import check_that_escape_ends_busy_and_flags_the_task, check_that_late_mail_continues_the_turn
from tests.real.notices import ARM, NOTICE, obey
from tests.real.tasks import drop_task, take_task, task
from tests.rig.clients import Copilot, KimiCode
from tests.rig.desk import Desk, word
from tests.rig.sandbox import until
from tests.rig.script import Call, Hold, Native, Say, Shell, UsageLimit

DIALOG = {"copilot": "Do you want to run", "kimi-code": "Approve once"}
QUESTION = {
    "copilot": Native("ask_user", {"message": "Which?", "requestedSchema": {"properties": {"a": {"type": "string"}}}}),
    "kimi-code": Native(
        "AskUserQuestion", {"questions": [{"question": "Which?", "options": [{"label": "blue"}, {"label": "red"}]}]}
    ),
}


@pytest.fixture(scope="module")
def desk():
    with Desk([Copilot, KimiCode]) as made:
        yield made


@pytest.fixture(scope="module")
def copilot(desk):
    return desk.open("copilot")


@pytest.fixture(scope="module")
def kimi(desk):
    known, window = set(desk.live()), desk.launch("kimi-code")
    window.turn("hello")
    return desk.newcomer(window, known)


@pytest.fixture(params=["copilot", "kimi"])
def window(request, desk):
    chosen = request.getfixturevalue(request.param)
    desk.reaches(chosen, "idle")
    desk.model.reset()
    return chosen


def test_with_no_way_to_wake_it_the_receipt_says_so_and_the_next_prompt_tells_it(desk, window):
    assert "cannot be woken" in desk.peer.send(window.name, text := word("mail")).render()
    request = window.turn(prompt := word("hello"), Call("inbox"))
    assert NOTICE in desk.model.wait(prompt).text
    assert request.roles(text) == ["tool"]


def test_mail_during_the_last_response_continues_the_turn(desk, window):
    check_that_late_mail_continues_the_turn(desk, window)


def test_busy_ends_on_escape_and_the_task_is_flagged(desk, window):
    check_that_escape_ends_busy_and_flags_the_task(desk, window)


def test_a_dialog_shows_as_waiting_until_it_is_answered_or_dismissed(desk, window):
    go, never = desk.sandbox.tmp / word("go"), desk.sandbox.project / "never"
    desk.model.on("run it", Shell(f"sh -c 'until [ -e {go} ]; do sleep 0.1; done'"), Shell(f"touch {never}"))
    window.prompt("run it")
    desk.reaches(window, "waiting")
    window.wait_for(dialog := DIALOG[window.client.name])
    window.press_until("Enter", lambda: dialog not in window.screen())
    desk.reaches(window, "busy")
    go.touch()
    desk.reaches(window, "waiting")
    window.wait_for(dialog)
    window.press_until("Escape", lambda: dialog not in window.screen())
    desk.reaches(window, "idle")
    assert not never.exists()


def test_a_question_shows_as_waiting_and_its_answer_is_the_humans_in_history(desk, window):
    desk.model.on("ask me", QUESTION[window.client.name], Say(end := word("end")))
    window.prompt("ask me")
    desk.reaches(window, "waiting")
    window.wait_for("Which?")
    if window.client.name == "copilot":
        window.press_until("b", lambda: "❯ b" in window.screen())  # noqa: RUF001
        window.keys("C-u")
        window.keys("-l", "blue")
    window.press_until("Enter", lambda: end in window.screen())
    desk.reaches(window, "idle")
    until(lambda: ("user", "blue") in [(each.role, each.text) for each in desk.peer.read(window.name).entries])


def test_a_subagent_acts_for_its_parent_and_leaves_it_the_mail(desk, window):
    errand, text, by_shell, hold = word("errand"), word("mail"), word("shell"), Hold()
    given = {"prompt": errand, "description": "An errand"}
    helper = Native("Agent", given)
    if window.client.name == "copilot":
        helper = Native("task", given | {"agent_type": "general-purpose", "name": "helper"})
    desk.model.on("use a helper", helper)
    desk.model.on(errand, hold, Call("who"), Shell(f"agent-bridge send peer {by_shell}"), Say("Back."))
    known = set(desk.live())
    window.prompt("use a helper")
    hold.reached()
    desk.peer.send(window.name, text)
    hold.release()
    assert not desk.model.wait(f"You are {window.name}.").roles(text)
    window.wait_for(dialog := DIALOG[window.client.name])
    window.press_until("Enter", lambda: dialog not in window.screen())
    desk.reaches(window, "idle")
    assert [each.sender for each in desk.peer.inbox().messages if each.text == by_shell] == [window.name]
    assert set(desk.live()) == known
    assert errand not in " ".join(each.text for each in desk.peer.read(window.name).entries)


def test_a_usage_limit_shows_as_limited_and_is_no_result(desk, window):
    ref = take_task(desk, window, *[UsageLimit()] * 20)
    desk.reaches(window, "limited")
    assert task(desk, ref).status == "blocked"
    desk.model.reset()
    drop_task(desk, window, ref)
    desk.reaches(window, "idle")


def test_its_tokens_are_counted(desk, window):
    def tokens():
        return desk.human.usage(client=window.client.name, scope="all", wait=30).totals.output_tokens

    before = tokens()
    window.turn(word("count"), Call("who"))
    until(lambda: tokens() >= before + 10, "the turn's two requests to be counted")
    assert tokens() == before + 10


def test_a_prompt_that_is_taken_back_leaves_copilot_idle(desk, copilot):
    desk.model.on(prompt := word("regret"), hold := Hold())
    copilot.prompt(prompt)
    hold.reached()
    copilot.escape()
    desk.reaches(copilot, "idle")
    copilot.keys("C-u")


def test_kimi_keeps_a_long_result_whole_and_brings_mail_with_the_next(desk, kimi):
    (long := desk.sandbox.project / "long.txt").write_text("a line of text\n" * 300 + "the last line\n")
    desk.model.on("read it", hold := Hold(), Native("Read", {"path": str(long)}), Shell("echo next"))
    kimi.prompt("read it")
    hold.reached()
    desk.peer.send(kimi.name, text := word("mail"))
    hold.release()
    request = desk.model.wait(text)
    assert request.roles("the last line") == request.roles(text) == ["tool"] and "next" in request.result
    desk.reaches(kimi, "idle")


def test_an_undone_turn_leaves_kimis_history(desk, kimi):
    kimi.turn(regret := word("regret"))
    until(lambda: regret in desk.peer.read(kimi.name).render())
    kimi.prompt("/undo 1")
    until(lambda: regret not in desk.peer.read(kimi.name).render(), kimi.screen)
    kimi.keys("C-u")


def test_a_cleared_window_is_a_new_session_and_a_resumed_one_the_old(desk, window):
    window.turn(word("give"), Call("delegate", to="peer", prompt="Sort the imports."))
    name, session, known = window.name, desk.live()[window.name].id, set(desk.live())
    window.clear()
    desk.newcomer(window, known)
    window.until(lambda: f"its window is now {window.name}" in desk.human.who(query=name).render(), "a successor")
    assert f"You are {window.name}." in window.turn(word("who"), Call("who")).result
    again = desk.launch(window.client.name, window.client.resume_option, session)
    request = again.turn(word("who"), Call("who"))
    assert request.roles(f"You are {name}. Your open work") and f"You are {name}." in request.result
    assert desk.live().keys() == known | {window.name}
    again.kill()
    again.until(lambda: name not in desk.live(), "the killed window's session to go")


def test_a_headless_run_of_kimi_is_not_asked_for_a_waiter_that_would_keep_it_running(desk):
    desk.model.reset()
    obey(desk.model)
    desk.sandbox.run("kimi", "-p", prompt := word("quick"))
    assert ARM not in desk.model.wait(prompt).text
