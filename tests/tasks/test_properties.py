"""Jobs, their tasks and mail to them, walked at random together."""

from collections import Counter
from contextlib import suppress

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import invariant, precondition, rule

from agent_bridge.model.errors import Refused
from agent_bridge.model.tasks import FINAL
from agent_bridge.store import jobs
from tests.core.test_properties import InWorld
from tests.jobs import stage

has_jobs = precondition(lambda self: self.jobs)


class Jobs(InWorld):
    """Only direct mail starts a run, no run has more access than was granted, and every task ends and is told once."""

    def __init__(self):
        super().__init__()
        self.lead = stage.lead(self.world)
        self.jobs, self.status, self.cancelled, self.told = [], {}, set(), Counter()

    def some_job(self, data):
        return data.draw(st.sampled_from(self.jobs))

    @rule(access=st.sampled_from(["read", "edit"]), start=st.booleans())
    def spawn(self, access, start):
        self.jobs.append(stage.spawn(self.lead, access=access, start=start))
        self.lead.group("crew", add=[self.jobs[-1].name, "a"])

    @has_jobs
    @rule(status=st.sampled_from(["done", "done", "failed", "blocked", "timeout"]), data=st.data())
    def take_a_turn(self, status, data):
        self.play(self.some_job(data), status)

    def play(self, job, status="done"):
        if job.record.state != "ended" and job.tell().stop:
            job.tell(leaving=True)
        elif job.record.state == "running":
            job.inbox()
            job.finish("Last words", status)

    @has_jobs
    @rule(data=st.data())
    def runner_is_killed(self, data):
        job = self.some_job(data)
        if job.record.state in ("running", "stopping"):
            job.tell(leaving=True)
            job.busy = False

    @has_jobs
    @rule(to=st.sampled_from(["all", "project", "#crew"]), kind=st.sampled_from(["mail", "urgent", "document"]))
    def broadcast(self, to, kind):
        before = [job.record.run for job in self.jobs]
        if kind == "document":
            self.lead.save("Notes", "body", context="shop", to=to)
        else:
            self.lead.send(to, "news", priority="urgent" if kind == "urgent" else "normal")
        assert [job.record.run for job in self.jobs] == before

    @has_jobs
    @rule(trusted=st.booleans(), data=st.data())
    def direct_mail(self, trusted, data):
        job = self.some_job(data)
        before = job.record
        (self.lead if trusted else self.agents["a"]).send(job.name, "more")
        assert job.record.run == before.run + (before.state == "ended")
        if before.state == "ended" and not trusted:
            assert self.world.human.who(query=job.name).sessions[0].access == "read"

    @has_jobs
    @rule(action=st.sampled_from(["cancel", "amend", "reassign"]), data=st.data())
    def steer(self, action, data):
        task = f"t{self.some_job(data).record.task}"
        with suppress(Refused):
            if action == "cancel":
                self.world.human.cancel(task)
            elif action == "amend":
                self.world.human.send(text="also this", reply_to=task)
            else:
                self.world.human.reassign(task, "b")

    @invariant()
    def tasks_end_for_good_and_are_told_once(self):
        now = self.world.human.tasks(limit=200).tasks
        while (page := self.lead.inbox()).messages:
            self.told.update(mail.task for mail in page.messages if " ended: " in mail.text.split("\n")[0])
        for task in now:
            assert self.status.get(task.id) not in FINAL or task.status == self.status[task.id]
            assert task.delegator != "lead" or self.told[task.id] == (task.status in FINAL)
        self.status = {task.id: task.status for task in now}

    def finally_(self):
        for _ in range(4 * len(self.jobs)):
            for job in self.jobs:
                self.play(job)
        assert jobs.live(self.world.hub.store.tx) == []
        for task in self.world.human.tasks(status="open", limit=200).tasks:
            assert task.to == "b" or task.status == "blocked", task


TestJobs = Jobs.TestCase
TestJobs.settings = settings(max_examples=40, stateful_step_count=30, phases=[Phase.generate])
