"""Telling a frozen runner from a slow one.

A runner ends its own client, at a cancel or at the time limit. From then until it leaves, it reports every few seconds.
"""

from dataclasses import dataclass

from agent_bridge.model.jobs import Job
from agent_bridge.model.process import Process

SILENCE = 12.0


@dataclass(slots=True)
class _Watch:
    ends_at: float  # when it should begin to wind up, on the awake clock
    heard_at: float = 0


class Watchdog:
    def __init__(self) -> None:
        self._watches: dict[Process, _Watch] = {}

    def heard(self, runner: Process, awake: float) -> None:
        if watch := self._watches.get(runner):
            watch.heard_at = awake

    def deadlines(self, live: list[Job], awake: float, time_limit: float) -> dict[int, float]:
        """Return, for each job's session, the time by which its runner is frozen unless it reports.

        A new daemon counts the time limit anew, which errs on the runner's side.
        """
        watches, found = {}, {}
        for job in live:
            if job.runner_pid and job.state in ("running", "stopping"):
                watch = watches[job.runner] = self._watches.get(job.runner) or _Watch(awake + time_limit)
                if job.state == "stopping":
                    watch.ends_at = min(watch.ends_at, awake)
                found[job.session] = max(watch.ends_at, watch.heard_at) + SILENCE
        self._watches = watches
        return found
