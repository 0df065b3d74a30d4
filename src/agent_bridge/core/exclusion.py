"""Keeps the text of a project in `search.exclude` inside that project.

The prompts and titles of its sessions are not stored at all. Its mail, tasks, documents and jobs are there for the
human, for the project's own sessions, and for whoever they were addressed to. Everyone else is an outsider.
"""

from agent_bridge.kernel.context import Context
from agent_bridge.model import refs
from agent_bridge.model.errors import Forbidden
from agent_bridge.model.mail import Message
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.store import deliveries, documents, jobs, messages, sessions, tasks
from agent_bridge.system import exclusions


def covers(ctx: Context, session: Session) -> bool:
    entries = ctx.config.search.exclude
    return bool(entries) and session.kind != "remote" and exclusions.of(entries).cover(session.folder, session.project)


def covers_document(ctx: Context, document: documents.Document) -> bool:
    if not (entries := ctx.config.search.exclude):
        return False
    author = sessions.get(ctx.tx, document.author)
    return exclusions.of(entries).cover(document.project) or (
        author.project == document.project and covers(ctx, author)
    )


def keeps_prompts(ctx: Context, session: Session) -> bool:
    """Whether the session's prompts may be stored. They are not if a mistyped entry may have meant its folder."""
    entries = ctx.config.search.exclude
    return not entries or not (covers(ctx, session) or exclusions.of(entries).may_mean(session.project))


def drop_prompts(ctx: Context) -> None:
    """Erases the prompts and titles that were stored before their project was excluded."""
    if ctx.config.search.exclude:
        for session in sessions.with_prompts(ctx.tx):
            if covers(ctx, session):
                sessions.update(ctx.tx, session, title="", doing="", question="")
                sessions.set_instruction(ctx.tx, session.id, "")


def may_hide(ctx: Context) -> bool:
    return bool(ctx.config.search.exclude) and ctx.caller.id not in (HUMAN, BRIDGE)


def hides_session(ctx: Context, session: Session) -> bool:
    me = ctx.caller
    if not may_hide(ctx) or session.id == me.id or not covers(ctx, session):
        return False
    job = jobs.get(ctx.tx, session.id)
    is_inside = me.kind != "remote" and me.project == session.project
    return not is_inside and not (job and me.id in (job.spawner, job.supervisor))


def hides_message(ctx: Context, message: Message) -> bool:
    me = ctx.caller
    if not may_hide(ctx) or message.sender == me.id or deliveries.was_sent_to(ctx.tx, message.id, me.id, me.line):
        return False
    readers = [sessions.get(ctx.tx, id) for id, _, _ in deliveries.receipts(ctx.tx, message.id)]
    # A broadcast does not become private by reaching an excluded project too.
    if readers and all(hides_session(ctx, each) for each in readers):
        return True
    return hides_session(ctx, sessions.get(ctx.tx, message.sender)) or bool(
        message.task and hides_task(ctx, message.task)
    )


def hides_task(ctx: Context, id: int) -> bool:
    if not may_hide(ctx) or not (task := tasks.get(ctx.tx, id)):
        return False
    parties = [task.delegator, *(part.session for part in tasks.parts(ctx.tx, id))]
    if ctx.caller.id in parties or ctx.caller.line in parties:
        return False
    return any(hides_session(ctx, sessions.get(ctx.tx, each)) for each in parties)


def hides_document(ctx: Context, document: documents.Document) -> bool:
    me = ctx.caller
    if not may_hide(ctx) or document.author == me.id or (me.kind != "remote" and document.project == me.project):
        return False
    return covers_document(ctx, document) and not deliveries.told_of_document(ctx.tx, document.id, me.id)


def hides(ctx: Context, ref: str, session: str = "") -> bool:
    """For a line of a summary, which has a reference and the name of the session that it is about."""
    if not may_hide(ctx):
        return False
    match refs.local(ref):
        case refs.Ref("t", number):
            return hides_task(ctx, number)
        case refs.Ref("m", number) if message := messages.get(ctx.tx, number):
            return hides_message(ctx, message)
        case refs.Ref("d", number) if document := documents.get(ctx.tx, number):
            return hides_document(ctx, document)
    named = sessions.named(ctx.tx, session)
    return bool(named and hides_session(ctx, named))


def refusal(what: str) -> Forbidden:
    return Forbidden(f"{what} belongs to a project that is excluded from history.", "Ask the human.")
