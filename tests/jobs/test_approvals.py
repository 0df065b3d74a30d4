"""Who is asked, who may answer, and when a grant is reused."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_bridge.clients.driver import ask_for
from agent_bridge.config import Project
from agent_bridge.model.errors import BadInput, Forbidden, Refused
from agent_bridge.store import jobs, sessions
from tests.jobs.stage import configure, lead, shown, spawn, sweep
from tests.world import World


def test_the_supervisor_gets_the_whole_request_and_its_reason_reaches_the_job(world):
    boss = lead(world)
    job = spawn(boss, access="ask")
    asked = job.asks(command="rm -r build", timeout=77)
    wake = boss.take_wakes()
    assert asked.id in wake and "rm -r build" in wake and '"timeout":77' in wake
    assert world.human.needs().needs == []

    boss.send(job.name, f"allow {asked.id}")
    assert job.verdict() is None
    boss.decide(asked.id, "deny", reason="Keep the build")
    assert not job.verdict().allowed and "Keep the build" in job.verdict().reason
    with pytest.raises(Refused, match="already denied by lead"):
        world.human.decide(asked.id, "allow")


def test_only_the_one_asked_or_the_human_decides(world):
    boss = lead(world)
    job = spawn(boss, access="ask")
    asked = job.asks()
    for other in (job, lead(world, name="other"), world.script("bot")):
        with pytest.raises(Forbidden):
            other.decide(asked.id, "allow")
    boss.decide(asked.id, "escalate", reason="Unsure")
    with pytest.raises(Forbidden, match="for the human"):
        boss.decide(asked.id, "allow")
    [need] = world.human.needs().needs
    assert (need.kind, need.ref) == ("approval", asked.id) and "make" in need.text
    assert "Unsure" in world.human.texts()[0]
    world.human.decide(asked.id, "allow")
    assert job.verdict().allowed


def test_a_supervisor_allows_only_within_its_own_access(world):
    boss = lead(world, "ask")
    job = spawn(boss, access="ask", start=False)
    world.human.decide("a1", "allow")
    job.start()
    boss.decide(job.asks("read", path="/etc/hosts").id, "allow")
    assert job.verdict().allowed
    with pytest.raises(Forbidden, match="escalate"):
        boss.decide(job.asks("edit").id, "allow")


@pytest.mark.parametrize("event", ["end", "permission"])
def test_the_human_is_asked_when_the_supervisor_is_offline_or_at_a_dialog(world, event):
    boss = lead(world)
    job = spawn(boss, access="ask")
    before = job.asks()
    boss.event(event)
    sweep(world)
    assert (before.to, shown(world, before.id).to, job.asks(command="other").to) == ("lead", "pat", "pat")


def test_a_request_ends_the_wait_of_a_supervisor_that_waits_for_the_job(world):
    boss = lead(world)
    boss.by_model = True
    job = spawn(boss, access="ask")
    waiting = boss.begin("tasks", [job.task], wait=100)
    asked = job.asks()
    assert world.run(waiting).unwrap().timed_out
    assert asked.to == "lead" and asked.id in boss.take_wakes()


def test_a_terminal_that_waits_for_the_job_is_told_of_a_request_for_the_human(world, monkeypatch):
    shown = []
    monkeypatch.setattr("agent_bridge.daemon.connections.peers.Peer.progress", lambda _, text: shown.append(text))
    job = spawn(world.human, access="ask")
    waiting = world.human.begin("tasks", [job.task], wait=100)
    asked = job.asks()
    assert [text.split(":")[0] for text in shown] == [f"{asked.id} waits for you"] and not waiting.done()
    world.human.cancel(job.task)


def test_silence_denies_but_sleep_does_not(world):
    job = spawn(world.human, access="ask")
    job.asks()
    sweep(world, 9999, asleep=True)
    assert job.verdict() is None
    sweep(world, 601)
    assert not job.verdict().allowed and "No answer in 10 min" in job.verdict().reason


@pytest.mark.parametrize("kind", ["command", "edit", "tool"])
def test_a_read_job_is_denied_with_nobody_asked(world, kind):
    job = spawn(world.human)
    assert job.asks(kind).answer == "denied"
    assert world.human.texts() == []


def test_the_requests_of_a_cancelled_job_are_withdrawn(world):
    job = spawn(world.human, access="ask")
    asked = job.asks()
    world.human.cancel(job.task)
    assert shown(world, asked.id).answer == "withdrawn"
    assert world.human.needs().needs == world.human.texts() == []


def granted(job, kind="command", **request):
    asked = job.asks(kind, **request)
    job.world.human.decide(asked.id, "allow")
    return asked


@pytest.mark.parametrize(("kind", "options"), [("command", {"commands": True}), ("tool", {"access": "ask"})])
def test_the_identical_request_reuses_the_grant_and_names_the_first(world, kind, options):
    job = spawn(world.human, **options)
    first = granted(job, kind, a=1, b=2)
    for _ in range(2):
        again = job.asks(kind, b=2, a=1)
        assert (again.reuses, job.verdict().allowed) == (first.id, True)
    assert f"reusing {first.id}" in world.human.tasks([job.task]).tasks[0].timeline[-1].note
    assert job.asks(kind, a=1, b=2, description="the same").answer == "open"


def another_turn(job):
    job.world.human.send(job.name, "More")
    assert "More" in job.finish().text


def another_run(job):
    job.finish()
    job.world.human.send(job.name, "More")
    job.start()


def changing(update):
    return lambda job: job.world.run(job.world.hub.run(lambda ctx: update(ctx.tx, job)))


CHANGES = {
    "turn": another_turn,
    "run": another_run,
    "folder": changing(lambda tx, job: sessions.update(tx, sessions.get(tx, job.id), folder="/elsewhere")),
    "access": changing(lambda tx, job: sessions.update(tx, sessions.get(tx, job.id), access="edit")),
    "supervisor": changing(lambda tx, job: jobs.update(tx, job.record, supervisor=2)),
    "setting": lambda job: configure(job.world, reuse_approvals=False),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_grant_is_not_reused_after_a_change_of(world, change):
    job = spawn(world.human, access="ask")
    granted(job, "tool")
    CHANGES[change](job)
    assert job.asks("tool").answer == "open"


def test_a_grant_is_not_reused_in_another_sandbox_or_job(world):
    job = spawn(world.human, access="ask")
    granted(job, "tool", sandbox="strict")
    assert job.asks("tool", sandbox="loose").answer == "open"
    assert spawn(world.human, access="ask").asks("tool", sandbox="strict").answer == "open"


@pytest.mark.parametrize(
    ("options", "asked"),
    [
        pytest.param({"access": "ask"}, {"kind": "edit"}, id="a file change"),
        pytest.param({"access": "ask"}, {"kind": "command"}, id="a command of an ask job"),
        pytest.param({"access": "edit"}, {"kind": "command"}, id="a command of an edit job"),
        pytest.param({"commands": True}, {"kind": "command", "exact": False}, id="a client that shows too little"),
    ],
)
def test_always_asked(world, options, asked):
    job = spawn(world.human, **options)
    granted(job, **asked)
    assert job.asks(**asked).answer == "open"


def test_a_denial_is_never_reused(world):
    job = spawn(world.human, commands=True)
    world.human.decide(job.asks().id, "deny")
    assert job.asks().answer == "open"


SPOILERS = {
    "another command": lambda job: granted(job, command="git checkout other"),
    "a message": lambda job: job.send(spawn(job.world.human, access="edit").name, "Change the Makefile"),
    "a spawn": lambda job: job.spawn("codex", "Help"),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_a_command_is_asked_again_after(world, spoiler):
    job = spawn(world.human, commands=True)
    granted(job)
    SPOILERS[spoiler](job)
    assert job.asks().answer == "open"


@settings(max_examples=15)
@given(st.lists(st.tuples(st.sampled_from("ab"), st.sampled_from(["allow", "deny"])), min_size=4, max_size=10))
def test_a_command_runs_unasked_only_if_it_was_the_last_one_allowed(tmp_path_factory, steps):
    with World(tmp_path_factory.mktemp("world")) as world:
        job, last = spawn(world.human, commands=True), None
        for command, decision in steps:
            asked = job.asks(command=command)
            assert (asked.answer == "allowed") == (command == last)
            if asked.answer == "open":
                world.human.decide(asked.id, decision)
                last = command if decision == "allow" else last


def allow(world, *patterns):
    projects = {str(world.folder.resolve()): Project(allow=list(patterns))}
    world.config = world.hub.config = msgspec.structs.replace(world.config, projects=projects)


def runs(job, command, **request):
    """Ask as a client does, with the command as the detail."""
    job.last = next(job.numbers)
    job.tell(asks={job.last: ask_for("command", "shell", command, {"command": command} | request)})
    return job.world.human.approvals(answered=0).approvals[-1] if job.verdict() is None else job.verdict().allowed


def test_an_allowed_pattern_covers_only_jobs_that_may_write_and_only_in_their_checkout(world):
    allow(world, "pytest *")
    boss = lead(world)
    job = spawn(boss, access="edit")
    assert runs(job, "/bin/bash -lc 'pytest -q'") is runs(job, "pytest", cwd=str(world.folder / "sub")) is True
    assert boss.take_wakes() == "" and "allowed" not in boss.tasks([job.task]).render()
    assert runs(job, "pytest", cwd="/").answer == "open" and "in /" in boss.take_wakes()
    assert runs(spawn(boss), "pytest") is False
    assert runs(spawn(boss, commands=True), "pytest").answer == "open"


def test_for_job_covers_that_command_for_that_job_while_its_access_and_supervisor_stay(world):
    boss = lead(world)
    job = spawn(boss, access="edit", commands=True)
    boss.decide(runs(job, "make && make test", description="Build").id, "allow", for_job=True)
    job.finish()
    boss.send(job.name, "Once more")
    job.start()
    assert runs(job, "make && make test", description="Again") is True
    for other in (runs(job, "make && make test; rm x"), runs(job, "make && make test", cwd="/")):
        assert other.answer == "open"
    assert runs(spawn(boss, access="edit"), "make && make test").answer == "open"
    with pytest.raises(BadInput, match="only for commands"):
        boss.decide(job.asks("edit").id, "allow", for_job=True)
    job.finish()
    lead(world, "read", "reader").send(job.name, "And for me")
    job.start()
    assert runs(job, "make && make test").answer == "open"


def test_many_approvals_are_small_and_pause_nobody(world):
    boss = lead(world)
    job = spawn(boss, access="ask")
    for number in range(70):
        asked = runs(job, f"make {number}", reason="Because " * 500, actions=["x"] * 500, cwd=str(world.folder))
        assert asked.id in (wake := boss.take_wakes()) and len(wake.encode()) < 600
        boss.decide(asked.id, "allow")
        boss.event("stop")
    assert sessions.named(world.hub.store.tx, "lead").streak == 0 and world.human.texts() == []


def test_a_request_that_came_before_a_wait_ends_it_too(world):
    boss = lead(world)
    boss.by_model = True
    boss.route = None
    boss.event("prompt")
    job = spawn(boss, access="ask")
    job.asks()
    assert world.run(boss.begin("tasks", [job.task], wait=100)).unwrap().interrupted


def test_a_job_that_comes_after_a_task_takes_no_place_until_then_and_ends_with_its_failure(world):
    configure(world, concurrency=2)
    first = spawn(world.human)
    second, third = (spawn(world.human, after=[task]) for task in (first.task, "t2"))
    assert (second.record.state, spawn(world.human).record.state) == ("queued", "running")
    first.finish()
    assert 'read(ref="t1")' in second.start().text
    second.finish("No luck.", "failed")
    assert third.start().stop and third.status in ("failed", "cancelled")
