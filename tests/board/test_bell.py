import asyncio
import os
import sys

import pytest

from agent_bridge.web import bell
from tests.board.browser import link
from tests.rig.sandbox import until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the stand-in is for notify-send")


@pytest.fixture
def rings(sandbox, monkeypatch):
    """The arguments of each notification so far. No real notifier is on the PATH."""
    log = sandbox.root / "rings"
    log.touch()
    sandbox.script("notify-send", f'echo "$*" >> {log}')
    sandbox.script("canberra-gtk-play", "")
    monkeypatch.setenv("PATH", f"{sandbox.bin}{os.pathsep}{os.environ['PATH']}")
    return lambda: log.read_text().splitlines()


def test_it_rings_with_no_tab_open_and_can_be_switched_off(team, rings, request):
    (team.home / "config.toml").write_text("port = 0")
    web, (ana, _) = request.getfixturevalue("web"), team.join("ana", "bo")
    board = web.open_link(link(team))
    ana.send("human", "ordinary")
    ana.send("bo", "not for the human", ask=True)
    team.human.send("bo", "their own", priority="urgent")
    web.call("switch_bell", {"on": False}, token=False, **board)
    ana.send("human", "while it is off", ask=True)
    web.call("switch_bell", {"on": True}, token=False, **board)
    sent = ana.send("human", "$(touch planted) secret", ask=True)
    assert until(rings) == [f"--app-name=agent-bridge -- agent-bridge ana has a question for you ({sent.id})"]


def test_urgent_mail_and_approvals_ring(world):
    texts = []
    world.hub.service(bell.Bell).ring = lambda _, text: texts.append(text)
    ana, _ = world.agent("ana", folder=str(world.folder)), world.agent("bo")
    ana.send(to="bo", text="stop", priority="urgent")
    ana.send(to="human", text="stop", priority="urgent")
    ana.spawn(client="codex", prompt="work", access="edit")
    assert [text.partition(" (")[0] for text in texts] == [
        "ana sent urgent mail to bo",
        "ana sent urgent mail to you",
        "codex-job needs your approval",
    ]


def test_a_flood_rings_once_and_then_once_for_the_rest(world, rings, monkeypatch):
    ringer = world.hub.service(bell.Bell)
    monkeypatch.setattr(bell, "QUIET", 0.01)

    async def flood():
        await ringer.start()
        for number in range(1, 21):
            ringer.ring(number, f"call {number}")
        while len(rings()) < 2:
            await asyncio.sleep(0.01)

    world.run(flood())
    assert sorted(each.partition("-- agent-bridge ")[2] for each in rings()) == ["call 1", "call 20, and 18 more came"]
