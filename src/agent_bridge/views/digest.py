"""What has happened in a project, put together from the store and git with no model involved."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Literal

from msgspec import Struct

from agent_bridge.core import exclusion, usage
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result
from agent_bridge.model import refs
from agent_bridge.model.errors import Unavailable
from agent_bridge.model.hints import Blank, commands, hint
from agent_bridge.model.landing import Landing
from agent_bridge.model.text import duration, joined, listing, one_line
from agent_bridge.model.usage import Tally, UsageQuestion
from agent_bridge.store import digest as store
from agent_bridge.store import landings, sessions, tasks
from agent_bridge.system import git
from agent_bridge.views import needs

SCREEN_LINES, SCREEN_COLUMNS = 23, 100
MOST_LINES = 200  # of one section
FAILURES_IN_SHORT = 5
UNLANDED_FOR = 30 * 86_400  # work that has not landed is listed for this long, however lately the human looked
COST_PATIENCE = 2.0
UNLIMITED = 1 << 30

SectionName = Literal["needs", "failed", "unlanded", "landed", "done", "questions", "documents"]
TITLES: dict[SectionName, str] = {
    "needs": "Needs the human",
    "failed": "Failed",
    "unlanded": "Done but not landed",
    "landed": "Landed",
    "done": "Other work done",
    "questions": "Ended its turn with a question",
    "documents": "New documents",
}


class DigestLine(Struct):
    ref: str  # a task, message, approval, document, branch or session
    session: str
    title: str  # in the words of whoever wrote it
    text: str  # what became of it
    at: float
    cure: str = ""  # the command that takes it further

    def render(self, now: float, columns: int) -> str:
        head = f"  {joined(' ', self.ref, self.session != self.ref and self.session)}, {duration(now - self.at)} ago:"
        room = max(40, columns - len(head) - 4)
        title = one_line(self.title, max(room // 2, room - len(self.text)))
        return joined(" ", head, title and repr(title), one_line(self.text, room - len(title)))


class Section(Struct):
    name: SectionName
    title: str
    total: int
    lines: list[DigestLine]


class Digest(Result):
    project: str  # empty for all projects
    since: float
    at: float
    sections: list[Section]  # those that have anything
    cost: Tally | None = None  # None if it was not asked for, or could not be read
    indexed_percent: int | None = None  # while transcripts are still being read for the cost
    in_full: bool = False
    for_model: bool = False

    def render(self) -> str:
        began = f"{datetime.fromtimestamp(self.since):%a %d %b %H:%M} ({duration(self.at - self.since)} ago)"
        lines = [f"{self.project or 'All projects'} since {began}"]
        shares = self._shares()
        for section, share in zip(self.sections, shares, strict=True):
            number = section.total if share == section.total else f"{share} of {section.total}"
            lines.append(f"{section.title} ({number}):")
            columns = 3 * SCREEN_COLUMNS if self.in_full and not self.for_model else SCREEN_COLUMNS
            lines += [line.render(self.at, columns) for line in section.lines[:share]]
        if not self.sections:
            lines.append("Nothing has happened, and nothing needs the human.")
        if self.cost:
            so_far = "" if self.indexed_percent is None else f" so far, with {self.indexed_percent}% of history read"
            lines.append(f"Cost: {self.cost.cost_text()}{so_far}.")
        return joined("\n", *lines, self._more(shares != [each.total for each in self.sections]))

    def _shares(self) -> list[int]:
        room = _room_on_screen(len(self.sections))
        if self.in_full:
            room = MOST_LINES if self.for_model else UNLIMITED
        return _share_out(room, [len(section.lines) for section in self.sections])

    def _more(self, is_cut: bool) -> str:
        if self.for_model:
            more = f"More: {hint('tasks', scope='project')}, or {hint('read', ref=Blank('REF'))} for any line."
            return more if is_cut else ""
        if not self.sections:
            return f"For earlier work: {hint('digest', since='7d').bare}"
        since = f"{datetime.fromtimestamp(self.since):%Y-%m-%dT%H:%M}"
        if self.in_full:
            rest = hint("tasks", since=since, scope="project" if self.project else "all")
            return f"For the rest: {commands(rest)}" if is_cut else ""
        if self.project:
            return f"More: {hint('digest', since=since, all=True).bare}"
        return f"More: {hint('digest', since=since, scope='all', all=True).bare}"


def _room_on_screen(sections: int) -> int:
    return SCREEN_LINES - 3 - sections


def _share_out(room: int, lengths: list[int]) -> list[int]:
    """Return how many lines each section shows. They take turns until the room is full."""
    shares = [0] * len(lengths)
    for turn in range(min(room, max(lengths, default=0))):
        for place, length in enumerate(lengths):
            if turn < length and room:
                shares[place] += 1
                room -= 1
    return shares


class _Source(Struct):
    """A section that has been counted. Its lines cost more, so they are looked up once it is known how many fit."""

    total: int
    first: Callable[[int], list[DigestLine]]
    most: int = MOST_LINES


async def build(ctx: Context, project: str, since: float, is_short: bool = False, in_full: bool = False) -> Digest:
    """Return the digest without its cost. An empty path means all projects.

    Unless it is in full, it has only the lines that fit one screen. A short one leaves out the work that is simply
    done, and has only the latest few failures.
    """
    sources = {name: each for name, each in (await _sources(ctx, project, since, is_short)).items() if each.total}
    lengths = [min(each.total, each.most) for each in sources.values()]
    # Hidden lines are dropped afterwards, and must not crowd out the others.
    if not in_full and not exclusion.may_hide(ctx):
        lengths = _share_out(_room_on_screen(len(sources)), lengths)
    sections = []
    for (name, source), length in zip(sources.items(), lengths, strict=True):
        lines = source.first(length)
        shown = [line for line in lines if not exclusion.hides(ctx, line.ref, line.session)]
        sections.append(Section(name, TITLES[name], source.total - len(lines) + len(shown), shown))
    return Digest(project, since, ctx.now, [each for each in sections if each.total], in_full=in_full)


async def _sources(ctx: Context, project: str, since: float, is_short: bool) -> dict[SectionName, _Source]:
    branches = store.finished_branches(ctx.tx, project, min(since, ctx.now - UNLANDED_FOR))
    unlanded = _unlanded(ctx, project, await asyncio.to_thread(_unmerged, branches) if branches else [])
    landed = store.landed_tasks(ctx.tx, project, since)
    listed = [ref.number for each in unlanded if (ref := refs.local(each.ref)) and ref.kind == "t"] + landed
    done = store.Endings(project, since, ["done"], listed)
    waiting = [each for each in needs.gather(ctx) if not project or each.project in ("", project)]
    questions = _questions(ctx, project, since)
    return {
        "needs": _Source(len(waiting), lambda most: [_need_line(each) for each in waiting[:most]]),
        "failed": _failures(ctx, project, since, FAILURES_IN_SHORT if is_short else MOST_LINES),
        "unlanded": _Source(len(unlanded), lambda most: unlanded[:most]),
        "landed": _Source(len(landed), partial(_landed, ctx, project, since)),
        "done": _Source(0 if is_short else done.count(ctx.tx), partial(_ended_tasks, ctx, done)),
        "questions": _Source(len(questions), lambda most: questions[:most]),
        "documents": _Source(store.count_saved(ctx.tx, project, since), partial(_documents, ctx, project, since)),
    }


async def add_cost(ctx: Context, digest: Digest) -> None:
    with suppress(Unavailable):
        question = UsageQuestion("client", digest.since, project=digest.project)
        answer, digest.indexed_percent = await usage.measure(ctx, question, COST_PATIENCE)
        digest.cost = answer.totals


def _need_line(need: needs.Need) -> DigestLine:
    return DigestLine(need.ref, need.session, one_line(need.text, 300), f"({need.kind})", need.since, need.cure)


def _failures(ctx: Context, project: str, since: float, most_tasks: int) -> _Source:
    """Count the landings that failed, and then the tasks."""
    # One that nobody was told of has ended with its task, or was withdrawn by its asker.
    lost = [each for each in landings.ended(ctx.tx, project, since, -1, "failed") if each.fault or each.notice != 0]
    failed = store.Endings(project, since, ["failed", "timeout", "rejected"], [])

    def first(most: int) -> list[DigestLine]:
        lines = [_landing_line(ctx, each) for each in lost[:most]]
        return lines + _ended_tasks(ctx, failed, most - len(lines))

    return _Source(len(lost) + failed.count(ctx.tx), first, min(len(lost) + most_tasks, MOST_LINES))


def _landed(ctx: Context, project: str, since: float, most: int) -> list[DigestLine]:
    return [_landing_line(ctx, each) for each in landings.ended(ctx.tx, project, since, most, "landed")]


def _ended_tasks(ctx: Context, endings: store.Endings, most: int) -> list[DigestLine]:
    lines = []
    for task in endings.newest(ctx.tx, most):
        result = next((part.result for part in tasks.parts(ctx.tx, task.id) if part.status == task.status), "")
        outcome = joined(": ", task.status, result and repr(one_line(result, 200)))
        lines.append(DigestLine(f"t{task.id}", task.address, task.title, outcome, task.ended_at or 0))
    return lines


def _unmerged(branches: list[store.FinishedBranch]) -> list[store.FinishedBranch]:
    """Keep the branches that still exist and have commits that their project's main checkout lacks."""
    by_project = defaultdict(list)
    for each in branches:
        by_project[each.project].append(each)
    kept = []
    for project, theirs in by_project.items():
        with suppress(git.GitFailed):
            arguments = ("for-each-ref", "--no-merged=HEAD", "--format=%(refname:lstrip=2)", "refs/heads")
            names = git.run(project, *arguments, timeout=10).split() if os.path.isdir(project) else []
            kept += [each for each in theirs if each.branch in names]
    return sorted(kept, key=lambda each: -each.at)


def _unlanded(ctx: Context, project: str, unmerged: list[store.FinishedBranch]) -> list[DigestLine]:
    under_way = [each for each in landings.under_way(ctx.tx, project) if each.state != "expected"]
    lines = [_landing_line(ctx, each) for each in under_way]
    for each in unmerged:
        landing = landings.of_branch(ctx.tx, each.project, each.branch)
        if landing and (landing in under_way or (landing.state == "landed" and (landing.ended_at or 0) >= each.at)):
            continue
        task = tasks.known(ctx.tx, each.task)
        ref = f"t{task.id}"
        lines.append(
            DigestLine(ref, task.address, task.title, f"on {each.branch}", each.at, commands(hint("land", refs=ref)))
        )
    return lines


def _landing_line(ctx: Context, landing: Landing) -> DigestLine:
    title = tasks.known(ctx.tx, landing.task).title if landing.task else ""
    author = sessions.name_of(ctx.tx, landing.author or landing.asker)
    return DigestLine(landing.ref, author, title, _how_it_stands(landing), landing.ended_at or landing.at)


def _how_it_stands(landing: Landing) -> str:
    if landing.state == "landed":
        return joined(" as ", f"is in {landing.target}", landing.merged[:7])
    fault = (
        f"conflicts in {listing(landing.files.splitlines(), 3)}" if landing.fault == "conflict" else "fails its check"
    )
    texts = {
        "held": f"waits for the human to allow it into {landing.target}",
        "queued": f"waits for the checkout of {landing.target}" if landing.note else f"is queued for {landing.target}",
        "mending": f"{fault}, and is being mended",
        "failed": f"did not land: it {fault}" if landing.fault else f"did not land: {one_line(landing.note, 120)}",
    }
    return texts[landing.state]


def _questions(ctx: Context, project: str, since: float) -> list[DigestLine]:
    return [
        DigestLine(
            each.name,
            each.name,
            each.question,
            "",
            each.asked_at,
            commands(hint("send", to=each.name, text=Blank("ANSWER"))),
        )
        for each in store.asking(ctx.tx, project, since)
    ]


def _documents(ctx: Context, project: str, since: float, most: int) -> list[DigestLine]:
    lines = []
    for each in store.saved(ctx.tx, project, since, most):
        what = joined(", ", each.kind == "snapshot" and "a snapshot", each.version > 1 and f"version {each.version}")
        lines.append(DigestLine(f"d{each.id}", sessions.name_of(ctx.tx, each.author), each.title, what, each.at))
    return lines
