"""`usage` through the command line beside ccusage, on the corpus of 1 GB, or of 200 MB with `--quick`."""

import json
import os
import subprocess
from functools import partial

import psutil

from bench import corpus
from bench.hcom import PEERS
from bench.stage import stage
from bench.table import faster, figure
from bench.timing import Took, medians, timed
from tests.rig.sandbox import BRIDGE, need, until
from tests.team import gone

VERSION = "20.0.24"
THEIR_NAMES = {
    "input_tokens": "inputTokens",
    "output_tokens": "outputTokens",
    "cache_read_tokens": "cacheReadTokens",
    "cache_write_tokens": "cacheCreationTokens",
}


def install():
    """Return ccusage's native program, which spares it the start of Node."""
    pattern = "node_modules/@ccusage/ccusage-*/bin/ccusage"
    if not any(PEERS.glob(pattern)):
        subprocess.run([need("npm"), "install", "--silent", "--prefix", PEERS, f"ccusage@{VERSION}"], check=True)
    program = next(PEERS.glob(pattern))
    program.chmod(0o755)
    return program


def rows(quick):
    program = install()
    with stage() as bench:
        corpus.make(bench.sandbox.home, 200 if quick else 1000)
        os.sync()
        ours = partial(bench.spawn, *BRIDGE, "usage", "--scope", "all", "--json")
        theirs = partial(bench.spawn, program, "daily", "--offline", "--json")
        first, (reference,) = timed(ours), medians(theirs, rounds=1, each=1)
        yield faster("The first `usage`, which reads every transcript", first, reference, "ccusage")
        totals, their_totals = json.loads(ours())["totals"], json.loads(theirs())["totals"]
        yield figure("Requests", totals["requests"], unit="")
        apart = sum(abs(totals[name] - their_totals[other]) for name, other in THEIR_NAMES.items())
        yield figure("Tokens by which the four totals differ from ccusage's", apart, 0, unit="")

        def after_idling():
            indexer = psutil.Process(bench.human.status().details["indexer_pid"])
            indexer.kill()
            until(lambda: gone(indexer), "the indexer to end")
            return Took(timed(ours))

        again, by_session, cold, reference = medians(
            ours, partial(ours, "--by", "session"), after_idling, theirs, rounds=2, each=2
        )
        yield faster("`usage` by day, once indexed", again, reference, "ccusage", 20, 50)
        yield faster("`usage` by session", by_session, reference, "ccusage", 20, 50)
        yield faster("`usage` when the indexer has left and must start", cold, reference, "ccusage")
        yield figure("Size of `usage.db`", sum(map(os.path.getsize, bench.home.glob("usage.db*"))) / 1e6, unit="MB")
