"""What becomes of a session's tasks at a usage limit. The project's `on_limit` lists who carries on, in order.

Each entry is a client to start, a session, or `wait`. If none applies, the tasks are blocked and the human is asked.
"""

import logging
from functools import partial

from agent_bridge.clients import registry
from agent_bridge.core.handoff import note, successors, transfer
from agent_bridge.core.mail.posting import draft, notify, post
from agent_bridge.core.sessions import limits
from agent_bridge.core.tasks import lifecycle
from agent_bridge.core.tasks.lookup import in_hand, task_of
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import BridgeError, Unavailable
from agent_bridge.model.hints import Hint, hint
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.tasks import Assignment
from agent_bridge.model.text import joined, listing
from agent_bridge.store import sessions, tasks

log = logging.getLogger(__name__)


def on_limited(ctx: Context, event: events.Limited) -> None:
    if not _start_handoff(ctx, event.session, event.details):
        _hold(ctx, event.session, event.details)
        _ask_human(ctx, event.session)


def on_moved(ctx: Context, event: events.Moved) -> None:
    """Treat a task that is offered to a limited session like those that it had."""
    part = event.part
    if part.status == "offered" and not part.stuck:
        assignee = sessions.get(ctx.tx, part.session)
        if assignee.limit_text and assignee.kind == "agent" and not _start_handoff(ctx, assignee):
            _hold_part(ctx, assignee, part, is_started=False)


def on_posted(ctx: Context, event: events.Posted) -> None:
    """An amendment or a red check puts a task back to work, which a limited assignee cannot do."""
    if event.message.kind in ("amendment", "rework"):
        for reader in event.readers:
            if (assignee := sessions.get(ctx.tx, reader.id)).limit_text and assignee.kind == "agent":
                _take_up(ctx, assignee)


def recover(ctx: Context) -> None:
    """Take up the handoffs that the last daemon did not finish."""
    for session in sessions.limited(ctx.tx):
        _take_up(ctx, session)


def on_run_ended(ctx: Context, event: events.RunEnded) -> None:
    if event.session.limit_text:
        _take_up(ctx, event.session)


def _take_up(ctx: Context, session: Session) -> None:
    if any(not part.stuck for part in _waiting_parts(ctx, session)):
        on_limited(ctx, events.Limited(session))


def on_lifted(ctx: Context, event: events.Lifted) -> None:
    session = event.session
    for part in tasks.open_parts(ctx.tx, session.id):
        if part.stuck != "limited":
            continue
        if part.status != "blocked":  # its offer is still in the inbox, and now wakes it
            lifecycle.unstick(ctx, part)
        elif event.by_itself and limits.waits_for_reset(ctx, session):
            lifecycle.carry_on(ctx, task_of(ctx, part), part, by=BRIDGE)
            text = f"Your usage limit should be over. Carry on with t{part.task}."
            post(ctx, draft(ctx, text, "rework", sender=BRIDGE, task=part.task), session)
        else:
            problem = f"{session.name} stopped at a usage limit, which has ended"
            lifecycle.block(ctx, part, "limited", problem)


def cures(ctx: Context, session: Session) -> tuple[Hint, Hint]:
    """Return the two ways in which the human can deal with a limit."""
    return hint("handoff", source=session.name, to=successors.suggest(ctx, session)), hint("resume", ref=session.name)


def _waiting_parts(ctx: Context, session: Session) -> list[Assignment]:
    """Return the open assignments that cannot go on without the session's model."""
    return [part for part in tasks.open_parts(ctx.tx, session.id) if part.status not in ("pending", "checking")]


def _candidates(ctx: Context, source: Session) -> list[Session | successors.NewJob]:
    found: list[Session | successors.NewJob] = []
    for name in ctx.config.project(source.folder).on_limit:
        if name == limits.WAIT:
            break
        if name in registry.job_clients(ctx.config):
            if name != source.client and not successors.has_run_out(ctx, name):
                found.append(successors.NewJob(name))
        elif (session := sessions.named(ctx.tx, name)) and session.live and not session.limit_text:
            found.append(session)
    return found


def _start_handoff(ctx: Context, source: Session, details: str = "") -> bool:
    """Return whether a handoff follows. It must read the transcript and git first, so it runs after the commit."""
    if not (_waiting_parts(ctx, source) and _candidates(ctx, source)):
        return False
    # A job's handoff waits for the end of its run, when its work has been saved.
    if not (source.job and source.live):
        ctx.after_commit.append(lambda: ctx.hub.spawn(_hand_off(ctx, source, details), holds=[source.id]))
    return True


async def _hand_off(ctx: Context, source: Session, details: str) -> None:
    try:
        traces = await note.gather(ctx, source)
    except Exception:  # the tasks must move or be held all the same
        log.exception("the traces of %s could not be read", source.name)
        traces = note.Traces()
    await ctx.hub.run(partial(_try_each, source.id, details, traces))


def _try_each(id: int, details: str, traces: note.Traces, ctx: Context) -> None:
    source = sessions.get(ctx.tx, id)
    if not (source.limit_text and _waiting_parts(ctx, source)):
        return
    refusals = []
    for candidate in _candidates(ctx, source):
        try:
            ctx.attempt(partial(_try, ctx, id, candidate, traces))
            return
        except Unavailable:
            raise
        except BridgeError as error:
            refusals.append(str(error))
    _hold(ctx, source, details)
    _ask_human(ctx, source, joined(" ", "on_limit found nobody to carry on.", *refusals))


def _try(ctx: Context, id: int, to: Session | successors.NewJob, traces: note.Traces) -> None:
    source = sessions.get(ctx.tx, id)
    handed = transfer.hand_off(ctx, source, _waiting_parts(ctx, source), bool(source.job), to, traces)
    refs = listing([f"t{task}" for task in handed.tasks])
    notify(ctx, HUMAN, f"{limits.describe(ctx, source)}. As on_limit says, {handed.successor.name} now has {refs}.")


def _hold(ctx: Context, session: Session, details: str) -> None:
    started = {part.task for part in in_hand(ctx, session)}
    for part in _waiting_parts(ctx, session):
        _hold_part(ctx, session, part, part.task in started or bool(session.job), details)


def _hold_part(ctx: Context, session: Session, part: Assignment, is_started: bool, details: str = "") -> None:
    if part.status == "blocked" and not part.stuck:  # it waits for something else too, and has said what
        return
    problem = f"{limits.describe(ctx, session, relative=False)}: {session.limit_text.rstrip('.')}"
    if not is_started:
        lifecycle.flag(ctx, part, "limited", problem, limits.retry_at(session))
        return
    if limits.waits_for_reset(ctx, session):
        problem += ". It carries on by itself when the limit is over"
    said, successor = joined("\n\n", f"{problem}.", details), successors.suggest(ctx, session)
    lifecycle.block(ctx, part, "limited", problem, limits.retry_at(session), note=said, successor=successor)


def _ask_human(ctx: Context, session: Session, why: str = "") -> None:
    """Tell the human of a limit, but not again each time that the session is tried and is still limited."""
    if ctx.now < session.told_of_limit:
        return
    sessions.update(ctx.tx, session, told_of_limit=session.resets_at or ctx.now + 86_400)
    waits = limits.waits_for_reset(ctx, session) and "Its tasks carry on when the limit is over."
    news, (hand_off, resume) = joined(" ", f"{limits.describe(ctx, session)}.", why, waits), cures(ctx, session)
    notify(ctx, HUMAN, [f"{news} To go on now, run ", hand_off, " or ", resume, "."])
