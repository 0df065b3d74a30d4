"""Getting text out of the bridge's files, in steps so short that other calls go on.

An erasure is recorded before it begins and until it has ended, so a daemon that finds one does all of it again.
"""

import asyncio
from contextlib import suppress

import msgspec

from agent_bridge.core import history
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.errors import BridgeError, Refused, Unavailable
from agent_bridge.store import messages, texts
from agent_bridge.store.database import PAUSE
from agent_bridge.store.forgetting import erasure, scrubbing
from agent_bridge.store.forgetting.selection import Selection, shared_names

LOG_TRIES, LOG_RETRY_SECONDS = 40, 0.25
FORGOTTEN_REPLY = {"error": {"code": Refused.code, "message": "That was done, but its answer has been forgotten."}}


class Eraser(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self._at_work = asyncio.Lock()

    async def start(self) -> None:
        self.hub.spawn(remove_unused_passages(self.hub))
        self.hub.spawn(self.finish())

    def busy(self) -> bool:
        return self._at_work.locked()

    async def finish(self) -> None:
        """Carry out every erasure that has been recorded. On return, its text is in none of our files."""
        hub = self.hub
        async with self._at_work:
            if not (unfinished := await hub.run(lambda ctx: erasure.unfinished(ctx.tx))):
                return
            for selection in unfinished.values():
                await self._erase(selection)
            await hub.store.in_steps(erasure.replace_replies(hub.store.tx, msgspec.json.encode(FORGOTTEN_REPLY)))
            await remove_unused_passages(hub)
            # Only now, because a search that came meanwhile may have indexed what was still to be erased.
            await hub.run(lambda ctx: history.note_erasure(ctx.tx, []))
            await history.discard_index(await hub.run(lambda ctx: ctx))
            await self._scrub()
            await hub.run(lambda ctx: erasure.end(ctx.tx, list(unfinished)))

    async def _erase(self, selection: Selection) -> None:
        hub = self.hub
        await hub.store.in_steps(erasure.erase(hub.store.tx, selection))
        names = await hub.store.read_apart(lambda tx: shared_names(tx, selection))
        await hub.run(lambda ctx: ctx.emit(events.Forgotten(names)))

    async def _scrub(self) -> None:
        store = self.hub.store
        if store.needs_rewriting() or scrubbing.page_count(store) >= scrubbing.MOST_PAGES:
            store.rewrite()
            await empty_log(self.hub)
            return
        await empty_log(self.hub)
        pages = range(scrubbing.page_count(store))
        for start in pages[:: scrubbing.PAGES_AT_ONCE]:
            await asyncio.sleep(PAUSE)
            await empty_log(self.hub)
            scrubbing.scrub(store, pages[start : start + scrubbing.PAGES_AT_ONCE])


def on_withdrawn(ctx: Context, event: events.Withdrawn) -> None:
    """Take withdrawn mail out of the index and the log, along with the offers of a task that had quoted it."""
    message, hub = event.message, ctx.hub
    refs = [f"m{message.id}"]
    if message.task and message.kind == "amendment":
        for offer in messages.offers(ctx.tx, [message.task]):
            if texts.ends_with(ctx.tx, messages.kept_text(ctx.tx, offer), erasure.ENDING):
                refs.append(f"m{offer.id}")

    async def erase() -> None:
        await remove_unused_passages(hub)
        with suppress(Unavailable):
            await empty_log(hub)
        # An index that cannot be used shows nothing, and search leaves withdrawn mail out in any case.
        with suppress(BridgeError):
            await history.erase_notes(await hub.run(lambda own: own), refs)

    ctx.after_commit.append(lambda: hub.spawn(erase()))


async def remove_unused_passages(hub: Runtime) -> None:
    if unused := await hub.run(lambda ctx: texts.unused(ctx.tx)):
        await hub.store.in_steps(texts.remove(hub.store.tx, unused))


async def empty_log(hub: Runtime) -> None:
    """Empty the store's log, waiting a little for a backup that is reading it."""
    for _ in range(LOG_TRIES):
        if hub.store.empty_log():
            return
        await asyncio.sleep(LOG_RETRY_SECONDS)
    raise Unavailable("Another program, or a backup, is reading the store.")
