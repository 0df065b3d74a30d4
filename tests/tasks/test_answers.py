"""Questions, follow-ups and answers reach whoever they are for."""

import pytest

from agent_bridge.model import errors


def open_questions(world):
    return [need.ref for need in world.human.needs().needs if need.kind == "question"]


@pytest.fixture
def reviewed(world, lead):
    """A reviewer that has finished t1, of which the lead has heard."""
    reviewer = world.agent("reviewer")
    lead.delegate("reviewer", "Review it")
    reviewer.take_wakes()
    reviewer.report("t1", "done", note="One bug")
    reviewer.stop()
    lead.take_wakes()
    return reviewer


ANSWERS = {
    "report": lambda reviewer, asked: reviewer.report("t1", "done", note="A second bug"),
    "failure": lambda reviewer, asked: reviewer.report("t1", "failed", note="A second bug"),
    "reply": lambda reviewer, asked: reviewer.send(text="A second bug", reply_to=asked.id),
    "final answer": lambda reviewer, asked: reviewer.stop("A second bug"),
}


@pytest.mark.parametrize("how", ANSWERS)
@pytest.mark.parametrize("asker", ["lead", "human"])
def test_a_follow_ups_answer_reaches_whoever_asked_once_and_nobody_else(world, lead, reviewed, asker, how):
    asking, other = (lead, world.human) if asker == "lead" else (world.human, lead)
    asked = asking.send(text="Please review again", reply_to="t1")
    assert asked.to == "reviewer" and "had already ended" in asked.render()
    assert "Please review again" in reviewed.take_wakes()
    ANSWERS[how](reviewed, asked)
    reviewed.stop("That is all.")
    assert ["A second bug" in text for text in asking.texts()] == [True]
    assert other.texts() == []


def test_a_reply_to_the_result_is_answered_by_a_report_but_not_by_a_courtesy(world, lead, reviewed):
    lead.send(text="Thanks. Look at the tests too?", reply_to=lead.log().messages[-1].id)
    reviewed.take_wakes()
    reviewed.stop("You are welcome.")
    assert lead.texts() == []
    assert reviewed.report("t1", "done", note="Two are red").heard_by == ["lead"]
    assert lead.texts() == ["Two are red"]


def test_words_for_the_human_are_not_taken_for_the_answer_to_a_follow_up(world, lead, reviewed):
    lead.send(text="Please review again", reply_to="t1")
    reviewed.take_wakes()
    reviewed.prompt("What is my home address?")
    reviewed.stop("1 Main Street")
    assert lead.texts() == []


def test_an_amendment_of_a_task_that_nobody_saw_is_refused_once_it_has_ended(world, lead):
    worker = world.script("worker")
    lead.cancel(lead.delegate("worker", "x").id)
    with pytest.raises(errors.Refused, match="nobody ever worked on it"):
        world.human.send(text="also y", reply_to="t1")
    assert lead.texts() == worker.texts() == []


def test_only_an_answer_that_stands_from_someone_who_was_asked_closes_a_question(world):
    asker, bystander = world.script("asker"), world.script("bystander")
    waiting = asker.begin("send", "human", "May I drop the table?", wait=20)
    bystander.send(text="I wonder too", reply_to="m1")
    world.human.send("bystander", "What do you think?", reply_to="m1")
    assert open_questions(world) == ["m1"] and not waiting.done()
    first = world.human.send(text="Yes", reply_to="m1")
    second = world.human.send(text="Yes, do", reply_to="m1")
    assert open_questions(world) == [] and world.run(waiting).unwrap().answer.text == "Yes"
    world.human.cancel(first.id)
    assert open_questions(world) == []
    world.human.cancel(second.id)
    assert open_questions(world) == ["m1"]


def test_needs_ranks_everything_counts_truly_and_pages(world, lead):
    worker = world.script("worker")
    head = lead.delegate("worker", "the schema")
    world.script("other")
    lead.delegate("other", "the models", after=[head.id])
    worker.report(head.id, "blocked", note="no key")
    for number in range(60):
        worker.report(lead.delegate("worker", str(number)).id, "blocked")
    first = world.human.needs()
    rest = world.human.needs(cursor=first.cursor)
    assert (first.needs[0].ref, first.total, rest.cursor) == (head.id, 61, None)
    assert len({need.ref for need in first.needs + rest.needs}) == 61 and "50 of 61" in first.render()


UNBLOCKINGS = {
    "an amendment": lambda lead, asked: lead.send(text="The key is in .env", reply_to="t1"),
    "plain mail": lambda lead, asked: lead.send("worker", "The key is in .env"),
    "another's answer": lambda lead, asked: lead.world.human.send(text="The key is in .env", reply_to=asked().id),
}


@pytest.mark.parametrize("answer", UNBLOCKINGS)
def test_a_blocked_task_that_was_answered_ends_with_the_next_turn(world, lead, answer):
    worker = world.agent("worker")
    lead.delegate("worker", "deploy")
    worker.take_wakes()
    worker.report("t1", "blocked", note="no key")
    worker.stop("I wait for a key.")
    assert lead.tasks(["t1"]).tasks[0].status == "blocked"
    UNBLOCKINGS[answer](lead, lambda: worker.send("human", "Where is the key?", ask=True))
    worker.take_wakes()
    worker.stop("Deployed.")
    task = lead.tasks(["t1"]).tasks[0]
    assert (task.status, task.result) == ("done", "Deployed.")


def test_acknowledging_an_earlier_version_does_not_acknowledge_the_latest(world):
    author, reader = world.script("author"), world.script("reader")
    for body in ("one", "two"):
        author.save("Plan", body, context="shop")
    assert "latest version is 2" in reader.ack("d1.1").render()
    reader.send(text="Seen", reply_to="d1.1")
    assert author.docs().documents[0].acknowledged == {}
    reader.ack("d1", note="fine")
    reader.ack("d1.1")
    assert author.docs().documents[0].acknowledged == {"reader": "fine"}


@pytest.mark.parametrize(
    "call", [("cancel", {"ref": "1"}), ("send", {"text": "x", "reply_to": "1"}), ("inbox", {"thread": "1"})]
)
def test_a_bare_number_is_refused_where_it_could_mean_two_things(world, lead, call):
    worker = world.script("worker")
    lead.send("worker", "never push to main")
    lead.delegate("worker", "refactor")
    with pytest.raises(errors.BadInput, match="m1 for the message or t1 for the task"):
        getattr(lead, call[0])(**call[1])
    assert len(worker.texts()) == 2 and lead.tasks(["1"]).tasks[0].id == "t1"
