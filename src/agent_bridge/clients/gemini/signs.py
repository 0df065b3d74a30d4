"""What is known of a live session beyond its latest hook, mostly from the end of its transcript."""

from contextlib import suppress
from datetime import datetime

import msgspec

from agent_bridge.model.events import EventKind

TAIL = 1 << 20
ENDINGS = {"info": ("Request cancelled.", "User cancelled the request."), "error": ("[API Error",)}
SUMMARY_REPLY = b'"Got it. Thanks for the additional context!"'


class Record(msgspec.Struct):
    type: str
    timestamp: datetime
    content: object = None


class Signs:
    def __init__(self) -> None:
        self.position = 0
        self.heard = 0.0  # the time of its last hook
        self.quiet = 0.0  # seconds of a turn with no hook and no new record
        self.asked_to_run = ""  # the command in its last dialog
        self.resting = False  # that hook left no turn running
        self.subagents = 0  # running now; their hooks and calls look like the parent's
        self._last: Record | None = None
        self.needs_brief = False  # it was resumed or compacted

    def read(self, path: str) -> None:
        """Take in the whole lines that are new."""
        with suppress(OSError, ValueError), open(path, "rb") as log:
            size = log.seek(0, 2)
            start = log.seek(self.position if 0 < self.position <= size else max(0, size - TAIL))
            new = log.read()
            new = new[: new.rfind(b"\n") + 1]
            self.needs_brief |= bool(self.position) and SUMMARY_REPLY in new
            self.position = start + len(new)
            if new:
                self.quiet = 0
            self._last = next(filter(None, map(_turn_record, reversed(new.splitlines()))), self._last)

    def answer(self) -> str:
        last = self._last
        return last.content if last and last.type == "gemini" and isinstance(last.content, str) else ""

    def ending(self, since: float) -> tuple[EventKind, str] | None:
        """How the turn that was running at that time has ended, and why."""
        if not (last := self._last) or last.timestamp.timestamp() < max(since, self.heard):
            return None
        endings: dict[str, EventKind] = {"error": "fail", "info": "interrupt"}
        return (endings[last.type], str(last.content)) if last.type in endings else None


def _turn_record(line: bytes) -> Record | None:
    """The record on this line, if it is a step of a turn or the end of one. Others are notes on the screen."""
    with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
        record = msgspec.json.decode(line, type=Record)
        if record.type in ("user", "gemini") or str(record.content).startswith(ENDINGS.get(record.type, ())):
            return record
    return None
