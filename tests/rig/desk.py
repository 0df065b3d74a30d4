"""Real Claude Code and Codex in one sandbox, connected by our own installer."""

import os
import re
import time
import uuid
from contextlib import ExitStack, chdir
from unittest import mock

from tests.rig.clients import ClaudeCode, Codex
from tests.rig.model import Model
from tests.rig.sandbox import Sandbox, until
from tests.rig.script import Say, Shell
from tests.team import Team


def word(stem):
    """Text that stands nowhere else."""
    return f"{stem}-{uuid.uuid4().hex[:6]}"


class Desk(ExitStack):
    """`peer` is a script's session, for mail that is not the human's. A window has the `name` of its session."""

    def __init__(self, kinds=(ClaudeCode, Codex), *options):
        super().__init__()
        self.windows = []
        with ExitStack() as stack:
            self.model, self.sandbox = stack.enter_context(Model()), stack.enter_context(Sandbox())
            self.clients = {kind.name: kind(self.sandbox, self.model) for kind in kinds}
            self.install(*options)
            # This process may be the one that starts the daemon.
            stack.enter_context(mock.patch.dict(os.environ, HOME=str(self.sandbox.home)))
            stack.enter_context(chdir(self.sandbox.project))
            self.team = stack.enter_context(Team(self.sandbox))
            self.human, self.peer = self.team.human, self.team.join("peer")
            self.push(stack.pop_all())

    def install(self, *options):
        self.sandbox.bridge("install", *self.clients, "--yes", *options)

    def live(self):
        return {each.name: each for each in self.human.who().sessions if each.state != "offline"}

    def newcomer(self, window, known):
        """Name the window after the one session that has come online beside `known`."""
        (window.name,) = window.until(lambda: self.live().keys() - known - {"peer"}, "its session to be listed")
        window.session = self.live()[window.name].id
        return window

    def launch(self, client, *arguments, **options):
        self.windows.append(window := self.clients[client].open(*arguments, **options))
        return window

    def open(self, client, *arguments, **options):
        known = set(self.live())
        return self.newcomer(self.launch(client, *arguments, **options), known)

    def state(self, name):
        return next(each.state for each in self.human.who(query=name).sessions if each.name == name)

    def reaches(self, window, state):
        window.until(lambda: self.state(window.name) == state, f"{window.name} to be {state}")

    def delivered(self, sent):
        until(lambda: self.team.receipt(sent.id) in ("delivered", "answered"), f"the receipt of {sent.id}")

    def as_a_peers(self, request, text):
        """Whether `text` stands once in the model's context, and where its client ranks it below the human."""
        holders = [piece for piece in request.pieces if text in piece.text and piece.role != "assistant"]
        assert len(request.roles(text)) == 1, holders
        ((role, held),) = holders
        framed = re.search(f"<cross-session-message.*{text}.*</cross-session-message>", held, re.S)
        assert role == "tool" or (framed and "hook additional context" not in held), holders
        return True

    def wakes(self, window):
        """Check that mail starts a turn with no keystroke, and gets a receipt. Returns the turn's request."""
        text, end = word("ping"), word("Woken")
        self.model.on(text, Say(end))
        sent = self.peer.send(window.name, text)
        woken = self.model.wait(text, session=window.session)
        assert self.as_a_peers(woken, text)
        window.wait_for(end)
        self.delivered(sent)
        self.reaches(window, "idle")
        return woken

    def needing_approval(self, window, command):
        escalate = {"sandbox_permissions": "require_escalated", "justification": "For a test"}
        return Shell(command, escalate if window.client.name == "codex" else {})

    def approve(self, window):
        window.wait_for("1. Yes")
        time.sleep(0.3)  # the first press then usually counts
        window.press_until("Enter", lambda: "1. Yes" not in window.screen())

    def run_approved(self, window, command):
        self.model.on(prompt := word("run"), self.needing_approval(window, command), Say(end := word("Ran")))
        window.prompt(prompt)
        self.approve(window)
        window.wait_for(end)

    def close_windows(self):
        while self.windows:
            self.windows.pop().kill()
        self.model.reset()
