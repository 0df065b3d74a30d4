"""Answers the daemon's questions about usage, inside the indexer process."""

import logging
import time
from pathlib import Path

import apsw
from msgspec import DecodeError, Raw, msgpack

from agent_bridge.model.errors import Unavailable
from agent_bridge.model.usage import UsageQuestion
from agent_bridge.search.protocol import Progress, Reply
from agent_bridge.search.usage import sums
from agent_bridge.search.usage.meter import Meter
from agent_bridge.system.databases import remove_database

log = logging.getLogger(__name__)

SLICE_SECONDS = 0.25
DAMAGE = (apsw.CorruptError, apsw.NotADBError, apsw.SQLError, DecodeError)


class UsageDesk:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._meter: Meter | None = None

    def reply(self, question: UsageQuestion, folders: dict[str, list[str]], patient: bool) -> Reply:
        try:
            try:
                return self._reply(question, folders, patient)
            except DAMAGE as error:
                log.warning("Usage will be counted again from the transcripts: %r", error)
                self.close()
                remove_database(self._path)
                return self._reply(question, folders, patient)
        except apsw.Error as error:
            self.close()
            hint = "Check the disk's free space and the file's permissions."
            return Reply(error=(Unavailable.code, f"{self._path} cannot be used: {error}. {hint}"))

    def close(self) -> None:
        meter, self._meter = self._meter, None
        if meter:
            meter.db.close(True)

    def _reply(self, question: UsageQuestion, folders: dict[str, list[str]], patient: bool) -> Reply:
        if not self._path.exists():
            self.close()
        meter = self._meter = self._meter or Meter(self._path)
        deadline = time.monotonic() + SLICE_SECONDS
        behind = meter.catch_up(folders, question.since, lambda: time.monotonic() > deadline)
        building = Progress(*behind) if behind else None
        if building and patient:
            return Reply(building=building)
        return Reply(Raw(msgpack.encode(sums.answer(meter, question))), building=building)
