"""A store that must not be used, and a disk that cannot be written."""

import os
import sqlite3
from contextlib import closing, suppress

import psutil
import pytest

from agent_bridge.model.errors import Unavailable
from agent_bridge.store.database import Store
from tests.faults.probes import assert_everyone_is_told, linux, posix, stop, texts
from tests.rig.sandbox import until


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(statement).fetchall()


def scribble(path, table="sessions"):
    page = sql(path, f"SELECT rootpage FROM sqlite_schema WHERE name = '{table}'")[0][0]
    size = sql(path, "PRAGMA page_size")[0][0]
    with path.open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xa5" * size)


def another_programs(path, statement="CREATE TABLE recipes (name)"):
    path.unlink()
    sql(path, statement)


def emptied_beside_its_log(path):
    path.write_bytes(b"")
    path.with_name("bridge.db-wal").write_bytes(b"the last of the mail")


FAULTS = {
    "scribbled on": (scribble, "is damaged"),
    "newer": (lambda path: sql(path, "PRAGMA user_version = 999"), "from a newer agent-bridge"),
    "foreign": (another_programs, "another program's"),
    "foreign and empty": (lambda path: another_programs(path, "PRAGMA application_id = 7"), "another program's"),
    "cut in half": (lambda path: os.truncate(path, path.stat().st_size // 2), "is damaged"),
    "one byte": (lambda path: os.truncate(path, 1), "is damaged"),
    "emptied": (emptied_beside_its_log, "is damaged"),
    "text": (lambda path: path.write_text("Not a database.\n" * 99), "is damaged"),
}


def spoiled(folder, fault):
    """Returns the reason to expect, and a check that the store's files are still as they were."""
    Store(path := folder / "bridge.db").close()
    spoil, reason = FAULTS[fault]
    spoil(path)
    before = {each: each.read_bytes() for each in folder.glob("bridge.db*")}
    return reason, lambda: all(each.read_bytes() == data for each, data in before.items())


@pytest.mark.parametrize("fault", FAULTS)
def test_a_store_that_must_not_be_used_is_refused_and_untouched(tmp_path, fault):
    reason, untouched = spoiled(tmp_path, fault)
    with pytest.raises(Unavailable, match=reason):
        Store(tmp_path / "bridge.db")
    assert untouched()


@pytest.mark.parametrize("fault", ["scribbled on", "newer", "foreign"])
def test_every_interface_says_why(team, fault):
    reason, untouched = spoiled(team.home, fault)
    assert_everyone_is_told(team, reason)
    assert untouched()


def test_damage_that_appears_under_a_running_daemon_ends_all_writing_and_a_backup_restores(team):
    team.join("sender").send("human", "Kept in the backup")
    team.human.backup(str(backup := team.sandbox.root / "backup.db"))
    team.human.save("Plan", "Body", context="Context")
    stop(team)
    # A store this large is not checked as it is opened.
    sql(path := team.home / "bridge.db", "INSERT INTO facts VALUES ('ballast', zeroblob(65 << 20))")
    scribble(path, "versions")
    before, shim = path.read_bytes(), team.mcp("worker")
    assert "is damaged" in shim.refused("read", ref="d1")
    assert "is damaged" in shim.refused("send", to="human", text="Not accepted")
    shim.close()
    team.run("stop")
    assert path.read_bytes() == before
    for each in team.home.glob("bridge.db*"):
        each.unlink()
    backup.rename(path)
    assert texts(team.human) == ["Kept in the backup"]


def test_a_path_too_long_for_sqlite_is_named_as_the_cause(tmp_path):
    with pytest.raises(Unavailable, match="too long a path"):
        Store(tmp_path.joinpath(*["folder"] * 80, "bridge.db"))


def test_a_commit_is_synced(tmp_path):
    store = Store(tmp_path / "bridge.db")
    assert [store.tx.value(f"PRAGMA {name}") for name in ("journal_mode", "synchronous")] == ["wal", 2]


def fill_and_recover(team, fill, make_room):
    sender, shim, accepted = team.join("sender"), team.mcp("worker"), []
    daemon = team.daemon()
    fill()
    with pytest.raises(Unavailable, match=r"cannot be written.*free space"):
        for number in range(5000):
            sender.send("human", text := f"{number} " + "x" * 3000)
            accepted.append(text)
    assert "cannot be written" in shim.refused("send", to="human", text="y" * 100_000)
    assert shim.call("hook", hook_event_name="Stop") == ""
    make_room()
    shim.call("send", to="human", text="With room again")
    assert team.daemon() == daemon
    team.kill_daemon()
    assert texts(team.human) == [*accepted, "With room again"]
    assert sql(team.home / "bridge.db", "PRAGMA integrity_check") == [("ok",)]


def fill_up(folder, leaving=0):
    with suppress(OSError):
        (folder / "ballast").write_bytes(bytes(16 << 20))
    os.truncate(folder / "ballast", (folder / "ballast").stat().st_size - leaving)


def test_a_full_disk_refuses_what_it_cannot_keep_and_recovers(volume):
    fill_and_recover(volume, lambda: fill_up(volume.home, leaving=200_000), (volume.home / "ballast").unlink)


@linux
def test_so_does_a_limit_on_the_size_of_files(team):
    def limit(size):
        return lambda: daemon.rlimit(psutil.RLIMIT_FSIZE, (size, psutil.RLIM_INFINITY))

    daemon = team.daemon()
    fill_and_recover(team, limit(900_000), limit(psutil.RLIM_INFINITY))


def test_a_start_on_a_full_disk_says_so_and_loses_nothing(volume):
    volume.join("sender").send("human", "From before")
    stop(volume)
    fill_up(volume.home)
    assert_everyone_is_told(volume, "space")
    (volume.home / "ballast").unlink()
    assert texts(volume.human) == ["From before"]


@posix
def test_a_read_only_home_says_so_and_loses_nothing(team, request):
    root = os.geteuid() == 0  # whom no permission stops
    team = request.getfixturevalue("volume") if root else team
    team.join("sender").send("human", "From before")
    stop(team)
    until(lambda: not team.sandbox.processes(), "every file to be closed")
    team.remount("ro") if root else team.home.chmod(0o500)
    assert_everyone_is_told(team, "permissions")
    team.remount("rw") if root else team.home.chmod(0o700)
    assert texts(team.human) == ["From before"]
