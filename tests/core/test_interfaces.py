"""MCP over the shim, the command line and the Python API, against a real daemon."""

import asyncio
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_bridge import Bridge
from agent_bridge.catalog import operations
from agent_bridge.model import errors
from agent_bridge.wire.home import launch_command
from tests.rig.sandbox import BRIDGE, until

TOOLS = "who me group send inbox land delegate report tasks cancel spawn decide save read search brief handoff"


@pytest.fixture(params=["unix", "tcp"])
def either(request, team):
    team.configure(f'transport = "{request.param}"')
    return team


@pytest.mark.parametrize("modern", [False, True])
def test_two_mcp_sessions_talk_in_either_era_over_either_transport(either, modern):
    one, two = either.mcp(modern=modern), either.mcp(modern=modern)
    assert "You are test-client-project." in one.call("who")
    waiting = two.start("inbox", wait=20)
    until(lambda: either.human.who(query="project-2").sessions[0].wakeable)
    asking = one.start("send", to="test-client-project-2", text="ready? é漢🙂", wait=20)
    assert "> ready? é漢🙂" in two.text(waiting)
    assert either.receipt("m1") == "queued"  # the end of a wait proves nothing
    two.call("send", reply_to="m1", text="yes")
    assert "> yes" in one.text(asking)
    assert either.receipt("m1") == "answered"
    assert "No new mail" in one.call("inbox") and "No new mail" in two.call("inbox")


def test_the_tools_and_the_instructions_fit_their_budget(team):
    client = team.mcp()
    tools = client.request("tools/list")["tools"]
    assert sorted(tool["name"] for tool in tools) == sorted(TOOLS.split())
    shown = [{key: tool[key] for key in ("name", "description", "inputSchema")} for tool in tools]
    assert len(json.dumps([shown, client.hello["instructions"]], separators=(",", ":")).encode()) <= 8000


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_official_client_works_over_the_shim(team, mode):
    from mcp import Client, StdioServerParameters

    async def talk():
        command, *args = launch_command("mcp", "--name", "sdk")
        async with Client(StdioServerParameters(command=command, args=args, env=team.sandbox.env), mode=mode) as client:
            assert "send" in [tool.name for tool in (await client.list_tools()).tools]
            result = await client.call_tool("send", {"to": "human", "text": "hello"})
            assert not result.is_error and result.structured_content is None
            assert (await client.call_tool("send", {"to": "nobody", "text": "x"})).is_error

    asyncio.run(talk())
    assert [(mail.sender, mail.text) for mail in team.human.inbox().messages] == [("sdk", "hello")]


def test_mail_rides_once_on_any_result_and_urgent_mail_stays_on_top(team):
    client = team.mcp("bo")
    team.human.send("bo", "plain")
    team.human.send("bo", "halt", priority="urgent")
    first, second = client.call("who"), client.refused("send", to="nobody", text="x")
    assert first.startswith("[agent-bridge] URGENT") and "> plain" in first
    assert second.startswith("[agent-bridge] URGENT") and "> plain" not in second
    assert "> halt" in client.call("inbox")
    assert "URGENT" not in client.call("who")


def test_a_cancelled_wait_takes_no_mail_and_a_late_cancellation_gives_it_back(team):
    client = team.mcp("bo")
    client.notify("notifications/cancelled", requestId=client.start("inbox", wait=20))
    client.request("ping")
    team.human.send("bo", "hello")
    call = client.start("inbox")
    assert "> hello" in (first := client.text(call)) and "repeat" not in first
    client.notify("notifications/cancelled", requestId=call)
    assert "repeat" in until(lambda: "> hello" in (again := client.call("inbox")) and again)


def test_mail_returned_to_a_wait_comes_again_if_the_client_dies(team):
    client = team.mcp("bo")
    waiting = client.start("inbox", wait=20)
    until(lambda: team.human.who(query="bo").sessions[0].wakeable)
    team.human.send("bo", "hello")
    client.text(waiting)
    client.close()
    until(lambda: team.state("bo") == "offline")
    assert "repeat" in team.mcp("bo").call("inbox")


def test_two_connections_with_one_name_do_not_share_an_inbox(team):
    first, second = team.mcp("bo"), team.mcp("bo")
    team.human.send("bo", "hello")
    assert "You are bo-2." in (seen := second.call("who")) and "hello" not in seen
    assert "> hello" in first.call("inbox")


def test_a_banner_in_a_tools_output_or_an_inherited_id_binds_nothing(team):
    inherited = {"CLAUDE_CODE_SESSION_ID": "1111"}
    worker = team.mcp(client="claude-code", env=inherited)
    banner = worker.call("me", name="worker")
    other = team.mcp(client="other", env=inherited)
    team.human.send("1111", "for the worker")
    other.call("me", status=banner)
    assert "for the worker" not in other.call("inbox") and "for the worker" in worker.call("inbox")


def test_a_restarted_server_keeps_its_session(team):
    options = {"client": "claude-code", "env": {"CLAUDE_CODE_SESSION_ID": "1111"}}
    first = team.mcp(**options)
    first.call("me", name="api")
    first.close()
    team.human.send("claude-project", "to the old name")
    again = team.mcp(**options)
    assert "You are api." in (seen := again.call("who")) and "to the old name" in seen
    assert "It takes: to, text" in again.refused("send", to="human", text="x", sender="claude-project")
    assert len(team.human.who(past=True).sessions) == 1


def test_a_command_is_the_agent_whose_shell_it_is_and_a_leaked_variable_is_refused(team):
    variable = {"CLAUDE_CODE_SESSION_ID": "1111"}
    assert "Unset the variable" in team.run("who", env=variable, check=False).stderr
    team.mcp(client="claude-code", env=variable).call("me", name="api")  # this process is now its client
    assert [team.json("who", env=env)["me"] for env in (variable, {}, None)] == ["api", "api", "tester"]
    assert "Only the human" in team.run("resume", "api", env=variable, check=False).stderr


def test_the_command_line_has_the_public_keys(either):
    team = either
    team.run("--as", "bo", "me")
    assert team.json("send", "bo", "-", "--as", "ana", "--ask", input="\ufeffline one\nline two")["id"] == "m1"
    [mail] = team.json("--as", "bo", "inbox")["messages"]
    assert (mail["id"], mail["from"], mail["text"]) == ("m1", "ana", "line one\nline two")
    team.run("--as", "bo", "send", "--reply-to", "m1", "fine")
    assert [(each["role"], each["text"]) for each in team.json("read", "m1")["entries"]][1] == ("peer", "fine")
    first = team.json("delegate", "bo", "count")["id"]
    team.run("delegate", "bo", "more", "--after", first)
    team.run("--as", "bo", "report", first, "done", "--note", "42")
    assert [(each["status"], each["result"]) for each in team.json("tasks", "t1", "t2")["tasks"]] == [
        ("done", "42"),
        ("offered", None),
    ]
    assert {"name": "bo", "client": "script", "state": "offline"}.items() <= team.json("who", "--query", "bo")[
        "sessions"
    ][0].items()
    assert {"pid", "version", "url"} <= set(team.json("status"))


@pytest.mark.parametrize(
    ("arguments", "status", "says"),
    [
        (["send", "nobody", "x"], 1, "No session is called 'nobody'"),
        (["send", "human", "x", "--priority", "high"], 2, "urgent"),
        (["send"], 2, "TEXT"),
        (["sned"], 2, "No such command"),
        (["--as", "a b", "who"], 2, "cannot be a name"),
        (["mcp", "--nope"], 2, "--nope"),
    ],
)
def test_a_bad_command_says_why_with_or_without_a_daemon(team, arguments, status, says):
    for _ in range(2):
        done = team.run(*arguments, check=False)
        assert (done.returncode, done.stdout) == (status, "") and says in done.stderr and "Traceback" not in done.stderr
        team.human.status()


def test_text_that_is_not_utf8_is_refused(team):
    done = subprocess.run(
        [*BRIDGE, "send", "human", "-", "--as", "a"], input=b"caf\xe9", env=team.sandbox.env, capture_output=True
    )
    assert done.returncode == 2 and b"not UTF-8" in done.stderr


def test_control_characters_never_reach_a_terminal_and_json_keeps_them(team):
    nasty = "a\x1b]0;title\x07\x9b31m\x00\x08\u202eb"
    ana = team.join("ana")
    ana.me(status=nasty)
    ana.send("human", nasty, topic=nasty)
    ana.delegate("human", nasty, deliverable=nasty)
    ana.save(nasty, nasty, context=nasty)
    commands = [["who"], ["read", "m1"], ["read", "d1"], ["read", "t1"], ["tasks"], ["needs"], ["docs"], ["brief"]]
    for command in [*commands, ["inbox", "--peek"], ["send", "\x1b[2J", "x"], ["read", "m1", "--json"]]:
        done = team.run(*command, check=False)
        assert (shown := done.stdout + done.stderr) and not set(shown) & set("\x1b\x07\x9b\x00\x08\u202e"), command
    assert team.json("read", "m1")["entries"][0]["text"] == nasty


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_colour_unless_it_asks_not_to(team):
    team.join("ana").send("human", "hello")
    for env, coloured in (({}, True), ({"NO_COLOR": "1"}, False)):
        ours, theirs = os.openpty()
        subprocess.run([*BRIDGE, "read", "m1"], stdout=theirs, env=team.sandbox.env | env, check=True)
        assert (b"\x1b[36mm1" in os.read(ours, 4096)) == coloured


def test_every_command_has_help_and_names_complete(team):
    from agent_bridge.cli.main import cli

    context = cli.make_context("agent-bridge", ["who"])
    for name in cli.list_commands(context):
        assert len(cli.get_command(context, name).get_short_help_str(200)) > 10, name
    assert not (team.home / "endpoint").exists()
    team.join("builder")
    assert "_AGENT_BRIDGE_COMPLETE" in team.run("completion", "bash").stdout
    for words, wanted in (("agent-bridge del", "delegate"), ("agent-bridge send bu", "builder")):
        env = {"_AGENT_BRIDGE_COMPLETE": "bash_complete", "COMP_WORDS": words, "COMP_CWORD": str(words.count(" "))}
        assert team.run(env=env).stdout.split() == [f"plain,{wanted}"]


def test_watch_prints_mail_as_it_comes_and_once_exits(team):
    team.join("bo")
    command = [*BRIDGE, "--as", "bo", "watch"]
    with subprocess.Popen([*command, "--json"], env=team.sandbox.env, stdout=subprocess.PIPE) as watcher:
        for text in ("one", "two"):
            sent = team.human.send("bo", text)
            assert json.loads(watcher.stdout.readline())["messages"][0]["text"] == text
            until(lambda: team.receipt(sent.id) == "delivered")  # noqa: B023
            team.kill_daemon()
        watcher.kill()
    until(lambda: team.state("bo") == "offline")
    team.human.send("bo", "three")
    assert team.sandbox.run(*command, "--once").stdout.endswith("> three\n")


def test_mail_printed_into_a_closed_pipe_is_not_lost(team):
    bo = team.join("bo")
    team.human.send("bo", "hello")
    with subprocess.Popen([*BRIDGE, "--as", "bo", "inbox"], env=team.sandbox.env, stdout=subprocess.PIPE) as reader:
        reader.stdout.close()
    assert [mail.text for mail in bo.inbox(wait=20).messages] == ["hello"]


def test_the_python_api_has_every_operation_with_typed_errors_and_can_be_shared_by_threads(team):
    assert set(operations()) <= set(dir(Bridge))
    ana, bo = team.join("ana", "bo")
    with pytest.raises(errors.UnknownSession):
        ana.send("nobody", "x")
    with pytest.raises(errors.BadInput, match="Unicode"):
        ana.send("bo", "\ud800")
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(ana.send, "bo", "ready?", wait=20)
        question = next(bo.watch())
        ana.who()
        bo.send(text="yes", reply_to=question.id)
        assert asking.result().answer.text == "yes"
    assert ana.inbox().messages == []


@pytest.mark.skipif(sys.platform == "win32", reason="modes are POSIX")
def test_files_and_socket_are_the_owners_only(team):
    team.join("ana").send("human", "x")
    mine = [team.home, *(path for path in team.home.iterdir() if path.name != "config.toml")]
    assert len(mine) > 6 and not [path for path in mine if path.stat().st_mode & 0o077]
