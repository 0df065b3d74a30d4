"""An agent that config.toml adds. The real Qwen Code stands for any that speaks ACP."""

import pytest

from agent_bridge import config
from agent_bridge.model.errors import BadInput, Refused
from tests.jobs.settings import merge
from tests.jobs.watching import ended, next_approval
from tests.rig.clients import Qwen
from tests.rig.script import Call, Hold, Say, Shell, Write

AGENTS = """[agents]
qwen = "qwen --acp"
absent = ["no-such-agent", "--acp"]
codex = "codex-acp"
"""


@pytest.fixture
def qwen(sandbox, model, team):
    team.configure(AGENTS)
    return Qwen(sandbox, model)


@pytest.mark.parametrize(
    "written",
    [
        """[agents]\nmine = 'agent --acp "two words"'""",
        """[agents]\nmine = ["agent", "--acp", "two words"]""",
        """[agents.mine]\ncommand = ["agent", "--acp", "two words"]""",
    ],
)
def test_a_command_is_a_line_a_list_or_a_section(written):
    assert config.parse(written).agents == {"mine": ["agent", "--acp", "two words"]}


@pytest.mark.parametrize("entry", ['mine = ""', "mine = []", "mine = 3", "mine = 'a \"b'", '"mine!" = "agent"'])
def test_a_bad_entry_is_named(entry):
    with pytest.raises(ValueError, match=r"in \[agents\], mine"):
        config.parse(f"[agents]\n{entry}")


def test_what_cannot_be_held_or_started_is_refused_with_the_reason(qwen, team):
    with pytest.raises(Refused, match="cannot hold qwen to read"):
        team.human.spawn("qwen", "Look")
    with pytest.raises(BadInput, match=r"Use one of: claude-code.*qwen"):
        team.human.spawn("qwne", "Look")
    with pytest.raises(BadInput, match="built in"):
        team.human.spawn("codex", "Look")
    assert not team.human.jobs().jobs
    missing = ended(team, team.json("spawn", "absent", "Look", "--access", "ask")["id"])
    assert missing.status == "failed" and "`no-such-agent` is not on the PATH" in missing.result


def test_an_ask_job_is_allowed_denied_steered_and_continued(qwen, team, sandbox, model):
    project, hold = sandbox.project, Hold()
    greeting = Call("send", to="human", text="Begun.")
    model.on("Make two files", Write(project / "first", "one\n"), greeting, Shell("mkdir second"))
    model.on("not found in registry", greeting, Shell("mkdir second"), times=50)  # it connects to servers meanwhile
    model.on("Not that one", hold, Say("Too late."))
    model.on("Wrap up", Say("Made one."))
    task = team.json("spawn", "qwen", "Make two files", "--access", "ask")["id"]
    first = next_approval(team)
    assert (first.kind, first.tool) == ("edit", "write_file") and "+one" in first.detail
    team.human.decide(first.id, "allow")
    second = next_approval(team)
    assert (second.kind, second.detail) == ("command", "mkdir second")
    assert [each.text for each in team.human.inbox(sender="qwen-job").messages] == ["Begun."]
    team.human.decide(second.id, "deny", reason="Not that one")
    hold.reached()
    team.human.send("qwen-job", "Wrap up", priority="urgent")
    result = ended(team, task)
    assert (result.status, result.result) == ("done", "Made one.")
    assert sorted(path.name for path in project.iterdir()) == [".git", "README.md", "first"]
    assert team.human.jobs(task).jobs[0].output_tokens == 5 * (len(model.requests) - 1)  # one was cut short

    team.join("reader").send("qwen-job", "Anything else?")
    refused = ended(team, team.human.jobs("qwen-job").jobs[0].task)
    assert refused.status == "failed" and "cannot hold qwen to read" in refused.result
    model.on("And the docs", Say("Docs are thin."))
    team.run("send", "qwen-job", "And the docs?")
    assert ended(team, team.human.jobs("qwen-job").jobs[0].task).result == "Docs are thin."
    assert model.wait("And the docs").roles("Make two files") == ["user"]


def test_an_edit_job_writes_in_its_worktree_and_asks_for_what_is_outside(qwen, team, sandbox, model):
    def write_there(_):
        return Write(f"{team.human.jobs().jobs[0].worktree}/new.txt", "fresh line\n")

    model.on("Add a file", write_there, Write(outside := sandbox.project / "outside.txt", "x"))
    task = team.json("spawn", "qwen", "Add a file", "--access", "edit", "--worktree", "--model", "m")["id"]
    asked = next_approval(team)
    assert "outside.txt" in asked.detail
    team.human.decide(asked.id, "deny")
    result = ended(team, task)
    assert result.status == "done" and "+fresh line" in team.human.diff(task).patch and not outside.exists()


def test_an_ask_job_that_writes_unasked_is_ended_and_says_so(qwen, team, sandbox, model):
    merge(sandbox.home / ".qwen/settings.json", permissions={"allow": ["Edit", "Write"]})
    model.on("Make a file", Write(sandbox.project / "first", "x"), Hold())
    result = ended(team, team.json("spawn", "qwen", "Make a file", "--access", "ask")["id"])
    assert result.status == "failed" and "changed a file without asking" in result.result
