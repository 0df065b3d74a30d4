"""How long mail takes to start a turn in the real, idle clients: until their request reaches the scripted model."""

import itertools
import statistics
import time

from bench import table
from tests.real.notices import NOTICE, obey
from tests.rig.clients import CLIENTS
from tests.rig.desk import Desk, word
from tests.rig.script import Call, Hold


def leg(desk, sender, receiver):
    """From the model's decision to send, so the sender's client and hooks count too."""
    text, deciding = word("leg"), Hold()
    desk.model.on(prompt := word("go"), deciding, Call("send", to=receiver.name, text=text))
    sender.prompt(prompt)
    deciding.reached()
    return timed_wake(desk, deciding.release, text, receiver, sender)


def direct(desk, receiver):
    text = word("direct")
    return timed_wake(desk, lambda: desk.peer.send(receiver.name, text), text, receiver)


def by_notice(desk, receiver):
    """Its turn starts with a notice, and the mail follows with the next tool result."""
    text = word("direct")
    desk.human.resume(receiver.name)  # no prompt refills its wake budget
    took = timed_wake(desk, lambda: desk.peer.send(receiver.name, text), NOTICE, receiver)
    desk.model.wait(text)
    desk.reaches(receiver, "idle")
    return took


def ring(desk, windows):
    """Pass a message through all the windows and back to the first. Return the slowest leg.

    A leg lasts from one model's decision to send until the next model has the text, after any notice and `inbox`.
    """
    baton, circle = word("baton"), [*windows, windows[0]]
    for window in windows:
        desk.human.resume(window.name)
    for number, following in enumerate(circle[1:]):
        desk.model.on(f"{baton} {number}", Call("send", to=following.name, text=f"{baton} {number + 1}"))
    time.sleep(0.5)
    desk.peer.send(circle[0].name, f"{baton} 0")
    arrivals = [desk.model.wait(f"{baton} {number}").at for number in range(len(circle))]
    for window in windows:
        desk.reaches(window, "idle")
    return max(later - earlier for earlier, later in itertools.pairwise(arrivals))


def open_and_prompt(desk, client):
    """Some clients have no session, or no waiter, until their first prompt."""
    known, window = set(desk.live()), desk.launch(client)
    window.prompt(prompt := word("ready"))
    session = desk.model.wait(prompt).session
    desk.newcomer(window, known).session = session
    desk.reaches(window, "idle")
    return window


def timed_wake(desk, send, text, receiver, *others):
    time.sleep(0.5)  # for the clients to finish drawing
    began = time.monotonic()
    send()
    took = desk.model.wait(text, session=receiver.session, after=began).at - began
    for window in (receiver, *others):
        desk.reaches(window, "idle")
    return took


def rows(quick):
    with Desk(CLIENTS.values(), "--idle-wake") as desk:
        claude, codex = desk.open("claude-code"), desk.open("codex")
        for window in (claude, codex):
            window.turn("get ready")
        obey(desk.model)
        others = [open_and_prompt(desk, client) for client in ("opencode", "gemini", "copilot", "kimi-code")]
        opencode, gemini, copilot, kimi = others
        steps = {
            "Claude Code's model sends, until Codex's is called": lambda: leg(desk, claude, codex),
            "Codex's model sends, until Claude Code's is called": lambda: leg(desk, codex, claude),
            "A script sends, until Codex's model is called": lambda: direct(desk, codex),
            "A script sends, until Claude Code's model is called": lambda: direct(desk, claude),
            "A script sends, until opencode's model is called": lambda: by_notice(desk, opencode),
            "A script sends, until Gemini CLI's model is called": lambda: by_notice(desk, gemini),
            "A script sends, until Copilot CLI's model is called": lambda: by_notice(desk, copilot),
            "A script sends, until Kimi Code's model is called": lambda: by_notice(desk, kimi),
            "The slowest leg of a ring of all six": lambda: ring(desk, [claude, codex, *others]),
        }
        rounds = [[step() for step in steps.values()] for _ in range(3 if quick else 10)]
    for measure, samples in zip(steps, zip(*rounds, strict=True), strict=True):
        yield table.figure(f"{measure}, median", statistics.median(samples), at_most=1, aim=0.1)
        yield table.figure(f"{measure}, slowest of {len(samples)}", max(samples), at_most=1)
