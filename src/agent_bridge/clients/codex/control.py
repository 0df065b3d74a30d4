"""A connection to the control socket of the daemon that Codex's windows share."""

import asyncio
import socket
import sys
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

import msgspec
import psutil

from agent_bridge.clients.adapter import Json, WakeFailed
from agent_bridge.clients.codex.rpc import Rpc
from agent_bridge.model.process import NO_PROCESS, Process
from agent_bridge.system import processes
from agent_bridge.wire.liveness import peer_pid

if TYPE_CHECKING:
    from websockets.asyncio.client import ClientConnection

TIMEOUT = 10
GONE = "Codex's daemon has gone"


class Control:
    def __init__(self, connection: "ClientConnection", process: Process) -> None:
        self.process = process
        self._connection = connection
        self._rpc = Rpc(self._write, WakeFailed)
        self._sending: set[asyncio.Task[None]] = set()
        self._news: asyncio.Queue[Json | None] = asyncio.Queue()
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def open(cls, folder: Path, in_use: Collection[Process]) -> "Control | None":
        """None until a window uses the daemon there, since the first to connect gives its name to every thread.

        `in_use` are the processes that have started our server for a thread. Most threads start it only at need.
        """
        if sys.platform == "win32":  # Python has no Unix sockets there, so its threads are woken by `codex queue`
            return None
        path = (folder / "app-server-control" / "app-server-control.sock").resolve()
        if not path.exists():
            return None
        from websockets.asyncio.client import unix_connect
        from websockets.exceptions import WebSocketException

        sock = socket.socket(socket.AF_UNIX)
        with suppress(OSError, psutil.Error, WebSocketException, WakeFailed):
            sock.setblocking(False)
            sock.connect(str(path))
            process = processes.identity(peer_pid(sock))
            if process in in_use or _has_thread(process[0]):
                connection = await unix_connect(sock=sock, compression=None, ping_interval=None, max_size=None)
                control = cls(connection, process)
                await asyncio.wait_for(control._rpc.initialize(), TIMEOUT)
                return control
        sock.close()
        return None

    async def call(self, method: str, **params: object) -> Json:
        return await asyncio.wait_for(self._rpc.call(method, **params), TIMEOUT)

    def _write(self, message: Json) -> None:
        self._sending.add(task := asyncio.create_task(self._send(message)))
        task.add_done_callback(self._sending.discard)

    async def _send(self, message: Json) -> None:
        from websockets.exceptions import ConnectionClosed

        try:
            await self._connection.send(msgspec.json.encode(message), text=True)
        except ConnectionClosed:
            self._rpc.fail_all(GONE)

    async def window_of(self, thread: str) -> Process | None:
        """The window that loaded a thread, known by the port on which it serves that thread its own tools.

        NO_PROCESS if it has closed, and None if there is no telling, as with a thread of the desktop app.
        """
        with suppress(WakeFailed, TimeoutError):
            found = await self.call(
                "mcpServerStatus/list", threadId=thread, serverName="codex_tui", detail="toolsAndAuthOnly"
            )
            for server in found["data"]:
                if server["name"] == "codex_tui" and (port := urlsplit(server.get("httpOrigin") or "").port):
                    return await asyncio.to_thread(_listener_on, port)
        return None

    async def error_of(self, thread: str) -> str:
        """Why the thread's last turn failed. The status changes a moment before the turn is recorded."""
        with suppress(WakeFailed, TimeoutError, LookupError):
            for pause in (0, 0.02, 0.1, 0.4, 1.5):
                await asyncio.sleep(pause)
                turns = (await self.call("thread/turns/list", threadId=thread, limit=1))["data"]
                if turns and turns[0].get("error"):
                    return str(turns[0]["error"]["message"])
        return ""

    async def _read(self) -> None:
        from websockets.exceptions import ConnectionClosed

        with suppress(ConnectionClosed):
            async for data in self._connection:
                if not self._rpc.take(message := msgspec.json.decode(data)):
                    self._news.put_nowait(message)
        self._rpc.fail_all(GONE)
        self._news.put_nowait(None)

    def announce(self, method: str, **params: object) -> None:
        """Put news of our own in line with the daemon's."""
        self._news.put_nowait({"method": method, "params": params})

    async def listen(self, hear: Callable[[str, Json], Awaitable[None]]) -> None:
        """Pass on each notification, in order, until the connection ends."""
        try:
            while message := await self._news.get():
                await hear(message["method"], message.get("params") or {})
        finally:
            await self._connection.close()


def _has_thread(pid: int) -> bool:
    return any(Path(file.path).parent.name == "thread-writer-locks" for file in psutil.Process(pid).open_files())


def _listener_on(port: int) -> Process | None:
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            sockets = process.net_connections("tcp") if processes.program(process) == "codex" else []
            if any(each.status == psutil.CONN_LISTEN and each.laddr[1:] == (port,) for each in sockets):
                return processes.identity(process.pid)
    with socket.socket() as probe:  # a window that we cannot see, or know by name, still holds its port
        probe.settimeout(1)
        return NO_PROCESS if probe.connect_ex(("127.0.0.1", port)) else None
