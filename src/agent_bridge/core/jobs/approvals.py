"""What a job may do only if someone allows it.

Only `decide` answers, the first answer stands, and silence denies. Nobody allows what they could not do unasked.
"""

import hashlib
from pathlib import Path
from typing import Any

import msgspec

from agent_bridge.core.jobs import commands
from agent_bridge.core.machine import ThisMachine
from agent_bridge.core.mail.posting import draft, post
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.hints import Blank, Hint, Wording, hint
from agent_bridge.model.jobs import Answer, Approval, Ask, AskKind, Job, Verdict
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.text import duration, joined, one_line, quote
from agent_bridge.search.masking import mask_command
from agent_bridge.store import deliveries, jobs, sessions, tasks
from agent_bridge.system import repos

WANTS = {
    "read": "read outside its folder",
    "command": "run a command",
    "edit": "change files",
    "tool": "call a tool",
    "spawn": "start with more than read access",
    "check": "have this run as its task's check, outside any sandbox",
    "land": "merge work into a branch",
}
NO_RUN = 0  # of a request that no job's client has made
READ_ONLY = (
    f"This job has read access only. It may run git {', '.join(commands.LOOKING)}: "
    "one at a time, with the usual options and no pipe."
)
# What a request can hold beside its command or diff that bears on the answer, the weightiest first.
TELLING = ("dangerouslyDisableSandbox", "additionalPermissions", "networkApprovalContext", "grantRoot", "reason")


def request(ctx: Context, job: Job, number: int, ask: Ask) -> Approval:
    """Record a request, and have it answered: by the job's access, a rule, an earlier grant, or someone."""
    me, deadline = sessions.get(ctx.tx, job.session), ctx.awake + ctx.config.jobs.approval_timeout
    whom = job.supervisor if ask.kind != "spawn" and can_answer(ctx, job.supervisor) else HUMAN
    command = commands.asked_for(ask)
    place = _place(me, ask.request)
    shown = mask_command(command or ask.detail), mask_command(ask.request)
    approval = Approval(0, me.id, job.task, job.run, number, ask.kind, ask.tool, whom, ctx.now, deadline, *shown)
    approval.grant_key = _grant_key(job, me, ask) if ctx.config.jobs.reuse_approvals else ""
    approval.command_key = _digest(command, str(place), me.access, job.supervisor) if command else ""
    jobs.add_approval(ctx.tx, approval)
    if command and (rule := _rule_for(ctx, job, me, command, place)):
        # The task's timeline leaves these out, since its supervisor would pay to read them.
        jobs.update(ctx.tx, approval, answer="allowed", decider=BRIDGE, reason=rule)
    elif me.access == "read" and not (ask.kind == "read" or (command and job.commands)):
        settle(ctx, approval, "denied", BRIDGE, READ_ONLY)
    elif first := jobs.grant_for_job(ctx.tx, me.id, approval.command_key):
        jobs.update(ctx.tx, approval, answer="allowed", decider=first.decider, reuses=first.id)
        jobs.forget_commands(ctx.tx, me.id)
    elif first := jobs.grant(ctx.tx, me.id, approval.grant_key):
        jobs.update(ctx.tx, approval, reuses=first.id)
        settle(ctx, approval, "allowed", first.decider or BRIDGE, "")
    else:
        _address(ctx, approval, whom)
    return approval


def ask_human(ctx: Context, task: int, kind: AskKind, detail: str) -> Approval:
    """Ask the human to allow what the caller wants of the bridge itself. `events.Settled` brings the answer."""
    me, deadline = ctx.caller.id, ctx.awake + ctx.config.jobs.approval_timeout
    number = jobs.next_number(ctx.tx, me, NO_RUN)
    approval = Approval(0, me, task, NO_RUN, number, kind, kind, HUMAN, ctx.now, deadline, mask_command(detail), "{}")
    jobs.add_approval(ctx.tx, approval)
    _address(ctx, approval, HUMAN)
    ctx.hub.due(deadline)
    return approval


def _fields(request: str) -> dict[str, Any]:
    """Return a request's fields, with those of the tool's input among them."""
    try:
        found = msgspec.json.decode(request, type=dict[str, Any])
    except ValueError:  # masking can break its syntax, and `forget` empties it
        return {}
    given = found.get("input") or found.get("rawInput")
    return (given if isinstance(given, dict) else {}) | found


def _place(me: Session, request: str) -> Path:
    """Return the folder in which the call would run."""
    fields = _fields(request)
    named = next((str(fields[key]) for key in ("workdir", "dir_path", "directory", "cwd") if fields.get(key)), "")
    return Path(me.folder, named.replace("\0", "")).resolve()


def _rule_for(ctx: Context, job: Job, me: Session, command: str, place: Path) -> str:
    """Say why a command needs nobody's answer, or return nothing."""
    # Only a job that can write nothing is sure to run git under the user's settings, and not its own.
    if me.access == "read" and place == Path(me.folder) and commands.only_looks(command):
        return "It only looks at git."
    if me.access != "read" and place.is_relative_to(repos.locate(me.folder).root):
        for pattern in ctx.config.project(job.folder).allow:
            if commands.matches(pattern, command):
                return f"The project allows `{pattern}`."
    return ""


def _digest(*same: object) -> str:
    return hashlib.sha256(msgspec.json.encode(same)).hexdigest()


def _grant_key(job: Job, me: Session, ask: Ask) -> str:
    """All that must be the same for a grant to be reused, or nothing if it cannot be.

    A command means what the files that it reads make it mean. So it is reused only in a `read` job, which has no
    subagent, no server but ours, and no way to change those files unasked.
    """
    if not ask.exact or ask.kind in ("edit", "spawn") or (ask.kind == "command" and me.access != "read"):
        return ""
    return _digest(ask.tool, ask.request, job.run, me.turn, me.folder, me.access, ask.sandbox, job.supervisor)


def forget_commands_after_mail(ctx: Context, event: events.Posted) -> None:
    """A job's mail, task or spawn can make another session change the files."""
    message = event.message
    if ctx.caller.job and message.sender == ctx.caller.id:
        jobs.forget_commands(ctx.tx, message.sender)


def can_answer(ctx: Context, supervisor: int) -> bool:
    seen = ctx.hub.observe(sessions.get(ctx.tx, supervisor))
    if seen.id == HUMAN or not seen.live or seen.state in ("waiting", "limited") or seen.paused:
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


def _text(ctx: Context, approval: Approval, reader: Session, note: str) -> Wording:
    """Word the request briefly, since a supervisor reads many. `approvals --json` has all that the client said."""
    asker, ref = sessions.get(ctx.tx, approval.session), f"a{approval.id}"
    cure: list[str | Hint]
    if reader.id == HUMAN:
        allow, deny = (hint("decide", approval=ref, decision=each) for each in ("allow", "deny"))
        cure = ["Answer with ", allow, " or ", deny]
    elif may_allow(reader, approval):
        cure = ["Answer with ", hint("decide", approval=ref, decision=Blank("allow, deny or escalate"))]
    else:
        refuse = hint("decide", approval=ref, decision=Blank("deny or escalate"))
        cure = ["It is beyond your own access. Answer with ", refuse]
    fields, place = _fields(approval.request), _place(asker, approval.request)
    facts = [f"in {place}"] if place != Path(asker.folder) else []
    facts += [f"{key}: {fields[key]}" for key in TELLING if fields.get(key)]
    lines = [
        f"{ref}: {asker.name} asks to {WANTS[approval.kind]} ({one_line(approval.tool)}). {note}".strip(),
        quote(approval.detail),
        facts and f"With it:\n{quote(one_line('; '.join(facts), 140))}",
    ]
    limit = f". With no answer in {duration(approval.deadline - ctx.awake)} it is denied."
    return [joined("\n", *lines), "\n", *cure, limit]


def _address(ctx: Context, approval: Approval, whom: int, note: str = "") -> None:
    """Put the request to someone. Like a question, it ends a wait that they are in: see `if_interrupted`."""
    reader, ref = sessions.get(ctx.tx, whom), f"a{approval.id}"
    text = _text(ctx, approval, reader, note)
    message = draft(ctx, text, sender=BRIDGE, task=approval.task or None, for_human=whom == HUMAN)
    post(ctx, message, reader)
    jobs.update(ctx.tx, approval, addressee=whom, message=message.id)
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
    note = f"a{approval.id} {approval.tool}"
    if approval.reuses:
        note += f", reusing a{approval.reuses}"
    if approval.for_job:
        note += ", for the rest of the job"
    if approval.task:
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


def sweep(ctx: Context) -> float | None:
    """Deny or pass on what has been neglected. Returns the next deadline."""
    for approval in filter(None, [jobs.approval(ctx.tx, id) for id in neglected(ctx)]):
        if approval.deadline <= ctx.awake:
            settle(ctx, approval, "denied", BRIDGE, f"No answer in {duration(ctx.config.jobs.approval_timeout)}.")
        else:
            escalate(ctx, approval, "Its supervisor cannot answer now.")
    return min((deadline for *_, deadline in jobs.waits(ctx.tx)), default=None)
