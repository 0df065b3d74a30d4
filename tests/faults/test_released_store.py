"""What users stored with release 0.1.0 opens whole, and its open work goes on."""

import json
from pathlib import Path

import apsw
import pytest

from agent_bridge.store.database import Store
from tests.link.conftest import free_port
from tests.rig.sandbox import until

DUMP = Path(__file__).with_name("store_0_1_0.sql")


@pytest.fixture
def released_store(team):
    db = apsw.Connection(str(path := team.home / "bridge.db"))
    db.execute(DUMP.read_text("utf-8")).fetchall()
    assert db.pragma("user_version") == 3
    db.close()
    return path


def contents(path, columns=None):
    """Return each table's rows, of the columns given or else of all, with those columns."""
    db = apsw.Connection(str(path))
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'")]
    columns = columns or {table: [row[1] for row in db.execute(f'PRAGMA table_info("{table}")')] for table in tables}
    rows = {table: set(db.execute(f'SELECT {", ".join(names)} FROM "{table}"')) for table, names in columns.items()}
    db.close()
    return rows, columns


def test_the_migrations_keep_every_row(released_store):
    before, columns = contents(released_store)
    Store(released_store).close()
    assert contents(released_store, columns)[0] == before


def test_its_tasks_jobs_questions_documents_and_link_go_on(team, released_store):
    settings = {"url": f"nats://a:secret@127.0.0.1:{free_port()}", "machine": "a", "password": "", "creds": ""}
    settings |= {"ca": "", "cert": "", "key": "", "allow": [], "heartbeat": 0.3}
    (team.home / "link.json").write_text(json.dumps(settings))
    human, worker = team.human, team.script("worker")

    # The job's runner did not outlive the machine's restart.
    until(lambda: human.tasks(["t7"]).tasks[0].status == "failed", "the job to be buried")
    statuses = [task.status for task in reversed(human.tasks().tasks)]
    assert statuses == ["working", "offered", "blocked", "pending", "offered", "done", "failed"]
    assert human.tasks(["t5"]).tasks[0].assignees[0].stuck == "offline"
    assert human.show("t6").text == "Two faults" and human.show("d1.1").text == "First draft"
    assert {"m12", "t3", "t5"} <= {need.ref for need in human.needs().needs}

    worker.report("t3", "done", note="SQLite")
    assert "SQLite" in worker.inbox().messages[-1].text
    link = human.status().details["link"]
    # Beside the stored message there may be news of a silent assignee, depending on how long this machine has been up.
    queued = link["backlog"]["b"]
    assert link["machine"] == "a" and queued in (1, 2)
    team.script("ana").report("t2", "done", note="It reads well")
    until(lambda: human.status().details["link"]["backlog"]["b"] > queued, "the report to be queued for its owner")
