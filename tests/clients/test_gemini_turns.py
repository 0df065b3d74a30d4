"""Ends of Gemini CLI's turns that would take too long, or cannot be had at will, in the real client."""

import asyncio
import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from agent_bridge.clients.gemini import adapter
from agent_bridge.clients.gemini.signs import Signs
from agent_bridge.daemon.connections import hooks
from agent_bridge.daemon.connections.peers import Peer
from agent_bridge.wire.home import launch_command
from tests.faults.probes import stop
from tests.rig.sandbox import until
from tests.world import PROCESS


def line(kind, content, age=0):
    at = datetime.now(UTC) - timedelta(seconds=age)
    return json.dumps({"id": "x", "timestamp": at.isoformat(), "type": kind, "content": content}) + "\n"


def test_busy_expires_when_nothing_shows_that_the_turn_is_alive(world, monkeypatch):
    monkeypatch.setattr(adapter, "LOOK_EVERY", 0.01)
    monkeypatch.setattr(adapter, "BUSY_EXPIRES", 0.05)
    world.hub.adapters["gemini"] = gemini = adapter.Gemini(world.hub)

    async def prompt_then_silence():
        payload = {"hook_event_name": "BeforeAgent", "session_id": "s", "prompt": "go"}
        await hooks.answer(world.hub, gemini, payload, Peer(), PROCESS, 0, False)
        (id,) = gemini._followed
        states = [world.hub.session(id).state]
        while world.hub.session(id).state == "busy":
            await asyncio.sleep(0)
        return [*states, world.hub.session(id).state]

    assert world.run(prompt_then_silence()) == ["busy", "idle"]


@pytest.mark.parametrize(
    ("lines", "ending"),
    [
        ([line("info", "Request cancelled."), '{"$set": {}}\n', "not JSON\n"], "interrupt"),
        ([line("error", "[API Error: quota]"), line("info", "Press F12")], "fail"),
        ([line("info", "Request cancelled.", age=10**7)], None),
        ([line("info", "Request cancelled."), line("user", [{"text": "again"}])], None),
        ([line("info", "Request cancelled.").rstrip()], None),
        ([line("error", "Unknown command: /x")], None),
        ([line("gemini", "Request cancelled.")], None),
    ],
    ids=["escape", "failure", "earlier turn", "next turn", "half written", "other error", "the model's words"],
)
def test_only_the_clients_own_last_word_ends_a_turn(tmp_path, lines, ending):
    (log := tmp_path / "chat.jsonl").write_text("".join(lines))
    signs = Signs()
    signs.read(str(log))
    found = signs.ending(since=datetime.now(UTC).timestamp() - 10**6)
    assert (found and found[0]) == ending


def test_a_waiter_does_not_hold_up_a_stop_and_is_woken_by_the_next_daemon(team):
    start = {"hook_event_name": "SessionStart", "session_id": "s", "cwd": str(team.sandbox.project)}
    team.run("hook", "gemini", input=json.dumps(start))
    command = launch_command("hook", "gemini", "--event", "Wait")
    waiter = subprocess.Popen(command, env=team.sandbox.env, stdout=subprocess.PIPE)
    (session,) = until(lambda: [each for each in team.human.who().sessions if each.wakeable], "the waiter")
    stop(team)
    assert "unanswered" not in (team.home / "daemon.log").read_text()
    team.human.send(session.name, "hello")
    assert b"1 unread message" in waiter.communicate(timeout=30)[0]
