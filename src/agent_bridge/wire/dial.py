"""Reach the daemon, starting one if need be.

The daemon's `endpoint` file has three lines: its address, the variables that it wants to be told, its operations.
The last line also holds the daemon's seal, since release 0.1.0 accepts no fourth.
"""

import _socket
import sys
import time

from agent_bridge.wire.home import HOME_VARIABLE, check_owner, getenv, launch_command, system
from agent_bridge.wire.home import NoDaemon as NoDaemon

START_TIMEOUT = 30.0
CONNECT_TIMEOUT = 5.0
FIRST_SILENCE = 0.1  # after which a caller checks for a frozen daemon. Later checks in one call come ever more rarely
PROOF_SIZE = 32
SEAL, STAMP_SIZE = " seal=", 16
RESTARTED_AS = b"\0pid "  # begins the line by which a process tells `launch` of the one that takes its place
NO_WORD = "A part of agent-bridge ended, or hung, before it had started."

# All that the daemon keeps of its starter's environment: nothing of a client's, and no secret.
KEPT = (
    *("HOME", "USER", "LOGNAME", "PATH", "LANG", "LC_ALL", "TZ", "TMPDIR", "SHELL"),
    *("DISPLAY", "WAYLAND_DISPLAY", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"),
    *("SYSTEMROOT", "COMSPEC", "PATHEXT", "USERPROFILE", "USERNAME", "APPDATA", "LOCALAPPDATA", "TEMP"),
)


def endpoint(home: str) -> list[str]:
    try:
        with open(home + "/endpoint", "rb") as file:
            lines = file.read().decode(errors="surrogateescape").split("\n")
    except OSError:
        lines = []
    return lines if len(lines) == 3 else ["", "", ""]  # a power cut can leave anything in it


def proof(home: str, side: bytes, port: int, challenge: bytes) -> bytes:
    """Anyone can reach or take a loopback port, so over TCP each end shows that it can read the token.

    The port is part of it, so that a program on an earlier daemon's port cannot pass on the running one's proof.
    """
    import hmac

    with open(home + "/token", "rb") as file:
        return hmac.digest(file.read().strip(), b"%b %d %b" % (side, port, challenge), "sha256")


def stamp(seal: str, challenge: bytes) -> bytes:
    """Return the end of the daemon's own challenge, which shows that it wrote the `endpoint` file.

    HTTP callers send the token, so whoever held the board's port may have it. The seal is never sent.
    """
    import hmac

    return hmac.digest(seal.encode(), challenge, "sha256")[:STAMP_SIZE]


def connect(home: str) -> tuple[_socket.socket, list[str]] | None:
    """The running daemon's socket and the variables that it asks for."""
    check_owner(home)
    address, variables, operations = endpoint(home)
    if not address:
        return None
    if sys.platform == "win32":
        sock = _socket.socket()
    else:
        sock = _socket.socket(_socket.AF_INET if address.isdigit() else _socket.AF_UNIX)
    try:
        sock.settimeout(CONNECT_TIMEOUT)  # a frozen daemon's queue of connections can be full
        if address.isdigit():
            _connect_tcp(sock, home, int(address), operations.partition(SEAL)[2])
        elif sys.platform != "win32" and system.stat(address).st_uid == system.geteuid():
            sock.connect(address)
        else:
            raise ConnectionError("the socket is another user's")
    except PermissionError as error:
        sock.close()
        raise NoDaemon(f"The daemon's socket cannot be reached ({error}). In a sandbox, use the MCP tools.") from None
    except (OSError, ValueError, OverflowError):
        sock.close()
        return None
    except NoDaemon:
        sock.close()
        raise
    sock.settimeout(None)
    return sock, variables.split()


def _connect_tcp(sock: _socket.socket, home: str, port: int, seal: str) -> None:
    import hmac

    sock.connect(("127.0.0.1", port))
    sock.setsockopt(_socket.IPPROTO_TCP, _socket.TCP_NODELAY, 1)
    sock.sendall(challenge := system.urandom(PROOF_SIZE))
    answer = b""
    try:
        sock.settimeout(FIRST_SILENCE)
        answer = sock.recv(2 * PROOF_SIZE)
    except TimeoutError:
        from agent_bridge.wire import liveness

        if liveness.state(liveness.noted_pid(home)):  # or else another program has the port of a daemon that crashed
            liveness.check(home, sock)
    sock.settimeout(CONNECT_TIMEOUT)
    while len(answer) < 2 * PROOF_SIZE and (more := sock.recv(2 * PROOF_SIZE - len(answer))):
        answer += more
    # A daemon of release 0.1.0 has no seal.
    is_stamped = not seal or hmac.compare_digest(answer[-STAMP_SIZE:], stamp(seal, challenge))
    if not (is_stamped and hmac.compare_digest(answer[:PROOF_SIZE], proof(home, b"daemon", port, challenge))):
        raise ConnectionError("another program has the port")
    sock.sendall(proof(home, b"caller", port, answer[PROOF_SIZE:]))


def dial(home: str, patience: float = 0) -> tuple[_socket.socket, list[str]]:
    """Connect. Start a daemon if none has answered within `patience` seconds."""
    began = time.monotonic()
    next_start = began + patience
    while not (found := connect(home)):
        now = time.monotonic()
        if now - began > START_TIMEOUT + patience:
            raise NoDaemon(f"The daemon did not start. See {home}/daemon.log.")
        if now < next_start:
            time.sleep(0.01)
            continue
        complaint = launch(launch_command("daemon", "--detach", bare=False), daemon_environment(home))
        if complaint and complaint != NO_WORD:  # one that was killed is worth another try
            raise NoDaemon(complaint)
        from agent_bridge.wire import liveness

        liveness.raise_if_known_frozen(home, liveness.noted_pid(home))  # it has the lock, and takes no more connections
        next_start = time.monotonic() + 1
    return found


def daemon_environment(home: str) -> dict[str, str]:
    return {name: value for name in KEPT if (value := getenv(name))} | {HOME_VARIABLE: home}


def launch(command: list[str], env: dict[str, str] | None = None, timeout: float | None = None) -> str:
    """Start a process that calls `detach` and then `ready`. Returns its complaint, if it has one."""
    try:  # an open session's shim can outlive its Python's library
        import subprocess
        import threading

        child = subprocess.Popen(
            command,
            env=env,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            creationflags=0x08000200 if sys.platform == "win32" else 0,  # no window, own process group
        )
    except (OSError, ImportError) as error:
        return f"agent-bridge could not start {command[0]}: {error}."
    assert child.stdout
    pids = [child.pid]
    watchdog = threading.Timer(timeout or 0, lambda: _kill(pids[-1]))
    if timeout:
        watchdog.start()
    with child.stdout:
        lines = []
        while (line := child.stdout.readline()).rstrip(b"\r\n") != b"\0" and line:
            if line.startswith(RESTARTED_AS):
                pids.append(int(line.removeprefix(RESTARTED_AS)))
            else:
                lines.append(line)
    watchdog.cancel()
    if sys.platform != "win32":
        child.wait()
    return "" if line else b"".join(lines[-5:]).decode(errors="replace").strip() or NO_WORD


def _kill(pid: int) -> None:
    if sys.platform == "win32":
        system.kill(pid, 9)
    else:
        system.killpg(pid, 9)


def detach() -> None:
    """Leave the starter's process tree, which some clients end as a whole."""
    if sys.platform == "win32":
        from agent_bridge.wire import windows

        if pid := windows.restart_outside():
            system.write(1, b"%b%d\n" % (RESTARTED_AS, pid))
            system._exit(0)
    elif system.fork():
        system._exit(0)


def ready() -> None:
    """Let `launch` return."""
    try:  # noqa: SIM105 (contextlib is not built in)
        system.write(1, b"\0\n")
    except OSError:  # the starter has gone, and others may still be waiting for us
        pass
    null = system.open("nul" if sys.platform == "win32" else "/dev/null", system.O_WRONLY)
    system.dup2(null, 1)
    system.dup2(null, 2)
    system.close(null)


def await_daemon(home: str) -> None:
    """Block until someone else has started a daemon."""
    try:
        # The daemon holds this pipe open, and opening its other end blocks until one does.
        system.close(system.open(home + "/running", system.O_RDONLY))
    except OSError:  # Windows has no such pipes
        time.sleep(2)
