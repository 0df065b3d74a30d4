"""Finding out whose program is at the other end of a TCP connection on loopback.

Any user of a machine can reach a loopback port, and can hold it while the daemon is down. A secret that they capture
there is of no use to them, because the daemon serves only connections that its own user has opened.
"""

import os
import socket
import struct
import sys
from contextlib import suppress
from typing import Any

import psutil

Address = tuple[str, int]

# Linux answers questions about one socket over netlink; see sock_diag(7).
NETLINK_SOCK_DIAG, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST = 4, 20, 1
ALL_STATES, NO_COOKIE = 0xFFFF_FFFF, b"\xff" * 8
HEADER = struct.Struct("=IHHII")
REQUEST = struct.Struct("=BBxxI2s2s16s16s4x8s")
ANSWER = struct.Struct("=6x2s56xII")  # the port that it is connected to, its user and its inode


def is_ours(connection: socket.socket) -> bool:
    """Say whether this user opened an accepted connection. Root counts too, since it can read our files anyway.

    On Linux this takes microseconds. Elsewhere it looks through a table of connections or processes.
    """
    try:
        theirs, ours = connection.getpeername(), connection.getsockname()
    except OSError:
        return False
    if sys.platform == "linux":
        if (owner := _linux_owner(theirs, ours)) is not None:
            return owner in (os.geteuid(), 0)
        if "microsoft" in os.uname().release.lower():
            return True  # under WSL a Windows browser can reach us directly, and Linux has no record of its socket
    return _held_by_our_process(theirs, ours)


def _linux_owner(theirs: Address, ours: Address) -> int | None:
    """Return the user id of the socket at `theirs`, -1 if it has been closed, or None if the kernel does not say."""
    if sys.platform != "linux":
        return None
    ports = [port.to_bytes(2) for _, port in (theirs, ours)]
    hosts = [socket.inet_aton(host) for host, _ in (theirs, ours)]
    request = REQUEST.pack(socket.AF_INET, socket.IPPROTO_TCP, ALL_STATES, *ports, *hosts, NO_COOKIE)
    header = HEADER.pack(HEADER.size + REQUEST.size, SOCK_DIAG_BY_FAMILY, NLM_F_REQUEST, 0, 0)
    try:
        with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, NETLINK_SOCK_DIAG) as kernel:
            kernel.send(header + request)
            answer = kernel.recv(4096)
    except OSError:  # some sandboxes have no netlink
        return None
    if HEADER.unpack_from(answer)[1] != SOCK_DIAG_BY_FAMILY:
        return None
    port, owner, inode = ANSWER.unpack_from(answer, HEADER.size)
    # A closed socket lingers with no inode, and is then listed as root's.
    return int(owner) if inode and port == ports[1] else -1


def _held_by_our_process(theirs: Address, ours: Address) -> bool:
    def is_it(each: Any) -> bool:
        return _address(each.laddr) == theirs and _address(each.raddr) == ours

    user = psutil.Process().username()
    try:
        pids = [each.pid for each in psutil.net_connections("tcp") if each.pid and is_it(each)]
    except psutil.AccessDenied:  # macOS shows a user only the sockets of their own processes, one process at a time
        pids = psutil.pids()[::-1]
    for pid in pids:
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.username() == user and any(map(is_it, process.net_connections("tcp"))):
                return True
    return False


def _address(pair: Address | tuple[()]) -> Address | None:
    return (pair[0].removeprefix("::ffff:"), pair[1]) if pair else None
