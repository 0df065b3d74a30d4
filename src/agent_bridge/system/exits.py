"""Hearing that a process has ended, without polling where the system allows, or that it has stalled."""

import asyncio
import os
import select
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

import psutil

from agent_bridge.model.process import Process
from agent_bridge.system.processes import alive


def on_exit(process: Process, ended: Callable[[], object]) -> None:
    """Call back, in the running loop, when the process has ended."""
    loop = asyncio.get_running_loop()
    pid = process[0]
    handle: int
    try:
        if sys.platform == "linux":
            handle = os.pidfd_open(pid)
        elif sys.platform == "darwin":
            queue = select.kqueue()
            queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
            handle = os.dup(queue.fileno())
        else:
            raise OSError
    except (OSError, AttributeError):  # it has gone, or the system has no handle to wait on
        threading.Thread(target=_wait, args=(process, lambda: loop.call_soon_threadsafe(ended)), daemon=True).start()
        return

    def fire() -> None:
        loop.remove_reader(handle)
        os.close(handle)
        ended()

    if alive(process):
        loop.add_reader(handle, fire)
    else:
        loop.call_soon(fire)


def _wait(process: Process, ended: Callable[[], object]) -> None:
    while alive(process):
        with suppress(psutil.Error):
            psutil.Process(process[0]).wait(2)
    with suppress(RuntimeError):  # the loop has closed
        ended()


async def until_stalled(pid: int, seconds: int) -> None:
    """Return once the process has ended, or has neither computed nor waited for the disk for so long."""
    last, still = None, 0
    with suppress(psutil.Error):
        while still < seconds:
            await asyncio.sleep(1)
            process = psutil.Process(pid)
            spent = process.cpu_times()
            working = spent != last or process.status() in (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
            last, still = spent, 0 if working else still + 1
