"""The one model that every client's transcript is read into.

A reader turns records into changes: an `Entry` takes its position, replacing what was there, and a `Cut` takes a
stretch of positions away. The role `user` is kept for what the human typed.
"""

from collections.abc import Iterator
from hashlib import sha256
from typing import Any, Literal, NamedTuple, Protocol

from msgspec import Struct

Role = Literal["user", "assistant", "peer", "tool"]
# `text` is the conversation. `subagent` is a side conversation in the same file, `notice` what the client injected.
Kind = Literal["text", "subagent", "thinking", "call", "result", "notice"]

# A position is a record's number times SLOTS, plus the entry's place in that record.
SLOTS = 1 << 16
END = 1 << 62
DIGEST = "sha256:"


def folder_digest(folder: str) -> str:
    """What stands for a folder in a transcript that records only a hash of it."""
    return DIGEST + sha256(folder.encode(errors="replace")).hexdigest()


class Said(NamedTuple):
    """One thing that a record holds, before it is given a position."""

    role: Role
    kind: Kind
    text: str
    # The paths that a tool call names, absolute or from the session's folder, each with whether the call changes it.
    files: dict[str, bool] | None = None


class Entry(Struct, omit_defaults=True):
    position: int
    role: Role
    text: str
    at: float = 0.0
    kind: Kind = "text"
    # The same in every copy that a fork makes of this entry.
    origin: str = ""
    # Whether an assistant's text ended its turn, where the client says so.
    final: bool | None = None
    files: dict[str, bool] | None = None


class Cut(Struct):
    start: int
    end: int = END


Change = Entry | Cut


class Facts(Struct):
    """What a transcript says about its session."""

    id: str = ""
    parent: str = ""
    folder: str = ""
    title: str = ""
    model: str = ""
    context_tokens: int = 0
    context_window: int = 0
    tool_calls: int = 0
    compactions: int = 0
    records: dict[str, int] = {}
    # Records that are damaged, and records of a kind that the reader does not know.
    damaged: int = 0
    unknown: int = 0

    def count(self, record: object, known: bool = True) -> None:
        name = str(record)[:40]
        if name in self.records or len(self.records) < 100:
            self.records[name] = self.records.get(name, 0) + 1
        self.unknown += not known


class Bookmark(Struct):
    """How far a transcript has been read. It is saved with the entries, so reading goes on after a restart."""

    facts: Facts
    # The number of the next record: in a file of lines, its offset.
    offset: int = 0
    # Tells a file that grew from one that was rewritten.
    seal: tuple[int, ...] = ()
    memo: dict[str, Any] = {}


class Rewritten(Exception):
    """The bookmark no longer fits the transcript, which has to be read from its start."""


class Stamp(Struct, frozen=True, array_like=True, gc=False):
    """Differs whenever a transcript has changed."""

    modified_ns: int
    size: int
    extra: str = ""


class Reader(Protocol):
    """What `clients/<name>/transcript.py` provides. None of it writes to a client's files."""

    def find(self, folder: str, part: str) -> dict[str, Stamp]:
        """The transcripts in a data folder with `part` in their address.

        It looks at the disk only through `records.stamps`, `listing` and `stamp`, so that what it looks at is watched.
        """

    def read(self, address: str, mark: Bookmark) -> Iterator[list[Change]]:
        """The changes after `mark`, which is up to date at each yield."""

    def seek(self, mark: Bookmark, position: int) -> Bookmark:
        """A bookmark at or before `position`, made from one that has passed it."""

    def resume(self, session: str) -> list[str]:
        """The command that opens that session again."""
