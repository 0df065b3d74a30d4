"""Conversations, and the pages of those who take part in them."""

import asyncio
from functools import cache
from typing import Any

from msgspec import Struct

from agent_bridge.core.mail import addresses, forecast
from agent_bridge.core.mail.posting import find_message
from agent_bridge.kernel.context import Context
from agent_bridge.model.mail import Message
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.ops import documents
from agent_bridge.store import board, deliveries, groups, messages, records, sessions
from agent_bridge.store import tasks as task_store
from agent_bridge.store.database import NEWEST
from agent_bridge.views import sessions as session_views
from agent_bridge.views import tasks as task_views
from agent_bridge.web.markup import markdown
from agent_bridge.web.views import Page, Query, ask, view
from agent_bridge.web.views.frame import by_project

SHOWN, MOST_KEPT = 30, 200
MOST_RECEIPTS = 6  # a wider broadcast shows counts, and its thread the names
MOST_CARRIERS = 5
PART = 60_000  # characters of a long text on one page


class Row(Struct):
    message: Message
    sender: Session
    parent: tuple[str, Message] | None  # with its sender's name
    tally: dict[str, int]
    receipts: list[forecast.Recipient]
    unread: bool  # by the human


def conversation(ctx: Context, query: Query, by: str, key: int | str, focus: int = 0) -> dict[str, Any]:
    def page(most: int, before: int, after: int = 0) -> list[Message]:
        if by == "inbox":
            return board.received(ctx.tx, HUMAN, most, before, after)
        if by == "line":  # its mail is in the inboxes of those who have carried it
            ids = [key, *(each.id for each in sessions.on_line(ctx.tx, int(key))[:MOST_CARRIERS])]
            merged = {m.id: m for id in ids for m in messages.page(ctx.tx, "session", id, most, before, after)}
            return [merged[id] for id in sorted(merged)[-most:]]
        return messages.page(ctx.tx, by, key, most, before, after)

    before = query.before or NEWEST
    floor = 0 if query.before or by in ("thread", "task", "inbox") else records.fact(ctx.tx, "archived", 0)
    found = page(MOST_KEPT, before, query.keep - 1) if query.keep else page(SHOWN, before, floor)
    if focus and found and not query.before and found[0].id > focus:
        found = page(SHOWN, before := focus + 1)
    oldest = found[0].id if found else before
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
            forecast.receipts(ctx, message) if named else [],
            deliveries.state(ctx.tx, message.id, HUMAN) in ("queued", "handed"),
        )

    earlier = oldest if page(1, oldest) else 0
    return {"rows": list(map(row, found)), "earlier": earlier, "later": before != NEWEST, "focus": focus}


async def part_of(text: str, part: int) -> dict[str, Any]:
    """A page of a long text. It is rendered in a thread, so that mail does not wait for it."""
    html = await asyncio.to_thread(markdown, text[part * PART : (part + 1) * PART])
    return {"html": html, "part": part, "parts": -(-len(text) // PART)}


@view("")
async def traffic(ctx: Context, query: Query) -> Page:
    under_way = [task_views.view(ctx, task, 0, steps=0) for task in task_store.listing(ctx.tx, None, 10, "open")]
    under_way.sort(key=lambda task: task.status == "pending")
    values = {"tasks": under_way, "documents": (await ask(ctx, documents.docs, limit=4)).documents}
    return Page("traffic", "All traffic", conversation(ctx, query, "all", 0) | values, {})


@view("needs")
async def needs(ctx: Context, query: Query) -> Page:
    return Page("needs", "Needs you", {})


@view("inbox")
async def inbox(ctx: Context, query: Query) -> Page:
    return Page("conversation", "Inbox", conversation(ctx, query, "inbox", HUMAN), {})


@view("thread")
async def thread(ctx: Context, query: Query) -> Page:
    message = find_message(ctx, query.key)
    first = message.thread or message.id
    values = conversation(ctx, query, "thread", first, focus=message.id)
    last = messages.page(ctx.tx, "thread", first, 1)[0]
    name = last.address if last.sender == HUMAN else sessions.name_of(ctx.tx, last.sender)
    reply = {"reply_to": f"m{last.id}", "reply_name": name} if last.sender != BRIDGE else {}
    return Page("conversation", f"Thread m{first}", values | {"newest": last.id}, reply)


@view("message")
async def whole(ctx: Context, query: Query) -> Page:
    message = find_message(ctx, query.key)
    text = "(withdrawn)" if message.withdrawn else messages.whole_text(ctx.tx, message)
    values = await part_of(text, query.part) | {"message": message, "sender": sessions.get(ctx.tx, message.sender)}
    return Page("message", f"Message m{message.id}", values, still=True)


@view("topic")
async def topic(ctx: Context, query: Query) -> Page:
    return Page("conversation", query.key, conversation(ctx, query, "topic", query.key), {"topic": query.key})


@view("group")
async def group(ctx: Context, query: Query) -> Page:
    name = f"#{query.key}"
    values = conversation(ctx, query, "group", name)
    if not values["rows"]:  # a deleted group's mail can still be read
        addresses.group(ctx, name)
    members = [ctx.hub.observe(each) for each in groups.members(ctx.tx, query.key)]
    return Page("group", name, values | {"members": members}, {"to": name})


def profile(ctx: Context, session: Session) -> dict[str, Any]:
    """The panel beside a session's mail and its transcript."""
    its_tasks = task_store.listing(ctx.tx, session.id, 8, "open", "taken")
    return {
        "session": session_views.view(ctx, session),
        "its_groups": board.groups_of(ctx.tx, session.id),
        "members": [ctx.hub.observe(each) for each in sessions.on_line(ctx.tx, session.id)],
        "tasks": [task_views.view(ctx, task, 0, steps=0) for task in its_tasks],
    }


@view("session")
async def session(ctx: Context, query: Query) -> Page:
    found = addresses.session(ctx, query.key)
    values = conversation(ctx, query, "line" if found.kind == "line" else "session", found.id)
    if found.kind in ("human", "bridge"):
        return Page("conversation", found.name, values, {})
    return Page("session", found.name, values | profile(ctx, found), {"to": found.name})


@view("sessions")
async def everyone(ctx: Context, query: Query) -> Page:
    found = [ctx.hub.observe(each) for each in sessions.recent(ctx.tx, 0, 200)]
    listed = [each for each in by_project(ctx, found, len(found)) if query.key in ("", each.name)]
    return Page("sessions", "Sessions", {"listed": listed})
