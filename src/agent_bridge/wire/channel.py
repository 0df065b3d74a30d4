"""A connection that outlives daemons.

Each request has a number and is held until its reply comes. After a crash or a handover the held requests are sent
again; the daemon has stored the number with the effect, so each acts once.
"""

import _socket
import _thread
import sys
import time

from agent_bridge.version import VERSION
from agent_bridge.wire import dial, frames
from agent_bridge.wire.home import getenv, launch_command, system

HANDOVER_PATIENCE = 10.0
# A request can end the daemon before the daemon has counted the try. So many brief lives in a row stop the replays.
# A dying daemon may still accept a connection, so one life can count twice.
MOST_BRIEF_LIVES, BRIEF_LIFE = 32, 10.0


class Channel:
    """One thread may `submit` while another sits in `receive`."""

    def __init__(self, home: str, mode: str, timeout: float | None = None, **facts: str) -> None:
        """`timeout` limits how long a `call` that is not patient may hear nothing."""
        self.home = home
        self.held: dict[int, tuple[bytes, bytes]] = {}
        self.stopped = False
        self._timeout = timeout
        self._facts = {
            "id": system.urandom(9).hex(),
            "mode": mode,
            "version": VERSION,
            "python": launch_command()[0],
            "root": launch_command()[-1],
            "pid": str(system.getpid()),
            "parent": str(system.getppid()),
            "folder": _folder(),
        } | facts
        self._sock: _socket.socket | None = None
        self._lock = _thread.allocate_lock()
        self._number = 0
        self._pinned = b""
        self._patience = self._connected_at = 0.0
        self._watchful = False  # a frozen daemon raises `NoDaemon`
        self._parser = frames.Parser()
        self._arrived: list[frames.Frame] = []

    @property
    def connected(self) -> bool:
        return self._sock is not None

    def holds(self, most: int, most_bytes: int) -> bool:
        """Whether so many requests, or so many bytes of them, are unanswered."""
        held = list(self.held.values())
        return len(held) >= most or sum([len(payload) for _, payload in held]) >= most_bytes

    def connect(self, start: bool = True) -> bool:
        found = dial.dial(self.home, self._patience) if start else dial.connect(self.home)
        if not found:
            return False
        sock, variables = found
        sock.settimeout(dial.FIRST_SILENCE if self._watchful else None)
        self._connected_at = time.monotonic()
        facts = self._facts | {f"${name}": value for name in variables if (value := getenv(name))}
        hello = frames.join(*(f"{key}={value}" for key, value in facts.items()))
        with self._lock:
            self._sock, self._parser, self._patience, self.stopped = sock, frames.Parser(), 0, False
            self._write(frames.pack(frames.HELLO, 0, hello) + self._pinned)
            for number, (kind, payload) in list(self.held.items()):
                self._send_held(number, kind, payload)
        return True

    def close(self) -> None:
        with self._lock:
            if self._sock:
                self._sock.close()
            self._sock = None

    def check_liveness(self) -> None:
        """Raise `NoDaemon` if the daemon is frozen."""
        from agent_bridge.wire import liveness

        if sock := self._sock:
            liveness.check(self.home, sock)

    def _watch(self, watchful: bool) -> None:
        self._watchful, silence = watchful, dial.FIRST_SILENCE if watchful else None
        if self._sock and self._sock.gettimeout() != silence:
            self._sock.settimeout(silence)

    def _bear_silence(self, sock: _socket.socket) -> None:
        """Go on waiting, four times as long as before, if the daemon is alive."""
        silence = sock.gettimeout() or 0
        if self._timeout and silence >= self._timeout / 2:
            raise TimeoutError("The daemon took too long.")
        self.check_liveness()
        sock.settimeout(4 * silence)

    def await_close(self) -> None:
        self._watch(True)
        while self._sock and self._read(self._sock):
            pass

    def _read(self, sock: _socket.socket) -> bytes:
        while True:
            try:
                return sock.recv(65_536)
            except ConnectionError:
                return b""
            except TimeoutError:
                self._bear_silence(sock)

    def submit(self, payload: bytes, kind: bytes = frames.REQUEST) -> int:
        with self._lock:
            self._number += 1
            self.held[self._number] = kind, payload
            if self._sock:
                self._send_held(self._number, kind, payload)
            return self._number

    def tell(self, kind: bytes, number: int = 0, payload: bytes = b"") -> None:
        with self._lock:
            self._write(frames.pack(kind, number, payload))

    def _send_held(self, number: int, kind: bytes, payload: bytes) -> None:
        self.held[number] = frames.REPLAY if kind == frames.REQUEST else kind, payload
        self._write(frames.pack(kind, number, payload))

    def _write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest and self._sock:
            try:
                rest = rest[self._sock.send(rest) :]
            except ConnectionError:
                return  # `receive` meets the same fault and reconnects
            except TimeoutError:
                self._bear_silence(self._sock)

    def receive(self) -> frames.Frame:
        """The next reply, NOTE or EXIT; or STOPPED, once a daemon that was told to stop has gone."""
        brief_lives = 0
        while True:
            while self._arrived:
                if self._take(*(frame := self._arrived.pop(0))):
                    return frame
            if not self._sock:
                self.connect()
            assert self._sock
            if data := self._read(self._sock):
                self._arrived = self._parser.feed(data)
                continue
            self.close()
            if self.stopped:
                return frames.STOPPED, 0, b""
            brief_lives = brief_lives + 1 if time.monotonic() - self._connected_at < BRIEF_LIFE else 0
            if brief_lives >= MOST_BRIEF_LIVES:
                raise dial.NoDaemon(f"The daemon keeps ending. See {self.home}/daemon.log.")

    def _take(self, kind: bytes, number: int, payload: bytes) -> bool:
        """Act on a frame, and say whether the caller should see it."""
        if kind == frames.HANDOVER:
            self._patience = HANDOVER_PATIENCE
        elif kind == frames.STOPPED:
            self.stopped = True
        elif kind in (frames.POST, frames.LAUNCH):
            errand = _post if kind == frames.POST else _launch
            self.tell(frames.POSTED, number, errand(*frames.split(payload)).encode(errors="replace"))
        elif kind in (frames.NOTE, frames.EXIT):
            return True
        elif kind != frames.HELLO:
            with self._lock:
                request = self.held.pop(number, None)
            if request and kind == frames.REPLY_AND_PIN:
                self._pinned = frames.pack(frames.PINNED, number, request[1])
            return request is not None
        return False

    def call(self, payload: bytes, kind: bytes = frames.REQUEST, patient: bool = False) -> frames.Frame:
        """For a channel with one request at a time. A `patient` call outwaits a `stop` or a frozen daemon."""
        self._watch(not patient)
        wanted = self.submit(payload, kind)
        while (frame := self.receive())[1] != wanted:
            if frame[0] == frames.NOTE:
                system.write(2, frame[2])
            while frame[0] == frames.STOPPED and patient and not self.connect(start=False):
                dial.await_daemon(self.home)
        return frame

    def confirm(self, reply: frames.Frame) -> None:
        """Say that the mail in a reply has reached its reader."""
        if reply[0] == frames.REPLY_WITH_MAIL:
            self.call(b"%d" % reply[1], frames.RECEIVED)


def _folder() -> str:
    try:
        return system.getcwd()
    except OSError:  # deleted under us
        return ""


def _post(*fields: str) -> str:
    """The secret is filled in here, so that it never leaves the client's own child."""
    address_variable, secret_variable, before_secret, after_secret = fields
    address, data = getenv(address_variable), (before_secret + getenv(secret_variable) + after_secret).encode()
    try:
        if sys.platform == "win32":  # a named pipe
            if not address.startswith("\\\\"):
                return "it is not a named pipe"
            with open(address, "wb") as pipe:
                pipe.write(data)
            return ""
        sock = _socket.socket(_socket.AF_UNIX)
        try:
            sock.settimeout(3)
            sock.connect(address)
            sock.sendall(data)
        finally:
            sock.close()
    except OSError as error:
        return str(error)
    return ""


def _launch(*command: str) -> str:
    return dial.launch(list(command))
