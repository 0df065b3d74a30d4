"""What is particular to the real opencode. The cases run in order, and share two windows."""

import json
import re
import sys

import pytest

from tests.real.notices import LATE_NOTICE, NOTICE
from tests.rig.clients import Opencode
from tests.rig.desk import Desk, word
from tests.rig.script import Call, Hold, Native, Say, Shell, UsageLimit, Write

PLAN_REMINDER = re.compile("plan mode", re.I)


@pytest.fixture(scope="module")
def desk():
    with Desk([Opencode]) as made:
        made.sandbox.env["OPENCODE_PERMISSION"] = json.dumps({"bash": {"touch *": "ask"}})
        yield made


@pytest.fixture(scope="module")
def window(desk):
    return desk.open("opencode")


@pytest.fixture(scope="module")
def planner(desk):
    return desk.open("opencode", "--agent", "plan")


def wake(desk, window, *steps):
    """Mail an idle session, which reads it and then takes `steps`. Returns the request that has the mail."""
    text, end = word("mail"), word("end")
    desk.model.on(NOTICE, Call("inbox"), *steps, Say(end))
    desk.peer.send(window.name, text)
    request = desk.model.wait(text)
    window.wait_for(end)
    desk.reaches(window, "idle")
    window.session = request.session
    return request


def task(desk, ref):
    return desk.peer.tasks([ref]).tasks[0]


def test_mail_wakes_the_home_screen_which_keeps_its_name_and_draft(desk, window):
    assert window.session == ""
    window.type("half a thought")
    request = wake(desk, window)
    assert window.draft() == "half a thought"
    assert {name: each.id for name, each in desk.live().items() if name != "peer"} == {window.name: request.session}
    assert desk.live()[window.name].access == "edit"
    window.keys("C-u")


def test_mail_that_only_a_summary_has_read_comes_again(desk, window):
    desk.model.on(NOTICE, hold := Hold(), Call("inbox"))
    desk.peer.send(window.name, text := word("mail"))
    hold.reached()
    window.prompt("/compact")  # it runs after this step, and ends the turn
    hold.release()
    desk.model.wait(LATE_NOTICE)  # which the model ignores
    assert window.turn("look", Call("who")).roles(text) == ["tool"]
    assert len(desk.model.seen(LATE_NOTICE)) == 1
    assert [each.side for each in desk.model.side_requests if each.at > hold.request.at] == ["summary"]


def test_a_plan_session_stays_in_plan_and_keeps_its_draft(desk, planner):
    wake(desk, planner)
    planner.type("still thinking")
    file, results = desk.sandbox.project / "planned.txt", []
    request = wake(desk, planner, Write(file, "no"), lambda request: results.append(request.result) or Call("who"))
    assert PLAN_REMINDER.search(desk.model.seen(NOTICE, session=request.session)[-1].text)
    assert results and not file.exists()
    assert desk.live()[planner.name].access == "read"
    assert planner.draft() == "still thinking"
    planner.keys("C-u")


def test_a_session_in_one_process_hands_a_task_to_another(desk, window, planner):
    job, answer = word("job"), word("answer")
    desk.model.on(NOTICE, Call("inbox"), Say(answer), session=planner.session)
    desk.model.on(NOTICE, Call("inbox"), session=window.session)
    desk.model.on("hand it over", Call("delegate", to=planner.name, prompt=job))
    window.prompt("hand it over")
    assert desk.model.wait(job, session=planner.session).roles(job) == ["tool"]
    assert "inferred" in desk.model.wait(answer, session=window.session).result
    desk.reaches(window, "idle")
    desk.model.reset()


def test_a_stamp_that_the_model_wrote_is_overwritten(desk, window, planner):
    request = window.turn(word("who"), Call("who", _session=planner.session))
    assert f"You are {window.name}." in request.result


def test_its_shell_knows_the_session_and_the_folder(desk, window):
    request = window.turn(word("env"), Shell('echo "$OPENCODE_SESSION_ID in $OPENCODE_SESSION_CWD"'))
    assert f"{window.session} in {desk.sandbox.project}" in request.result


def test_a_subagent_acts_for_its_parent_and_leaves_it_the_mail(desk, window):
    errand, text, hold, before = word("errand"), word("mail"), Hold(), set(desk.live())
    desk.model.on(errand, hold, Call("who"), Shell("true"), Say("Back."))
    desk.model.on("use a helper", Native("task", {"description": "help", "prompt": errand, "subagent_type": "general"}))
    window.prompt("use a helper")
    child = hold.reached().session
    desk.peer.send(window.name, text)
    hold.release()
    request = desk.model.wait(text)
    assert (request.session, request.roles(text)) == (window.session, ["tool"])
    assert desk.model.seen(f"You are {window.name}.", session=child)
    assert set(desk.live()) == before
    desk.reaches(window, "idle")


def test_a_dialog_shows_as_waiting_and_mail_does_not_answer_it(desk, window):
    file, text = desk.sandbox.project / "touched", word("mail")
    desk.model.on("touch it", Shell(f"touch {file}"))
    window.prompt("touch it")
    desk.reaches(window, "waiting")
    assert "waiting on the human" in desk.peer.send(window.name, text).render()
    window.wait_for("Allow once")
    assert not file.exists()
    window.keys("Enter")
    assert desk.model.wait(text).roles(text) == ["tool"]
    assert file.exists()
    desk.reaches(window, "idle")


def test_an_interrupted_turn_is_no_result(desk, window):
    desk.model.on(NOTICE, Call("inbox"), hold := Hold())
    ref = desk.peer.delegate(window.name, "Count the files.").id
    hold.reached()
    window.escape()
    desk.reaches(window, "idle")
    assert "interrupted" in task(desk, ref).problem
    assert task(desk, ref).result is None
    desk.peer.cancel(ref)
    desk.model.on(NOTICE, Call("inbox"))
    desk.model.wait("cancelled", after=hold.request)
    desk.reaches(window, "idle")


def test_mail_does_not_make_an_undo_final(desk, window):
    window.turn(undone := word("regret"))
    window.prompt("/undo")
    desk.reaches(window, "waiting")
    desk.model.on(NOTICE, Call("inbox"))
    assert "waiting on the human" in desk.peer.send(window.name, text := word("mail")).render()
    window.until(lambda: undone in window.draft(), "the prompt to come back")
    window.keys("C-u")
    window.prompt("/redo")
    assert desk.model.wait(text).roles(undone) == ["user"]
    desk.reaches(window, "idle")


def test_a_new_conversation_is_a_new_session_and_the_old_one_still_answers(desk, window):
    window.turn(word("give"), Call("delegate", to="peer", prompt="Sort the imports."))
    old, known = window.session, set(desk.live())
    window.clear()
    window.turn(word("fresh"))
    assert len(desk.live().keys() - known) == 1
    assert window.session != old
    desk.model.on(NOTICE, Call("inbox"))
    desk.peer.send(window.name, text := word("mail"))
    assert desk.model.wait(text).session == old
    window.wait_for("Mail woke the session")
    desk.reaches(window, "idle")
    window.session = old


def test_a_resumed_session_is_woken_with_what_waited_and_gets_its_brief(desk, window):
    window.kill()
    desk.reaches(window, "offline")
    desk.peer.send(window.name, text := word("mail"))
    desk.model.on(NOTICE, Call("inbox"), Say(end := word("end")))
    known = set(desk.live())
    again = desk.launch("opencode", "-s", window.session)
    request = desk.model.wait(text)
    assert (request.session, request.roles(text)) == (window.session, ["tool"])
    assert "Your open work" in desk.model.seen(NOTICE)[-1].text
    again.wait_for(end)
    assert desk.live().keys() - known == {window.name}


def test_a_usage_limit_blocks_the_task(desk, planner):
    desk.model.on(NOTICE, Call("inbox"), *[UsageLimit()] * 20)
    ref = desk.peer.delegate(planner.name, "Count the lines.").id
    planner.until(lambda: task(desk, ref).status == "blocked", "the task to be blocked")
    assert "usage limit" in task(desk, ref).problem
    desk.reaches(planner, "limited")


@pytest.mark.parametrize("broken", [False, True])
def test_a_headless_run_finishes_even_if_the_bridge_is_gone(desk, broken):
    desk.close_windows()
    if broken:
        plugin = desk.sandbox.home / ".config/opencode/plugins/agent-bridge.js"
        plugin.write_text(plugin.read_text().replace(sys.executable, "/removed/python"))
    desk.model.on("begin", Shell("echo ran") if broken else Call("who"), lambda request: Say(request.result))
    said = desk.sandbox.run("opencode", "run", input="begin").stdout
    assert ("ran" if broken else "You are opencode-project") in said
