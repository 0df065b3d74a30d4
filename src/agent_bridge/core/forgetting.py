"""Getting text out of the files that outlive its row: the search index and the store's log."""

import asyncio
from contextlib import suppress

from agent_bridge.core import history
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.model.errors import BridgeError
from agent_bridge.model.text import FORGOTTEN
from agent_bridge.store import messages

LOG_TRIES, LOG_RETRY_SECONDS = 40, 0.25


def on_withdrawn(ctx: Context, event: events.Withdrawn) -> None:
    """Take withdrawn mail out of the index and the log, along with the offers of a task that had quoted it."""
    message, hub = event.message, ctx.hub
    refs = [f"m{message.id}"]
    if message.task and message.kind == "amendment":
        offers = messages.instructions(ctx.tx, message.task)
        refs += [f"m{each.id}" for each in offers if FORGOTTEN in messages.whole_text(ctx.tx, each)]

    async def erase() -> None:
        await empty_log(hub)
        # An index that cannot be used shows nothing, and search leaves withdrawn mail out in any case.
        with suppress(BridgeError):
            await history.erase_notes(await hub.run(lambda own: own), refs)

    ctx.after_commit.append(lambda: hub.spawn(erase()))


async def empty_log(hub: Runtime) -> bool:
    """Empty the store's log, waiting a little for a backup that is reading it. Say whether that worked."""
    for _ in range(LOG_TRIES):
        if hub.store.empty_log():
            return True
        await asyncio.sleep(LOG_RETRY_SECONDS)
    return False
