"""Conversations, and the pages of those who take part in them."""

from typing import Any

from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import NotFound
from agent_bridge.ops import documents
from agent_bridge.ops.board import mail, tasks, team
from agent_bridge.web import long_text
from agent_bridge.web.links import link
from agent_bridge.web.views.page import Page, Query, ask

PINNED = 6


async def conversation(ctx: Context, query: Query, by: mail.By, key: str = "", focus: int = 0) -> dict[str, Any]:
    window = {"before": query.before, "after": query.after, "keep": query.keep}
    found = await ask(ctx, mail.conversation, by=by, key=key, focus=focus, **window)
    # The message that was asked for and open questions are shown whole. Others are shown by their start.
    parts = {}
    for row in found.rows:
        id = row.message.id
        if row.message.length > len(row.message.text) and (id == focus or row.asks_human):
            text = (await ask(ctx, mail.whole, ref=f"m{id}")).text
            parts[id] = await long_text.part(text, sought=query.mark if id == focus else "", raw=query.raw)
    return {"feed": found, "focus": focus, "parts": parts}


async def traffic(ctx: Context, query: Query) -> Page:
    values = await conversation(ctx, query, "all")
    values["tasks"] = (await ask(ctx, tasks.under_way, most=10)).tasks
    values["documents"] = (await ask(ctx, documents.docs, limit=4)).documents
    return Page("mail/traffic", "All traffic", values, {}, cards=PINNED)


async def inbox(ctx: Context, query: Query) -> Page:
    return Page("mail/inbox", "Inbox", await conversation(ctx, query, "inbox"), {})


async def thread(ctx: Context, query: Query) -> Page:
    message = (await ask(ctx, mail.whole, ref=query.key)).message
    first = f"m{message.thread or message.id}"
    target = await ask(ctx, mail.reply_target, ref=query.key)
    values = await conversation(ctx, query, "thread", first, focus=message.id)
    values["newest"] = target.newest
    reply = {"reply_to": target.ref, "reply_name": target.name} if target.ref else {}
    return Page("mail/conversation", f"Thread {first}", values, reply, draft=link("thread", first))


async def message(ctx: Context, query: Query) -> Page:
    found = await ask(ctx, mail.whole, ref=query.key)
    values = {"found": found, "part": await long_text.part(found.text, query.part, query.mark, query.raw)}
    return Page("mail/message", f"Message m{found.message.id}", values, still=True)


async def topic(ctx: Context, query: Query) -> Page:
    return Page(
        "mail/conversation", query.key, await conversation(ctx, query, "topic", query.key), {"topic": query.key}
    )


async def topics(ctx: Context, query: Query) -> Page:
    return Page("mail/topics", "Topics", {"found": await ask(ctx, mail.topics, query=query.q, skip=query.skip)})


async def group(ctx: Context, query: Query) -> Page:
    name = f"#{query.key}"
    values = await conversation(ctx, query, "group", name)
    try:
        values["members"] = (await ask(ctx, team.members, group=name)).sessions
    except NotFound:
        if not values["feed"].rows:
            raise
        return Page("mail/conversation", f"{name} (deleted)", values)
    return Page("mail/group", name, values, {"to": name})


async def session(ctx: Context, query: Query) -> Page:
    profile = await ask(ctx, team.profile, name=query.key)
    name, values = profile.session.name, await conversation(ctx, query, "session", query.key)
    if profile.session.kind in ("human", "bridge"):
        return Page("mail/conversation", name, values, {})
    return Page("mail/session", name, values | {"profile": profile}, {"to": name}, draft=link("session", name))


async def of_task(ctx: Context, query: Query) -> Page:
    values, ref = await conversation(ctx, query, "task", query.key), query.key.lower()
    return Page("mail/conversation", f"Mail about {ref}", values, {"reply_to": ref}, draft=link("task", ref))
