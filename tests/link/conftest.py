import shutil
import socket
import subprocess

import pytest

from agent_bridge.model.errors import BridgeError
from tests.rig.sandbox import need, until
from tests.team import Team

QUICK_BEAT = 0.3  # seconds, so that a machine that has gone is soon missed
NAMES = ("a", "b", "c")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


class Nats:
    """A real server, with the configuration that we ship."""

    def __init__(self, sandbox, names=NAMES, host="127.0.0.1", options=(), prefix=()):
        self.sandbox, self.folder, self.prefix = sandbox, sandbox.root / "nats", list(prefix)
        self.address = f"{host}:{free_port()}"
        sandbox.bridge("nats-config", self.folder, *names, "--listen", self.address, *options)
        self.start()

    def start(self):
        command = [*self.prefix, need("nats-server"), "-c", self.folder / "nats.conf", "-l", log := self.folder / "log"]
        log.write_text("")
        self.process = subprocess.Popen(command, env=self.sandbox.env, stderr=subprocess.DEVNULL)
        until(lambda: "Server is ready" in log.read_text(), log.read_text)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def password(self, name):
        return (self.folder / f"{name}.password").read_text().strip()

    def url(self, name):
        return f"nats://{name}:{self.password(name)}@{self.address}"

    def link(self, machine, name, **options):
        machine.human.link(self.url(name), machine=name, **{"heartbeat": QUICK_BEAT} | options)


@pytest.fixture
def nats(sandbox):
    need("nats-server")
    server = Nats(sandbox)
    yield server
    server.kill()


@pytest.fixture
def homes(team):
    with Team(team.sandbox, team.sandbox.root / "b") as b, Team(team.sandbox, team.sandbox.root / "c") as c:
        yield team, b, c


@pytest.fixture
def heartbeat():
    return QUICK_BEAT


@pytest.fixture
def linked(nats, homes, heartbeat):
    """Three machines, with the scripts ana, bo and cy, who have heard of each other."""
    people = [home.join(name) for home, name in zip(homes, ("ana", "bo", "cy"), strict=True)]
    for home, name in zip(homes, NAMES, strict=True):
        nats.link(home, name, heartbeat=heartbeat)
    for person in people:
        until(lambda: len(person.who().sessions) == 3, "the rosters")  # noqa: B023
    return people


def take(reader, number):
    """The next `number` messages, and no more are there."""
    got = []
    until(lambda: got.extend(reader.inbox(wait=1).messages) or len(got) >= number, lambda: f"mail; got {len(got)}", 60)
    assert len(got) == number, got
    return got


def link_of(member):
    return member.status().details["link"]


def drained(*members):
    until(lambda: not any(link_of(each)["backlog"] for each in members), "the outboxes to empty", 60)


def eventually(call):
    def attempt():
        try:
            return call()
        except BridgeError:
            return None

    return until(attempt)


def replace_store(home, backup=None):
    home.run("stop")
    for file in home.home.glob("bridge.db*"):
        file.unlink()
    if backup:
        shutil.copy(backup, home.home / "bridge.db")
