"""The daemon's socket: an owner-only Unix socket, or loopback TCP on which both ends prove that they hold the token."""

import asyncio
import errno
import hmac
import logging
import secrets
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import cast

from agent_bridge.daemon.app import connection_for
from agent_bridge.daemon.connections.base import Connection
from agent_bridge.daemon.hub import Hub
from agent_bridge.system import owners
from agent_bridge.wire import dial, frames, liveness

log = logging.getLogger(__name__)

SOCKET, ELSEWHERE = "daemon.sock", "agent-bridge-"
SEAL = secrets.token_hex(32)  # callers read it in the `endpoint` file


def bind(home: Path, transport: str) -> tuple[socket.socket, str]:
    """A listening socket and its address. Only the holder of the lifetime lock may call this."""
    if transport == "tcp" or sys.platform == "win32":
        sock = socket.create_server(("127.0.0.1", 0), backlog=1024)
        return sock, str(sock.getsockname()[1])
    unbind(dial.endpoint(str(home))[0])  # what a crash left behind
    sock, path = socket.socket(socket.AF_UNIX), home / SOCKET
    path.unlink(missing_ok=True)
    with suppress(OSError):  # the path may be too long for a socket, or its file system may have none
        if "\n" not in str(path):
            sock.bind(str(path))
    if not sock.getsockname():
        sock.bind(str(path := Path(tempfile.mkdtemp(prefix=ELSEWHERE, dir="/tmp"), SOCKET)))
    sock.listen(1024)
    return sock, str(path)


def unbind(address: str) -> None:
    """Remove a socket that `bind` had to put outside the home. The address may be another home's, if it was copied."""
    path = Path(address)
    if sys.platform != "win32" and path.match(f"/tmp/{ELSEWHERE}*/{SOCKET}"):
        with suppress(OSError), socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(address) in (errno.ECONNREFUSED, errno.ENOENT):
                path.unlink(missing_ok=True)  # from Python 3.13, closing the server has done it
                path.parent.rmdir()


class Receiver(asyncio.Protocol):
    """`admit` sees each hello first. It returns None to serve it, or what to say until the daemon has gone."""

    def __init__(self, hub: Hub, admit: Callable[[dict[str, str]], bytes | None], gone: Callable[[], None]) -> None:
        self.hub, self.admit, self.gone = hub, admit, gone
        self.connection: Connection | None = None
        self.parser = frames.Parser()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.sock = transport.get_extra_info("socket")
        self.proven = self.sock.family != socket.AF_INET
        self.greeting, self.challenge = b"", b""
        if not self.proven:
            asyncio.get_running_loop().call_later(5, lambda: None if self.proven else self.transport.abort())

    def data_received(self, data: bytes) -> None:
        try:
            for kind, number, payload in self.parser.feed(data if self.proven else self._prove(data)):
                if kind == frames.HELLO and not self.connection:
                    self._open(dict(field.split("=", 1) for field in frames.split(payload)))
                elif self.connection and (not self.hub.closing or kind in (frames.POSTED, frames.RECEIVED)):
                    self.connection.receive(kind, number, payload)
        except (ValueError, KeyError) as error:
            log.warning("dropped a connection that did not follow the protocol: %r", error)
            self.transport.abort()

    def _prove(self, data: bytes) -> bytes:
        """Returns what follows a good proof."""
        size, home, port = dial.PROOF_SIZE, str(self.hub.home), self.sock.getsockname()[1]
        self.greeting += data
        if not self.challenge and len(self.greeting) >= size:
            self.challenge = secrets.token_bytes(size - dial.STAMP_SIZE) + dial.stamp(SEAL, self.greeting[:size])
            self.transport.write(dial.proof(home, b"daemon", port, self.greeting[:size]) + self.challenge)
        if len(self.greeting) < 2 * size:
            return b""
        if not hmac.compare_digest(self.greeting[size : 2 * size], dial.proof(home, b"caller", port, self.challenge)):
            raise ValueError("no proof of the token")
        if not owners.is_ours(self.sock):  # a program may have shown the token to whoever held the board's port
            raise ValueError("another user has the token")
        self.proven = True
        return self.greeting[2 * size :]

    def _open(self, facts: dict[str, str]) -> None:
        if (instead := self.admit(facts)) is not None:
            self.transport.write(instead)
            return
        self.connection = connection = connection_for(facts["mode"])(
            self.hub, self.transport, facts, liveness.peer_pid(self.sock)
        )
        self.hub.peers[connection.id] = connection
        self.hub.learn_folders(connection.env)
        connection.opened()

    def connection_lost(self, exc: Exception | None) -> None:
        if self.connection:
            self.connection.closed()
        else:  # perhaps a caller that took us for frozen
            with suppress(OSError):
                (self.hub.home / liveness.FROZEN_NOTE).unlink()
        self.gone()
