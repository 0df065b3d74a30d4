"""Finding and acknowledging documents."""

from agent_bridge.core import exclusion
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model import refs
from agent_bridge.model.errors import NotFound
from agent_bridge.model.hints import hint
from agent_bridge.model.text import one_line
from agent_bridge.store import documents as store
from agent_bridge.store.documents import Document, Version


def find_document(ctx: Context, ref: str) -> tuple[Document, Version]:
    """`d3` is the latest version, and `d3.1` the first."""
    named = refs.expect(ref, "d")
    if not (document := store.get(ctx.tx, named.number)):
        raise NotFound(f"There is no document d{named.number}.", f"{hint('read', ref='docs')} lists them.")
    if exclusion.hides_document(ctx, document):
        raise exclusion.refusal(f"d{document.id}")
    wanted = document.version if named.version is None else named.version
    if not (version := store.version(ctx.tx, document.id, wanted)):
        raise NotFound(f"There is no {named}.", f"d{document.id} has versions 1 to {document.version}.")
    return document, version


def acknowledge_document(ctx: Context, ref: str, note: str) -> tuple[Document, Version]:
    """Record that the caller has read the version that the reference names."""
    document, version = find_document(ctx, ref)
    note = one_line(note, 2000)
    store.acknowledge(ctx.tx, document.id, version.number, ctx.caller.id, ctx.now, note)
    ctx.emit(events.Acknowledged(document.id, version.number, note))
    return document, version
