"""A connection to the control socket of the daemon that Codex's windows share."""

import asyncio
import itertools
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import psutil

from agent_bridge import processes
from agent_bridge.clients.adapter import Json, WakeFailed
from agent_bridge.model.sessions import Process
from agent_bridge.version import VERSION

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

TIMEOUT = 10


class Control:
    def __init__(self, connection: "ClientConnection", process: Process) -> None:
        self.process = process
        self.threads: set[str] = set()  # that a window has loaded
        self._connection = connection
        self._numbers = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Json]] = {}
        self._news: asyncio.Queue[Json | None] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def open(cls, folder: Path) -> "Control | None":
        """None unless a window has loaded a thread there: the first to connect gives its name to every thread."""
        path = (folder / "app-server-control" / "app-server-control.sock").resolve()
        if not path.exists():
            return None
        from websockets.asyncio.client import unix_connect
        from websockets.exceptions import WebSocketException

        sock = socket.socket(socket.AF_UNIX)
        with suppress(OSError, psutil.Error, WebSocketException, WakeFailed):
            sock.setblocking(False)
            sock.connect(str(path))
            pid = processes.peer_pid(sock)
            if any(Path(file.path).parent.name == "thread-writer-locks" for file in psutil.Process(pid).open_files()):
                connection = await unix_connect(sock=sock, compression=None, ping_interval=None, max_size=None)
                control = cls(connection, processes.identity(pid))
                await control.call("initialize", clientInfo={"name": "agent-bridge", "version": VERSION})
                await connection.send('{"method":"initialized"}')
                return control
        sock.close()
        return None

    async def call(self, method: str, **params: object) -> Json:
        from websockets.exceptions import ConnectionClosed

        number = next(self._numbers)
        self._replies[number] = asyncio.get_running_loop().create_future()
        try:
            await self._connection.send(
                msgspec.json.encode({"id": number, "method": method, "params": params}), text=True
            )
            reply = await asyncio.wait_for(self._replies[number], TIMEOUT)
        except ConnectionClosed as error:
            raise WakeFailed("Codex's daemon has gone") from error
        finally:
            del self._replies[number]
        if "error" in reply:
            raise WakeFailed(str(reply["error"].get("message")))
        return dict(reply["result"])

    async def _read(self) -> None:
        from websockets.exceptions import ConnectionClosed

        with suppress(ConnectionClosed):
            async for data in self._connection:
                message = msgspec.json.decode(data)
                if "method" in message:
                    self._news.put_nowait(message)
                elif (reply := self._replies.get(message.get("id"))) and not reply.done():
                    reply.set_result(message)
        self._news.put_nowait(None)

    async def listen(self, hear: Callable[[str, Json], Awaitable[None]]) -> None:
        """Pass on each notification, in order, until the connection ends."""
        try:
            while message := await self._news.get():
                await hear(message["method"], message.get("params") or {})
        finally:
            await self._connection.close()
