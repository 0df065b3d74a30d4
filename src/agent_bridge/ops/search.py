"""Searching the history of every session. The indexer process does the work; this adds the names."""

from typing import Annotated, Literal

from msgspec import Struct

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
from agent_bridge.model.sessions import Session
from agent_bridge.model.text import count, duration, one_line, quote
from agent_bridge.model.times import moment
from agent_bridge.model.transcript import Role
from agent_bridge.search import protocol
from agent_bridge.search.protocol import Line
from agent_bridge.store import messages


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
