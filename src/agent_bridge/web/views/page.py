"""What a view is given and what it returns."""

from collections.abc import Awaitable, Callable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Op, R
from agent_bridge.web.links import link

Number = Annotated[int, Meta(ge=0, le=2**62)]
Word = Annotated[str, Meta(max_length=2000)]
RESTING = 25.0  # an answer at least this often tells a tab that its connection is alive


class Address(Struct):
    """Where a tab is, from `#/page/key?...`."""

    page: Word = ""
    key: Word = ""
    before: Number = 0  # a page of mail ends before this message
    after: Number = 0  # or starts after this one
    cursor: Word = ""
    skip: Number = 0  # rows of a list
    at: Word = ""  # the position of the entry that a transcript is opened at
    part: Number = 0  # of a long text
    mark: Word = ""  # what a search found
    raw: bool = False  # show text as it was written, and not as Markdown
    q: Word = ""
    only: Word = ""
    project: Word = ""
    who: Word = ""
    file: Word = ""
    since: Word = ""
    until: Word = ""
    against: Number = 0  # the version of a document to compare with
    regex: bool = False
    tools: bool = False

    def link(self, **changes: object) -> str:
        """Return this address with some of its options changed."""
        options = {name: getattr(self, name) for name in Address.__struct_fields__[2:]}
        return link(self.page, self.key, **options | changes)


class Query(Address):
    """An address, and what the tab has of it."""

    keep: Number | None = None  # the oldest item on the page of a reader who has scrolled up
    old: Number = 0  # these three say where the last piece of a diff has ended
    new: Number = 0
    sign: Literal["", "+", "-", " "] = ""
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
    dear: bool = False  # drawing it takes git or the indexer, so a tab asks for it at most once a second
    draft: str = ""  # the address that its draft belongs to, if that is not its own
    cards: int = 0  # how many of the things that wait on the human it shows
    instead: str = ""  # the address to go to in its place


View = Callable[[Context, Query], Awaitable[Page]]


async def ask(ctx: Context, op: Op[..., R], **given: Any) -> R:
    """Run an operation that reads, with none of a call's effects on mail or presence."""
    assert op.reads
    found = op.function(ctx, **op.check(given))
    result: R = await found if op.is_async else found
    return result
