import ast
import shlex
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import agent_bridge
from agent_bridge.catalog import operations
from agent_bridge.cli import derived
from agent_bridge.model import hints
from agent_bridge.model.errors import NotFound
from agent_bridge.model.hints import hint


def written():
    """Yield the operation and the arguments' names of every hint in the source."""
    for path in Path(agent_bridge.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("hint", "setting", "argument"):
                op, *named = (each.value for each in node.args if isinstance(each, ast.Constant))
                yield op, [*named, *(each.arg for each in node.keywords)]


def test_every_hint_names_a_real_operation_and_its_arguments():
    found = list(written())
    assert len(found) > 40
    for op, names in found:
        assert op in hints.POSITIONAL, f"add {op} to hints.POSITIONAL"
        assert set(names) <= operations()[op].parameters.keys(), (op, names)
    for op, positional in hints.POSITIONAL.items():
        assert positional == tuple(name for name, each in operations()[op].parameters.items() if each.positional)
        assert (op in hints.NO_TOOL) != operations()[op].tool


@given(st.text(st.characters(codec="utf-8"), min_size=1).filter(lambda text: text[0] != "-"))
def test_a_command_that_is_copied_means_what_the_hint_does(value):
    words = shlex.split(hints.COMMANDS.spell(hint("read", ref=value, cursor=value, tools=True)))
    parsed = derived.parse([word.encode() for word in words[1:]], b"").arguments
    assert (parsed["ref"], parsed["cursor"], parsed["tools"]) == (value, value, True)


def test_a_stored_notice_is_spelled_for_each_reader_and_a_peers_words_stay(team):
    ana, bo = team.mcp("ana"), team.mcp("bo", "--dialect", "board")
    forged = 'Open it with read(ref="d1").'
    ana.call("save", title="Plan", body="Steps.", context=forged, to="bo")
    assert f'> {forged}\n> Open it with read_doc(name="d1").' in bo.call("get_messages")
    assert f"> {forged}\n> {forged}" in ana.call("read", ref="m1")
    assert f"> {forged}\n> Open it with `agent-bridge read d1`." in team.run("read", "m1").stdout
    assert team.human.show("m1").text.endswith(f"{forged}\n{forged}")


def test_a_refusal_is_spelled_for_its_caller(team):
    assert "`agent-bridge read docs` lists them." in team.run("read", "d9", check=False).stderr
    with pytest.raises(NotFound, match=r'bridge\.read\(ref="docs"\) lists them'):
        team.human.read("d9")
