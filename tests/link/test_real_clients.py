import re

import pytest

from tests.link.conftest import Nats, drained, eventually, take
from tests.link.test_take_over import succeed
from tests.rig.clients import ClaudeCode, Codex
from tests.rig.sandbox import Sandbox, need, until
from tests.rig.script import Call, Say
from tests.team import Team


@pytest.fixture
def heartbeat():
    """While a real client starts, a daemon can miss three quick heartbeats, and would be taken for gone."""
    return 5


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


def test_a_job_runs_on_a_machine_that_allows_it_and_more_than_reading_needs_its_human(nats, homes, linked, model):
    ana, far = linked[0], homes[1]
    ClaudeCode(far.sandbox, model)
    far.run("stop")
    far.run("status")  # with the client on its PATH
    nats.link(far, "b", allow=["spawn"], heartbeat=5)
    model.on("count the tests", Say("There are 42."))
    job = eventually(lambda: ana.spawn("claude-code", "count the tests", machine="b"))
    [result] = take(ana, 1)
    assert result.text.startswith(f"{job.id} ") and result.text.endswith("There are 42.") and job.id == "t1@b"
    assert ana.tasks([job.id]).tasks[0].status == "done"
    held = homes[0].human.spawn("claude-code", "rewrite it all", access="edit", machine="b")
    assert [need.kind for need in far.human.needs().needs] == ["approval"]
    homes[0].human.cancel(held.id)
    assert far.human.needs().needs == []
    held = ana.spawn("claude-code", "rewrite it all", access="edit", machine="b")
    heir = succeed(homes[0], ana)
    drained(ana)
    far.human.cancel(held.id)
    assert take(heir, 1)[0].text.startswith(f"{held.id} ")
