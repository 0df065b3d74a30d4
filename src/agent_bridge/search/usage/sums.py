"""Adds up the meter's requests by day, project, session and so on."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from typing import Any

from agent_bridge.model.transcript import folder_digest
from agent_bridge.model.usage import FOR_EVER, Stretch, Tally, UsageAnswer, UsageQuestion
from agent_bridge.search.usage.meter import QUARTER, Meter, Source

# Each row is a time, a source, a model, and the fields of a `Tally` in their order.
_REQUESTS = """
SELECT at, source, model, 1, input, output, cache_read, cache_write, coalesce(cost, 0), cost IS NULL
FROM requests WHERE at >= ? AND at < ?"""
_QUARTERS = f"""
SELECT quarter * {QUARTER}, source, model, requests, input, output, cache_read, cache_write, cost, unpriced
FROM sums WHERE quarter >= ? AND quarter < ? AND requests"""
_TIME_FORMATS = {"day": "%Y-%m-%d", "hour": "%Y-%m-%d %H:00"}


def answer(meter: Meter, ask: UsageQuestion) -> UsageAnswer:
    owners = _owners(meter, ask)
    stretches: defaultdict[str, list[Stretch]] = defaultdict(list)
    for stretch in sorted(ask.stretches, key=lambda each: each.start):
        stretches[stretch.session].append(stretch)
    tasks = {session: _Tasks(own) for session, own in stretches.items()}
    time_label = cache(lambda at: datetime.fromtimestamp(at).strftime(_TIME_FORMATS[ask.by]))
    groups: defaultdict[str, list[Any]] = defaultdict(list)
    unpriced = set()
    for at, source, model, *numbers in _rows(meter, ask):
        if not (owner := owners.get(source)):
            continue
        if ask.by in _TIME_FORMATS:
            label = time_label(at)
        elif ask.by == "task":
            label = tasks[owner.session].at(at) if owner.session in tasks else ""
        else:
            label = model if ask.by == "model" else getattr(owner, ask.by)
        groups[label].append(numbers)
        if numbers[-1]:
            unpriced.add(model)
    sums = {label: _added(rows) for label, rows in groups.items()}
    tallies = {label: _tally(numbers) for label, numbers in sums.items()}
    return UsageAnswer(_tally(_added(list(sums.values()))), tallies, sorted(unpriced), len(meter.unreadable))


def _rows(meter: Meter, ask: UsageQuestion) -> Iterator[Any]:
    """Yield sums for the whole quarters of an hour that were asked about, and single requests for the rest."""
    since, until = ask.since, ask.until or FOR_EVER
    first, end = math.ceil(since / QUARTER), math.floor(until / QUARTER)
    if first >= end:
        yield from meter.db.execute(_REQUESTS, (since, until))
        return
    # A quarter in which a task began or ended has to be divided.
    edges = {int(at // QUARTER) for each in ask.stretches for at in (each.start, each.end)}
    spans = [(since, first * QUARTER), (end * QUARTER, until)]
    spans += [(quarter * QUARTER, (quarter + 1) * QUARTER) for quarter in edges if first <= quarter < end]
    yield from meter.db.executemany(_REQUESTS, spans)
    yield from (row for row in meter.db.execute(_QUARTERS, (first, end)) if row[0] // QUARTER not in edges)


def _owners(meter: Meter, ask: UsageQuestion) -> dict[int, Source]:
    """Map each transcript that was asked about to the one that is charged: a subagent's is its top session's."""
    sessions = {source.session: source for source in meter.sources.values()}
    projects, wanted = {ask.project, folder_digest(ask.project)}, set(ask.sessions)
    owners = {}
    for source in meter.sources.values():
        owner, seen = source, {source.session}
        while owner.parent and owner.parent not in seen:
            seen.add(owner.parent)
            owner = sessions.get(owner.parent) or Source(0, "", owner.client, owner.parent, project=owner.project)
        in_project = not ask.project or owner.project in projects
        if in_project and ask.client in ("", owner.client) and (not wanted or owner.session in wanted):
            owners[source.id] = owner
    return owners


class _Tasks:
    """Says which of a session's tasks a moment belongs to. Where several were open, it is the one begun last."""

    def __init__(self, stretches: list[Stretch]) -> None:
        self._changes = sorted({at for each in stretches for at in (each.start, each.end)})
        self._labels = [""]
        begun: list[Stretch] = []
        waiting = stretches[::-1]
        for at in self._changes:
            while waiting and waiting[-1].start <= at:
                begun.append(waiting.pop())
            while begun and begun[-1].end <= at:
                begun.pop()
            self._labels.append(begun[-1].label if begun else "")

    def at(self, moment: float) -> str:
        return self._labels[bisect_right(self._changes, moment)]


def _added(rows: list[Any]) -> list[Any]:
    return [sum(column) for column in zip(*rows, strict=True)]


def _tally(numbers: list[Any]) -> Tally:
    tally = Tally(**dict(zip(Tally.__struct_fields__, numbers, strict=False)))
    if tally.requests:
        tally.cost = round(tally.cost or 0, 6) if tally.unpriced_requests < tally.requests else None
    return tally
