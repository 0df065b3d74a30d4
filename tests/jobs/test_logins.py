"""A real client that cannot reach its model fails its job, with the cause."""

import json

import pytest

from tests.jobs.settings import merge
from tests.jobs.watching import ended
from tests.rig.clients import write
from tests.rig.model import Handler
from tests.rig.script import Say


@pytest.mark.parametrize("client", ["codex", "opencode", "gemini", "copilot", "kimi-code"], indirect=True)
def test_a_refused_key_fails_the_task_and_a_message_then_gives_it_once(client, team, model, monkeypatch):
    def refuse(handler):
        handler.rfile.read(int(handler.headers["Content-Length"]))
        handler.reply(401, "application/json", json.dumps({"error": {"code": 401, "message": "Incorrect API key"}}))

    with monkeypatch.context() as patch:
        patch.setattr(Handler, "do_POST", refuse)
        failed = ended(team, team.json("spawn", client.name, "Count the zebras")["id"])
    cause = "Authentication failed" if client.name == "copilot" else "Incorrect API key"
    assert failed.status == "failed" and cause in failed.result
    takes_half_an_emoji = client.name not in ("codex", "copilot")
    model.on("Try again", Say("Three \ud83d" if takes_half_an_emoji else "Three ?"))
    team.run("send", team.human.jobs().jobs[0].name, "Try again")
    assert ended(team, team.human.jobs().jobs[0].task).result == "Three ?"
    assert model.wait("Try again").roles("Count the zebras") == ["user"]


def test_gemini_cli_with_no_google_login_fails_at_once_and_opens_no_browser(gemini, team, sandbox, model):
    merge(sandbox.home / ".gemini/settings.json", security={"auth": {"selectedType": "oauth-personal"}})
    sandbox.script("xdg-open", f"touch {sandbox.tmp}/opened")
    sandbox.env |= {"DISPLAY": ":77", "HTTPS_PROXY": model.url}
    failed = ended(team, team.json("spawn", "gemini", "Look")["id"])
    assert failed.status == "failed" and "log in" in failed.result and not (sandbox.tmp / "opened").exists()


def test_opencode_with_no_provider_fails_with_the_cause_from_its_log(opencode, team, sandbox):
    settings = sandbox.home / ".config/opencode/opencode.json"
    write(settings, json.dumps(json.loads(settings.read_text()) | {"provider": {}}))
    failed = ended(team, team.json("spawn", "opencode", "Look")["id"])
    assert failed.status == "failed" and "Model not found" in failed.result


def test_copilot_and_kimi_with_no_login_fail_at_once_and_say_so(copilot, kimi, team, sandbox):
    write(sandbox.home / ".kimi-code/config.toml", "telemetry = false\n")
    for name in ("COPILOT_PROVIDER_BASE_URL", "COPILOT_OFFLINE"):
        del sandbox.env[name]
    sandbox.env["HTTPS_PROXY"] = copilot.model.url  # so that it reaches nothing else
    for name, words in (("copilot", "copilot login"), ("kimi-code", "Authentication required")):
        failed = ended(team, team.json("spawn", name, "Look")["id"])
        assert failed.status == "failed" and words in failed.result
