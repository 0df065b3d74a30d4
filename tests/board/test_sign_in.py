"""Signing in, and what another user of the machine can do with the board's port."""

import json
import os
import socket
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from agent_bridge.system import owners
from agent_bridge.wire import dial, frames
from tests.faults.releases import Release
from tests.faults.test_wire import hello
from tests.rig.sandbox import need, until

NOBODY = 65534


def new_link(team):
    return team.run("board", "--link").stdout.strip()


def test_a_link_works_once_and_a_browser_needs_both_its_cookie_and_its_key(team, web):
    link = new_link(team)
    signed_in = web.open_link(link)
    assert web.token not in link + str(signed_in)
    for used in (link, f"/?token={web.token}", f"/?link={web.token}", "/?link=../token", "/?link=."):
        assert not web.open_link(used)
    web.call("who", token=False, **signed_in)
    for name, value in signed_in.items():
        web.call("who", status=401, token=False, **{name: value})
    for path in ("/view", "/mcp"):
        assert web.request("GET", path, token=False, Cookie=signed_in["Cookie"]).status == 401


def test_sign_ins_and_links_end_with_a_stop_or_a_crash_but_not_with_an_upgrade(team, web):
    for end in (lambda: team.run("stop"), team.kill_daemon):
        signed_in, unused = web.open_link(new_link(team)), new_link(team)
        end()
        assert team.human.status().url == web.url
        web.call("who", status=401, token=False, **signed_in)
        assert not web.open_link(unused)
    signed_in = web.open_link(new_link(team))
    assert "99.0" in Release(team, "99.0").run("status").stdout
    web.call("who", token=False, **signed_in)


def run_as(user, script, *arguments):
    """Start a bash script as that user. None is the user of this test."""
    command = [need("bash"), "-c", script, "bash", *arguments]
    if os.geteuid() and user:
        if subprocess.call([need("sudo"), "-n", "true"], stderr=subprocess.DEVNULL):
            pytest.skip("Only root can act as a second user.")
        command, user = [need("sudo"), "-n", "-u", f"#{user}", *command], None
    return subprocess.Popen(command, user=user, cwd="/", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)


@contextmanager
def connection_of(user, port):
    """A connection to the team's own daemon that this user holds. Yields the process that passes bytes on."""
    with run_as(user, 'exec 3<>"/dev/tcp/127.0.0.1/$1" 4<&0; cat <&4 >&3 2>&- & cat <&3 2>&-', str(port)) as relay:
        yield relay


@pytest.mark.skipif(os.name == "nt", reason="It needs a second Unix user.")
@pytest.mark.parametrize(("user", "served"), [(None, True), (NOBODY, False)])
def test_the_token_is_of_use_only_to_its_owner(team, request, user, served):
    team.configure('transport = "tcp"')
    web = request.getfixturevalue("web")
    with connection_of(user, urlsplit(web.url).port) as relay:
        headers = f"Host: localhost\r\nAuthorization: Bearer {web.token}"
        relay.stdin.write(f"POST /api/who HTTP/1.0\r\n{headers}\r\n\r\n".encode())
        assert relay.stdout.readline().split()[1] == (b"200" if served else b"403")
    port = int(dial.endpoint(str(team.home))[0])
    with connection_of(user, port) as relay:
        relay.stdin.write(bytes(dial.PROOF_SIZE))
        challenge = b"".join(relay.stdout.read(1) for _ in range(2 * dial.PROOF_SIZE))[dial.PROOF_SIZE :]
        asking = hello() + frames.pack(frames.REQUEST, 1, b'["who", {}]')
        relay.stdin.write(dial.proof(str(team.home), b"caller", port, challenge) + asking)
        assert bool(relay.stdout.read(1)) == served
        team.run("stop")


def test_a_connection_is_ours_only_while_one_of_our_processes_holds_it(monkeypatch):
    for kernel_says in (True, False):
        if not kernel_says:
            monkeypatch.setattr(owners, "_linux_owner", lambda *_: None)
        with (
            socket.create_server(("127.0.0.1", 0)) as server,
            socket.create_connection(server.getsockname()) as caller,
            server.accept()[0] as accepted,
        ):
            assert owners.is_ours(accepted)
            caller.close()
            assert not owners.is_ours(accepted)


@contextmanager
def stand_in(port, answer):
    """Another server on the board's port. Yields the paths that it is asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(urlsplit(self.path).path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with ThreadingHTTPServer(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield asked
        server.shutdown()


def test_a_tab_believes_no_other_server_on_its_port_and_keeps_its_draft(team, web, tab):
    page = tab(team)
    page.get_by_label("Text", exact=True).fill("half a thought")
    team.run("stop")
    with stand_in(urlsplit(web.url).port, {"release": "0", "regions": {}}) as asked:
        until(lambda: len(asked) > 1, "the tab to try again")
    assert set(asked) == {"/view"}  # it did not reload
    expect(tab(team).get_by_label("Text", exact=True)).to_have_value("half a thought")
    expect(page.locator("#state")).to_have_text("Live")


def test_the_command_opens_a_browser_with_no_token_in_its_arguments(team, browser):
    opened = team.sandbox.root / "opened"
    program = team.sandbox.script("a-browser", f'echo "$@" > {opened}')
    said = team.run("board", env={"BROWSER": str(program)}).stdout
    address, token = until(lambda: opened.read_text().strip()), (team.home / "token").read_text()
    assert token not in said + address and (team.home / "board.html").stat().st_mode & 0o077 == 0
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(team.human.status().url)
        expect(page.get_by_role("heading")).to_have_text("Sign in to agent-bridge")
        page.goto(address)
        expect(page.get_by_text("Your team will appear here")).to_be_visible()
        assert page.url == f"{team.human.status().url}/#/"
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(team.human.status().url)
        page.get_by_label("Token").fill("wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_have_text("That is not the token.")
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.locator("#state")).to_have_text("Live")
