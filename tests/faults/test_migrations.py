import subprocess

import pytest

from agent_bridge.store import database
from tests.faults.probes import texts
from tests.faults.test_store import sql
from tests.rig.sandbox import BRIDGE


@pytest.fixture
def old_store(team, monkeypatch):
    """A store at the first schema, with one message for the human."""
    with monkeypatch.context() as patch:
        patch.setattr(database, "MIGRATIONS", database.MIGRATIONS[:1])
        database.Store(path := team.home / "bridge.db").close()
    columns = "id, sender, address, kind, priority, ask, topic, hops, at, length, data, text"
    sql(path, f"INSERT INTO messages ({columns}) VALUES (1, 2, 'human', 'mail', 'normal', 0, '', 0, 1, 3, '', 'old')")
    sql(path, "INSERT INTO deliveries (message, session, wake, urgent, asked) VALUES (1, 1, 1, 0, 0)")
    return path


def test_sixteen_starting_on_an_old_schema_migrate_it_once_and_keep_its_mail(team, old_store):
    commands = [[*BRIDGE, "--as", f"s{number}", "send", "human", "new"] for number in range(16)]
    senders = [subprocess.Popen(command, env=team.sandbox.env, stdout=subprocess.DEVNULL) for command in commands]
    assert [sender.wait(60) for sender in senders] == [0] * 16
    assert texts(team.human) == ["old"] + ["new"] * 16
    team.run("stop")
    assert sql(old_store, "PRAGMA user_version") == [(len(database.MIGRATIONS),)]


def test_a_migration_that_fails_leaves_the_store_at_the_version_before(old_store, monkeypatch, tmp_path):
    (broken := tmp_path / "002_broken.sql").write_text("DELETE FROM messages; SELECT missing FROM nowhere;")
    monkeypatch.setattr(database, "MIGRATIONS", [database.MIGRATIONS[0], broken])
    with pytest.raises(Exception, match="nowhere"):
        database.Store(old_store)
    assert sql(old_store, "SELECT text, user_version FROM messages, pragma_user_version") == [("old", 1)]
