"""Stores a call's long texts before the call, a little at a time, so that its own transaction is short."""

from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractAsyncContextManager, suppress
from typing import Any, TypeVar

from agent_bridge.core import forgetting
from agent_bridge.kernel.context import Runtime
from agent_bridge.model.errors import Unavailable
from agent_bridge.model.text import MAX_TEXT, Staged
from agent_bridge.store import texts

T = TypeVar("T")


def long_texts(values: Iterable[object]) -> list[str]:
    return [each for each in values if isinstance(each, str) and texts.PASSAGE < len(each) <= MAX_TEXT]


async def before(
    hub: Runtime, turn: AbstractAsyncContextManager[Any], long: list[str], call: Callable[[], Awaitable[T]]
) -> T:
    """Stage the texts, then make the call. A caller's later calls wait for `turn`, so its mail stays in order."""
    tx, all_staged = hub.store.tx, [Staged(text) for text in long]
    tx.staged += all_staged
    try:
        async with turn:
            with suppress(Unavailable, UnicodeError):  # the call meets the same fault, and reports it
                for staged in all_staged:
                    await hub.store.in_steps(texts.stage(tx, staged))
                    staged.is_whole = True
        return await call()
    finally:
        tx.staged[:] = [staged for staged in tx.staged if staged not in all_staged]
        if long:  # the call may have been refused, or have kept only a preview
            hub.spawn(forgetting.remove_unused_passages(hub))
