"""What the end of a live thread's rollout says that no hook does."""

from contextlib import suppress
from datetime import datetime

import msgspec

from agent_bridge.clients.adapter import Json
from agent_bridge.model.limits import Allowance

LAST_TURN, LAST_RECORDS = 2 << 20, 64 << 10  # bytes


class Record(msgspec.Struct):
    timestamp: datetime
    payload: Json


class Period(msgspec.Struct):
    used_percent: float
    window_minutes: float
    resets_at: float


class RateLimits(msgspec.Struct):
    primary: Period | None = None
    secondary: Period | None = None


def mentions(path: str, words: str) -> bool:
    return words.encode() in _tail(path, LAST_TURN)


def end_of_turn(path: str, since: float) -> Record | None:
    """Return the last record if it ends a turn that was running at that time."""
    with suppress(IndexError, msgspec.MsgspecError):
        last = msgspec.json.decode(_tail(path, LAST_RECORDS).splitlines()[-1], type=Record)
        if last.payload.get("type") == "task_complete" and last.timestamp.timestamp() > since:
            return last
    return None


def allowance(path: str) -> Allowance | None:
    """Return the period that is nearest to running out, as of the last request."""
    lines = [line for line in _tail(path, LAST_RECORDS).splitlines() if b'"type":"token_count"' in line]
    with suppress(LookupError, ValueError, msgspec.MsgspecError):
        limits = msgspec.convert(msgspec.json.decode(lines[-1], type=Record).payload["rate_limits"], RateLimits)
        fullest = max(filter(None, (limits.primary, limits.secondary)), key=lambda period: period.used_percent)
        return Allowance(fullest.used_percent, fullest.window_minutes * 60, fullest.resets_at)
    return None


def _tail(path: str, size: int) -> bytes:
    with suppress(OSError), open(path, "rb") as rollout:
        rollout.seek(max(0, rollout.seek(0, 2) - size))
        return rollout.read()
    return b""
