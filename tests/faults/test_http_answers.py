"""Mail in an HTTP answer is delivered only if the answer was read."""

import json
import select
import socket
from urllib.parse import urlsplit

import pytest

from tests.rig.sandbox import until

CALL = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "inbox"}}
DOORS = {"mcp": ("/mcp?name=bot", CALL), "api": ("/api/inbox?as=bot", {})}


@pytest.fixture(params=DOORS)
def ask(team, request):
    """Returns a function that asks for bot's inbox, and gives the socket without reading from it."""
    team.join("bot")
    path, body = DOORS[request.param]
    address, token = urlsplit(team.human.status().url), (team.home / "token").read_text()

    def ask(connection="keep-alive", sock=None):
        sock = sock or socket.create_connection((address.hostname, address.port), timeout=30)
        head = [f"POST {path} HTTP/1.1", f"Host: {address.netloc}", f"Authorization: Bearer {token}"]
        head += ["Content-Type: application/json", "Accept: application/json, text/event-stream"]
        head += [f"Connection: {connection}", f"Content-Length: {len(json.dumps(body))}"]
        sock.sendall("\r\n".join([*head, "", json.dumps(body)]).encode())
        return sock

    return ask


def read(sock):
    answer = b""
    while not answer.endswith(b"}"):
        answer += sock.recv(65536)
    return answer.decode()


@pytest.mark.parametrize("connection", ["keep-alive", "close"])
def test_an_answer_that_is_dropped_unread_comes_again_as_a_repeat(team, ask, connection):
    sent = team.human.send("bot", "hello")
    with ask(connection) as sock:
        until(lambda: select.select([sock], [], [], 0)[0] and b"hello" in sock.recv(65536, socket.MSG_PEEK))
        assert team.receipt(sent.id) == "queued"
    [mail] = team.script("bot").inbox(wait=30).messages
    assert (mail.id, mail.repeat) == (sent.id, True)


def test_a_caller_that_leaves_before_the_answer_takes_no_mail(team, ask):
    for number in range(5):
        sent = team.human.send("bot", str(number))
        ask().close()
        assert [mail.id for mail in team.script("bot").inbox(wait=30).messages] == [sent.id]


@pytest.mark.parametrize("then", ["close", "keep-alive", "ask again"])
def test_an_answer_that_was_read_delivers_its_mail(team, ask, then):
    sent = team.human.send("bot", "hello")
    sock = ask("close" if then == "close" else "keep-alive")
    assert "hello" in read(sock)
    if then == "ask again":
        assert "hello" not in read(ask(sock=sock))
    else:
        sock.close()
    until(lambda: team.receipt(sent.id) == "delivered")
    assert team.script("bot").inbox().messages == []
    sock.close()
