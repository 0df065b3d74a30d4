"""Usage limits: how they are recognised, what waits for them, and how they end."""

import random
import time
from datetime import UTC, datetime

import pytest

from agent_bridge.config import Project
from agent_bridge.machines import roster
from agent_bridge.model.limits import Allowance, Limit, recognise
from tests.world import World

NOW = datetime(2026, 12, 30, 13, 20, tzinfo=UTC).timestamp()
HOUR = 3600


def utc(*fields):
    return datetime(*fields, 59, tzinfo=UTC).timestamp()


def local(*fields):
    return datetime(*fields, 59).timestamp()


@pytest.mark.parametrize(
    ("error", "resets_at"),
    [
        ("You've hit your 5-hour limit · resets 2:19pm (UTC)", utc(2026, 12, 30, 14, 19)),
        ("You've hit your session limit · resets 12am (Europe/Paris)", utc(2026, 12, 30, 23, 0)),
        ("You've hit your weekly limit · resets Jan 4, 9am (Asia/Tokyo)", utc(2027, 1, 4, 0, 0)),
        ("You\u2019ve hit your usage limit. Try again at Jan 5th, 2027 2:20 PM.", local(2027, 1, 5, 14, 20)),
        ("You have exhausted your capacity. Your quota will reset after 2h10m5s.", NOW + 7805),
        ("Rate limit reached. Please try again in 3 hours and 2 minutes.", NOW + 10_920),
        ("[API Error: You have exhausted your daily quota on this model.]", 0),
        ("API Error: Request rejected (429) · You have reached your usage limit.", 0),
        ("Credit balance is too low", 0),
        ("Your workspace is out of credits. Add credits to continue.", 0),
        ("You've hit your limit · resets 3pm (No/Such_Zone)", 0),
    ],
)
def test_a_spent_allowance_is_recognised_with_its_reset_time(error, resets_at):
    assert recognise(error, NOW) == Limit(error, resets_at)


@pytest.mark.parametrize(
    "error",
    [
        "API Error: Server is temporarily limiting requests (not your usage limit)",
        "Request rejected (429) · This request would exceed your rate limit of 30,000 input tokens per minute",
        "Rate limit reached for gpt-5 on tokens per min (TPM). Please try again in 1.2s.",
        "You exceeded your current quota. Please retry in 34.07s.",
        "exceeded retry limit, last status: 429 Too Many Requests",
        "The conversation has reached the context limit",
        "write failed: Disk quota exceeded",
        "API Error: 529 Overloaded",
        "",
    ],
)
def test_a_passing_rate_limit_or_another_error_is_no_usage_limit(error):
    assert recognise(error, NOW) is None


def test_no_jumble_of_such_words_breaks_the_reader():
    words = ["usage limit", "resets", "try again", "in", "at", "Feb 31,", "9999", "99:99pm", "0am", "(../..)", "1.2.3h"]
    chance = random.Random(1)
    for _ in range(3000):
        limit = recognise(" ".join(chance.choices(words, k=8)), NOW)
        assert limit is None or limit.resets_at >= 0


def run_out(agent, resets_in=HOUR):
    resets_at = agent.world.clock.wall + resets_in if resets_in else 0
    agent.event("fail", text="You've hit your limit", limit=Limit("You've hit your limit", resets_at))


def state(world, name):
    return world.human.who(query=name).sessions[0].state


def test_a_limit_shows_in_who_needs_brief_and_receipts_and_mail_waits_for_the_reset(world):
    agent, peer = world.agent("api"), world.script("peer")
    agent.prompt("Fix the login")
    run_out(agent)
    clock = time.strftime("%H:%M", time.localtime(world.clock.wall + HOUR))
    assert f"limited until {clock}" in world.human.who().render()
    assert "usage limit" in world.human.brief("api").render()
    [need], [told] = world.human.needs().needs, world.human.texts()
    assert (need.kind, need.ref) == ("limited", "api")
    assert "agent-bridge handoff api " in need.cure and "agent-bridge handoff api " in told

    for sender in (peer, world.human):
        assert f"usage limit until {clock}" in sender.send("api", "Are you there?").render()
    agent.event("idle")
    world.restart()
    world.advance(HOUR - 10)
    assert (state(world, "api"), agent.wakes, streak(world)) == ("limited", [], 0)
    world.advance(20, asleep=True)
    assert agent.take_wakes().count("Are you there?") == 2 and world.human.needs().needs == []


def streak(world):
    return world.hub.store.tx.value("SELECT streak FROM sessions WHERE name = 'api'")


def test_a_passing_rate_limit_leaves_the_session_idle(world):
    agent = world.agent("api")
    agent.prompt()
    agent.event("fail", text="Rate limit reached. Please try again in 20s.")
    assert state(world, "api") == "idle" and "woke it" in world.human.send("api", "Hello").render()


def test_with_no_reset_time_it_stays_limited_until_mail_tries_it_an_hour_later(world):
    agent = world.agent("api")
    run_out(agent, resets_in=0)
    world.advance(2 * HOUR)
    assert state(world, "api") == "limited"
    assert "woke it" in world.human.send("api", "Hello").render() and "Hello" in agent.take_wakes()


@pytest.mark.parametrize("how", ["resume", "prompt"])
def test_the_human_can_end_a_limit_early(world, how):
    agent = world.agent("api")
    run_out(agent)
    world.human.send("api", "Hello")
    world.human.resume("api") if how == "resume" else agent.prompt()
    assert "Hello" in agent.take_wakes()


def test_tasks_in_hand_and_new_ones_say_why_they_wait(world):
    agent, peer = world.agent("api"), world.script("peer")
    first = peer.delegate("api", "Count the lines").id
    agent.take_wakes()
    run_out(agent)
    second = peer.delegate("api", "Sort the imports").id
    tasks = peer.tasks([first, second]).tasks
    assert [task.status for task in tasks] == ["blocked", "offered"]
    assert all("usage limit until" in task.problem for task in tasks)
    assert [(need.kind, need.stuck) for need in world.human.needs().needs] == [("limited", 2)]

    world.advance(HOUR + 1)
    assert "Sort the imports" in agent.take_wakes()
    [need] = world.human.needs().needs
    assert need.ref == first and "has ended" in need.text and f"resume {first}" in need.cure


def test_a_client_that_carries_on_by_itself_takes_its_task_up_again(world):
    agent = world.agent("api")
    task = world.human.delegate("api", "Count the lines").id
    agent.take_wakes()
    run_out(agent)
    world.advance(HOUR + 1)
    agent.event("prompt", source="retry")
    agent.stop("There are 42.")
    assert world.human.tasks([task]).tasks[0].result == "There are 42."


@pytest.mark.parametrize("resets_in", [2 * HOUR, 0])
def test_with_on_limit_wait_a_task_carries_on_after_the_reset(tmp_path, sandbox, resets_in):
    with World(tmp_path, projects={str(sandbox.project.resolve()): Project(on_limit=["wait"])}) as world:
        agent = world.agent("api", folder=sandbox.project)
        task = world.human.delegate("api", "Count the lines").id
        agent.take_wakes()
        run_out(agent, resets_in)
        world.advance(HOUR - 10)
        assert agent.take_wakes() == ""
        world.advance(HOUR + 20)
        assert f"Carry on with {task}" in agent.take_wakes()
        agent.stop("There are 42.")
        assert world.human.tasks([task]).tasks[0].status == "done"


def test_who_shows_the_allowance_until_its_period_resets(world):
    world.agent("api").stop(allowance=Allowance(83, 5 * HOUR, world.clock.wall + HOUR))
    assert "83% of its 5 h allowance used" in world.human.who().render()
    world.advance(HOUR + 1)
    assert "allowance" not in world.human.who().render()


def test_an_amendment_does_not_make_a_limited_sessions_task_look_under_way(world):
    agent = world.agent("api")
    task = world.human.delegate("api", "Count the lines").id
    agent.take_wakes()
    run_out(agent)
    world.human.send(text="And the words", reply_to=task)
    [shown] = world.human.tasks([task]).tasks
    assert shown.status == "blocked" and "usage limit" in shown.problem


@pytest.mark.parametrize("how", ["cancel", "reassign"])
def test_a_client_that_carries_on_by_itself_first_hears_that_its_task_is_gone(world, how):
    agent, _ = world.agent("api"), world.agent("heir")
    task = world.human.delegate("api", "Count the lines").id
    agent.take_wakes()
    run_out(agent)
    world.human.cancel(task) if how == "cancel" else world.human.reassign(task, "heir")
    world.advance(HOUR + 1)
    assert agent.take_wakes() == ""
    assert f"{task} is no longer yours" in agent.event("prompt", source="retry", carries="notice").context


def test_another_machine_sees_the_limit_and_the_first_release_can_still_read_the_list(world, tmp_path):
    def cross():
        listed = world.run(world.hub.run(roster.ours))
        there.run(there.hub.run(lambda ctx: roster.take_changes(ctx, "desk", "epoch", listed, 0)))
        return listed

    run_out(world.agent("api"))
    (folder := tmp_path / "there").mkdir()
    with World(folder) as there:
        assert {who.state for who in cross()} <= {"busy", "idle", "waiting", "offline"}
        assert "api@desk (scripted, limited until" in there.human.who().render()
        world.human.resume("api")
        cross()
        assert state(there, "api@desk") == "idle"
