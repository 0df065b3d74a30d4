"""Hints: the next step that a text suggests, written once and spelled in the syntax of whoever reads it.

Each interface says who is reading, with `reading`. No text is ever searched for hints, so a peer's words can neither
pass for one nor be changed.

- In a refusal or a `render`, put the hint in an f-string: `f"The rest: {hint('read', ref='t7').bare}"`.
- In a message, which is stored and read later, pass a list: `notify(ctx, to, ["Give up with ", hint(...), "."])`.
  The text is stored in plain words, and the hints beside it, each with its place in the text.
"""

import json
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from msgspec import Struct

# The operations that hints name, each with the arguments that come without a flag on the command line.
# This floor cannot import the catalog, so a test holds both tables to it.
POSITIONAL: dict[str, tuple[str, ...]] = {
    "approvals": (),
    "brief": ("of",),
    "cancel": ("ref",),
    "conflicts": (),
    "decide": ("approval", "decision"),
    "delegate": ("to", "prompt"),
    "digest": (),
    "group": ("name",),
    "handoff": ("source", "to"),
    "inbox": (),
    "jobs": ("ref",),
    "land": ("refs",),
    "landings": (),
    "log": (),
    "me": (),
    "needs": (),
    "prune": ("refs",),
    "read": ("ref",),
    "reassign": ("task", "to"),
    "report": ("task", "status"),
    "resume": ("ref",),
    "save": ("title", "body"),
    "search": ("query",),
    "send": ("to", "text"),
    "settings": ("folder",),
    "spawn": ("client", "prompt"),
    "status": (),
    "tasks": ("ids",),
    "watch": (),
    "who": (),
}
NO_TOOL = {
    *(
        "approvals",
        "conflicts",
        "digest",
        "jobs",
        "landings",
        "log",
        "needs",
        "prune",
        "reassign",
        "resume",
        "settings",
    ),
    *("status", "watch"),
}


class Blank(Struct, frozen=True):
    """A value that the reader fills in, such as RESULT."""

    blank: str


Value = str | int | bool | Blank


class Hint(Struct, frozen=True):
    op: str
    arguments: dict[str, Value] = {}

    def __str__(self) -> str:
        """Spell it for the inside of a sentence."""
        return _reader.get().in_sentence(self)

    @property
    def bare(self) -> str:
        """Spell it for the end of a line, from where it can be copied."""
        return _reader.get().spell(self)


def hint(op: str, /, **arguments: Value) -> Hint:
    """Name an operation and its arguments. With none, the hint only names the operation."""
    return Hint(op, arguments)


def call(name: str, arguments: dict[str, Value], true: str = "true") -> str:
    """Write a call as models and programs make it."""
    return f"{name}({keywords(arguments, true)})"


def keywords(arguments: dict[str, Value], true: str = "true") -> str:
    def value(given: Value) -> str:
        if isinstance(given, Blank):
            return given.blank
        return true if given is True else json.dumps(given, ensure_ascii=False)

    return ", ".join(f"{key}={value(given)}" for key, given in arguments.items())


class Syntax:
    """The command line's syntax. Other interfaces fall back on it for the operations that they lack."""

    urgent = "URGENT"  # what this reader calls mail that cannot wait

    def own(self, hint: Hint) -> str | None:
        """Spell the hint in this interface's own way, if it has one."""
        return None

    def spell(self, hint: Hint) -> str:
        return self.own(hint) or _command(hint)

    def in_sentence(self, hint: Hint) -> str:
        return self.own(hint) or f"`{_command(hint)}`"

    def tool(self, op: str, argument: str = "") -> str:
        """Name an operation, and perhaps one of its arguments, to a reader who has not just called the bridge."""
        named = self.in_sentence(Hint(op))
        return f"{named} with {self.argument(op, argument)}" if argument else named

    def argument(self, op: str, name: str) -> str:
        return name.upper() if name in POSITIONAL[op] else f"`{_flag(name)}`"

    def setting(self, hint: Hint) -> str:
        return f"`{' '.join(_words(hint))}`"


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _command(hint: Hint) -> str:
    ref = str(hint.arguments.get("ref"))
    if hint.op == "read" and len(hint.arguments) == 1 and re.fullmatch(r"diff:t\d+", ref):
        return f"agent-bridge diff {ref.removeprefix('diff:')}"  # that command shows the patch in colour
    return " ".join(["agent-bridge", hint.op, *_words(hint)])


def _words(hint: Hint) -> list[str]:
    words = []
    for name, given in hint.arguments.items():
        if name not in POSITIONAL[hint.op]:
            words.append(_flag(name))
        if given is not True:
            words.append(given.blank if isinstance(given, Blank) else shlex.quote(str(given)))
    return words


class Tools(Syntax):
    def own(self, hint: Hint) -> str | None:
        if hint.op in NO_TOOL:
            return None
        return call(hint.op, hint.arguments) if hint.arguments else f"`{hint.op}`"

    def tool(self, op: str, argument: str = "") -> str:
        return f"the bridge's {op} tool with {argument}" if argument else f"the bridge's {op} tool"

    def argument(self, op: str, name: str) -> str:
        return f"`{name}`"

    def setting(self, hint: Hint) -> str:
        return keywords(hint.arguments)


class Python(Syntax):
    def own(self, hint: Hint) -> str:
        return call(f"bridge.{hint.op}", hint.arguments, true="True")

    def argument(self, op: str, name: str) -> str:
        return f"`{name}`"

    def setting(self, hint: Hint) -> str:
        return keywords(hint.arguments, true="True")


COMMANDS, TOOLS, PYTHON = Syntax(), Tools(), Python()
_reader: ContextVar[Syntax] = ContextVar("reader", default=TOOLS)


def commands(*steps: Hint) -> str:
    """Spell hints for the human, one command on each line."""
    return "\n".join(map(COMMANDS.spell, steps))


def reader() -> Syntax:
    return _reader.get()


@contextmanager
def reading(syntax: Syntax) -> Iterator[None]:
    """Spell hints in that syntax until the block ends."""
    before = _reader.set(syntax)
    try:
        yield
    finally:
        _reader.reset(before)


def argument(op: str, name: str) -> str:
    """Name one argument of an operation, as the present reader gives it."""
    return reader().argument(op, name)


def setting(op: str, /, **arguments: Value) -> str:
    """Spell the arguments to add when the reader repeats the call that it has just made."""
    return reader().setting(Hint(op, arguments))


Wording = str | Sequence[str | Hint]


class Placed(Struct, frozen=True):
    """A hint, and the characters of a stored text that spell it."""

    start: int
    end: int
    hint: Hint


def fix(wording: Wording, syntax: Syntax) -> tuple[str, list[Placed]]:
    """Return the text to store, with its hints in that syntax, and the place of each."""
    if isinstance(wording, str):
        return wording, []
    text, placed = "", []
    for at, part in enumerate(wording):
        if isinstance(part, Hint):
            following = wording[at + 1] if at + 1 < len(wording) else ""
            words = _before(following if isinstance(following, str) else " ", part, syntax)
            placed.append(Placed(len(text), len(text) + len(words), part))
            text += words
        else:
            text += part
    return text, placed


def parts(text: str, placed: Sequence[Placed]) -> list[str | Hint]:
    """Take a stored text apart again. It may be only the start of the whole."""
    found: list[str | Hint] = []
    end = 0
    for each in placed:
        if each.end <= len(text):
            found += [text[end : each.start], each.hint]
            end = each.end
    return [*found, text[end:]]


def respell(text: str, placed: Sequence[Placed]) -> str:
    """Return a stored text with its hints in the present reader's syntax."""
    return fix(parts(text, placed), reader())[0] if placed else text


def _before(following: str, hint: Hint, syntax: Syntax) -> str:
    return syntax.spell(hint) if following[:1] in ("", "\n") else syntax.in_sentence(hint)
