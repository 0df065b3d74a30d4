"""What the bridge copies from a job, a turn or a status line is masked as it enters."""

import pytest

from agent_bridge.model.jobs import Outcome
from tests.jobs.stage import lead, spawn

FILL = "q7Zk2Lm9Xw4Rt8Vb1Nc6Hd3Jf5Gp0Ys2Ua8E"
KEY_LINE = "PRIVATE KEY-----"


def stored(world):
    return b"".join(path.read_bytes() for path in world.folder.glob("bridge.db*")).decode("latin-1")


@pytest.mark.parametrize("size", [7, 1000])
def test_output_is_masked_however_it_is_divided(world, size):
    job = spawn(world.human)
    said = f"Use ghp_{FILL} and\n-----BEGIN {KEY_LINE}\n{FILL}\n{FILL}\n-----END {KEY_LINE}\nto log in."
    for start in range(0, len(said), size):
        job.tell(output=said[start : start + size])
    assert world.human.jobs().jobs[0].output == "Use [secret] and\n[secret]\nto log in."
    assert FILL[-12:] not in stored(world)


def test_an_answer_an_approval_a_status_and_an_inferred_result_are_masked(world):
    job, worker = spawn(world.human, access="ask"), lead(world)
    asked = job.asks(command=f"API_KEY={FILL} ./deploy prod")
    assert "API_KEY=[secret] ./deploy prod" in asked.render()
    job.busy = False
    job.tell(outcome=Outcome("done", f"The password is {FILL}", f"+OPENAI_KEY={FILL}"))
    assert "The password is [secret]" in world.human.read(job.task).render()
    worker.me(status=f"trying token={FILL}")
    given = world.human.delegate("lead", "Find the key")
    worker.take_wakes()
    worker.stop(f"It is sk-proj-{FILL}")
    assert "It is [secret]" in world.human.read(given.id).render()
    assert FILL not in stored(world)


def test_a_grant_is_not_reused_for_a_command_that_only_looks_the_same(world):
    job = spawn(world.human, commands=True)
    world.human.decide(job.asks(command=f"probe --token {FILL}").id, "allow")
    assert job.asks(command=f"probe --token {FILL}").answer == "allowed"
    assert job.asks(command=f"probe --token {FILL[::-1]}").answer == "open"
