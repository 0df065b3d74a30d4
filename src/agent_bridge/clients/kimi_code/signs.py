"""What is known of a live session beyond its latest hook."""

import hashlib
import time
from contextlib import suppress
from pathlib import Path

from agent_bridge.clients.adapter import Json
from agent_bridge.clients.tail import Tail
from agent_bridge.clients.waiter import OPTION, Waiter

JUST_TYPED = 60.0  # seconds


class Signs:
    def __init__(self) -> None:
        self.transcript = ""
        self.settings: Json = {}  # its config.toml, as it was when the session was first heard of
        self.in_terminal = False  # it is no session of a server, such as `kimi web`
        self.attended = False  # somebody has typed a prompt into it, so it is no run with `-p`
        self.needs_brief = False  # it was resumed or compacted
        self.background_calls: set[str] = set()  # the tool calls whose commands went on in the background
        self.waiter = Waiter()
        self.ended_at = 0.0  # when the last turn in its transcript ended, or 0 while one runs
        self._tail = Tail(b'"type":"turn.prompt"', b'"type":"turn.ended"', b'"type":"task.started"')
        self._started = self._ended = -1  # the numbers of the latest turns

    def read(self) -> None:
        for record in self._tail.new_records(self.transcript):
            match record:
                case {"type": "turn.prompt"}:
                    self.ended_at = 0
                case {"type": "turn.ended", "turnId": int(turn), "time": int(milliseconds)}:
                    self._ended, self.ended_at = turn, milliseconds / 1000
                case {"type": "task.started", "info": {"detached": True, "parentToolCallId": str(call)} as task}:
                    self.background_calls.add(call)
                    self.waiter.started |= OPTION in str(task.get("command"))

    def note_prompt(self, prompt: str, folder: str) -> None:
        """No hook tells a window from a run with `-p`, but only a window keeps a history of what was typed."""
        if self.attended or not self.in_terminal:
            return
        name = hashlib.md5(folder.encode(), usedforsecurity=False).hexdigest()
        history = Path(self.transcript).parents[5] / "user-history" / f"{name}.jsonl"
        with suppress(OSError):
            if time.time() - history.stat().st_mtime < JUST_TYPED:
                latest = Tail(b"content").new_records(str(history))[-3:]
                self.attended = any(entry.get("content") == prompt.strip() for entry in latest)

    def is_current(self, hook: str, turn: object) -> bool:
        """Note a hook of the main agent's, and return whether it has not been overtaken by a later one."""
        if not isinstance(turn, int):
            return True
        if hook in ("Stop", "Interrupt"):
            self._ended = max(self._ended, turn)
            return turn >= self._started
        self._started = turn
        return turn != self._ended
