"""Every operation through every interface, on a new store and on a very full one with many live sessions.

`python -m bench.scale who needs` times only the calls whose labels start with those words. With `--keep FILE` the full
store is seeded once, and copied from that file on later runs.

A cell holds the times through MCP on stdio, MCP over HTTP, the command line, Python and `/api`; the ratio is the worst
of them. On stdio the caller is the store's busiest session. On `/api` it is the human, or a script where the call needs
a project. `spawn` and `decide` are not timed here. `export`, `backup` and erasing copy the store, so they grow with it.
"""

import argparse
import itertools
import time
from contextlib import chdir, closing, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

from agent_bridge.catalog import operations
from agent_bridge.model.errors import Unavailable
from agent_bridge.store import machines, sessions
from agent_bridge.store.database import Store
from agent_bridge.views.session_list import KEPT_FOR
from bench import callers, table
from bench.seed import TOPICS, Prose, seed, seed_once
from bench.stage import scratch_environment, stage
from bench.table import Row, amount
from bench.timing import Took, medians
from tests.landing.repo import Repo
from tests.rig.sandbox import until

AT_MOST, WHO_AT_MOST = 2, 3
prose, numbers = Prose(seed=2), itertools.count()


def _drained(bridge):
    pages = iter(lambda: bridge.inbox(limit=200).messages, [])
    return [mail for page in pages for mail in page]


class Site:
    """One store with its live sessions, and those who call it."""

    def __init__(self, here, people, live):
        self.here, self.repo, self.began = here, Repo(here.sandbox.project), time.time()
        for key, value in (("user.name", "Pat"), ("user.email", "pat@example.com")):
            self.repo.git("config", key, value)
        claudes = [each for each in people if each.client == "claude-code"][:live]
        self.windows = [here.window(each.native_id, pushed=at > 1) for at, each in enumerate(claudes)]
        self.busiest, self.colleague = claudes[0].name, claudes[1].name
        with chdir(self.repo.root):  # a script works where its program is
            self.peer, self.script, _ = here.join("peer", "script", "typist")
        self.terminal, self.visitor = callers.Terminal(here), callers.Http(here).greet("visitor").tool
        self.visitor("me", name="visitor")
        while "No new mail" not in self.windows[0].call("inbox"):
            pass
        _drained(here.human)

    def callers(self, op, as_human):
        """Return one for each interface, or None where it does not offer the operation."""
        here, api = self.here, callers.Http(self.here)
        if as_human:
            calls = [callers.command_line(self.terminal, "--json"), callers.python(here.human), api.api]
            return [None, None, *(Caller(self, call, "human") for call in calls)]
        return [
            Caller(self, self.windows[0].call, self.busiest) if op.tool else None,
            Caller(self, self.visitor, "visitor") if op.tool else None,
            Caller(self, callers.command_line(here, "--as", "typist"), "typist"),
            Caller(self, callers.python(self.script), "script"),
            Caller(self, partial(api.api_as, "script"), "script") if op.name in IN_PROJECT else Caller(self, api.api),
        ]

    def clear_up(self):
        """End the tasks that earlier calls gave, or the new store would have more open work than the full one."""
        for task in self.script.tasks(status="open", role="all", limit=200).tasks:
            if task.created_at > self.began:
                self.here.human.cancel(task.id)

    def finished_work(self):
        """Return a task that is done, with a commit on a branch of its own. Earlier landings are out of the way."""
        until(lambda: all(each.state != "queued" for each in self.script.landings().landings), "the last landing")
        if held := [each.ref for each in self.script.landings().landings if each.state == "held"]:
            self.here.human.land(held, cancel=True)
        name = f"work-{next(numbers)}"
        tree = self.repo.worktree(name)
        with chdir(tree.root), closing(self.here.join("author")) as author:
            task = self.peer.delegate(author.name, prose(400)).id
            _drained(author)
            tree.commit({f"{name}.py": prose(400)})
            author.report(task, "done")
        self.peer.tasks([task], wait=30)
        self.repo.git("worktree", "remove", tree.root)
        return task

    @cached_property
    def reviewed_work(self):
        return self.finished_work()

    @cached_property
    def two_worktrees_in_conflict(self):
        for name in ("left", "right"):
            self.repo.worktree(name).commit({"README.md": name})
        return {}

    def lost_machine(self):
        """Write into the store what a link would have left of a machine that has gone."""
        name = f"lost-{next(numbers)}"
        with closing(Store(self.here.home / "bridge.db")) as store:
            machines.add(store.tx, name)
            sessions.add(store.tx, f"worker@{name}", "remote")
        self.peer.send(f"worker@{name}", prose())
        return name


class Caller:
    """`peer` prepares what a call needs, outside the timing."""

    def __init__(self, site, call, name="human"):
        self.site, self.call, self.name, self.peer, self.colleague = site, call, name, site.peer, site.colleague

    def mail(self, **more):
        return self.peer.send(self.name, prose(), **more).id

    def read_mail(self):
        message = self.mail()
        self.call("inbox")
        return message

    def task(self):
        task = self.peer.delegate(self.name, prose(400)).id
        self.call("inbox")
        return task

    def ended_task(self):
        self.peer.cancel(task := self.peer.delegate(self.colleague, prose(400)).id)
        return task

    def given(self):
        self.call("delegate", to=self.peer.name, prompt=prose(400))
        return _drained(self.peer)[-1].task

    def sent(self):
        self.call("send", to=self.peer.name, text=prose())
        return _drained(self.peer)[-1].id

    def document(self):
        return self.peer.save(f"Plan {next(numbers)}", prose(2000), context=prose()).id

    def topic(self):
        self.peer.send(self.colleague, prose(), topic=(topic := prose.random.choice(TOPICS)))
        return f"topic:{topic}"


# A label that starts with the operation's name, and its arguments.
HUMAN_CASES = {
    "forget a message, as a preview": lambda me: {"refs": [me.mail()]},
    "forget a task, as a preview": lambda me: {"refs": [me.ended_task()]},
    "forget a document, as a preview": lambda me: {"refs": [me.document()]},
    "retire": lambda me: {"machine": me.site.lost_machine()},
    "settings that change": lambda me: {"folder": str(me.site.repo.root), "budget": 1000 + next(numbers)},
    "pause": lambda me: {"session": me.colleague},
    "resume": lambda me: {"ref": me.colleague},
}
# These run even if they are not asked for, so that there is something to list on the new store too.
WRITING_CASES = {
    "send": lambda me: {"to": me.colleague, "text": prose()},
    "send a reply": lambda me: {"reply_to": me.read_mail(), "text": prose()},
    "send to a group": lambda me: {"to": "#api", "text": prose()},
    "inbox": lambda me: me.mail() and {},
    "inbox with nothing in it": lambda me: {},
    "cancel": lambda me: {"ref": me.sent()},
    "delegate": lambda me: {"to": me.colleague, "prompt": prose(400)},
    "report": lambda me: {"task": me.task(), "status": "done", "note": prose(300)},
    "reassign": lambda me: {"task": me.given(), "to": me.colleague},
    "handoff": lambda me: {"source": me.given(), "to": me.colleague},
    "save": lambda me: {"title": f"Plan {next(numbers)}", "body": prose(2000), "context": prose()},
    "ack": lambda me: {"document": me.document()},
    "me": lambda me: {"status": prose(20)[:100]},
    "group": lambda me: {"name": f"crew-{next(numbers) % 3}", "add": [me.colleague]},
}
OTHER_CASES = {
    "tasks": lambda me: {"limit": 10},
    "tasks that are open": lambda me: {"status": "open", "limit": 10},
    "tasks with a rare status": lambda me: {"status": "timeout"},
    "tasks by id": lambda me: {"ids": [me.task()]},
    "read a thread": lambda me: {"ref": me.read_mail()},
    "read a topic": lambda me: {"ref": me.topic(), "last": 1},
    "read a group": lambda me: {"ref": "#api", "last": 10},
    "read a session's mail": lambda me: {"ref": f"mail:{me.name}", "last": 10},
    "read with a query": lambda me: {"ref": f"mail:{me.name}", "query": "fix", "last": 5},
    "read a document": lambda me: {"ref": me.document()},
    "docs": lambda me: {"limit": 10},
    "brief": lambda me: {},
    "brief of the project": lambda me: {"of": "project"},
    "who": lambda me: {},
    "who while mail flows": lambda me: me.peer.send(me.colleague, prose()) and {},
    "who after a pause": lambda me: time.sleep(KEPT_FOR) or {},
    "who with a query": lambda me: {"query": me.colleague},
    "needs": lambda me: {},
    "digest": lambda me: {"since": "12h"},
    "tasks since a time": lambda me: {"since": "12h", "limit": 10},
    "tasks of the project": lambda me: {"scope": "project", "limit": 10},
    "usage": lambda me: {"scope": "all"},
    "status": lambda me: {},
    "settings": lambda me: {},
    "diff": lambda me: {"ref": me.site.reviewed_work},
    "land": lambda me: {"refs": [me.site.finished_work()]},
    "landings": lambda me: {},
    "conflicts": lambda me: me.site.two_worktrees_in_conflict,
    "search": lambda me: {"query": "rollback latency", "scope": "all"},
    "archive": lambda me: {},
}
CASES = HUMAN_CASES | WRITING_CASES | OTHER_CASES
IN_PROJECT = {"settings", "landings", "conflicts"}
SLOW = {"land", "conflicts", "who after a pause"}  # each call or its preparation takes long, so there are fewer


def _indexed(here):
    with suppress(Unavailable):
        return here.human.search("first").indexed_percent is None


@contextmanager
def _site(messages, tasks, live, kept=None):
    people, sizes = [], (messages, tasks, 2 * live, tasks // 500)
    fill = partial(seed_once, kept) if kept else seed
    with stage(lambda here: people.extend(fill(here, *sizes, landed=0.05))) as here:
        yield Site(here, people, live)


def rows(quick, chosen=(), kept=None):
    size = (50_000, 5000, 40) if quick else (1_000_000, 100_000, 200)
    with _site(0, 0, 2) as new, _site(*size, kept) as full:
        yield Row("stdio / HTTP / command / Python / API", "{:,} messages, {:,} tasks, {} live".format(*size), "new")
        for label in CASES:
            if not chosen or label.startswith(tuple(chosen)):
                yield _row(label, _times(label, full, new, quick))
            elif label in WRITING_CASES:
                _times(label, full, new, quick)


def _times(label, full, new, quick):
    """Return for each interface the seconds on the full store and on the new one, or None."""
    name = label.split()[0]
    for site in (full, new):
        site.clear_up()
        if name == "search":
            until(partial(_indexed, site.here), "the search index", timeout=900)
            site.here.settle()
    samples = {"rounds": 1, "each": 3} if label in SLOW else {"rounds": 2 if quick else 4, "each": 4}
    sides = [site.callers(operations()[name], as_human=label in HUMAN_CASES) for site in (full, new)]
    return [
        medians(*(_step(each, name, CASES[label]) for each in pair), **samples) if pair[0] else None
        for pair in zip(*sides, strict=True)
    ]


def _row(label, pairs):
    name = label.split()[0]
    cells = [" / ".join(amount(1000 * pair[side], "") if pair else "-" for pair in pairs) for side in (0, 1)]
    worst, most = max(pair[0] / pair[1] for pair in pairs if pair), WHO_AT_MOST if name == "who" else AT_MOST
    times = [f"{cell} ms" for cell in cells]
    return Row(label.replace(name, f"`{name}`", 1), *times, f"{amount(worst, '')}x", f"at most {most}x", worst <= most)


def _step(caller, name, prepare):
    def step():
        arguments = prepare(caller)
        began = time.perf_counter()
        caller.call(name, **arguments)
        return Took(time.perf_counter() - began)

    return step


def main():
    parser = argparse.ArgumentParser(prog="python -m bench.scale", description="Time calls on a new and a full store.")
    parser.add_argument("calls", nargs="*", metavar="CALL", help="the start of a label, such as who; all by default")
    parser.add_argument("--quick", action="store_true", help="a smaller store, for a first look")
    parser.add_argument("--keep", type=Path, metavar="FILE", help="keep the seeded store here, or use the one that is")
    options = parser.parse_args()
    if unknown := [each for each in options.calls if not any(label.startswith(each) for label in CASES)]:
        parser.error(f"no label starts with {', '.join(unknown)}. The labels are: {'; '.join(CASES)}.")
    with scratch_environment():
        table.show("scale", rows(options.quick, options.calls, options.keep and options.keep.resolve()))


if __name__ == "__main__":
    main()
