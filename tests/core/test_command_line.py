import pytest

from agent_bridge.catalog import operations
from agent_bridge.cli import derived
from agent_bridge.cli.main import cli
from agent_bridge.cli.overview import EVERYDAY
from agent_bridge.model.errors import BadInput
from agent_bridge.ops.upkeep import Status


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


def test_the_humans_project_is_the_one_that_the_command_is_run_in(team):
    other = team.sandbox.repository("other")
    team.run("--as", "here", "me")
    team.run("--as", "there", "me", cwd=other)
    for folder, name in ((team.sandbox.project, "here"), (other, "there")):
        assert [each["name"] for each in team.json("send", "project", "hello", cwd=folder)["recipients"]] == [name]


def test_the_status_of_a_part_is_shown_in_words():
    link = {"connected": True, "problem": "", "online": ["desk", "cloud"], "backlog": {"desk": 2}, "allows": []}
    shown = Status(1, "1", None, "home", 0, 0, {"link": link}).render()
    assert shown.endswith("Link: connected; online: desk, cloud; backlog: desk: 2")


@pytest.mark.parametrize(
    ("words", "says"),
    [
        ("send bo", "Give TO and TEXT, or --reply-to"),
        ("send --reply-to m1", "Give TO and TEXT, or --reply-to"),
        ("send bo hello there", "in quotes"),
        ("send bo -item", "Put -- before"),
        ("delegate", "Missing TO and PROMPT"),
    ],
)
def test_a_misused_command_is_explained_in_the_command_lines_terms(words, says):
    with pytest.raises(BadInput, match=says):
        parse(*words.split())


def test_the_help_is_short_and_its_long_form_lists_every_command_once_with_its_whole_summary(sandbox):
    names = cli.list_commands(cli.make_context("agent-bridge", ["who"]))
    short, whole = (sandbox.bridge(*words).stdout for words in (["--help"], ["help", "--all"]))
    assert len(short.splitlines()) <= 45 and sandbox.bridge("help").stdout == short
    assert {name for section in EVERYDAY.values() for name in section} <= set(names)
    assert all(whole.count(f"\n  {name} ") == 1 for name in names) and "..." not in whole
