"""Without their usual way in, Claude Code and Codex get a fixed notice and fetch the mail themselves."""

import os

from tests.rig.desk import word
from tests.rig.sandbox import kill, until
from tests.rig.script import Call, Hold, Say, Shell, UsageLimit

NOTICE = "unread message"


def fetches(desk, window, sent, text):
    """The model hears that there is mail, and gets the words only from its own call."""
    fetched = desk.model.wait(text)
    assert fetched.roles(text) == ["tool"]
    assert desk.model.requests[desk.model.requests.index(fetched) - 1].matches(NOTICE)
    desk.delivered(sent)
    desk.reaches(window, "idle")


def send(desk, window):
    desk.model.on(NOTICE, Call("inbox"))
    text = word("by-notice")
    return desk.peer.send(window.name, text), text


def test_claude_code_is_woken_by_a_watched_file_when_its_socket_is_gone(desk):
    window = desk.open("claude-code")
    window.turn("get ready")
    (server,) = [each for each in window.process.children() if "mcp" in each.cmdline()]
    os.unlink(server.environ()["CLAUDE_CODE_MESSAGING_SOCKET"])
    for _ in range(2):
        fetches(desk, window, *send(desk, window))


def test_claude_code_is_still_told_of_mail_when_our_server_has_died(desk):
    window = desk.open("claude-code")
    window.turn("get ready")
    kill(*[each for each in window.process.children() if "mcp" in each.cmdline()])
    sent, text = send(desk, window)
    assert not desk.model.wait(NOTICE).roles(text)
    assert desk.team.receipt(sent.id) == "queued"


def test_embedded_codex_is_reached_by_its_hooks_and_its_queue(desk):
    known = set(desk.live())
    window = desk.launch("codex", "--no-daemon")
    window.turn("get ready")
    desk.newcomer(window, known)

    # After a tool call, and at the end of a turn.
    for step in (Shell("true"), Say("Nothing more to do.")):
        desk.model.on(prompt := word("work"), thinking := Hold(), step)
        window.prompt(prompt)
        thinking.reached()
        sent, text = send(desk, window)
        thinking.release()
        fetches(desk, window, sent, text)

    # No hook follows a failed turn, yet the limit is seen.
    desk.model.on("overspend", UsageLimit())
    window.prompt("overspend")
    window.wait_for("usage limit")
    desk.reaches(window, "limited")
    desk.human.resume(window.name)
    fetches(desk, window, *send(desk, window))

    # The thread that follows /clear takes the old one's place, and its mail.
    old, known = window.name, set(desk.live())
    desk.human.group("embedded", add=[old])
    window.clear()
    window.turn("start afresh")
    desk.newcomer(window, known)
    until(lambda: old not in desk.live(), "the old thread to go offline")
    assert desk.peer.send("#embedded", "Hello", priority="fyi").recipients[0].name == window.name
    window.kill()
    desk.reaches(window, "offline")
