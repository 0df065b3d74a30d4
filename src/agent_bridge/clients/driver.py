"""What a job's runner asks of a client. Each client's `launch` module has a `DRIVER`.

A driver enforces the job's access whatever the user's own settings allow, and always gives the client our server.
The daemon loads all drivers, so they import late whatever is slow to load.
"""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from pathlib import Path
from typing import Any, ClassVar, Protocol

import msgspec

from agent_bridge.clients import records
from agent_bridge.model.jobs import Ask, AskKind, Ending, Plan, Verdict
from agent_bridge.model.limits import Allowance
from agent_bridge.model.sessions import Access
from agent_bridge.model.text import MARK
from agent_bridge.wire.home import launch_command

Json = dict[str, Any]


class ClientFailed(Exception):
    """The text is the client's own reason."""


class Host(Protocol):
    """The runner, as a driver sees it."""

    home: str
    stderr: bytes  # the end of what the client has written there

    def spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        """Run in the background. If it raises, the job fails."""

    def show(self, output: str) -> None: ...

    def took(self, text: str) -> None:
        """What was said with this text has entered the conversation."""

    def used(self, input_tokens: int = 0, output_tokens: int = 0, cost: float | None = None) -> None:
        """More tokens, and the whole conversation's cost so far."""

    def has_used(self, allowance: Allowance | None) -> None:
        """How much of its plan's allowance the client says is used."""

    async def ask(self, ask: Ask) -> Verdict:
        """Cancel it to withdraw the request."""

    def answered(self, text: str) -> None:
        """A turn's last words."""

    def rests(self, status: Ending = "done", reason: str = "") -> None:
        """The client has dealt with all that was said to it, or cannot."""


class Driver:
    program: str
    # Regular expressions for the variables that tie a process to a session of this client. No job inherits them.
    session_variables: ClassVar[tuple[str, ...]] = ()
    choices: ClassVar[tuple[str, ...]] = ()  # which of `effort` and `profile` it can pass on
    joins_turns: ClassVar[bool] = True  # else what is said during a turn cuts it short

    stdin: asyncio.StreamWriter
    stdout: asyncio.StreamReader

    def __init__(self, host: Host, plan: Plan) -> None:
        self.host, self.plan = host, plan
        self.folder = plan.worktree or plan.folder
        self.server = launch_command("mcp", "--home", host.home)

    @staticmethod
    def idle_arguments(access: Access) -> list[str]:
        """The arguments, if the client does nothing until it is spoken to, and so can be started ahead of its plan."""
        return []

    def arguments(self, env: dict[str, str]) -> list[str]:
        """The client's arguments. It may add to the environment."""
        raise NotImplementedError

    async def open(self) -> str:
        """Start, resume or fork the conversation, once the process runs. Returns the client's id for it."""
        raise NotImplementedError

    def say(self, text: str) -> None:
        """Start a turn, or steer the one that is running."""
        raise NotImplementedError

    def is_inside(self, path: str) -> bool:
        """Whether a path leads into the job's folder, once its links are followed."""
        return Path(self.folder, Path(path).expanduser()).resolve().is_relative_to(self.folder)

    def write(self, message: Json) -> None:
        self.stdin.write(msgspec.json.encode(message) + b"\n")

    async def messages(self) -> AsyncIterator[Json]:
        async for line in self.stdout:
            if message := records.decode(line):
                yield message
            else:
                self.printed(line)

    def printed(self, line: bytes) -> None:
        """Output that is no part of the protocol, such as a wrapper script's."""


def ask_for(kind: AskKind, tool: str, detail: str, request: Json, sandbox: str = "", exact: bool = False) -> Ask:
    whole = msgspec.json.encode(request, order="sorted").decode()
    return Ask(kind, tool, detail or whole, whole, sandbox, exact)


def new_uuid() -> str:
    import uuid

    return str(uuid.uuid4())


def diff(path: str, old: str, new: str) -> str:
    import difflib

    return "\n".join(difflib.unified_diff(old.splitlines(), new.splitlines(), path, path, lineterm="")) or path


def denial(tool: str, verdict: Verdict) -> str:
    """For a client whose protocol has no place for the reason."""
    return f"{MARK} Your request ({tool}) was not carried out. {verdict.reason}\nGo on with the task without it."
