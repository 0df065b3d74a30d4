"""What the scripted model hears and what it can do, in terms that fit every client."""

import re
import threading
from dataclasses import dataclass, field
from typing import NamedTuple


class Piece(NamedTuple):
    """One text in a request. `role` is system, developer, user, assistant or tool (a tool's result)."""

    role: str
    text: str


@dataclass
class Request:
    client: str
    session: str  # the client's own id; Gemini CLI sends none, so there it is one made up for the window
    pieces: list
    body: dict = field(repr=False)
    side: str = ""  # "title" or "summary" for a request that is no step of a turn
    at: float = 0  # time.monotonic() on arrival
    headers: object = field(default=None, repr=False)

    @property
    def new(self):
        """The pieces that came after the model's last output."""
        last = max((at for at, piece in enumerate(self.pieces) if piece.role == "assistant"), default=-1)
        return self.pieces[last + 1 :]

    @property
    def text(self):
        """The newest input, which is what rules and waits match."""
        return "\n".join(piece.text for piece in self.new)

    @property
    def result(self):
        """What the model's last call returned."""
        return "\n".join(piece.text for piece in self.new if piece.role == "tool")

    def roles(self, text):
        """The role of each time that `text` stands in the whole context, the model's own output aside."""
        return [role for role, held in self.pieces if role != "assistant" for _ in range(held.count(text))]

    def matches(self, pattern):
        """`pattern` is a substring of the newest input, a compiled expression, or a function of the request."""
        if callable(pattern):
            return bool(pattern(self))
        return bool(pattern.search(self.text)) if isinstance(pattern, re.Pattern) else pattern in self.text


@dataclass
class Say:
    """End the turn with this text."""

    text: str


class Call:
    """Call a tool of the MCP server `bridge`."""

    def __init__(self, tool, /, **arguments):
        self.tool, self.arguments = tool, arguments


@dataclass
class Shell:
    """Run a command with the client's shell tool. `options` are further arguments of that tool."""

    command: str
    options: dict = field(default_factory=dict)


@dataclass
class Write:
    """Create a file, by its absolute path, with the client's editing tool."""

    path: object
    text: str


@dataclass
class Native:
    """Call any tool by the name that this client gives it."""

    name: str
    arguments: dict
    namespace: str | None = None  # Codex only


class UsageLimit:
    """Refuse the request as the provider does when the quota is spent."""


class Hold:
    """Keep the response back until `release()`, then answer the same request with the next step."""

    def __init__(self):
        self.request = None
        self.arrived, self.released = threading.Event(), threading.Event()

    def reached(self, timeout=60):
        assert self.arrived.wait(timeout), "No request reached the hold"
        return self.request

    def release(self):
        self.released.set()
