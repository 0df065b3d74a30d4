"""Jobs in a `world`, with the test playing each runner and its client."""

import itertools

import msgspec

from agent_bridge.clients.driver import ask_for
from agent_bridge.core.jobs import approvals, reports
from agent_bridge.model.jobs import Outcome, Report
from agent_bridge.store import jobs, sessions
from tests.world import PROCESS, Member


class Played(Member):
    """A job. Calls of operations are its own."""

    def __init__(self, world, given):
        super().__init__(world, None)
        self.task, self.name = given.id, given.recipients[0].name
        self.id = sessions.named(world.hub.store.tx, self.name).id
        self.numbers, self.busy = itertools.count(1), False

    @property
    def record(self):
        return jobs.get(self.world.hub.store.tx, self.id)

    @property
    def status(self):
        return self.world.human.tasks([f"t{self.record.task}"]).tasks[0].status

    def _call(self, name, /, *positional, **arguments):
        self.world.hub.job_of = lambda _: self.id
        try:
            return super()._call(name, *positional, **arguments)
        finally:
            self.world.hub.job_of = lambda _: 0

    def tell(self, runner=PROCESS, **news):
        """Make a report, and return the orders."""
        run, report = self.record.run, Report(**{"takes": "all", "busy": self.busy} | news)
        orders = self.world.run(self.world.hub.run(lambda ctx: reports.hear(ctx, self.id, run, runner, report)))
        if orders.text:
            self.busy = True
            self.tell(arrived=[orders.ticket], takes="nothing")
        return orders

    def start(self):
        return self.tell(takes="nothing")

    def finish(self, text="Finished.", status="done"):
        self.busy = False
        orders = self.tell(outcome=Outcome(status, text))
        if orders.stop:
            self.tell(leaving=True)
        return orders

    def asks(self, kind="command", sandbox="", exact=True, **request):
        """Returns the approval as the human sees it."""
        self.last = next(self.numbers)
        self.tell(asks={self.last: ask_for(kind, kind, "", request or {"command": "make"}, sandbox, exact)})
        id = jobs.numbered(self.world.hub.store.tx, self.record, self.last).id
        return shown(self.world, f"a{id}")

    def verdict(self):
        return self.tell(awaits=[self.last]).verdicts.get(self.last)


def shown(world, ref):
    return next(each for each in world.human.approvals(answered=200).approvals if each.id == ref)


def spawn(caller, prompt="Look around", start=True, **options):
    if caller is caller.world.human:
        options["folder"] = str(caller.world.folder)
    job = Played(caller.world, caller.spawn("codex", prompt, **options))
    if start:
        job.start()
    return job


def lead(world, access="edit", name="lead"):
    """An agent whose client has shown that access."""
    agent = world.agent(name, folder=world.folder)
    agent.event("info", access=access)
    return agent


def sweep(world, seconds=0, asleep=False):
    world.advance(seconds, asleep)
    world.run(world.hub.run(approvals.sweep))


def configure(world, **settings):
    changed = msgspec.structs.replace(world.config, jobs=msgspec.structs.replace(world.config.jobs, **settings))
    world.config = world.hub.config = changed
