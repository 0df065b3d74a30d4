"""Tells a rewind from a second window. In both, a turn begins from the same parent as an earlier turn.

A rewind drops the turns that it replaces, while two windows keep all of theirs. Current releases write a marker beside
the first prompt after a rewind. Older ones do not, so there a fork counts as a rewind until the dropped branch goes on.
"""

from agent_bridge.clients.records import Record, string
from agent_bridge.model.transcript import Cut


class Branches:
    def __init__(self, memo: Record) -> None:
        self._memo = memo
        # The position of the turn that follows each parent.
        self._turns: dict[str, int] = memo.setdefault("turns", {})
        # What each presumed rewind has dropped, by the id of the last record in it.
        self._dropped: dict[str, tuple[int, int]] = memo.setdefault("dropped", {})

    def begin_turn(self, record: Record, position: int, is_prompt: bool) -> list[Cut]:
        memo = self._memo
        self._settle()
        marked = memo.pop("marked", False)
        parent = string(record.get("parentUuid"))
        # A missing parent means the very start only in releases that also number their turns.
        if not parent and "turnPosition" in record:
            parent = "start"
        replaced = self._turns.get(parent)
        if parent and (is_prompt or replaced is not None):
            self._turns[parent] = position
        if replaced is None:
            return []
        if "turnPromptId" in record and not marked:
            memo["fork"] = replaced, position
            return []
        cut = self._cut(replaced, position)
        if not marked and memo.get("last"):
            self._dropped[memo["last"]] = cut.start, cut.end
        return [cut]

    def mark_rewind(self) -> list[Cut]:
        """Takes in the marker, which may stand just after the prompt or before it."""
        if fork := self._memo.pop("fork", None):
            return [self._cut(*fork)]
        self._memo["marked"] = True
        return []

    def revived(self, record: Record) -> tuple[int, int] | None:
        """Gives the dropped positions that this record continues, if any: they belong to another window after all."""
        span = self._dropped.pop(string(record.get("parentUuid")), None) if self._dropped else None
        if span:
            self._memo["shared"] = True
        return span

    def passed(self, record: Record) -> None:
        if "uuid" in record:
            self._memo["last"] = string(record["uuid"])

    def _settle(self) -> None:
        if self._memo.pop("fork", None):
            self._memo["shared"] = True

    def _cut(self, start: int, end: int) -> Cut:
        if self._memo.get("shared"):
            # Later turns may be the other window's, so only the one turn is dropped.
            end = min([each for each in self._turns.values() if each > start], default=end)
        return Cut(start, end)
