"""The process that a client starts: it relays lines between its standard streams and the daemon, and parses none
unless it must answer for a daemon that cannot.

A client never restarts a crashed MCP server, so the shim stays up through whatever happens to the daemon.
"""

import _thread
import sys
import time

# `liveness` is loaded now because an upgrade may remove our files before it is needed.
from agent_bridge.wire import dial, frames, liveness  # noqa: F401
from agent_bridge.wire.channel import Channel
from agent_bridge.wire.frames import EDGE
from agent_bridge.wire.home import system

# These bound what a client that floods, or never reads, can make us and the daemon keep.
MOST_HELD, MOST_HELD_BYTES = 256, 48 << 20
CONFIRM_PATIENCE = 0.5  # seconds; it runs out only if the client writes without reading
HOOK_TOOL = "hook"  # as in `clients`, which is too heavy to import here


class Signal:
    """`threading.Event`, without that module's memory."""

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._lock.acquire()
        self.wait = self._lock.acquire

    def set(self) -> None:
        try:
            if self._lock.locked():
                self._lock.release()
        except RuntimeError:
            return


class Shim:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.room = Signal()
        self.work = Signal()
        self.asked = Signal()
        self.frozen = False  # the daemon was, when we last looked
        self.writing = _thread.allocate_lock()
        self.watching = False
        self.closing = False
        self.confirming = False  # a reply with mail is being written out

    def read_client(self) -> None:
        channel, stdin = self.channel, sys.stdin.buffer
        while line := stdin.readline(frames.MAX_LINE):
            if self.frozen and (reason := self.why_frozen()) and self.refuse(line, reason):
                continue
            self.asked.set()
            # A quick client can act on mail before we have told the daemon that it has it. That news must go first.
            if self.confirming and self.writing.acquire(timeout=CONFIRM_PATIENCE):
                self.writing.release()
            if len(line) < frames.MAX_LINE or line.endswith(b"\n"):
                channel.submit(line)
            else:
                head, tail = line[:EDGE], line[-EDGE:]
                while not line.endswith(b"\n") and (line := stdin.readline(1 << 20)):
                    tail = (tail + line)[-EDGE:]
                channel.submit(head + tail, frames.OVERSIZE)
            if not channel.connected:
                self.work.set()
            while channel.holds(MOST_HELD, MOST_HELD_BYTES):
                self.room.wait()
        self.closing = True
        if channel.held:
            self.asked.set()
            channel.submit(b"", frames.CLOSING)
            time.sleep(10)
        # A reply that the client has just read may still be on its way to being confirmed.
        self.writing.acquire(timeout=2)
        system._exit(0)

    def read_daemon(self) -> None:
        channel = self.channel
        while True:
            try:
                kind, number, payload = channel.receive()
            except dial.NoDaemon as error:
                self.work.wait(timeout=1)  # so that the client's first request learns the reason
                self.refuse_held(str(error))
                kind, number, payload = frames.STOPPED, 0, b""
            if kind == frames.EXIT:
                return
            if kind == frames.STOPPED:
                self.rest()
            with self.writing:
                self.confirming = kind == frames.REPLY_WITH_MAIL
                self.write(payload)
                if self.confirming:
                    channel.submit(b"%d" % number, frames.RECEIVED)
                    self.confirming = False
            self.room.set()

    def write(self, line: bytes) -> None:
        if line:
            sys.stdout.buffer.write(line + b"\n")
            sys.stdout.buffer.flush()

    def rest(self) -> None:
        """Wait for the client's next call, or for a daemon that another process starts."""
        while not self.channel.held and not self.channel.connect(start=False):
            if not self.watching:
                self.watching = True
                _thread.start_new_thread(self.watch, ())
            self.work.wait()

    def watch(self) -> None:
        dial.await_daemon(self.channel.home)
        time.sleep(0.02)
        self.watching = False
        self.work.set()

    def watch_liveness(self) -> None:
        """Answer for a frozen daemon, so that it does not hold the client up."""
        channel, pause = self.channel, dial.FIRST_SILENCE
        while True:
            news = self.asked.wait(timeout=pause if channel.held else -1)
            pause = dial.FIRST_SILENCE if news else 4 * pause
            time.sleep(dial.FIRST_SILENCE / 2)
            unanswered = set(channel.held)
            time.sleep(dial.FIRST_SILENCE / 2)
            if unanswered & set(channel.held) and (reason := self.why_frozen()):
                self.abandon_held(f"{reason} It may have carried out this request.")

    def why_frozen(self) -> str:
        """Return what to tell the client, or an empty string if the daemon moves."""
        try:
            self.channel.check_liveness()
        except dial.NoDaemon as error:
            self.frozen = True
            return str(error)
        self.frozen = False
        return ""

    def abandon_held(self, reason: str) -> None:
        """The daemon is told of each, so that mail in a late reply comes again."""
        abandoned = []
        for number, (kind, line) in list(self.channel.held.items()):
            answer = refusal(line, reason) if kind in (frames.REQUEST, frames.REPLAY) else b""
            if answer and self.channel.held.pop(number, None) is not None:
                abandoned.append(number)
                with self.writing:
                    self.write(answer)
        if self.closing:
            system._exit(0)
        for number in abandoned:
            self.channel.submit(b"%d" % number, frames.ABANDONED)
        self.room.set()

    def refuse(self, line: bytes, reason: str) -> bool:
        """Returns whether the line was a request, and so has been answered."""
        answer = refusal(line, reason)
        with self.writing:
            self.write(answer)
        return bool(answer)

    def refuse_held(self, reason: str) -> None:
        print(reason, file=sys.stderr)
        for number in list(self.channel.held):
            self.refuse(self.channel.held.pop(number)[1], reason)
        self.room.set()
        if self.closing:
            system._exit(1)


def refusal(line: bytes, reason: str) -> bytes:
    """Return the answer to a request that no daemon can serve, or nothing if the line is no request."""
    import json

    try:
        request = json.loads(line)
        answer = {"jsonrpc": "2.0", "id": request["id"]}
    except (ValueError, LookupError, TypeError, RecursionError):
        return b""
    if isinstance(params := request.get("params"), dict) and params.get("name") == HOOK_TOOL:
        answer["result"] = {
            "content": [{"type": "text", "text": ""}],
            "resultType": "complete",
        }  # hooks fail in silence
    else:
        answer["error"] = {"code": -32603, "message": reason}
    return json.dumps(answer).encode()


def main(home: str, mode: str, options: dict[str, str]) -> None:
    shim = Shim(Channel(home, mode, None, **options))
    _thread.start_new_thread(shim.read_client, ())
    _thread.start_new_thread(shim.watch_liveness, ())
    try:
        shim.read_daemon()
    except (BrokenPipeError, KeyboardInterrupt):
        system._exit(0)  # the client has gone
    system._exit(0)  # a normal exit would wait for the thread that holds standard input
