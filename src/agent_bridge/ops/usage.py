"""Tokens and cost of every session that has a transcript."""

from typing import Annotated

from msgspec.structs import asdict

from agent_bridge.core import exclusion, history
from agent_bridge.core.mail import addresses
from agent_bridge.core.usage import measure
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model.errors import BadInput, NoTranscript
from agent_bridge.model.text import count, one_line
from agent_bridge.model.times import moment
from agent_bridge.model.usage import Grouping, Tally, UsageQuestion, dollars
from agent_bridge.store import tasks

HEADINGS = ("Requests", "Input", "Output", "Cache read", "Cache write", "Cost")
BY_TIME = ("day", "hour")


class Row(Tally, kw_only=True):
    # A date, a folder, a session's name or id, a task such as t7, a client or a model. It is empty if there is none.
    key: str
    title: str = ""  # of a task


class Usage(Result):
    by: Grouping
    project: str  # empty if all were counted
    rows: list[Row]  # times in their order, and all else with the dearest first
    more: int  # how many rows were left out. The totals hold them
    totals: Tally
    unpriced_models: list[str]
    unreadable: int  # transcripts
    indexed_percent: int | None = None  # only while transcripts are still being read

    def render(self) -> str:
        lines = history.building_note(self.indexed_percent)
        place = f"in {one_line(self.project, 200)}" if self.project else "in any project"
        if self.rows:
            lines += [f"Usage {place}" if self.project else "Usage in all projects", *self._table()]
            lines.append("Cost is an estimate at list prices. A subscription is billed differently.")
        else:
            lines.append(f"No usage was found {place}." + (" Try --scope all." if self.project else ""))
        if self.more:
            lines.append(f"The total holds {count(self.more, 'more row')}. Raise --limit to see them.")
        if self.unpriced_models:
            names = one_line(", ".join(name or "a model with no name" for name in self.unpriced_models), 300)
            lines.append(f"The cost leaves out {count(self.totals.unpriced_requests, 'unpriced request')}: {names}.")
        if self.unreadable:
            lines.append(f"{count(self.unreadable, 'transcript')} could not be read. The daemon's log says why.")
        return "\n".join(lines)

    def _table(self) -> list[str]:
        nameless = "No task" if self.by == "task" else "Unknown"
        cells = [[self.by.capitalize(), *HEADINGS, ""]]
        cells += [[one_line(row.key, 80) or nameless, *_figures(row), one_line(row.title, 50)] for row in self.rows]
        cells.append(["Total", *_figures(self.totals), ""])
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = []
        for label, *figures, title in cells:
            aligned = [figure.rjust(width) for figure, width in zip(figures, widths[1:], strict=False)]
            lines.append("  ".join([label.ljust(widths[0]), *aligned, title]).rstrip())
        return lines


def _figures(tally: Tally) -> list[str]:
    counts = tally.requests, tally.input_tokens, tally.output_tokens, tally.cache_read_tokens, tally.cache_write_tokens
    cost = "unpriced" if tally.cost is None else dollars(tally.cost) + ("+" if tally.unpriced_requests else "")
    return [*(f"{number:,}" for number in counts), cost]


@op(reads=True)
async def usage(
    ctx: Context,
    *,
    since: Annotated[str, arg("A date, or an age such as 7d")] = "",
    until: Annotated[str, arg("A date, which is included, or an age")] = "",
    by: Grouping = "day",
    scope: Annotated[history.Scope | None, arg("By default this project, or all with --by project")] = None,
    project: history.Folder = "",
    client: str = "",
    session: Annotated[str, arg("Only this session, with its subagents")] = "",
    limit: Annotated[int, arg("The most rows to show", ge=1, le=100_000)] = 1000,
    wait: Annotated[float, arg("Seconds to wait for transcripts to be read", ge=0, le=86_400)] = 600,
) -> Usage:
    """Show the tokens that sessions have used, and an estimate of their cost."""
    question = UsageQuestion(by, moment(since, ctx.now), moment(until, ctx.now, end_of_day=True))
    if question.until and question.since >= question.until:
        raise BadInput(f"`since` ({since}) is not before `until` ({until}).", "Swap them, or leave one out.")
    question.client = history.check_client(client)
    if session:
        question.sessions = [await _native_id(ctx, session)]
    else:
        usual: history.Scope = "all" if by == "project" and not project else "project"
        question.project = history.project_in_scope(ctx, scope or usual, project)
    found, percent = await measure(ctx, question, wait)
    if by in BY_TIME:
        keys = sorted(found.groups)[-limit:]
    else:
        keys = sorted(found.groups, key=lambda key: _dearest_first(found.groups[key]))[:limit]
    rows = [_row(ctx, by, key, found.groups[key]) for key in keys]
    more = len(found.groups) - len(rows)
    return Usage(by, question.project, rows, more, found.totals, found.unpriced_models, found.unreadable, percent)


async def _native_id(ctx: Context, ref: str) -> str:
    known = ctx.caller if ref == "me" else addresses.find_session(ctx, ref)
    if known and not known.native_id:
        raise NoTranscript(f"{known.name} has no transcript, so its usage is not known.")
    return known.native_id if known else (await history.statistics(ctx, ref)).id


def _dearest_first(tally: Tally) -> tuple[float, int]:
    return -(tally.cost or 0), -tally.all_input_tokens


def _row(ctx: Context, by: Grouping, key: str, tally: Tally) -> Row:
    row = Row(key=key, **asdict(tally))
    if by == "session" and key and (known := history.known_as(ctx, key)):
        row.key = known.name
    elif by == "task" and key and (task := tasks.get(ctx.tx, int(key[1:]))):
        row.title = "" if exclusion.hides_task(ctx, task.id) else task.title
    return row
