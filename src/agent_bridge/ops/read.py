"""`read`: one operation for all that has a reference or a name."""

from typing import Annotated

from agent_bridge.core.mail import addresses
from agent_bridge.core.tasks.lookup import find_task
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import arg, op
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput
from agent_bridge.model.hints import hint
from agent_bridge.model.refs import Ref
from agent_bridge.model.text import PAGE
from agent_bridge.model.times import moment
from agent_bridge.search.protocol import Read
from agent_bridge.store import messages
from agent_bridge.views import changes, reading
from agent_bridge.views import documents as document_views
from agent_bridge.views import transcripts as transcript_views
from agent_bridge.views.reading import Entry, Format, Reading

DIFF = "diff:"
LEAST_ROOM = 400


@op(tool=True, reads=True)
async def read(
    ctx: Context,
    ref: Annotated[str, arg("A session, m1, t1, diff:t1 (its code changes), d1, docs or #group")],
    *,
    last: Annotated[int, arg(ge=1, le=1000)] = 20,
    since_prompt: Annotated[bool, arg("Only the latest exchange")] = False,
    query: str = "",
    format: Annotated[Format, arg(hidden=True)] = "markdown",
    cursor: str | None = None,
    around: Annotated[int, arg("Neighbours of each match", hidden=True, ge=0, le=10)] = 0,
    tools: Annotated[bool, arg("Also its commands and their output")] = False,
    thinking: Annotated[bool, arg("Include thinking", hidden=True)] = False,
    regex: Annotated[bool, arg("In a transcript, `query` is a regular expression", hidden=True)] = False,
    roles: Annotated[list[str] | None, arg("In a transcript, only these, such as user", hidden=True)] = None,
    since: Annotated[str, arg("In a transcript, only from this date or age on", hidden=True)] = "",
    room: Annotated[int, arg("Characters for a page of a transcript", hidden=True, ge=LEAST_ROOM, le=1_000_000)] = PAGE,
    follow: Annotated[
        bool, arg("Keep printing a transcript as it grows. With `cursor`, a call waits for new entries", hidden=True)
    ] = False,
) -> Reading:
    """Read a session's transcript, a thread, task, diff or document.

    `topic:NAME` reads the mail with that label.
    """
    if ref.strip().startswith(DIFF):
        found: Reading | None = await _diff(ctx, ref.strip(), cursor)
    else:
        found = _stored(ctx, ref.strip(), last, query, cursor)
    if not found:
        asked = Read(ref.strip(), last, since_prompt, query, regex, around, thinking, tools, cursor or "")
        asked.roles, asked.since, asked.budget = roles or [], moment(since, ctx.now), room
        found = await transcript_views.transcript(ctx, asked, compact=format == "compact", follow=follow)
    if follow and not (found and found.newer):
        if not found:
            addresses.session(ctx, ref)
        raise BadInput(f"{ref[:60]!r} has no transcript to follow.", f"{hint('watch')} prints mail as it comes.")
    if not found:
        session = addresses.session(ctx, ref)
        found = reading.conversation(ctx, ref, "session", session.id, last, cursor, query)
    found.format = format
    if format == "compact":  # a line of each message is not its delivery
        ctx.carried.clear()
    return found


async def _diff(ctx: Context, ref: str, cursor: str | None) -> Reading:
    """Read `diff:t7`, or one file of it as `diff:t7:PATH`."""
    task, _, file = ref.removeprefix(DIFF).partition(":")
    shown = await changes.page(ctx, find_task(ctx, task).id, file, reading.offset(cursor), PAGE // 2)
    entries = [Entry("peer", shown.patch.removesuffix("\n"), "The patch:")] if shown.patch else []
    note = ""
    if shown.next and not (file or cursor):
        note = f"{shown.listing()}\nFor one file: {hint('read', ref=f'{ref}:PATH').bare}"
    return Reading(ref, entries, str(shown.next) if shown.next else None, note)


def _stored(ctx: Context, ref: str, last: int, query: str, cursor: str | None) -> Reading | None:
    """What the bridge itself holds under that reference, unless it names a session."""
    word, _, name = ref.partition(":")
    match refs.local(ref):
        case Ref("m"):
            return reading.thread(ctx, ref, last, cursor, query)
        case Ref("t"):
            return reading.task(ctx, ref, cursor)
        case Ref("d"):
            return reading.document(ctx, ref, cursor)
    if ref == "docs":
        listed = document_views.listing(ctx, None, min(last, 200), reading.offset(cursor))
        entries = [Entry("peer", each.render(200), each.id) for each in listed.documents]
        return Reading(ref, entries, str(listed.cursor) if listed.cursor else None)
    if ref.startswith("#"):
        if not messages.page(ctx.tx, "group", ref, 1):  # a deleted group's mail can still be read
            addresses.group(ctx, ref)
        return reading.conversation(ctx, ref, "group", ref, last, cursor, query)
    if word == "mail" and name:
        return reading.conversation(ctx, ref, "session", addresses.session(ctx, name).id, last, cursor, query)
    if ref == "all":
        return reading.conversation(ctx, ref, "all", 0, last, cursor, query)
    if word == "topic" or (not addresses.find_session(ctx, ref) and messages.page(ctx.tx, "topic", ref, 1)):
        return reading.conversation(ctx, ref, "topic", name if word == "topic" else ref, last, cursor, query)
    return None
