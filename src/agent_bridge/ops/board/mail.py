"""Conversations as the board shows them: pages of mail with their receipts. Looking marks nothing as read."""

from functools import cache
from typing import Literal

from msgspec import Struct

from agent_bridge.core.mail import addresses, forecast
from agent_bridge.core.mail.forecast import Recipient
from agent_bridge.core.mail.posting import find_message
from agent_bridge.core.tasks.lookup import find_task
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Done, Result, op
from agent_bridge.model import refs
from agent_bridge.model.mail import Message
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.text import count
from agent_bridge.store import board, deliveries, messages, records, sessions
from agent_bridge.store.database import NEWEST

SHOWN = 30
MOST_KEPT = 200  # on the page of a reader who stays in one place while mail comes
CONTEXT = 5  # messages before the one that a thread is opened at
MOST_RECEIPTS = 6  # a wider broadcast shows counts, and its thread the names
MOST_CARRIERS = 5

By = Literal["all", "inbox", "thread", "topic", "group", "task", "session"]


class Row(Struct):
    message: Message
    sender: Session
    parent: tuple[str, Message] | None  # with its sender's name
    tally: dict[str, int]
    receipts: list[Recipient]
    unread: bool  # by the human
    asks_human: bool  # it is a question that the human has yet to answer
    verdict: tuple[str, str] | None  # on the approval that it asks for, and whose that is


class Conversation(Result):
    rows: list[Row]
    earlier: bool
    later: bool


def _sources(ctx: Context, by: By, key: str) -> list[tuple[str, int | str]]:
    """Return the series of messages that make up a conversation."""
    match by:
        case "thread":
            message = find_message(ctx, key)
            return [(by, message.thread or message.id)]
        case "task":
            return [(by, find_task(ctx, key).id)]
        case "session":  # a line's mail is in the inboxes of those who have carried it
            found = addresses.session(ctx, key)
            return [(by, each.id) for each in [found, *sessions.on_line(ctx.tx, found.id)[:MOST_CARRIERS]]]
        case "inbox":
            return [(by, HUMAN)]
    return [(by, key)]


def receipts(ctx: Context, message: Message) -> list[Recipient]:
    """Return the receipts of a message.

    Mail that ended a session's wait is confirmed only by that session's next call, which may be minutes away. The
    session has it meanwhile, so the human is told that, and not that it is queued.
    """
    handed = board.handed_in_calls(ctx.tx, message.id)
    return [
        Recipient(each.name, "delivered") if each.name in handed else each for each in forecast.receipts(ctx, message)
    ]


@op(reads=True, human=True)
def conversation(
    ctx: Context, *, by: By, key: str = "", before: int = 0, after: int = 0, keep: int = 0, focus: int = 0
) -> Conversation:
    """Give a page of a conversation: the latest, the one `before` or `after` a message, or all from `keep` on.

    The latest page reaches back to the message `focus`.
    """
    sources = _sources(ctx, by, key)

    def page(most: int, before: int = NEWEST, after: int = 0, oldest: bool = False) -> list[Message]:
        pages = [messages.page(ctx.tx, kind, id, most, before, after, oldest) for kind, id in sources]
        merged = sorted({each.id: each for found in pages for each in found}.values(), key=lambda each: each.id)
        return merged[:most] if oldest else merged[-most:]

    if keep:
        found = page(MOST_KEPT, after=keep - 1, oldest=True)
    elif after:
        found = page(SHOWN, after=after, oldest=True)
    elif before:
        found = page(SHOWN, before)
    else:
        found = page(SHOWN, after=0 if by in ("thread", "task", "inbox") else records.fact(ctx.tx, "archived", 0))
        if focus and found and found[0].id > focus:
            found = page(CONTEXT, focus) + page(MOST_KEPT - CONTEXT, after=focus - 1, oldest=True)
    person = cache(lambda id: sessions.get(ctx.tx, id))

    def row(message: Message) -> Row:
        tally = board.tally(ctx.tx, message.id)
        named = sum(tally.values()) <= MOST_RECEIPTS or message.id == focus
        parent = messages.get(ctx.tx, message.reply_to) if message.reply_to and by != "thread" else None
        return Row(
            message,
            person(message.sender),
            (person(parent.sender).name, parent) if parent else None,
            tally,
            receipts(ctx, message) if named else [],
            deliveries.state(ctx.tx, message.id, HUMAN) in ("queued", "handed"),
            bool(message.ask) and board.is_asked(ctx.tx, message.id, HUMAN),
            board.verdict_on(ctx.tx, message) if message.sender == BRIDGE and message.kind == "mail" else None,
        )

    earlier = page(1, found[0].id if found else before or NEWEST)
    later = page(1, after=found[-1].id) if found else before and page(1, after=before - 1)
    return Conversation([row(each) for each in found], bool(earlier), bool(later))


class Whole(Result):
    message: Message
    sender: Session
    text: str


@op(reads=True, human=True)
def whole(ctx: Context, *, ref: str) -> Whole:
    """Give one message with all of its text."""
    message = find_message(ctx, ref)
    text = "(withdrawn)" if message.withdrawn else messages.whole_text(ctx.tx, message)
    return Whole(message, sessions.get(ctx.tx, message.sender), text)


class Target(Result):
    ref: str
    name: str  # of who gets the reply
    newest: str  # the last message of the thread


@op(reads=True, human=True)
def reply_target(ctx: Context, *, ref: str) -> Target:
    """Say what a reply in this message's thread answers: a question that is open to the human, else the last word."""
    opened = find_message(ctx, ref)
    first = opened.thread or opened.id
    questions = board.open_questions(ctx.tx, first, HUMAN)
    target = newest = messages.page(ctx.tx, "thread", first, 1)[0]
    if questions:
        target = opened if opened.id in questions else find_message(ctx, f"m{questions[-1]}")
    sender = sessions.get(ctx.tx, target.sender)
    if sender.kind == "bridge":
        return Target("", "", f"m{newest.id}")
    return Target(f"m{target.id}", target.address if sender.id == HUMAN else sender.name, f"m{newest.id}")


class Topic(Struct):
    name: str
    messages: int
    at: float  # of the latest


class Topics(Result):
    topics: list[Topic]
    total: int


@op(reads=True, human=True)
def topics(ctx: Context, *, query: str = "", skip: int = 0, most: int = 100) -> Topics:
    """List the topics whose names hold `query`, the one with the latest mail first."""
    found = [Topic(*row) for row in board.topics(ctx.tx) if query.casefold() in row[0].casefold()]
    return Topics(found[skip : skip + most], len(found))


@op(human=True)
def mark_read(ctx: Context, *, ids: list[str] | None = None, through: int = 0) -> Done:
    """Mark the human's mail as read: these messages, or all up to the one with the number `through`."""
    numbers = [refs.expect(each, "m").number for each in ids or []] + board.unread_through(ctx.tx, HUMAN, through)
    return Done(f"Marked {count(len(deliveries.deliver(ctx.tx, HUMAN, numbers)), 'message')} as read.")
