"""What a successor needs, built from the store with no help from a model."""

from collections.abc import Callable, Iterator
from itertools import chain, product
from typing import NamedTuple

from agent_bridge.core import exclusion
from agent_bridge.core.sessions import limits
from agent_bridge.kernel.context import Context
from agent_bridge.model.hints import hint, reader
from agent_bridge.model.mail import Message
from agent_bridge.model.sessions import Session
from agent_bridge.model.tasks import Task
from agent_bridge.model.text import MARK, duration, joined, one_line
from agent_bridge.store import deliveries, documents, sessions, tasks

MOST_CHARACTERS = 2_000
MOST_ROWS = 25  # of one section; more could never fit
MORE = "- and more"


class Rows(NamedTuple):
    number: int
    texts: Iterator[str]  # each is looked up only if there may be room for it


def injected(ctx: Context, me: Session) -> str:
    """For a hook, which speaks with the system's voice: other sessions' words appear by reference only."""
    rest = " and ".join(dict.fromkeys([reader().tool("tasks"), reader().tool("inbox")]))
    head = f"{MARK} You are {me.name}. Your open work follows. For the rest, use {rest}."
    return build(ctx, me, head, quotes=False)


def place_on_line(ctx: Context, member: Session) -> str:
    """Tell a line's member which window it is and which line it is on, as it starts."""
    line = sessions.name_of(ctx.tx, member.line or 0)
    window = f", in the window {one_line(member.native_id)}" if member.native_id else ""
    work = hint("brief", of=line)
    return f"{MARK} You are {member.name}{window}, on the line {line}. {work} shows where the line's work stands."


def for_newcomer(ctx: Context, member: Session) -> str:
    line = sessions.get(ctx.tx, member.line or 0)
    return build(
        ctx, line, f"Open work of the line {line.name}. {hint('me', take_over=True)} makes its tasks yours.", True
    )


def build(ctx: Context, subject: Session, head: str, quotes: bool) -> str:
    if exclusion.hides_session(ctx, subject):
        return f"{subject.name} works in a project that is excluded from history."
    tx = ctx.tx
    line = subject.id if subject.kind == "line" else subject.line
    team = sessions.on_line(tx, line) if line else [subject]
    people = [subject, *team] if subject.kind == "line" else [subject]

    def words(ref: str, text: str, author: int) -> str:
        if exclusion.hides(ctx, ref):
            return ""
        return f" {one_line(text, 70)!r}" if quotes or author == subject.id else ""

    def owners(task: Task) -> str:
        names = []
        for name, branch, problem in tasks.holders(tx, task.id, 4):
            where = joined(" on ", name, one_line(branch, 40))
            names.append(f"{where}, stalled" if problem else where)
        return "; ".join(names)

    def delegator(task: Task) -> str:
        return sessions.name_of(tx, task.delegator)

    def task_rows(found: list[Task], relation: str, whom: Callable[[Task], str]) -> Rows:
        def row(task: Task) -> str:
            ref, author = f"t{task.id}", 0 if quotes else tasks.author(tx, task.id)
            return f"{ref} {task.status}, {relation} {whom(task)}{words(ref, task.title, author)}"

        return Rows(len(found), map(row, found))

    def question_rows(found: list[Message], relation: str, whom: Callable[[Message], str]) -> Rows:
        def row(question: Message) -> str:
            ref = f"m{question.id}"
            return f"{ref} {relation} {whom(question)}{words(ref, question.text, question.sender)}"

        return Rows(len(found), map(row, found))

    ids = [each.id for each in people]
    given = [task for id in ids for task in tasks.given_open(tx, id, MOST_ROWS)]
    taken = [task for id in ids for task in tasks.open_taken(tx, id, MOST_ROWS)]
    results = [each.message for id in ids for each in deliveries.waiting(tx, id, MOST_ROWS, True, kind="result")]
    ended = [task for each in results if (task := tasks.known(ctx.tx, each.task or 0)).ended_at]
    # A result that was read before a compaction is gone too, so the open tasks' batches are listed whole.
    fellows = [
        task for task in tasks.ended_in_batches(tx, [each.batch for each in given], MOST_ROWS) if task not in ended
    ]
    asked = [each for id in ids for each in deliveries.questions_from(tx, id, MOST_ROWS)]
    owed = [each for id in ids for each in deliveries.questions_to(tx, id, MOST_ROWS)]
    sections = {
        "Tasks given out": task_rows(given, "with", owners),
        "Tasks to do": task_rows(taken, "for", delegator),
        "Results not yet collected": task_rows(ended, "by", owners),
        "Results already read": task_rows(fellows, "by", owners),
        "Questions asked": question_rows(asked, "to", lambda question: question.address),
        "Questions to answer": question_rows(owed, "from", lambda question: sessions.name_of(tx, question.sender)),
    }
    sections = {title: rows for title, rows in sections.items() if rows.number}
    snapshot = documents.latest_snapshot(tx, [each.id for each in team])
    tail = []
    if subject.limit_text and quotes:
        tail.append(f"{limits.describe(ctx, subject)}.")
    if subject.handoff:
        tail.append(f"Its work was handed off, as t{subject.handoff}.")
    if not (snapshot or tail or sections):
        return ""
    if said := next(filter(None, (sessions.instruction(tx, id) for id in ids)), ""):
        tail.append(f"The human last said: {one_line(said, 300)!r}")
    if snapshot:
        age = duration(ctx.now - snapshot.at)
        tail.append(
            f"Latest snapshot: d{snapshot.id}{words(f'd{snapshot.id}', snapshot.title, snapshot.author)}, {age} old."
        )
    return _fit(head, sections, tail)


def _fit(head: str, sections: dict[str, Rows], tail: list[str]) -> str:
    """Let the sections take turns to add a row, until the next would not fit."""
    blocks = {title: [f"{title}:", MORE] for title in sections}

    def whole() -> str:
        return "\n".join([head, *chain.from_iterable(blocks.values()), *tail])

    room = MOST_CHARACTERS - len(whole())
    turns = range(1, max((rows.number for rows in sections.values()), default=0) + 1)
    for turn, (title, rows) in product(turns, sections.items()):
        if turn > rows.number:
            continue
        row = f"- {next(rows.texts)}"
        is_last = turn == rows.number < MOST_ROWS
        room -= len(row) - len(MORE) if is_last else len(row) + 1
        if room < 0:
            break
        blocks[title][-1:] = [row] if is_last else [row, MORE]
    return whole()[:MOST_CHARACTERS]
