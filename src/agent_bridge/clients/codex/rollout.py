"""What the end of a live thread's rollout says that no hook does."""

from contextlib import suppress
from datetime import datetime

import msgspec

from agent_bridge.clients.adapter import Json
from agent_bridge.model.limits import Allowance, fullest

LAST_TURN, LAST_RECORDS = 2 << 20, 64 << 10  # bytes


class Record(msgspec.Struct):
    timestamp: datetime
    payload: Json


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
    with suppress(LookupError, msgspec.MsgspecError):
        return allowance_in(msgspec.json.decode(lines[-1], type=Record).payload["rate_limits"])
    return None


def allowance_in(rate_limits: object) -> Allowance | None:
    """Read the rate limits as a rollout spells them, or as the app-server does."""
    if not isinstance(rate_limits, dict):
        return None
    periods = []
    for period in rate_limits.values():
        match period:
            case {"used_percent": used, "window_minutes": int(minutes), "resets_at": int(resets_at)} | {
                "usedPercent": used,
                "windowDurationMins": int(minutes),
                "resetsAt": int(resets_at),
            } if isinstance(used, int | float):
                periods.append(Allowance(used, minutes * 60, resets_at))
    return fullest(periods)


def _tail(path: str, size: int) -> bytes:
    with suppress(OSError), open(path, "rb") as rollout:
        rollout.seek(max(0, rollout.seek(0, 2) - size))
        return rollout.read()
    return b""
