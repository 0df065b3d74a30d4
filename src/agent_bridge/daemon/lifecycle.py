"""The running daemon: it announces itself, serves, and leaves by a stop, by idling or for a newer release."""

import asyncio
import gc
import logging
import os
import secrets
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

import msgspec

from agent_bridge import clients, config
from agent_bridge.daemon.app import PARTS
from agent_bridge.daemon.connections import listener
from agent_bridge.daemon.connections.base import Connection
from agent_bridge.daemon.hub import Hub
from agent_bridge.daemon.releases import THIS, Release, files_stamp
from agent_bridge.model.errors import BridgeError
from agent_bridge.model.process import Process
from agent_bridge.system import processes
from agent_bridge.wire import dial, frames, liveness

log = logging.getLogger(__name__)

DRAIN = 5.0
LOAD_TIMEOUT = 15.0  # for a newer release
EXIT_GRACE = 2.0
RELOAD_AGAIN = 30.0  # after replaced files could not serve, as when their installer had not finished


class Daemon:
    def __init__(self, home: Path, stay: bool, broken: str) -> None:
        """`broken` is the version of a newer release that has just failed to serve."""
        self.home, self.stay, self.broken = home, stay, broken
        self.hub = Hub(home, config.load(home), PARTS)
        # As after a crash, callers replay to the next daemon. A tidy exit would remove that one's files.
        self.hub.store.on_removed = lambda: os._exit(1)
        self.farewell: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._idle: asyncio.TimerHandle | None = None
        self._offered: set[Release] = set()
        self._files = files_stamp()
        self._next_reload = 0.0

    async def serve(self, started: Callable[[], None]) -> None:
        hub, loop = self.hub, asyncio.get_running_loop()
        if not (token := self.home / "token").exists() or not token.read_bytes().strip(b"\0 \r\n"):
            _write(token, secrets.token_urlsafe(32).encode())
        with suppress(OSError):
            (self.home / liveness.FROZEN_NOTE).unlink(missing_ok=True)
            _write(self.home / liveness.PID_FILE, b"%d %r" % processes.identity(os.getpid()))
        sock, address = listener.bind(self.home, hub.config.transport)
        hub.on_process_end.append(self._client_ended)
        await hub.start()
        await asyncio.wait([asyncio.create_task(each.look()) for each in hub.adapters.values()], timeout=1)
        open_server = loop.create_server if address.isdigit() else loop.create_unix_server
        server = await open_server(
            lambda: listener.Receiver(hub, self._admit, self._maybe_idle), sock=sock, backlog=1024
        )
        running = self._announce(address)
        for each in (signal.SIGTERM, signal.SIGINT):
            signal.signal(each, lambda *_: loop.call_soon_threadsafe(self.leave, frames.STOPPED))
        self._maybe_idle()
        gc.freeze()  # what is loaded by now stays, so collections need not walk it
        log.info("agent-bridge %s is serving as process %d", THIS.version, os.getpid())
        started()
        farewell = await self.farewell
        server.close()
        for name in ("endpoint", listener.SOCKET):
            with suppress(OSError):
                (self.home / name).unlink()
        if running:
            os.close(running)
        await self._drain(farewell)
        listener.unbind(address)

    def _announce(self, address: str) -> int | None:
        """Returns the open pipe that resting shims wait on."""
        adapters = self.hub.adapters.values()
        variables = {name for each in adapters for name in (each.shell_variable, *each.variables)}
        variables |= {clients.package(name).FOLDER_VARIABLE for name in clients.CLIENTS}
        with suppress(OSError):
            _write(self.home / "release.json", msgspec.json.encode(THIS))
        lines = [address, " ".join(sorted(variables)), " ".join(self.hub.operations) + dial.SEAL + listener.SEAL]
        _write(self.home / "endpoint", os.fsencode("\n".join(lines)))
        if sys.platform != "win32":
            with suppress(OSError):  # the file system may have no pipes
                if not (self.home / "running").is_fifo():
                    os.mkfifo(self.home / "running")
                return os.open(self.home / "running", os.O_RDWR)
        return None

    def _admit(self, facts: dict[str, str]) -> bytes | None:
        release = Release(facts["version"], facts["python"], facts["root"])
        if facts["mode"] == "stop":
            with suppress(OSError):
                (self.home / "release.json").unlink()
            self.leave(frames.STOPPED)
        elif release.newer_than(THIS) and release not in self._offered and release.version != self.broken:
            self._offer(release)
        elif files_stamp() != self._files and time.monotonic() >= self._next_reload:
            self._offer(THIS)  # we would otherwise load new modules and pages into old code
            self._next_reload = time.monotonic() + RELOAD_AGAIN
        if not self.farewell.done():
            return None
        # A caller who comes during a stop is told nothing, and so starts the next daemon when this one has gone.
        return frames.pack(frames.HANDOVER) if self.farewell.result() == frames.HANDOVER else b""

    def _offer(self, release: Release) -> None:
        """It blocks, so that nothing of the newer release's is served by this one."""
        if self.farewell.done():
            return
        self._offered.add(release)
        command = release.daemon_command("--detach", "--succeed", *(["--stay"] if self.stay else []))
        with suppress(OSError):
            (self.home / liveness.UPGRADE_NOTE).touch()
        complaint = dial.launch(command, timeout=LOAD_TIMEOUT)
        with suppress(OSError):
            (self.home / liveness.UPGRADE_NOTE).unlink()
        if complaint:
            log.error("release %s could not take over: %s", release.version, complaint.splitlines()[-1])
        else:
            self.leave(frames.HANDOVER)

    def leave(self, farewell: bytes) -> None:
        if not self.farewell.done():
            self.hub.closing = True
            self.farewell.set_result(farewell)

    async def _drain(self, farewell: bytes) -> None:
        """Finish what was admitted. A stop ends waits; a handover leaves them to be replayed, as both do waiters."""
        hub = self.hub
        log.info("leaving: %s", "a newer release takes over" if farewell == frames.HANDOVER else "stopped or idle")
        connections = [peer for peer in hub.peers.values() if isinstance(peer, Connection)]
        deadline = asyncio.get_running_loop().time() + DRAIN
        while asyncio.get_running_loop().time() < deadline:
            if farewell == frames.STOPPED:
                hub.end_waits()
            await asyncio.sleep(0.01)
            lasting = hub.courier.waiters_open()
            if farewell == frames.HANDOVER:
                lasting += len(hub.waits.all())
            if sum(len(connection.requests) for connection in connections) <= lasting:
                break
        else:
            log.warning("leaving with requests unanswered")
        for connection in connections:
            connection.send(farewell)
            connection.close()
        await hub.close()

    def _maybe_idle(self) -> None:
        if self._idle:
            self._idle.cancel()
        if not self.hub.peers and not self.stay:
            self._idle = asyncio.get_running_loop().call_later(self.hub.config.idle_exit, self._idle_out)

    def _idle_out(self) -> None:
        if self.hub.needed():
            self._maybe_idle()
        else:
            self.leave(frames.STOPPED)

    def _client_ended(self, process: Process) -> None:
        for peer in self.hub.peers.values():
            if isinstance(peer, Connection) and peer.mode in ("mcp", "relay") and peer.client_process == process:
                peer.send(frames.EXIT)
                asyncio.get_running_loop().call_later(EXIT_GRACE, peer.end_process)


def _write(path: Path, data: bytes) -> None:
    path.with_suffix(".new").write_bytes(data)
    path.with_suffix(".new").replace(path)


def _allow_many_files() -> None:
    """Each session takes two handles, and macOS starts a process with room for 256."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(OSError, ValueError):
            wanted = 10_240 if hard == resource.RLIM_INFINITY else min(hard, 10_240)
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


def run(home: Path, stay: bool, broken: str, started: Callable[[], None]) -> None:
    _allow_many_files()
    handler = RotatingFileHandler(home / "daemon.log", maxBytes=2 << 20, backupCount=2, encoding="utf-8")
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("agent_bridge").setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk must not fill the terminal too

    async def serve() -> None:
        try:
            await Daemon(home, stay, broken).serve(started)
        except Exception as error:
            log.error("cannot serve: %s", error, exc_info=not isinstance(error, BridgeError | OSError))
            raise

    if sys.platform == "win32":
        asyncio.run(serve())
    else:
        import uvloop

        uvloop.new_event_loop().run_until_complete(serve())
