"""What a successor needs, built from the store with no help from a model."""

from agent_bridge.core import exclusion
from agent_bridge.core.sessions import limits
from agent_bridge.core.tasks.lookup import task_of
from agent_bridge.kernel.context import Context
from agent_bridge.model.hints import hint, reader
from agent_bridge.model.sessions import Session
from agent_bridge.model.tasks import Task
from agent_bridge.model.text import MARK, duration, joined, one_line
from agent_bridge.store import deliveries, documents, sessions, tasks

MOST_CHARACTERS = 2_000
MOST_ROWS = 25  # of one section; more could never fit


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
        for part in tasks.parts(tx, task.id)[:4]:
            owner = sessions.get(tx, part.session)
            where = joined(" on ", owner.name, one_line(owner.branch, 40))
            names.append(f"{where}, stalled" if part.problem else where)
        return "; ".join(names)

    def row(task: Task, whose: str) -> str:
        ref, author = f"t{task.id}", 0 if quotes else tasks.author(tx, task.id)
        return f"{ref} {task.status}, {whose}{words(ref, task.title, author)}"

    ids = [each.id for each in people]
    given = [task for id in ids for task in tasks.given_open(tx, id, MOST_ROWS)]
    taken = [task_of(ctx, part) for id in ids for part in tasks.open_parts(tx, id, MOST_ROWS)]
    results = [each.message for id in ids for each in deliveries.waiting(tx, id, MOST_ROWS, True, kind="result")]
    ended = [task for each in results if (task := tasks.known(ctx.tx, each.task or 0)).ended_at]
    # A result that was read before a compaction is gone too, so the open tasks' batches are listed whole.
    fellows = [
        task for task in tasks.ended_in_batches(tx, [each.batch for each in given], MOST_ROWS) if task not in ended
    ]
    asked = [each for id in ids for each in deliveries.questions_from(tx, id, MOST_ROWS)]
    owed = [each for id in ids for each in deliveries.questions_to(tx, id, MOST_ROWS)]
    sections = {
        "Tasks given out": [row(task, f"with {owners(task)}") for task in given],
        "Tasks to do": [row(task, f"for {sessions.name_of(tx, task.delegator)}") for task in taken],
        "Results not yet collected": [row(task, f"by {owners(task)}") for task in ended],
        "Results already read": [row(task, f"by {owners(task)}") for task in fellows],
        "Questions asked": [
            f"m{each.id} to {each.address}{words(f'm{each.id}', each.text, each.sender)}" for each in asked
        ],
        "Questions to answer": [
            f"m{each.id} from {sessions.name_of(tx, each.sender)}{words(f'm{each.id}', each.text, each.sender)}"
            for each in owed
        ],
    }
    snapshot = documents.latest_snapshot(tx, [each.id for each in team])
    tail = []
    if subject.limit_text and quotes:
        tail.append(f"{limits.describe(ctx, subject)}.")
    if subject.handoff:
        tail.append(f"Its work was handed off, as t{subject.handoff}.")
    if not (snapshot or tail or any(sections.values())):
        return ""
    if said := next(filter(None, (sessions.instruction(tx, id) for id in ids)), ""):
        tail.append(f"The human last said: {one_line(said, 300)!r}")
    if snapshot:
        age = duration(ctx.now - snapshot.at)
        tail.append(
            f"Latest snapshot: d{snapshot.id}{words(f'd{snapshot.id}', snapshot.title, snapshot.author)}, {age} old."
        )
    return _fit(head, sections, tail)


def _fit(head: str, sections: dict[str, list[str]], tail: list[str]) -> str:
    """Drop rows from the longest section until the whole fits."""
    kept = {title: len(rows) for title, rows in sections.items() if rows}
    while True:
        lines = [head]
        for title, number in kept.items():
            lines += [f"{title}:", *(f"- {row}" for row in sections[title][:number])]
            if number < len(sections[title]) or number >= MOST_ROWS:
                lines.append("- and more")
        text = "\n".join(lines + tail)
        if len(text) <= MOST_CHARACTERS or not any(kept.values()):
            return text[:MOST_CHARACTERS]
        kept[max(kept, key=lambda title: kept[title])] -= 1
