"""Documents and snapshots: Markdown that outlives a context, with every version kept."""

from typing import Annotated

from agent_bridge.core.documents import acknowledge_document
from agent_bridge.core.mail import addresses
from agent_bridge.core.mail.forecast import Recipient, foresee, render_recipients
from agent_bridge.core.mail.posting import draft, notify, post
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Done, Result, Text, arg, op
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput
from agent_bridge.model.hints import hint
from agent_bridge.model.text import one_line
from agent_bridge.store import documents as store
from agent_bridge.store import sessions
from agent_bridge.store.documents import Document, DocumentKind
from agent_bridge.views.documents import Documents, listing


class Saved(Result):
    id: str
    version: int
    recipients: list[Recipient] | None

    def render(self) -> str:
        told = "" if self.recipients is None else f" {render_recipients(self.recipients)}"
        return f"Saved {self.id}, version {self.version}.{told}"


@op(tool=True)
def save(
    ctx: Context,
    title: Annotated[str, arg("Reuse it for a new version")],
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
    store.save(ctx.tx, document, context, body)
    ctx.emit(events.Saved(document.id))
    if (kind, document.version) == ("doc", 1):
        _point_out_namesake(ctx, document)
    ref = f"d{document.id}"
    if not address:
        return Saved(ref, document.version, None)
    notice = f"I saved {ref} for you: {document.title}\n{one_line(context, 500)}\nOpen it with "
    message = draft(ctx, [notice, hint("read", ref=ref), "."], "document", topic=topic, document=document.id)
    return Saved(ref, document.version, foresee(ctx, post(ctx, message, address), message))


def _point_out_namesake(ctx: Context, new: Document) -> None:
    """Its author may have meant to make a version of another machine's document."""
    for each in store.titled(ctx.tx, new.title):
        if each.kind == "doc" and sessions.get(ctx.tx, each.author).kind == "remote":
            text = f"d{new.id} is a new document. d{each.id} has that title too, but only its own machine changes it."
            notify(ctx, ctx.caller.id, text, wake=False)
            return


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
