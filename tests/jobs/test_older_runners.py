"""A runner outlives an upgrade of the daemon. These are the messages as release 0.1.0 writes and reads them."""

import msgspec

from agent_bridge.model.changes import Work
from agent_bridge.model.jobs import Orders, Report
from tests.jobs.stage import spawn

PLAN = {"client": "codex", "access": "read", "commands": False, "model": "", "worktree": "", "branch": "", "base": ""}
PLAN |= {"resume": "", "fork": "", "time_limit": 3600.0}


def test_an_older_runner_can_read_its_plan_and_finish_its_job(world):
    job = spawn(world.human, start=False)
    sent = msgspec.to_builtins(job.start())
    assert PLAN.items() <= sent["plan"].items() and {"folder", "tools"} <= sent["plan"].keys()
    ask = {"kind": "command", "tool": "shell", "detail": "ls", "request": "{}", "sandbox": "", "exact": False}
    outcome = {"status": "done", "text": "Done.", "changes": "Changes on branch b:\n+x", "evidence": ""}
    for written in ({"asks": {1: ask}, "awaits": [1], "busy": True}, {"outcome": outcome}, {"leaving": True}):
        report = msgspec.convert(written, Report)
        sent = msgspec.to_builtins(job.tell(**{name: getattr(report, name) for name in written}))
        assert sent.get("stop") or sent["verdicts"][1]["allowed"] is False
    assert world.human.tasks([job.task]).tasks[0].result == "Done.\n\nChanges on branch b:\n+x"


def test_a_runner_can_work_for_an_older_daemon_that_was_put_back():
    orders = msgspec.convert({"plan": PLAN | {"folder": "/shop", "tools": []}, "text": "Go", "ticket": 1}, Orders)
    assert orders.plan.setup == orders.plan.target == "" and not orders.keep
    written = msgspec.to_builtins(Report(work=Work("a", "b", "Committed."), leaving=True))
    assert written.keys() == {"work", "leaving"}  # it skips the one that it does not know
