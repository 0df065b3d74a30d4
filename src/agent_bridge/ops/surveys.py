"""Surveys of the history: projects, past sessions, one session's statistics, and the state of the index."""

from datetime import datetime
from typing import Annotated

from msgspec.structs import asdict

from agent_bridge.core import history
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model.text import count, joined, one_line
from agent_bridge.search import protocol

MB = 10**6
Statistics = protocol.Statistics


def _day(at: float) -> str:
    return f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M}" if at else "undated"


class Past(protocol.Summary, kw_only=True):
    name: str  # the bridge's name for it, else its id
    live: bool

    def render(self) -> str:
        counts = history.exchanges(self.prompts, self.replies)
        facts = [self.client, "live" if self.live else _day(self.active), self.problem or counts, self.folder]
        return joined(" ", one_line(f"{self.name} ({joined(', ', *facts)})", 500), self.title and repr(self.title))


def _past(ctx: Context, summary: protocol.Summary) -> Past:
    known = history.known_as(ctx, summary.id)
    fields = {name: getattr(summary, name) for name in protocol.Summary.__struct_fields__}
    return Past(**fields, name=known.name if known else summary.id, live=bool(known and known.live))


class Transcripts(Result):
    sessions: list[Past]
    total: int
    cursor: int | None  # for the next page
    indexed_percent: int | None = None

    def render(self) -> str:
        rows = history.building_note(self.indexed_percent) + [each.render() for each in self.sessions]
        if self.cursor:
            rows.append(f"{self.cursor} of {self.total}. Next: cursor={self.cursor}")
        return "\n".join(rows) or "No transcript was found."


@op(reads=True)
async def transcripts(
    ctx: Context,
    *,
    query: Annotated[str, arg("Words of the title, folder, id or client")] = "",
    scope: history.Scope = "project",
    project: history.Folder = "",
    client: str = "",
    subagents: Annotated[bool, arg("List subagents too")] = False,
    limit: Annotated[int, arg(ge=1, le=1000)] = 20,
    cursor: Annotated[int, arg(ge=0, le=10**9)] = 0,
) -> Transcripts:
    """List sessions that have a transcript, the most recent first, with their titles and counts."""
    place = history.project_in_scope(ctx, scope, project)
    question = protocol.Sessions(place, history.check_client(client), query, subagents, cursor, limit)
    found, percent = await history.ask(ctx, question, protocol.Listing)
    end = cursor + len(found.sessions)
    listed = [_past(ctx, each) for each in found.sessions]
    return Transcripts(listed, found.total, end if end < found.total else None, percent)


class Projects(Result):
    projects: list[protocol.Project]
    indexed_percent: int | None = None

    def render(self) -> str:
        rows = [
            f"{one_line(each.project, 300) or 'Unknown folder'} ({count(each.sessions, 'session')} of "
            f"{', '.join(each.clients)}, {each.size / MB:.1f} MB, {_day(each.active)})"
            for each in self.projects
        ]
        return "\n".join(history.building_note(self.indexed_percent) + rows) or "No transcript was found."


@op(reads=True)
async def projects(ctx: Context) -> Projects:
    """List the projects that have transcripts, the most recent first."""
    return Projects(*await history.ask(ctx, protocol.Projects(), list[protocol.Project]))


class Stats(Result):
    name: str
    session: Statistics

    def render(self) -> str:
        of = self.session
        context = of.context_tokens and f"{of.context_tokens:,} tokens"
        if of.context_percent is not None:
            context = f"{context} of {of.context_window:,} ({of.context_percent}%)"
        rows = {
            "session": f"{self.name} ({of.client})",
            **{name: getattr(of, name) for name in ("title", "folder", "model", "problem")},
            "time": f"{_day(of.started)} to {_day(of.active)}",
            **{
                name: str(getattr(of, name))
                for name in ("prompts", "replies", "tool_calls", "compactions", "subagents")
            },
            "context": context,
            "records": ", ".join(f"{number} {kind}" for kind, number in of.records.items()),
            "skipped": (of.damaged or of.unknown) and f"{of.damaged} damaged, {of.unknown} of unknown kinds",
            "path": of.path,
            "resume": of.resume,
        }
        return "\n".join(f"{name.replace('_', ' ')}: {one_line(str(row), 600)}" for name, row in rows.items() if row)


@op(reads=True)
async def stats(ctx: Context, session: Annotated[str, arg("A session's name or id")]) -> Stats:
    """Show one session's counts, and how full its context is."""
    found = await history.statistics(ctx, session)
    return Stats(_past(ctx, found).name, found)


class IndexState(Result):
    transcripts: int
    not_understood: int
    problems: dict[str, str]  # the first few, by path
    index_bytes: int
    substrings_ready: bool  # true once the index is complete
    indexed_percent: int | None = None

    def render(self) -> str:
        summary = f"{count(self.transcripts, 'transcript')}, {self.not_understood} not understood"
        rows = [f"{summary}. The index takes {self.index_bytes / MB:.1f} MB."]
        rows += [one_line(f"{path}: {problem}", 600) for path, problem in self.problems.items()]
        return "\n".join(history.building_note(self.indexed_percent) + rows)


@op(reads=True)
async def index(
    ctx: Context, *, wait: Annotated[float, arg("Seconds to wait for it at most", ge=0, le=86_400)] = 3600
) -> IndexState:
    """Bring the search index up to date, and list the transcripts that are not understood."""
    found, percent = await history.ask(ctx, protocol.Health(), protocol.Condition, wait)
    return IndexState(**asdict(found), substrings_ready=percent is None, indexed_percent=percent)
