"""The note with which a session's work is handed off. No model writes it: the source may have none left to ask.

It comes from the store, the source's transcript and git. What does not fit is named by a reference.
"""

import asyncio
import os
import re
from contextlib import suppress

from msgspec import Struct

from agent_bridge.core import exclusion, history
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import BridgeError
from agent_bridge.model.sessions import Session
from agent_bridge.model.tasks import Evidence, Task
from agent_bridge.model.text import duration, file_or_subject, joined, one_line, quote
from agent_bridge.search import protocol
from agent_bridge.search.masking import mask
from agent_bridge.store import documents, sessions, tasks
from agent_bridge.system import evidence

MOST_CHARACTERS = 4_000
MOST_COMMANDS = 5
ENTRIES_READ = 120
PATIENCE = 3.0
_COMMAND = re.compile(r"(?:\A\S+ |^)(?:command|cmd): (?:\S*sh -l?c )?(.+)", re.M)


class Traces(Struct):
    """What a session has left outside the store."""

    exchange: list[tuple[float, str]] = []  # since the human's last prompt: when, and who said what
    prompt: str = ""
    commands: list[tuple[float, str]] = []
    is_readable: bool = False  # it has a transcript that we can read
    worktree: Evidence | None = None


async def gather(ctx: Context, source: Session) -> Traces:
    """Read the source's transcript and worktree. Call it outside a transaction."""
    if exclusion.hides_session(ctx, source):
        raise exclusion.refusal(source.name)
    traces = Traces()
    if source.branch and source.kind != "remote" and os.path.isdir(source.folder):
        traces.worktree = await asyncio.to_thread(evidence.gather, source.folder, "", ctx.now)
    if not (source.native_id and history.has_folders(ctx)):
        return traces
    with suppress(BridgeError):  # the work must be handed off all the same, and the note says what it lacks
        question = protocol.Read(source.native_id, last=ENTRIES_READ, tools=True, width=1500, budget=400_000)
        page, _ = await history.ask(ctx, question, protocol.Page, PATIENCE)
        traces.is_readable = True
        for entry in page.entries:
            if entry.kind == "text" and entry.role == "user":
                traces.prompt, traces.exchange = entry.text, []
            elif entry.kind == "text" and entry.role == "assistant":
                traces.exchange.append((entry.at, entry.text))
            elif entry.kind == "call" and (command := _COMMAND.search(entry.text)) and "*** Begin" not in command[1]:
                traces.commands.append((entry.at, command[1]))
            elif entry.kind == "call":
                traces.exchange.append((entry.at, f"[called {one_line(entry.text, 160)}]"))
    return traces


def write(ctx: Context, source: Session, traces: Traces, room: int, task_began: float | None = None) -> str:
    """Return the note, within `room` characters.

    With `task_began` it is about one task, and leaves out what the session did before that and for others.
    """
    since = (task_began or 0) - 1  # some clients record whole seconds
    share = room // 9
    commands = [one_line(command, share // 4) for at, command in traces.commands if at >= since][-MOST_COMMANDS:]
    before = [_head(source)]
    if task_began is None:
        before.append(_prompt(ctx, source, traces, 2 * share))
    after = [
        _uncommitted(traces.worktree, share),
        commands and "Commands last run, oldest first:\n" + quote("\n".join(commands)),
        task_began is None and _open_tasks(ctx, source, share),
        _snapshot(ctx, source, share),
        _references(source, traces),
    ]
    left = room - len(joined("\n\n", *before, *after)) - 2
    exchange = _exchange([text for at, text in traces.exchange if at >= since], left)
    return mask(joined("\n\n", *before, exchange, *after))[:room]


def _head(source: Session) -> str:
    why = ", which has reached its usage limit" if source.limit_text else ""
    place = joined(" on branch ", one_line(source.folder, 200), one_line(source.branch, 80))
    return (
        f"Handoff from {source.name} ({source.client or source.kind}){why}. The bridge put this note together. "
        f"That session's last edit may be half finished, so look before you change anything.\n"
        f"Folder: {place or 'unknown'}"
    )


def _prompt(ctx: Context, source: Session, traces: Traces, room: int) -> str:
    prompt = sessions.instruction(ctx.tx, source.id) or traces.prompt
    if not prompt:
        return ""
    # A last prompt such as "yes, go on" does not say what the work is.
    earlier = source.doing if source.doing != one_line(prompt, 80) else ""
    return joined(
        "\n",
        earlier and f"The human had asked it:\n{quote(earlier)}",
        f"The human's last prompt to it:\n{_quote_start(prompt, room - len(earlier) - 60)}",
    )


def _exchange(said: list[str], room: int) -> str:
    """Return the end of what the source has said and done, since the latest words matter most."""
    title, cut_title = "What it has said and done since:\n", "What it has said and done since (the start is cut):\n"
    whole = quote("\n".join(said))
    if not said or room < 100:
        return ""
    if len(title + whole) <= room:
        return title + whole
    return f"{cut_title}> …{whole[len(cut_title) + 3 - room :].removeprefix('>')}"


def _uncommitted(worktree: Evidence | None, room: int) -> str:
    if not worktree:
        return ""
    if not worktree.known:
        return "Uncommitted files: git could not be read."
    files = [file_or_subject(path, 120) for path in worktree.uncommitted]
    total = worktree.totals.get("uncommitted", len(files))
    return f"Uncommitted files: {_fitting(files, total, ', ', room) or 'none'}"


def _open_tasks(ctx: Context, source: Session, room: int) -> str:
    def row(task: Task, whose: str) -> str:
        return f"t{task.id} ({whose}) {one_line(task.title, 50)!r}"

    taken = [tasks.known(ctx.tx, part.task) for part in tasks.open_parts(ctx.tx, source.id)]
    to_do = [row(task, f"for {sessions.name_of(ctx.tx, task.delegator)}") for task in taken]
    given = [row(task, f"with {task.address}") for task in tasks.given_open(ctx.tx, source.id, 1000)]
    return joined(
        "\n",
        to_do and f"Its tasks to do: {_fitting(to_do, len(to_do), '; ', room // 2)}",
        given and f"Tasks it gave out: {_fitting(given, len(given), '; ', room // 2)}",
    )


def _snapshot(ctx: Context, source: Session, room: int) -> str:
    team = sessions.on_line(ctx.tx, source.line) if source.line else [source]
    snapshot = documents.latest_snapshot(ctx.tx, [each.id for each in team])
    if not snapshot or not (version := documents.version(ctx.tx, snapshot.id, snapshot.version)):
        return ""
    age = duration(ctx.now - snapshot.at)
    head = f"Its latest snapshot is d{snapshot.id} {one_line(snapshot.title, 50)!r}, {age} old:"
    # More is masked than is shown, so that the cut cannot part a secret from its name.
    return f"{head}\n{_quote_start(mask(version.body.start[: 2 * room]), room - len(head))}"


def _references(source: Session, traces: Traces) -> str:
    if traces.is_readable:
        return f'The rest is in its transcript: read(ref="{source.name}", tools=true).'
    return f'Its transcript could not be read. Its mail is in read(ref="mail:{source.name}").'


def _quote_start(text: str, room: int) -> str:
    quoted = quote(text[:room])
    return quoted if len(quoted) <= room and len(text) <= room else quoted[: room - 8].rstrip("\n>") + " [cut]"


def _fitting(items: list[str], total: int, separator: str, room: int) -> str:
    """Join the items that fit, and count the others."""
    shown: list[str] = []
    for item in items:
        if shown and len(separator.join([*shown, item])) > room - 40:
            break
        shown.append(item)
    return joined(" ", separator.join(shown), total > len(shown) and f"and {total - len(shown)} more")
