"""The one way to run git: with a time limit, no prompt, and none of the repository's hooks unless they are asked for.

Every function here blocks, so the daemon calls them in a thread and never inside a transaction.
"""

import os
import subprocess
from collections.abc import Mapping

from agent_bridge.system import processes

TIME_LIMIT = 120.0
# A checkout of a large repository, or one that downloads large files, needs longer.
CHECKOUT_TIME_LIMIT = 900.0

# Git sets these for its hooks. If we inherited them, they would point every command at another repository.
_LOCATORS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_PREFIX"}
# Optional locks would get in an agent's way, and a file monitor is a program that the repository names.
_OPTIONS = ("--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.quotePath=false")
_NO_HOOKS = ("-c", f"core.hooksPath={os.devnull}")


class GitFailed(Exception):
    """Git refused, could not start or ran out of time. The text is the reason, in git's words where it gave one."""


def attempt(
    folder: str,
    *args: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float = TIME_LIMIT,
    hooks: bool = False,
) -> subprocess.CompletedProcess[bytes]:
    """Run git and return its exit status and raw output, for commands whose exit status is an answer."""
    command = ["git", *_OPTIONS, *(() if hooks else _NO_HOOKS), *args]
    variables = {name: value for name, value in os.environ.items() if name not in _LOCATORS}
    variables |= {"GIT_TERMINAL_PROMPT": "0", "GIT_EDITOR": ":", "LANGUAGE": "en", **(env or {})}
    pipe = subprocess.PIPE
    try:
        process = subprocess.Popen(command, cwd=folder, env=variables, stdin=pipe, stdout=pipe, stderr=pipe)
    except OSError as error:
        raise GitFailed(f"git could not start in {folder}: {error}") from None
    with process:
        try:
            output, errors = process.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            processes.end_with_children(process.pid)
            raise GitFailed(f"`git {args[0]}` did not finish within {timeout:g} seconds.") from None
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def run(
    folder: str,
    *args: str,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    timeout: float = TIME_LIMIT,
    hooks: bool = False,
) -> str:
    """Run git and return its output as text. Raises `GitFailed` unless it succeeds."""
    done = attempt(folder, *args, stdin=stdin, env=env, timeout=timeout, hooks=hooks)
    if done.returncode:
        raise GitFailed(reason(done))
    return done.stdout.decode(errors="replace")


def paths(folder: str, *args: str) -> list[str]:
    """Run a command that has `-z`, and return its entries as the file system names them, even if not in UTF-8."""
    done = attempt(folder, *args)
    if done.returncode:
        raise GitFailed(reason(done))
    return [os.fsdecode(entry) for entry in done.stdout.split(b"\0") if entry]


def reason(done: subprocess.CompletedProcess[bytes]) -> str:
    """Say why a command failed."""
    said = (done.stderr or done.stdout).decode(errors="replace").strip()
    return said or f"git exited with status {done.returncode}."


def author(folder: str) -> dict[str, str]:
    """Return the `env` for a commit of ours. It is empty if the user has told git who they are."""
    if attempt(folder, "-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT").returncode == 0:
        return {}
    name, email = "agent-bridge", "agent-bridge@localhost"
    return {
        "GIT_AUTHOR_NAME": name,
        "GIT_AUTHOR_EMAIL": email,
        "GIT_COMMITTER_NAME": name,
        "GIT_COMMITTER_EMAIL": email,
    }
