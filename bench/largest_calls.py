"""The largest calls that each operation takes, in scenes that each have a daemon of their own.

A scene yields a title and a call for each row. What it does between two yields is preparation, and is not measured.
"""

import itertools
import os
import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock

from agent_bridge import Bridge
from agent_bridge.catalog import operations
from agent_bridge.kernel.declare import MAX_LIST, MAX_WORD
from agent_bridge.model.text import MAX_TEXT
from agent_bridge.wire.home import launch_command
from bench import corpus
from bench.seed import seed
from bench.stage import Stage, hook_payload
from tests.landing.repo import Repo
from tests.link.conftest import Nats
from tests.rig.clients import CLIENTS
from tests.rig.model import Model
from tests.rig.sandbox import until
from tests.rig.script import Hold, Say

# The operations that take no long text, list or count, and whose work does not grow with the store.
SMALL = {
    "alias": "names one session",
    "decide": "answers one approval",
    "human": "names the human",
    "link": "stores an address and credentials; the scene `linked` measures what crosses",
    "pause": "marks one session",
    "retire": "names one machine",
    "unlink": "takes no argument",
}
LINE = 'The quick, brown fox said "jump", and the lazy dog did: over, under, around.\n'
WORDS = (LINE * 30)[:MAX_WORD]
CHAIN = 2_000  # no limit is stated for a chain of tasks
_numbers = itertools.count()


class Scene(NamedTuple):
    covers: set[str]
    calls: Callable
    prepare: Callable  # runs before the daemon starts

    def run(self, made, quick):
        """Yield the scene's rows, and fail if their calls leave out an operation that it claims."""
        called, original = set(), Bridge.call

        def noting(bridge, op, *arguments, **options):
            called.add(op.name)
            return original(bridge, op, *arguments, **options)

        for title, call in self.calls(made, quick):
            yield title, mock.patch.object(Bridge, "call", noting)(call)
        assert self.covers <= called, f"The scene never measured {self.covers - called}."


SCENES = {}


def scene(covers="", prepare=lambda made, quick: None):
    def register(calls):
        SCENES[calls.__name__] = Scene(set(covers.split()), calls, prepare)
        return calls

    return register


def uncovered():
    return sorted(set(operations()).difference(SMALL, *(each.covers for each in SCENES.values())))


def prose(size=MAX_TEXT):
    return (f"{next(_numbers)} " + LINE * (size // len(LINE) + 1))[:size]


def secrets(size):
    """Return the text that masking is slowest on."""
    return "pw=" * (size // 3)


def command(made, *words):
    return partial(made.spawn, *launch_command(*words))


def crowd(made):
    names = [f"s{number}" for number in range(MAX_LIST)]
    made.join(*names)
    return names


@scene("send inbox read log brief show watch cancel search export backup")
def mail(made, quick):
    ana, bo = made.join("ana", "bo")
    ana.search("fox")
    short_lines = ana.send("bo", "x\n" * (MAX_TEXT // 2)).id
    yield "`send`, 16 MiB", lambda: ana.send("bo", prose())
    yield (
        "the same with an emoji, which takes four times the memory",
        lambda: ana.send("bo", prose(MAX_TEXT - 4) + "🦊"),
    )
    with made.driver("model") as model:
        yield "`send` through MCP, 16 MiB", lambda: model.call("send", to="bo", text=prose())
    yield "a reply of 16 MiB, and `cancel` of it", lambda: bo.cancel(bo.send(reply_to=short_lines, text=prose()).id)
    yield (
        "`watch`, `inbox`, `read`, `log` and `brief` of those",
        lambda: (
            bo.call(operations()["watch"], {"once": True}),
            bo.inbox(limit=200),
            bo.read(short_lines, cursor=str(MAX_TEXT // 2)),
            bo.log(limit=1000),
            bo.brief(),
        ),
    )
    yield "`show`, 16 MiB", lambda: bo.show(short_lines)
    yield "`show`, 16 MiB of short lines, as a command", command(made, "show", short_lines)
    yield "the same with `--json`", command(made, "show", short_lines, "--json")
    yield "`search` while all that is indexed", lambda: ana.search("fox", scope="all", limit=200)
    for _ in range(0 if quick else 20):
        ana.send("bo", prose())
    size = "70 MB" if quick else "400 MB"
    yield f"`export`, {size}", lambda: ana.export(str(made.sandbox.root / "export"))
    yield f"`backup`, {size}", lambda: ana.backup(str(made.sandbox.root / "backup.db"))


@scene("save read show ack docs snapshot search export forget")
def documents(made, quick):
    ana, bo = made.join("ana", "bo")
    yield "`save`, two versions of 16 MiB", lambda: [ana.save("log", prose(), context="c") for _ in range(2)]
    yield "`save` with a context of 16 MiB too", lambda: ana.save("me", prose(), context=prose(), kind="snapshot")
    yield (
        "`read`, `ack`, `docs` and `brief` of those",
        lambda: (
            bo.read("d2"),
            bo.ack("d2", note=WORDS),
            bo.docs(limit=200),
            ana.brief(),
        ),
    )
    yield "`show` and `snapshot` of those", lambda: (bo.show("d1"), ana.snapshot())
    yield "`search` while they are indexed", lambda: ana.search("fox", scope="all")
    yield "`export` of them", lambda: ana.export(str(made.sandbox.root / "export"))
    yield "`forget` of them", lambda: made.human.forget(["d1", "d2"], yes=True)


@scene("delegate report tasks read reassign resume handoff cancel group line who me forget")
def tasks(made, quick):
    ana, bo, cy = made.join("ana", "bo", "cy")
    yield "`delegate`, 16 MiB", lambda: ana.delegate("bo", prose(), deliverable=WORDS)
    yield "an amendment of 16 MiB by the human", lambda: made.human.send(reply_to="t1", text=prose())
    yield (
        "`report` of `blocked`, 16 MiB, and `resume`",
        lambda: (
            bo.report("t1", "blocked", note=prose()),
            made.human.resume("t1"),
        ),
    )
    yield "`reassign` and `handoff` of that task", lambda: (ana.reassign("t1", "cy"), ana.handoff("t1", to="bo"))
    ana.delegate("cy", prose(), after=["t1"])
    while bo.inbox().more:
        pass
    yield "`report`, 16 MiB, which starts a task of 16 MiB", lambda: bo.report("t1", "done", note=prose())
    yield "`tasks` and `read` of those", lambda: (ana.tasks(["t1", "t2"]), ana.read("t1"))
    yield "`forget` of the first", lambda: made.human.forget(["t1"], yes=True)
    names = crowd(made)
    yield (
        "`group` of 200, and `send` and `delegate` of 16 MiB to it",
        lambda: (
            ana.group("crowd", add=names),
            ana.send("#crowd", prose()),
            ana.delegate("#crowd", prose()),
        ),
    )
    yield (
        "`line` of 200, a status line, and `who`",
        lambda: (
            made.human.line("shift", names),
            cy.me(status=secrets(MAX_WORD)),
            ana.who(past=True, limit=1000),
        ),
    )
    priors = [ana.delegate("bo", "part").id for _ in range(MAX_LIST)]
    for each in priors:
        bo.report(each, "done", note=prose(100_000))
    yield (
        "`delegate` after 200 tasks with long results, and `tasks` of them",
        lambda: (
            ana.delegate("cy", "sum up", after=priors),
            ana.tasks(priors),
        ),
    )
    head = last = ana.delegate("bo", "first").id
    for _ in range(CHAIN):
        last = ana.delegate("bo", "next", after=[last]).id
    yield (
        f"`reassign` and `cancel` of the head of a chain of {CHAIN:,}",
        lambda: (
            ana.reassign(head, "cy"),
            ana.cancel(head, reason=WORDS),
            until(lambda: ana.tasks([last]).tasks[0].status == "cancelled", "the last to be cancelled"),
        ),
    )


@scene()
def dialects(made, quick):
    """A dialect's tools only call operations, so these are the ones that add work of their own to a long text."""
    ana = made.join("ana")
    half = MAX_TEXT // 2 - 100

    def speaker(name, dialect):
        return made.driver(name, "--dialect", dialect)

    with speaker("hub", "agent-comm-hub") as hub:
        yield "`bridge_chat`, 16 MiB", lambda: hub.call("bridge_chat", to="ana", message=prose())
        yield (
            "`bridge_task`, 16 MiB",
            lambda: hub.call("bridge_task", to="ana", prompt=prose(half), context=prose(half)),
        )
        ana.send("hub", prose())
        yield "`bridge_poll`, 16 MiB", lambda: hub.call("bridge_poll")
    with speaker("board", "board") as board:
        yield "`save_session_context`, 16 MiB", lambda: board.call("save_session_context", summary=prose())
        yield "`load_session_context`, 16 MiB", lambda: board.call("load_session_context")
    with speaker("peer", "claude-bridge") as peer:
        yield "`peer_ask`, 16 MiB", lambda: peer.call("peer_ask", to="ana", content=prose())
        ana.send("peer", prose())
        yield "`peer_inbox_read`, 16 MiB", lambda: peer.call("peer_inbox_read")
    with speaker("open", "opencode-agent-bridge") as other:
        task = ana.delegate("open", "work").id
        yield "`agent_bridge_notify`, 16 MiB", lambda: other.call("agent_bridge_notify", sender=task, message=prose())


@scene("spawn jobs diff approvals land landings conflicts prune settings")
def jobs(made, quick):
    repo, human, hold = Repo.create(made.sandbox.project), made.human, Hold()
    ana = made.join("ana")
    with made.window("native") as window:
        answer = hook_payload("Stop", "native", last_assistant_message=secrets(250_000 if quick else 1_000_000))
        hook = partial(made.spawn, *launch_command("hook", "claude-code"), input=answer)
        window.call("me")
        yield "a hook whose answer is all `pw=`, to be masked", hook
    # A job starts with the environment of its caller, which is this process.
    with Model() as model, mock.patch.dict(os.environ):
        CLIENTS["codex"](made.sandbox, model)
        os.environ.update(made.sandbox.env)
        model.on("Begin", hold, Say(secrets(250_000)))
        yield (
            "`spawn`, 16 MiB, until the job ends",
            lambda: human.spawn("codex", prose(), folder=str(repo.root), wait=60),
        )
        task = human.spawn("codex", "Begin", access="edit", worktree=True, folder=str(repo.root)).id
        until(lambda: hold.request or human.jobs(task).jobs[0].state == "ended", "the job to begin", 120)
        assert hold.request, human.tasks([task]).render()
        Repo(human.jobs(task).jobs[0].folder).write({"large.txt": prose(MAX_TEXT - 300_000), "pw": secrets(250_000)})
        yield "a job's answer that is all `pw=`", lambda: (hold.release(), human.tasks([task], wait=120))
    yield "`diff`, 16 MiB", lambda: human.diff(task, limit=MAX_TEXT)
    yield "`jobs` and `approvals`", lambda: (human.jobs(ended=200, output=8000), human.approvals(answered=200))

    yield "`settings`", lambda: human.settings(folder=str(repo.root), check="true", allow=WORDS[:70])
    branches = [
        repo.branch(f"b{number}", {f"file{number}": "work\n"}) for number in range(20 if quick else MAX_LIST - 1)
    ]
    yield (
        f"`land` of {len(branches) + 1}, `landings`, `conflicts` and `prune`",
        lambda: (
            human.land([task, *branches], wait=600),
            human.landings(),
            ana.conflicts(),
            human.prune(),
        ),
    )


def _three_weeks(made, quick):
    messages = 20_000 if quick else 200_000
    seed(made, messages=messages, tasks=messages // 10, people=1000, open_tasks=1000)
    corpus.make(made.sandbox.home, 10 if quick else 50, files=1000)


@scene(
    "status overview needs digest archive who tasks read log index transcripts projects stats usage forget",
    _three_weeks,
)
def surveys(made, quick):
    human = made.human
    yield "`index` of a full store and 1,000 transcripts", lambda: human.index(wait=600)
    yield (
        "`transcripts`, `projects` and `stats`",
        lambda: (
            human.projects(),
            human.stats(human.transcripts(scope="all", limit=1000).sessions[0].id),
        ),
    )
    yield "`usage`", lambda: human.usage(since="365d", by="session", scope="all", limit=100_000, wait=600)
    yield "`status` and `overview`", lambda: (human.status(), human.overview())
    yield "`needs`, 1,000", lambda: human.needs(limit=1000)
    yield "`digest` of three weeks", lambda: human.digest(since="21d", scope="all")
    yield "`who`, 1,000", lambda: human.who(past=True, limit=1000)
    yield (
        "`tasks`, 200, and `read` and `log`, 1,000",
        lambda: (
            human.tasks(limit=200),
            human.read("all", last=1000, room=1_000_000),
            human.log(limit=1000),
        ),
    )
    yield "`archive` of all", lambda: human.archive(days=0)
    yield "`forget` of 200 messages", lambda: human.forget([f"m{id}" for id in range(1, MAX_LIST + 1)], yes=True)
    yield "`forget` of half the store", lambda: human.forget(before="10d", yes=True)


@scene()
def linked(made, quick):
    server = Nats(made.sandbox, ["near", "far"])
    with Stage(made.sandbox, made.sandbox.root / "far") as far:
        far.start()
        for home, name in ((made, "near"), (far, "far")):
            server.link(home, name, heartbeat=5)
        ana, bo = made.join("ana"), far.join("bo")
        until(lambda: ana.who(query="bo@far").sessions and bo.who(query="ana@near").sessions, "the machines to meet")

        def crosses(send, reader):
            send()
            assert reader.inbox(wait=120).messages
            time.sleep(0.5)  # for its confirmation, which empties the outbox

        yield "`send` of 16 MiB to another machine", lambda: crosses(lambda: ana.send("bo@far", prose()), bo)
        yield "16 MiB of mail from it", lambda: crosses(lambda: bo.send("ana@near", prose()), ana)
        yield "`delegate` of 16 MiB to it", lambda: crosses(lambda: ana.delegate("bo@far", prose()), bo)
        yield "a result of 16 MiB from it", lambda: crosses(lambda: bo.report("t1", "done", note=prose()), ana)
