"""Fill a store, through the store's own functions, as three weeks of a busy team would have.

A few sessions do most of the talking. Mail is direct, in threads, on topics, to groups and to all; lengths are
log-normal. Tasks have offers, timelines and results. Nearly all is read and finished, and the newest is not.
"""

import itertools
import random
import shutil
import time
import uuid
from contextlib import closing

from agent_bridge.model.landing import Landing
from agent_bridge.model.mail import Message
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.tasks import Task
from agent_bridge.store import deliveries, documents, groups, landings, messages, sessions, tasks
from agent_bridge.store.database import Store

SPAN = 21 * 86_400
CLIENTS = {"claude-code": "claude", "codex": "codex", "opencode": "opencode", "gemini": "gemini"}
PROJECTS = ["api", "web", "billing", "search", "mobile", "infra", "docs", "ledger"]
TOPICS = [f"{project}-{work}" for project in PROJECTS for work in ("review", "release", "flaky", "schema", "perf")]
WORDS = """the a to of and in is it for that with on this please fix test tests branch merge review failing passes build
    schema migration index query cache token retry timeout handler module function rename revert deploy staging lock
    queue worker parser error warning coverage endpoint payload latency rollback config flag `src/auth.py` `main`
    größe déjà 修复 测试""".split()  # noqa: SIM905
ENDINGS = ["done"] * 17 + ["failed", "cancelled", "rejected"]


class Prose:
    def __init__(self, seed=1):
        self.random = random.Random(seed)
        weights = [1 / rank for rank in range(1, len(WORDS) + 1)]
        self._text = " ".join(self.random.choices(WORDS, weights, k=50_000))

    def __call__(self, typical=140):
        start = self.random.randrange(len(self._text) // 2)
        return "Re " + self._text[start : start + 5 + min(20_000, int(typical * self.random.lognormvariate(0, 0.9)))]


class Seeder:
    def __init__(self, tx, folder, people, landed):
        self.tx, self.prose, self.folder, self.landed = tx, Prose(), str(folder), landed
        self.random, self.at = self.prose.random, time.time() - SPAN
        self.sessions = [self._session(number, folder) for number in range(people)]
        weights = list(itertools.accumulate(1 / rank for rank in range(1, people + 1)))
        self._turns = itertools.cycle(self.random.choices(self.sessions, cum_weights=weights, k=10_007))
        self.groups = {name: self.random.sample(self.sessions, min(4, people)) for name in PROJECTS}
        for name, members in self.groups.items():
            groups.create(tx, name, HUMAN)
            for member in members:
                groups.add(tx, name, member.id)
        self.recent = []

    def _session(self, number, folder):
        client = "claude-code" if number % 2 == 0 else self.random.choice(list(CLIENTS))
        project = PROJECTS[number % len(PROJECTS)]
        return sessions.add(
            self.tx,
            f"{CLIENTS[client]}-{project}-{number}",
            "agent",
            client=client,
            native_id=str(uuid.UUID(int=self.random.getrandbits(128))),
            folder=str(folder),
            project=str(folder),
            title=self.prose(30)[:80],
            active_at=self.at + SPAN * (1 - number / 2000) - 4000,
        )

    def pair(self):
        first = next(self._turns)
        return first, next(each for each in self._turns if each is not first)

    def post(self, sender, readers, address, read, kind="mail", parent=None, task=None, topic="", ask=False):
        text = self.prose()
        chain = (parent.id, parent.thread or parent.id, parent.hops + 1) if parent else (None, None, 0)
        priority = "normal" if self.random.random() < 0.9 else "fyi"
        message = Message(
            0, sender, address, kind, priority, ask, topic, *chain, task, self.at, False, len(text), "", text
        )
        messages.add(self.tx, message)
        for reader in readers:
            deliveries.add(self.tx, message, reader, False, None)
            if read:
                deliveries.answer(self.tx, message.id, reader) if ask else deliveries.deliver(
                    self.tx, reader, [message.id]
                )
        return message

    def mail(self, read):
        (sender, reader), luck = self.pair(), self.random.random()
        if luck < 0.3 and self.recent and (parent := self.recent.pop())[0].hops < 12:
            parent, reader, sender = parent
            message = self.post(sender.id, [reader.id], reader.name, read, parent=parent, topic=parent.topic)
        elif luck > 0.96:
            name = self.random.choice(PROJECTS)
            readers = [each.id for each in self.groups[name] if each is not sender]
            message = self.post(sender.id, readers, f"#{name}" if luck < 0.995 else "all", read)
        elif luck > 0.94:
            message = self.post(sender.id, [HUMAN], "human", read, ask=luck > 0.95)
        else:
            topic = self.random.choice(TOPICS) if luck > 0.7 else ""
            message = self.post(sender.id, [reader.id], reader.name, read, topic=topic, ask=0.6 < luck < 0.65)
        self.recent[:-20] = []
        self.recent.append((message, sender, reader))

    def task(self, ended):
        """Two messages, if it has ended."""
        tx, (lead, worker), prompt = self.tx, self.pair(), self.prose(400)
        status = self.random.choice(ENDINGS if ended else ["working"] * 8 + ["offered", "blocked"])
        task = Task(0, lead.id, worker.name, status, "", "", None, self.at, None, None, prompt[:80], "")
        task.batch = f"{lead.id}:{int(self.at) // 600}"
        tasks.add(tx, task, prompt, [])
        tasks.assign(tx, task.id, worker.id)
        offer = self.post(lead.id, [worker.id], worker.name, True, "task", task=task.id)
        result = self.prose(300) if ended or status == "blocked" else ""
        # The awake clock starts anew with each store, so this is simply never overdue.
        fields = {"offer": offer.id, "offered_at": self.at, "heard": 1e12, "result": result}
        tasks.update_part(tx, tasks.parts(tx, task.id)[0], status=status, **fields)
        for who, step, note in [(lead, "offered", ""), (worker, "working", self.prose(60)), (worker, status, result)]:
            tasks.add_step(tx, task.id, self.at, who.id, step, note)
        if ended:
            notice = self.post(worker.id, [lead.id], lead.name, True, "result", task=task.id)
            tasks.update(tx, task, ended_at=self.at, notice=notice.id)
        if status == "done" and task.id % 100 < 100 * self.landed:
            place = self.folder, self.folder, f"bridge/t{task.id}", "main"
            landing = Landing(0, *place, lead.id, task.batch, "landed", self.at, task.id, worker.id)
            landing.merged, landing.notice, landing.ended_at = f"{task.id:040x}", 0, self.at
            landings.add(tx, landing)

    def document(self, number):
        kind, title = "doc" if number % 3 else "snapshot", f"Notes {number // 2}"
        document = documents.Document(0, kind, title, "", next(self._turns).id, "", "", 0, self.at)
        documents.save(self.tx, document, self.prose(), self.prose(2000))


def seed(stage, messages=0, tasks=0, people=20, open_tasks=20, unread=50, landed=0.0):
    """Fill the stage's store before its daemon starts, with about that many messages, the tasks' own among them.

    `landed` is the share of finished tasks whose work has landed.

    Returns the sessions, busiest first and all offline; `stage.window(native_id)` brings a Claude Code one to life.
    """
    store = Store(stage.home / "bridge.db")
    for setting in ("journal_mode = off", "synchronous = off", "cache_size = -400000"):
        store.tx.rows(f"PRAGMA {setting}")
    store.tx.run("BEGIN")
    seeder = Seeder(store.tx, stage.sandbox.project, people, landed)
    mail = max(0, messages - 2 * tasks)
    steps, tasks_made = max(mail, tasks, 1), 0
    for step in range(steps):
        seeder.at += (SPAN - 60) / steps
        if step < mail:
            seeder.mail(read=step < mail - unread)
        if tasks_made < (step + 1) * tasks // steps:
            tasks_made += 1
            seeder.task(ended=tasks_made <= tasks - open_tasks)
        if step % 400 == 0:
            seeder.document(step // 400)
    store.tx.run("COMMIT")
    store.close()
    return seeder.sessions


def seed_once(kept, stage, *sizes, **options):
    """As `seed`, with a copy kept in that file. If the file is there already it is used, whatever its size and age."""
    path = stage.home / "bridge.db"
    if not kept.exists():
        people = seed(stage, *sizes, **options)
        shutil.copy(path, kept)
        return people
    shutil.copy(kept, path)
    with closing(Store(path)) as store:
        folder = str(stage.sandbox.project)
        store.tx.run("UPDATE sessions SET folder = :folder, project = :folder WHERE kind = 'agent'", folder=folder)
        store.tx.run("UPDATE tasks SET ended_at = ended_at")  # which has the store note their projects again
        store.tx.run("UPDATE landings SET project = :folder, folder = :folder", folder=folder)
        return store.tx.all(Session, f"{sessions.SELECT} WHERE kind = 'agent' ORDER BY id")
