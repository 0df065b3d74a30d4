"""A page of a transcript, as `read` shows it."""

import asyncio
from datetime import datetime

from agent_bridge.clients import CLIENTS
from agent_bridge.core.history import (
    ask,
    has_folders,
)
from agent_bridge.core.mail import addresses
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import UnknownSession
from agent_bridge.model.hints import hint
from agent_bridge.model.mail import without_advice
from agent_bridge.model.text import count, joined, one_line
from agent_bridge.search import protocol
from agent_bridge.search.protocol import Passage
from agent_bridge.views.reading import Entry, Reading

COMPACT_WIDTH = 180
FOLLOW_SECONDS, LOOK_EVERY = 15, 0.25


async def transcript(ctx: Context, question: protocol.Read, compact: bool, follow: bool = False) -> Reading | None:
    """The transcript half of `read`. Nothing, if the session has no transcript."""
    ref = question.session
    known = ctx.caller if ref == "me" else addresses.find_session(ctx, ref)
    if not (known.native_id and known.client in CLIENTS if known else ref) or not has_folders(ctx):
        return None
    question.session, question.width = known.native_id if known else ref, COMPACT_WIDTH * compact
    try:
        page, _ = await ask(ctx, question, protocol.Page)
        for _attempt in range(int(FOLLOW_SECONDS / LOOK_EVERY)):
            if page.entries or not (follow and question.cursor):
                break
            await asyncio.sleep(LOOK_EVERY)
            page, _ = await ask(ctx, question, protocol.Page)
    except UnknownSession:
        return None
    about = page.session
    facts = joined(
        ", ",
        about.client,
        about.title and repr(about.title),
        one_line(about.folder, 200),
        about.parent and f"a subagent of {one_line(about.parent)}",
        page.skipped and f"{count(page.skipped, 'record')} not understood",
    )
    note = f"{known.name if known else one_line(about.id)} ({facts})"
    if question.query and not (page.entries or question.regex or question.cursor):
        closest = hint("search", query=question.query, session=ref)
        note += f"\nThe query has to occur as it is typed. {closest} also finds what comes close."
    entries = [_entry(line, compact) for line in page.entries]
    return Reading(ref, entries, page.cursor or None, note, newer=page.newer, session=about)


def _entry(line: Passage, compact: bool) -> Entry:
    facts = [line.kind != "text" and line.kind, line.match and "match"]
    if line.at and not compact:
        facts.append(f"{datetime.fromtimestamp(line.at):%Y-%m-%d %H:%M}")
    if line.skipped and not compact:
        facts.append(f'after {line.skipped} characters at cursor="rest:{line.position}:0"')
    if line.more and not compact:
        facts.append(f'{line.more} more characters at cursor="{line.rest}"')
    shown = joined(", ", *facts)
    heading = f"{line.role} ({shown}):" if shown else f"{line.role}:"
    text = without_advice(line.text) if line.role == "peer" else line.text
    return Entry(line.role, text, heading, line.at or None, kind=line.kind, rest=line.rest, position=line.position)
