"""Presence between machines in one process, with every packet in the test's hands."""

import random
from typing import Literal

import msgspec
import pytest

from agent_bridge.machines import packets
from agent_bridge.machines.presence import Presence
from agent_bridge.store import sessions
from tests.world import World

HEARTBEAT = 5


class Machine:
    def __init__(self, world, name, wire):
        self.world, self.name, self.wire = world, name, wire
        self.presence = Presence(world.hub, name, f"store-{name}", HEARTBEAT, self.say, met=lambda _: None)
        self.now = 1.0
        self.presence.clock = lambda: self.now

    async def say(self, subject, value):
        self.wire.append((self.name, subject, packets.encode(value)))

    def do(self, step, *arguments):
        return self.world.run(getattr(self.presence, step)(*arguments))

    def receive(self, sender, subject, data):
        if subject == "beat":
            self.do("hear", sender, msgspec.msgpack.decode(data, type=packets.Beat))
        elif subject == f"confirm.{self.name}":
            confirm = msgspec.msgpack.decode(data, type=packets.Confirm)
            self.do("tell", sender) if confirm.wants_sessions else self.do("hear", sender, confirm.beat)

    def states(self, suffix=""):
        live = sessions.live(self.world.hub.store.tx)
        return {each.name.removesuffix(suffix): each.state for each in live if each.name.endswith(suffix)}


def carry(wire, *machines):
    """Deliver all that has been said, and what is said in answer. Returns how many bytes that was."""
    carried = 0
    while wire:
        packet = wire.pop(0)
        carried += len(packet[2])
        for machine in machines:
            machine.receive(*packet)
    return carried


@pytest.fixture
def strangers(world, tmp_path_factory):
    wire = []
    with World(tmp_path_factory.mktemp("b")) as other:
        a, b = Machine(world, "a", wire), Machine(other, "b", wire)
        for machine in (a, b):
            machine.do("say_hello")
            machine.do("tell_all")
        carry(wire, a, b)
        yield a, b, wire


@pytest.fixture
def pair(strangers):
    """The second follows the first."""
    a, b, wire = strangers
    b.do("follow", ["a"])
    carry(wire, a, b)
    return strangers


def pass_heartbeats(number, wire, *machines):
    """Returns how many bytes were said meanwhile."""
    carried = 0
    for _ in range(number):
        for machine in machines:
            machine.now += HEARTBEAT
            machine.do("beat")
            machine.do("drop_silent")
        carried += carry(wire, *machines)
    return carried


@pytest.mark.parametrize("interest", [("follow", ["a"]), ("follow_all",)])
def test_a_machine_is_heard_only_while_it_is_followed(strangers, interest):
    a, b, wire = strangers
    worker = a.world.agent("worker")
    a.do("tell_changes")
    assert not wire and not pass_heartbeats(4, wire, a, b)
    assert b.presence.online() == ["a"] and not b.presence.is_current("a")

    b.do(*interest)
    carry(wire, a, b)
    assert b.presence.is_current("a") and b.states("@a") == a.states()
    pass_heartbeats(5, wire, a, b)
    worker.prompt()
    a.do("tell_changes")
    carry(wire, a, b)
    assert b.states("@a") == {"worker": "busy"}

    pass_heartbeats(4, wire, a, b)
    worker.stop()
    a.do("tell_changes")
    assert not wire and not pass_heartbeats(4, wire, a, b)


def test_a_followed_machine_that_stops_beating_is_away_until_it_is_heard_again(pair):
    a, b, wire = pair
    a.world.agent("worker")
    a.do("tell_changes")
    carry(wire, a, b)
    pass_heartbeats(4, wire, b)
    assert b.presence.online() == [] and b.states("@a") == {}
    pass_heartbeats(1, wire, a, b)
    assert b.presence.online() == ["a"] and b.states("@a") == a.states()


def test_a_change_costs_the_same_however_many_sessions_there_are(pair):
    a, b, wire = pair
    first, sizes = a.world.agent("first"), []
    for crowd in (0, 30):
        for number in range(crowd):
            a.world.agent(f"s{number}")
        first.stop()
        a.do("tell_changes")
        carry(wire, a, b)
        first.prompt()
        a.do("tell_changes")
        sizes.append(carry(wire, a, b))
        assert b.states("@a") == a.states() and a.states()["first"] == "busy"
    assert sizes[1] < sizes[0] + 20


def test_after_any_loss_one_heartbeat_brings_the_lists_together(pair):
    a, b, wire = pair
    chance, agents = random.Random(3), [a.world.agent(f"s{number}") for number in range(4)]
    for step in range(80):
        agent = chance.choice(agents)
        chance.choice([agent.prompt, agent.stop, lambda: agent.event("end"), lambda: agent.me(name=f"n{step}")])()  # noqa: B023
        a.do("tell_changes")
        if chance.random() < 0.3:
            wire.clear()
            continue
        a.do("beat")
        carry(wire, a, b)
        assert b.states("@a") == a.states()


class FirstWho(msgspec.Struct, array_like=True):
    """The start of a session's description, as release 0.1.0 reads it."""

    id: int
    name: str
    kind: str
    client: str
    state: Literal["busy", "idle", "waiting", "offline"]


class FirstBeat(msgspec.Struct):
    epoch: str
    now: float
    digest: int
    sessions: list[FirstWho] | None = None
    takes_history: bool = True


def test_a_machine_of_the_first_release_gets_whole_lists_that_it_can_read(pair):
    a, _, wire = pair
    a.receive("old", "beat", packets.encode(FirstBeat("store-old", 0, 1, [])))
    a.world.agent("worker").event("fail", text="You've hit your usage limit. Try again at 3:00 PM.")
    assert a.states() == {"worker": "limited"}
    a.do("tell_changes")
    a.receive("old", "confirm.a", packets.encode(packets.Confirm("-", 0, wants_sessions=True)))
    assert [subject for _, subject, _ in wire] == ["beat", "beat"]
    for *_, data in wire:
        listed = msgspec.msgpack.decode(data, type=FirstBeat).sessions
        assert {who.name: who.state for who in listed} == {"pat": "offline", "worker": "waiting"}
        assert msgspec.msgpack.decode(data)["takes_history"]
