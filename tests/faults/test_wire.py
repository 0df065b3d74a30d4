"""Frames, the TCP transport, and what the relays may import."""

import asyncio
import itertools
import json
import re
import socket
import threading
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_bridge.daemon.connections.base import MOST_PARTS, too_intricate
from agent_bridge.wire import dial, frames
from agent_bridge.wire.home import launch_command
from tests.faults.probes import posix, texts

FRAMES = st.lists(
    st.tuples(st.sampled_from([frames.REQUEST, frames.REPLY, frames.EXIT]), st.integers(0, 10**17), st.binary())
)
PIECES = st.sampled_from([b"Q", b" ", b"\n", b"0", b"3", b"-", b"+", b"_", b"\0", b"\xff", b"9" * 19, b"Q 1 2\nab"])


def fed(data, cuts):
    parser, edges = frames.Parser(), [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [frame for start, end in itertools.pairwise(edges) for frame in parser.feed(data[start:end])]


@given(FRAMES, st.lists(st.integers(0)))
def test_frames_come_out_as_they_went_in_however_they_are_cut(sent, cuts):
    data = b"".join(frames.pack(*frame) for frame in sent)
    assert fed(data, cuts) == fed(data, range(len(data))) == fed(data + b"Q 1 5\nab", cuts) == sent


@given(st.lists(PIECES | st.binary(max_size=3), max_size=40).map(b"".join), st.lists(st.integers(0)))
def test_any_bytes_give_sound_frames_or_a_value_error_however_they_are_cut(data, cuts):
    outcomes = []
    for each in ([], cuts):
        try:
            outcomes.append(fed(data, each))
        except ValueError:
            outcomes.append(None)
    assert outcomes[0] == outcomes[1]
    for kind, number, payload in outcomes[0] or []:
        assert len(kind) == 1 and 0 <= number < 2**63 and payload in data


@pytest.mark.parametrize(
    "header", [b"Q 1 %d\n" % (frames.MAX_FRAME + 1), b"Q -1 0\n", b"Q 1 1_0\n", b" 1 0\n", b"Q 1\n", b"x" * 48]
)
def test_a_bad_header_is_refused_before_its_payload_comes(header):
    with pytest.raises(ValueError):
        frames.Parser().feed(header)


def test_only_structure_makes_json_too_intricate():
    assert not asyncio.run(too_intricate(json.dumps({"text": '[{"\\,' * MOST_PARTS}).encode()))
    assert asyncio.run(too_intricate(json.dumps(["\\"] * MOST_PARTS).encode()))


def hello(mode="api"):
    facts = {"id": "x", "mode": mode, "version": "0", "python": "", "root": "", "pid": "1", "parent": "1", "folder": ""}
    return frames.pack(frames.HELLO, 0, frames.join(*(f"{key}={value}" for key, value in facts.items())))


def all_that_comes(sock):
    data = b""
    sock.settimeout(20)
    with sock, suppress(ConnectionError):
        while more := sock.recv(65_536):
            data += more
    return data


@posix
def test_a_connection_that_breaks_the_protocol_is_dropped_alone(team):
    shim, daemon = team.mcp("worker"), team.daemon()
    broken = [b"GET / HTTP/1.1\r\n\r\n", frames.pack(frames.HELLO, 0, b"no facts"), hello("dance")]
    for data in [*broken, hello() + frames.pack(frames.RECEIVED, 1, b"no number")]:
        sock = socket.socket(socket.AF_UNIX)
        sock.connect(dial.endpoint(str(team.home))[0])
        sock.sendall(data)
        assert all_that_comes(sock) == b""
    assert "You are worker" in shim.call("who") and team.daemon() == daemon


@pytest.fixture
def port(team):
    team.configure('transport = "tcp"')
    team.join("sender").send("human", "For the human only")
    return int(dial.endpoint(str(team.home))[0])


def test_over_tcp_every_interface_works_and_survives_a_crash(team, port):
    shim = team.mcp("worker")
    assert {each.laddr.ip for each in team.daemon().net_connections("inet")} == {"127.0.0.1"}
    team.kill_daemon()
    shim.call("send", to="human", text="From a model")
    team.run("send", "--as", "script", "human", "From a command")
    assert texts(team.human) == ["For the human only", "From a model", "From a command"]


def test_over_tcp_a_caller_without_the_token_gets_nothing(team, port):
    asking = hello() + frames.pack(frames.REQUEST, 1, b'["inbox", {}]')
    (sock := socket.create_connection(("127.0.0.1", port))).sendall(asking)
    assert len(all_that_comes(sock)) <= 2 * dial.PROOF_SIZE
    # Nor does it help to hand the daemon its own proof back.
    (sock := socket.create_connection(("127.0.0.1", port), 20)).sendall(bytes(dial.PROOF_SIZE))
    sock.sendall(sock.recv(2 * dial.PROOF_SIZE, socket.MSG_WAITALL)[: dial.PROOF_SIZE] + asking)
    assert all_that_comes(sock) == b""
    assert texts(team.human) == ["For the human only"]


def test_over_tcp_a_stranger_on_the_port_gets_nothing_even_with_the_daemons_own_proof(team, port):
    heard = []

    def pass_on_the_challenge():
        caller = stranger.accept()[0]
        with socket.create_connection(("127.0.0.1", port), 20) as daemon:
            daemon.sendall(caller.recv(dial.PROOF_SIZE, socket.MSG_WAITALL))
            caller.sendall(daemon.recv(2 * dial.PROOF_SIZE, socket.MSG_WAITALL))
            (team.home / "endpoint").write_text(true_endpoint)
            heard.append(all_that_comes(caller))

    true_endpoint = (team.home / "endpoint").read_text()
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        (team.home / "endpoint").write_text(true_endpoint.replace(str(port), str(stranger.getsockname()[1]), 1))
        (thread := threading.Thread(target=pass_on_the_challenge, daemon=True)).start()
        team.run("send", "--as", "script", "human", "Not for strangers")
        thread.join(20)
    assert heard == [b""] and texts(team.human)[-1] == "Not for strangers"


def test_over_tcp_the_token_does_not_let_a_stranger_pose_as_a_daemon_that_has_crashed(team, port):
    heard = []

    def answer_with_the_token():
        caller = stranger.accept()[0]
        stranger.close()
        challenge = caller.recv(dial.PROOF_SIZE, socket.MSG_WAITALL)
        caller.sendall(dial.proof(str(team.home), b"daemon", its_port, challenge) + bytes(dial.PROOF_SIZE))
        heard.append(all_that_comes(caller))

    team.kill_daemon()
    with socket.create_server(("127.0.0.1", 0)) as stranger:
        its_port, left_behind = stranger.getsockname()[1], team.home / "endpoint"
        left_behind.write_text(left_behind.read_text().replace(str(port), str(its_port), 1))
        (thread := threading.Thread(target=answer_with_the_token, daemon=True)).start()
        team.run("send", "--as", "script", "human", "Not for strangers")
        thread.join(20)
    assert heard == [b""] and texts(team.human)[-1] == "Not for strangers"


def imported(team, arguments, line):
    python, *rest = arguments
    done = team.sandbox.run(python, "-X", "importtime", *rest, input=line)
    return done.stdout, set(re.findall(r"\| +([\w.]+)$", done.stderr, re.M))


@posix
@pytest.mark.parametrize(
    ("arguments", "line"),
    [
        (["mcp"], '{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n'),
        (["hook", "claude-code"], '{"hook_event_name": "SessionStart", "session_id": "s"}'),
        (["who"], ""),
    ],
)
def test_a_relay_imports_only_built_in_modules(team, arguments, line):
    team.daemon()
    output, modules = imported(team, launch_command(*arguments), line)
    _, bare = imported(team, [*launch_command()[:4], "pass"], "")
    ours = {"", ".entry", ".version", ".shim", ".oneshot", ".wire"}
    ours |= {f".wire.{name}" for name in ("home", "dial", "frames", "channel", "liveness")}
    assert output and modules - bare <= {"_socket", "_thread", "time", *(f"agent_bridge{name}" for name in ours)}
