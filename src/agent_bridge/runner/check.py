"""The process that runs one check. It talks to the daemon through files, so either can end without the other.

Beside the order `KEY.order` it holds `KEY.lock`, names itself in `KEY.pid`, and leaves the result in `KEY.result`.
"""

import os
import re
import signal
import subprocess
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec
from filelock import FileLock, Timeout

from agent_bridge.model.checks import CHECK_VARIABLE, CheckOrder, CheckRun, Verdict
from agent_bridge.model.process import JOB_VARIABLE, mark
from agent_bridge.runner import tree
from agent_bridge.search.masking import mask
from agent_bridge.system import processes, repos, search_path
from agent_bridge.wire import dial

MOST_OUTPUT = 32_000  # bytes, from the end
# What a shell answers when a command is not executable or not found. 9009 is the Windows shell's.
CANNOT_START = (126, 127, 9009)
_UNWANTED = re.compile("TMUX|TMUX_PANE|GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX)")
# Colours and cursor moves, and the part of a line that a progress bar has written over.
_TERMINAL_NOISE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|^.*\r(?=[^\r\n])", re.M)


def main(args: list[str]) -> None:
    home, order_file = args[0], Path(args[1])
    dial.detach()
    lock = FileLock(order_file.with_suffix(".lock"))
    try:
        lock.acquire(timeout=0)
    except Timeout:  # a daemon that has since ended started one too
        return dial.ready()
    order = msgspec.json.decode(order_file.read_bytes(), type=CheckOrder)
    environment = _environment(order, home)
    signal.signal(signal.SIGTERM, lambda *_: _abandon())
    _write(order_file.with_suffix(".pid"), processes.identity(os.getpid()))
    dial.ready()
    _write(order_file.with_suffix(".result"), _run(order, environment))
    if dial.endpoint(home)[0]:  # a daemon that was stopped has removed this, and stays stopped
        with suppress(dial.NoDaemon):
            dial.dial(home)  # if it has crashed meanwhile, this starts another to take the result
    os._exit(0)


def _environment(order: CheckOrder, home: str) -> dict[str, str]:
    """The daemon has few of the user's variables, so the check takes those of whoever did the work."""
    variables = dict(os.environ)
    for process in filter(processes.alive, order.environments):
        if theirs := processes.environment(process[0]):
            variables |= theirs
            break
    variables |= order.variables
    variables["PATH"] = search_path.completed(variables.get("PATH", os.defpath), home)
    ours = {JOB_VARIABLE: mark(processes.identity(os.getpid())), CHECK_VARIABLE: "1", "PWD": order.folder}
    return {name: value for name, value in variables.items() if not _UNWANTED.fullmatch(name)} | ours


def _run(order: CheckOrder, environment: dict[str, str]) -> CheckRun:
    shown, commit, began = mask(order.command), repos.head(repos.locate(order.folder)), time.monotonic()
    try:
        shell = subprocess.Popen(
            order.command,
            shell=True,
            cwd=order.folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # so that a `kill 0` in it does not reach us
        )
    except (OSError, ValueError) as error:
        return CheckRun(shown, "broken", output=str(error))
    end = bytearray()
    reader = threading.Thread(target=_keep_end, args=(shell.stdout, end), daemon=True)
    reader.start()
    status = None
    with suppress(subprocess.TimeoutExpired):
        status = shell.wait(order.time_limit)
    seconds = round(time.monotonic() - began, 2)
    # This also ends what the command has left running, which would hold the pipe open.
    tree.end(processes.identity(os.getpid()), session=shell.pid)
    reader.join(2)
    output = _TERMINAL_NOISE.sub("", mask(end.decode(errors="replace")))[-MOST_OUTPUT:]
    verdict: Verdict = "passed" if status == 0 else "broken" if status in CANNOT_START else "red"
    return CheckRun(shown, verdict, status, commit, seconds, status is None, output)


def _keep_end(pipe: IO[bytes], end: bytearray) -> None:
    while chunk := os.read(pipe.fileno(), 65_536):
        end += chunk
        del end[: -2 * MOST_OUTPUT]  # twice what is kept, so that a secret across the cut is still whole for masking


def _abandon() -> None:
    tree.end(processes.identity(os.getpid()))
    os._exit(1)


def _write(path: Path, value: object) -> None:
    """Write the file whole or not at all."""
    draft = path.with_suffix(".new")
    draft.write_bytes(msgspec.json.encode(value))
    draft.replace(path)
