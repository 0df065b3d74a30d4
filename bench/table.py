"""One measure beside its reference, as a row of a Markdown table."""

import time
from dataclasses import dataclass

HEAD = "| Measure | Ours | Reference | Ratio | Target | |\n|---|--:|--:|--:|---|---|"


@dataclass
class Row:
    measure: str
    ours: str
    reference: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None

    def render(self):
        verdict = {True: "met", False: "**missed**", None: ""}[self.met]
        return f"| {self.measure} | {self.ours} | {self.reference} | {self.ratio} | {self.target} | {verdict} |"


def show(title, rows):
    began = time.monotonic()
    print(f"## {title}\n\n{HEAD}", flush=True)
    for row in rows:
        print(row.render(), flush=True)
    print(f"\nTook {time.monotonic() - began:.0f} s.\n")


def amount(value, unit="s"):
    if unit == "s" and value < 1:
        value, unit = value * 1000, "ms"
    return f"{value:,.0f} {unit}".strip() if value >= 100 else f"{value:.3g} {unit}".strip()


def _compared(measure, ours, reference, name, unit, ratio):
    return Row(measure, amount(ours, unit), f"{amount(reference, unit)} ({name})", amount(ratio, "") + "x")


def _judged(row, bound, limit, aim, met):
    if limit is not None:
        row.target, row.met = f"{bound} {limit}" + (f", aim {aim}" if aim else ""), met
    return row


def faster(measure, ours, reference, name, at_least=None, aim=None, unit="s"):
    """Ours should be so many times better than the reference called `name`. A unit such as `/s` counts upwards."""
    ratio = ours / reference if unit.endswith("/s") else reference / ours
    row = _compared(measure, ours, reference, name, unit, ratio)
    return _judged(row, "at least", at_least and f"{at_least}x", aim and f"{aim}x", ratio >= (at_least or 0))


def within(measure, ours, reference, name, at_most=None, aim=None, unit="s"):
    """Ours may cost so many times the reference called `name`."""
    row = _compared(measure, ours, reference, name, unit, ours / reference)
    return _judged(row, "at most", at_most and f"{at_most}x", aim and f"{aim}x", ours / reference <= (at_most or 0))


def figure(measure, ours, at_most=None, aim=None, unit="s"):
    """A figure with no reference, and perhaps a ceiling."""
    limit = None if at_most is None else amount(at_most, unit)
    return _judged(
        Row(measure, amount(ours, unit)), "at most", limit, aim and amount(aim, unit), ours <= (at_most or 0)
    )
