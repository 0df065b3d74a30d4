"""One function for each page of the board. A view only reads, and gives a template its values."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, TypeVar

from msgspec import Meta, Struct

from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Op, R

Number = Annotated[int, Meta(ge=0, le=10**15)]
Word = Annotated[str, Meta(max_length=2000)]
RESTING = 25.0  # an answer at least this often tells a tab that its connection is alive


class Query(Struct):
    """Where a tab is, from `#/page/key?...`, and what it has."""

    page: Word = ""
    key: Word = ""
    before: Number = 0
    keep: Number = 0  # the oldest message on the screen of a reader who has scrolled up
    part: Number = 0
    cursor: Word = ""
    q: Word = ""
    only: Word = ""
    regex: bool = False
    tools: bool = False
    seen: str = ""
    have: str = ""  # the digests of the regions that it shows
    wait: Annotated[float, Meta(ge=0, le=RESTING)] = RESTING
    frame: bool = False  # it wants no more than what surrounds the page


class Page(Struct):
    template: str
    title: str
    values: dict[str, Any]
    compose: dict[str, str] | None = None  # what the composer starts with; None hides it
    wait: float = RESTING  # shorter for what changes without a commit, as a transcript does
    still: bool = False  # it need not be drawn again


View = Callable[[Context, Query], Awaitable[Page]]
V = TypeVar("V", bound=View)
VIEWS: dict[str, View] = {}


def view(name: str) -> Callable[[V], V]:
    def declare(function: V) -> V:
        VIEWS[name] = function
        return function

    return declare


async def ask(ctx: Context, op: Op[..., R], **given: Any) -> R:
    """Run an operation that reads, with none of a call's effects on mail or presence."""
    assert op.reads
    found = op.function(ctx, **op.check(given))
    result: R = await found if op.is_async else found
    return result
