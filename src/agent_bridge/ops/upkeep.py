"""Looking after the daemon and its store. Nothing here deletes."""

import asyncio
import os
import stat
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import msgspec

from agent_bridge.core import exclusion
from agent_bridge.core.mail.forecast import receipts
from agent_bridge.core.mail.posting import present
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Done, Result, arg, op
from agent_bridge.model import long_json
from agent_bridge.model.errors import BadInput, Forbidden, Refused, Unavailable
from agent_bridge.model.sessions import slug
from agent_bridge.model.text import Kept, count
from agent_bridge.store import documents, messages, records, sessions, tasks, texts
from agent_bridge.store.database import NEWEST, Tx
from agent_bridge.version import VERSION
from agent_bridge.views import tasks as task_views

BYTES_AT_ONCE = 32_000


class Status(Result):
    pid: int
    version: str
    url: str | None
    home: str
    sessions: int
    messages: int
    details: dict[str, Any]

    def render(self) -> str:
        rows = [
            f"agent-bridge {self.version} is running (pid {self.pid}) in {self.home}.",
            f"{count(self.sessions, 'live session')}, {count(self.messages, 'message')}.",
            *([f"Board: {self.url} (`agent-bridge board` signs you in)"] if self.url else []),
        ]
        return "\n".join(rows + [plain({key.capitalize(): value}) for key, value in self.details.items() if value])


def plain(value: Any) -> str:
    """A part's details as words, less those that are empty or false."""
    if isinstance(value, dict):
        named = {key.replace("_", " "): each for key, each in value.items() if each}
        return "; ".join(key if each is True else f"{key}: {plain(each)}" for key, each in named.items())
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


@op(reads=True)
def status(ctx: Context) -> Status:
    """Show the daemon, which is started if none runs."""
    details = ctx.hub.status()
    live, sent = sessions.count_live(ctx.tx), messages.last_id(ctx.tx)
    return Status(os.getpid(), VERSION, details.pop("url", None), str(ctx.hub.home), live, sent, details)


def archive_before(ctx: Context, at: float) -> None:
    _archive_through(ctx.tx, _last_before(ctx.tx, at))


def _last_before(tx: Tx, at: float) -> int:
    return messages.last_id_before(tx, at, records.fact(tx, "archived", 0))


def _archive_through(tx: Tx, last: int) -> int:
    """Return how many messages that adds to the archive."""
    mark: int = records.fact(tx, "archived", 0)
    if last > mark:
        records.set_fact(tx, "archived", last)
    return max(last - mark, 0)


@op()
async def archive(ctx: Context, *, days: Annotated[float, arg("Keep this many days in view", ge=0)] = 30) -> Done:
    """Move old mail out of the first page of conversations.

    It can still be read and searched, and what is unread is still delivered.
    """
    last = await ctx.hub.store.read_apart(lambda tx: _last_before(tx, ctx.now - days * 86_400 + 1e-3))
    archived = await ctx.hub.run(lambda own: _archive_through(own.tx, last))
    return Done(f"Archived {count(archived, 'message')}. None is deleted.")


def _target(ctx: Context, path: str) -> Path:
    if ctx.caller.job:
        raise Refused("A job cannot have the bridge write files.", "Ask the human.")
    try:
        target = Path(ctx.origin.folder or ctx.hub.home, os.path.expanduser(path))
        taken = not stat.S_ISDIR(target.stat().st_mode) or any(target.iterdir())
    except FileNotFoundError:
        return target
    except (OSError, ValueError) as error:
        raise BadInput(f"{path[:80]!r} cannot be used ({str(error)[:80]}).", "Choose another place.") from None
    if taken:
        raise Refused(f"{target} already exists.", "Name a place that is new.")
    return target


@op()
async def backup(ctx: Context, file: str) -> Done:
    """Copy the store to a new file, while mail goes on.

    `agent-bridge restore FILE` goes back to it.
    """
    if exclusion.may_hide(ctx):
        raise Forbidden("The store may hold the text of an excluded project.", "Ask the human to back it up.")
    target = _target(ctx, file)
    await asyncio.to_thread(ctx.hub.store.backup, target)
    records.forget_epoch(target)
    return Done(f"The store is copied to {target}.")


@op()
async def export(ctx: Context, folder: str) -> Done:
    """Write all mail and tasks as JSON Lines, and every version of each document as Markdown, into a new folder."""
    target = _target(ctx, folder)
    try:
        (target / "documents").mkdir(parents=True)
        await _write(target / "messages.jsonl", _lines(_message_rows(ctx)))
        await _write(target / "tasks.jsonl", _lines(_task_rows(ctx)))
        done = 0
        while versions := documents.versions_after(ctx.tx, done, 1):
            await _write_version(ctx, target / "documents", versions[0])
            done = versions[0].id
    except OSError as error:
        raise Unavailable(f"{target} cannot be written ({error.strerror}).", "Choose another place.") from error
    return Done(f"Exported to {target}.")


def _lines(rows: Iterator[dict[str, Any]]) -> Iterator[bytes]:
    for row in rows:
        yield from long_json.pieces(row)
        yield b"\n"
        del row  # before the next one is read


async def _write(path: Path, pieces: Iterator[bytes]) -> None:
    """Other calls are served while a thread writes each piece."""
    ready = bytearray()
    with path.open("wb") as file:
        for piece in pieces:
            ready += piece
            if len(ready) >= BYTES_AT_ONCE:
                await asyncio.to_thread(file.write, ready)
                ready.clear()
        await asyncio.to_thread(file.write, ready)


def _read(ctx: Context, text: Kept) -> long_json.InPieces:
    """Read all of it at once, since it may be forgotten while it is being written out."""
    return long_json.InPieces(list(texts.pieces(ctx.tx, [text], 0, NEWEST)))


def _message_rows(ctx: Context) -> Iterator[dict[str, Any]]:
    done = 0
    while found := messages.after(ctx.tx, done, 1):
        message, done = found[0], found[0].id
        if exclusion.hides_message(ctx, message):
            continue
        yield (
            msgspec.to_builtins(present(ctx, message))
            | {"text": _read(ctx, messages.kept_text(ctx.tx, message)), "more": 0, "withdrawn": bool(message.withdrawn)}
            | {"receipts": {reader.name: reader.receipt for reader in receipts(ctx, message)}}
        )


def _task_rows(ctx: Context) -> Iterator[dict[str, Any]]:
    id = 1
    while task := tasks.get(ctx.tx, id):
        if not exclusion.hides_task(ctx, id):
            view = task_views.view(ctx, task, room=NEWEST, steps=NEWEST)
            yield msgspec.to_builtins(view) | {"prompt": _read(ctx, tasks.kept_prompt(ctx.tx, id))}
        id += 1


async def _write_version(ctx: Context, folder: Path, version: documents.Version) -> None:
    document = documents.get(ctx.tx, version.document)
    assert document
    if exclusion.hides_document(ctx, document):
        return
    front = {"title": document.title, "kind": document.kind, "context": _read(ctx, version.context)}
    front["author"] = sessions.name_of(ctx.tx, version.author)
    body = _read(ctx, version.body).pieces
    head = (chain([f"{key}: ".encode()], long_json.pieces(value), [b"\n"]) for key, value in front.items())
    name = f"d{document.id}.{version.number}-{slug(document.title) or document.kind}.md"
    await _write(folder / name, chain([b"---\n"], *head, [b"---\n"], map(str.encode, body)))
