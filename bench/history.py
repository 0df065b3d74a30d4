"""Searching and reading transcripts through MCP, beside ripgrep and hcom. Each call checks for new bytes.

The corpus has 1 GB, or 200 MB with `--quick`. For another size: `python -m bench.history MEGABYTES`.
"""

import os
import re
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import psutil

from agent_bridge.ops import surveys
from agent_bridge.system.databases import remove_database
from bench import corpus, table
from bench.hcom import Hcom
from bench.stage import hook_payload, stage
from bench.table import faster, figure, within
from bench.timing import medians, timed
from tests.rig.sandbox import need, until
from tests.team import gone

PASS = "one `rg -F` pass"


def rows(quick, megabytes=1000):
    with stage() as bench:
        made = corpus.make(bench.sandbox.home, 200 if quick else megabytes)
        os.sync()
        yield figure(f"Corpus of {made.sessions:,} sessions", made.size / corpus.MB, unit="MB")
        yield figure("Of that, conversation", made.conversation / corpus.MB, unit="MB")
        agent = bench.driver("reader")
        ripgrep = partial(subprocess.run, [need("rg"), "-F", corpus.ABSENT, *made.folders], stdout=subprocess.DEVNULL)
        yield from first_index(bench, agent, ripgrep, made)
        yield from searches(agent, ripgrep, made)
        yield from tails(bench, agent, made)
        yield figure("Indexer's peak memory", peak_memory(bench), 300, 150, "MiB")
        corpus.write_long_line(bench.sandbox.home)
        assert "> afterwards" in agent.call("search", query="afterwards", scope="all")
        yield figure("The same, after a line of 200 MB", peak_memory(bench), 300, 150, "MiB")
        yield from afresh(bench, agent, made)


def indexer(bench):
    return psutil.Process(until(lambda: bench.human.status().details["indexer_pid"], "the indexer"))


def peak_memory(bench):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{indexer(bench).pid}/status").read_text())[1]) / 1024


def first_index(bench, agent, ripgrep, made):
    (one_pass,) = medians(ripgrep, rounds=1)
    began = time.perf_counter()
    # A common word, whose page fills from the word index alone.
    while "% built" in agent.call("search", query=made.common, scope="all"):
        pass
    yield within("First index, until words are searchable", time.perf_counter() - began, one_pass, PASS, 250, 100)
    absent = timed(partial(agent.call, "search", query=corpus.ABSENT, scope="all"))
    yield within("An absent word, before substrings are indexed", absent, one_pass, PASS)
    while not (state := bench.human.call(surveys.index, {})).substrings_ready:
        time.sleep(0.5)
    yield within("Until substrings are indexed too", time.perf_counter() - began, one_pass, PASS)
    yield figure("Size of the index", state.index_bytes / corpus.MB, unit="MB")


def searches(agent, ripgrep, made):
    queries = [
        ("a rare word", corpus.RARE, corpus.PLANTED),
        ("a common word", made.common, 20),
        ("an absent word", corpus.ABSENT, 0),
        ("a substring", corpus.SUBSTRING, corpus.PLANTED),
    ]
    for name, query, hits in queries:
        search = partial(agent.call, "search", query=query, scope="all")
        assert search().count(", cursor from:") == hits, search()
        yield faster(f"Search for {name}", *medians(search, ripgrep, rounds=3), PASS, 5, 20)
    for name, pattern in ("with", r"reconcile\w+Quorum"), ("without", r"\d{4}-\d\d"):
        search = partial(agent.call, "search", query=pattern, regex=True, scope="all")
        yield faster(f"Regex {name} a literal", *medians(search, ripgrep, rounds=1, each=3), PASS)


def tails(bench, agent, made):
    hcom, session = Hcom(bench), made.large.stem
    env = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": session, "HCOM_LAUNCHED": "1", "HCOM_PROCESS_ID": "p1"}
    hcom("start", "--as", "gama", env=env)
    facts = {"transcript_path": str(made.large), "cwd": str(bench.sandbox.project), "source": "startup"}
    hcom("sessionstart", input=hook_payload("SessionStart", session, **facts), env=env)
    theirs = partial(hcom, "transcript", "gama", "--last", "10", "--json")
    large, small = (partial(agent.call, "read", ref=path.stem, last=10) for path in (made.large, made.small))
    assert len(re.findall("^(user|assistant) ", large(), re.MULTILINE)) == 10
    last_prompt = large().rpartition("\nuser (")[2].splitlines()[1][2:40]
    assert last_prompt.encode() in theirs()
    measure = "Last 10 of a transcript of 100 MB"
    yield faster(measure, *medians(large, theirs, rounds=3, each=3), "hcom", 20, 100)
    yield within(measure, *medians(large, small), "of 1 MB", 2)


def afresh(bench, agent, made):
    """With no index: a first read, and sends while it is built. Holding the indexer still gives the usual send."""
    (child := indexer(bench)).kill()
    until(lambda: gone(child), "the indexer to end")
    remove_database(bench.home / "search.db")
    cold = timed(partial(agent.call, "read", ref=made.large.stem, last=10))
    yield figure("Last 10 of that transcript, with no index and no indexer yet", cold)
    bench.human.call(surveys.index, {"wait": 0})
    child, _ = indexer(bench), bench.join("receiver")
    send = partial(agent.call, "send", to="receiver", text="x" * 200)
    busy, usual = [], []
    for _ in range(10):
        busy += [timed(send) for _ in range(50)]
        child.suspend()
        usual += [timed(send) for _ in range(50)]
        child.resume()
    assert not bench.human.call(surveys.index, {"wait": 0}).substrings_ready, "the indexer had finished"
    yield within("`send` while indexing", statistics.median(busy), statistics.median(usual), "usual", 2, 1.2)


if __name__ == "__main__":
    print(table.HEAD)
    for row in rows(False, int(sys.argv[1])):
        print(row.render(), flush=True)
