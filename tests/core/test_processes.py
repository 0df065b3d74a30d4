import os

import psutil

from agent_bridge.system import processes


def test_a_process_keeps_its_identity_when_the_clock_is_set(monkeypatch):
    before, start = processes.identity(os.getpid()), psutil.Process.create_time
    monkeypatch.setattr(psutil.Process, "create_time", lambda process: start(process) + 90)
    assert processes.alive(before)
