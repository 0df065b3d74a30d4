import json
import socket
from urllib.parse import urlsplit

import jsonschema

from agent_bridge.catalog import operations
from agent_bridge.web.guard import MAX_BODY
from tests.rig.sandbox import until
from tests.team import gone


def test_operations_run_as_the_human_or_a_script(team, web):
    web.call("me?as=ci")
    sent = web.call("send", {"to": "ci", "text": "build it"})
    (mail,) = web.call("inbox", X_Bridge_As="ci")["messages"]
    assert (mail["id"], mail["human"], mail["text"]) == (sent["id"], True, "build it")
    assert web.call("pause?as=ci", {"session": "ci"}, 403)["error"]["code"] == "forbidden"

    assert web.call("send", {"to": "nobody", "text": "x"}, 404)["error"]["code"] == "unknown_session"
    assert "Use one of" in web.call("sned", status=404)["error"]["message"]
    for body in (b"[1]", b"{", b'{"text": "\xff"}', b'{"a":' * 100_000, b'{"colour": 1}'):
        assert web.call("send", body, 400)["error"]["code"] == "bad_input"
    assert web.request("GET", "/api/send").status == 405
    assert web.call("send", b"", 413, Content_Length=str(MAX_BODY + 1))["error"]["code"] == "too_large"


def test_a_retry_acts_once_and_an_abandoned_wait_takes_no_mail(team, web):
    ci = team.join("ci")
    waiting = web.begin("POST", "/api/inbox?as=ci", {"wait": 60})
    until(lambda: team.human.who().sessions[0].wakeable, "the wait to begin")
    waiting.close()
    until(lambda: not team.human.who().sessions[0].wakeable, "the wait to be given up")
    first, again = (web.call("send", {"to": "ci", "text": "once"}, Idempotency_Key="k1") for _ in range(2))
    assert first == again
    assert [mail.text for mail in ci.inbox().messages] == ["once"]


def test_the_description_covers_every_operation_and_fits_their_results(team, web):
    team.join("ci")
    description = json.loads(web.request("GET", "/api/openapi.json").text)
    assert set(description["paths"]) == {f"/api/{name}" for name in operations()}
    for name, arguments in (("send", {"to": "ci", "text": "x"}), ("who", {})):
        post = description["paths"][f"/api/{name}"]["post"]
        for part, value in ((post["requestBody"], arguments), (post["responses"]["200"], web.call(name, arguments))):
            schema = part["content"]["application/json"]["schema"]
            jsonschema.validate(value, schema | {"components": description["components"]})


def test_only_the_owner_gets_in(web):
    for path in ("/", "/?link=wrong", "/?link=", "/static/board.css", "/view", "/api/openapi.json", "/mcp", "/other"):
        response = web.request("GET", path, token=False)
        assert response.status == 401
        assert "default-src 'none'" in response.headers["content-security-policy"]
    web.call("who", status=401, token=False, Authorization="Bearer wrong")
    web.call(f"who?token={web.token}", status=401, token=False)
    for host in ("example.test", "127.0.0.1.example.test", "localhost@example.test"):
        web.call("who", status=403, Host=host)
    for origin in ("http://example.test", "null", "http://127.0.0.1:1", web.url.replace("http", "https")):
        web.call("who", status=403, Origin=origin)
    web.call("who", Host="localhost:9000", Origin="http://localhost:9000")  # the near end of a tunnel


def test_an_open_tab_keeps_the_daemon_from_idling_out(team, request):
    team.configure("idle_exit = 0.2")
    web, daemon = request.getfixturevalue("web"), team.daemon()
    seen = json.loads(web.request("GET", "/view").text)["version"]
    waiting = web.begin("GET", f"/view?seen={seen}&wait=1.5")
    team.human.close()
    assert waiting.getresponse().status == 200
    waiting.close()
    until(lambda: gone(daemon), "the daemon to idle out")


def test_a_taken_port_gives_way_to_a_free_one_that_the_next_daemon_keeps(team):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        (team.home / "config.toml").write_text(f"port = {port}\nbell = false")
        url = team.human.status().url
        assert urlsplit(url).port != port
        team.run("stop")
        assert team.human.status().url == url
    team.run("stop")
    assert team.human.status().url == f"http://127.0.0.1:{port}"
