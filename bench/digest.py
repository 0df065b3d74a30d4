"""What a digest costs as the ledger grows, and what a handoff costs beside the `git status` that it needs."""

from bench.seed import seed
from bench.stage import stage
from bench.table import within
from bench.timing import medians, timed


def rows(quick):
    rounds, many = (2, 10_000) if quick else (5, 100_000)
    with stage(lambda here: seed(here, tasks=1000)) as short, stage(lambda here: seed(here, tasks=many)) as long:
        for here in (short, long):
            here.human.digest(scope="all")
            here.settle()
        for command in (("digest", "--since", "12h", "--scope", "all"), ("tasks", "--since", "12h")):
            steps = [lambda here=here, command=command: here.run(*command) for here in (long, short)]
            yield within(f"`{command[0]} --since 12h` with {many:,} tasks", *medians(*steps, rounds=rounds), "1,000", 2)
    yield _handoff(rounds)


def _handoff(rounds):
    def hand_off():
        task = lead.delegate("first", "Add a retry").id
        first.call("inbox")
        took = timed(lambda: lead.handoff(task, "second"))
        lead.cancel(task)
        return took

    with stage() as here, here.driver("first") as first, here.driver("second") as second:
        lead = here.join("lead")
        second.call("who")
        for number in range(100):
            (here.sandbox.project / f"file{number}.py").touch()
        times = medians(hand_off, lambda: here.sandbox.run("git", "status", "--porcelain"), rounds=rounds)
    return within("`handoff` of a task, with 100 uncommitted files", *times, "`git status`")
