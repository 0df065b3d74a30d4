"""When an open tab is shown news.

A tab asks for its page and names the version that it has. The answer waits until the store has changed, and is always
the present state, so a tab that was away has nothing to replay. Nothing runs while no tab is asking.
"""

import asyncio
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from agent_bridge.kernel.context import Runtime

SHORTEST_REST, HURRIED_REST, LONGEST_REST = 0.1, 1.5, 3.0
SHARE = 0.03  # of the daemon's time that keeping tabs current may take


class Pulse:
    def __init__(self, hub: Runtime) -> None:
        self._store = hub.store  # only to hear of commits
        self._life = secrets.token_hex(4)
        self._changed = asyncio.Event()
        self._rested = self._cost = 0.0
        self._least = SHORTEST_REST
        hub.store.on_commit.append(self._changed.set)

    @property
    def version(self) -> str:
        return f"{self._life}.{self._store.tx.changes}"

    async def settled(self) -> str:
        """Wait until all that has been written is on disk, so that no page shows what may yet be rolled back."""
        await self._store.committed()
        return self.version

    async def news(self, seen: str, patience: float) -> None:
        """Return when there is something newer than `seen`, or after `patience` seconds."""
        if seen == self.version:
            self._changed.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), patience)
        # One event shows at once. A stream of them is too fast to read anyway, and is shown in ever larger steps.
        left = self._rested - time.monotonic()
        self._least = min(2 * self._least, HURRIED_REST) if left > 0 and seen != self.version else SHORTEST_REST
        await asyncio.sleep(left)

    @contextmanager
    def drawing(self) -> Iterator[None]:
        """The dearer a page is, the longer the rest before the next update."""
        began = time.thread_time()
        yield
        before, self._cost = self._cost, time.thread_time() - began
        rest = min(before, self._cost) / SHARE  # a page's first drawing compiles it, and says nothing of the next
        self._rested = time.monotonic() + min(max(rest, self._least), LONGEST_REST)
