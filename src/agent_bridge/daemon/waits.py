"""The calls that are waiting, found by their session and by the tasks that they wait for."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from agent_bridge.daemon.connections.peers import Peer
from agent_bridge.kernel.context import Awaited


@dataclass(slots=True, eq=False)
class Wait:
    session: int
    on: Awaited
    by_model: bool
    peer: Peer
    news: asyncio.Event = field(default_factory=asyncio.Event)
    doubtful: bool = False  # its session has done something else since, so nobody may be listening
    over: bool = False

    def end(self) -> None:
        self.over = True
        self.news.set()


class Waits:
    def __init__(self) -> None:
        self._by_session: defaultdict[int, set[Wait]] = defaultdict(set)
        self._by_task: defaultdict[int, set[Wait]] = defaultdict(set)

    def of_session(self, session: int) -> list[Wait]:
        return list(self._by_session.get(session, ()))

    def for_task(self, task: int) -> list[Wait]:
        return list(self._by_task.get(task, ()))

    def all(self) -> list[Wait]:
        return [wait for waits in self._by_session.values() for wait in waits]

    @contextmanager
    def open(self, wait: Wait) -> Iterator[None]:
        places = [(self._by_session, wait.session), *((self._by_task, task) for task in wait.on.tasks)]
        for table, key in places:
            table[key].add(wait)
        try:
            yield
        finally:
            for table, key in places:
                table[key].discard(wait)
                if not table[key]:
                    del table[key]
