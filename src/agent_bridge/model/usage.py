"""Tokens and cost: what a client's transcript says of one request to a model, and the sums made from those."""

from collections.abc import Iterator
from typing import Literal, Protocol

from msgspec import Struct

from agent_bridge.model.text import count
from agent_bridge.model.transcript import Bookmark, Stamp

Grouping = Literal["day", "hour", "project", "session", "task", "client", "model"]
FOR_EVER = 1e11  # a time after every other


class ModelRequest(Struct):
    """One request to a model. No token is in two of the four counts."""

    # Unique among the client's requests, and the same in every repeat and in a fork's copy.
    key: str
    at: float
    model: str
    input_tokens: int = 0  # neither read from the cache nor written to it
    output_tokens: int = 0  # with reasoning
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # The part of `cache_write_tokens` that is kept for an hour, which costs more.
    hour_cache_tokens: int = 0
    # Who served the model, where its name does not say.
    provider: str = ""
    fast: bool = False
    # The client's own figure in dollars. It is used only for a model whose price is not known.
    stated_cost: float | None = None
    # Whether this may be a fork's copy. A transcript that surely made the request is charged in its place.
    copied: bool = False


class UsageReader(Protocol):
    """What `clients/<name>/usage.py` provides."""

    def find(self, folder: str, part: str) -> dict[str, Stamp]:
        """Return the transcripts in a data folder, as the transcript reader's `find` does."""

    def read(self, address: str, mark: Bookmark) -> Iterator[ModelRequest | None]:
        """Yield the requests after `mark`, and None wherever reading may pause. `mark` is up to date at each yield.

        Set `id` and `folder` in `mark.facts`, and `parent` for a subagent. A request may come more than once.
        """


class Tally(Struct, kw_only=True):
    """The sum of some requests."""

    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # An estimate in US dollars, for the requests that have a price. It is None if there are requests and none has.
    cost: float | None = 0.0
    unpriced_requests: int = 0

    @property
    def all_input_tokens(self) -> int:
        return self.input_tokens + self.cache_read_tokens + self.cache_write_tokens

    def cost_text(self) -> str:
        """Return the cost for a sentence, such as `about $1.20, and 3 unpriced requests`."""
        if self.cost is None:
            return "unpriced"
        if self.unpriced_requests:
            return f"about {dollars(self.cost)}, and {count(self.unpriced_requests, 'unpriced request')}"
        return f"about {dollars(self.cost)}"


def dollars(amount: float) -> str:
    """Write an amount in cents, or more finely where it would otherwise look free."""
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:,.2f}"


class Stretch(Struct, array_like=True):
    """A time in which a session's requests are charged to a task."""

    label: str
    session: str  # the client's own id
    start: float
    end: float


class UsageQuestion(Struct, tag=True):
    """What the daemon asks of the indexer. An empty filter means all."""

    by: Grouping = "day"
    since: float = 0
    until: float = 0
    project: str = ""
    client: str = ""
    sessions: list[str] = []  # the clients' own ids
    stretches: list[Stretch] = []  # for `by="task"`


class UsageAnswer(Struct):
    totals: Tally
    groups: dict[str, Tally]
    unpriced_models: list[str]
    unreadable: int  # how many transcripts could not be read
