"""Documents as their readers are shown them."""

from msgspec import Struct

from agent_bridge.core import exclusion
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result
from agent_bridge.model import paging
from agent_bridge.model.hints import hint
from agent_bridge.model.text import PREVIEW, duration, joined, one_line
from agent_bridge.store import documents as store
from agent_bridge.store import sessions
from agent_bridge.store.documents import Document, DocumentKind


class DocumentView(Struct):
    id: str
    kind: DocumentKind
    title: str
    author: str
    to: str
    topic: str
    project: str
    version: int
    at: float
    age: float
    acknowledged: dict[str, str]  # each reader's note

    def render(self, room: int = PREVIEW) -> str:
        """`room` is for the readers' notes."""
        facts = [f"{self.kind} by {self.author}", f"version {self.version}", f"{duration(self.age)} ago"]
        if self.to:
            facts.append(f"for {self.to}")
        notes = [f"{name}: {note!r}" if note else name for name, note in self.acknowledged.items()]
        if notes:
            facts.append(f"acknowledged by {one_line('; '.join(notes), room)}")
        return f"{self.id} {self.title!r} ({', '.join(facts)})"


def view(ctx: Context, each: Document) -> DocumentView:
    author, notes = sessions.name_of(ctx.tx, each.author), dict(store.acknowledgements(ctx.tx, each))
    details = (each.address, each.topic, each.project, each.version, each.at, ctx.now - each.at)
    return DocumentView(f"d{each.id}", each.kind, each.title, author, *details, notes)


def listing(ctx: Context, kind: DocumentKind | None, limit: int, cursor: int) -> "Documents":
    found, following = paging.page(store.listing(ctx.tx, limit + 1, kind, cursor), limit, cursor)
    return Documents([view(ctx, each) for each in found if not exclusion.hides_document(ctx, each)], following)


class Documents(Result):
    documents: list[DocumentView]
    cursor: int | None

    def render(self) -> str:
        rows = [each.render(200) for each in self.documents] or [f"No documents. {hint('save')} makes one."]
        return joined("\n", *rows, self.cursor and f"Older ones: cursor={self.cursor}")
