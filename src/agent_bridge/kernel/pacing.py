"""Working through a long text without holding up the event loop."""

import asyncio
from collections.abc import Iterable
from typing import TypeVar

T = TypeVar("T")

FREE_PIECES = 4  # so that a short text costs no turn of the loop


async def in_turns(pieces: Iterable[T]) -> list[T]:
    """Collect pieces that take time to make, and let other calls be served between them."""
    made = []
    for piece in pieces:
        made.append(piece)
        if len(made) > FREE_PIECES:
            await asyncio.sleep(0)
    return made
