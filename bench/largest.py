"""Every operation at its stated limit, while another session sends. The calls are in `largest_calls.py`."""

import multiprocessing
import time
from contextlib import chdir, contextmanager
from functools import partial

from agent_bridge import Bridge
from bench.largest_calls import SCENES, uncovered
from bench.stage import stage
from bench.table import amount, figure

SLOWEST_SEND, AIM, MOST_MEMORY = 0.1, 0.02, 250


def _loop_seconds(pid):
    """Return the CPU time of the daemon's event loop. Unlike a send's time, it hardly grows on a busy machine."""
    with open(f"/proc/{pid}/task/{pid}/schedstat", encoding="ascii") as figures:
        return int(figures.read().split()[0]) / 1e9


def _peak_mib(pid):
    with open(f"/proc/{pid}/status", encoding="ascii") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def _keep_sending(home, pid, worst, done):
    """This runs in a process of its own, so that the benchmark's own work does not delay it."""
    with Bridge("bystander", home=home) as bridge:
        while not done.is_set():
            spent, began = _loop_seconds(pid), time.perf_counter()
            bridge.send("sink", "hello", priority="fyi")
            worst[:] = max(worst[0], time.perf_counter() - began), max(worst[1], _loop_seconds(pid) - spent)
            time.sleep(0.005)


@contextmanager
def bystander(made):
    """Keep sending meanwhile. Yields a function that makes a call and gives the row of the slowest send during it."""
    worst, done = multiprocessing.Array("d", 2), multiprocessing.Event()
    made.join("sink")
    sender = multiprocessing.Process(target=_keep_sending, args=(made.home, made.daemon().pid, worst, done))

    def during(title, call):
        time.sleep(0.3)
        worst[:] = 0, 0
        call()
        time.sleep(0.1)
        assert sender.is_alive(), "the bystander has failed"
        row = figure(f"Slowest send during {title}", worst[0], SLOWEST_SEND, AIM)
        row.reference = f"{amount(worst[1])} (the daemon's CPU)"
        return row

    sender.start()
    try:
        yield during
    finally:
        done.set()
        sender.join()


def rows(quick):
    assert not uncovered(), f"Give these a scene in largest_calls.py, or name them there as small: {uncovered()}"
    for name, scene in SCENES.items():
        # A script's project is the folder that it runs in, and `land` and `prune` must not meet our own.
        with stage(partial(scene.prepare, quick=quick)) as made, chdir(made.sandbox.project), bystander(made) as during:
            for title, call in scene.run(made, quick):
                yield during(title, call)
            peak = _peak_mib(made.daemon().pid)
            yield figure(f"Daemon's peak memory (RSS) in the scene `{name}`", peak, MOST_MEMORY, unit="MiB")
