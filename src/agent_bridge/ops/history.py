"""Reading and searching the history of every session. The indexer process does the work; this adds the names."""

import asyncio
import math
import os
import re
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Struct

from agent_bridge.clients import CLIENTS
from agent_bridge.core.mail import addresses
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model.errors import BadInput, NoTranscript, Unavailable, UnknownSession
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.text import count, duration, one_line, quote
from agent_bridge.model.transcript import Role
from agent_bridge.search import protocol
from agent_bridge.search.history import PATIENCE_SECONDS, History
from agent_bridge.search.protocol import AnyQuestion, Feed, Line, Note, Settings
from agent_bridge.store import feeds, messages, sessions
from agent_bridge.store.database import Tx
from agent_bridge.system import repos
from agent_bridge.views.reading import Entry, Reading

T = TypeVar("T")

# A batch is gathered on the event loop, so it is kept to about a millisecond.
BATCH_NOTES = 100
BATCH_CHARACTERS = 500_000
COMPACT_WIDTH = 180
UNITS = {"m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}

Scope = Literal["project", "all"]
Folder = Annotated[str, arg("A folder of the project to look in, if not this one", hidden=True)]


class Indexing(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self.history = History(hub.home / "search.db", hub.home / "daemon.log")
        self._finishing: asyncio.Task[None] | None = None

    def finish(self, settings: Settings, notes: "StoredNotes") -> None:
        """The indexer goes on with transcripts by itself, but notes reach it only while a question is open."""

        async def question() -> None:
            with suppress(Unavailable):
                await self.history.ask(protocol.Health(), protocol.Condition, settings, notes, math.inf)

        if not self._finishing or self._finishing.done():
            self._finishing = asyncio.create_task(question())

    async def close(self) -> None:
        if self._finishing:
            self._finishing.cancel()
        await self.history.close()

    def status(self) -> dict[str, Any]:
        return {"indexer_pid": self.history.pid, "transcripts_not_understood": self.history.not_understood}


class StoredNotes:
    def __init__(self, tx: Tx) -> None:
        self._tx = tx
        self.latest = feeds.latest(tx)

    def after(self, series: str, number: int) -> Feed:
        feed, size = Feed(series, [], number, number), 0
        while feed.through < min(self.latest[series], number + BATCH_NOTES) and size < BATCH_CHARACTERS:
            feed.through += 1
            if (row := feeds.row(self._tx, series, feed.through)) and row[5]:
                own, ref, at, author, client, text, projects = row
                role: Role = "user" if author == HUMAN else "peer"
                places = sorted(filter(None, msgspec.json.decode(projects)))
                feed.notes.append(Note(own, ref, text, at, role, f"#{author}", client, places))
                size += len(text)
        return feed


async def ask(
    ctx: Context, question: AnyQuestion, kind: type[T], patience: float = PATIENCE_SECONDS
) -> tuple[T, int | None]:
    """The indexer's answer and, while the index is still being built, the percentage that is done."""
    folders = {client: [str(folder) for folder in ctx.hub.folders(client)] for client in CLIENTS}
    notes = None
    if isinstance(question, protocol.Search | protocol.Health):
        notes = StoredNotes(ctx.tx)
        # A number that is rolled back is used again, for other text.
        await ctx.hub.store.committed()
    settings = Settings(folders, ctx.config.search.exclude)
    service = ctx.hub.service(Indexing)
    answer, building = await service.history.ask(question, kind, settings, notes, patience, ctx.origin.progress)
    if building and notes:
        service.finish(settings, notes)
    return answer, building.percent if building else None


def has_folders(ctx: Context) -> bool:
    return any(folder.is_dir() for client in CLIENTS for folder in ctx.hub.folders(client))


def exchanges(prompts: int, replies: int) -> str:
    return f"{count(prompts, 'prompt')}, {replies} {'reply' if replies == 1 else 'replies'}"


def building_note(percent: int | None) -> list[str]:
    return [] if percent is None else [f"The index is {percent}% built, so this is not complete. Ask again soon."]


def project_in_scope(ctx: Context, scope: Scope, folder: str) -> str:
    """Nothing stands for every project."""
    if scope == "all":
        return ""
    if not folder and ctx.caller.kind == "agent" and ctx.caller.project:
        return ctx.caller.project
    folder = os.path.join(ctx.origin.folder, folder) if folder else ctx.origin.folder
    return repos.locate(folder).project or ctx.caller.project


def check_client(client: str) -> str:
    if client and client not in CLIENTS:
        raise BadInput(f"No transcripts are read of {client[:60]!r}.", f"Use one of: {', '.join(CLIENTS)}.")
    return client


def known_as(ctx: Context, native_id: str) -> Session | None:
    """The bridge's own record of a transcript's session, or of a note's author."""
    if re.fullmatch(r"#[0-9]{1,15}", native_id):
        return sessions.get(ctx.tx, int(native_id[1:]))
    return next(iter(sessions.with_native_id(ctx.tx, native_id)), None)


def moment(text: str, now: float, end_of_day: bool = False) -> float:
    if not text:
        return 0
    if age := re.fullmatch(r"([0-9]{1,6}) ?([mhdw])", text):
        return now - int(age[1]) * UNITS[age[2]]
    try:
        at = (datetime.fromisoformat(text) + timedelta(days=end_of_day and len(text) <= 10)).timestamp()
    except (ValueError, OverflowError, OSError):
        raise BadInput(f"{text[:60]!r} is not a time.", "Write 2026-09-30, 2026-09-30T14:00, 12h or 7d.") from None
    return max(at, 1)


class Hit(Struct, kw_only=True):
    ref: str  # what `read` takes
    text: str
    kind: Literal["transcript", "mail", "document"]
    role: Role
    at: float
    session: str  # its name if the bridge knows it, else its id
    id: str = ""  # the client's own
    client: str = ""
    live: bool = False
    title: str = ""
    project: str = ""
    resume: str = ""
    cursor: str = ""  # for `read`: from this entry on
    before: list[Line] = []
    after: list[Line] = []

    def heading(self) -> str:
        if self.kind != "transcript":
            return f"{self.ref} ({self.kind} from {self.session})"
        how = "live" if self.live else self.resume and f"to resume: {one_line(self.resume, 500)}"
        return f"{one_line(self.ref)} ({'; '.join(filter(None, (self.client, self.title and repr(self.title), how)))})"


class Hits(Result):
    hits: list[Hit]
    cursor: str | None  # for the next page
    project: str  # empty if all were searched
    now: float
    indexed_percent: int | None = None  # only while the index is being built
    not_understood: int = 0

    def render(self) -> str:
        rows, last = building_note(self.indexed_percent), ""
        for hit in self.hits:
            if (heading := hit.heading()) != last:
                rows += ["", last := heading]
            facts = [hit.role, hit.at and f"{duration(self.now - hit.at)} ago", hit.cursor and f"cursor {hit.cursor}"]
            for line in [*hit.before, None, *hit.after]:
                label = f"({line.role})" if line else ", ".join(str(fact) for fact in facts if fact) + ":"
                rows += [label, quote(line.text if line else hit.text)]
        if self.cursor:
            rows += ["", f'More: search again with cursor="{self.cursor}".']
        elif not self.hits:
            rows.append(f'No hits in {one_line(self.project, 200)}. Try scope="all".' if self.project else "No hits.")
        if self.not_understood:
            rows.append(f"Not searched, as not understood: {count(self.not_understood, 'transcript')}.")
        return "\n".join(rows).strip()


@op(tool=True, reads=True)
async def search(
    ctx: Context,
    query: Annotated[str, arg('Words, or a "phrase"')],
    *,
    scope: Scope = "project",
    regex: bool = False,
    around: Annotated[int, arg("Neighbours", ge=0, le=10)] = 0,
    cursor: str | None = None,
    client: Annotated[str, arg(hidden=True)] = "",
    session: Annotated[str, arg(hidden=True)] = "",
    since: Annotated[str, arg("A date, or 7d", hidden=True)] = "",
    until: Annotated[str, arg("A date, or 7d", hidden=True)] = "",
    limit: Annotated[int, arg("Hits on a page", hidden=True, ge=1, le=200)] = 20,
    project: Folder = "",
) -> Hits:
    """Search all agents' transcripts, mail and documents.

    The caller's own transcript is left out, unless `session` names it. With `session`, `scope` does not apply.
    """
    question = protocol.Search(query, regex, client=check_client(client), around=around, limit=limit)
    question.since, question.until = moment(since, ctx.now), moment(until, ctx.now, end_of_day=True)
    question.cursor = cursor or ""
    if not session:
        question.project = project_in_scope(ctx, scope, project)
        question.without = "" if ctx.subagent else ctx.caller.native_id
    elif named := ctx.caller if session == "me" else addresses.find_session(ctx, session):
        question.sessions = list(filter(None, (named.native_id, f"#{named.id}")))
    else:
        question.sessions = [(await statistics(ctx, session)).id]
    found, percent = await ask(ctx, question, protocol.Findings)
    known = {name: known_as(ctx, name) for name in {each.session.id for each in found.hits}}
    hits = [_hit(each, known[each.session.id]) for each in found.hits if not _is_withdrawn(ctx, each.ref)]
    problems = ctx.hub.service(Indexing).history.not_understood or 0
    return Hits(hits, found.cursor or None, question.project, ctx.now, percent, problems)


def _is_withdrawn(ctx: Context, ref: str) -> bool:
    message = messages.get(ctx.tx, int(ref[1:])) if ref.startswith("m") else None
    return bool(message and message.withdrawn)


def _hit(found: protocol.Found, known: Session | None) -> Hit:
    about = found.session
    name = known.name if known else about.id
    hit = Hit(ref=found.ref or name, text=found.text, kind="transcript", role=found.role, at=found.at, session=name)
    hit.client, hit.project, hit.live = about.client, about.project, bool(known and known.live)
    if found.ref:
        hit.kind = "mail" if found.ref.startswith("m") else "document"
    else:
        hit.id, hit.title, hit.resume = about.id, about.title, about.resume
        hit.cursor, hit.before, hit.after = found.cursor, found.before, found.after
    return hit


async def statistics(ctx: Context, ref: str) -> protocol.Statistics:
    known = ctx.caller if ref == "me" else addresses.find_session(ctx, ref)
    if known and not known.native_id:
        raise NoTranscript(f"{known.name} has no transcript.", f'Its mail is in read(ref="mail:{known.name}").')
    return (await ask(ctx, protocol.Stats(known.native_id if known else ref), protocol.Statistics))[0]


async def transcript(ctx: Context, question: protocol.Read, compact: bool) -> Reading | None:
    """The transcript half of `read`. Nothing, if the session has no transcript."""
    ref = question.session
    known = ctx.caller if ref == "me" else addresses.find_session(ctx, ref)
    if not (known.native_id and known.client in CLIENTS if known else ref) or not has_folders(ctx):
        return None
    question.session, question.width = known.native_id if known else ref, COMPACT_WIDTH * compact
    try:
        page, _ = await ask(ctx, question, protocol.Page)
    except UnknownSession:
        return None
    about = page.session
    facts = [about.client, about.title and repr(about.title), one_line(about.folder, 200)]
    facts += [f"a subagent of {one_line(about.parent)}"] * bool(about.parent)
    facts += [f"{count(page.skipped, 'record')} not understood"] * bool(page.skipped)
    note = f"{known.name if known else one_line(about.id)} ({', '.join(filter(None, facts))})"
    entries = [_entry(line, compact) for line in page.entries]
    return Reading(ref, entries, page.cursor or None, note, newer=page.newer, session=about)


def _entry(line: Line, compact: bool) -> Entry:
    facts = [line.kind * (line.kind != "text"), "match" * line.match]
    if line.at and not compact:
        facts.append(f"{datetime.fromtimestamp(line.at):%Y-%m-%d %H:%M}")
    if line.more and not compact:
        facts.append(f'{line.more} more characters at cursor="{line.rest}"')
    shown = ", ".join(filter(None, facts))
    heading = f"{line.role} ({shown}):" if shown else f"{line.role}:"
    return Entry(line.role, line.text, heading, line.at or None, kind=line.kind, rest=line.rest)
