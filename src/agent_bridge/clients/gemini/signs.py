"""What is known of a live session beyond its latest hook, mostly from the end of its transcript."""

import re
from collections import deque
from contextlib import suppress
from datetime import datetime
from itertools import islice

import msgspec

from agent_bridge.clients.waiter import OPTION, Waiter
from agent_bridge.model.events import EventKind

TAIL = 1 << 20
ENDINGS = {"info": ("Request cancelled.", "User cancelled the request."), "error": ("[API Error",)}
LAST_HOOK_FAILED = re.compile(r"Hook\(s\) \[[^]]*agent-bridge[^]]*\] failed for event AfterAgent")
STARTS_WAITER = re.compile(rb'"toolCalls":.*' + OPTION.encode())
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
        self._latest: deque[Record] = deque(maxlen=2)  # of the steps and ends of turns
        self.needs_brief = False  # it was resumed or compacted
        self.waiter = Waiter()

    def read(self, path: str) -> None:
        """Take in the whole lines that are new."""
        with suppress(OSError, ValueError), open(path, "rb") as log:
            size = log.seek(0, 2)
            start = log.seek(self.position if 0 < self.position <= size else max(0, size - TAIL))
            new = log.read()
            new = new[: new.rfind(b"\n") + 1]
            self.needs_brief |= bool(self.position) and SUMMARY_REPLY in new
            self.waiter.started |= bool(STARTS_WAITER.search(new))
            self.position = start + len(new)
            if new:
                self.quiet = 0
            newest_first = filter(None, map(_turn_record, reversed(new.splitlines())))
            self._latest.extend(reversed(list(islice(newest_first, 2))))

    def answer(self) -> str:
        last = next((record for record in reversed(self._latest) if record.type != "warning"), None)
        return last.content if last and last.type == "gemini" and isinstance(last.content, str) else ""

    def ending(self, since: float) -> tuple[EventKind, str] | None:
        """How the turn that was running at that time has ended, and why."""
        if not self._latest or (last := self._latest[-1]).timestamp.timestamp() < max(since, self.heard):
            return None
        if last.type == "warning":  # our hook could not run, as happens while an upgrade replaces its files
            return "stop", self.answer()
        endings: dict[str, EventKind] = {"error": "fail", "info": "interrupt"}
        return (endings[last.type], str(last.content)) if last.type in endings else None


def _turn_record(line: bytes) -> Record | None:
    """The record on this line, if it is a step of a turn or the end of one. Others are notes on the screen."""
    with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
        record = msgspec.json.decode(line, type=Record)
        if record.type in ("user", "gemini") or str(record.content).startswith(ENDINGS.get(record.type, ())):
            return record
        if record.type == "warning" and LAST_HOOK_FAILED.match(str(record.content)):
            return record
    return None
