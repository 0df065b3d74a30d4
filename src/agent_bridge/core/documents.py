"""Finding and acknowledging documents."""

from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import NotFound
from agent_bridge.model.mail import ref_number
from agent_bridge.model.text import one_line
from agent_bridge.store import documents as store
from agent_bridge.store.documents import Document, Version


def find_document(ctx: Context, ref: str) -> tuple[Document, Version]:
    """`d3` is the latest version, and `d3.1` the first."""
    name, _, number = ref.partition(".")
    if not (document := store.get(ctx.tx, ref_number(name, "d"))):
        raise NotFound(f"There is no document {name}.", 'read(ref="docs") lists them.')
    wanted = document.version
    if number:
        wanted = int(number) if number.isdecimal() and len(number) < 9 else 0
    if not (version := store.version(ctx.tx, document.id, wanted)):
        raise NotFound(f"There is no {ref}.", f"{name} has versions 1 to {document.version}.")
    return document, version


def acknowledge_document(ctx: Context, ref: str, note: str) -> Document:
    document, _ = find_document(ctx, ref)
    store.acknowledge(ctx.tx, document, ctx.caller.id, ctx.now, note := one_line(note, 2000))
    ctx.emit(events.Acknowledged(document.id, note))
    return document
