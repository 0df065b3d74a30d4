"""Mail beside hcom, each through the interface that its agents use; start-up beside a bare Python; memory; idling.

Our sends are synced to disk before they are answered, as by default.
"""

import itertools
import selectors
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from agent_bridge.wire.home import launch_command
from bench.hcom import Hcom
from bench.stage import hook_payload, stage
from bench.table import amount, faster, figure, within
from bench.timing import Took, medians
from tests.rig.sandbox import BRIDGE

TEXT = "Please rebase on main, and run the tests again. " * 4 + "Thanks!"
SENDERS = 16
QUIET = 0.05  # long enough for the processor's caches to go cold
WINDOW = "11111111-1111-4111-8111-111111111111"
MIB = 1 << 20


def rows(quick):
    rounds = 2 if quick else 5
    with stage() as here:
        hcom = Hcom(here)
        hcom.join("alfa", "beta", "sink")
        yield _send(here, hcom, rounds)
        yield _wake(here, hcom, rounds, "Send until a blocked receiver has it", 0)
        yield _wake(here, hcom, rounds, f"The same after {amount(QUIET)} of quiet", QUIET)
        yield _hook(here, hcom, rounds)
        yield _throughput(here, hcom, rounds)
        yield from _starts(here, rounds)
    yield from _at_rest(3 if quick else 10)


def _send(here, hcom, rounds):
    with here.driver("sender") as sender, here.driver("reader"):
        steps = lambda: sender.call("send", to="reader", text=TEXT), lambda: hcom.send("alfa", "sink", TEXT)
        return faster("Send", *medians(*steps, rounds=rounds, each=100), "hcom", 8, 10)


def _until_blocked(*processes):
    asleep = 0
    while asleep < 3:
        time.sleep(0.0002)
        asleep = asleep + 1 if all(each.status() == psutil.STATUS_SLEEPING for each in processes) else 0


def trip(sender, receiver, name, text, daemon, quiet):
    """The time from a send until its receiver, blocked in `inbox` at that daemon, has the text."""
    receiver.start("inbox", wait=20)
    _until_blocked(psutil.Process(receiver.process.pid), daemon)
    time.sleep(quiet)
    began = time.perf_counter()
    sender.start("send", to=name, text=text)
    assert text in receiver.finish()
    took = Took(time.perf_counter() - began)
    sender.finish()
    return took


def _wake(here, hcom, rounds, measure, quiet):
    """Each text is numbered, so that earlier mail cannot pass for it."""
    texts, name = (f"{number}: {TEXT}" for number in itertools.count()), f"receiver-{quiet}"

    def ours():
        return trip(sender, receiver, name, next(texts), daemon, quiet)

    def theirs():
        text = next(texts)
        with hcom.listen("beta") as listener:
            _until_blocked(psutil.Process(listener.pid))
            time.sleep(quiet)
            began = time.perf_counter()
            with hcom.start("send", "@beta", "--name", "alfa", "--", text) as sending:
                assert text.encode() in listener.stdout.readline()
                took = Took(time.perf_counter() - began)
                sending.communicate()
        return took

    with here.driver("caller") as sender, here.driver(name) as receiver:
        daemon = here.daemon()
        times = medians(ours, theirs, rounds=rounds, each=10 if quiet else 40)
    return faster(measure, *times, "hcom", 5, 8)


def _hook(here, hcom, rounds):
    """What follows each tool call: for us the installed `PostToolBatch` hook, for hcom its `PostToolUse` command."""
    (transcript := here.sandbox.home / "transcript.jsonl").touch()
    env = {"CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": WINDOW, "HCOM_LAUNCHED": "1", "HCOM_PROCESS_ID": "p1"}
    place = {"transcript_path": str(transcript), "cwd": str(here.sandbox.project)}
    used = hook_payload("PostToolUse", WINDOW, **place, tool_name="Read", tool_input={}, tool_response={})
    hcom("start", "--as", "gama", env=env)
    hcom("sessionstart", env=env, input=hook_payload("SessionStart", WINDOW, **place, source="startup"))

    def ours():
        return window.call("hook", hook_event_name="PostToolBatch", session_id=WINDOW, agent_id="")

    def theirs():
        return hcom("post", env=env, input=used)

    with here.window(WINDOW) as window:
        times = medians(ours, theirs, rounds=rounds, each=100)
        # Both were live hooks: each speaks up once there is mail.
        here.human.send(WINDOW, TEXT)
        hcom.send("alfa", "gama", TEXT)
        assert "unread" in ours() and TEXT.encode() in theirs()
    return faster("A hook with nothing to deliver", *times, "`hcom post`", 5, 10)


def _throughput(here, hcom, rounds):
    names = [f"s{letter}xa" for letter in "abcdefghijklmnop"[:SENDERS]]
    hcom.join(*names)
    drivers = [here.driver(name) for name in names]

    def ours(each=100):
        left = dict.fromkeys(drivers, each)
        with selectors.DefaultSelector() as selector:
            began = time.perf_counter()
            for driver in drivers:
                selector.register(driver.process.stdout, selectors.EVENT_READ, driver)
                driver.start("send", to="reader", text=TEXT)
            while selector.get_map():
                for key, _ in selector.select():
                    key.data.finish()
                    left[key.data] -= 1
                    if left[key.data]:
                        key.data.start("send", to="reader", text=TEXT)
                    else:
                        selector.unregister(key.fileobj)
        return SENDERS * each / (time.perf_counter() - began)

    def theirs(each=20):
        with ThreadPoolExecutor(SENDERS) as pool:
            began = time.perf_counter()
            list(pool.map(lambda name: [hcom.send(name, "sink", TEXT) for _ in range(each)], names))
            return SENDERS * each / (time.perf_counter() - began)

    rates = map(statistics.median, zip(*[(ours(), theirs()) for _ in range(rounds)], strict=True))
    for driver in drivers:
        driver.close()
    return faster(f"Sends a second, {SENDERS} senders", *rates, "hcom", 10, 15, unit="/s")


def _starts(here, rounds):
    def bare():
        here.spawn(sys.executable, "-I", "-S", "-c", "pass")

    def tool_list():
        began = time.perf_counter()
        with here.driver("starter") as driver:
            assert driver.request("tools/list", {})["tools"]
            return Took(time.perf_counter() - began)

    def hook():
        payload = hook_payload("SessionStart", "a-window", source="startup", cwd=str(here.sandbox.project))
        assert b"watchPaths" in here.spawn(*launch_command("hook", "claude-code"), input=payload)

    def subcommand():
        here.spawn(*BRIDGE, "send", "--as", "script", "reader", TEXT)

    floor, *ours = medians(bare, tool_list, hook, subcommand, rounds=rounds, each=20)
    measures = {"Shim start to tool list": (2, 1.3), "A command hook": (2, 1.3), "A subcommand (`send`)": (10, 5)}
    for (measure, limits), took in zip(measures.items(), ours, strict=True):
        yield within(measure, took, floor, "`python -I -S -c pass`", *limits)


def _at_rest(seconds):
    """Four sessions that have talked."""
    with stage() as here:
        drivers = [here.driver(f"session-{number}") for number in range(4)]
        for number, driver in enumerate(drivers * 25):
            driver.call("send", to=f"session-{(number + 1) % 4}", text=TEXT)
        shims, daemon = [psutil.Process(driver.process.pid) for driver in drivers], here.daemon()
        time.sleep(11)  # past the timers that follow a start and a call
        yield figure("Memory (PSS) of a session", statistics.mean(map(_pss, shims)), 5, 3, unit="MiB")
        yield figure("Memory (PSS) of the daemon", _pss(daemon), 80, 60, unit="MiB")
        everything = here.sandbox.processes()
        if helpers := set(everything) - {daemon, *shims}:
            yield figure("Memory (PSS) of its helper processes", sum(map(_pss, helpers)), unit="MiB")
        before = _wakeups(everything)
        time.sleep(seconds)
        yield figure(f"Wake-ups of all our processes in {seconds} idle s", _wakeups(everything) - before, 0, unit="")


def _pss(process):
    memory = process.memory_full_info()
    return getattr(memory, "pss", memory.uss) / MIB


def _wakeups(processes):
    """Linux counts each thread apart."""
    threads = [thread.id for each in processes for thread in each.threads()] if psutil.LINUX else []
    return sum(each.num_ctx_switches().voluntary for each in list(map(psutil.Process, threads)) or processes)
