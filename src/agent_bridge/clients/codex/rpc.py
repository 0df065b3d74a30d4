"""The client's side of the JSON-RPC that a Codex app-server speaks, over any transport."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any

from agent_bridge.version import VERSION

Json = dict[str, Any]


class Rpc:
    def __init__(self, write: Callable[[Json], object], failure: type[Exception]) -> None:
        """`write` sends one message. A request that gets an error raises `failure` with the server's words."""
        self._write, self._failure = write, failure
        self._numbers = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Json]] = {}

    def call(self, method: str, **params: object) -> "asyncio.Future[Json]":
        """Send a request at once, so that requests keep their order whenever their replies are awaited."""
        number = next(self._numbers)
        reply = self._replies[number] = asyncio.get_running_loop().create_future()
        reply.add_done_callback(lambda _: self._replies.pop(number))
        self._write({"id": number, "method": method, "params": params})
        return reply

    async def initialize(self, **params: object) -> Json:
        reply = await self.call("initialize", clientInfo={"name": "agent-bridge", "version": VERSION}, **params)
        self._write({"method": "initialized"})
        return reply

    def take(self, message: Json) -> bool:
        """Hand a reply to its caller. Returns False for the server's own requests and notifications."""
        if "method" in message:
            return False
        if (reply := self._replies.get(message.get("id", 0))) and not reply.done():
            if "error" in message:
                reply.set_exception(self._failure(str(message["error"].get("message"))))
            else:
                reply.set_result(message.get("result") or {})
        return True

    def fail_all(self, reason: str) -> None:
        """End the requests that are open, because the connection has."""
        for reply in self._replies.values():
            if not reply.done():
                reply.set_exception(self._failure(reason))
