import random

import pytest

from agent_bridge.store import sessions


def overdue(world, name):
    """The time that a wake is given has passed."""
    id = sessions.named(world.hub.store.tx, name).id
    world.run(world.hub.run(lambda ctx: world.hub.courier.check(ctx, id)))


def receipt(sender, ref):
    return sender.read(ref).entries[0].receipts[0]


def test_only_direct_and_urgent_mail_wakes(world):
    lead, worker = world.script("lead"), world.agent("worker")
    assert "not woken" in lead.send("all", "broadcast").render()
    lead.send("worker", "for later", priority="fyi")
    assert worker.wakes == []
    assert "woke it" in lead.send("worker", "direct").render()
    taken = worker.take_wakes()
    assert taken.index("broadcast") < taken.index("for later") < taken.index("direct")
    worker.stop()
    lead.send("all", "halt", priority="urgent")
    assert len(worker.wakes) == 2 and "halt" in worker.take_wakes()
    assert worker.texts() == []


def test_a_push_is_no_proof_and_an_ignored_one_loses_nothing(world):
    lead, deaf = world.script("lead"), world.agent("deaf")
    sent = [lead.send("deaf", f"note {number}") for number in range(20)]
    assert len(deaf.wakes) == 1
    assert {receipt(lead, each.id).receipt for each in sent} == {"queued"}
    got = deaf.inbox().messages
    assert [(mail.id, mail.repeat) for mail in got] == [(each.id, each is sent[0]) for each in sent]
    assert deaf.texts() == [] and receipt(lead, sent[0].id).receipt == "delivered"


def test_pushes_end_and_the_sender_can_see_why(world):
    lead, deaf = world.script("lead"), world.agent("deaf")
    sent = lead.send("deaf", "hello")
    for _ in range(6):
        overdue(world, "deaf")
    assert ["repeat" in wake for wake in deaf.wakes] == [False, True, True]
    assert "could not wake" in receipt(lead, sent.id).outlook
    assert deaf.texts() == ["hello"]


def test_a_route_that_fails_is_shown_and_its_mail_is_no_repeat(world):
    lead, worker = world.script("lead"), world.agent("worker")
    worker.broken = True
    sent = lead.send("worker", "hello")
    assert "the socket is closed" in receipt(lead, sent.id).outlook
    assert [(mail.text, mail.repeat) for mail in worker.inbox().messages] == [("hello", False)]


@pytest.mark.parametrize("route", ["mail", "notice"])
def test_mail_around_the_end_of_a_turn_always_wakes_even_if_the_hook_is_lost(world, route):
    lead, worker, chance = world.script("lead"), world.agent("worker", route), random.Random(2)
    for number in range(250):
        worker.prompt()
        steps = [lambda: lead.send("worker", f"round {number}.")]  # noqa: B023
        answers = []
        steps += [lambda: answers.append(worker.stop().wake)] * (chance.random() < 0.7)  # noqa: B023
        for step in chance.sample(steps, len(steps)):
            step()
        seen = worker.take_wakes()
        assert seen or any(answers)
        assert (seen + " ".join(worker.texts())).count(f"round {number}.") == 1
        world.advance(120)


def test_a_notice_carries_no_word_of_the_peers(world):
    lead, by_notice, by_hook = world.script("lead"), world.agent("a", "notice"), world.agent("b", None)
    by_hook.prompt()
    lead.send("a", "SECRET")
    lead.send("b", "SECRET", topic="SECRET")
    mid_turn = by_hook.event("tool", carries="notice").context
    lead.send("b", "SECRET")
    said = [*by_notice.wakes, mid_turn, by_hook.stop().wake]
    assert len(said) == 3 and all("inbox" in each and "SECRET" not in each for each in said)
    assert by_notice.texts() == ["SECRET"]


def test_a_session_at_a_dialog_says_since_when_and_the_human_is_told_once(world):
    lead, worker = world.script("lead"), world.agent("worker")
    worker.event("permission")
    world.advance(300)
    for _ in range(3):
        assert "waiting on the human for 5 min" in lead.send("worker", "hello").render()
    assert "waiting on the human for 5 min" in lead.who().render()
    assert len(world.human.texts()) == 1
    assert [need.kind for need in world.human.needs().needs] == ["permission"]


def test_mail_for_a_stopped_session_enters_its_context_once_whatever_races(world):
    lead, worker = world.script("lead"), world.agent("worker")
    worker.event("end")
    for number in range(4):
        assert "offline" in lead.send("worker", f"body {number}").render()
    context = worker.event("start", source="resume", carries="notice").context
    context += "\n".join([worker.event("tool", carries="mail").context, worker.take_wakes(), worker.inbox().render()])
    assert [line for line in context.splitlines() if "body" in line] == [f"> body {number}" for number in range(4)]


@pytest.mark.parametrize(("size", "route"), [(2, "mail"), (3, "mail"), (2, "notice")])
def test_agents_that_always_answer_are_paused_with_mail_kept(world, size, route):
    ring = [world.agent(f"n{number}", route) for number in range(size)]
    ring[-1].send("n0", "hello")

    def go_round():
        for turn in range(200):
            agent = ring[turn % size]
            if agent.take_wakes():
                if route == "notice":
                    agent.inbox()
                agent.send(f"n{(turn + 1) % size}", f"thanks {turn}")
                agent.stop()

    go_round()
    assert [len(agent.wakes) for agent in ring] == [15] * size
    [notice] = world.human.texts()
    assert "resume n0" in notice and "paused" in ring[-1].send("n0", "still there?").render()
    assert [need.ref for need in world.human.needs().needs] == ["n0"]
    world.human.resume("n0")
    assert "still there?" in ring[0].take_wakes() + ring[0].inbox().render()


def test_turns_that_a_hook_continues_count_too(world):
    lead, worker = world.script("lead"), world.agent("worker", None)
    worker.prompt()
    continued = 0
    for _ in range(30):
        lead.send("worker", "more")
        continued += bool(worker.stop().wake)
        worker.inbox()
    assert continued == 15


def test_finished_tasks_restart_the_streak_but_not_the_hour(world):
    lead, worker = world.script("lead"), world.agent("worker")
    for _ in range(70):
        task = lead.delegate("worker", "again")
        if worker.take_wakes():
            worker.report(task.id, "done")
            worker.stop()
    assert len(worker.wakes) == 60 and len(world.human.texts()) == 1


def test_the_human_gets_through_a_budget_pause_but_not_their_own(world):
    lead, worker = world.script("lead"), world.agent("worker")
    for _ in range(16):
        lead.send("worker", "again")
        worker.take_wakes()
        worker.stop()
    world.human.send("worker", "from the human")
    assert "from the human" in worker.take_wakes()
    worker.stop()
    world.human.pause("worker")
    world.human.send("worker", "kept")
    assert worker.take_wakes() == "" and worker.texts() == ["kept"]


def test_a_wait_that_its_session_has_left_does_not_swallow_mail(world):
    lead, worker = world.script("lead"), world.agent("worker", None)
    worker.by_model = True
    abandoned = worker.begin("inbox", wait=20)
    worker.who()
    sent = lead.send("worker", "hello")
    world.run(abandoned)
    assert [(mail.id, mail.repeat) for mail in worker.inbox().messages] == [(sent.id, True)]


def test_the_end_of_a_turn_ends_its_wait_so_that_mail_wakes(world):
    lead, worker = world.script("lead"), world.agent("worker")
    worker.by_model = True
    abandoned = worker.begin("inbox", wait=20)
    worker.stop()
    lead.send("worker", "hello")
    assert world.run(abandoned).unwrap().messages == [] and "hello" in worker.take_wakes()
