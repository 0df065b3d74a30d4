"""Searching the history of every session. The indexer process does the work; this adds the names."""

import os
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Struct
from msgspec.structs import replace

from agent_bridge.core.history import (
    Folder,
    Indexing,
    Scope,
    ask,
    building_note,
    check_client,
    known_as,
    project_in_scope,
    statistics,
)
from agent_bridge.core.mail import addresses
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model.errors import BadInput
from agent_bridge.model.hints import argument, setting
from agent_bridge.model.sessions import Session
from agent_bridge.model.text import count, joined, one_line, quote
from agent_bridge.model.times import moment
from agent_bridge.model.transcript import Kind, Role
from agent_bridge.search import protocol
from agent_bridge.search.protocol import Passage
from agent_bridge.search.queries import dates
from agent_bridge.store import feeds
from agent_bridge.system import repos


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
    before: list[Passage] = []
    after: list[Passage] = []
    partial: bool = False  # it is close to the query, but does not hold every word
    entry: Kind = "text"  # in a transcript: text, subagent, call or result
    position: int = 0  # in a transcript

    def heading(self) -> str:
        project = one_line(os.path.basename(self.project))
        if self.kind != "transcript":
            return f"{self.ref} ({joined('; ', f'{self.kind} from {self.session}', project)})"
        how = "live" if self.live else self.resume and f"to resume: {one_line(self.resume, 500)}"
        return f"{one_line(self.ref)} ({joined('; ', self.client, project, self.title and repr(self.title), how)})"

    def label(self) -> str:
        who = self.role if self.entry == "text" else f"{self.role} ({self.entry})"
        when = self.at and datetime.fromtimestamp(self.at).isoformat(" ", "minutes")
        return joined(", ", who, when, self.partial and "partial", self.cursor and f"cursor {self.cursor}") + ":"


class Hits(Result):
    hits: list[Hit]
    cursor: str | None  # for the next page
    project: str  # empty if all were searched
    now: float
    indexed_percent: int | None = None  # only while the index is being built
    not_understood: int = 0
    advice: str = ""  # what to try, if nothing holds every word

    def render(self) -> str:
        rows, last = building_note(self.indexed_percent), ""
        for number, hit in enumerate(self.hits):
            if hit.partial and not (number and self.hits[number - 1].partial):
                rows += ["", "Partial hits, which lack a word or have it in another form:"]
                last = ""
            if (heading := hit.heading()) != last:
                rows += ["", last := heading]
            for line in [*hit.before, None, *hit.after]:
                rows += [f"({line.role})", quote(line.text)] if line else [hit.label(), quote(hit.text)]
        if self.cursor:
            rows += ["", f"More: search again with {setting('search', cursor=self.cursor)}."]
        elif not self.hits:
            rows.append(f"No hits in {one_line(self.project, 200)}." if self.project else "No hits.")
        if self.advice:
            rows += ["", self.advice] if self.hits else [self.advice]
        if self.not_understood:
            rows.append(f"Not searched, as not understood: {count(self.not_understood, 'transcript')}.")
        return "\n".join(rows).strip()


@op(tool=True, reads=True)
async def search(
    ctx: Context,
    query: Annotated[str, arg('Words, a question or a "phrase"')] = "",
    *,
    scope: Annotated[Scope, arg("Default: this project")] = "project",
    tools: Annotated[bool, arg("Also search commands and their output")] = False,
    file: Annotated[str, arg("Find sessions that read or changed this path")] = "",
    regex: bool = False,
    around: Annotated[int, arg("Neighbours of each hit", hidden=True, ge=0, le=10)] = 0,
    cursor: str | None = None,
    client: str = "",
    session: Annotated[str, arg("Only this one; me for my own")] = "",
    since: Annotated[str, arg("A date, or 7d")] = "",
    until: Annotated[str, arg("A date, or 7d", hidden=True)] = "",
    limit: Annotated[int, arg("Hits on a page", hidden=True, ge=1, le=200)] = 20,
    project: Folder = "",
) -> Hits:
    """Find what any agent said, decided or did: transcripts, mail and documents.

    Texts that hold every word come first, and then the closest, marked `partial`. With `file` and no query, it lists
    the sessions that read or changed that path, newest first; with both, it searches those sessions. The caller's own
    transcript is left out, unless `session` names it. With `session`, `scope` does not apply.
    """
    if not query.strip() and not file.strip():
        raise BadInput("The query is empty.", f"Give a word to look for, or a path as {argument('search', 'file')}.")
    question = protocol.Search(query if query.strip() else "", regex, client=check_client(client), around=around)
    question.limit, question.tools = limit, tools
    question.since, question.until = moment(since, ctx.now), moment(until, ctx.now, end_of_day=True)
    question.cursor = cursor or ""
    if not session:
        question.project = project_in_scope(ctx, scope, project)
        question.without = "" if ctx.subagent else ctx.caller.native_id
    elif named := ctx.caller if session == "me" else addresses.find_session(ctx, session):
        question.sessions = list(filter(None, (named.native_id, f"#{named.id}")))
    else:
        question.sessions = [(await statistics(ctx, session)).id]
    if file.strip():
        _name_file(question, file.strip(), os.path.join(ctx.origin.folder or ctx.caller.folder, project))
    found, percent = await ask(ctx, question, protocol.Findings)
    # The reply shares this transaction. Outside one, each look-up would take a lock of its own.
    hits = ctx.hub.store.transact(lambda: _named(ctx, found.hits))
    problems = ctx.hub.service(Indexing).history.not_understood or 0
    result = Hits(hits, found.cursor or None, question.project, ctx.now, percent, problems)
    if not cursor and percent is None and (hits or not found.cursor) and all(hit.partial for hit in hits):
        result.advice = await _advice(ctx, question, is_miss=not hits)
    return result


def _name_file(question: protocol.Search, written: str, folder: str) -> None:
    """Turns a path into one from the top of its worktree, so that it is found in the project's other worktrees too."""
    written = os.path.expanduser(written.removeprefix("@"))
    is_whole = os.path.isabs(written) or written.startswith(("./", "../"))
    paths = [os.path.join(base, written) for base in (folder, repos.locate(folder).root)]
    path = next((each for each in paths if os.path.exists(each)), paths[0] if is_whole else "")
    question.file = os.path.normpath(written)
    if path:
        # The file itself may be a link, which a tool call would have named as it is.
        parent, name = os.path.split(os.path.normpath(path))
        question.file = path = os.path.join(os.path.realpath(parent), name)
        place = repos.locate(parent)
        if place.git_dir:
            question.file, question.file_project = os.path.relpath(path, place.root), place.project
        if is_whole:
            question.project = ""  # The path says which project is meant.
    if os.path.isdir(path) or written.endswith("/"):
        question.file = question.file.rstrip("/") + "/"


async def _advice(ctx: Context, asked: protocol.Search, is_miss: bool) -> str:
    """Says how to get better hits. It suggests a wider search only after seeing that there are hits in it."""
    wider = replace(asked, limit=1, around=0, exact=not is_miss)
    trials = []
    if asked.since or asked.until or asked.client or asked.sessions:
        unfiltered = replace(wider, since=0, until=0, client="", sessions=[])
        trials.append((unfiltered, "Without the filters for session, client and date there are better hits."))
    if asked.project:
        trials.append(
            (replace(wider, project=""), f"Other projects have better hits. Try {setting('search', scope='all')}.")
        )
    for trial, advice in trials:
        if _not_withdrawn(ctx, (await ask(ctx, trial, protocol.Findings))[0].hits):
            return advice
    with_tools = f"Commands and their output were not searched: {setting('search', tools=True)} includes them."
    if not is_miss:
        return "" if asked.tools else with_tools
    if asked.file and not asked.query:
        return joined(" ", "No session named that path in a tool call.", "/" in asked.file and "Try its name alone.")
    return joined(
        " ",
        asked.regex and "Check the expression, or ask in plain words.",
        not asked.regex and '"' in asked.query and "A phrase in quotes has to occur exactly: try without the quotes.",
        not asked.regex and '"' not in asked.query and "Try other words for it.",
        not asked.regex and dates.spans(asked.query, datetime.now()) and "A time only orders the hits, and finds none.",
        not asked.tools and with_tools,
    )


def _named(ctx: Context, hits: list[protocol.Found]) -> list[Hit]:
    known = {name: known_as(ctx, name) for name in {each.session.id for each in hits}}
    return [_hit(each, known[each.session.id]) for each in _not_withdrawn(ctx, hits)]


def _not_withdrawn(ctx: Context, hits: list[protocol.Found]) -> list[protocol.Found]:
    """Leaves out withdrawn mail, and the entries of transcripts that delivered it."""
    own = {hit.ref: int(hit.ref[1:]) for hit in hits if hit.ref.startswith("m")}
    delivered = [id for hit in hits for ids in hit.mail.values() for id in ids]
    withdrawn = set(feeds.withdrawn(ctx.tx, [*own.values(), *delivered]))
    if not withdrawn:
        return hits
    kept = []
    for hit in hits:
        gone = {position for position, ids in hit.mail.items() if withdrawn.intersection(ids)}
        if hit.position in gone or own.get(hit.ref) in withdrawn:
            continue
        hit.before = [each for each in hit.before if each.position not in gone]
        hit.after = [each for each in hit.after if each.position not in gone]
        kept.append(hit)
    return kept


def _hit(found: protocol.Found, known: Session | None) -> Hit:
    about = found.session
    name = known.name if known else about.id
    hit = Hit(ref=found.ref or name, text=found.text, kind="transcript", role=found.role, at=found.at, session=name)
    hit.client, hit.project, hit.live = about.client, about.project, bool(known and known.live)
    hit.partial = found.partial
    if found.ref:
        hit.kind = "mail" if found.ref.startswith("m") else "document"
    else:
        hit.id, hit.title, hit.resume = about.id, about.title, about.resume
        hit.cursor, hit.before, hit.after = found.cursor, found.before, found.after
        hit.entry, hit.position = found.kind, found.position
    return hit
