"""Giving a session's work, or some of its tasks, to a successor: another session, or a new job in the same folder.

Tasks keep their ids, so their results still reach those who gave them. The source is told before it acts again.
"""

from msgspec import Struct

from agent_bridge.core.handoff import note, successors
from agent_bridge.core.mail import forecast
from agent_bridge.core.mail.posting import remind
from agent_bridge.core.sessions import lines, work
from agent_bridge.core.tasks import lifecycle
from agent_bridge.core.tasks.lookup import check_access, in_hand, task_of
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import Refused
from agent_bridge.model.hints import hint
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.tasks import FINAL, HANDED_OFF, Assignment, Task
from agent_bridge.model.text import joined, listing, one_line
from agent_bridge.store import sessions, tasks

MOST_HANDOFFS = 5  # of one task, unless the human asks
LEAST_NOTE = 2_500


class Handed(Struct):
    successor: Session
    tasks: list[int]  # that it has to do; the first holds the note on the source's present work
    inherited: list[int]  # that the source had given out
    note: str
    outlook: str = ""  # when the successor starts on it


def hand_off(
    ctx: Context,
    source: Session,
    parts: list[Assignment],
    whole: bool,
    to: Session | successors.NewJob,
    traces: note.Traces,
) -> Handed:
    """Move these assignments of the source's. With `whole`, its typed work and the tasks that it gave go too."""
    is_new_task = whole and _has_typed_work(ctx, source, parts)
    if not (parts or is_new_task):
        raise Refused(f"{source.name} has no work to hand off.", f"{hint('brief')} shows a session's open work.")
    for part in parts:
        if ctx.caller.id != HUMAN and tasks.count_steps(ctx.tx, part.task, HANDED_OFF) >= MOST_HANDOFFS:
            raise Refused(f"t{part.task} has been handed off {MOST_HANDOFFS} times.", "The human can move it again.")
    if isinstance(to, Session):
        _check_successor(ctx, source, parts, to)
    successor = to if isinstance(to, Session) else successors.add_session(ctx, source, to)
    # The notes list the source's tasks, so they are written before any task moves.
    notes = [_note_for(ctx, source, part, traces, whole and not is_new_task and part is parts[0]) for part in parts]
    new_note = note.write(ctx, source, traces, note.MOST_CHARACTERS - 200) if is_new_task else ""
    inherited = lines.inherit_given(ctx, source, successor) if whole else []
    moved = [_begin_task(ctx, source, successor, new_note)] if is_new_task else []
    for part, text in zip(parts, notes, strict=True):
        lifecycle.reassign(ctx, task := task_of(ctx, part), part, successor, text)
        moved.append(task)
    for task in moved:
        tasks.add_step(ctx.tx, task.id, ctx.now, source.id, HANDED_OFF, f"to {successor.name}")
    handed = Handed(successor, [task.id for task in moved], inherited, new_note or notes[0])
    if isinstance(to, Session):
        handed.outlook = forecast.outlook(ctx, successor)
    else:
        handed.outlook = successors.start_job(ctx, source, successor, moved[0], to)
    ctx.emit(events.TakenOver(successor, [source], inherited))
    if whole or (source.job and not tasks.open_parts(ctx.tx, source.id)):
        sessions.update(ctx.tx, source, handoff=moved[0].id, question="")
    _tell_source(ctx, source, handed, whole)
    return handed


def work_is_handed_off(ctx: Context, source: Session) -> bool:
    """Return whether another has, or has finished, what the source was last asked to do."""
    return bool(source.handoff) and tasks.known(ctx.tx, source.handoff or 0).status not in FINAL - {"done"}


def _has_typed_work(ctx: Context, source: Session, parts: list[Assignment]) -> bool:
    """Return whether the source has work that no task stands for."""
    if source.job or work_is_handed_off(ctx, source):
        return False
    if not parts:
        return bool(source.prompted_at or source.doing or source.status or source.transcript)
    return bool(source.prompted_at) and not work.present_task(ctx, source)


def _check_successor(ctx: Context, source: Session, parts: list[Assignment], to: Session) -> None:
    other = "Name another session, or a client to start."
    if to.id == source.id:
        raise Refused(f"{to.name} cannot take over from itself.", other)
    if to.limit_text:
        raise Refused(f"{to.name} is at its usage limit too.", other)
    if to.kind in ("agent", "remote") and not (to.live or to.job):
        raise Refused(f"{to.name} is offline.", other)
    check_access(ctx, [to])
    for task in (task_of(ctx, part) for part in parts):
        if task.delegator == to.id:
            raise Refused(f"{to.name} gave t{task.id}, and cannot be given it back.", f"Cancel t{task.id} first.")
        if tasks.part_of(ctx.tx, task.id, to.id):
            raise Refused(f"{to.name} has its own part of t{task.id}.", other)
        if to.kind == "remote" and sessions.get(ctx.tx, task.delegator).kind == "remote":
            raise Refused(f"t{task.id} came from another machine.", "Choose a session here.")


def _note_for(ctx: Context, source: Session, part: Assignment, traces: note.Traces, tells_all: bool) -> str:
    """Return what goes with the task's new offer. An empty note leaves `reassign` to write its short one."""
    if not (tells_all or source.job or part in in_hand(ctx, source)):
        return ""
    # A reader is shown the first 4,000 characters of a message at once, so the note leaves room for the prompt.
    room = max(LEAST_NOTE, note.MOST_CHARACTERS - len(tasks.kept_prompt(ctx.tx, part.task)) - 200)
    return note.write(ctx, source, traces, room, None if tells_all else part.offered_at)


def _begin_task(ctx: Context, source: Session, successor: Session, text: str) -> Task:
    title = one_line(joined(": ", f"Carry on from {source.name}", source.doing), 80)
    task = Task(0, ctx.caller.id, successor.name, "pending", "", "", None, ctx.now, None, None, title, "")
    lifecycle.begin(ctx, task, f"Carry on with the work of {source.name}, and finish it.\n\n{text}", [successor], [])
    return task


def _tell_source(ctx: Context, source: Session, handed: Handed, whole: bool) -> None:
    if source.id == ctx.caller.id and not source.limit_text:  # the answer to its call tells it
        return
    if source.kind not in ("agent", "script"):  # such as the line or the pool that a task was waiting in
        return
    refs = listing([f"t{task}" for task in handed.tasks])
    name = handed.successor.name
    what = f"Your work was handed to {name} ({refs})" if whole else f"{refs} went to {name}"
    remind(
        ctx,
        source.id,
        [
            f"{what}. Do not carry on with it unless the human asks again: your files may have changed. ",
            hint("read", ref=f"t{handed.tasks[0]}"),
            " shows how it stands.",
        ],
    )
