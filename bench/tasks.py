"""What a task costs beside a send, and what a long ledger does to the calls that list work."""

import re
import time

from bench.seed import seed
from bench.stage import stage
from bench.table import within
from bench.timing import Took, medians

PROMPT = "Find out why the login test fails on a cold cache, and fix it. " * 3


def rows(quick):
    rounds = 2 if quick else 5
    yield from _beside_a_send(rounds)
    yield from _with_a_long_ledger(rounds, 10_000 if quick else 100_000)


def _beside_a_send(rounds):
    """Both sessions are in a git repository, so a finished task has its evidence gathered."""

    def send():
        return _cleared(lambda: lead.call("send", to="worker", text=PROMPT))

    def delegate():
        return _cleared(give)

    def give():
        return re.search(r"t\d+", lead.call("delegate", to="worker", prompt=PROMPT))[0]

    def reporting(status):
        def report():
            task = give()
            worker.call("inbox")
            return _cleared(lambda: worker.call("report", task=task, status=status, note=PROMPT))

        return report

    def _cleared(work):
        """Nobody has unread mail, which would ride on the result."""
        for each in (lead, worker):
            each.call("inbox")
        began = time.perf_counter()
        work()
        return Took(time.perf_counter() - began)

    with stage() as here, here.driver("lead") as lead, here.driver("worker") as worker:
        steps = {"`delegate`": delegate, "`report` progress": reporting("working"), "`report` done": reporting("done")}
        plain, *times = medians(send, *steps.values(), rounds=rounds, each=40)
    for measure, took in zip(steps, times, strict=True):
        yield within(measure, took, plain, "a send", 2)


def _with_a_long_ledger(rounds, many):
    """The caller is the busiest session, which gave or took two in five of all tasks."""
    people = {}

    def ledger(size):
        return stage(lambda here: people.update({size: seed(here, tasks=size)}))

    with ledger(1000) as short, ledger(many) as long:
        few, lots = short.window(people[1000][0].native_id), long.window(people[many][0].native_id)
        for here in (short, long):
            here.settle()
        for tool in ("who", "tasks", "brief"):
            steps = [lambda each=each, tool=tool: each.call(tool) for each in (lots, few)]
            yield within(f"`{tool}` with {many:,} tasks", *medians(*steps, rounds=rounds, each=40), "1,000", 2)
