"""Documents and transcripts as the board shows them, which is with more room than a model is given."""

from agent_bridge.core.documents import find_document
from agent_bridge.core.mail import addresses
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, op
from agent_bridge.model.text import MAX_TEXT
from agent_bridge.search.protocol import Read
from agent_bridge.store import board, sessions, texts
from agent_bridge.views import documents, transcripts
from agent_bridge.views.documents import DocumentView
from agent_bridge.views.reading import Reading

MOST_VERSIONS = 200
ENTRY_ROOM = 12_000  # characters of each entry on a page of a transcript


class Version(Result):
    document: DocumentView
    number: int
    author: str
    at: float
    context: str
    body: str
    versions: list[tuple[int, str, float]]  # the number, author and time of the latest


@op(reads=True, human=True)
def version(ctx: Context, *, ref: str) -> Version:
    """Give one version of a document, whole."""
    document, found = find_document(ctx, ref)
    author, versions = sessions.name_of(ctx.tx, found.author), board.versions(ctx.tx, document.id, MOST_VERSIONS)
    context, body = texts.whole(ctx.tx, found.context), texts.whole(ctx.tx, found.body)
    return Version(documents.view(ctx, document), found.number, author, found.at, context, body, versions)


class Known(Result):
    name: str


@op(reads=True, human=True)
def known_as(ctx: Context, *, ref: str) -> Known:
    """Give the name of the session that a name or a client's id stands for, or none if it never met the bridge."""
    found = addresses.find_session(ctx, ref)
    return Known(found.name if found else "")


@op(reads=True, human=True)
async def entries(ctx: Context, *, ref: str, last: int, tools: bool, thinking: bool, cursor: str) -> Reading:
    """Give a page of a transcript, as `read` does. A `rest` cursor gives all that is left of its entry."""
    question = Read(ref, last, thinking=thinking, tools=tools, cursor=cursor)
    # With room for every entry at full width, none is cut shorter when others are added to the page.
    question.width, question.budget = ENTRY_ROOM, MAX_TEXT
    return await transcripts.transcript(ctx, question, compact=False) or Reading(ref, [])
