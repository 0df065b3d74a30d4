"""A live session's title. Claude Code makes one up after the first prompt, and writes it only to the transcript."""

import glob
from pathlib import Path

from agent_bridge.clients.records import string
from agent_bridge.clients.tail import Tail


class Titles:
    def __init__(self) -> None:
        self._tail = Tail(b'"ai-title"', b'"custom-title"')
        self._path = self._made_up = self._chosen = ""

    def find(self, folders: list[Path], id: str) -> str:
        """Return the transcript of a session that no hook has reported yet."""
        if not self._path:
            found = (path for folder in folders for path in folder.glob(f"projects/*/{glob.escape(id)}.jsonl"))
            self._path = str(next(found, ""))
        return self._path

    def latest(self, transcript: str) -> str:
        for record in self._tail.new_records(transcript):
            self._made_up = string(record.get("aiTitle")) or self._made_up
            self._chosen = string(record.get("customTitle")) or self._chosen
        return self._chosen or self._made_up
