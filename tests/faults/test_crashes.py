"""The daemon is killed, races to start, or is ended by a request."""

import itertools
import random
import re
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from agent_bridge.wire import frames
from agent_bridge.wire.home import PACKAGE_ROOT
from tests.faults.probes import daemons, posix, serving, texts
from tests.faults.releases import Release
from tests.rig.sandbox import kill, until

pytestmark = posix


def through_python(team):
    sender, reader = team.join("sender", "reader")
    return (
        lambda text: sender.send("reader", text),
        lambda: [mail.text + " again" * mail.repeat for mail in reader.inbox(wait=20).messages],
    )


def through_mcp(team):
    sender, reader = team.mcp("sender"), team.mcp("reader")
    return (
        lambda text: sender.call("send", to="reader", text=text),
        lambda: re.findall(r"^> (.*)", reader.call("inbox", wait=20), re.M),
    )


@pytest.mark.parametrize(
    ("interface", "kills", "restarted_by"),
    [(through_python, 130, "respawner"), (through_mcp, 66, "respawner"), (through_mcp, 4, "callers")],
)
def test_200_kills_during_numbered_sends_and_reads_lose_and_repeat_nothing(team, interface, kills, restarted_by):
    if restarted_by == "respawner":
        command = [sys.executable, "-I", Path(__file__).with_name("respawner.py"), PACKAGE_ROOT]
        subprocess.Popen(command, env=team.sandbox.env, stdout=subprocess.DEVNULL)
        until(lambda: serving(team), "the first daemon")
    send, read = interface(team)
    sent, received, progress, enough = [], [], threading.Semaphore(0), threading.Event()

    def keep_sending():
        for number in itertools.takewhile(lambda _: not enough.is_set(), itertools.count()):
            send(str(number))
            sent.append(str(number))
        send("end")

    def keep_reading():
        while received[-1:] != ["end"]:
            received.extend(read())
            progress.release()

    victims, luck = set(), random.Random(kills)
    with ThreadPoolExecutor(2) as pool:
        work = [pool.submit(keep_sending), pool.submit(keep_reading)]
        try:
            while len(victims) < kills:
                # Each daemon gets to serve both sides, and dies wherever it then happens to be.
                goal = len(sent) + luck.randint(2, 6)
                while len(received) < goal:
                    assert progress.acquire(timeout=30), [each.exception() for each in work if each.done()]
                kill(victim := until(lambda: serving(team), "a daemon"))
                victims.add(victim)
        finally:
            enough.set()
        for each in work:
            each.result(60)
    assert received == [*sent, "end"]
    assert team.human.status().messages == len(received)


SENDER = """
import sys
sys.path.insert(0, sys.argv[1])
from agent_bridge.wire.channel import Channel
from agent_bridge.wire.home import home
channel = Channel(home(), "api", name=sys.argv[2])
print(flush=True)
sys.stdin.read()
for number in range(200):
    reply = channel.call(b'["send", {"to": "human", "text": "%b %d"}]' % (sys.argv[2].encode(), number))
    assert b'"error"' not in reply[2], reply
"""


def test_sixteen_starting_at_once_give_one_daemon_and_all_their_mail_arrives(team):
    names = [f"script-{number}" for number in range(16)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": team.sandbox.env}
    senders = [subprocess.Popen([sys.executable, "-ISc", SENDER, PACKAGE_ROOT, name], **pipes) for name in names]
    for each in senders:
        each.stdout.readline()
    for each in senders:
        each.stdin.close()
    assert [each.wait(90) for each in senders] == [0] * 16
    mail = texts(team.human)
    assert len(mail) == 3200
    for name in names:
        assert [text for text in mail if text.split()[0] == name] == [f"{name} {number}" for number in range(200)]
    assert (team.home / "daemon.log").read_text().count("is serving") == 1
    until(lambda: daemons(team) == [team.daemon()], "the others to have left")


FATAL = """
import os
def add(tx, message, add=add):
    add(tx, message)
    if message.text == "fatal":
        os._exit(9)
"""


def test_a_request_that_ends_the_daemon_each_time_is_refused_and_changes_nothing(team):
    release = Release(team, changes={"store/messages.py": FATAL})
    done = release.run("send", "--as", "script", "human", "fatal", check=False)
    assert done.returncode == 1 and "ended each time" in done.stderr
    release.run("send", "--as", "script", "human", "harmless")
    assert texts(team.human) == ["harmless"] and team.human.status().messages == 1


def test_replays_end_even_if_the_daemon_never_gets_to_count_them(team):
    # A stand-in for the daemon, which greets and dies at once.
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(address := str(team.home / "daemon.sock"))
        server.listen()
        (team.home / "endpoint").write_text(f"{address}\n\n")

        def live_briefly():
            while True:
                try:
                    with server.accept()[0] as connection:
                        connection.recv(65_536)
                        connection.sendall(frames.pack(frames.HELLO))
                except OSError:
                    return

        threading.Thread(target=live_briefly, daemon=True).start()
        shim = team.mcp(greet=False)
        assert "keeps ending" in shim.reply(shim.begin("initialize"))["error"]["message"]
        assert shim.process.poll() is None
