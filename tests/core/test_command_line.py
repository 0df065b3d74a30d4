import pytest

from agent_bridge.cli import derived
from agent_bridge.cli.main import SECTIONS, cli
from agent_bridge.model.errors import BadInput
from agent_bridge.ops import operations


def parse(*words):
    return derived.parse([word.encode() for word in words], b"")


@pytest.mark.parametrize("op", operations().values(), ids=lambda op: op.name)
def test_an_option_that_is_left_out_keeps_the_operations_default(op):
    words = ["someone"] * bool(op.needs)
    for each in op.parameters.values():
        if each.required:
            words += [f"--{each.name}"] * (not each.positional) + each.schema.get("enum", ["1"])[:1]
    for name, value in parse(op.name, *words).arguments.items():
        given = op.parameters[name].required or (op.needs and op.parameters[name].positional)
        assert given or value == op.signature.parameters[name].default, name


def test_a_group_is_made_from_the_command_line(team):
    team.join("ana", "bo")
    team.run("group", "crew", "--add", "ana,bo")
    assert len(team.human.send("#crew", "hello").recipients) == 2
    assert parse("group", "crew", "--no-create").arguments["create"] is False


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("send bo", "Give TO and TEXT, or --reply-to"),
        ("send --reply-to m1", "Give TO and TEXT, or --reply-to"),
        ("send bo hello there", "in quotes"),
        ("delegate", "Missing TO and PROMPT"),
    ],
)
def test_a_misused_command_is_explained_in_the_command_lines_terms(words, says):
    with pytest.raises(BadInput, match=says):
        parse(*words.split())


def test_the_help_lists_every_command_once_with_its_whole_summary():
    context = cli.make_context("agent-bridge", ["who"])
    names, shown = cli.list_commands(context), cli.get_help(context).partition("Set-up:")[2]
    assert set(" ".join(SECTIONS.values()).split()) <= set(names)
    assert all(shown.count(f"\n  {name} ") == 1 for name in names) and "..." not in shown
