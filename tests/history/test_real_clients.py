"""The readers against what the pinned clients write."""

import pytest

from tests.history import formats
from tests.history.shelf import Shelf
from tests.rig.clients import CLIENTS
from tests.rig.model import Model
from tests.rig.sandbox import Sandbox, until
from tests.rig.script import Call, Say, Shell

HEADLESS = {
    "claude-code": ("claude", "--allowedTools", "Bash", "-p"),
    "codex": ("codex", "exec"),
    "opencode": ("opencode", "run"),
    "gemini": ("gemini", "--yolo"),
    "copilot": ("copilot", "--allow-all-tools"),
    "kimi-code": ("kimi", "-p", "--stdin"),
}
RESUME = {
    "claude-code": lambda session: ("--resume", session, "--fork-session"),
    "codex": lambda session: ("fork", session, "-"),
    "opencode": lambda session: ("--session", session, "--fork"),
    "gemini": lambda session: ("--resume", session),
    "copilot": lambda session: (f"--resume={session}",),
    "kimi-code": lambda session: ("--session", session),
}


@pytest.fixture
def scene():
    with Sandbox() as sandbox, Model() as model, Shelf(sandbox.home, sandbox.tmp / "search.db") as shelf:
        yield sandbox, model, shelf


@pytest.mark.parametrize("name", CLIENTS)
def test_a_conversation_and_its_continuation(scene, name):
    sandbox, model, shelf = scene
    CLIENTS[name](sandbox, model)
    (sandbox.project / "notes.txt").touch()
    model.on("count the 羊", Shell("echo $((6 * 7))sheep; cat notes.txt"), Say("There are many."))
    sandbox.run(*HEADLESS[name], input="count the 羊")
    (first,) = shelf.sessions(project=str(sandbox.project))
    talk = [("user", "count the 羊"), ("assistant", "There are many.")]
    assert shelf.turns(first.id) == talk
    tools = {line.kind: line.text for line in shelf.read(first.id, tools=True).entries}
    assert "6 * 7" in tools["call"] and "42" in tools["result"]
    assert "result" in [hit.kind for hit in shelf.search("42sheep", tools=True).hits]
    assert shelf.texts("", file="notes.txt") == [f"{sandbox.project}/notes.txt: read once"]
    stats = shelf.stats(first.id)
    assert (stats.client, stats.prompts, stats.replies, stats.tool_calls) == (name, 1, 1, 1)
    assert (stats.unknown, stats.damaged) == (0, 0) and stats.context_tokens > 0

    model.on("and the goats", Say("Just one."))
    sandbox.run(*HEADLESS[name], *RESUME[name](first.id), input="and the goats")
    (hit,) = shelf.search("goats").hits
    assert shelf.turns(hit.session.id) == [*talk, ("user", "and the goats"), ("assistant", "Just one.")]
    assert shelf.texts("羊") + shelf.texts("many") == [text for _, text in talk]
    assert shelf.health().not_understood == 0


def rewind_claude(window):
    window.prompt("/rewind")
    window.wait_for("(current)")
    window.keys("Up")
    window.wait_for("❯ second")  # noqa: RUF001
    window.keys("Enter")
    window.wait_for("Restore conversation")


def rewind_codex(window):
    window.keys("Escape")
    window.wait_for("esc again")
    window.keys("Escape")
    window.wait_for("rewind")


@pytest.mark.parametrize(("name", "rewind"), [("claude-code", rewind_claude), ("codex", rewind_codex)])
def test_a_rewind_and_a_compaction(scene, name, rewind):
    sandbox, model, shelf = scene
    window = CLIENTS[name](sandbox, model).open()
    window.turn("first")
    window.turn("second")
    until(lambda: shelf.texts("second"), "the second prompt to be found")
    rewind(window)
    window.keys("Enter")
    window.until(lambda: window.draft() == "second" and "Restore" not in window.screen(), "the prompt to come back")
    window.keys("C-u")
    window.turn("instead")
    window.compact()
    window.turn("afterwards")
    until(lambda: shelf.stats(window.session).replies >= 3, "the last reply to be written")
    turns = shelf.turns(window.session)
    assert turns[::2] == [("user", "first"), ("user", "instead"), ("user", "afterwards")]
    assert [text.split()[0] for _, text in turns[1::2]] == ["Finished"] * 3
    assert (shelf.texts("second"), shelf.stats(window.session).compactions) == ([], 1)


def test_geminis_compression_keeps_each_turn_once(scene):
    sandbox, model, shelf = scene
    window = CLIENTS["gemini"](sandbox, model).open()
    prompts = ["first", "second", "third", "fourth"]
    for prompt in prompts:
        window.turn(prompt)
    window.compact()
    (session,) = shelf.sessions()
    until(lambda: shelf.stats(session.id).compactions, "the compression to be written")
    window.turn("afterwards")
    until(lambda: shelf.stats(session.id).replies >= 5, "the last reply to be written")
    assert shelf.turns(session.id)[::2] == [("user", prompt) for prompt in [*prompts, "afterwards"]]


@pytest.mark.parametrize("name", ["claude-code", "codex"])
def test_an_agent_searches_and_the_mail_that_wakes_it_is_never_the_users(team, sandbox, model, name):
    client = CLIENTS[name](sandbox, model)
    team.run("install", "--yes")
    formats.claude(sandbox.home, [("assistant", "The heron nests in March.")], folder=sandbox.project)
    ana = team.join("ana")
    window = client.open()
    # Codex waits only a second for a server, so on a busy machine its first turn may lack the tools.
    window.turn("hello")
    until(lambda: any(each.id == window.session for each in ana.who().sessions), "the session to join")
    found = window.turn("ask about the heron", Call("search", query="heron")).result
    assert "nests in March" in found and "ask about" not in found
    model.on("any news?", Say("None so far."))
    ana.send(window.session, "any news?")
    until(lambda: ana.read(window.session).entries[-1].text == "None so far.", "the answer to be written")
    entries = ana.read(window.session).entries
    assert [each.text for each in entries if each.role == "user"] == ["hello", "ask about the heron"]
    assert [each.role for each in entries if "any news?" in each.text] == ["peer"]
    assert [len(each.text) < 120 for each in entries if each.role == "peer"] == [True], entries
