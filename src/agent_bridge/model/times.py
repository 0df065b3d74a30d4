"""Times and lengths of time, as people type them."""

import re
from datetime import datetime, timedelta

from agent_bridge.model.errors import BadInput

DAY = 86_400
_UNITS = {
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * DAY),
}
_AMOUNT = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,9})?) ?([a-z]+) ?")
_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")


def seconds(text: str) -> float | None:
    """Read a length of time such as 90s, 2h, 1h30m or 3 days. Returns None for anything else."""
    words = " ".join(text.lower().split())
    amounts = _AMOUNT.findall(words)
    if not amounts or _AMOUNT.sub("", words) or any(unit not in _UNITS for _, unit in amounts):
        return None
    return sum(float(number) * _UNITS[unit] for number, unit in amounts)


def moment(text: str, now: float, end_of_day: bool = False) -> float:
    """Read a date, a time, a day's name or an age. A whole day stands for its start, or with `end_of_day` its end."""
    words = " ".join(text.lower().split())
    if not words:
        return 0
    if (age := seconds(words.removesuffix(" ago"))) is not None:
        return max(now - age, 1)
    try:
        day = _named_day(words, datetime.fromtimestamp(now))
        is_whole_day = day is not None or len(words) <= len("2026-09-30")
        start = day or datetime.fromisoformat(text.strip())
        return max((start + timedelta(days=end_of_day and is_whole_day)).timestamp(), 1)
    except (ValueError, OverflowError, OSError):
        forms = "Write 2026-09-30, 2026-09-30T14:00, yesterday, monday, 12h or 7d."
        raise BadInput(f"{text[:60]!r} is not a time.", forms) from None


def _named_day(name: str, now: datetime) -> datetime | None:
    """Return the start of today, of yesterday, or of the latest day with that name."""
    back = {"today": 0, "yesterday": 1} | {day: (now.weekday() - at) % 7 for at, day in enumerate(_WEEKDAYS)}
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    return midnight - timedelta(days=back[name]) if name in back else None
