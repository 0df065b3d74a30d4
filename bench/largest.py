"""Each operation that takes or gives much, at its stated limit, while another session sends."""

import itertools
import multiprocessing
import time

from agent_bridge import Bridge
from agent_bridge.kernel.declare import MAX_LIST
from agent_bridge.model.text import MAX_TEXT
from agent_bridge.wire.home import launch_command
from bench.stage import stage
from bench.table import figure

SLOWEST_SEND, AIM, MOST_MEMORY = 0.1, 0.02, 250


def _keep_sending(home, slowest, done):
    """This runs in a process of its own, so that the benchmark's own work does not delay it."""
    with Bridge("bystander", home=home) as bridge:
        while not done.is_set():
            began = time.perf_counter()
            bridge.send("sink", "hello", priority="fyi")
            slowest.value = max(slowest.value, time.perf_counter() - began)
            time.sleep(0.005)


def _peak_mib(daemon):
    with open(f"/proc/{daemon.pid}/status", encoding="ascii") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def _steps(made, quick):
    ana, bo = made.join("ana", "bo")
    lines, counter = "x\n" * (MAX_TEXT // 2), itertools.count()
    crowd = [f"s{number}" for number in range(MAX_LIST)]
    made.join(*crowd)

    def prose():
        return (f"{next(counter)} " + "the quick brown fox jumps over the lazy dog\n" * (MAX_TEXT // 40))[:MAX_TEXT]

    def command(*words):
        return lambda: made.spawn(*launch_command(*words))

    ana.search("fox")
    message = ana.send("bo", lines).id
    with made.driver("model") as model:
        yield "`send`, 16 MiB", lambda: ana.send("bo", prose())
        yield "`send` through MCP, 16 MiB", lambda: model.call("send", to="bo", text=prose())
    yield "`inbox`, `read`, `log` and `brief` of those", lambda: (bo.inbox(), bo.read(message), bo.log(), bo.brief())
    yield "`show`, 16 MiB of short lines, as a command", command("show", message)
    yield "The same with `--json`", command("show", message, "--json")
    yield "`save`, two versions of 16 MiB", lambda: [ana.save("log", prose(), context="c") for _ in range(2)]
    yield "`delegate`, 16 MiB", lambda: ana.delegate("bo", prose())
    yield "`report`, 16 MiB, and `tasks`", lambda: (bo.report("t1", "done", note=prose()), ana.tasks(["t1"]))
    yield "`group` of 200, `send` to it, and `who`", lambda: _crowd(ana, crowd)
    yield "`search` while all that is indexed", lambda: ana.search("fox", scope="all")
    for _ in range(0 if quick else 18):
        ana.send("bo", prose())
    size = "100 MB" if quick else "400 MB"
    yield f"`export`, {size}", lambda: ana.export(str(made.sandbox.root / "export"))
    yield f"`backup`, {size}", lambda: ana.backup(str(made.sandbox.root / "backup.db"))


def _crowd(ana, names):
    ana.group("crowd", add=names)
    ana.send("#crowd", "hello")
    ana.who(past=True)


def rows(quick):
    slowest, done = multiprocessing.Value("d"), multiprocessing.Event()
    with stage() as made:
        made.join("sink")
        sender = multiprocessing.Process(target=_keep_sending, args=(made.home, slowest, done))
        sender.start()
        try:
            for title, step in _steps(made, quick):
                time.sleep(0.3)
                slowest.value = 0
                step()
                time.sleep(0.1)
                yield figure(f"Slowest send during {title[0].lower()}{title[1:]}", slowest.value, SLOWEST_SEND, AIM)
            yield figure("Daemon's peak memory (RSS)", _peak_mib(made.daemon()), MOST_MEMORY, unit="MiB")
        finally:
            done.set()
            sender.join()
