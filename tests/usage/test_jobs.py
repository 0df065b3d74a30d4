"""What jobs and tasks have used, and a project's budget. The test plays the runners and writes their transcripts."""

import asyncio
from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from agent_bridge.config import Project
from agent_bridge.core.jobs.budget import Budgets
from agent_bridge.model.errors import Refused
from tests.history.formats import append, claude_path
from tests.jobs.stage import configure, spawn
from tests.usage.records import answer


@pytest.fixture(autouse=True)
def home(world, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(world.folder))
    (world.folder / ".claude").mkdir()
    world.clock.wall = datetime.now().replace(hour=12).timestamp() - 86_400


def spend(world, session, dollars):
    """Write a request of that cost, made now."""
    world.clock.wall += 1
    now = datetime.fromtimestamp(world.clock.wall, UTC).isoformat()
    record = answer(now, 0, 0, round(dollars / 15e-6), folder=world.folder) | {"timestamp": now}
    append(claude_path(world.folder, session), [record])
    world.clock.wall += 1


def set_budget(world, dollars):
    world.config = world.hub.config = replace(world.config, projects={str(world.folder): Project(budget=dollars)})


def measured(world):
    async def wait():
        while world.hub.service(Budgets).measuring:
            await asyncio.sleep(0.01)

    world.run(wait())


def test_a_job_shows_its_own_cost_while_it_runs_after_a_cancel_and_for_each_of_its_tasks(world):
    spend(world, "forked", 9)  # a copy of its parent's, from before it began
    job = spawn(world.human)
    job.tell(native_id="forked", cost=9.0)
    spend(world, "forked", 3)
    assert [each.cost for each in world.human.jobs().jobs] == [3]
    world.human.cancel(job.task)
    job.tell(leaving=True)
    assert "[cancelled, read access, about $3.00]" in world.human.jobs().render()
    world.human.send(job.name, "Carry on")
    job.start()
    spend(world, "forked", 1.5)
    assert [each.cost for each in world.human.jobs().jobs] == [4.5]
    rows = world.human.usage(by="task", scope="all").rows
    assert [(row.key, row.cost) for row in rows] == [("", 9), ("t1", 3), ("t2", 1.5)]


def test_a_session_is_charged_to_a_task_only_while_it_has_it(world):
    worker = world.agent("worker")
    spend(world, "id-worker", 6)
    given = world.human.delegate("worker", "Mend it")
    worker.take_wakes()
    spend(world, "id-worker", 3)
    worker.report(given.id, "done", note="Mended")
    spend(world, "id-worker", 6)
    rows = world.human.usage(by="task", session="worker").rows
    assert [(row.key, row.title, row.cost) for row in rows] == [("", "", 12), (given.id, "Mend it", 3)]


def test_a_spent_budget_stops_new_jobs_until_it_is_raised_or_the_day_ends(world):
    set_budget(world, 5)
    configure(world, concurrency=1)
    spend(world, "by-hand", 3)
    first, queued = spawn(world.human, start=False), spawn(world.human, start=False)
    first.start(), measured(world)
    first.start()
    assert first.record.state == "running"
    spend(world, "job", 3)
    first.finish(), measured(world)
    assert queued.start().stop and queued.status == "rejected"
    with pytest.raises(Refused, match=r"about \$6.00 today, and its budget is \$5.00"):
        spawn(world.human)
    world.human.send(first.name, "One more thing")
    assert not first.start().plan
    measured(world)
    assert first.status == "rejected"
    assert sum("No new job starts" in text for text in world.human.texts()) == 1
    first.tell(leaving=True)

    for change in (lambda: set_budget(world, 7), lambda: (set_budget(world, 5), world.advance(86_400))):
        change()
        job = spawn(world.human)
        measured(world), job.start()
        assert job.record.state == "running"
        job.finish(), measured(world)
