"""Getting text out of the files that outlive its row: the search index and the store's log."""

import asyncio

from agent_bridge.core.history import Indexing
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.search import index

LOG_TRIES, LOG_RETRY_SECONDS = 40, 0.25


async def erase_from_index(ctx: Context) -> None:
    await ctx.hub.service(Indexing).history._stop()
    index.delete(ctx.hub.home / "search.db")


async def empty_log(hub: Runtime) -> bool:
    """Empty the store's log, waiting a little for a backup that is reading it. Say whether that worked."""
    for _ in range(LOG_TRIES):
        if hub.store.empty_log():
            return True
        await asyncio.sleep(LOG_RETRY_SECONDS)
    return False
