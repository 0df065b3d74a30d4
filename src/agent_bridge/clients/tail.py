"""Following the end of a live session's transcript, for what its client's hooks do not say."""

from contextlib import suppress

from agent_bridge.clients import records
from agent_bridge.clients.records import Record

MOST = 1 << 20  # bytes read at one time, since the daemon waits meanwhile


class Tail:
    def __init__(self, *words: bytes) -> None:
        """Only lines that contain one of the words are decoded."""
        self._words = words
        self.rewritten = False  # so the latest records were not added to those before, but replace them
        self._position = 0
        self._last_bytes = b""  # before the position. They differ once the file has been rewritten

    def new_records(self, path: str) -> list[Record]:
        """Return the whole lines that have been added since the last call, or the latest of them."""
        with suppress(OSError, ValueError), open(path, "rb") as file:
            file.seek(self._position - len(self._last_bytes))
            self.rewritten = file.read(len(self._last_bytes)) != self._last_bytes
            start = 0 if self.rewritten else self._position
            start = file.seek(max(start, file.seek(0, 2) - MOST))
            new = file.read()
            new = new[: new.rfind(b"\n") + 1]
            if new or start != self._position:
                self._position, self._last_bytes = start + len(new), new[-200:]
            wanted = [line for line in new.splitlines() if any(word in line for word in self._words)]
            return [record for record in map(records.decode, wanted) if record]
        return []
