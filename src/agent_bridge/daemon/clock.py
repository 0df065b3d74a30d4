"""Two clocks: the wall clock for showing times, and time awake for deadlines."""

import sys
import time


def _uptime() -> float:
    """Seconds since boot, less those asleep."""
    if sys.platform == "win32":
        import ctypes

        ticks = ctypes.c_ulonglong()
        ctypes.windll.kernel32.QueryUnbiasedInterruptTime(ctypes.byref(ticks))
        return ticks.value / 1e7
    return time.monotonic()


class Clock:
    offset = 0.0

    def now(self) -> float:
        return time.time()

    def awake(self) -> float:
        return self.offset + _uptime()

    def resume(self, offset: float, last_seen: float) -> None:
        """Carry on from an earlier daemon. Uptime starts again at a reboot; time awake must not."""
        self.offset = max(offset, last_seen - _uptime())
