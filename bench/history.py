"""Searching and reading transcripts through MCP, beside agentsview, ripgrep and hcom. Each call sees the latest bytes.

The corpus has 1 GB, or 200 MB with `--quick`. `python -m bench.history MEGABYTES [FILES]` compares a search of that
corpus with one of 1 GB.
"""

import itertools
import os
import re
import statistics
import subprocess
import sys
from functools import partial
from pathlib import Path

import psutil

from agent_bridge.ops import surveys
from agent_bridge.system.databases import remove_database
from bench import corpus, table
from bench.agentsview import Agentsview
from bench.hcom import Hcom
from bench.stage import hook_payload, scratch_environment, stage
from bench.table import faster, figure, within
from bench.timing import medians, timed
from tests.rig.sandbox import need, until
from tests.team import gone

PASS = "one `rg -F` pass"


def rows(quick):
    with stage() as bench:
        made = corpus.make(bench.sandbox.home, 200 if quick else 1000)
        os.sync()
        yield figure(f"Corpus of {made.sessions:,} sessions", made.size / corpus.MB, unit="MB")
        yield figure("Of that, conversation", made.conversation / corpus.MB, unit="MB")
        agent = bench.driver("reader")
        with Agentsview(bench) as peer:
            yield from first_index(bench, peer, made)
            yield from beside_agentsview(agent, peer, made)
        yield from beside_ripgrep(agent, made)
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


def build_index(bench):
    return bench.human.call(surveys.index, {})


def first_index(bench, peer, made):
    ours = timed(partial(build_index, bench))
    yield faster("First index, complete", ours, timed(peer.sync), "agentsview", 5, 10)
    size = build_index(bench).index_bytes
    yield within("Size of the index", size / corpus.MB, made.size / corpus.MB, "the corpus", 0.33, unit="MB")
    bench.settle(300)


def exact_hits(text):
    return text.count(", cursor ") - text.count(", partial, cursor ")


def beside_agentsview(agent, peer, made):
    for name, word, hits in ("rare", corpus.RARE, corpus.PLANTED), ("common", made.common, 20):
        ours, theirs = partial(agent.call, "search", query=word, scope="all"), partial(peer.search_sessions, word)
        assert exact_hits(ours()) == hits == len(theirs())
        yield faster(f"Search for a {name} word", *medians(ours, theirs, rounds=3), "agentsview", 3, 10)
    ours = partial(agent.call, "search", query=corpus.IN_OUTPUT, scope="all", tools=True)
    theirs = partial(peer.search_content, corpus.IN_OUTPUT)
    assert exact_hits(ours()) == corpus.PLANTED
    yield faster("A string in tool output", *medians(ours, theirs, rounds=2, each=2), "agentsview", 4, 10)


def beside_ripgrep(agent, made):
    def ripgrep(*words):
        return partial(subprocess.run, [need("rg"), *words, *made.folders], stdout=subprocess.DEVNULL)

    one_pass, search = ripgrep("-F", corpus.ABSENT), partial(agent.call, "search", scope="all")
    prose = corpus.Prose(1)
    questions = itertools.cycle([prose.sentence(10) for _ in range(33)])
    yield faster(
        "A question of ten words", *medians(lambda: search(query=next(questions)), one_pass, rounds=3), PASS, 1, 3
    )
    for name, query, hits in ("an absent word", corpus.ABSENT, 0), ("part of a word", corpus.SUBSTRING, corpus.PLANTED):
        assert exact_hits(search(query=query)) == hits
        yield faster(f"Search for {name}", *medians(partial(search, query=query), one_pass, rounds=3), PASS, 5, 20)
    for pattern, at_least, aim in (
        (r"reconcile\w+Quorum", None, None),
        (r"\d{4}-\d\d", 0.5, 1),
        (r"[a-z]{3}\d{15}", 0.5, 1),
    ):
        timings = medians(partial(search, query=pattern, regex=True), ripgrep(pattern), rounds=1, each=3)
        yield faster(f"Regex `{pattern}`", *timings, "`rg` with it", at_least, aim)


def growth(megabytes, files):
    """Before each search a transcript grows, as the asker's own does, and the search has to see that."""

    def fresh_search(bench, made):
        agent, steps = bench.driver("reader"), itertools.count()
        writer = corpus.ClaudeCode(corpus.Prose(3), bench.sandbox.home, bench.sandbox.home, "growing", corpus.START)

        def step():
            word = f"marker{next(steps)}end"
            with made.small.open("ab") as file:
                file.write(corpus.encode(writer.prompt(corpus.START, word)[0]) + b"\n")
            took = timed(partial(agent.call, "search", query=corpus.RARE, scope="all"))
            assert exact_hits(agent.call("search", query=word, scope="all")) == 1
            return took

        return step

    with stage() as usual, stage() as large:
        steps = []
        for bench, options in (large, (megabytes, 1, files)), (usual, (1000,)):
            made = corpus.make(bench.sandbox.home, *options)
            build_index(bench)
            steps.append(fresh_search(bench, made))
        corpus_name = f"{megabytes:,} MB" + (f" in {files:,} files" if files else "")
        yield within(f"A rare word in {corpus_name}", *medians(*steps), "1 GB", 2, 1.2)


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
    with scratch_environment():
        table.show("history", growth(int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0))
