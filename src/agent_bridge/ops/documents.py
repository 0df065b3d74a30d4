"""Documents and snapshots: Markdown that outlives a context, with every version kept."""

from typing import Annotated

from agent_bridge.core.documents import acknowledge_document, find_document
from agent_bridge.core.mail import addresses
from agent_bridge.core.mail.forecast import Recipient, foresee, render_recipients
from agent_bridge.core.mail.posting import draft, notify, post
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Done, Result, Text, arg, op
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput, Refused
from agent_bridge.model.hints import hint
from agent_bridge.model.text import joined, one_line
from agent_bridge.store import aliases, sessions
from agent_bridge.store import documents as store
from agent_bridge.store.documents import Document, DocumentKind
from agent_bridge.views.documents import Documents, listing


class Saved(Result):
    id: str
    version: int
    recipients: list[Recipient] | None
    namesake: str | None = None  # another document with that title, which is left as it was

    def render(self) -> str:
        told = "" if self.recipients is None else f" {render_recipients(self.recipients)}"
        other = (
            self.namesake and f"{self.namesake} has that title too. To revise it, give {self.namesake} as the title."
        )
        return joined("\n", f"Saved {self.id}, version {self.version}.{told}", other)


@op(tool=True)
def save(
    ctx: Context,
    title: Annotated[str, arg("Reuse mine, or d3, to revise")],
    body: Text,
    *,
    context: Annotated[Text, arg("For a newcomer: project, paths, decisions")],
    kind: Annotated[DocumentKind, arg("snapshot: my state of work, for a successor")] = "doc",
    to: Annotated[str | None, arg("Whom to notify")] = None,
    topic: Annotated[str, arg("A label", hidden=True, max_length=100)] = "",
) -> Saved:
    """Keep a Markdown document that any session can read."""
    for name, value in (("title", title), ("body", body), ("context", context)):
        if not value.strip():
            raise BadInput(f"`{name}` is empty.", "A document needs a title, a body and its context.")
    address = addresses.resolve(ctx, to) if to else None
    project, addressee = addresses.project(ctx), address.name if address else ""
    document = Document(0, kind, one_line(title, 200), project, ctx.caller.id, addressee, topic, 0, ctx.now)
    if earlier := _revised(ctx, document):
        document.kind, document.title, document.project = earlier.kind, earlier.title, earlier.project
    store.append(ctx.tx, earlier, document, context, body)
    ctx.emit(events.Saved(document.id))
    namesake = _namesake(ctx, document) if (kind, document.version) == ("doc", 1) else None
    ref = f"d{document.id}"
    if not address:
        return Saved(ref, document.version, None, namesake)
    notice = f"I saved {ref} for you: {document.title}\n{one_line(context, 500)}\nOpen it with "
    message = draft(ctx, [notice, hint("read", ref=ref), "."], "document", topic=topic, document=document.id)
    return Saved(ref, document.version, foresee(ctx, post(ctx, message, address), message), namesake)


def _revised(ctx: Context, new: Document) -> Document | None:
    """Return the document of which this is the next version. Another author's is changed only when named by id."""
    me = ctx.caller
    if (named := refs.local(new.title)) and named.kind == "d":
        found, _ = find_document(ctx, new.title)
        if sessions.get(ctx.tx, found.author).kind == "remote":
            raise Refused(f"d{found.id} is another machine's, and only that changes it.", "Save it under a title.")
        if found.kind == "snapshot" and found.author != me.id:
            raise Refused(f"d{found.id} is another session's snapshot.", "Save your own under a title.")
        return found
    if new.kind == "snapshot":
        return store.own(ctx.tx, new, [me.id])
    # Those who held my name before me, and the other members of my line, did the same job.
    fellows = [each.id for each in sessions.on_line(ctx.tx, me.line)] if me.line else []
    return store.own(ctx.tx, new, [*aliases.lineage(ctx.tx, me.id), *fellows])


def _namesake(ctx: Context, new: Document) -> str | None:
    """Point out a document of which its author may have meant to make a version."""
    others = [each for each in store.titled(ctx.tx, new.title) if each.kind == "doc" and each.id != new.id]
    for each in others:
        if sessions.get(ctx.tx, each.author).kind == "remote":
            text = f"d{new.id} is a new document. d{each.id} has that title too, but only its own machine changes it."
            notify(ctx, ctx.caller.id, text, wake=False)
            return None
    return next((f"d{each.id}" for each in others if each.project == new.project), None)


@op()
def ack(ctx: Context, document: str, *, note: str = "") -> Done:
    """Acknowledge a document's latest version, or with d3.1 its first. Its author is told, without a wake."""
    found, version = acknowledge_document(ctx, document, note)
    ref = refs.Ref("d", found.id, None if version.number == found.version else version.number)
    if version.author != ctx.caller.id:
        text = f"I have read {ref} ({found.title}). {note}".strip()
        post(ctx, draft(ctx, text, "document", priority="fyi", document=found.id), sessions.get(ctx.tx, version.author))
    if ref.version:
        return Done(f"{ref} is acknowledged. The latest version is {found.version}.")
    return Done(f"{ref} is acknowledged.")


@op(reads=True)
def docs(
    ctx: Context,
    *,
    kind: DocumentKind | None = None,
    limit: Annotated[int, arg("At most this many", ge=1, le=200)] = 50,
    cursor: Annotated[int, arg("From the page before", ge=0, le=10**15)] = 0,
) -> Documents:
    """List documents and snapshots, the newest first."""
    return listing(ctx, kind, limit, cursor)
