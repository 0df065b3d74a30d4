"""Erasing, for the human. It is the one operation that removes what was stored."""

import asyncio
from dataclasses import replace
from datetime import datetime
from typing import Annotated

from agent_bridge.core import documents, history
from agent_bridge.core.forgetting import Eraser
from agent_bridge.core.mail import addresses
from agent_bridge.core.mail.posting import find_message
from agent_bridge.core.tasks.lookup import find_task
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model import refs as model_refs
from agent_bridge.model.errors import BadInput, Refused, Unavailable, UnknownSession
from agent_bridge.model.hints import hint
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.text import count, one_line
from agent_bridge.model.times import moment
from agent_bridge.store import jobs, restoring, sessions
from agent_bridge.store.database import Tx
from agent_bridge.store.forgetting import erasure
from agent_bridge.store.forgetting import selection as store
from agent_bridge.store.forgetting.selection import Selection

MOST_NAMED = 10


class Forgotten(Result):
    done: bool  # false if this only says what `yes` would erase
    messages: int
    tasks: int
    document_versions: int
    sessions: int
    unread: int  # of the messages; they will never be delivered
    erased: list[str]  # the same, in words
    out_of_reach: list[str]  # the copies that remain

    def render(self) -> str:
        return self.summary() if self.done else f"{self.summary()}\nNothing is erased yet. Add --yes to erase it."

    def summary(self) -> str:
        lines = ["Erased:" if self.done else "This erases, for good:", *(f"  {each}" for each in self.erased)]
        return "\n".join(
            [*lines, "The bridge cannot reach these copies:", *(f"  {each}" for each in self.out_of_reach)]
        )


@op(human=True)
async def forget(
    ctx: Context,
    refs: Annotated[list[str] | None, arg("Messages (m42), tasks (t7), documents (d3 or d3.1) or sessions")] = None,
    *,
    before: Annotated[str, arg("Erase all from before this date, or older than an age such as 90d")] = "",
    yes: Annotated[bool, arg("Erase without asking")] = False,
) -> Forgotten:
    """Erase messages, tasks, documents or a session's data from all of the bridge's files.

    Without `yes` it says what it would erase, and which copies it cannot reach.
    """
    if not refs and not before:
        raise BadInput("Nothing was named to forget.", "Name m42, t7, d3 or a session, or give --before.")
    until = moment(before, ctx.now)
    if until > ctx.now:
        raise BadInput(f"{before} is in the future.", "To erase all up to now, give --before 0m.")
    named, strangers = Selection(), []
    for ref in refs or ():
        if not _select(ctx, named, ref):
            strangers.append(await _transcript_id(ctx, ref))

    def survey(tx: Tx) -> tuple[Selection, Forgotten, list[str], list[int]]:
        apart = replace(ctx, tx=tx)
        selection = _complete(apart, named, until)
        native_ids = [each.native_id for each in _with_transcripts_erased(apart, selection) if each.native_id]
        result = _describe(apart, selection, strangers, until, done=yes)
        return selection, result, native_ids, store.in_transcripts(tx, selection, until) if yes else []

    selection, result, native_ids, pushed_mail = await ctx.hub.store.read_apart(survey)
    if not yes:
        return result

    def begin(ctx: Context) -> None:
        history.forget_transcripts(ctx.tx, native_ids + strangers, ctx.now)
        if until:
            history.forget_transcripts(ctx.tx, [""], until)
        history.note_erasure(ctx.tx, pushed_mail)
        erasure.begin(ctx.tx, selection)

    eraser = ctx.hub.service(Eraser)
    try:
        await ctx.hub.run(begin)
        await eraser.finish()
    except asyncio.CancelledError:  # the caller has gone, but what it began must not stay half done
        ctx.hub.spawn(eraser.finish())
        raise
    except Unavailable as error:
        raise Unavailable(str(error), "Some of it may remain in the files. Run the same command again.") from error
    return result


def _select(ctx: Context, selection: Selection, ref: str) -> bool:
    """Add what the reference names. Say whether the store knows of it."""
    letter = named.kind if (named := model_refs.local(ref)) else ""
    if letter == "m":
        selection.messages.add(find_message(ctx, ref).id)
    elif letter == "t":
        selection.tasks.add(find_task(ctx, ref).id)
    elif letter == "d":
        document, version = documents.find_document(ctx, ref)
        selection.versions.add(version.id)
        if "." not in ref:
            selection.documents.add(document.id)
    elif letter:
        raise BadInput(f"{ref} cannot be forgotten by itself.", "Name its task.")
    elif session := addresses.find_session(ctx, ref):
        if session.id in (HUMAN, BRIDGE):
            raise Refused(f"{session.name} is not a session that can be forgotten.", "Name messages, or give --before.")
        store.add_session(ctx.tx, selection, session.id)
    else:
        return False
    return True


async def _transcript_id(ctx: Context, ref: str) -> str:
    """Return the id of a session that has a transcript but never met the bridge."""
    if not ref or not history.has_folders(ctx):
        raise UnknownSession(f"No session is called {ref[:60]!r}.", f"{hint('who', past=True)} lists them.")
    return (await history.statistics(ctx, ref)).id


def _complete(ctx: Context, selection: Selection, until: float) -> Selection:
    """Add the old things and all copies. Work that is under way is refused where it was named, and else left out."""
    store.add_copies(ctx.tx, selection)
    if unfinished := store.open_tasks(ctx.tx, selection):
        refs = _some([f"t{id}" for id in unfinished])
        raise Refused(f"Work on {refs} is still under way.", "Cancel it or let it end, and then forget it.")
    if until:
        store.add_older(ctx.tx, selection, until)
        store.add_copies(ctx.tx, selection)
    return selection


def _with_transcripts_erased(ctx: Context, selection: Selection) -> list[Session]:
    """Return the selected sessions, and the jobs of the selected tasks, whose transcripts hold those tasks."""
    return [sessions.get(ctx.tx, id) for id in store.sessions_and_jobs(ctx.tx, selection)]


def _describe(ctx: Context, selection: Selection, strangers: list[str], until: float, done: bool) -> Forgotten:
    versions = [f"d{id}.{number}" for id, number in store.document_versions(ctx.tx, selection)]
    names = [each.name for each in _with_transcripts_erased(ctx, selection)] + strangers
    unread = len(store.unread(ctx.tx, selection))
    kinds = {
        "message": [f"m{id}" for id in sorted(selection.messages)],
        "task": [f"t{id}" for id in sorted(selection.tasks)],
        "document version": versions,
    }
    erased = [f"{count(len(refs), noun)}: {_some(refs)}" for noun, refs in kinds.items() if refs]
    if unread:
        erased.append(f"Of the messages, {unread} will now never be read.")
    if names:
        erased.append(f"The title, status, prompts and indexed transcript of {_some(names)}")
    if until:
        erased.append(f"All that is indexed of transcripts from before {datetime.fromtimestamp(until):%Y-%m-%d %H:%M}")
    counts = len(selection.messages), len(selection.tasks), len(versions), len(names), unread
    return Forgotten(done, *counts, erased, _out_of_reach(ctx, selection, strangers, until))


def _out_of_reach(ctx: Context, selection: Selection, strangers: list[str], until: float) -> list[str]:
    involved = [sessions.get(ctx.tx, id) for id in store.involved(ctx.tx, selection)]
    copies = []
    talkers = [each.name for each in involved if each.native_id and each.kind != "remote"] + strangers
    if until:
        copies.append("The clients' own transcripts")
    elif talkers:
        copies.append(f"The clients' own transcripts of {_some(talkers)}, and of any session that looked it up")
    else:
        copies.append("The transcript of any session that looked it up")
    if store.shared_names(ctx.tx, selection):
        copies.append("What linked machines and the NATS server have received. Run forget on those machines too")
    worktrees = [job.branch for each in involved if (job := jobs.get(ctx.tx, each.id)) and job.branch]
    if worktrees:
        copies.append(f"Files and commits on {_some(worktrees)}")
    for folder in restoring.replaced_stores(ctx.hub.home):
        copies.append(f"The store that a restore replaced. To erase it, delete {folder}")
    return [*copies, "Other messages that quote it, and your exports and backups"]


def _some(names: list[str]) -> str:
    shown = ", ".join(one_line(name) for name in names[:MOST_NAMED])
    return f"{shown} and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else shown
