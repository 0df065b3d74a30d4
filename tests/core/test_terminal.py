"""The command line as a person types it, and as a terminal shows it."""

from datetime import datetime

import pytest
from rich.cells import cell_len

from agent_bridge.cli import terminal
from agent_bridge.model import errors, times
from agent_bridge.views.changes import Diff
from tests.rig.sandbox import until
from tests.terminal import COLOUR, Terminal


@pytest.mark.parametrize("width", [60, 80, 160])
@pytest.mark.parametrize("command", ["who", "tasks", "docs"])
def test_lists_are_tables_that_fit_and_an_agents_words_stay_text(team, command, width):
    worker, words = team.join("a-worker-with-a-long-name"), "[red]日本語\x1b[2J " + "and a long story " * 20
    worker.me(status=words)
    worker.save(words, "body", context="shop")
    team.human.delegate("a-worker-with-a-long-name", words)
    shown = Terminal(team, command, width=width).read()
    plain = COLOUR.sub("", shown)
    assert "\x1b" not in plain and shown != plain and max(map(cell_len, plain.splitlines())) <= width
    assert plain.split()[0] in ("Session", "Task", "Id") and ("[red]日本語" in plain or width < 160)
    assert "\x1b" not in team.run(command).stdout


def test_a_diff_has_colour():
    diff = Diff("t1", "b", "1", "2", True, [], "@@ -1 +1 @@\n-old\n+new\n", 20, 0, None)
    assert "\x1b[31m-old\x1b[0m\n\x1b[32m+new" in terminal.draw(diff, {}, 80, colour=True)
    assert terminal.draw(diff, {}, 80, colour=False).endswith("\n-old\n+new")


def test_a_long_wait_shows_progress_and_clears_it(team):
    worker = team.join("worker")
    waiting = Terminal(team, "delegate", "worker", "count", "--wait", "2m")
    waiting.read("Waiting")
    worker.report("t1", "working", progress=40)
    waiting.read("t1 is working, 40%")
    worker.report("t1", "done", note="42")
    assert COLOUR.sub("", waiting.read()).rpartition("\r\x1b[K")[2].startswith("t1 ")


def test_watch_all_follows_the_whole_team_and_leaves_its_mail_unread(team):
    ana, bo = team.join("ana", "bo")
    watching = Terminal(team, "watch", "--all")
    watching.read("Following")
    ana.me(status="ready")  # the daemon takes calls in order, so once this is answered the watch has begun
    ana.send("bo", "first")
    bo.delegate("ana", "second")
    shown = COLOUR.sub("", watching.read("second"))
    watching.process.kill()
    assert "m1 from ana to bo" in shown and shown.count("> first") == 1
    assert [mail.text for mail in bo.inbox().messages] == ["first"]


def test_what_people_type_is_understood(team):
    team.run("--as", "worker ", "me", "--line", " night ")
    for _ in range(3):
        team.run("delegate", "worker ", "flaky login", "--deadline", "2h")
    assert 7100 < team.json("tasks", "t1", "--since", "yesterday")["tasks"][0]["due_in"] <= 7200
    partly = team.run("cancel", "t1", "t9", "t2", check=False)
    assert partly.returncode == 1 and partly.stdout.count("is cancelled") == 2 and "no task t9" in partly.stderr
    until(lambda: team.json("search", "flaky", "login", "--scope", "all")["hits"])
    assert team.json("spawn", "claude", "Look")["recipients"][0]["name"] == "claude-job"
    assert "Did you mean tasks" in team.run("taks", check=False).stderr
    assert "--deadline TIME" in team.run("help", "delegate").stdout


def test_ids_and_names_complete(team):
    team.join("worker")
    team.human.delegate("worker", "count")

    def offered(line):
        variables = {"_AGENT_BRIDGE_COMPLETE": "bash_complete", "COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
        return [row.partition(",")[2] for row in team.run(env=variables).stdout.split()]

    assert offered("agent-bridge cancel t") == offered("agent-bridge diff t") == ["t1"]
    assert offered("agent-bridge send w") == ["worker"]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("2h", 7200), ("1h30m", 5400), ("1.5 Hours", 5400), ("3 days", 259_200), ("2 parsecs", None)],
)
def test_lengths_of_time(text, seconds):
    assert times.seconds(text) == seconds


@pytest.mark.parametrize(
    ("text", "start", "end"),
    [
        ("yesterday", "2026-09-29", "2026-09-30"),
        ("Monday", "2026-09-28", "2026-09-29"),
        ("2026-09-01", "2026-09-01", "2026-09-02"),
        ("2 hours ago", "2026-09-30T12:00", "2026-09-30T12:00"),
        ("2026-09-01 14:00", "2026-09-01T14:00", "2026-09-01T14:00"),
    ],
)
def test_times(text, start, end):
    now = datetime(2026, 9, 30, 14).timestamp()
    assert [times.moment(text, now, last) for last in (False, True)] == [
        datetime.fromisoformat(each).timestamp() for each in (start, end)
    ]
    with pytest.raises(errors.BadInput, match="not a time"):
        times.moment(f"{text}ish", now)
