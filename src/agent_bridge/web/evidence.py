"""Whether an HTTP answer was read, which is the evidence that the mail in it was delivered.

HTTP has no receipt, but TCP says enough. A caller that has read its answer sends another request on that connection, or
closes it cleanly, or stays connected. One that leaves before the answer, or with part of it unread, resets it.
"""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from starlette.types import Scope
from uvicorn import Config
from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.server import ServerState

from agent_bridge.daemon.connections.peers import Peer
from agent_bridge.daemon.hub import Hub
from agent_bridge.store import deliveries

LINGER = 5.0  # how long we wait for a caller to close, once we have closed our half


class _ClosedBy:
    """A transport whose `close` is someone else's to carry out."""

    def __init__(self, transport: asyncio.Transport, close: Callable[[], None]) -> None:
        self._transport, self.close = transport, close

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)


class WatchedHttp(H11Protocol):
    """uvicorn's end of one connection, which also sees what becomes of an answer."""

    def __init__(self, config: Config, state: ServerState) -> None:
        super().__init__(config, state, {})
        self.app_state["http"] = self
        self._was_read: asyncio.Future[bool] | None = None
        self._lingering: asyncio.TimerHandle | None = None
        self._ended = False

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self._raw = transport
        super().connection_made(cast(asyncio.Transport, _ClosedBy(transport, self._close)))

    def watch_answer(self) -> "asyncio.Future[bool]":
        """Return whether the answer to the present request gets read. Cancel the result if that no longer matters."""
        self._decide(False)
        self._was_read = asyncio.get_running_loop().create_future()
        if self._ended:
            self._decide(False)
        return self._was_read

    def _decide(self, was_read: bool) -> None:
        if self._was_read and not self._was_read.done():
            self._was_read.set_result(was_read)

    def _written(self) -> bool:
        return bool(self.cycle and self.cycle.response_complete) and not self._raw.get_write_buffer_size()

    def _was_reset(self) -> bool:
        return bool(self._raw.get_extra_info("socket").getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))

    def data_received(self, data: bytes) -> None:
        if self._written():
            self._decide(True)
        if self._lingering:
            self._raw.close()
        else:
            super().data_received(data)

    def eof_received(self) -> None:
        self._decide(self._written() and not self._was_reset())

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended = True
        self._decide(False)
        if self._lingering:
            self._lingering.cancel()
        super().connection_lost(exc)

    def _close(self) -> None:
        """While an answer's fate is open, close only our half, so that we still hear how the caller closes."""
        if not self._was_read or self._was_read.done() or self._raw.is_closing() or not self.cycle.response_complete:
            self._raw.close()
        elif not self._lingering:
            self._lingering = asyncio.get_running_loop().call_later(LINGER, self._stop_lingering)
            with suppress(OSError):
                self._raw.write_eof()

    def _stop_lingering(self) -> None:
        self._decide(self._written())
        self._raw.close()


class Answer:
    """Put this around a call whose answer may carry mail. The mail is delivered, or queued again, by the evidence."""

    def __init__(self, hub: Hub, scope: Scope, peer: Peer, ticket: int) -> None:
        self._hub, self._peer, self._ticket = hub, peer, ticket
        self._was_read = cast(WatchedHttp, scope["state"]["http"]).watch_answer()
        self.confirm = False  # reading it delivers its mail. The end of a model's wait needs the model's next call too

    def __enter__(self) -> "Answer":
        self._peer.open.add(self._ticket)
        return self

    def __exit__(self, *_: object) -> None:
        if self._peer.id in deliveries.carriers(self._hub.store.tx):
            self._hub.spawn(self._settle())
        else:
            self._was_read.cancel()
            self._peer.open.discard(self._ticket)

    async def _settle(self) -> None:
        was_read, carrier = await self._was_read, self._peer.id
        self._peer.open.discard(self._ticket)
        if not was_read:
            await self._hub.run(lambda ctx: self._hub.release(ctx, carrier, self._ticket))
        elif self.confirm:
            await self._hub.run(lambda ctx: deliveries.confirm(ctx.tx, carrier, self._ticket))
