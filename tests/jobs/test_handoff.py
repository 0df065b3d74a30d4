"""Handing work to another session or to a new job, by hand and by a project's `on_limit`."""

from types import SimpleNamespace

import pytest

from agent_bridge.config import Project
from agent_bridge.model import errors
from agent_bridge.model.jobs import Outcome
from tests.core.test_limits import HOUR, run_out
from tests.jobs.stage import Played, lead, spawn
from tests.world import World

LIMIT = "You've hit your usage limit. Try again in 2 hours."


@pytest.fixture
def shop(tmp_path, sandbox, request):
    """A world in a git repository, with the `on_limit` that the test names."""
    settings = Project(on_limit=getattr(request, "param", []))
    with World(tmp_path, projects={str(sandbox.project.resolve()): settings}) as world:
        world.folder = sandbox.project
        yield world


def on_limit(*names):
    return pytest.mark.parametrize("shop", [list(names)], indirect=True)


def job_for(world, ref):
    return Played(world, SimpleNamespace(id=ref, recipients=[SimpleNamespace(name=task(world, ref).to)]))


def task(world, ref):
    return world.human.tasks([ref]).tasks[0]


def at_work(world, giver=None, access="edit"):
    worker = lead(world, access, "worker")
    ref = (giver or world.human).delegate("worker", "Add a retry").id
    worker.take_wakes()
    return worker, ref


def test_a_session_hands_on_its_prompt_files_tasks_and_snapshot_and_is_told_when_it_comes_back(shop):
    peer, heir = shop.script("peer"), shop.agent("heir")
    source, taken = at_work(shop, peer)
    given = source.delegate("peer", "Review the schema").id
    source.save(title="Plan", body="Next: the backoff", context="For a successor", kind="snapshot")
    source.prompt("Use postgres://app:hunter2hunter2@db and fix the login")
    source.prompt("yes, go on")
    (shop.folder / "half.py").write_text("def retry(")
    run_out(source)

    handed = shop.human.handoff("worker", "heir")
    assert (handed.tasks, handed.inherited) == ([handed.id, taken], [given])
    told = heir.take_wakes()
    for fact in ("fix the login", "yes, go on", f"{shop.folder} on branch main", "half.py", given, "Next: the backoff"):
        assert fact in told
    assert "hunter2" not in told and "more characters" not in told
    assert shop.human.needs().needs == []
    with pytest.raises(errors.Refused, match=f"handed off, as {handed.id}"):
        shop.human.handoff("worker", "heir")

    peer.report(given, "done", note="The schema is fine")
    assert "The schema is fine" in heir.take_wakes()
    heir.report(taken, "done", note="Added")
    assert peer.tasks([taken]).tasks[0].result == "Added"
    shop.advance(HOUR + 1)
    assert source.take_wakes() == ""
    assert f"Your work was handed to heir ({handed.id}, {taken})" in source.prompt().context
    run_out(source)
    with pytest.raises(errors.Refused, match="handed off"):
        shop.human.handoff("worker", "heir")
    source.prompt("Now write the docs")
    assert "write the docs" in shop.human.handoff("worker", "heir").note


def test_the_note_fits_4000_characters_and_says_what_it_leaves_out(shop):
    source, _ = shop.agent("worker", folder=shop.folder), (shop.agent("heir"), shop.script("peer"))
    for number in range(60):
        (shop.folder / f"{'long-name-' * 8}{number}.py").touch()
        source.delegate("peer", f"Chore {number} " * 30)
    source.save(title="Plan", body="step\n" * 5000, context="For a successor", kind="snapshot")
    source.prompt("line\n" * 5000)
    note = shop.human.handoff("worker", "heir").note
    assert len(note) <= 4000 and note.count("[cut]") == 2 and note.count(" more\n") == 2
    assert note.endswith('read(ref="mail:worker").')


@pytest.mark.parametrize("caller", ["delegator", "assignee"])
def test_a_model_hands_off_one_task_without_the_sessions_other_work(shop, caller):
    boss, heir, stranger = lead(shop), shop.agent("heir"), shop.agent("stranger")
    worker, ref = at_work(shop, boss)
    worker.prompt("Plan the secret launch")
    for source in (ref, "worker"):
        with pytest.raises(errors.Forbidden):
            stranger.handoff(source, "heir")
    assert (boss if caller == "delegator" else worker).handoff(ref, "heir").id == ref
    told = heir.take_wakes()
    assert "Add a retry" in told and "Handoff from worker" in told and "secret launch" not in told


@pytest.mark.parametrize(
    ("source_has", "caller_has", "job_gets", "is_held"),
    [
        ("edit", "edit", "edit", False),
        ("read", "edit", "read", False),
        ("", "edit", "ask", False),
        ("edit", "read", "read", False),
        ("edit", "ask", "edit", True),
    ],
)
def test_a_new_job_has_no_more_access_than_its_source_or_its_caller(shop, source_has, caller_has, job_gets, is_held):
    boss = lead(shop, caller_has)
    _, ref = at_work(shop, boss, source_has)
    with pytest.raises(errors.Forbidden):
        boss.handoff(ref, "codex", access="edit")
    assert boss.handoff(ref, "codex").access == job_gets
    assert (job_for(shop, ref).record.state == "held") == is_held


def test_a_successor_that_is_denied_or_cannot_start_leaves_the_task_open(shop):
    boss = lead(shop, "ask")
    _, ref = at_work(shop, boss)
    boss.handoff(ref, "codex")
    shop.human.decide(shop.human.approvals().approvals[0].id, "deny")
    assert (task(shop, ref).status, job_for(shop, ref).record.state) == ("blocked", "ended")
    shop.human.handoff(ref, "gemini")
    (job := job_for(shop, ref)).start()
    job.finish("gemini is not installed", "failed")
    assert task(shop, ref).status == "blocked" and "not installed" in task(shop, ref).problem


def test_a_successor_that_cannot_take_the_work_is_refused_and_nothing_moves(shop):
    boss = lead(shop)
    worker, ref = at_work(shop, boss)
    run_out(shop.agent("spent"))
    shop.agent("closed").event("end")
    for to, why in (("spent", "limit too"), ("closed", "offline"), ("worker", "itself"), ("lead", "given it back")):
        with pytest.raises(errors.Refused, match=why):
            shop.human.handoff("worker", to)
    with pytest.raises(errors.UnknownSession, match="client to start"):
        shop.human.handoff("worker", "codx")
    assert task(shop, ref).to == "worker" and worker.texts() == []


@on_limit("nobody", "codex")
def test_on_limit_gives_tasks_to_a_job_and_a_weaker_delegators_words_do_not_go_in_as_the_users(shop):
    boss = lead(shop, "read")
    worker, ref = at_work(shop, boss)
    run_out(worker)
    orders = (job := job_for(shop, ref)).start()
    assert (orders.plan.client, orders.plan.access, orders.plan.folder) == ("codex", "edit", str(shop.folder))
    assert "Add a retry" not in orders.text and f"{ref}, is in your inbox" in orders.text
    assert "Handoff from worker" in job.texts()[0]
    job.finish("Added")
    assert task(shop, ref).result == "Added" and "is blocked" not in boss.take_wakes()
    assert f"codex-job now has {ref}" in shop.human.texts()[0]


@on_limit("codex", "gemini")
def test_a_job_is_followed_in_its_worktree_once_it_has_left_and_no_client_is_tried_twice(shop):
    first = spawn(shop.human, access="edit", worktree=True)
    first.busy = False
    assert first.tell(outcome=Outcome("blocked", LIMIT)).stop
    assert task(shop, first.task).to == first.name
    first.tell(leaving=True)
    plan = (second := job_for(shop, first.task)).start().plan
    assert (plan.client, plan.access, plan.worktree) == ("gemini", "edit", first.record.worktree)
    second.finish(LIMIT, "blocked")
    assert (task(shop, first.task).status, task(shop, first.task).to) == ("blocked", second.name)
    assert [need.ref for need in shop.human.needs().needs] == [second.name]


def test_the_successor_of_a_running_job_waits_until_that_has_left_their_worktree(shop):
    first = spawn(shop.human, access="edit", worktree=True)
    second = job_for(shop, shop.human.handoff(first.task, "gemini").id)
    assert second.start().plan is None and first.tell().stop
    first.tell(leaving=True)
    assert second.start().plan.branch == first.record.branch


@on_limit("wait")
def test_on_limit_wait_starts_a_job_again_at_the_reset_and_not_before(shop):
    job = spawn(shop.human, access="edit")
    job.finish(LIMIT, "blocked")
    assert "usage limit" in shop.human.send(job.name, "Also log it").render()
    assert (job.record.state, shop.human.who(query="limited").sessions[0].state) == ("ended", "limited")
    shop.advance(2 * HOUR + 1)
    orders = job.start()
    assert orders.plan.access == "edit" and f"Carry on with {job.task}" in orders.text and "Also log it" in orders.text
    job.finish("Added")
    assert job.status == "done"


@on_limit("heir")
def test_on_limit_moves_a_task_that_comes_later_and_one_that_a_crash_left_behind(shop, monkeypatch):
    heir = shop.agent("heir")
    worker, first = at_work(shop)
    with monkeypatch.context() as patch:
        patch.setattr(shop.hub, "spawn", lambda work, holds=(): work.close())
        run_out(worker)
    shop.folder = shop.hub.home
    shop.restart()
    second = shop.human.delegate("worker", "Sort the imports").id
    assert [task(shop, ref).to for ref in (first, second)] == ["heir", "heir"]
    assert "Add a retry" in heir.take_wakes()


@on_limit("wait")
def test_the_jobs_of_a_limited_job_go_on_until_its_task_ends(shop):
    parent = spawn(shop.human, access="edit")
    child = spawn(parent)
    parent.finish(LIMIT, "blocked")
    assert child.status == "working"
    shop.human.cancel(parent.task)
    assert child.status == "cancelled"


def test_the_jobs_of_a_job_that_is_handed_off_go_on_under_its_successor(shop):
    parent = spawn(shop.human, access="edit")
    child = spawn(parent)
    heir = job_for(shop, shop.human.handoff(parent.name, "gemini").id)
    assert (child.status, child.record.supervisor) == ("working", heir.id)
