"""What `read` returns, and reading what the bridge itself stores: threads, topics, groups, tasks and documents."""

from typing import Literal

import msgspec
from msgspec import Struct

from agent_bridge.core import documents, exclusion
from agent_bridge.core.mail.forecast import Recipient, receipts, render_recipients
from agent_bridge.core.mail.posting import find_message, present, shown_size
from agent_bridge.core.tasks import results
from agent_bridge.core.tasks.lookup import find_task
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result
from agent_bridge.model import paging
from agent_bridge.model.hints import TOOLS, hint
from agent_bridge.model.mail import Mail, Message, Part, Quote, Quoted, compose, framed
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.text import PAGE, Kept, one_line, quote
from agent_bridge.model.transcript import Kind, Role
from agent_bridge.search.protocol import About
from agent_bridge.store import messages, records, sessions, tasks, texts
from agent_bridge.store.database import NEWEST
from agent_bridge.views import documents as document_views

Format = Literal["markdown", "compact", "json"]
OLDER = "before:"


class Entry(Struct, omit_defaults=True):
    role: Role
    text: str
    heading: str = ""
    at: float | None = None
    message: Mail | None = None
    receipts: list[Recipient] = []
    kind: Kind = "text"
    rest: str = ""  # the cursor for the rest of a transcript's entry that is cut
    position: int | None = None  # of a transcript's entry; the cursor `from:POSITION` opens there
    quotes: list[Quote] | None = None  # if the bridge put `text` together, the parts that it took from others

    def body(self) -> str:
        return self.message.body() if self.message else "".join(framed(self.text, self.quotes))


class Reading(Result):
    ref: str
    entries: list[Entry]
    cursor: str | None = None  # for the next page
    note: str = ""
    format: Format = "markdown"
    session: About | None = None  # whose transcript it is
    newer: str | None = None  # the cursor for whatever that transcript gains after this page

    def render(self) -> str:
        if self.format == "json":
            return msgspec.json.encode(self).decode()
        rows = [self.note] if self.note else []
        for entry in self.entries:
            heading = entry.heading or f"{entry.role}:"
            text = entry.message.worded() if entry.message else entry.text
            if self.format == "compact":
                rows.append(one_line(f"{heading} {text[:800]}", 180))
                continue
            rows.append(f"{heading}\n{entry.body()}")
            if (mail := entry.message) and mail.more:
                rows[-1] += f"\n{mail.how_to_go_on()}"
            if entry.receipts:
                rows[-1] += "\n" + render_recipients(entry.receipts, with_receipt=True)
        if not self.entries:
            rows.append("Nothing is there.")
        if self.cursor:
            rows.append(f"More: {hint('read', ref=self.ref, cursor=self.cursor).bare}")
        return ("\n" if self.format == "compact" else "\n\n").join(rows)


def offset(cursor: str | None) -> int:
    return paging.offset(cursor and cursor.removeprefix(OLDER))


def _role(author: int) -> Role:
    return "user" if author == HUMAN else "peer"


def _slice(ctx: Context, ref: str, entry: Entry, text: list[str | Kept], cursor: str | None) -> Reading:
    """Fill the entry with one page of a long text."""
    start = offset(cursor)
    entry.text = texts.between(ctx.tx, text, start, start + PAGE)
    entry.text = entry.text[: max(PAGE // 3, PAGE - 2 * entry.text.count("\n"))]  # quoting costs two a line
    end = start + len(entry.text)
    if entry.quotes is not None:
        on_page = [each for each in entry.quotes if each.end > start and each.start < end]
        entry.quotes = [Quote(max(each.start - start, 0), each.end - start, each.inline) for each in on_page]
    return Reading(ref, [entry], str(end) if end < sum(map(len, text)) else None)


def entry_of(ctx: Context, message: Message) -> Entry:
    mail = present(ctx, message)
    mine = ctx.caller.id in (message.sender, HUMAN)
    return Entry(
        _role(message.sender), mail.text, mail.heading(), message.at, mail, receipts(ctx, message) if mine else []
    )


def conversation(ctx: Context, ref: str, by: str, key: int | str, last: int, cursor: str | None, query: str) -> Reading:
    """The newest page, which stops at the archive; a cursor goes on into it."""
    floor = 0 if cursor or by in ("thread", "task") else records.fact(ctx.tx, "archived", 0)
    found = messages.backwards(ctx.tx, by, key, offset(cursor) or NEWEST, last + 1)
    entries: list[Entry] = []
    room, older = PAGE, None
    for seen, message in enumerate(found):
        fits = not query or (not message.withdrawn and query.lower() in message.text.lower())
        if wanted := fits and not exclusion.hides_message(ctx, message):
            room -= shown_size(message)
        if len(entries) == last or (room < 0 and entries) or message.id <= floor or seen == 1000:
            older = f"{OLDER}{message.id + 1}"
            break
        if wanted:
            entries.insert(0, entry_of(ctx, message))
            ctx.carried.append(message.id)
    return Reading(ref, entries, older)


def thread(ctx: Context, ref: str, last: int, cursor: str | None, query: str) -> Reading:
    message = find_message(ctx, ref)
    if cursor and not cursor.startswith(OLDER) and not message.withdrawn:
        heading = f"{present(ctx, message).heading()[:-1]}, from character {cursor}:"
        return _slice(
            ctx, ref, Entry(_role(message.sender), "", heading), [messages.kept_text(ctx.tx, message)], cursor
        )
    return conversation(ctx, ref, "thread", message.thread or message.id, last, cursor, query)


def document(ctx: Context, ref: str, cursor: str | None) -> Reading:
    found, version = documents.find_document(ctx, ref)
    author = sessions.name_of(ctx.tx, version.author)
    heading = f"Version {version.number} of {found.version}, by {author}:"
    reading = _slice(ctx, ref, Entry(_role(version.author), "", heading, version.at), [version.body], cursor)
    if not cursor:
        reading.note = f"{document_views.view(ctx, found).render()}\nContext:\n{quote(version.context.start[:4000])}"
    return reading


def task(ctx: Context, ref: str, cursor: str | None) -> Reading:
    """The prompt, the timeline and the results, whole."""
    found = find_task(ctx, ref)
    parts: list[Part] = [Quoted(tasks.kept_prompt(ctx.tx, found.id))]
    if found.deliverable:
        parts += ["\n\nDeliverable: ", Quoted(found.deliverable, inline=True)]
    parts.append("\n\nTimeline:")
    for at, by, status, progress, note in tasks.steps(ctx.tx, found.id):
        step = f"{status} {progress}%" if progress else status
        parts += [f"\n+{at - found.created_at:.0f} s {by}: {step} ", Quoted(one_line(note, 500), inline=True)]
    for part in tasks.parts(ctx.tx, found.id):
        assignee = sessions.get(ctx.tx, part.session)
        parts += [f"\n\n{assignee.name}: {part.status}", *results.evidence_line(part, assignee)]
        if part.result:
            parts += ["\n", *results.answer(ctx, part)]
    text, _, quotes = compose(parts, TOOLS)
    heading = f"t{found.id} from {sessions.name_of(ctx.tx, found.delegator)} to {found.address}, {found.status}:"
    # Even in the human's task, the notes and results are a peer's.
    return _slice(ctx, ref, Entry("peer", "", heading, found.created_at, quotes=quotes), text, cursor)
