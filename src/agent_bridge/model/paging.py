"""Pages of a list that is counted from its start."""

from collections.abc import Sequence
from typing import TypeVar

from agent_bridge.model.errors import BadInput

T = TypeVar("T")


def offset(cursor: str | int | None) -> int:
    """Read the cursor that the page before gave."""
    digits = str(cursor or 0)
    if not digits.isdecimal() or len(digits) > 15:
        raise BadInput(f"{str(cursor)[:60]!r} is not a cursor.", "Use the one that the page before gave, or none.")
    return int(digits)


def page(rest: Sequence[T], limit: int, start: int) -> tuple[list[T], int | None]:
    """Cut a page from what follows `start`. Returns it with the next page's start, if there is more."""
    return list(rest[:limit]), start + limit if len(rest) > limit else None
