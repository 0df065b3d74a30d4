"""What a request would cost at its provider's list prices, which come with the `genai-prices` package.

The package's own `calc_price` takes about 80 microseconds, which is many times the cost of reading a request. So it is
asked for a model's prices once for each half hour, and the multiplying is done here. Nothing is fetched.
"""

from datetime import UTC, datetime
from functools import lru_cache
from importlib.metadata import version
from typing import Any

from agent_bridge.model.usage import ModelRequest

# Prices change at midnight, or on the half hour for off-peak rates.
PERIOD_SECONDS = 1800
MILLION = 1e6

# Pairs of a size of input and the price of a million tokens in requests above that size, the largest size first.
Tiers = list[tuple[int, float]]


def edition() -> str:
    return version("genai-prices")


def cost(request: ModelRequest) -> float | None:
    """Return the cost in US dollars, or None if it is not known."""
    rates = _rates(request.model, request.provider, request.fast, int(request.at // PERIOD_SECONDS))
    if rates is None:
        return request.stated_cost
    whole_input = request.input_tokens + request.cache_read_tokens + request.cache_write_tokens
    for_an_hour = min(request.hour_cache_tokens, request.cache_write_tokens)
    written = request.cache_write_tokens - for_an_hour
    counts = request.input_tokens, request.output_tokens, request.cache_read_tokens, written, for_an_hour
    total = 0.0
    for tokens, tiers in zip(counts, rates, strict=True):
        for size, price in tiers:
            if whole_input > size:
                total += tokens * price
                break
    return total / MILLION


@lru_cache(maxsize=4096)
def _rates(model: str, provider: str, fast: bool, period: int) -> list[Tiers] | None:
    """Return the prices of input, output, cache reads, cache writes and cache writes for an hour."""
    info = _find(model, provider)
    if info is None:
        return None
    prices = info.get_prices(datetime.fromtimestamp(period * PERIOD_SECONDS, UTC), {"speed": "fast"} if fast else None)
    if prices.input_mtok is None or prices.output_mtok is None:
        return None
    plain = _tiers(prices.input_mtok)
    written = _tiers(prices.cache_write_mtok) or plain
    read, for_an_hour = _tiers(prices.cache_read_mtok) or plain, _tiers(prices.cache_write_1h_mtok) or written
    return [plain, _tiers(prices.output_mtok), read, written, for_an_hour]


@lru_cache(maxsize=256)
def _find(model: str, provider: str) -> Any:
    """Look the model up at its provider, then at its maker. A name such as `us.anthropic.claude-...` is Bedrock's."""
    # The package takes 0.1 s and 30 MiB to load, so it waits until there is something to price.
    from genai_prices import Usage, calc_price

    for name, seller in (model, provider), (model.rpartition("/")[2], ""), (model, "aws"):
        try:
            return calc_price(Usage(), name, provider_id=seller or None).model
        except LookupError:
            continue
    return None


def _tiers(price: Any) -> Tiers:
    if price is None:
        return []
    higher = [(tier.start, float(tier.price)) for tier in reversed(getattr(price, "tiers", []))]
    return [*higher, (-1, float(getattr(price, "base", price)))]
