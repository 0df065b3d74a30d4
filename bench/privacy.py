"""Masking, and `forget` on a store of 200,000 messages and 20,000 tasks, or a tenth of that with `--quick`."""

from functools import partial

from agent_bridge.search.masking import mask
from bench.corpus import MB
from bench.seed import seed
from bench.stage import stage
from bench.table import figure
from bench.timing import medians, timed
from tests.rig.sandbox import REPOSITORY


def rows(quick):
    texts = [path.read_text() for path in REPOSITORY.glob("src/**/*.py")]
    (seconds,) = medians(lambda: [mask(text) for text in texts])
    yield figure("Masking our own source", sum(map(len, texts)) / MB / seconds, unit="MB/s")
    messages = 20_000 if quick else 200_000
    with stage(partial(seed, messages=messages, tasks=messages // 10)) as bench:
        yield figure("Size of the store", (bench.home / "bridge.db").stat().st_size / MB, unit="MB")
        sent = bench.join("sender").send("human", "a slip")
        yield figure("`cancel` of a message", timed(partial(bench.human.cancel, sent.id)))
        yield figure("`forget` of a message", timed(partial(bench.human.forget, [sent.id], yes=True)))
        yield figure("What `forget --before 10d` would erase", timed(partial(bench.human.forget, before="10d")))
        yield figure("Erasing that, about half", timed(partial(bench.human.forget, before="10d", yes=True)))
