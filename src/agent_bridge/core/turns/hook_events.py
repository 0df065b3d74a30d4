"""What follows from a client's events: state, receipts, inferred results, and what the session is told in return."""

import os
import re

from agent_bridge.core import exclusion
from agent_bridge.core.mail import wake_budget
from agent_bridge.core.mail.posting import collect, notify, worded
from agent_bridge.core.sessions import brief, identity, limits, names, windows, work
from agent_bridge.core.tasks import inference, lifecycle
from agent_bridge.core.tasks.lookup import in_hand
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.events import Answer, Event
from agent_bridge.model.limits import recognise
from agent_bridge.model.mail import REMINDER, render_mail, unread_notice
from agent_bridge.model.sessions import BRIDGE, Session
from agent_bridge.model.text import MARK, joined, one_line
from agent_bridge.search.masking import mask
from agent_bridge.store import deliveries, sessions
from agent_bridge.store.deliveries import DUE, PUSH, QUIET, RUNG
from agent_bridge.system import repos

HOOK_ROOM = 8_000  # clients cut a hook's output at about 10,000 characters
MOST_REMINDERS = 5
_TOKEN = re.compile(rf"^{re.escape(MARK)} \d+ messages? \(wake (\d{{1,18}})\)", re.M)


def token(ticket: int) -> str:
    return f"wake {ticket}"


def handle(ctx: Context, event: Event) -> Answer:
    me = ctx.caller
    answer = Answer(session=me.id)
    for path in event.edited:
        _note_edit(ctx, os.path.join(event.folder or me.folder, path))
    if me.job:  # its runner reports its turns, and carries its mail
        if event.transcript and event.native_id == me.native_id and not event.subagent:
            sessions.update(ctx.tx, me, transcript=event.transcript)
        if event.limit and event.limit.resets_at:  # its client would sit the limit out, and never tell its runner
            limits.reach(ctx, me, event.limit)
        return answer
    if event.kind == "end":
        identity.leave(ctx, me)
        return answer
    if event.subagent:
        if event.kind == "permission" or (event.kind == "tool" and me.state == "waiting"):
            identity.set_state(ctx, me, "waiting" if event.kind == "permission" else "busy")
        return answer
    _learn(ctx, me, event)
    if event.replaces:
        windows.replace(ctx, event.replaces, me)
    if event.source == "retry":
        limits.take_up_tasks(ctx, me)
    if event.source in ("compact", "resume"):
        answer.context = brief.injected(ctx, me)
    if event.kind == "start" and me.native_id:
        names.join_if_expected(ctx, me.native_id, me)
    if me.line and (event.kind == "start" or event.source in ("compact", "resume")):
        answer.context = joined("\n\n", brief.place_on_line(ctx, me), answer.context)
    match event.kind:
        case "prompt":
            _prompted(ctx, me, event)
        case "busy" | "tool":
            _begin_turn(ctx, me)
        case "permission" if not me.limit_text:
            identity.set_state(ctx, me, "waiting")
        case "stop" | "fail" | "interrupt" | "idle":
            answer.wake = _end_turn(ctx, me, event)
        case "bell":
            answer.wake = ring(ctx, me)
    if event.carries == "notice" and event.kind in ("start", "prompt", "busy", "tool"):
        answer.context = joined("\n\n", answer.context, _reminders(ctx, me))
    if event.carries != "nothing" and event.kind in ("start", "prompt", "tool"):
        answer.context = joined("\n\n", answer.context, _news(ctx, me, event))
    return answer


def _learn(ctx: Context, me: Session, event: Event) -> None:
    details = {
        "transcript": event.transcript,
        "access": "" if me.job else event.access,
    }
    sessions.update(ctx.tx, me, **{name: value for name, value in details.items() if value})
    limits.note_allowance(ctx, me, event.allowance)
    if event.folder or event.kind in ("prompt", "stop"):
        identity.place(ctx, me, event.folder or me.folder)
    title = event.title or (ctx.hub.title_of(me) if event.kind in ("start", "prompt", "stop") else "")
    if (title := one_line(_masked(title))) and exclusion.keeps_prompts(ctx, me):
        sessions.update(ctx.tx, me, title=title)


def _masked(typed: str) -> str:
    """What the human typed is shown to other sessions, as transcripts are, and so without its secrets."""
    return mask(typed[:4000])


def _begin_turn(ctx: Context, me: Session) -> None:
    limits.lift(ctx, me)
    if me.state == "idle":
        sessions.update(ctx.tx, me, turn=me.turn + 1)
    identity.set_state(ctx, me, "busy")


def _prompted(ctx: Context, me: Session, event: Event) -> None:
    _begin_turn(ctx, me)
    for ticket in _TOKEN.findall(event.text):
        arrived(ctx, me, int(ticket))
    if not event.human:
        return
    if me.paused != "human":
        wake_budget.refill(ctx, me)
    sessions.update(ctx.tx, me, turn=me.turn + 1)
    work.note_prompt(ctx, me, _masked(event.text))
    # The turn's last words will now be for the human, and may have nothing to do with these.
    inference.stop(ctx, me)


def arrived(ctx: Context, me: Session, ticket: int) -> None:
    if deliveries.confirm(ctx.tx, PUSH, ticket, me.id):
        sessions.update(ctx.tx, me, problem="")
        ctx.hub.nudge(me.id)


def _reminders(ctx: Context, me: Session) -> str:
    """Return what the bridge has to tell the session before it acts. These texts hold no words of a peer's."""
    waiting = deliveries.waiting(ctx.tx, me.id, MOST_REMINDERS, sender=BRIDGE, kind="notice", topic=REMINDER)
    ctx.carried += [each.message.id for each in waiting]
    return "\n\n".join(f"{MARK} {worded(ctx, each.message)}" for each in waiting)


def _news(ctx: Context, me: Session, event: Event) -> str:
    """Mail that has no better way in. A session that can be woken with the mail itself gets it that way."""
    unread = deliveries.count_queued(ctx.tx, me.id) - len(ctx.carried)
    if not unread:
        return ""
    if event.carries == "mail":
        if deliveries.tickets(ctx.tx, me.id, PUSH):
            return ""
        ids, mail = collect(ctx, me.id, HOOK_ROOM)
        ctx.carried += ids
        return render_mail(mail)
    if event.kind == "start":  # a notice here starts no turn, and would use up the wake that does
        return ""
    told = deliveries.move_wakes(ctx.tx, me.id, DUE, RUNG) if not ctx.hub.can_push(me) else 0
    typed = event.human and not (ctx.hub.can_push(me) and deliveries.has_wake(ctx.tx, me.id, DUE))
    return unread_notice(unread) if told or typed else ""


def ring(ctx: Context, me: Session) -> str:
    """A fixed notice that starts or continues a turn, if mail is due one and the budget allows."""
    if not deliveries.has_wake(ctx.tx, me.id, DUE) or not wake_budget.spend(ctx, me):
        return ""
    deliveries.move_wakes(ctx.tx, me.id, DUE, RUNG)
    return unread_notice(deliveries.count_queued(ctx.tx, me.id))


def _end_turn(ctx: Context, me: Session, event: Event) -> str:
    ctx.hub.end_waits(me.id)
    ctx.hub.recheck(me.id)
    ctx.emit(events.TurnEnded(me))
    deliveries.move_wakes(ctx.tx, me.id, RUNG, QUIET)
    if event.kind == "fail" and (limit := event.limit or recognise(event.text, ctx.now)):
        limits.reach(ctx, me, limit)
    if event.kind == "stop":
        limits.lift(ctx, me)
        sessions.update(ctx.tx, me, told_of_limit=0)
        work.note_question(ctx, me, work.closing_question(mask(event.text)))
        if not event.unfinished:
            inference.infer(ctx, me, mask(event.text))
        if event.carries != "nothing" and not ctx.hub.can_push(me) and (notice := ring(ctx, me)):
            return notice
    if event.kind in ("fail", "interrupt"):
        _cut_short(ctx, me, event)
    if me.state != "idle" and deliveries.tickets(ctx.tx, me.id, PUSH):
        wake_budget.charge(ctx, me)  # pushed during this turn, it now starts the next
    identity.set_state(ctx, me, "limited" if me.limit_text else "idle")
    ctx.hub.nudge(me.id)
    return ""


def _cut_short(ctx: Context, me: Session, event: Event) -> None:
    """Mark the session's tasks as stuck, since its turn ended in an error or was interrupted."""
    inference.stop(ctx, me)
    if me.limit_text:  # `on_limit` decides what becomes of them
        return
    for part in in_hand(ctx, me):
        if event.kind == "interrupt":
            lifecycle.flag(ctx, part, "interrupted", f"the human interrupted {me.name}")
        else:
            reason = one_line(_masked(event.text), 300) or "no reason given"
            lifecycle.block(ctx, part, "error", f"{me.name}'s turn ended in an error: {reason}")


def catch_up(ctx: Context, me: Session) -> Session:
    """The session as its client sees it. A turn that ended with no hook must not lend its tasks to the next one."""
    seen = ctx.hub.observe(me)
    if seen.state == "idle" != me.state:
        inference.stop(ctx, me)
        for part in in_hand(ctx, me):
            lifecycle.flag(ctx, part, "interrupted", f"{me.name}'s turn was cut short")
        identity.set_state(ctx, me, "idle")
    return seen


def _note_edit(ctx: Context, path: str) -> None:
    """Warn two sessions that edit the very same file. Between worktrees, `core/landing` asks git instead."""
    path, me = os.path.realpath(path), ctx.caller
    place = repos.locate(os.path.dirname(path))
    relative = os.path.relpath(path, place.root).replace(os.sep, "/")
    for other in sessions.add_edit(ctx.tx, place.root, relative, me.id):
        for reader, editor in ((me, other), (other, me)):
            notify(
                ctx,
                reader.id,
                f"{editor.name} has also edited {one_line(relative, 300)}. Agree on who changes what.",
                False,
            )
