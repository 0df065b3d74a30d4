"""Finds the time that a question names, such as `in March` or `on 7 July 2026`, so that texts of that time can lead."""

import re
from contextlib import suppress
from datetime import datetime, timedelta

Span = tuple[float, float]

MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
YEARS_BACK = 10  # for a date with no year
# For each: how many days before today it begins, and how many it lasts. People use the longer ones loosely.
RECENT = {"today": (0, 1), "yesterday": (1, 1), "last week": (14, 14), "last month": (61, 61)}

_MONTH = "(?P<month>{})".format("|".join([*MONTHS, *[name[:3] for name in MONTHS], "sept"]))
_DAY = r"(?P<ordinal>(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?)"
_YEAR = r"(?P<year>20[0-9]{2})"
# The most exact form comes first. A month or a year alone could be a verb or a number, so it needs a preposition.
_FORMS = [
    re.compile(rf"\b{form}\b", re.IGNORECASE | re.ASCII)
    for form in (
        rf"{_YEAR}-(?P<month>[0-9]{{2}})-{_DAY}",
        rf"{_DAY} (?:of )?{_MONTH}(?:[, ]+{_YEAR})?",
        rf"{_MONTH} {_DAY}(?:[, ]+{_YEAR})?",
        rf"{_MONTH}[, ]+(?:of )?{_YEAR}",
        rf"(?:in|during|of|last|early|late|mid)[ -]{_MONTH}",
        rf"(?:in|during|of) {_YEAR}",
    )
]
_RECENT = re.compile(rf"\b(?:{'|'.join(RECENT)})\b", re.IGNORECASE | re.ASCII)


def spans(question: str, now: datetime) -> list[Span]:
    """Gives the stretches of local time that the question may mean. There are none if it names no time."""
    if date := _date(question):
        parts = date.groupdict()
        year = parts.get("year")
        years = [int(year)] if year else range(now.year - YEARS_BACK, now.year + 1)
        found = []
        for each in years:
            with suppress(ValueError):  # such as 30 February
                found.append(_span(each, parts.get("month"), parts.get("day")))
        return found
    if recent := _RECENT.search(question):
        back, days = RECENT[recent[0].lower()]
        start = datetime(now.year, now.month, now.day) - timedelta(days=back)
        return [(start.timestamp(), (start + timedelta(days=days)).timestamp())]
    return []


def take_day(question: str) -> tuple[str, list[str]]:
    """Takes a date's day out of a question, since it would lead to texts that have it as some other number.

    Gives the rest of the question, and the phrases in which a text may have that day.
    """
    date = _date(question) if " " in question else None
    if not date or not date.groupdict().get("day") or date["month"].isdigit():
        return question, []
    days, month = dict.fromkeys([date["day"], date["ordinal"].lower()]), date["month"].lower()
    phrases = [phrase for day in days for phrase in (f"{day} {month}", f"{month} {day}", f"{day} of {month}")]
    return question[: date.start("ordinal")] + question[date.end("ordinal") :], phrases


def _date(question: str) -> re.Match[str] | None:
    return next(filter(None, (form.search(question) for form in _FORMS)), None)


def _span(year: int, month: str | None, day: str | None) -> Span:
    if not month:
        return datetime(year, 1, 1).timestamp(), datetime(year + 1, 1, 1).timestamp()
    number = int(month) if month.isdigit() else [name[:3] for name in MONTHS].index(month[:3].lower()) + 1
    start = datetime(year, number, int(day or 1))
    end = start + timedelta(days=1) if day else (start + timedelta(days=31)).replace(day=1)
    return start.timestamp(), end.timestamp()
