"""Leaving the starter's process tree and job object on Windows, which has no `fork`.

Codex and some terminals keep all that they start in a job object, and end it as a whole. If the object lets no process
break away, the new process is created as the child of one that is outside it, since a child gets its parent's objects.
"""

# ruff: noqa: E402 (the assertion tells mypy to skip the rest on other systems)
import sys

assert sys.platform == "win32"

import _winapi
import ctypes
import msvcrt
import os
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from ctypes import byref, sizeof
from ctypes.wintypes import BOOL, DWORD, HANDLE, LPVOID, LPWSTR, WORD

import psutil

RESTARTED = "AGENT_BRIDGE_RESTARTED"
SUSPENDED, EXTENDED_STARTUP_INFO = 0x4, 0x80000
FLAGS = subprocess.CREATE_NO_WINDOW | subprocess.CREATE_NEW_PROCESS_GROUP | SUSPENDED | EXTENDED_STARTUP_INFO
PARENT_PROCESS, HANDLE_LIST = 0x20000, 0x20002
RIGHTS_OF_A_PARENT = 0x80 | 0x40 | 0x400  # to create a process, to duplicate a handle and to ask about it

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)


class StartupInfo(ctypes.Structure):
    """STARTUPINFOEXW."""

    _fields_ = (
        ("size", DWORD),
        ("titles", LPWSTR * 3),
        ("window", DWORD * 7),
        ("flags", DWORD),
        ("show", WORD * 2),
        ("reserved", LPVOID),
        ("streams", HANDLE * 3),
        ("attributes", LPVOID),
    )


class Created(ctypes.Structure):
    """PROCESS_INFORMATION."""

    _fields_ = (("process", HANDLE), ("thread", HANDLE), ("pid", DWORD), ("thread_id", DWORD))


def restart_outside() -> int:
    """Run this command again outside our job objects, with our streams. Return its pid, or 0 to carry on here."""
    if os.environ.pop(RESTARTED, ""):
        return 0
    os.environ[RESTARTED] = "1"
    try:
        # A process that breaks away may still be in an outer object, so each attempt is checked before it runs.
        with suppress(OSError):
            attempt = _create(_winapi.GetCurrentProcess(), subprocess.CREATE_BREAKAWAY_FROM_JOB)
            if not _is_in_job(attempt.process):
                return _resume(attempt)
            _winapi.TerminateProcess(attempt.process, 1)
        for parent in _foster_parents():
            with suppress(OSError):
                return _resume(_create(parent))
        return 0
    finally:
        del os.environ[RESTARTED]


def _foster_parents() -> Iterator[int]:
    """Yield handles of our ancestors that are in no job object, the oldest first, and then of the desktop's shell."""
    shell = DWORD()
    user32 = ctypes.WinDLL("user32")
    user32.GetWindowThreadProcessId(HANDLE(user32.GetShellWindow()), byref(shell))
    me = psutil.Process()
    for pid in filter(None, [*(each.pid for each in reversed(me.parents())), shell.value]):
        with suppress(psutil.Error, OSError):
            # A child also gets its parent's account, and an administrator can open the system's processes.
            if psutil.Process(pid).username() == me.username():
                handle = _winapi.OpenProcess(RIGHTS_OF_A_PARENT, False, pid)
                if pid == shell.value or not _is_in_job(handle):
                    yield handle


def _create(parent: int, flags: int = 0) -> Created:
    """Create a suspended copy of this process as a child of `parent`."""
    me, same = _winapi.GetCurrentProcess(), _winapi.DUPLICATE_SAME_ACCESS
    with ExitStack() as lent:
        streams = (HANDLE * 3)()
        for number in range(3):  # the child inherits from that parent, so the parent holds our streams for a moment
            streams[number] = handle = _winapi.DuplicateHandle(me, msvcrt.get_osfhandle(number), parent, 0, True, same)
            lent.callback(_take_back, parent, handle)
        values = {HANDLE_LIST: streams}
        if parent != me:
            values[PARENT_PROCESS] = (HANDLE * 1)(parent)
        attributes = _attribute_list(values)
        startup = StartupInfo(size=sizeof(StartupInfo), flags=subprocess.STARTF_USESTDHANDLES, streams=streams)
        startup.attributes = ctypes.addressof(attributes)
        line = ctypes.create_unicode_buffer(subprocess.list2cmdline([sys.executable, *sys.orig_argv[1:]]))
        created = Created()
        arguments = None, line, None, None, True, FLAGS | flags, None, None, byref(startup), byref(created)
        _check(kernel32.CreateProcessW(*arguments))
        return created


def _attribute_list(values: dict[int, "ctypes.Array[HANDLE]"]) -> "ctypes.Array[ctypes.c_char]":
    """The list points at the values, so the caller must keep them."""
    size = ctypes.c_size_t()
    kernel32.InitializeProcThreadAttributeList(None, len(values), 0, byref(size))
    attributes = ctypes.create_string_buffer(size.value)
    _check(kernel32.InitializeProcThreadAttributeList(attributes, len(values), 0, byref(size)))
    for key, value in values.items():
        name, length = ctypes.c_size_t(key), ctypes.c_size_t(sizeof(value))
        _check(kernel32.UpdateProcThreadAttribute(attributes, 0, name, byref(value), length, None, None))
    return attributes


def _take_back(holder: int, handle: int) -> None:
    me = _winapi.GetCurrentProcess()
    _winapi.CloseHandle(_winapi.DuplicateHandle(holder, handle, me, 0, False, _winapi.DUPLICATE_CLOSE_SOURCE))


def _resume(created: Created) -> int:
    kernel32.ResumeThread(HANDLE(created.thread))
    return int(created.pid)


def _is_in_job(process: int) -> bool:
    inside = BOOL()
    _check(kernel32.IsProcessInJob(HANDLE(process), None, byref(inside)))
    return bool(inside)


def _check(succeeded: int) -> None:
    if not succeeded:
        raise ctypes.WinError(ctypes.get_last_error())
