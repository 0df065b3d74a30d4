"""Asking the indexer process about the history of every session."""

import asyncio
import math
import os
import re
from contextlib import suppress
from typing import Annotated, Any, Literal, TypeVar

import msgspec

from agent_bridge.clients import CLIENTS, NICKNAMES
from agent_bridge.core.mail import addresses
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.kernel.declare import arg
from agent_bridge.model.errors import BadInput, NoTranscript, Unavailable
from agent_bridge.model.hints import hint
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.text import count
from agent_bridge.model.transcript import Role
from agent_bridge.search import protocol
from agent_bridge.search.history import PATIENCE_SECONDS, History
from agent_bridge.search.protocol import SESSIONS, AnyQuestion, Feed, Note, Place, Settings
from agent_bridge.store import feeds, records, sessions
from agent_bridge.store.database import Tx
from agent_bridge.system import repos

T = TypeVar("T")
# A batch is gathered on the event loop, so it is kept to about a millisecond.
BATCH_NOTES = 100
BATCH_CHARACTERS = 500_000
INDEX_FILE = "search.db"
FORGOTTEN = "forgotten transcripts"
FORGOTTEN_MAIL = "forgotten mail"
ERASURES = "erasures"
Scope = Literal["project", "all"]
Folder = Annotated[str, arg("A folder of the project to look in, if not this one", hidden=True)]
_decode_times = msgspec.json.Decoder(dict[str, float]).decode
_decode_numbers = msgspec.json.Decoder(list[int]).decode


class Indexing(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self.history = History(hub.home / INDEX_FILE, hub.home / "daemon.log")
        self._finishing: asyncio.Task[None] | None = None

    def finish(self, settings: Settings, notes: "StoredNotes") -> None:
        """The indexer goes on with transcripts by itself, but notes reach it only while a question is open."""

        async def question() -> None:
            with suppress(Unavailable):
                await self.history.ask(protocol.Health(), protocol.Condition, settings, notes, math.inf)

        if not self._finishing or self._finishing.done():
            self._finishing = asyncio.create_task(question())

    async def close(self) -> None:
        if self._finishing:
            self._finishing.cancel()
        await self.history.close()

    def status(self) -> dict[str, Any]:
        return {"indexer_pid": self.history.pid, "transcripts_not_understood": self.history.not_understood}


class StoredNotes:
    def __init__(self, tx: Tx, places_only: bool = False) -> None:
        self._tx = tx
        self.latest = {
            series: last for series, last in feeds.latest(tx).items() if series == SESSIONS or not places_only
        }

    def after(self, series: str, number: int) -> Feed:
        feed, size = Feed(series, [], number, number), 0
        if series == SESSIONS:
            feed.through = min(self.latest[series], number + 5 * BATCH_NOTES)
            rows = feeds.places(self._tx, number, feed.through)
            feed.places = [Place(id, folder, project, transcript=path) for id, folder, project, path in rows]
            return feed
        while feed.through < min(self.latest[series], number + BATCH_NOTES) and size < BATCH_CHARACTERS:
            feed.through += 1
            if (row := feeds.row(self._tx, series, feed.through)) and row[5]:
                own, ref, at, author, client, text, projects, folders, rest = row
                role: Role = "user" if author == HUMAN else "peer"
                places = sorted(filter(None, msgspec.json.decode(projects)))
                feed.notes.append(
                    Note(own, ref, text, at, role, f"#{author}", client, places, msgspec.json.decode(folders), rest)
                )
                size += len(text) + sum(map(len, rest))
        feed.after_at, feed.through_at = (feeds.written(self._tx, series, each) for each in (number, feed.through))
        return feed


async def ask(
    ctx: Context, question: AnyQuestion, kind: type[T], patience: float = PATIENCE_SECONDS
) -> tuple[T, int | None]:
    """The indexer's answer and, while the index is still being built, the percentage that is done."""
    folders = {client: [str(folder) for folder in ctx.hub.folders(client)] for client in CLIENTS}
    notes = StoredNotes(ctx.tx, places_only=not isinstance(question, protocol.Search | protocol.Health))
    # A number that is rolled back is used again, for other text.
    await ctx.hub.store.committed()
    settings = Settings(folders, ctx.config.search.exclude, _forgotten(ctx.tx), _forgotten_mail(ctx.tx))
    settings.erasures = records.fact(ctx.tx, ERASURES, 0)
    service = ctx.hub.service(Indexing)
    answer, building = await service.history.ask(question, kind, settings, notes, patience, ctx.origin.progress)
    if building and isinstance(question, protocol.Search | protocol.Health):
        service.finish(settings, notes)
    return answer, building.percent if building else None


def _forgotten(tx: Tx) -> dict[str, float]:
    return _decode_times(records.fact(tx, FORGOTTEN, "{}"))


def forget_transcripts(tx: Tx, native_ids: list[str], until: float) -> None:
    """Keeps what these sessions said up to a time out of the index from now on. An empty id means all sessions."""
    forgotten = _forgotten(tx)
    for native_id in native_ids:
        forgotten[native_id] = max(forgotten.get(native_id, 0), until)
    records.set_fact(tx, FORGOTTEN, msgspec.json.encode(forgotten, order="sorted").decode())


def _forgotten_mail(tx: Tx) -> list[int]:
    return _decode_numbers(records.fact(tx, FORGOTTEN_MAIL, "[]"))


def note_erasure(tx: Tx, pushed_mail: list[int]) -> None:
    """Outdates the index, and keeps these messages out of the next one where transcripts hold them."""
    records.set_fact(tx, ERASURES, records.fact(tx, ERASURES, 0) + 1)
    records.set_fact(tx, FORGOTTEN_MAIL, msgspec.json.encode(sorted({*_forgotten_mail(tx), *pushed_mail})).decode())


async def discard_index(ctx: Context) -> None:
    """Deletes the index, which alone makes sure that no part of an erased text stays in it."""
    await ctx.hub.service(Indexing).history.discard(records.fact(ctx.tx, ERASURES, 0))


async def erase_notes(ctx: Context, refs: list[str]) -> None:
    """Takes messages or documents out of the index, and returns once their text has left its file."""
    if (ctx.hub.home / INDEX_FILE).exists():
        await ask(ctx, protocol.Erase(refs), bool, math.inf)


def has_folders(ctx: Context) -> bool:
    return any(folder.is_dir() for client in CLIENTS for folder in ctx.hub.folders(client))


def exchanges(prompts: int, replies: int) -> str:
    return f"{count(prompts, 'prompt')}, {replies} {'reply' if replies == 1 else 'replies'}"


def building_note(percent: int | None) -> list[str]:
    return [] if percent is None else [f"The index is {percent}% built, so this is not complete. Ask again soon."]


def project_in_scope(ctx: Context, scope: Scope, folder: str) -> str:
    """Gives the project to look in. An empty path means all projects."""
    if scope == "all":
        return ""
    if not folder and ctx.caller.kind == "agent" and ctx.caller.project:
        return ctx.caller.project
    folder = os.path.join(ctx.origin.folder, folder) if folder else ctx.origin.folder
    return repos.locate(folder).project or ctx.caller.project


def check_client(client: str) -> str:
    client = NICKNAMES.get(client.lower(), client.lower())
    if client and client not in CLIENTS:
        raise BadInput(f"No transcripts are read of {client[:60]!r}.", f"Use one of: {', '.join(CLIENTS)}.")
    return client


def known_as(ctx: Context, native_id: str) -> Session | None:
    """The bridge's own record of a transcript's session, or of a note's author."""
    if native_id.startswith("#") and re.fullmatch(r"#[0-9]{1,15}", native_id):
        return sessions.get(ctx.tx, int(native_id[1:]))
    return next(iter(sessions.with_native_id(ctx.tx, native_id)), None)


async def statistics(ctx: Context, ref: str) -> protocol.Statistics:
    known = ctx.caller if ref == "me" else addresses.find_session(ctx, ref)
    if known and not known.native_id:
        mail = hint("read", ref=f"mail:{known.name}")
        raise NoTranscript(f"{known.name} has no transcript.", f"Its mail is in {mail}.")
    return (await ask(ctx, protocol.Stats(known.native_id if known else ref), protocol.Statistics))[0]
