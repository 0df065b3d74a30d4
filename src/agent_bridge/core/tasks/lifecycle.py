"""The one module that moves tasks. Every change of status goes through `_set`, which holds it to `MOVES`.

`finish` is the only way to `done`. The delegator hears once when a task ends, and once each time it gets stuck.
"""

from collections import deque

import msgspec

from agent_bridge.core.mail import wake_budget
from agent_bridge.core.mail.addresses import Address
from agent_bridge.core.mail.posting import draft, notify, post, remind
from agent_bridge.core.tasks import check_choice, offers, results, stuck
from agent_bridge.core.tasks.lookup import task_of
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.hints import Wording
from agent_bridge.model.mail import Composed, Message, Quoted
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.tasks import FINAL, HANDED_OFF, MOVES, Assignment, Evidence, Status, Stuck, Task, overall
from agent_bridge.model.text import Kept, joined, one_line, quote
from agent_bridge.store import deliveries, messages, sessions, tasks, texts
from agent_bridge.system import repos

CANCELLED_AT_ONCE = 100


def begin(ctx: Context, task: Task, prompt: str | Kept, assignees: list[Session], priors: list[Task]) -> list[Session]:
    """Store a new task, and offer it unless it must wait for others. Returns who was offered it."""
    tasks.add(ctx.tx, task, prompt, [prior.id for prior in priors])
    for each in assignees:
        tasks.assign(ctx.tx, task.id, each.id)
    if task.deadline:
        ctx.hub.due(task.deadline)
    if task.pool or not _is_ready(ctx, task):
        tasks.add_step(ctx.tx, task.id, ctx.now, task.delegator, "pending", "")
    return start_if_ready(ctx, task)


def _is_ready(ctx: Context, task: Task) -> bool:
    return task.waits_for != "consent" and all(prior.status == "done" for prior in tasks.priors(ctx.tx, task.id))


def start_if_ready(ctx: Context, task: Task) -> list[Session]:
    """Offer a pending task, or put it before its pool, if it waits for nothing else. Returns who was offered it."""
    if task.status != "pending" or not _is_ready(ctx, task):
        return []
    parts = tasks.parts(ctx.tx, task.id)
    if not task.pool:
        return offer(ctx, task, parts)
    tasks.update(ctx.tx, task, waits_for="member")
    unstick(ctx, parts[0])
    return []


def give_to_member(ctx: Context, task: Task, member: Session) -> None:
    """Offer a task that waits in its pool to one member."""
    [part] = tasks.parts(ctx.tx, task.id)
    tasks.update(ctx.tx, task, waits_for="")
    hand_to(ctx, part, member)
    earlier = tasks.last_step(ctx.tx, task.id, "returned")
    note = _take_over_note(ctx, task, sessions.get(ctx.tx, earlier[1])) if earlier else ""
    offer(ctx, task, [part], note=note, by=BRIDGE)


def return_to_pool(ctx: Context, task: Task, part: Assignment, why: str) -> None:
    """Take a pooled task from its member, so that another can have it. Meanwhile the bridge holds the assignment."""
    tasks.add_step(ctx.tx, task.id, ctx.now, part.session, "returned", why)
    _take_back(ctx, task, part, f"t{task.id} has gone back to #{task.pool} for another member. Stop work on it.")
    _set(ctx, part, "pending", session=BRIDGE, offer=None)
    _update_status(ctx, task)
    start_if_ready(ctx, task)


def begin_from_mail(ctx: Context, message: Message, assignee: Session) -> Task:
    """Make a task of mail that the assignee already has, so that its answer comes back as a result."""
    title = one_line(message.text, 80)
    task = Task(0, message.sender, assignee.name, "offered", "", "", None, ctx.now, None, None, title, "")
    tasks.add(ctx.tx, task, messages.kept_text(ctx.tx, message), [])
    tasks.assign(ctx.tx, task.id, assignee.id)
    [part] = tasks.parts(ctx.tx, task.id)
    hand_to(ctx, part, assignee)
    _set(ctx, part, "offered", offer=message.id)
    tasks.add_step(ctx.tx, task.id, ctx.now, message.sender, "offered", f"to {assignee.name}, by m{message.id}")
    return task


def offer(ctx: Context, task: Task, parts: list[Assignment], note: str = "", by: int = 0) -> list[Session]:
    """Send the task to these assignees. `by` is given when someone has chosen one of them anew, by name."""
    text = offers.text_of(ctx, task, note)
    message = draft(ctx, text, "task", sender=task.delegator, task=task.id, topic=task.topic, by_bridge=True)
    assignees = [sessions.get(ctx.tx, part.session) for part in parts]
    readers = post(ctx, message, Address(assignees[0].name if by else task.address, assignees))
    for part, reader in zip(parts, readers, strict=True):
        hand_to(ctx, part, reader)
        _set(ctx, part, "offered", offer=message.id)
        ctx.emit(events.Moved(task, part))
    names = ", ".join(each.name for each in readers)
    tasks.add_step(ctx.tx, task.id, ctx.now, by or task.delegator, "offered", f"to {names}")
    _follow_parts(ctx, task)
    return readers


def hand_to(ctx: Context, part: Assignment, assignee: Session) -> None:
    """Make the assignment that session's, starting from now."""
    base = repos.head(repos.locate(assignee.folder)) if assignee.branch and assignee.kind != "remote" else ""
    folder = assignee.folder or part.folder or ctx.origin.folder or ctx.caller.folder  # the human has none
    _leave_projects_check(ctx, part, folder)
    if assignee.id != part.session:
        tasks.unassign(ctx.tx, part.task, assignee.id)  # it may hold a part of this task already
    tasks.update_part(ctx.tx, part, session=assignee.id, offered_at=ctx.now, base=base, folder=folder)
    unstick(ctx, part)


def _leave_projects_check(ctx: Context, part: Assignment, folder: str) -> None:
    """Anyone may name a project's own check without consent, so that command must not travel to another project."""
    former = ctx.config.project(part.folder or sessions.get(ctx.tx, part.session).folder).check.strip()
    if former and former != ctx.config.project(folder).check.strip():
        task = task_of(ctx, part)
        if task.check_command == former:
            tasks.update(ctx.tx, task, check_command="")


def reassign(ctx: Context, task: Task, part: Assignment, to: Session, note: str = "") -> None:
    """Take an open assignment from its assignee and give it to another, who gets `note` with the offer."""
    former = sessions.get(ctx.tx, part.session)
    note = note or _take_over_note(ctx, task, former)
    _take_back(ctx, task, part, f"t{task.id} has been handed to {to.name}. Stop work on it.")
    hand_to(ctx, part, to)
    if len(tasks.parts(ctx.tx, task.id)) == 1:
        tasks.update(ctx.tx, task, address=to.name, pool="")
    tasks.add_step(ctx.tx, task.id, ctx.now, ctx.caller.id, "reassigned", f"from {former.name} to {to.name}")
    if task.waits_for == "member":
        tasks.update(ctx.tx, task, waits_for="")
        offer(ctx, task, [part], by=ctx.caller.id)
    elif part.status != "pending":
        offer(ctx, task, [part], note=note, by=ctx.caller.id)
    if ctx.caller.id != task.delegator:
        who = "The human" if ctx.caller.id == HUMAN else ctx.caller.name
        notify(ctx, task.delegator, f"{who} has handed t{task.id} from {former.name} to {to.name}.", False, task.id)


def _take_over_note(ctx: Context, task: Task, former: Session) -> str:
    note = joined(", on branch ", f"You take this over from {former.name}", one_line(former.branch)) + "."
    for _, who, status, _, words in reversed(tasks.steps(ctx.tx, task.id, 20)):
        if who == former.name and status in MOVES and status != "offered" and words:
            return f"{note} Its last note:\n{quote(words)}"
    return note


def _take_back(ctx: Context, task: Task, part: Assignment, notice: str) -> None:
    """End the assignee's hold on an assignment that stays open. Nothing of its work passes for its successor's."""
    _recall(ctx, task, part, notice)
    if part.status != "pending":
        ctx.emit(events.Moved(task, msgspec.structs.replace(part, status="cancelled", result="", result_rest="")))
    tasks.update_part(ctx.tx, part, inferable=True, inferred=False, progress=None, result="", evidence="")


def move(
    ctx: Context,
    task: Task,
    part: Assignment,
    status: Status,
    note: str | Kept,
    progress: int | None = None,
    by: int = 0,
) -> bool:
    """Record a step other than `done`, and take it if the table allows. Returns whether it was taken."""
    assert status != "done", "only `finish` leads to done"
    if task.pool and status == "rejected" and part.offer and part.status not in FINAL:
        tasks.add_step(ctx.tx, task.id, ctx.now, part.session, "rejected", note)
        return_to_pool(ctx, task, part, "It rejected the task.")
        return True
    return _step(ctx, task, part, status, note, progress, by)


def finish(
    ctx: Context,
    task: Task,
    part: Assignment,
    result: str | Kept,
    inferred: bool = False,
    evidence: Evidence | None = None,
    checked: bool = False,
) -> None:
    """Take an assignee's word that its work is complete, however that word came.

    If a check applies, the task is `checking` until `core/tasks/checks.py` calls this again with `checked`.
    """
    if part.status in FINAL:
        _step(ctx, task, part, "done", result)  # the table refuses it, and the timeline shows it as late
        return
    tasks.update_part(ctx.tx, part, inferred=inferred)
    results.attach(ctx, part, evidence)
    if not checked and check_choice.choose(ctx, task, part):
        _step(ctx, task, part, "checking", result)
    elif checked or not task.check_command or (evidence and evidence.check and evidence.check.verdict == "passed"):
        _step(ctx, task, part, "done", result, 100)
    else:  # an earlier release on the assignee's machine knows nothing of checks
        why = "The assignee's machine did not run the check. Upgrade agent-bridge there. It reported:\n"
        _step(ctx, task, part, "failed", texts.keep(ctx.tx, why, result), by=BRIDGE)


def keep_result(ctx: Context, task: Task, part: Assignment, result: str) -> None:
    """Keep a job's reported result until its turn ends, when its diff is known and it can `finish`."""
    _step(ctx, task, part, "working", result)
    tasks.update_part(ctx.tx, part, result=result)


def set_inferable(ctx: Context, part: Assignment, inferable: bool) -> None:
    """Say whether the assignee's next final answer may stand in for a report."""
    if bool(part.inferable) != inferable:
        tasks.update_part(ctx.tx, part, inferable=inferable)


def flag(ctx: Context, part: Assignment, reason: Stuck, problem: str, retry_at: float | None = None) -> None:
    """Show that an open task is going nowhere, and tell its delegator unless it knows."""
    task = task_of(ctx, part)
    unwatched = ("blocked", "checking") if reason == "nobody_free" else ("blocked", "checking", "pending")
    if _moves_on(ctx, task, part, reason, problem) or part.stuck or part.status in (*unwatched, *FINAL):
        return
    tasks.add_step(ctx.tx, task.id, ctx.now, BRIDGE, "stalled", problem)
    tasks.update_part(ctx.tx, part, stuck=reason, problem=problem, retry_at=retry_at)
    ctx.emit(events.Moved(task, part))
    notify(ctx, task.delegator, stuck.stalled(task, part), task=task.id)


def block(
    ctx: Context,
    part: Assignment,
    reason: Stuck,
    problem: str,
    retry_at: float | None = None,
    by: int = BRIDGE,
    note: str | Kept = "",
    successor: str = "",
) -> None:
    """Block a task for its assignee, which cannot report that itself.

    `note` says more than `problem` does, and `successor` is suggested to the delegator for a handoff.
    """
    task = task_of(ctx, part)
    if not _moves_on(ctx, task, part, reason, problem):
        why = {"stuck": reason, "problem": problem, "retry_at": retry_at}
        _step(ctx, task, part, "blocked", note or problem, None, by, successor, **why)


def _moves_on(ctx: Context, task: Task, part: Assignment, reason: Stuck, problem: str) -> bool:
    """Return a pooled task to its pool if its member has gone or run out. Work that is handed in stays."""
    if not task.pool or reason not in ("offline", "limited") or part.status in ("pending", "checking", *FINAL):
        return False
    return_to_pool(ctx, task, part, problem)
    return True


def hold_check(ctx: Context, task: Task, part: Assignment, problem: str) -> None:
    """Show that work which has been handed in cannot be checked."""
    tasks.add_step(ctx.tx, task.id, ctx.now, BRIDGE, "stalled", problem)
    tasks.update_part(ctx.tx, part, stuck="check", problem=problem)
    ctx.emit(events.Moved(task, part))


def hand_back(ctx: Context, task: Task, part: Assignment, why: str, text: Wording) -> None:
    """Return work to its assignee to be mended. The delegator is not told."""
    _step(ctx, task, part, "working", why, by=BRIDGE)
    tasks.update_part(ctx.tx, part, inferable=True, inferred=False, evidence="")
    post(ctx, draft(ctx, text, "rework", sender=BRIDGE, task=task.id), sessions.get(ctx.tx, part.session))


def turn_away(ctx: Context, part: Assignment, why: str, by: int = BRIDGE) -> None:
    """Reject the task of a job that may not start. Work that was handed off to it stays open for another."""
    if tasks.last_step(ctx.tx, part.task, HANDED_OFF):
        block(ctx, part, "error", why, by=by)
    else:
        move(ctx, task_of(ctx, part), part, "rejected", why, by=by)


def unstick(ctx: Context, part: Assignment) -> None:
    """Note a sign of life: the assignment is not stuck, and its silence counts from now."""
    tasks.update_part(ctx.tx, part, stuck="", problem="", retry_at=None, heard=ctx.awake)
    ctx.hub.due(ctx.awake + ctx.config.stall_after)


def carry_on(ctx: Context, task: Task, part: Assignment, by: int) -> None:
    """Put an assignee back to work that has been given what it waited for, or more to do."""
    if part.status in ("blocked", "checking"):
        _step(ctx, task, part, "working", "", by=by)
        set_inferable(ctx, part, True)
    unstick(ctx, part)


def call_off(ctx: Context, task: Task, status: Status, reason: str) -> tuple[list[str], list[str]]:
    """End a task from outside. Returns the assignees who never saw it, and those who were told to stop."""
    if ctx.caller.id == task.delegator and task.status not in FINAL:  # it knows, so it needs no mail
        tasks.update(ctx.tx, task, notice=0)
    spared: list[str] = []
    told: list[str] = []
    word = "has passed its deadline" if status == "timeout" else "is cancelled"
    for part in tasks.parts(ctx.tx, task.id):
        if part.status not in FINAL:
            reached = _recall(ctx, task, part, f"t{task.id} {word}. Stop work on it.", reason.strip())
            if part.session != BRIDGE:
                (told if reached else spared).append(sessions.name_of(ctx.tx, part.session))
            move(ctx, task, part, status, reason, by=ctx.caller.id)
    return spared, told


def overrule(ctx: Context, task: Task, status: Status, note: str) -> None:
    """Give our ended copy of another machine's task the ending that its owner gave it.

    This is the one change outside the table: the owner's word is the last, and our report crossed with it.
    """
    tasks.add_step(ctx.tx, task.id, ctx.now, BRIDGE, status, note)
    for part in tasks.parts(ctx.tx, task.id):
        tasks.update_part(ctx.tx, part, status=status)
    tasks.update(ctx.tx, task, status=status)


def _set(ctx: Context, part: Assignment, status: Status, **fields: object) -> None:
    assert status in MOVES.get(part.status, ()), f"t{part.task} cannot go from {part.status} to {status}"
    tasks.update_part(ctx.tx, part, status=status, **fields)


def _step(
    ctx: Context,
    task: Task,
    part: Assignment,
    status: Status,
    note: str | Kept,
    progress: int | None = None,
    by: int = 0,
    successor: str = "",
    **why_stuck: object,
) -> bool:
    by, allowed = by or part.session, status in MOVES.get(part.status, ())
    tasks.add_step(ctx.tx, task.id, ctx.now, by, status if allowed else f"late: {status}", note, progress)
    if not allowed:
        return False
    newly_blocked = status == "blocked" and part.status != "blocked"
    unstick(ctx, part)
    result = note if status in FINAL or status in ("blocked", "checking") else ""
    _set(ctx, part, status, progress=part.progress if progress is None else progress, result=result, **why_stuck)
    ctx.emit(events.Moved(task, part))
    if newly_blocked and task.delegator != part.session:
        delegator = sessions.get(ctx.tx, task.delegator)
        text = stuck.blocked(task, part, delegator, successor)
        blocked = draft(ctx, text, "result", sender=by, task=task.id, for_human=delegator.id == HUMAN, by_bridge=True)
        post(ctx, blocked, delegator)
    if status == "done":
        wake_budget.restart_streak(ctx, sessions.get(ctx.tx, part.session))
    _follow_parts(ctx, task)
    return True


def _recall(ctx: Context, task: Task, part: Assignment, notice: str, reason: str = "") -> bool:
    """Take back the unread offer and amendments. An assignee who has the offer gets the notice instead."""
    reached = False
    for message in messages.instructions(ctx.tx, task.id):
        if deliveries.withdraw(ctx.tx, message.id, part.session) and message.id == part.offer:
            reached = True
    assignee = sessions.get(ctx.tx, part.session)
    if reached and assignee.kind != "remote" and assignee.id != ctx.caller.id:
        text: Composed = [f"{notice} ", Quoted(reason)] if reason else notice
        stop = draft(ctx, text, "notice", task=task.id, by_bridge=True)
        post(ctx, stop, assignee, quiet=bool(assignee.job or assignee.limit_text))
        if assignee.limit_text:  # its client may go on by itself at the reset, and read no mail first
            remind(ctx, assignee.id, f"t{task.id} is no longer yours, so do not carry on with it.")
    return reached or (assignee.kind == "remote" and bool(part.offer))  # its own daemon tells it


def _update_status(ctx: Context, task: Task) -> bool:
    """Give the task the status that follows from its assignments. Returns whether that has just ended it."""
    status = overall({part.status for part in tasks.parts(ctx.tx, task.id)})
    if status == task.status:
        return False
    tasks.update(ctx.tx, task, status=status, ended_at=ctx.now if status in FINAL else None)
    if status in FINAL:
        ctx.hub.nudge(task.delegator)
        ctx.hub.nudge_task(task.id)
    return status in FINAL


def _follow_parts(ctx: Context, task: Task) -> None:
    if not _update_status(ctx, task):
        return
    if task.status == "done":
        for follower in tasks.followers(ctx.tx, task.id):
            start_if_ready(ctx, follower)
    else:
        _cancel_followers(ctx, [task])
    results.conclude(ctx, task)


def cancel_stranded(ctx: Context) -> None:
    """Go on cancelling where an earlier transaction, or an earlier daemon, left off."""
    _cancel_followers(ctx, tasks.failed_priors(ctx.tx))


def _cancel_followers(ctx: Context, heads: list[Task]) -> None:
    """Cancel all that can now never start. Of a long chain, the rest is left to further transactions."""
    ended, cancelled, hub = deque(heads), 0, ctx.hub
    while ended:
        prior = ended.popleft()
        reason = f"It never started, as t{prior.id} ended as {prior.status}."
        for follower in tasks.followers(ctx.tx, prior.id):
            if cancelled == CANCELLED_AT_ONCE:
                ctx.after_commit.append(lambda: hub.spawn(hub.run(cancel_stranded)))
                return
            cancelled += 1
            for part in tasks.parts(ctx.tx, follower.id):
                if part.status not in FINAL:
                    tasks.add_step(ctx.tx, follower.id, ctx.now, BRIDGE, "cancelled", reason)
                    _set(ctx, part, "cancelled", result=reason)
                    ctx.emit(events.Moved(follower, part))
            _update_status(ctx, follower)
            results.conclude(ctx, follower)
            ended.append(follower)
