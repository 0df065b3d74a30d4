"""Usage limits: telling a spent allowance from a passing rate limit, and reading when it resets.

Clients say both only in the text of an error, each in its own words.
"""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from msgspec import Struct

from agent_bridge.model.text import duration

BRIEF = 120  # seconds; a refusal that ends sooner than this is a passing rate limit

_SPENT = re.compile(
    r"usage.limit|(hit|reached|exceeded) (your|the) [\w'’ -]{0,40}(limit|cap)\b|(hour|daily|weekly|monthly) limit"  # noqa: RUF001
    r"|quota|credit balance|out of (\w+ )?(credits|usage)|insufficient.(balance|credits|funds)|payment required",
    re.I,
)
_PASSING = re.compile(
    r"not your usage limit|per.?min|per.?second|\b[RT]PM\b|(disk|storage) quota"
    r"|(your|the) ([\w'’-]+ )?(rate|context|token|output|turn|step|time|size) (\w+ )?limit",  # noqa: RUF001
    re.I,
)
_DELAY = re.compile(r"(?:resets?|again|retry) (?:in|after) ((?:[\d.]+ ?[dhms][a-z]*[, ]*(?:and )?)+)", re.I)
_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
# Such as "resets 3pm (Europe/Paris)", "resets Jan 5, 2:19pm (UTC)" and "Try again at Jan 5th, 2027 2:20 PM".
_CLOCK = re.compile(
    rf"(?:resets?|again) (?:at |on )?(?:(?P<month>{'|'.join(_MONTHS)})\w* (?P<day>\d\d?)\w*,? (?:(?P<year>\d{{4}}),? )?"
    r"(?:at )?)?(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s?(?P<half>[ap])m(?: \((?P<zone>[\w/+-]{1,40})\))?",
    re.I,
)


class Limit(Struct):
    """A client has run out."""

    text: str  # in the client's words
    resets_at: float = 0  # 0 if the client does not say


class Allowance(Struct):
    """How much of one period's allowance a client has used."""

    used_percent: float
    period: float  # seconds
    resets_at: float

    def render(self) -> str:
        return f"{self.used_percent:.0f}% of its {duration(self.period)} allowance used"


def fullest(periods: list[Allowance]) -> Allowance | None:
    """Return the period that is nearest to running out."""
    return max(periods, key=lambda period: period.used_percent, default=None)


def recognise(error: str, now: float) -> Limit | None:
    """Return the limit that this error tells of, or None if it is another error or a passing rate limit."""
    error = error[:2000]
    delay = _delay_in(error)
    if delay is not None and delay < BRIEF:
        return None
    if delay is None and _PASSING.search(error):
        return None
    # A rate limit that lasts for hours is a spent allowance by another name.
    if not (_SPENT.search(error) or (delay and "limit" in error.lower())):
        return None
    return Limit(error, now + delay if delay else _time_in(error, now))


def _delay_in(error: str) -> float | None:
    if not (found := _DELAY.search(error)):
        return None
    amounts = re.findall(r"(\d{1,9}(?:\.\d+)?) ?(ms|[dhms])", found[1].lower())
    return sum(float(number) * _UNITS.get(unit, 0) for number, unit in amounts)


def _time_in(error: str, now: float) -> float:
    """Return the end of the minute that the error names, since clients leave the seconds out. 0 if it names none."""
    if not (found := _CLOCK.search(error)):
        return 0
    with suppress(ValueError, OSError, ZoneInfoNotFoundError):
        today = datetime.fromtimestamp(now, ZoneInfo(found["zone"]) if found["zone"] else None)
        hour = int(found["hour"]) % 12 + (12 if found["half"].lower() == "p" else 0)
        moment = today.replace(hour=hour, minute=int(found["minute"] or 0), second=59, microsecond=0)
        if not found["month"]:
            return (moment if moment >= today else moment + timedelta(days=1)).timestamp()
        month = _MONTHS.index(found["month"].lower()) + 1
        year = int(found["year"] or (today.year + 1 if month < today.month else today.year))
        return moment.replace(year=year, month=month, day=int(found["day"])).timestamp()
    return 0


def until(resets_at: float, now: float, relative: bool = True) -> str:
    """Say when a limit resets, in this machine's time zone. A text that is stored must not be `relative` to now."""
    if not resets_at:
        return "with no reset time given"
    form = "%H:%M" if resets_at - now < 20 * 3600 else "%a %d %b %H:%M"
    text = f"until {datetime.fromtimestamp(resets_at):{form}}"
    return f"{text} (in {duration(resets_at - now)})" if relative else text
