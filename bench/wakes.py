"""How long mail takes to start a turn in the real, idle clients: until their request reaches the scripted model."""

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
        opencode, gemini = desk.open("opencode"), desk.open("gemini")
        for window in (opencode, gemini):
            window.prompt(prompt := word("ready"))
            window.session = desk.model.wait(prompt).session
            desk.reaches(window, "idle")
        steps = {
            "Claude Code's model sends, until Codex's is called": lambda: leg(desk, claude, codex),
            "Codex's model sends, until Claude Code's is called": lambda: leg(desk, codex, claude),
            "A script sends, until Codex's model is called": lambda: direct(desk, codex),
            "A script sends, until Claude Code's model is called": lambda: direct(desk, claude),
            "A script sends, until opencode's model is called": lambda: by_notice(desk, opencode),
            "A script sends, until Gemini CLI's model is called": lambda: by_notice(desk, gemini),
        }
        rounds = [[step() for step in steps.values()] for _ in range(5 if quick else 20)]
    for measure, samples in zip(steps, zip(*rounds, strict=True), strict=True):
        yield table.figure(f"{measure}, median", statistics.median(samples), at_most=1, aim=0.1)
        yield table.figure(f"{measure}, slowest of {len(samples)}", max(samples), at_most=1)
