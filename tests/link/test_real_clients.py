import re

from tests.link.conftest import Nats
from tests.rig.clients import ClaudeCode, Codex
from tests.rig.sandbox import Sandbox, need, until
from tests.rig.script import Call, Say
from tests.team import Team


def test_claude_code_on_one_machine_delegates_to_codex_on_another(team, model):
    need("nats-server")
    with Sandbox() as other, Team(other) as far:
        claude, codex = ClaudeCode(team.sandbox, model), Codex(other, model)
        server = Nats(team.sandbox)
        for home, name, client in ((team, "a", claude), (far, "b", codex)):
            home.run("install", client.name, "--yes")
            home.run("link", server.url(name), "--machine", name)
        lead, _ = claude.open(), codex.open()
        until(lambda: [each for each in team.human.who(query="codex-project@b").sessions if each.state == "idle"])

        def report(request):
            task = re.search(r'task="(t\d+)"', request.text)[1]
            return Call("report", task=task, status="done", note="forty-two of them")

        model.on("count the tests", report, client="codex")
        model.on("forty-two of them", Say("The other machine has answered."), client="claude-code")
        model.on("hand it over", Call("delegate", to="codex-project@b", prompt="count the tests"), client="claude-code")
        lead.prompt("hand it over")
        lead.wait_for("The other machine has answered.")
        [task] = team.human.tasks().tasks
        assert (task.status, task.result, task.to) == ("done", "forty-two of them", "codex-project@b")
        server.kill()
