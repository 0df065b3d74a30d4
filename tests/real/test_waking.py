"""Real Claude Code and real Codex, launched as usual, are found and woken in every state of a window."""

import re

import pytest

from tests.rig.desk import word
from tests.rig.script import Call, Hold, Say

both = pytest.mark.parametrize("client", ["claude-code", "codex"])


def test_claude_code_asks_an_idle_codex_and_is_woken_by_the_answer(desk):
    claude, codex = desk.open("claude-code"), desk.open("codex")
    codex.turn("get ready")
    question, answer, answering = word("question"), word("answer"), Hold()

    def reply(request):
        return Call("send", reply_to=re.search(r'reply_to="(m\d+)"', request.text)[1], text=answer)

    desk.model.on(question, answering, reply, client="codex")
    desk.model.on(answer, Say("Codex has answered."), client="claude-code")
    asked = claude.turn("ask codex", Call("send", to=codex.name, text=question, ask=True))
    assert f"{codex.name}: woke it" in asked.result
    assert answering.reached().roles(question) == ["tool"]
    desk.reaches(claude, "idle")
    answering.release()

    claude.wait_for("Codex has answered.")
    codex.wait_for(f"from {claude.name}")  # the human can see what woke it
    woken = desk.model.wait(answer, client="claude-code")
    assert desk.as_a_peers(woken, answer) and f"from {codex.name}" in woken.text
    assert desk.team.receipt(re.search(r"m\d+", asked.result)[0]) == "answered"


@both
def test_a_window_is_woken_before_its_first_prompt_and_keeps_a_draft(desk, client):
    window = desk.open(client)
    desk.wakes(window)
    window.type("half a thought")
    assert "half a thought" not in desk.wakes(window).text
    assert window.draft() == "half a thought"


@both
def test_mail_joins_a_running_turn(desk, client):
    window, thinking, text = desk.open(client), Hold(), word("midway")
    desk.model.on("work", thinking, Call("who"), Call("who"), Say("All worked out."))
    window.prompt("work")
    thinking.reached()
    desk.reaches(window, "busy")
    sent = desk.peer.send(window.name, text)
    assert "busy" in sent.render() and desk.team.receipt(sent.id) == "queued"
    thinking.release()

    window.wait_for("All worked out.")
    desk.delivered(sent)
    assert desk.as_a_peers(window.turn("anything else?", Call("inbox")), text)


@both
def test_esc_loses_no_mail_and_leaves_the_window_wakeable(desk, client):
    window, text = desk.open(client), word("before-esc")
    window.turn("get ready")
    desk.model.on("think", thinking := Hold())
    window.prompt("think")
    thinking.reached()
    window.escape()
    window.keys("C-u")  # Claude Code puts the prompt back
    desk.reaches(window, "idle")
    desk.wakes(window)

    desk.model.on("ponder", thinking := Hold())
    window.prompt("ponder")
    thinking.reached()
    sent = desk.peer.send(window.name, text)
    window.escape()
    desk.model.wait(text)
    desk.delivered(sent)
    assert desk.as_a_peers(desk.wakes(window), text)


@both
def test_a_cleared_window_is_a_new_session_and_resume_brings_the_old_one_back(desk, client):
    window = desk.open(client)
    window.turn("get ready")
    name, session, known = window.name, window.session, set(desk.live())
    desk.human.group(group := word("team"), add=[name])
    window.clear()
    desk.newcomer(window, known)
    window.until(lambda: desk.state(name) == "offline", "the cleared session to go offline")
    assert desk.human.group(group).groups[0].members == [window.name]
    desk.model.on(text := word("for-the-window"), Say(end := word("Read")))
    desk.peer.send(name, text)
    assert desk.model.wait(text).session == window.session != session
    window.wait_for(end)
    desk.reaches(window, "idle")

    window.prompt(f"/resume {session}")
    desk.reaches(window, "offline")
    window.until(lambda: desk.state(name) == "idle", "the resumed session to come back")
    sent = desk.peer.send(name, text := word("for-the-old-one"))
    assert desk.as_a_peers(desk.model.wait(text, session=session), text)
    desk.delivered(sent)


@both
def test_a_killed_window_goes_offline_and_gets_its_mail_on_resume(desk, client):
    window = desk.open(client)
    window.turn("get ready")
    window.kill()
    desk.reaches(window, "offline")
    texts = [word("while-away") for _ in range(3)]
    sent = [desk.peer.send(window.name, text) for text in texts]
    assert [desk.team.receipt(each.id) for each in sent] == ["queued"] * 3

    resumed = desk.launch(client, desk.clients[client].resume_option, window.session)
    resumed.name, resumed.session = window.name, window.session
    woken = desk.model.wait(texts[0], session=window.session)
    assert re.findall(r"while-away-\w+", woken.text) == texts
    desk.delivered(sent[-1])
    later = desk.wakes(resumed)
    assert all(desk.as_a_peers(later, text) for text in texts)


@both
def test_compaction_keeps_the_session_and_the_mail_that_comes_meanwhile(desk, client):
    window = desk.open(client)
    window.turn("get ready", Call("me", name=(name := word("api"))))
    window.name, before = name, set(desk.live())
    desk.model.summarising = summarising = Hold()
    window.prompt("/compact")
    summarising.reached()
    desk.reaches(window, "busy")  # or the push would be thought lost, and repeated
    sent = desk.peer.send(name, text := word("meanwhile"))
    summarising.release()
    desk.delivered(sent)
    assert desk.as_a_peers(desk.wakes(window), text)
    assert f"You are {name}." in window.turn("who am I?", Call("who")).result
    assert set(desk.live()) <= before


@both
def test_two_windows_in_one_folder_have_their_own_mail_and_shell(desk, client):
    first, second = desk.open(client), desk.open(client)
    sent = desk.peer.send(first.name, text := word("first-only"))
    desk.model.wait(text)
    desk.delivered(sent)
    assert {request.session for request in desk.model.seen(text)} == {first.session}
    assert not second.turn("any mail?", Call("inbox")).roles(text)

    for window in (second, first):
        desk.run_approved(window, f"agent-bridge send peer from-{window.name}")
        assert [(mail.sender, mail.text) for mail in desk.peer.inbox().messages] == [
            (window.name, f"from-{window.name}")
        ]
    first.kill()
    desk.reaches(first, "offline")
    desk.wakes(second)


@both
def test_a_permission_dialog_shows_as_waiting_and_mail_does_not_answer_it(desk, client):
    window, made = desk.open(client), desk.sandbox.project / word("made")
    desk.model.on("make it", desk.needing_approval(window, f"touch {made}"))
    window.prompt("make it")
    desk.reaches(window, "waiting")
    sent = desk.peer.send(window.name, text := word("yes"))
    assert "waiting on the human" in sent.render()
    assert any(window.name in mail.text for mail in desk.human.inbox().messages)
    assert desk.team.receipt(sent.id) == "queued" and not made.exists()

    desk.approve(window)
    assert desk.as_a_peers(desk.model.wait(text), text) and made.exists()
    desk.delivered(sent)
    desk.reaches(window, "idle")


def test_a_settings_dialog_in_claude_code_holds_mail_and_shows_as_waiting(desk):
    window = desk.open("claude-code")
    window.prompt("/config")
    desk.reaches(window, "waiting")
    sent = desk.peer.send(window.name, text := word("held"))
    assert "waiting on the human" in sent.render()
    window.press_until("Escape", lambda: desk.state(window.name) != "waiting")
    desk.model.wait(text)
    assert desk.as_a_peers(desk.wakes(window), text)


@both
def test_a_window_carries_on_when_the_daemon_is_killed(desk, client):
    window = desk.open(client)
    window.turn("get ready")
    desk.team.kill_daemon()
    desk.wakes(window)
    assert f"You are {window.name}." in window.turn("who am I?", Call("who")).result
