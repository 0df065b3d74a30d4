"""Starting, handing over, stopping and idling."""

import os
import shutil
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from agent_bridge.version import VERSION
from agent_bridge.wire import dial
from agent_bridge.wire.home import launch_command
from tests.faults.probes import assert_everyone_is_told, daemons, linux, posix, serving, stop, texts
from tests.faults.releases import Release
from tests.rig.sandbox import until
from tests.team import Team, gone

pytestmark = posix
NEWER = "99.0.0"


def begin_waiting(team, shim, name):
    """Returns the number of an `inbox` call that is known to be blocked."""
    number = shim.start("inbox", wait=25)
    asked = team.human.send(name, "Are you there?", topic="probe").id
    assert "Are you there?" in shim.text(number)
    number = shim.start("inbox", wait=25)
    until(lambda: team.receipt(asked) == "delivered", "the second wait to begin")
    return number


def test_the_daemon_keeps_nothing_of_its_starter(team):
    secrets = {"ANTHROPIC_API_KEY": "made-up-1", "CLAUDE_CODE_MESSAGING_TOKEN": "made-up-2", "PYTHONPATH": "/made-up-3"}
    shim = team.mcp("first", env=secrets)
    daemon = team.daemon()
    assert set(daemon.environ()) <= {*dial.KEPT, "AGENT_BRIDGE_HOME", "LC_CTYPE", "__CF_USER_TEXT_ENCODING"}
    assert daemon.cwd() == "/" and shim.process.pid not in [each.pid for each in daemon.parents()]
    assert os.getsid(daemon.pid) != os.getsid(shim.process.pid)
    for path in [team.home, *team.home.rglob("*")]:
        assert path.name == "config.toml" or not stat.S_IMODE(path.stat().st_mode) & 0o077, path
        assert not path.is_file() or b"made-up" not in path.read_bytes(), path


def test_a_daemon_outlives_a_starter_that_is_killed_while_it_loads(team):
    starter = subprocess.Popen(launch_command("daemon", "--detach", bare=False), env=team.sandbox.env, stdout=-1)
    starter.stdout.close()
    daemon = until(lambda: serving(team), "the daemon")
    assert team.daemon() == daemon


@linux
def test_the_daemon_makes_room_for_more_sessions_than_its_starter_had_handles_for(team):
    team.sandbox.run("sh", "-c", "ulimit -Sn 64; agent-bridge status")
    assert team.daemon().rlimit(psutil.RLIMIT_NOFILE)[0] >= 1024


def test_a_newer_release_takes_over_with_sessions_and_waits_undisturbed(team):
    waiter, talker, old = team.mcp("waiter"), team.mcp("talker", modern=True), team.daemon()
    waiting, counter = begin_waiting(team, waiter, "waiter"), team.join("counter")
    newer = Release(team, NEWER)
    with ThreadPoolExecutor(1) as pool:
        upgrade, sent = pool.submit(newer.run, "status"), []
        while not upgrade.done():
            sent.append(str(len(sent)))
            talker.call("send", to="counter", text=sent[-1])
        assert NEWER in upgrade.result().stdout
    until(lambda: gone(old), "the older daemon to leave")
    talker.call("send", to="waiter", text="After the upgrade")
    assert "After the upgrade" in (result := waiter.text(waiting)) and "repeat" not in result
    assert texts(counter) == sent

    # Only older callers are left now, and even after a crash they start the newer release.
    team.kill_daemon()
    assert "You are talker" in talker.call("who")
    assert team.human.status().version == NEWER

    # Until it is broken, as by a cleaned cache.
    newer.append("daemon/lifecycle.py", "import a_library_that_has_gone\n")
    team.kill_daemon()
    assert team.human.status().version == VERSION


def test_an_older_release_never_takes_over(team):
    daemon, older = team.daemon(), Release(team, "0.0.0")
    older.mcp("elder").call("send", to="human", text="From the past")
    assert VERSION in older.run("status").stdout
    assert team.daemon() == daemon and texts(team.human) == ["From the past"]


@pytest.mark.parametrize("fault", ["import a_library_that_is_missing", "os._exit(0)"])
def test_a_newer_release_that_cannot_load_does_not_displace_the_running_one(team, fault):
    daemon, broken = team.daemon(), Release(team, NEWER, {"daemon/lifecycle.py": f"{fault}\n"})
    assert VERSION in broken.run("status").stdout
    assert team.daemon() == daemon
    assert f"release {NEWER} could not take over" in (team.home / "daemon.log").read_text()


def test_a_part_that_hangs_as_it_starts_is_given_up_and_ended(team):
    hanging = [sys.executable, "-c", "import os, signal; os.fork() or signal.pause()"]
    assert dial.launch(hanging, team.sandbox.env, timeout=0.3) == dial.NO_WORD
    until(lambda: not team.sandbox.processes(), "it to end")


def test_a_newer_release_that_loads_but_cannot_serve_hands_back(team):
    waiter = team.mcp("waiter")
    waiting, broken = begin_waiting(team, waiter, "waiter"), Release(team, NEWER)
    broken.append("store/migrations/999_next.sql", "CREATE TABLE half (way); ALTER TABLE missing ADD COLUMN more;")
    broken.mcp("upgraded").call("send", to="waiter", text="Still served")
    assert "Still served" in waiter.text(waiting)
    assert team.human.status().version == VERSION
    log = (team.home / "daemon.log").read_text()
    assert "cannot be upgraded" in log and log.count("a newer release takes over") == 1


def test_after_a_stop_shims_rest_until_another_daemon_starts_or_their_client_calls(team):
    shim = team.mcp("worker")
    waiting = begin_waiting(team, shim, "worker")
    stop(team)
    assert "No mail" in shim.text(waiting)
    assert shim.process.poll() is None and not daemons(team)
    assert "No daemon is running" in team.run("stop").stdout

    def connections():
        return psutil.Process(shim.process.pid).net_connections("unix")

    assert not connections()
    team.human.send("worker", "Back again")
    until(connections, "the shim to come back by itself")
    stop(team)
    assert "Back again" in shim.call("inbox")


def test_a_signal_stops_it_as_tidily(team):
    team.join("sender").send("human", "Before the signal")
    (daemon := team.daemon()).send_signal(signal.SIGTERM)
    until(lambda: gone(daemon), "the daemon to end")
    assert not {"endpoint", "daemon.sock", "bridge.db-wal"} & set(os.listdir(team.home))
    assert texts(team.human) == ["Before the signal"]


def test_it_exits_once_nothing_is_connected_and_leaves_no_process(team):
    team.configure("idle_exit = 0.2")
    shim = team.mcp("worker")
    daemon = serving(team)
    assert "No mail came" in shim.call("inbox", wait=0.6)
    assert serving(team) == daemon
    shim.process.stdin.close()
    until(lambda: not team.sandbox.processes(), "every process to end")
    assert team.state("worker") == "offline"


@pytest.mark.parametrize(
    ("setting", "reason"),
    [(b"max_hops = = 3", "line 1"), (b"max_hosp = 3", "max_hosp"), (b'port = "80"', "port"), (b"# \xe9", "UTF-8")],
)
def test_a_bad_config_is_named(team, setting, reason):
    (team.home / "config.toml").write_bytes(setting)
    done = team.run("who", check=False)
    assert done.returncode == 1 and "config.toml" in done.stderr and reason in done.stderr


def test_a_session_that_met_a_bad_config_goes_on_once_it_is_mended(team):
    shim = team.mcp("worker")
    team.configure("nonsense")
    team.kill_daemon()
    assert_everyone_is_told(team, "config.toml cannot be used")
    assert "config.toml" in shim.reply(shim.start("who"))["error"]["message"]
    team.configure()
    assert "You are worker" in shim.call("who")


def test_a_home_whose_path_is_too_long_for_a_socket(team):
    with Team(team.sandbox, team.sandbox.root.joinpath(*["ein längerer Ordner" * 3] * 5)) as deep:
        deep.mcp("worker").call("send", to="human", text="From the deep")
        first = Path(dial.endpoint(str(deep.home))[0]).parent
        assert stat.S_IMODE(first.stat().st_mode) == 0o700
        deep.kill_daemon()
        assert texts(deep.human) == ["From the deep"]
        second = Path(dial.endpoint(str(deep.home))[0]).parent
        stop(deep)
        assert not first.exists() and not second.exists()


@pytest.mark.parametrize("debris", [b"", b"\0" * 90, b"99999999\n\n", b"/\0\xff\n\n"])
def test_what_a_power_cut_leaves_in_the_small_files_stops_nothing(team, debris):
    for name in ("endpoint", "release.json", "daemon.sock", "daemon.lock", "port"):
        (team.home / name).write_bytes(debris)
    (team.home / "token").write_bytes(b"\0" * len(debris))
    assert team.json("status")["version"] == VERSION
    assert len((team.home / "token").read_text().strip("\0")) > 40


def test_mail_is_never_accepted_into_a_home_that_has_been_removed(team):
    shim, first = team.mcp("worker"), team.daemon()
    shutil.rmtree(team.home)
    team.configure()
    shim.call("send", to="human", text="Into the new store")
    assert [each["text"] for each in team.json("inbox")["messages"]] == ["Into the new store"]
    until(lambda: gone(first), "the first daemon to end")
