"""What is known of a live session beyond its hooks, from the end of its transcript."""

import time

from agent_bridge.clients import records
from agent_bridge.clients.adapter import HOOK_LATE_BY
from agent_bridge.clients.records import string
from agent_bridge.clients.tail import Tail
from agent_bridge.model.events import EventKind

WRITTEN_WITHIN = 3.0  # seconds. It writes its transcript about ten times a second
HOOKS = (b'"hookType":"agentStop"', b'"hookType":"userPromptSubmitted"')
TYPES = (
    *("user.message", "assistant.message", "abort", "session.error", "session.compaction_complete"),
    *("permission.completed", "tool.execution_complete"),
)


class Signs:
    def __init__(self) -> None:
        self._tail = Tail(*HOOKS, *(f'"type":"{name}"'.encode() for name in TYPES))
        self.heard = 0.0  # when its last prompt or dialog began. What the transcript said before then is over
        self.prompted = 0.0
        self.answer = ""  # the turn's last words
        self.stopped_at = 0  # the time in the payload of its last `agentStop` hook
        self.needs_brief = False  # it was compacted
        self._latest = 0.0  # the time of the last record of a turn
        self._stopping = 0.0  # when its `agentStop` hook began, unless the turn has gone on since
        self._change: tuple[float, EventKind, str] | None = None

    def read(self, path: str) -> None:
        new = self._tail.new_records(path)
        if self._tail.rewritten:
            self._latest = 0
        for record in new:
            at, data = records.seconds(record.get("timestamp")), record.get("data")
            self._latest = at
            match record.get("type"), data:
                case "permission.completed" | "tool.execution_complete", _ if not self._has_ended():
                    self._change = at, "busy", ""
                case _ if record.get("agentId"):  # a subagent's
                    pass
                case "user.message", _:
                    self.answer, self._change, self._stopping = "", None, 0
                case "assistant.message", dict(message):
                    self.answer = "" if message.get("toolRequests") else string(message.get("content"))
                    self._change, self._stopping = (at, "busy", ""), 0
                case "hook.start", {"hookType": "agentStop", "input": {"timestamp": int(stopped_at)}}:
                    self.stopped_at, self._stopping = stopped_at, at
                case "abort", _:
                    self._change = at, "interrupt", ""
                case "session.error", dict(error):
                    self._change = at, "fail", error_text(error)
                case "session.compaction_complete", {"success": True} if 0 < self.heard <= at:
                    self.needs_brief = True

    def _has_ended(self) -> bool:
        return bool(self._change and self._change[1] != "busy")

    def change(self, since: float) -> tuple[EventKind, str] | None:
        """Return what has happened since then without a hook: a dialog has closed, or the turn has ended."""
        if since < self._stopping < time.time() - HOOK_LATE_BY:
            return "stop", self.answer
        if self._change and self._change[0] >= since:
            return self._change[1:]
        # If the human takes a prompt back, its records are removed, and none says so.
        if self._latest < self.prompted < time.time() - WRITTEN_WITHIN:
            return "interrupt", ""
        return None


def error_text(error: records.Record) -> str:
    """Return a `session.error` in words from which a usage limit can be recognised."""
    message = string(error.get("message"))
    if error.get("errorType") == "quota" or "weekly" in string(error.get("errorCode")):
        return f"It has reached a usage limit: {message}"
    return message
