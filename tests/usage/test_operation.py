"""`usage` as people call it, and against what the pinned clients write."""

import pytest

from agent_bridge.model.errors import BadInput, NoTranscript
from tests.history.formats import OTHER, append, claude_path
from tests.history.test_real_clients import HEADLESS, RESUME
from tests.rig.clients import CLIENTS
from tests.rig.script import Native, Say, Shell
from tests.usage.records import answer

ERRAND = "run the errand"
SUBAGENTS = {
    "claude-code": Native("Agent", {"description": "Errand", "prompt": ERRAND, "subagent_type": "general-purpose"}),
    "codex": Native("spawn_agent", {"task_name": "errand", "message": ERRAND}, "collaboration"),
    "opencode": Native("task", {"description": "Errand", "prompt": ERRAND, "subagent_type": "general"}),
    "gemini": Native("invoke_agent", {"agent_name": "generalist", "prompt": ERRAND}),
}


def test_the_table_and_its_filters(team, sandbox):
    assert "No usage was found" in team.run("usage").stdout
    here = {"folder": sandbox.project}
    append(claude_path(sandbox.home), [answer("a", 0, 100_000, 2_000, **here), answer("b", 8640, 5, 5, "m", **here)])
    append(claude_path(sandbox.home, OTHER), [answer("c", 0, 1_000, 0)])
    assert team.run("usage").stdout.splitlines()[1:] == [
        "Day         Requests    Input  Output  Cache read  Cache write      Cost",
        "2026-09-21         1  100,000   2,000           0            0     $0.33",
        "2026-09-22         1        5       5           0            0  unpriced",
        "Total              2  100,005   2,005           0            0    $0.33+",
        "Cost is an estimate at list prices. A subscription is billed differently.",
        "The cost leaves out 1 unpriced request: m.",
    ]
    assert [row["key"] for row in team.json("usage", "--by", "project")["rows"]] == [str(sandbox.project), "/work"]
    assert team.json("usage", "--until", "2026-09-21", "--scope", "all")["totals"]["input_tokens"] == 101_000
    assert team.human.usage(since="2026-09-22").totals.cost is None
    assert team.human.usage(session=OTHER[:8]).totals.cost == 0.003
    cut = team.human.usage(limit=1)
    assert (len(cut.rows), cut.more, cut.totals.requests) == (1, 1, 2)
    with pytest.raises(NoTranscript):
        team.join("bot").usage(session="me")
    with pytest.raises(BadInput, match="not before"):
        team.human.usage(since="1d", until="2d")


@pytest.mark.parametrize("name", SUBAGENTS)
def test_a_real_conversation_with_a_subagent_and_a_fork_counts_each_request_once(team, sandbox, model, name):
    CLIENTS[name](sandbox, model)

    def end(_):
        model.wait(ERRAND)
        return Say("There are many.")

    model.on("count the sheep", SUBAGENTS[name], Shell("sleep 1"), end)
    sandbox.run(*HEADLESS[name], input="count the sheep")
    (first,) = team.human.usage(by="session").rows
    assert first.requests == (made := len(model.requests)) >= 4
    sandbox.run(*HEADLESS[name], *RESUME[name](first.key), input="and the goats")
    found = team.human.usage(by="session")
    # Gemini CLI has no fork, so there the conversation is resumed.
    assert [row.requests for row in found.rows] == ([made + 1] if name == "gemini" else [made, 1])
    assert found.totals.output_tokens == 5 * len(model.requests)
