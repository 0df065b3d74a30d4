"""Across the link beside at home, and twenty machines under a steady load, all on loopback."""

import itertools
import random
import statistics
import time
from contextlib import ExitStack

import psutil

from bench.mail import MIB, TEXT, trip
from bench.stage import Stage, stage
from bench.table import figure, within
from bench.timing import medians
from tests.link.conftest import Nats, link_of
from tests.rig.sandbox import until

RATE = 200  # messages a second, over all machines


def rows(quick):
    machines, each = (4, 5) if quick else (20, 10)
    names = [f"n{number}" for number in range(machines)]
    with stage() as first, ExitStack() as stack:
        server = Nats(first.sandbox, names)
        stack.callback(server.kill)
        homes = [first, *(stack.enter_context(Stage(first.sandbox, first.sandbox.root / name)) for name in names[1:])]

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
    time.sleep(6)
    idle = _cpu(daemons)
    time.sleep(rest := seconds / 3)
    beats = len(homes) * (len(homes) - 1) * rest / 5
    yield figure("Daemon's CPU for a heartbeat that it hears", (_cpu(daemons) - idle) / beats)
    yield figure("Server's memory (RSS)", nats.memory_info().rss / MIB, unit="MiB")


def _knows(home, sessions):
    found = home.human.who(query="script")
    return len(found.sessions) + found.more >= len(sessions)


def _cpu(processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)
