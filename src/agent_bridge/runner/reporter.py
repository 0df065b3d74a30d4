"""The runner's connection to the daemon, which goes on through crashes, handovers and a `stop`."""

import asyncio
import threading
import time
from collections.abc import Callable

import msgspec

from agent_bridge.model.jobs import Orders, Report
from agent_bridge.wire import dial, frames
from agent_bridge.wire.channel import Channel

RETRY = 1.0


class Reporter:
    def __init__(self, channel: Channel, poked: Callable[[], None]) -> None:
        self._channel, self._poked = channel, poked
        self._loop = asyncio.get_running_loop()
        self._replies: asyncio.Queue[bytes] = asyncio.Queue()
        self.resting = False  # the daemon was told to stop, so only a report that matters starts another
        threading.Thread(target=self._receive, daemon=True).start()

    async def exchange(self, report: Report) -> Orders:
        while True:
            self._channel.submit(msgspec.json.encode(report))
            if reply := await self._replies.get():
                return msgspec.json.decode(reply, type=Orders)
            await asyncio.sleep(RETRY)  # the store could not take it, so it changed nothing

    def _receive(self) -> None:
        channel = self._channel
        while True:
            try:
                kind, _, payload = channel.receive()
                self.resting = kind == frames.STOPPED
                while self.resting and not channel.held and not channel.connect(start=False):
                    time.sleep(RETRY)
            except dial.NoDaemon:
                time.sleep(10 * RETRY)
                continue
            if kind == frames.REPLY:
                self._loop.call_soon_threadsafe(self._replies.put_nowait, payload)
            elif kind == frames.NOTE:
                self._loop.call_soon_threadsafe(self._poked)
