"""Every operation through every interface, on a new store and on a very full one with many live sessions.

A cell holds the times through MCP on stdio, MCP over HTTP, the command line, Python and `/api`; the ratio is the worst
of them. On stdio the caller is the store's busiest session; on `/api` it is the human.
`spawn`, `decide`, `forget` and what needs a project are not timed here. `export` and `backup` copy the store,
so they grow with it.
"""

import itertools
import time
from contextlib import contextmanager, suppress

from agent_bridge.catalog import operations
from agent_bridge.model.errors import Unavailable
from bench import callers
from bench.seed import TOPICS, Prose, seed
from bench.stage import stage
from bench.table import Row, amount
from bench.timing import Took, medians
from tests.rig.sandbox import until

AT_MOST = 2
prose, numbers = Prose(seed=2), itertools.count()


def _drained(bridge):
    pages = iter(lambda: bridge.inbox(limit=200).messages, [])
    return [mail for page in pages for mail in page]


class Caller:
    """`peer` prepares what a call needs, outside the timing."""

    def __init__(self, call, name, peer, colleague, tools_only=False):
        self.call, self.name, self.peer, self.colleague, self.tools_only = call, name, peer, colleague, tools_only

    def can(self, op):
        return (op.tool or not self.tools_only) and (self.name == "human" or not op.human)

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


# A label that starts with the operation's name, and its arguments. What writes comes first, so that there is something
# to list on the new store too.
CASES = {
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
    "pause": lambda me: {"session": me.colleague},
    "resume": lambda me: {"ref": me.colleague},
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
    "search": lambda me: {"query": "rollback latency", "scope": "all"},
    "brief": lambda me: {},
    "who": lambda me: {},
    "who with a query": lambda me: {"query": me.colleague},
    "needs": lambda me: {},
    "digest": lambda me: {"since": "12h"},
    "tasks since a time": lambda me: {"since": "12h", "limit": 10},
    "usage": lambda me: {"scope": "all"},
    "status": lambda me: {},
    "archive": lambda me: {},
}


def _indexed(here):
    with suppress(Unavailable):
        return here.human.search("first").indexed_percent is None


@contextmanager
def _team(messages, tasks, live):
    people = []
    with stage(lambda here: people.extend(seed(here, messages, tasks, 2 * live, tasks // 500))) as here:
        claudes = [each for each in people if each.client == "claude-code"][:live]
        windows = [here.window(each.native_id, pushed=at > 1) for at, each in enumerate(claudes)]
        others = here.join("peer"), claudes[1].name
        over_http = callers.Http(here).greet("visitor").tool
        over_http("me", name="visitor")
        while "No new mail" not in windows[0].call("inbox"):
            pass
        _drained(here.human)
        until(lambda: _indexed(here), "the search index", timeout=900)
        here.settle()
        yield [
            Caller(windows[0].call, claudes[0].name, *others, tools_only=True),
            Caller(over_http, "visitor", *others, tools_only=True),
            # This process is the HTTP session's client, so a command below it cannot act as the human.
            Caller(callers.command_line(here, "--as", here.join("typist").name), "typist", *others),
            Caller(callers.python(here.join("script")), "script", *others),
            Caller(callers.Http(here).api, "human", *others),
        ]


def rows(quick):
    size = (50_000, 5000, 40) if quick else (1_000_000, 100_000, 200)
    with _team(0, 0, 2) as new, _team(*size) as full:
        yield Row("stdio / HTTP / command / Python / API", "{:,} messages, {:,} tasks, {} live".format(*size), "new")
        for label in CASES:
            op = operations()[label.split()[0]]
            pairs = [
                medians(*(_step(each, op.name, CASES[label]) for each in pair), rounds=2 if quick else 4, each=4)
                if pair[0].can(op)
                else None
                for pair in zip(full, new, strict=True)
            ]
            cells = [" / ".join(amount(1000 * pair[side], "") if pair else "-" for pair in pairs) for side in (0, 1)]
            worst = max(pair[0] / pair[1] for pair in pairs if pair)
            measure = label.replace(op.name, f"`{op.name}`", 1)
            times = [f"{cell} ms" for cell in cells]
            yield Row(measure, *times, f"{amount(worst, '')}x", f"at most {AT_MOST}x", worst <= AT_MOST)


def _step(caller, name, prepare):
    def step():
        arguments = prepare(caller)
        began = time.perf_counter()
        caller.call(name, **arguments)
        return Took(time.perf_counter() - began)

    return step
