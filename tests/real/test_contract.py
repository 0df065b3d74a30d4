"""What holds for every real client alike. One window of each is opened, with idle wake on, and all cases share them."""

import sys
from contextlib import contextmanager

import pytest

from agent_bridge.system.processes import command_line
from agent_bridge.wire.home import BOOT
from tests.real.notices import ARM, arm, obey
from tests.rig.clients import CLIENTS
from tests.rig.desk import Desk, word
from tests.rig.sandbox import REPOSITORY, until
from tests.rig.script import Call, Hold, Say, Shell, Write

# Enough that no case stops at a dialog. The waiters and our own tools have to get by on what the installer allows.
ALLOWED = {
    "claude-code": ["--allowedTools", "Bash,Write"],
    "gemini": ["--approval-mode", "auto_edit"],
    "copilot": ["--allow-tool=shell", "--allow-tool=write"],
}
RULE = """
[[permission.rules]]
decision = "allow"
pattern = "Bash(agent-bridge *)"
"""
POLICY = """[[rule]]
toolName = "run_shell_command"
commandPrefix = ["agent-bridge", "echo"]
decision = "allow"
priority = 200
"""


class Upgradable(Desk):
    """The clients reach the product through a link, which a test can take away."""

    def install(self, *options):
        self.link = self.sandbox.root / "installed"
        self.link.symlink_to(REPOSITORY / "src")
        self.sandbox.run(sys.executable, "-I", "-c", BOOT, self.link, "install", *self.clients, "--yes", *options)

    @contextmanager
    def files_missing(self):
        """An installer removes the old release before it writes the new one."""
        self.link.unlink()
        try:
            yield
        finally:
            self.link.symlink_to(REPOSITORY / "src")


@pytest.fixture(scope="module")
def desk():
    with Upgradable(CLIENTS.values(), "--idle-wake") as made:
        config = made.sandbox.home / ".codex/config.toml"
        config.write_text(f'sandbox_mode = "danger-full-access"\n{config.read_text()}')
        (made.sandbox.home / ".gemini/policies/tests.toml").write_text(POLICY)
        with (made.sandbox.home / ".kimi-code/config.toml").open("a") as config:
            config.write(RULE)
        yield made


@pytest.fixture(scope="module")
def windows(desk):
    obey(desk.model)
    opened = {name: desk.launch(name, *ALLOWED.get(name, ()), wait=False) for name in CLIENTS}
    for name, window in opened.items():
        window.client.wait_ready(window)
        window.prompt("hello")
        window.session = desk.model.wait("hello", client=name).session
    until(lambda: {each.client for each in desk.live().values()} >= set(CLIENTS), "all to be listed")
    for session in desk.live().values():
        if session.client in opened:
            opened[session.client].name = session.name
    return opened


@pytest.fixture(autouse=True)
def at_rest(desk, windows):
    for window in windows.values():
        settle(desk, window)
    desk.model.reset()
    obey(desk.model)


@pytest.fixture(params=CLIENTS)
def window(request, windows):
    return windows[request.param]


def settle(desk, window):
    def rests():
        session = desk.live()[window.name]
        return session.state == "idle" and session.wakeable and not session.unread

    window.until(rests, f"{window.name} to be idle, with a way to wake it")
    window.wait_idle()


def tell(desk, window, *steps):
    """Mail the session, which takes `steps` on reading it. Returns the mail's text."""
    desk.model.on(text := word("mail"), *steps)
    window.sent = desk.peer.send(window.name, text)
    return text


def test_mail_wakes_it_once_as_a_peers_words_and_keeps_the_draft(desk, window):
    window.type("half a thought")
    text = tell(desk, window, Say(end := word("end")))
    request = desk.model.wait(text)
    window.wait_for(end)
    desk.delivered(window.sent)
    assert request.session == window.session
    assert desk.as_a_peers(request, text)
    settle(desk, window)
    window.until(lambda: window.draft() == "half a thought", "the draft")
    window.keys("C-u")


def test_its_calls_and_its_shell_are_one_session_whose_history_can_be_read(desk, window):
    by_call, by_shell = word("call"), word("shell")
    tell(
        desk,
        window,
        Call("send", to="peer", text=by_call),
        Shell(f"agent-bridge send peer {by_shell}"),
        Say(end := word("end")),
    )
    got = []
    window.until(lambda: got.extend(desk.peer.inbox().messages) or len(got) == 2, "both messages")
    assert [(mail.sender, mail.text) for mail in got] == [(window.name, by_call), (window.name, by_shell)]
    until(lambda: end in [entry.text for entry in desk.peer.read(window.name).entries], "the answer in its history")
    assert [entry.text for entry in desk.peer.read(window.name, last=100).entries if entry.role == "user"] == ["hello"]


def test_mail_reaches_it_within_a_running_turn(desk, window):
    first = tell(desk, window, hold := Hold(), Shell("echo working"), second := Hold())
    hold.reached()
    assert desk.state(window.name) == "busy"
    text = tell(desk, window, Say(end := word("end")))
    assert "busy" in window.sent.render()
    hold.release()
    request = desk.model.wait(text)
    assert (len(request.roles(first)), len(request.roles(text))) == (1, 1)
    assert not second.arrived.is_set()
    window.wait_for(end)
    desk.delivered(window.sent)


def test_its_final_answer_ends_a_task_that_it_forgot_to_report(desk, window):
    desk.model.on(job := word("job"), Say(answer := word("answer")))
    (task,) = desk.peer.tasks([desk.peer.delegate(window.name, job).id], wait=60).tasks
    assert (task.status, task.result, task.inferred) == ("done", answer, True)


def test_a_message_goes_round_the_ring_with_no_keystroke(desk, windows):
    ring, baton = [*windows.values(), windows["claude-code"]], word("baton")
    for leg, following in enumerate(ring[1:]):
        desk.model.on(f"{baton} {leg}", Call("send", to=following.name, text=f"{baton} {leg + 1}"))
    desk.peer.send(ring[0].name, f"{baton} 0")
    arrivals = [desk.model.wait(f"{baton} {leg}") for leg in range(len(ring))]
    assert [each.client for each in arrivals] == [*CLIENTS, "claude-code"]
    for sender, request in zip(ring, arrivals[1:], strict=False):
        assert f"from {sender.name}" in request.text


def test_each_is_told_who_else_has_edited_a_file(desk, windows):
    file = desk.sandbox.project / "shared.txt"
    for number, window in enumerate(windows.values()):
        file.unlink(missing_ok=True)
        tell(desk, window, Write(file, f"{number}\n"), Say(end := word("end")))
        window.wait_for(end)
    for window in windows.values():
        text = tell(desk, window)
        request = desk.model.wait(text)
        assert len(request.roles("has also edited shared.txt")) == len(windows) - 1


def test_compaction_is_followed_by_its_open_work(desk, window):
    tell(desk, window, Call("delegate", to="peer", prompt=(job := word("job"))), Say(end := word("end")))
    window.wait_for(end)
    settle(desk, window)
    window.compact()
    for _ in range(2):
        request = desk.model.wait(tell(desk, window, Say(end := word("end"))))
        (brief,) = [piece.text for piece in request.pieces if f"You are {window.name}. Your open work" in piece.text]
        assert job in brief
        window.wait_for(end)
        settle(desk, window)


def test_all_are_woken_after_a_turn_that_ended_in_the_middle_of_an_upgrade(desk, windows):
    holds = {name: Hold() for name in windows}
    for name, window in windows.items():
        tell(desk, window, holds[name], Say(f"Ended in {name}."))
    for hold in holds.values():
        hold.reached()
    with desk.files_missing():
        for name, window in windows.items():
            holds[name].release()
            window.wait_for(f"Ended in {name}.")
            window.wait_idle()
    for text in [tell(desk, window) for window in windows.values()]:
        assert desk.as_a_peers(desk.model.wait(text), text)


@pytest.mark.parametrize("window", ["gemini", "kimi-code"], indirect=True)
def test_a_waiter_that_fails_in_the_middle_of_an_upgrade_is_asked_for_again(desk, window):
    desk.model.reset()
    desk.model.on(ARM, before := Hold(), arm, after := Hold(), Call("inbox"))
    obey(desk.model)
    tell(desk, window)
    before.reached()
    with desk.files_missing():
        before.release()
        after.reached()
        until(lambda: not any("Wait" in command_line(each.pid) for each in window.process.children(recursive=True)))
    after.release()
    settle(desk, window)
    text = tell(desk, window)
    assert desk.as_a_peers(desk.model.wait(text), text)


def test_all_are_woken_after_the_daemon_is_killed(desk, windows):
    desk.team.kill_daemon()
    texts = {name: tell(desk, window) for name, window in windows.items()}
    for name, text in texts.items():
        request = desk.model.wait(text)
        assert (request.session, len(request.roles(text))) == (windows[name].session, 1)


def test_copilot_is_woken_before_its_first_prompt_and_after_new_leaves_a_session_behind(desk, windows):
    window = windows["copilot"]
    earlier, known = window.name, set(desk.live())
    window.prompt("/new")
    settle(desk, desk.newcomer(window, known))
    assert desk.model.wait(tell(desk, window)).session == window.session
    desk.peer.send(earlier, text := word("mail"))
    assert desk.model.wait(text).session == desk.live()[earlier].id


def test_geminis_waiter_outlives_escape_and_a_cleared_window(desk, windows):
    window = windows["gemini"]
    tell(desk, window, Shell("echo begun"), hold := Hold())
    hold.reached()
    text = tell(desk, window, Say(end := word("Finished")))
    window.keys("Escape")
    assert desk.as_a_peers(desk.model.wait(text), text)
    window.wait_for(end)
    settle(desk, window)
    known = set(desk.live())
    window.clear()
    text = tell(desk, desk.newcomer(window, known))
    assert desk.as_a_peers(desk.model.wait(text), text)
