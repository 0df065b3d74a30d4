"""Urgent mail that is unread, and the file in which the board dialect's scripts look for it."""

import logging

from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Service
from agent_bridge.model.text import one_line
from agent_bridge.store import pending, records
from agent_bridge.store.database import Tx

log = logging.getLogger(__name__)
MOST = 20  # of the questions, and of the urgent messages
MOST_READERS = 500
URGENT_FILE = "P0_PENDING.txt"
WANTED = "urgent file wanted"


def unread_urgent(tx: Tx) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for message, reader in pending.urgent(tx, MOST_READERS):
        found.setdefault(f"m{message}", []).append(reader)
    return dict(list(found.items())[:MOST])


def urgent_rows(urgent: dict[str, list[str]], word: str = "URGENT") -> list[str]:
    return [f"{word} {ref} is unread by {one_line(', '.join(readers), 400)}." for ref, readers in urgent.items()]


class UrgentFile(Service):
    """Keeps the file while urgent mail is unread, once the board dialect has been used here.

    It holds references and names, and no sender's words.
    """

    _wanted = False
    watching = True
    _written: str | None = None

    async def start(self) -> None:
        self._wanted = bool(records.fact(self.hub.store.tx, WANTED))
        self.hub.store.on_commit.append(self._refresh)
        self._refresh()

    def want(self) -> None:
        if not self._wanted:
            self._wanted = self.watching = True
            self.hub.spawn(self.hub.run(lambda ctx: records.set_fact(ctx.tx, WANTED, 1)))

    def _refresh(self) -> None:
        if not self.watching:
            return
        unread = unread_urgent(self.hub.store.tx) if self._wanted else {}
        text = "".join(f"{row}\n" for row in urgent_rows(unread))
        self.watching = bool(text)
        if text == self._written:
            return
        self._written, path = text, self.hub.home / URGENT_FILE
        try:
            if text:
                path.write_text(text, "utf-8")
            else:
                path.unlink(missing_ok=True)
        except OSError as error:
            log.warning("%s cannot be kept: %s", path, error)


def note_urgent(ctx: Context, event: events.Posted) -> None:
    message = event.message
    if message.priority == "urgent":
        ctx.hub.service(UrgentFile).watching = True
