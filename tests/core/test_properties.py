"""Delivery and the task ledger, walked at random against simple models."""

import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from agent_bridge.model.errors import Refused
from agent_bridge.model.tasks import FINAL
from agent_bridge.store import sessions
from tests.world import World

NAMES = ("a", "b", "c")
names = st.sampled_from(NAMES)


class InWorld(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        self.world = World(Path(self.folder.name), wake_streak=10_000, wakes_per_hour=10_000)
        self.agents = {
            name: self.world.agent(name, route) for name, route in zip(NAMES, ("mail", "notice", None), strict=True)
        }

    @rule()
    def restart(self):
        self.world.restart()

    def teardown(self):
        try:
            self.finally_()
        finally:
            self.world.__exit__()
            self.folder.cleanup()


class Delivery(InWorld):
    """Each message enters each recipient's context; in order and once, unless it says that it is a repeat."""

    def __init__(self):
        super().__init__()
        self.owed = {name: [] for name in NAMES}
        self.seen = {name: [] for name in NAMES}
        self.in_doubt = set()
        self.sent, self.spared = [], set()

    def enter(self, name, text):
        for line in text.splitlines():
            ref = line.split(" ")[0]
            if ref in self.owed[name]:
                assert (name, ref) not in self.spared
                assert ref not in self.seen[name] or "repeat" in line or (name, ref) in self.in_doubt
                self.in_doubt |= {(name, ref)} if "repeat" in line else set()
                self.seen[name].append(ref)

    @rule(sender=names, to=st.sampled_from([*NAMES, "all"]), priority=st.sampled_from(["normal", "fyi", "urgent"]))
    def send(self, sender, to, priority):
        if to != sender:
            sent = self.agents[sender].send(to, "words", priority=priority)
            self.sent.append((sender, sent.id))
            for name in {to} & set(NAMES) or set(NAMES) - {sender}:
                self.owed[name].append(sent.id)

    @precondition(lambda self: self.sent)
    @rule(data=st.data())
    def withdraw(self, data):
        sender, ref = self.sent.pop(data.draw(st.integers(0, len(self.sent) - 1)))
        outcome = self.agents[sender].cancel(ref)
        for name in outcome.withdrawn:
            assert ref not in self.seen[name]
            self.spared.add((name, ref))
        self.in_doubt |= {(name, ref) for name in outcome.told}

    @rule(name=names, limit=st.integers(1, 5))
    def read(self, name, limit):
        self.enter(name, self.agents[name].inbox(limit=limit).render())

    @rule(name=names)
    def take_wakes(self, name):
        self.enter(name, self.agents[name].take_wakes())

    @rule(name=names)
    def lose_wakes(self, name):
        self.agents[name].unread_wakes.clear()
        id = sessions.named(self.world.hub.store.tx, name).id
        self.world.run(self.world.hub.run(lambda ctx: self.world.hub.courier.check(ctx, id)))

    @rule(name=names, kind=st.sampled_from(["tool", "stop", "interrupt", "permission", "end", "start"]))
    def event(self, name, kind):
        if kind == "end":
            self.agents[name].unread_wakes.clear()
        answer = self.agents[name].event(kind, carries="mail")
        self.enter(name, answer.context if answer else "")

    @invariant()
    def nothing_is_delivered_unseen(self):
        for _, ref in self.sent[-3:]:
            for each in self.world.human.read(ref).entries[0].receipts:
                assert each.receipt == "queued" or ref in self.seen[each.name]

    def finally_(self):
        for name, agent in self.agents.items():
            while (page := agent.inbox()).messages:
                self.enter(name, page.render())
            kept = {ref for _, ref in self.sent}
            assert kept & set(self.owed[name]) <= set(self.seen[name])
            sure = [ref for ref in self.seen[name] if (name, ref) not in self.in_doubt]
            assert sure == sorted(sure, key=lambda ref: int(ref[1:]))


class Ledger(InWorld):
    """Final states are final, nothing starts early, and each end is told exactly once."""

    def __init__(self):
        super().__init__()
        self.lead = self.world.script("lead")
        self.status, self.after, self.cancelled, self.told = {}, {}, set(), Counter()

    def some_task(self, data):
        return self.lead.tasks([data.draw(st.sampled_from(sorted(self.status)))]).tasks[0]

    @rule(to=st.sampled_from([*NAMES, "#team"]), deadline=st.sampled_from([None, 100]), data=st.data())
    def delegate(self, to, deadline, data):
        self.lead.group("team", add=["a", "b"])
        usable = sorted(ref for ref, status in self.status.items() if status not in FINAL - {"done"})
        after = data.draw(st.lists(st.sampled_from(usable), max_size=2, unique=True)) if usable else []
        task = self.lead.delegate(to, "work", after=after, deadline=deadline)
        self.status[task.id], self.after[task.id] = task.status, after

    @precondition(lambda self: self.status)
    @rule(
        status=st.sampled_from(["accepted", "working", "blocked", "done", "done", "failed", "rejected"]), data=st.data()
    )
    def report(self, status, data):
        task = self.some_task(data)
        part = data.draw(st.sampled_from(task.assignees))
        try:
            updated = self.agents[part.name].report(task.id, status, note="note")
        except Refused as refusal:
            assert part.status == "pending" or "amended" in str(refusal)
        else:
            assert updated.late == (part.status in FINAL)
            assert updated.status == (part.status if updated.late else status) or (status, updated.status) == (
                "accepted",
                "working",
            )

    @precondition(lambda self: self.status)
    @rule(action=st.sampled_from(["cancel", "amend", *NAMES]), data=st.data())
    def steer(self, action, data):
        task = self.some_task(data)
        if task.status in FINAL:
            return
        if action == "cancel":
            self.lead.cancel(task.id)
            self.cancelled.add(task.id)
        elif action == "amend":
            self.lead.send(text="also this", reply_to=task.id)
        elif len(task.assignees) == 1:
            self.lead.reassign(task.id, action)

    @rule(name=names, kind=st.sampled_from(["stop", "fail", "interrupt", "end"]))
    def turn(self, name, kind):
        self.agents[name].take_wakes()
        self.agents[name].inbox()
        self.agents[name].event(kind, text="last words")

    @rule(seconds=st.sampled_from([60, 2000]), asleep=st.booleans())
    def time_passes(self, seconds, asleep):
        self.world.advance(seconds, asleep)
        if asleep:
            assert {task.id: task.status for task in self.lead.tasks(limit=200).tasks} == self.status

    @invariant()
    def ledger_holds(self):
        now = {task.id: task.status for task in self.lead.tasks(limit=200).tasks}
        while (page := self.lead.inbox()).messages:
            self.told.update(mail.task for mail in page.messages if " ended: " in mail.text.split("\n")[0])
        for ref, status in now.items():
            assert self.status[ref] not in FINAL or status == self.status[ref]
            ready = all(now[prior] == "done" for prior in self.after[ref])
            assert status in ("cancelled", "timeout") or (status == "pending") != ready
            assert self.told[ref] == (status in FINAL and ref not in self.cancelled)
        self.status = now

    def finally_(self):
        self.ledger_holds()


TestDelivery, TestLedger = Delivery.TestCase, Ledger.TestCase
TestDelivery.settings = TestLedger.settings = settings(max_examples=60, stateful_step_count=40, phases=[Phase.generate])
