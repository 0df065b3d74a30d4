"""How results look in a terminal: lists as tables that fit its width, and diffs in colour.

Piped output never comes here. Every cell is plain text, so nothing that an agent wrote can act as markup.
"""

import io
import os
import time
from collections.abc import Iterable
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Column, Table
from rich.text import Text

from agent_bridge.cli.derived import COLOURS
from agent_bridge.model.tasks import FINAL
from agent_bridge.model.text import duration, joined, one_line, printable
from agent_bridge.model.usage import dollars
from agent_bridge.ops.jobs import Jobs
from agent_bridge.ops.surveys import Transcripts
from agent_bridge.ops.tasks import Tasks
from agent_bridge.ops.team import Who
from agent_bridge.views.changes import Diff
from agent_bridge.views.documents import Documents
from agent_bridge.views.sessions import SessionView
from agent_bridge.views.tasks import TaskView

_PATCH_STYLES = {"diff ": "bold", "+++": "bold", "---": "bold", "@@": "cyan", "+": "green", "-": "red"}


def draw(result: object, arguments: dict[str, Any], width: int, colour: bool) -> str | None:
    """Return the result as a terminal shows it, or None if its usual text is as good."""
    parts = _parts(result, arguments)
    if parts is None:
        return None
    drawn = io.StringIO()
    console = Console(file=drawn, width=width, force_terminal=colour, color_system="standard" if colour else None)
    for part in filter(None, parts):
        console.print(_text(part) if isinstance(part, str) else part, soft_wrap=isinstance(result, Diff))
    return "\n".join(line.rstrip(" ") for line in drawn.getvalue().splitlines())


def _parts(result: object, arguments: dict[str, Any]) -> list[RenderableType] | None:
    match result:
        case Who(sessions=[_, *_]):
            return _who(result)
        case Tasks(tasks=[_, *_]) if not (arguments.get("ids") or arguments.get("wait")):
            return _tasks(result)
        case Jobs(jobs=[_, *_]) if not arguments.get("ref"):
            return _jobs(result)
        case Documents(documents=[_, *_]):
            return _documents(result)
        case Transcripts(sessions=[_, *_], indexed_percent=None):
            return _transcripts(result)
        case Diff(patch=patch) if patch:
            return _diff(result)
    return None


def _text(words: str) -> Text:
    return Text(printable(words))


def _table(headings: str, rows: Iterable[tuple[str, ...]], coloured: int = 1) -> Table:
    """The last column holds free text and takes the room that is left. The first is never cut, since it is typed."""
    # A style for the whole row of headings would also cover the spaces at its end, which then could not be stripped.
    first, *middle, last = (Text.assemble((heading, "bold")) for heading in headings.split("|"))
    cells = [[_text(one_line(cell, 300)) for cell in row] for row in rows]
    columns = [Column(first, no_wrap=True, min_width=max(len(row[0]) for row in cells), style="cyan")]
    columns += [Column(heading, no_wrap=True, max_width=24) for heading in middle]
    columns.append(Column(last, no_wrap=True, ratio=1, min_width=12))
    table = Table(*columns, box=None, pad_edge=False, expand=True, header_style=None)
    for row in cells:
        for pattern, style in COLOURS.items():
            row[coloured].highlight_regex(pattern, style)
        table.add_row(*row)
    return table


def _age(at: float) -> str:
    return duration(time.time() - at)


def _who(result: Who) -> list[RenderableType]:
    def row(each: SessionView) -> tuple[str, ...]:
        state, why = each.state_text(), ""
        if each.state in ("limited", "waiting"):  # their whole text would be cut in this column
            state, why = each.state, state.removeprefix(f"{each.state} ")
        notes = joined(", ", why, *each.remarks())
        doing = joined(" ", notes and f"[{notes}]", each.status or each.doing or each.title)
        branch = each.branch.removeprefix("agent-bridge/")  # a job's branch differs only after that
        return each.name, state, joined(" on ", os.path.basename(each.project), branch), doing

    return [
        _table("Session|State|Where|Doing", map(row, result.sessions)),
        f"And {result.more} more. Narrow the list with --query." if result.more else "",
        result.note,
        f"Groups: {' '.join(result.groups)}" if result.groups else "",
    ]


def _tasks(result: Tasks) -> list[RenderableType]:
    def row(each: TaskView) -> tuple[str, ...]:
        is_stalled = each.problem and each.status != "blocked"
        progress = each.progress and each.status not in FINAL and f"{each.progress}%"
        holder = each.assignees[0].name if len(each.assignees) == 1 else each.to
        landing = each.landing.removeprefix(f"{each.id} ").removesuffix(".")
        why = each.problem or (each.waits_for and f"waits for {each.waits_for}") or landing
        status = joined(" ", "stalled" if is_stalled else each.status, progress)
        return (
            each.id,
            status,
            holder,
            _age(each.ended_at or each.created_at),
            joined(" ", each.title, why and f"[{why}]"),
        )

    older = f" For older ones, add --cursor {result.cursor}." if result.cursor else ""
    hint = f"`agent-bridge tasks {result.tasks[0].id}` shows one in full.{older}"
    return [_table("Task|Status|Assignee|Age|Title", map(row, result.tasks)), hint]


def _jobs(result: Jobs) -> list[RenderableType]:
    rows = []
    for each in result.jobs:
        state = "waiting" if each.approvals else each.status if each.state == "ended" else each.state
        asked = joined(", ", *(approval.id for approval in each.approvals))
        title = joined(" ", asked and f"[asks {asked}]", each.title)
        rows.append((each.task, state, each.name, each.access, dollars(each.cost) if each.cost else "", title))
    return [_table("Task|State|Job|Access|Cost|Title", rows), f"`agent-bridge jobs {rows[0][0]}` shows one's output."]


def _documents(result: Documents) -> list[RenderableType]:
    rows = [
        (each.id, each.kind, str(each.version), each.author, duration(each.age), each.title)
        for each in result.documents
    ]
    older = f"For older ones, add --cursor {result.cursor}." if result.cursor else ""
    return [_table("Id|Kind|Version|Author|Age|Title", rows), older]


def _transcripts(result: Transcripts) -> list[RenderableType]:
    rows = [
        (each.name, each.client, "live" if each.live else _age(each.active), each.problem or each.title)
        for each in result.sessions
    ]
    older = f"{result.cursor} of {result.total}. For more, add --cursor {result.cursor}." if result.cursor else ""
    return [_table("Session|Client|Age|Title", rows), older]


def _diff(result: Diff) -> list[RenderableType]:
    patch = Text()
    for line in printable(result.patch).removesuffix("\n").split("\n"):
        style = next((style for start, style in _PATCH_STYLES.items() if line.startswith(start)), None)
        patch.append(f"{line}\n", style)
    patch.rstrip()
    rest = f"The patch goes on. For more, add --offset {result.next}." if result.next else ""
    return ["" if result.offset else result.listing(), patch, rest]
