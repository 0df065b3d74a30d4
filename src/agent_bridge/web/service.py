"""The HTTP listener. It only binds at the start: the server and the pages load when somebody first connects."""

import asyncio
import logging
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

from agent_bridge.kernel.context import Runtime, Service
from agent_bridge.system import owners
from agent_bridge.wire import sign_ins

if TYPE_CHECKING:
    from uvicorn.server import ServerState

    from agent_bridge.daemon.hub import Hub

log = logging.getLogger(__name__)

LOOPBACK = "127.0.0.1"
NOT_YOURS = b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\n\r\nThis agent-bridge belongs to another user.\n"


def _is_upgrade() -> bool:
    """Say whether this daemon takes over from another release, or is put back after one that failed."""
    return any(word == "--succeed" or word.startswith("--broken=") for word in sys.argv)


class Web(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self.port = 0
        self._accepting: asyncio.Task[None] | None = None
        self._admitting: set[asyncio.Task[None]] = set()
        self._state: ServerState | None = None

    async def start(self) -> None:
        sign_ins.begin(self.hub.home, upgrading=_is_upgrade())
        # The port of last time comes before any other free one, so that an open tab finds the next daemon.
        note, last = self.hub.home / "port", 0
        with suppress(OSError, ValueError):
            last = int(note.read_text("ascii"))
        for port in [*filter(None, [self.hub.config.port, last]), 0]:
            with suppress(OSError, OverflowError):
                sock = socket.create_server((LOOPBACK, port))
                break
        else:
            log.error("no port on %s can be opened, so there is no board", LOOPBACK)
            return
        self.port = sock.getsockname()[1]
        if self.port not in (last, self.hub.config.port):
            with suppress(OSError):
                note.write_text(str(self.port), "ascii")
        sock.setblocking(False)
        self._accepting = asyncio.create_task(self._accept(sock))

    async def _accept(self, listening: socket.socket) -> None:
        with listening:
            while True:
                try:
                    connection, _ = await asyncio.get_running_loop().sock_accept(listening)
                except OSError as error:  # such as too many open files
                    log.warning("the board could not accept a connection: %s", error)
                    await asyncio.sleep(1)
                    continue
                self._admitting.add(admitting := asyncio.create_task(self._admit(connection)))
                admitting.add_done_callback(self._admitting.discard)

    async def _admit(self, connection: socket.socket) -> None:
        with suppress(OSError):
            if sys.platform == "linux":
                ours = owners.is_ours(connection)
            else:
                ours = await asyncio.to_thread(owners.is_ours, connection)
            if ours:
                await asyncio.get_running_loop().connect_accepted_socket(self._protocol, connection)
                return
            connection.send(NOT_YOURS)
        connection.close()

    @cached_property
    def _protocol(self) -> Callable[[], asyncio.Protocol]:
        """uvicorn's HTTP without its `Server`, whose loop wakes ten times a second."""
        from uvicorn import Config
        from uvicorn.server import ServerState

        from agent_bridge.web.app import application
        from agent_bridge.web.evidence import WatchedHttp

        app = application(cast("Hub", self.hub))
        # No access log: the address that signs a browser in holds a secret.
        config = Config(app, http="h11", ws="none", log_config=None, access_log=False, proxy_headers=False)
        self._state = ServerState()
        return partial(WatchedHttp, config, self._state)

    async def close(self) -> None:
        if self._accepting:
            for task in (opening := [self._accepting, *self._admitting]):
                task.cancel()
            await asyncio.wait(opening)
        if state := self._state:
            if state.tasks:  # answers that are on their way; what is left after that is a stream or a wait
                await asyncio.wait(state.tasks, timeout=0.1)
            for connection in list(state.connections):
                connection.transport.close()
            if state.tasks:
                await asyncio.wait(state.tasks, timeout=1)

    def status(self) -> dict[str, Any]:
        return {"url": f"http://{LOOPBACK}:{self.port}"} if self.port else {}

    def busy(self) -> bool:
        """An open tab keeps a connection."""
        return bool(self._state and self._state.connections)
