"""Clients that die, stop reading, flood, or send what no client should."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import suppress

import psutil
import pytest

from agent_bridge.wire import frames
from agent_bridge.wire.home import launch_command
from tests.faults.probes import linux, posix, texts
from tests.rig.sandbox import until
from tests.team import gone

pytestmark = posix
MIB = 1 << 20

# It starts the shim on its own standard streams, whose other ends the test holds as a grandchild of it would.
CLIENT = [sys.executable, "-c", "import subprocess, sys; subprocess.call(sys.argv[1:])"]


def request(number, tool, **arguments):
    params = {"name": tool, "arguments": arguments}
    return json.dumps({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params}).encode()


def stop_reading(client):
    """Its reading thread blocks at the next line, for good."""
    client._lines.put = lambda _: threading.Event().wait()


@pytest.mark.parametrize("pipes", ["closed", "held open", "held open and full"])
def test_a_killed_client_goes_offline_leaves_no_process_and_its_delegator_is_told(team, pipes):
    lead, client = team.join("lead"), team.mcp(command=CLIENT + launch_command("mcp", "--name", "worker"))
    (shim,) = psutil.Process(client.process.pid).children()
    task = lead.delegate("worker", "Fix the build").id
    client.call("report", task=task, status="working")
    if pipes == "held open and full":
        stop_reading(client)
        for _ in range(100):
            client.begin("tools/list")
        client.start("me", status="not reading")
        until(lambda: team.human.who(query="not reading").sessions, "the replies to be on their way")
    else:
        client.start("inbox", wait=20)
    client.process.kill()
    if pipes == "closed":
        client.process.stdin.close()
    until(lambda: gone(shim), "the shim to end", timeout=15)
    assert "worker went offline" in lead.inbox(wait=20).messages[0].text
    assert team.state("worker") == "offline"
    assert team.receipt(lead.send("worker", "For later").id) == "queued"
    assert "For later" in team.mcp("worker").call("inbox")


def test_a_stored_session_whose_pid_is_now_another_programs_counts_as_dead(team):
    team.mcp("worker").close()
    bystander = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE, env=team.sandbox.env)
    team.kill_daemon()
    with sqlite3.connect(team.home / "bridge.db") as store:
        store.execute("UPDATE sessions SET state = 'idle', pid = ?, started = 1 WHERE name = 'worker'", [bystander.pid])
    store.close()
    assert team.state("worker") == "offline" and bystander.poll() is None


def flood(client, line, until_set):
    """Write without pause, from a thread. Returns the list that grows by one with each line."""
    written = []

    def write():
        with suppress(OSError, ValueError):
            while not until_set.is_set():
                client.write(line(len(written)))
                written.append(None)

    (thread := threading.Thread(target=write, daemon=True)).start()
    return written, thread


def stuck_with_mail(team, count):
    sender, stuck = team.join("sender"), team.mcp("stuck")
    sent = [f"{number} " + "x" * 3000 for number in range(count)]
    for text in sent:
        sender.send("stuck", text)
    stop_reading(stuck)
    return sender, stuck, sent


def test_a_reader_that_stops_reading_holds_up_nobody_and_loses_no_mail(team):
    sender, stuck, sent = stuck_with_mail(team, 100)
    written, _ = flood(stuck, lambda number: request(1000 + number, "inbox", limit=1), threading.Event())
    until(lambda: len(written) > 256, "the shim to hold all that it will")
    for _ in range(200):
        sender.send("human", "Not held up")
    assert len(written) < 5000  # what the pipe and the shim's buffer hold
    stuck.close()
    until(lambda: team.state("stuck") == "offline", "it to go offline")
    rest = until(lambda: texts(team.script("stuck")), "the mail that was never passed on")
    assert len(rest) >= 70 and rest == sent[-len(rest) :]  # a pipe of 64 KiB took the others


def test_another_session_is_served_during_a_flood_and_the_flood_arrives_whole(team):
    sink, flooder, other, enough = team.join("sink"), team.mcp("flooder"), team.mcp("other"), threading.Event()
    written, thread = flood(flooder, lambda number: request(1000 + number, "send", to="sink", text=str(number)), enough)
    until(lambda: len(written) > 500, "the flood to be under way")
    for _ in range(10):
        assert "Sent" in other.call("send", to="human", text="Served meanwhile")
    assert thread.is_alive()
    enough.set()
    thread.join(30)
    flooder.reply(1000 + len(written) - 1)
    assert texts(sink) == [str(number) for number in range(len(written))]


def capped(team, *processes):
    """Room for a few copies of the longest line, and no more."""
    for process in (team.daemon(), *(psutil.Process(each.pid) for each in processes)):
        most = process.memory_info().data + 600 * MIB
        process.rlimit(psutil.RLIMIT_DATA, (most, most))
    return team.daemon()


def with_text(text):
    return request(7, "send", to="human", text="@").replace(b'"@"', text)


BAD_LINES = {
    "past the longest text": (lambda: with_text(b'"%b"' % (b"x" * 17 * MIB)), "16 MiB"),
    "past the longest line": (lambda: with_text(b'"%b"' % (b"x" * (frames.MAX_LINE + MIB))), "100 MiB"),
    "millions of values": (lambda: with_text(b"[%b[]]" % (b"[]," * 12 * MIB)), "Not a JSON-RPC request"),
    "nested past any stack": (lambda: with_text(b"[" * 200_000 + b"]" * 200_000), "Not a JSON-RPC request"),
    "nested deeply": (lambda: with_text(b"[" * 400 + b"]" * 400), "Expected `str`"),
    "cut short": (lambda: request(7, "who")[:-9], "Not a JSON-RPC request"),
    "not UTF-8": (lambda: with_text(b'"\xff\xfe"'), "Not a JSON-RPC request"),
    "half a surrogate pair": (lambda: with_text(b'"\\ud83d"'), "Not a JSON-RPC request"),
    "a huge number": (lambda: with_text(b"9" * 9000), "Not a JSON-RPC request"),
    "a list for parameters": (lambda: b'{"id": 7, "method": "tools/call", "params": []}', "Not a JSON-RPC request"),
    "no such method": (lambda: b'{"id": 7, "method": "tools/dance"}', "not found"),
}


@linux
def test_each_bad_line_gets_an_error_with_its_id_under_a_cap_on_memory(team):
    shim = team.mcp("worker")
    daemon = capped(team, shim.process)
    for name, (line, reason) in BAD_LINES.items():
        shim.write(line())
        reply = shim.reply(7)
        assert ("error" in reply or reply["result"]["isError"]) and reason in str(reply), (name, str(reply)[:300])
    for line in (b"", b"\r", b"null", b"[]", b"\0\1\2", b'{"id": 1, "result": {}}', b'{"method": "x"}'):
        shim.write(line)
    longest = '[{"\\n' * (16 * MIB // 5)
    assert "Sent m1." in shim.call("send", to="human", text=longest)
    assert team.daemon() == daemon and team.human.inbox().messages[0].more == len(longest) - 4000


@linux
def test_bad_input_to_a_hook_or_a_command_under_a_cap_on_memory(team):
    daemon = capped(team)
    start = b'{"hook_event_name": "SessionStart", "session_id": "s", "extra": %b}'
    options = {"env": team.sandbox.env, "capture_output": True, "timeout": 60}
    nested, many = start % (b"[" * 200_000 + b"]" * 200_000), start % (b"[%b[]]" % (b"[]," * 12 * MIB))
    for payload in (b"", b"[]", b"\xff\0", nested, many):
        done = subprocess.run(launch_command("hook", "claude-code"), input=payload, **options)
        assert (done.returncode, done.stdout) == (0, b""), payload[:80]
    for size in (17, 30):
        text = ("語" * (size * MIB // 3)).encode()
        done = subprocess.run(launch_command("send", "--as", "script", "human", "-"), input=text, **options)
        assert done.returncode == 2 and b"16 MiB" in done.stderr
    assert team.daemon() == daemon and not texts(team.human)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_mail_that_a_command_could_not_print_comes_again(team):
    team.join("sender").send("human", "Do not lose this")
    done = team.sandbox.run("sh", "-c", "agent-bridge inbox > /dev/full", check=False)
    assert done.returncode == 1 and "No space" in done.stderr and "Traceback" not in done.stderr
    assert team.human.inbox(wait=20).messages[0].text == "Do not lose this"


def test_a_later_call_does_not_confirm_mail_that_the_shim_could_not_write(team):
    sender, stuck, sent = stuck_with_mail(team, 60)
    for number in range(60):
        stuck.write(request(1000 + number, "inbox", limit=1).rstrip())
        sender.who()  # so that each call comes after the answer to the one before
    stuck.close()
    until(lambda: team.state("stuck") == "offline", "it to go offline")
    rest = until(lambda: texts(team.script("stuck")), "the mail that was never passed on")
    assert len(rest) >= 30 and rest == sent[-len(rest) :]
