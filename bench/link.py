"""Across the link beside at home, twenty machines under a steady load, and the traffic of presence, on loopback."""

import itertools
import random
import statistics
import time
from contextlib import ExitStack, contextmanager

import psutil

from agent_bridge.machines.presence import FOLLOWED_BEATS, MISSED_BEATS
from bench.mail import MIB, TEXT, trip
from bench.stage import Stage, stage
from bench.table import Row, amount, figure, within
from bench.timing import medians
from tests.link.conftest import Nats, link_of
from tests.rig.sandbox import until

RATE = 200  # messages a second, over all machines
QUICK_BEAT = 0.5  # seconds, while presence is measured, so that a short run holds many heartbeats


def rows(quick):
    yield from _mail(quick)
    yield from _presence(*((3, 6) if quick else (5, 20)))


@contextmanager
def _team(machines):
    """A server, and the homes and names of machines that have not started yet."""
    names = [f"n{number}" for number in range(machines)]
    with stage() as first, ExitStack() as stack:
        server = Nats(first.sandbox, names)
        stack.callback(server.kill)
        others = [stack.enter_context(Stage(first.sandbox, first.sandbox.root / name)) for name in names[1:]]
        yield server, [first, *others], names


def _mail(quick):
    machines, each = (4, 5) if quick else (20, 10)
    with _team(machines) as (server, homes, names):

        def link(number):
            homes[number].start()
            server.link(homes[number], names[number], heartbeat=5)

        link(0)
        link(1)
        yield _latency(*homes[:2], 2 if quick else 5)
        for number in range(2, machines):
            link(number)
        yield from _load(homes, names, each, server, 10 if quick else 60)


def _latency(near, far, rounds):
    def step(receiver, name, home):
        daemon = home.daemon()
        return lambda: trip(sender, receiver, name, TEXT, daemon, quiet=0.05)

    remote = far.driver("far", "--home", str(far.home))
    with near.driver("sender") as sender, near.driver("near") as local, remote:
        until(lambda: near.human.who(query="far@").sessions)
        times = medians(step(remote, "far@n1", far), step(local, "near", near), rounds=rounds, each=20)
    return within("Send until a blocked receiver on another machine has it", *times, "same machine", 5)


def _load(homes, names, each, server, seconds):
    sessions = {
        f"s{number}@{name}": home.join(f"s{number}")
        for home, name in zip(homes, names, strict=True)
        for number in range(each)
    }
    for home in homes:
        until(lambda: len(link_of(home.human)["online"]) == len(homes) - 1 and _knows(home, sessions))  # noqa: B023
    daemons, nats = [home.daemon() for home in homes], psutil.Process(server.process.pid)
    chance, everyone, backlogs, received = random.Random(1), list(sessions), [], 0
    readers = itertools.cycle(sessions.values())
    spent, began = [_cpu(daemons), _cpu([nats])], time.monotonic()
    for number in range(RATE * seconds):
        time.sleep(max(0, began + number / RATE - time.monotonic()))
        sender = chance.choice(everyone)
        to = chance.choice([name for name in everyone if name.split("@")[1] != sender.split("@")[1]])
        sessions[sender].send(to, TEXT)
        if number % 4 == 0:
            received += len(next(readers).inbox().messages)
        if number % RATE == 0:
            backlogs.append(sum(sum(link_of(home.human)["backlog"].values()) for home in homes))
    sent, took = RATE * seconds, time.monotonic() - began
    spent = [_cpu(daemons) - spent[0], _cpu([nats]) - spent[1]]
    until(lambda: not any(link_of(home.human)["backlog"] for home in homes))
    for reader in sessions.values():
        while mail := reader.inbox().messages:
            received += len(mail)
    third, where = len(backlogs) // 3, f"{len(homes)} daemons, {len(sessions)} sessions"
    yield figure(f"{where}: messages a second for {seconds} s", sent / took, unit="/s")
    yield figure("Messages lost or repeated", abs(sent - received), 0, unit="")
    yield figure("Unconfirmed packets in all outboxes, first third", statistics.mean(backlogs[1 : third + 1]), unit="")
    yield figure("The same, last third (at most one second's worth)", statistics.mean(backlogs[-third:]), RATE, unit="")
    yield figure("Daemons' CPU for a message, with its receipt", spent[0] / sent)
    yield figure("Server's CPU for a message, with its receipt", spent[1] / sent)
    yield figure("Server's memory (RSS)", nats.memory_info().rss / MIB, unit="MiB")


def _presence(few, many):
    """Growth in step with the team gives a ratio near that of the sizes, and growth with its square gives far more."""
    small, large = _presence_traffic(few), _presence_traffic(many)
    yield Row("Bytes from the server for a change and a heartbeat of each machine", f"{many} machines", f"{few}")
    for case in small:
        ratio = f"{amount(large[case] / small[case], '')}x" if small[case] else ""
        yield Row(case, f"{large[case]:,.0f} B", f"{small[case]:,.0f} B", ratio)


def _presence_traffic(machines):
    """Return the bytes that the server sends in one heartbeat, in which a session of each machine changes."""
    with _team(machines) as (server, homes, names):
        for home, name in zip(homes, names, strict=True):
            home.start()
            server.link(home, name, heartbeat=QUICK_BEAT)
        workers, nats = [home.join("worker") for home in homes], psutil.Process(server.process.pid)

        def play(beats, lookers):
            began = time.monotonic()
            for beat in range(beats):
                for worker in workers:
                    worker.me(status=f"at step {beat}")
                for looker in lookers:
                    looker.who()
                time.sleep(max(0, began + (beat + 1) * QUICK_BEAT - time.monotonic()))

        def traffic(lookers=()):
            play(3, lookers)  # a new follower gets whole lists first
            before = nats.io_counters().write_chars
            play(10, lookers)
            return (nats.io_counters().write_chars - before) / 10

        found = {"Nobody looks": traffic(), "One machine looks at all": traffic(workers[:1])}
        play(FOLLOWED_BEATS + MISSED_BEATS, [])
        for worker, name in zip(workers, [*names[1:], names[0]], strict=True):
            worker.delegate(f"worker@{name}", "Keep at it")
        return found | {"Each has a task open on another": traffic(), "Every machine looks at all": traffic(workers)}


def _knows(home, sessions):
    found = home.human.who(query="script")
    return len(found.sessions) + found.more >= len(sessions)


def _cpu(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)
