"""The running daemon: it announces itself, serves, and leaves by a stop, by idling or for a newer release."""

import asyncio
import gc
import logging
import os
import secrets
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from logging.handlers import RotatingFileHandler
from pathlib import Path

import msgspec

from agent_bridge import clients, config
from agent_bridge.daemon import listener
from agent_bridge.daemon.hub import Hub
from agent_bridge.daemon.links import Link
from agent_bridge.daemon.releases import THIS, Release
from agent_bridge.model.sessions import Process
from agent_bridge.ops.context import Service
from agent_bridge.wire import dial, frames

log = logging.getLogger(__name__)

# Modules that define a `Service` and that no operation imports.
SERVICES = ("web.service", "daemon.runners")
DRAIN = 5.0


class Daemon:
    def __init__(self, home: Path, stay: bool) -> None:
        self.home, self.stay = home, stay
        self.hub = Hub(home, config.load(home))
        self.farewell: asyncio.Future[bytes] = asyncio.get_running_loop().create_future()
        self._idle: asyncio.TimerHandle | None = None
        self._offered: set[Release] = set()

    async def serve(self, started: Callable[[], None]) -> None:
        hub, loop = self.hub, asyncio.get_running_loop()
        if not (self.home / "token").exists():
            _write(self.home / "token", secrets.token_urlsafe(32).encode())
        sock, address = listener.bind(self.home, hub.config.transport)
        hub.on_process_end.append(self._client_ended)
        await hub.start(Service.__subclasses__())
        await asyncio.wait([asyncio.create_task(each.look()) for each in hub.adapters.values()], timeout=1)
        open_server = loop.create_server if address.isdigit() else loop.create_unix_server
        server = await open_server(
            lambda: listener.Connection(hub, self._admit, self._maybe_idle), sock=sock, backlog=1024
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
        (self.home / "endpoint").unlink(missing_ok=True)
        if running:
            os.close(running)
        if not address.isdigit():
            Path(address).unlink(missing_ok=True)
            if Path(address).parent != self.home:
                Path(address).parent.rmdir()
        await self._drain(farewell)

    def _announce(self, address: str) -> int | None:
        """Returns the open pipe that resting shims wait on."""
        adapters = self.hub.adapters.values()
        variables = {name for each in adapters for name in (each.shell_variable, *each.variables)}
        variables |= {clients.package(name).FOLDER_VARIABLE for name in clients.CLIENTS}
        with suppress(OSError):
            _write(self.home / "release.json", msgspec.json.encode(THIS))
        lines = [address, " ".join(sorted(variables)), " ".join(self.hub.operations)]
        _write(self.home / "endpoint", os.fsencode("\n".join(lines)))
        if sys.platform == "win32":
            return None
        with suppress(FileExistsError):
            os.mkfifo(self.home / "running")
        return os.open(self.home / "running", os.O_RDWR)

    def _admit(self, facts: dict[str, str]) -> bool:
        if facts["mode"] == "stop":
            (self.home / "release.json").unlink(missing_ok=True)
            self.leave(frames.STOPPED)
            return False
        release = Release(facts["version"], facts["python"], facts["root"])
        if release.newer_than(THIS) and release not in self._offered:
            self._offered.add(release)
            # Blocking, so that nothing of the newer release's is served by this one.
            if complaint := dial.launch(release.daemon_command("--detach", "--succeed", *["--stay"] * self.stay)):
                log.error("release %s could not take over: %s", release.version, complaint)
            else:
                self.leave(frames.HANDOVER)
        return not self.farewell.done()

    def leave(self, farewell: bytes) -> None:
        if not self.farewell.done():
            self.hub.closing = True
            self.farewell.set_result(farewell)

    async def _drain(self, farewell: bytes) -> None:
        """Finish what was admitted. A stop ends waits; a handover leaves them to be replayed."""
        hub = self.hub
        log.info("leaving: %s", "a newer release takes over" if farewell == frames.HANDOVER else "stopped or idle")
        links = [peer for peer in hub.peers.values() if isinstance(peer, Link)]
        deadline = asyncio.get_running_loop().time() + DRAIN
        while asyncio.get_running_loop().time() < deadline:
            if farewell == frames.STOPPED:
                hub.end_waits()
            await asyncio.sleep(0.01)
            if sum(len(link.requests) for link in links) <= hub.waits_open() * (farewell == frames.HANDOVER):
                break
        for link in links:
            link.send(farewell)
            link.close()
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
            if isinstance(peer, Link) and peer.mode in ("mcp", "relay") and peer.client_process == process:
                peer.send(frames.EXIT)


def _write(path: Path, data: bytes) -> None:
    path.with_suffix(".new").write_bytes(data)
    path.with_suffix(".new").replace(path)


def run(home: Path, stay: bool, started: Callable[[], None]) -> None:
    handler = RotatingFileHandler(home / "daemon.log", maxBytes=2 << 20, backupCount=2, encoding="utf-8")
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("agent_bridge").setLevel(logging.INFO)
    logging.raiseExceptions = False  # a full disk must not fill the terminal too
    for module in SERVICES:
        with suppress(ModuleNotFoundError):
            if find_spec(f"agent_bridge.{module}"):
                import_module(f"agent_bridge.{module}")

    async def serve() -> None:
        try:
            await Daemon(home, stay).serve(started)
        except Exception as error:
            log.error("cannot serve: %s", error, exc_info=True)
            raise

    if sys.platform == "win32":
        asyncio.run(serve())
    else:
        import uvloop

        uvloop.new_event_loop().run_until_complete(serve())
