"""Telling a frozen daemon from one that is only slow, with built-in modules alone.

A caller that has had no answer opens a second connection and closes its own half of it. A daemon whose event loop turns
closes the other half at once. The first caller to see that fail leaves a note, so that later ones need not wait.
The daemon removes the note when it moves again.
"""

import _socket
import sys
import time

from agent_bridge.wire.home import NoDaemon, system

# Patience is counted in steps, not by a clock, so that it does not run out while the caller itself is suspended.
STEP = 0.1
STEPS_AT_REST = 11  # for a process that is stopped or blocked
STEPS_AT_WORK = 80  # for one that is computing or waiting for the disk
UPGRADE_PATIENCE = 20.0
PID_FILE, FROZEN_NOTE, UPGRADE_NOTE = "daemon.pid", "frozen", "upgrading"


class Frozen(NoDaemon):
    def __init__(self, pid: int) -> None:
        super().__init__(f"The daemon (pid {pid}) does not answer. Run `agent-bridge stop` to end it, and try again.")
        self.pid = pid


def peer_pid(sock: _socket.socket) -> int:
    """Return the process at the other end of a Unix socket, in our own numbering; 0 where the system does not say."""
    try:
        if sys.platform == "linux" and sock.family == _socket.AF_UNIX:
            return int.from_bytes(sock.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)[:4], sys.byteorder)
        if sys.platform == "darwin" and sock.family == _socket.AF_UNIX:
            return sock.getsockopt(0, 2)  # SOL_LOCAL, LOCAL_PEERPID
    except OSError:
        pass
    return 0


def noted_pid(home: str, name: str = PID_FILE) -> int:
    try:
        with open(f"{home}/{name}", "rb") as file:
            return int(file.read().split(b" ")[0])
    except (OSError, ValueError):
        return 0


def raise_if_known_frozen(home: str, pid: int) -> None:
    if pid and noted_pid(home, FROZEN_NOTE) == pid:
        raise Frozen(pid)


def state(pid: int) -> str:
    """Return the letter that `ps` shows for the process, or an empty string if it has ended."""
    if sys.platform == "win32":
        return "R"  # there is no cheap way to ask
    try:
        if sys.platform == "linux":
            with open(f"/proc/{pid}/stat", "rb") as file:
                return file.read().rpartition(b") ")[2][:1].decode()
        import subprocess

        return subprocess.run(["/bin/ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout[:1]
    except OSError:
        return ""


def check(home: str, sock: _socket.socket) -> None:
    """Raise `Frozen` unless the daemon at the other end of `sock` shows a sign of life, or has gone."""
    pid = peer_pid(sock) or noted_pid(home)
    raise_if_known_frozen(home, pid)
    try:
        address = sock.getpeername()
        if _answers(home, _knock(sock.family, address), pid):
            return
    except OSError:  # it has gone or is leaving, which the caller will see on its own connection
        return
    try:
        with open(f"{home}/{FROZEN_NOTE}", "wb") as note:
            note.write(b"%d" % pid)
        _knock(sock.family, address).close()  # so that it sees the note even if it has moved just now
    except OSError:
        pass
    raise Frozen(pid)


def _knock(family: int, address: str | tuple[str, int]) -> _socket.socket:
    probe = _socket.socket(family)
    try:
        probe.settimeout(STEP)
        probe.connect(address)
        probe.shutdown(_socket.SHUT_WR)
    except OSError:
        probe.close()
        raise
    return probe


def _answers(home: str, probe: _socket.socket, pid: int) -> bool:
    steps = at_rest = 0
    try:
        while steps < STEPS_AT_WORK and at_rest < STEPS_AT_REST:
            try:
                probe.recv(1)
                return True
            except TimeoutError:
                if not _is_upgrading(home):
                    steps += 1
                    at_rest = 0 if state(pid) in ("R", "D", "U") else at_rest + 1
        return False
    finally:
        probe.close()


def _is_upgrading(home: str) -> bool:
    """A daemon stands still on purpose while a newer release loads."""
    try:
        return abs(time.time() - system.stat(f"{home}/{UPGRADE_NOTE}").st_mtime) < UPGRADE_PATIENCE
    except OSError:
        return False
