"""What a job may do only if someone allows it.

Only `decide` answers, the first answer stands, and silence denies. Nobody allows what they could not do unasked.
"""

import hashlib

import msgspec

from agent_bridge.core.machine import ThisMachine
from agent_bridge.core.mail.posting import draft, post
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.jobs import Answer, Approval, Ask, Job, Verdict
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.text import duration, quote
from agent_bridge.search.masking import mask_command
from agent_bridge.store import deliveries, jobs, sessions, tasks

WANTS = {
    "read": "read outside its folder",
    "command": "run a command",
    "edit": "change files",
    "tool": "call a tool",
    "spawn": "start with more than read access",
}


def request(ctx: Context, job: Job, number: int, ask: Ask) -> Approval:
    """Record a request, and have it answered: by the job's access, by an earlier grant, or by someone."""
    me, deadline = sessions.get(ctx.tx, job.session), ctx.awake + ctx.config.jobs.approval_timeout
    whom = job.supervisor if ask.kind != "spawn" and can_answer(ctx, job.supervisor) else HUMAN
    shown = mask_command(ask.detail), mask_command(ask.request)
    approval = Approval(0, me.id, job.task, job.run, number, ask.kind, ask.tool, whom, ctx.now, deadline, *shown)
    approval.grant_key = _grant_key(job, me, ask) if ctx.config.jobs.reuse_approvals else ""
    jobs.add_approval(ctx.tx, approval)
    if me.access == "read" and not (ask.kind == "read" or (ask.kind == "command" and job.commands)):
        settle(ctx, approval, "denied", BRIDGE, "This job has read access only.")
    elif first := jobs.grant(ctx.tx, me.id, approval.grant_key):
        jobs.update(ctx.tx, approval, reuses=first.id)
        settle(ctx, approval, "allowed", first.decider or BRIDGE, "")
    else:
        _address(ctx, approval, whom)
    return approval


def _grant_key(job: Job, me: Session, ask: Ask) -> str:
    """All that must be the same for a grant to be reused, or nothing if it cannot be.

    A command means what the files that it reads make it mean. So it is reused only in a `read` job, which has no
    subagent, no server but ours, and no way to change those files unasked.
    """
    if not ask.exact or ask.kind in ("edit", "spawn") or (ask.kind == "command" and me.access != "read"):
        return ""
    same = (ask.tool, ask.request, job.run, me.turn, me.folder, me.access, ask.sandbox, job.supervisor)
    return hashlib.sha256(msgspec.json.encode(same)).hexdigest()


def forget_commands_after_mail(ctx: Context, event: events.Posted) -> None:
    """A job's mail, task or spawn can make another session change the files."""
    message = event.message
    if ctx.caller.job and message.sender == ctx.caller.id:
        jobs.forget_commands(ctx.tx, message.sender)


def can_answer(ctx: Context, supervisor: int) -> bool:
    seen = ctx.hub.observe(sessions.get(ctx.tx, supervisor))
    if seen.id == HUMAN or not seen.live or seen.state == "waiting" or seen.paused:
        return False
    if seen.kind == "remote" and "approvals" not in ctx.hub.service(ThisMachine).allowed:
        return False
    if seen.job:  # it may be stuck at a request of its own
        return all(session != seen.id for _, session, _, _ in jobs.waits(ctx.tx))
    waiting_for = ctx.hub.blocked_on(seen.id)
    if waiting_for and seen.kind != "agent":  # a program that waits for a result reads no mail meanwhile
        return False
    return seen.state == "busy" or ctx.hub.can_wake(seen)


def may_allow(session: Session, approval: Approval) -> bool:
    return session.id == HUMAN or (approval.kind != "spawn" and (approval.kind == "read" or session.access == "edit"))


def _address(ctx: Context, approval: Approval, whom: int, note: str = "") -> None:
    asker, reader, ref = sessions.get(ctx.tx, approval.session), sessions.get(ctx.tx, whom), f"a{approval.id}"
    if whom == HUMAN:
        cure = f"Answer with: agent-bridge decide {ref} allow|deny"
    elif may_allow(reader, approval):
        cure = f'Answer with decide(approval="{ref}", decision=allow, deny or escalate)'
    else:
        cure = f'It is beyond your own access. Answer with decide(approval="{ref}", decision=deny or escalate)'
    lines = [
        f"{ref}: {asker.name} asks to {WANTS[approval.kind]} ({approval.tool}) in {asker.folder}. {note}".strip(),
        f"{cure}. With no answer in {duration(approval.deadline - ctx.awake)} it is denied.",
        quote(approval.detail),
        approval.kind != "spawn" and f"The whole request:\n{quote(approval.request)}",
    ]
    # A supervisor that waits for a task would sit on this until its wait ran out.
    waiting = whom != HUMAN and bool(ctx.hub.blocked_on(whom))
    text = "\n".join(line for line in lines if line)
    message = draft(ctx, text, sender=BRIDGE, task=approval.task, priority="urgent" if waiting else "normal")
    post(ctx, message, reader)
    jobs.update(ctx.tx, approval, addressee=whom, message=message.id)
    if waiting:
        ctx.hub.end_waits(whom)
    if whom == HUMAN:  # who may be sitting in `spawn --wait`, and would see nothing until the request was denied
        ctx.hub.tell_terminals(approval.task, f"{ref} waits for you: see `agent-bridge approvals`, or the board.\n")


def escalate(ctx: Context, approval: Approval, note: str) -> None:
    """The human gets the whole time to answer."""
    deliveries.withdraw(ctx.tx, approval.message or 0)
    jobs.update(ctx.tx, approval, deadline=ctx.awake + ctx.config.jobs.approval_timeout)
    _address(ctx, approval, HUMAN, note)


def settle(ctx: Context, approval: Approval, answer: Answer, decider: int, reason: str) -> None:
    jobs.update(ctx.tx, approval, answer=answer, decider=decider, reason=reason)
    deliveries.withdraw(ctx.tx, approval.message or 0)  # unread, it would cost a turn for nothing
    note = f"a{approval.id} {approval.tool}" + f", reusing a{approval.reuses}" * bool(approval.reuses)
    tasks.add_step(ctx.tx, approval.task, ctx.now, decider, answer, f"{note}. {reason}".strip())
    if answer == "allowed" and approval.kind != "read":
        jobs.forget_commands(ctx.tx, approval.session, but=approval.grant_key)
    ctx.emit(events.Settled(approval))


def verdict(ctx: Context, approval: Approval) -> Verdict:
    if approval.answer == "allowed":
        return Verdict(True)
    by = "the human" if approval.decider == HUMAN else sessions.name_of(ctx.tx, approval.decider or BRIDGE)
    return Verdict(False, f"Denied by {by}" + (f":\n{quote(approval.reason)}" if approval.reason else "."))


def neglected(ctx: Context) -> list[int]:
    """The open approvals that are past their deadline, or with a supervisor who can no longer answer."""
    return [
        id
        for id, _, addressee, deadline in jobs.waits(ctx.tx)
        if deadline <= ctx.awake or not (addressee == HUMAN or _still_there(ctx, addressee))
    ]


def _still_there(ctx: Context, supervisor: int) -> bool:
    # A script is connected only now and then, so its absence says nothing.
    return sessions.get(ctx.tx, supervisor).kind == "script" or can_answer(ctx, supervisor)


def sweep(ctx: Context) -> None:
    for approval in filter(None, [jobs.approval(ctx.tx, id) for id in neglected(ctx)]):
        if approval.deadline <= ctx.awake:
            settle(ctx, approval, "denied", BRIDGE, f"No answer in {duration(ctx.config.jobs.approval_timeout)}.")
        else:
            escalate(ctx, approval, "Its supervisor cannot answer now.")
