"""Stored words for programs: one text in one piece, the mail as a filtered list, and the latest snapshot."""

from collections.abc import Iterator
from typing import Annotated

from agent_bridge.core import documents, exclusion
from agent_bridge.core.mail import addresses
from agent_bridge.core.mail.posting import find_message, present, shown_size
from agent_bridge.core.tasks.lookup import find_task
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.kernel.pacing import in_turns
from agent_bridge.model import refs, times
from agent_bridge.model.errors import NotFound
from agent_bridge.model.hints import hint, setting
from agent_bridge.model.mail import Mail, Message, framed
from agent_bridge.model.refs import Ref
from agent_bridge.model.text import PAGE, in_pieces, quote_in_pieces
from agent_bridge.store import aliases, messages, records, sessions, tasks, texts
from agent_bridge.store import documents as shelf
from agent_bridge.store.database import NEWEST
from agent_bridge.views import documents as document_views

MOST_SCANNED = 1000


class Shown(Result):
    id: str
    heading: str
    text: str
    message: Mail | None = None

    def render(self) -> str:
        return "".join(self.render_in_pieces())

    def render_in_pieces(self) -> Iterator[str]:
        yield from in_pieces(f"{self.heading}\n")  # it holds a document's context
        if self.message:
            yield from framed(self.text, self.message.quotes, self.message.hints)
        else:
            yield from quote_in_pieces(self.text)


@op(reads=True)
async def show(ctx: Context, ref: Annotated[str, arg("m42, t7, d3 or a document's title")]) -> Shown:
    """Give the whole of a message, a task's result or a document, however long. Mail stays unread."""
    match refs.local(ref):
        case Ref("m"):
            message = find_message(ctx, ref)
            mail = present(ctx, message)
            return Shown(
                mail.id, mail.heading(), messages.whole_text(ctx.tx, message) if mail.more else mail.text, mail
            )
        case Ref("t"):
            task = find_task(ctx, ref)
            results = "\n\n".join(
                texts.whole(ctx.tx, part.whole_result) for part in tasks.parts(ctx.tx, task.id) if part.result
            )
            return Shown(f"t{task.id}", f"t{task.id} for {task.address} is {task.status}:", results)
        case Ref("d"):
            return await _document(ctx, ref)
    if not (titled := shelf.titled(ctx.tx, " ".join(ref.split()))):
        raise NotFound(f"No document is called {ref[:80]!r}.", f"{hint('read', ref='docs')} lists them.")
    project = addresses.project(ctx)
    me = ctx.caller
    mine = shelf.sent_to(ctx.tx, me.id, [each.id for each in titled]) if len(titled) > 1 else []
    nearest = max(titled, key=lambda each: (each.id in mine, each.author == me.id, each.project == project))
    return await _document(ctx, f"d{nearest.id}")


async def _document(ctx: Context, ref: str) -> Shown:
    found, version = documents.find_document(ctx, ref)
    about, body = document_views.view(ctx, found).render(), texts.whole(ctx.tx, version.body)
    context = await in_turns(quote_in_pieces(texts.whole(ctx.tx, version.context)))
    return Shown(f"d{found.id}", "".join([f"{about}\nContext:\n", *context, f"\nVersion {version.number}:"]), body)


@op(reads=True)
async def snapshot(ctx: Context, of: Annotated[str, arg("A session or line; default me")] = "me") -> Shown:
    """Give the latest snapshot of a line, or of a session: from it or an earlier holder of its name, else its line."""
    subject = addresses.session(ctx, of)
    team = [each.id for each in sessions.on_line(ctx.tx, subject.line or subject.id)]
    found = shelf.latest_snapshot(ctx.tx, aliases.lineage(ctx.tx, subject.id)) or shelf.latest_snapshot(ctx.tx, team)
    if not found:
        raise NotFound(f"{subject.name} has no snapshot.", f"{hint('brief', of=subject.name)} has its open work.")
    return await _document(ctx, f"d{found.id}")


class Log(Result):
    messages: list[Mail]  # oldest first
    before: str | None = None  # for the page of older ones

    def render(self) -> str:
        rows = [f"Older ones: {setting('log', before=self.before)}"] if self.before else []
        return "\n\n".join(rows + [mail.render_for_onlooker() for mail in self.messages]) or "No messages."


@op(reads=True)
def log(
    ctx: Context,
    *,
    of: Annotated[str, arg("A session or #group")] = "",
    received: Annotated[bool, arg("Leave out what that session sent")] = False,
    thread: Annotated[str, arg("A message of it")] = "",
    topic: str = "",
    since: Annotated[str, arg("After this message, date or age, such as m42 or 7d")] = "",
    before: Annotated[str, arg("A message")] = "",
    limit: Annotated[int, arg("At most this many", ge=1, le=1000)] = 20,
    peek: Annotated[bool, arg("Leave my mail unread")] = False,
) -> Log:
    """List the latest mail that passes every filter. It stops at the archive, unless a thread or a bound is given."""
    keys: dict[str, int | str] = {}
    if of.startswith("#"):
        keys["group"] = of if messages.page(ctx.tx, "group", of, 1) else f"#{addresses.group(ctx, of)}"
    elif of:
        keys["session"] = addresses.session(ctx, of).id
    if thread:
        keys["thread"] = (first := find_message(ctx, thread)).thread or first.id
    if topic:
        keys["topic"] = topic
    floor = 0 if since or before or thread else records.fact(ctx.tx, "archived", 0)
    if after := refs.local(since):
        floor = after.number
    moment = 0 if after else times.moment(since, ctx.now)
    end = find_message(ctx, before).id if before else NEWEST
    by, key = next(iter(keys.items()), ("all", 0))
    most = MOST_SCANNED if len(keys) > 1 or received else limit

    def wanted(each: Message) -> bool:
        if exclusion.hides_message(ctx, each):
            return False
        chain = each.thread or each.id
        mine = received and each.sender == keys.get("session")
        return not mine and keys.get("thread", chain) == chain and topic.lower() in ("", each.topic.lower())

    found, room = Log([]), PAGE
    for seen, each in enumerate(reversed(messages.page(ctx.tx, by, key, most + 1, end, floor))):
        if each.at < moment:
            break
        room -= shown_size(each) if wanted(each) else 0
        if seen == most or len(found.messages) == limit or (room < 0 and found.messages):
            found.before = f"m{end}"
            break
        end = each.id
        if wanted(each):
            found.messages.insert(0, present(ctx, each))
            ctx.carried += [] if peek else [each.id]
    return found
