"""Mixed load with sessions coming and going. The daemon's memory, file handles and threads must stay flat.

    python -m bench.soak [MINUTES]

It takes 20 minutes by default, so `python -m bench` leaves it out.
"""

import itertools
import re
import statistics
import sys
import time
import uuid
from collections import Counter

from bench import callers, table
from bench.seed import Prose
from bench.stage import hook_payload, scratch_environment, stage
from tests.rig.sandbox import BRIDGE

WINDOWS = 8
PAUSE = 0.04  # between steps, each of which is a few calls
SAMPLES = 100


class Load:
    def __init__(self, here):
        self.here, self.prose, self.done = here, Prose(), Counter()
        self.random, self.numbers = self.prose.random, itertools.count()
        self.windows = dict(self._open() for _ in range(WINDOWS))
        self.api, self.auditor = callers.Http(here), here.join("auditor")
        self.sent, self.received = [], []
        weights = {self.mail: 30, self.turn: 20, self.look: 15, self.task: 10, self.wait: 8, self.numbered: 8}
        self.weights = weights | {self.web: 4, self.command: 2, self.document: 1, self.replace_window: 2}

    def _open(self):
        native_id = str(uuid.UUID(int=self.random.getrandbits(128)))
        return native_id, self.here.window(native_id)

    def step(self):
        (action,) = self.random.choices(list(self.weights), list(self.weights.values()))
        (self.id, self.one), (self.other_id, self.other) = self.random.sample(list(self.windows.items()), 2)
        action()
        self.done[action.__name__] += 1

    def mail(self):
        self.one.call("send", to=self.other_id, text=self.prose(400))
        self.other.call("inbox")

    def turn(self):
        for event in ("UserPromptSubmit", "PostToolBatch", "PostToolBatch", "Stop"):
            self.one.call("hook", hook_event_name=event, session_id=self.id, prompt=self.prose())

    def look(self):
        self.one.call(self.random.choice(["who", "tasks", "brief"]))

    def task(self):
        task = re.search(r"t\d+", self.one.call("delegate", to=self.other_id, prompt=self.prose(400)))[0]
        for status in ("working", "done"):
            self.other.call("report", task=task, status=status, note=self.prose())

    def wait(self):
        self.other.start("inbox", wait=5)
        self.one.call("send", to=self.other_id, text=self.prose())
        self.other.finish()

    def numbered(self):
        self.sent.append(text := str(next(self.numbers)))
        self.one.call("send", to="auditor", text=text)
        self.received += [mail.text for mail in self.auditor.inbox().messages]

    def web(self):
        self.api.api(self.random.choice(["who", "needs", "status"]))

    def command(self):
        self.here.spawn(*BRIDGE, "send", self.id, self.prose())
        self.here.spawn(*BRIDGE, "hook", "claude-code", input=hook_payload("Notification", self.id))

    def document(self):
        self.one.call("save", title=f"Notes {next(self.numbers) % 20}", body=self.prose(3000), context=self.prose())
        self.one.call("search", query="rollback", scope="all")

    def replace_window(self):
        """Half leave in good order, and half are killed in a wait."""
        window = self.windows.pop(self.id)
        if self.random.random() < 0.5:
            window.start("inbox", wait=60)
            window.process.kill()
        window.close()
        self.windows.update([self._open()])


def soak(seconds):
    with stage() as here:
        load, daemon, samples = Load(here), here.daemon(), []
        began = time.monotonic()
        for sample in range(1, SAMPLES + 1):
            while time.monotonic() < began + seconds * sample / SAMPLES:
                load.step()
                time.sleep(PAUSE)
            samples.append((daemon.memory_info().rss / (1 << 20), daemon.num_fds(), daemon.num_threads()))
        assert here.daemon() == daemon
    yield table.Row("Steps", f"{load.done.total():,}, with {load.done['replace_window']} sessions replaced")
    measures = {"Memory (RSS)": "MiB", "File handles": "", "Threads": ""}
    for (measure, unit), series in zip(measures.items(), zip(*samples, strict=True), strict=True):
        early, late = statistics.median(series[20:30]), statistics.median(series[-10:])
        yield table.within(f"{measure} of the daemon at the end", late, early, "after a quarter", 1.1, unit=unit)
    whole = load.received == load.sent
    yield table.Row(
        "Numbered messages read", f"{len(load.received):,}", f"{len(load.sent):,} sent", "", "all, once", whole
    )


if __name__ == "__main__":
    with scratch_environment():
        table.show("soak", soak(60 * float(sys.argv[1] if sys.argv[1:] else 20)))
