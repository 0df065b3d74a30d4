"""Sending, receiving and withdrawing mail, and pausing its wakes."""

from typing import Annotated, Any

import msgspec
from msgspec import field

from agent_bridge.core import documents
from agent_bridge.core.mail import addresses, following, questions, wake_budget
from agent_bridge.core.mail.addresses import Address
from agent_bridge.core.mail.forecast import Recipient, foresee, render_recipients
from agent_bridge.core.mail.posting import (
    MOST_AT_ONCE,
    draft,
    find_message,
    fitting,
    if_interrupted,
    post,
    present,
    why_interrupted,
    withdraw,
)
from agent_bridge.core.sessions import limits
from agent_bridge.core.tasks import amendments, checks, lifecycle
from agent_bridge.core.tasks.lookup import find_task
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Done, Result, Seconds, Text, arg, op
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput, Forbidden, HopLimit, Refused
from agent_bridge.model.hints import argument, hint
from agent_bridge.model.mail import Mail, Message, Priority
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.tasks import FINAL
from agent_bridge.model.text import count, joined, listing
from agent_bridge.store import deliveries, landings, messages, sessions, tasks

Topic = Annotated[str, arg("A label", hidden=True, max_length=100)]
Int64 = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]  # the most that can cross to another machine
FOREVER = 1e9


class Sent(Result):
    id: str
    to: str
    recipients: list[Recipient]
    answer: Mail | None = None
    timed_out: bool = False
    interrupted: bool = False
    amends: str | None = None
    follows_up: str | None = None  # the task that had already ended

    def render(self) -> str:
        if self.amends and not self.recipients:
            return f"Sent {self.id}. It goes out with {self.amends}, when that task starts."
        if self.answer:
            return f"Sent {self.id}, and it is answered.\n{self.answer.render()}"
        return joined(
            "\n",
            f"Sent {self.id}. {render_recipients(self.recipients)}",
            self.follows_up and f"{self.follows_up} had already ended, so this is a follow-up and does not amend it.",
            self.timed_out and "No answer yet. It will come as mail.",
            self.interrupted and why_interrupted(),
        )


@op(tool=True, needs="text")
def send(
    ctx: Context,
    to: Annotated[str | None, arg("A session, #group, human, project (all here), all or all:CLIENT")] = None,
    text: Text = "",
    *,
    reply_to: Annotated[
        str | None, arg("Instead of to. m1 answers it; t1 amends my task, or continues its ended job")
    ] = None,
    topic: Topic = "",
    priority: Annotated[Priority, arg("fyi wakes nobody; urgent interrupts, to stop harm")] = "normal",
    ask: Annotated[bool, arg("I need an answer")] = False,
    wait: Annotated[Seconds, arg("Seconds to block for the answer")] = 0,
    data: Annotated[dict[str, str | Int64 | None] | None, arg("Labels for programs", hidden=True)] = None,
    max_hops: Annotated[int | None, arg("A lower limit on this reply chain", hidden=True)] = None,
    via_line: Annotated[bool, arg("If the recipient is offline and on a line, send to the line", hidden=True)] = False,
    amends: Annotated[bool, arg("Let a reply to my open task change that task", hidden=True)] = True,
) -> Sent:
    """Tell or ask a session or the human. For work, use delegate. Broadcasts wake nobody.

    A reply to a document, such as d3, acknowledges it.
    """
    if not text.strip():
        raise BadInput("The message is empty.", f"Say something in {argument('send', 'text')}.")
    parent, task, inherited = _replying(ctx, reply_to, text) if reply_to else (None, None, None)
    labels = msgspec.json.encode(data).decode() if data else ""
    message = draft(
        ctx, text, parent=parent, task=task, topic=topic, priority=priority, ask=ask or wait > 0, data=labels
    )
    limit = ctx.config.max_hops if max_hops is None else min(ctx.config.max_hops, max_hops)
    if message.hops > limit:
        cure = f"End it, or sum up in a new message with no {argument('send', 'reply_to')}."
        raise HopLimit(f"This chain is {limit} replies deep.", cure)
    address = addresses.resolve(ctx, to) if to else inherited
    about = tasks.known(ctx.tx, message.task) if message.task else None
    # An answer to someone's own words is for them alone, though the task has other assignees.
    pointed = to or (parent and not task and parent.kind != "task" and parent.sender != ctx.caller.id)
    follows_up = None
    if about and about.ended_at and not pointed and amendments.steers(ctx, about, ctx.caller.id):
        address, follows_up = amendments.follow_up(ctx, message, about), f"t{about.id}"
    elif about and amends and (amended := amendments.amend(ctx, message, about, address if pointed else None)):
        address = amended
    if not address:
        cure = f"Give {argument('send', 'to')}, or {argument('send', 'reply_to')} with a message from a session."
        raise BadInput("The message has no recipient.", cure)
    for recipient in address.recipients:
        addresses.check_not_retired(ctx, recipient)
    address = addresses.via_line(ctx, address) if via_line else address
    readers = post(ctx, message, address)
    if parent:
        questions.note_reply(ctx, parent, ctx.caller.id)
    if ctx.caller.id == HUMAN and not address.broadcast:
        for reader in readers:
            wake_budget.restart_streak(ctx, reader)
    ctx.wait(wait)
    changed = f"t{message.task}" if message.kind == "amendment" else None
    recipients = foresee(ctx, readers, message)
    return Sent(f"m{message.id}", address.name, recipients, None, wait > 0, amends=changed, follows_up=follows_up)


def _replying(ctx: Context, ref: str, text: str) -> tuple[Message | None, int | None, Address | None]:
    """Return the message and the task that a reply belongs to, and its recipient unless it names another."""
    parent = task = None
    match refs.expect(ref, "m", "t", "d").kind:
        case "d":
            other = documents.acknowledge_document(ctx, ref, text)[1].author
        case "t":
            task = find_task(ctx, ref)
            part = tasks.part_of(ctx.tx, task.id, ctx.caller.id) or tasks.parts(ctx.tx, task.id)[0]
            parent = messages.get(ctx.tx, part.offer or 0)
            other = part.session if task.delegator == ctx.caller.id else task.delegator
        case _:
            parent = find_message(ctx, ref)
            other = parent.sender
            if other == ctx.caller.id:
                return parent, None, addresses.resolve(ctx, parent.address)
            # The task may have been taken over since.
            if parent.task and parent.kind in ("task", "amendment", "rework") and other != HUMAN:
                other = tasks.known(ctx.tx, parent.task).delegator
    recipient = sessions.get(ctx.tx, other)
    unreachable = recipient.kind == "bridge" or other == ctx.caller.id
    return parent, task.id if task else None, None if unreachable else Address(recipient.name, [recipient])


@send.waits
def _answered(ctx: Context, sent: Sent, _: dict[str, Any]) -> Sent | None:
    if not (reply := questions.answer_to(ctx, find_message(ctx, sent.id))):
        return if_interrupted(ctx, sent)
    ctx.carried.append(reply.id)
    return msgspec.structs.replace(sent, answer=present(ctx, reply), timed_out=False)


class Inbox(Result):
    messages: list[Mail]
    more: bool = False
    timed_out: bool = False

    def render(self) -> str:
        if not self.messages:
            return "No mail came while you waited." if self.timed_out else "No new mail."
        rest = [f"There is more: call {hint('inbox')} again."] if self.more else []
        return "\n\n".join([*(mail.render() for mail in self.messages), *rest])


@op(tool=True)
def inbox(
    ctx: Context,
    *,
    wait: Annotated[Seconds, arg("Seconds to block")] = 0,
    sender: Annotated[str | None, arg("Only this session's mail", hidden=True)] = None,
    topic: Annotated[str | None, arg("Only mail with this label", hidden=True)] = None,
    thread: Annotated[str | None, arg("Only this message's thread, or this task's mail", hidden=True)] = None,
    limit: Annotated[int, arg("At most this many", hidden=True, ge=1, le=200)] = MOST_AT_ONCE,
    peek: Annotated[bool, arg("Leave the mail unread", hidden=True)] = False,
) -> Inbox:
    """Read my new mail."""
    if ctx.subagent:
        raise Refused("This session's mail is for its main agent.", "Leave the inbox to it.")
    only: dict[str, Any] = {"sender": sender and addresses.session(ctx, sender).id, "topic": topic}
    if thread and (named := refs.expect(thread, "m", "t")).kind == "t":
        only["task"] = named.number
    elif thread:
        first = find_message(ctx, thread)
        only["thread"] = first.thread or first.id
    only = {name: value for name, value in only.items() if value}
    waiting = deliveries.waiting(ctx.tx, ctx.caller.id, limit + 1, pushed=True, **only)
    ids, mail = fitting(ctx, waiting[:limit])
    if not mail:
        ctx.wait(wait)
        return Inbox([], timed_out=wait > 0)
    if not peek:
        ctx.carried += ids
    return Inbox(mail, more=len(waiting) > len(ids))


@inbox.waits
def _arrived(ctx: Context, _: Inbox, arguments: dict[str, Any]) -> Inbox | None:
    found: Inbox = inbox.function(ctx, **arguments)
    return found if found.messages else None


class Watched(Inbox):
    again: bool = False
    whole_team: bool = False

    def render(self) -> str:
        if self.whole_team:
            return "\n".join(mail.render_for_onlooker() for mail in self.messages)
        return super().render() if self.messages else ""


@op()
def watch(
    ctx: Context,
    *,
    once: Annotated[bool, arg("Exit after the first mail")] = False,
    all: Annotated[bool, arg("Follow the whole team's mail, and leave it unread")] = False,
) -> Watched:
    """Print mail as it comes.

    An agent that runs this in the background with `once` is woken by its exit, so then it waits for mail that is due
    a wake, and counts against the wake budget.
    """
    ctx.wait(FOREVER)
    return Watched([], again=True)


@watch.waits
def _watched(ctx: Context, _: Watched, arguments: dict[str, Any]) -> Watched | None:
    if arguments["all"]:
        news = [present(ctx, each) for each in following.news(ctx)]
        return Watched(news, again=not arguments["once"], whole_team=True) if news else None
    me = ctx.caller
    waking = arguments["once"] and me.kind == "agent"
    if waking and not (deliveries.has_wake(ctx.tx, me.id, deliveries.DUE) and wake_budget.spend(ctx, me)):
        return None
    found: Inbox = inbox.function(ctx)
    if not found.messages:
        return None
    return Watched(found.messages, found.more and arguments["once"], again=not arguments["once"])


class Cancelled(Result):
    id: str
    withdrawn: list[str]  # never got it
    told: list[str]  # had it, and were sent a notice
    followers: list[str] = field(default_factory=list)  # tasks that waited for it, and are cancelled too

    def render(self) -> str:
        lines = [f"{self.id} is {'cancelled' if self.id[0] == 't' else 'withdrawn'}."]
        if self.withdrawn:
            lines.append(f"It was taken back before {', '.join(self.withdrawn)} had read it.")
        if self.told:
            lines.append(f"A notice went to {', '.join(self.told)}, who may have read it.")
        if self.followers:
            lines.append(f"The tasks that waited for it are cancelled too: {listing(self.followers)}.")
        return " ".join(lines)


@op(tool=True)
def cancel(ctx: Context, ref: Annotated[str, arg("m1 or t1")], *, reason: str = "") -> Cancelled:
    """Withdraw my message, or cancel my task or job."""
    if refs.expect(ref, "m", "t").kind == "t":
        task = find_task(ctx, ref)
        _must_own(ctx, task.delegator, ref)
        if task.status in FINAL and (landing := landings.of_task(ctx.tx, task.id)) and landing.is_open:
            withdrawal = hint("land", refs=f"t{task.id}", cancel=True)
            raise Refused(f"{ref} is {task.status}, and its work is landing.", f"To stop that, use {withdrawal}.")
        if task.status in FINAL:
            raise Refused(
                f"{ref} has already ended as {task.status}.", f"{hint('read', ref=f't{task.id}')} shows its result."
            )
        followers = [f"t{id}" for id in tasks.waiting_behind(ctx.tx, task.id)]
        return Cancelled(f"t{task.id}", *lifecycle.call_off(ctx, task, "cancelled", reason), followers)
    message = find_message(ctx, ref)
    _must_own(ctx, message.sender, ref)
    if message.kind in ("task", "result"):
        raise Refused(f"{ref} carries a task or its outcome.", f"Cancel t{message.task} instead.")
    if message.withdrawn:
        raise Refused(f"{ref} is already withdrawn.", "Nothing more is needed.")
    return Cancelled(f"m{message.id}", *withdraw(ctx, message, reason))


def _must_own(ctx: Context, owner: int, ref: str) -> None:
    if ctx.caller.id not in (owner, HUMAN):
        raise Forbidden(f"{ref} is not yours.", f"Ask {sessions.name_of(ctx.tx, owner)} to withdraw it.")


@op(human=True)
def pause(ctx: Context, session: str) -> Done:
    """Stop mail from waking a session. Its mail is kept."""
    found = addresses.session(ctx, session)
    sessions.update(ctx.tx, found, paused="human")
    return Done(f"Wakes of {found.name} are paused.")


@op(human=True)
def resume(
    ctx: Context,
    ref: Annotated[str, arg("A session, or a task such as t7")],
    *,
    check: Annotated[str, arg("A command in place of a check that could not start")] = "",
) -> Done:
    """Let mail wake a session again, tell the assignee of a stuck task to carry on, or run its check again."""
    if refs.local(ref):
        if (task := find_task(ctx, ref)).ended_at:
            raise Refused(f"t{task.id} has already ended as {task.status}.", "Delegate a new task.")
        if checks.retry(ctx, task, check):
            return Done(f"The check of t{task.id} is running again.")
        if check:
            raise Refused(f"t{task.id} has no check that could not start.", f"Leave {argument('resume', 'check')} out.")
        limits.lift_for_task(ctx, task.id)
        return Done(send.function(ctx, text="Carry on with this task.", reply_to=ref).render())
    found = addresses.session(ctx, ref)
    wake_budget.refill(ctx, found)
    limits.lift(ctx, found)
    return Done(
        f"{found.name} can be woken again. It has {count(deliveries.count_unread(ctx.tx, found.id), 'unread message')}."
    )
