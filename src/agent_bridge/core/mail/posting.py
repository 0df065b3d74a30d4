"""Putting a message into inboxes, and taking mail out for a reader. All mail passes through here."""

import msgspec

from agent_bridge.core import exclusion
from agent_bridge.core.mail import turn_rule
from agent_bridge.core.mail.addresses import Address, in_its_place
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import R
from agent_bridge.model import hints, refs
from agent_bridge.model.errors import NotFound
from agent_bridge.model.hints import Placed, Wording, hint
from agent_bridge.model.mail import REMINDER, Composed, Mail, Message, MessageKind, Priority, Quote, compose
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.text import PAGE, WITHDRAWN, Kept, quoted_size
from agent_bridge.store import deliveries, jobs, messages, sessions, texts
from agent_bridge.store.forgetting.erasure import erase_quotes
from agent_bridge.store.forgetting.selection import Selection

MOST_AT_ONCE = 50
HEADING = 200  # characters that frame a message, roughly
SCRIPT_PRESENCE = 600  # a script is a series of short commands, so on a line it counts as live between them


def draft(
    ctx: Context,
    wording: Composed | Kept,
    kind: MessageKind = "mail",
    *,
    sender: int | None = None,
    parent: Message | None = None,
    task: int | None = None,
    topic: str = "",
    priority: Priority = "normal",
    ask: bool = False,
    data: str = "",
    document: int | None = None,
    for_human: bool = False,
    by_bridge: bool = False,
) -> Message:
    """Make a message that is ready to post.

    The bridge's own text is shown unquoted, so others' words in it must be `Quoted`, or pass through `quote` or
    `one_line`. `by_bridge` says that the bridge has written the text in the sender's name.
    """
    placed: list[Placed] = []
    quotes: list[Quote] = []
    if not isinstance(wording, (str, Kept)):
        pieces, placed, quotes = compose(wording, hints.COMMANDS if for_human else hints.TOOLS)
        wording = texts.keep(ctx.tx, *pieces)
    text, rest = (wording, "") if isinstance(wording, str) else (wording.start, wording.rest)
    sender = sender or ctx.caller.id
    reply_to = thread = None
    hops = 0
    if parent:
        reply_to, thread = parent.id, parent.thread or parent.id
        hops = 0 if sender == HUMAN else parent.hops + 1
        topic, task = topic or parent.topic, task or parent.task
    message = Message(
        0,
        sender,
        "",
        kind,
        priority,
        ask,
        topic,
        reply_to,
        thread,
        hops,
        task,
        ctx.now,
        False,
        len(wording),
        data,
        text,
    )
    message.document, message.rest = document, rest
    message.hints = msgspec.json.encode(placed).decode() if placed else ""
    if by_bridge or sender == BRIDGE:
        message.quotes = msgspec.json.encode(quotes).decode()
    return message


def post(ctx: Context, message: Message, to: Address | Session, quiet: bool = False) -> list[Session]:
    """Store the message. Returns who got it: for a line, its present member or else the line itself.

    `turn_rule` says whether it wakes them. A `quiet` message never does.
    """
    address = to if isinstance(to, Address) else Address(to.name, [to])
    message.address = address.name
    messages.add(ctx.tx, message)
    wake = turn_rule.wakes(message) and not quiet
    readers = [
        (line_reader(ctx, each, message.sender), each.id)
        if each.kind == "line"
        else (_reader(ctx, each, message), None)
        for each in address.recipients
    ]
    for reader, line in readers:
        deliveries.add(ctx.tx, message, reader.id, wake, line)
        ctx.hub.nudge(reader.id)
    reached = [reader for reader, _ in readers]
    ctx.emit(events.Posted(message, reached))
    return reached


def _reader(ctx: Context, recipient: Session, message: Message) -> Session:
    return in_its_place(ctx, recipient, message.sender) if message.follows_window else recipient


def why_interrupted() -> str:
    news = "The wait ended early: a question or urgent mail has come for you."
    return f"{news} If it does not follow, call {hint('inbox')}."


def if_interrupted(ctx: Context, so_far: R) -> R | None:
    """The result that ends a wait early, if mail cannot wait for it.

    An agent reads nothing while it waits, and whoever it waits for may be waiting for its answer.
    """
    me = ctx.caller
    if me.kind != "agent" or ctx.subagent or me.paused:
        return None
    if deliveries.any_pressing(ctx.tx, me.id) or jobs.has_unread_request(ctx.tx, me.id):
        return msgspec.structs.replace(so_far, interrupted=True)
    return None


def is_present(ctx: Context, member: Session) -> bool:
    if member.live or member.kind != "script":
        return member.live
    closed = member.pid and member.active_at <= member.since  # the last thing that it did was to close a connection
    return not closed and ctx.awake - member.active_awake < SCRIPT_PRESENCE


def line_reader(ctx: Context, line: Session, sender: int) -> Session:
    for member in sessions.on_line(ctx.tx, line.id):
        if is_present(ctx, member) and member.id != sender:
            return member
    return line


def notify(
    ctx: Context, to: int, text: Composed, wake: bool = True, task: int | None = None, priority: Priority = "normal"
) -> None:
    """Tell a session something in the bridge's own name."""
    message = draft(ctx, text, "notice", sender=BRIDGE, task=task, priority=priority, for_human=to == HUMAN)
    post(ctx, message, sessions.get(ctx.tx, to), quiet=not wake)


def remind(ctx: Context, to: int, text: Wording) -> None:
    """Tell a session something at the start of its next turn, without waking it.

    A hook gives the text with the system's voice, so it must hold no words of another session.
    """
    post(ctx, draft(ctx, text, "notice", sender=BRIDGE, topic=REMINDER), sessions.get(ctx.tx, to), quiet=True)


def find_message(ctx: Context, ref: str) -> Message:
    if message := messages.get(ctx.tx, refs.expect(ref, "m").number):
        if exclusion.hides_message(ctx, message):
            raise exclusion.refusal(f"m{message.id}")
        return message
    raise NotFound(f"There is no message {ref}.", f"Use the id of a message that {hint('inbox')} has shown.")


def present(ctx: Context, message: Message, repeat: bool = False) -> Mail:
    sender = sessions.get(ctx.tx, message.sender)
    return Mail(
        id=f"m{message.id}",
        sender=sender.name,
        to=message.address,
        text=WITHDRAWN if message.withdrawn else message.text,
        client=sender.client,
        human=sender.id == HUMAN,
        access=sender.access if sender.job or sender.kind == "remote" else "",
        kind=message.kind,
        priority=message.priority,
        ask=bool(message.ask),
        topic=message.topic,
        reply_to=f"m{message.reply_to}" if message.reply_to else None,
        task=f"t{message.task}" if message.task else None,
        at=message.at,
        age=round(ctx.now - message.at, 3),
        more=0 if message.withdrawn else message.length - len(message.text),
        repeat=repeat,
        data=msgspec.json.decode(message.data) if message.data and not message.withdrawn else {},
        hints=hints_in(message),
        quotes=msgspec.json.decode(message.quotes, type=list[Quote]) if message.quotes else None,
    )


def hints_in(message: Message) -> list[Placed]:
    return msgspec.json.decode(message.hints, type=list[Placed]) if message.hints else []


def worded(ctx: Context, message: Message) -> str:
    """Return a message's whole text, with its hints in the present reader's syntax."""
    return hints.respell(messages.whole_text(ctx.tx, message), hints_in(message))


def shown_size(message: Message) -> int:
    return quoted_size(message.text) + HEADING


def collect(
    ctx: Context,
    session: int,
    room: int = PAGE,
    most: int = MOST_AT_ONCE,
    pushed: bool = False,
    **only: int | str | None,
) -> tuple[list[int], list[Mail]]:
    """The oldest waiting mail that fits in `room` characters, and at least one message. Nothing is marked."""
    return fitting(ctx, deliveries.waiting(ctx.tx, session, most, pushed, **only), room)


def fitting(ctx: Context, waiting: list[deliveries.Waiting], room: int = PAGE) -> tuple[list[int], list[Mail]]:
    ids: list[int] = []
    mail: list[Mail] = []
    for each in waiting:
        room -= shown_size(each.message)
        if room < 0 and mail:
            break
        ids.append(each.message.id)
        mail.append(present(ctx, each.message, each.repeat))
    return ids, mail


def withdraw(ctx: Context, message: Message, reason: str) -> tuple[list[str], list[str]]:
    """Returns the names of those who never got it, and of those who were told."""
    everyone = [sessions.get(ctx.tx, id) for id, *_ in deliveries.receipts(ctx.tx, message.id)]
    # Another machine's daemon knows better whether its session has read the message, and tells it.
    reached = {*deliveries.withdraw(ctx.tx, message.id), *(each.id for each in everyone if each.kind == "remote")}
    erase_quotes(ctx.tx, Selection(messages={message.id}))
    messages.withdraw(ctx.tx, message.id)
    told = [each for each in everyone if each.id in reached and each.kind != "remote"]
    if told:
        notice = draft(ctx, f"I withdraw m{message.id}; do not act on it. {reason}".strip(), "notice", parent=message)
        post(ctx, notice, Address(message.address, told), quiet=not turn_rule.wakes(message))
    ctx.emit(events.Withdrawn(message, reason))
    spared = [each.name for each in everyone if each.id not in reached]
    return spared, [each.name for each in everyone if each.id in reached]
