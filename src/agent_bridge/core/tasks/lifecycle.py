"""How tasks move, and who is told.

The delegator hears once when a task ends, and once each time it gets stuck. Of a batch, only the last to end wakes it.
"""

import asyncio

import msgspec

from agent_bridge.core.mail import wake_budget
from agent_bridge.core.mail.addresses import Address
from agent_bridge.core.mail.posting import draft, notify, post
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.model.errors import Forbidden, NotFound
from agent_bridge.model.mail import Message, ref_number
from agent_bridge.model.sessions import ACCESS_RANK, BRIDGE, HUMAN, Session
from agent_bridge.model.tasks import FINAL, MOVES, Assignment, Evidence, Status, Task, overall
from agent_bridge.model.text import MAX_TEXT, PREVIEW, duration, quote
from agent_bridge.store import deliveries, messages, sessions, tasks
from agent_bridge.system import repos

MOST_OFFERED = MAX_TEXT + (1 << 20)  # the longest prompt, and room for what goes with it


def find_task(ctx: Context, ref: str) -> Task:
    if task := tasks.get(ctx.tx, ref_number(ref, "t")):
        return task
    raise NotFound(f"There is no task {ref}.", "`tasks` lists yours.")


def task_of(ctx: Context, part: Assignment) -> Task:
    return find_task(ctx, f"t{part.task}")


def check_access(ctx: Context, assignees: list[Session]) -> None:
    """A restricted job must not get its writing done by a freer session."""
    mine = ACCESS_RANK.get(ctx.caller.access, 0)
    if ctx.caller.job and ctx.caller.access != "edit":
        for each in assignees:
            if each.id != HUMAN and not (each.job and ACCESS_RANK.get(each.access, 0) <= mine):
                raise Forbidden(f"{each.name} has more access than this job.", "Report what you found instead.")


def begin(ctx: Context, task: Task, prompt: str, assignees: list[Session], priors: list[Task]) -> list[Session]:
    """Store a new task, and offer it unless it must wait for others. Returns who was offered it."""
    tasks.add(ctx.tx, task, prompt, [prior.id for prior in priors])
    for each in assignees:
        tasks.assign(ctx.tx, task.id, each.id)
    if task.deadline:
        ctx.hub.due(task.deadline)
    if all(prior.status == "done" for prior in priors):
        return offer(ctx, task, tasks.parts(ctx.tx, task.id), prompt)
    tasks.add_step(ctx.tx, task.id, ctx.now, task.delegator, "pending", "")
    return []


def offer(
    ctx: Context, task: Task, parts: list[Assignment], prompt: str | None = None, note: str = ""
) -> list[Session]:
    """Send the task to these assignees. `prompt` is given for a task so new that it has no amendments."""
    text = [prompt or tasks.prompt(ctx.tx, task.id), task.deliverable and f"Deliverable: {task.deliverable}", note]
    if task.deadline:
        text.append(f"Deadline: in {duration(task.deadline - ctx.awake)}.")
    for each in [] if prompt else messages.instructions(ctx.tx, task.id):
        if each.kind == "amendment" and not each.withdrawn:
            text.append(f"Amended: {messages.whole_text(ctx.tx, each)}")
    for prior in tasks.priors(ctx.tx, task.id):
        text += [
            f"Result of t{prior.id} ({prior.title!r}):\n{quote(each.result)}" for each in tasks.parts(ctx.tx, prior.id)
        ]
    whole = "\n\n".join(filter(None, text))
    if len(whole) > MOST_OFFERED:
        whole = (
            f"{whole[:MOST_OFFERED]}\n\nThe amendments and earlier results are cut here. `read` has each task whole."
        )
    message = draft(ctx, whole, "task", sender=task.delegator, task=task.id, topic=task.topic)
    readers = post(ctx, message, Address(task.address, [sessions.get(ctx.tx, part.session) for part in parts]))
    for part, reader in zip(parts, readers, strict=True):
        hand_to(ctx, part, reader)
        tasks.update_part(ctx.tx, part, status="offered", offer=message.id)
        ctx.emit(events.Moved(task, part))
    tasks.add_step(
        ctx.tx, task.id, ctx.now, task.delegator, "offered", "to " + ", ".join(each.name for each in readers)
    )
    _follow_parts(ctx, task)
    return readers


def hand_to(ctx: Context, part: Assignment, assignee: Session) -> None:
    """Make the assignment that session's, starting from now."""
    base = repos.head(repos.locate(assignee.folder)) if assignee.branch and assignee.kind != "remote" else ""
    if assignee.id != part.session:
        tasks.unassign(ctx.tx, part.task, assignee.id)  # it may hold a part of this task already
    tasks.update_part(ctx.tx, part, session=assignee.id, offered_at=ctx.now, heard=ctx.awake, base=base, problem="")
    ctx.hub.due(ctx.awake + ctx.config.stall_after)


def has_finished(ctx: Context, task: Task, session: Session) -> bool:
    """A session holds one part of a task at most, so a second would overwrite its result."""
    return any(part.session == session.id and part.status in FINAL for part in tasks.parts(ctx.tx, task.id))


def reassign(ctx: Context, task: Task, part: Assignment, to: Session) -> None:
    former = sessions.get(ctx.tx, part.session)
    _recall(ctx, task, part, f"t{task.id} has been handed to {to.name}. Stop work on it.")
    last = next(
        (note for _, who, _, _, note in tasks.steps(ctx.tx, task.id, 20)[::-1] if who == former.name and note), ""
    )
    note = f"You take this over from {former.name}" + (f", on branch {former.branch}." if former.branch else ".")
    if part.status != "pending":
        ctx.emit(events.Moved(task, msgspec.structs.replace(part, status="cancelled")))
    hand_to(ctx, part, to)
    tasks.update_part(ctx.tx, part, inferable=True, progress=None)
    if len(tasks.parts(ctx.tx, task.id)) == 1:
        tasks.update(ctx.tx, task, address=to.name)
    if part.status != "pending":
        offer(ctx, task, [part], note=note + (f" Its last note:\n{quote(last)}" if last else ""))


def amend(ctx: Context, message: Message, to: Address | None) -> Address | None:
    """If this message of the delegator's changes an open task, mark it so and return who must read it."""
    task = find_task(ctx, f"t{message.task}")
    parts = [part for part in tasks.parts(ctx.tx, task.id) if part.status not in FINAL]
    if to:
        parts = [part for part in parts if part.session in {each.id for each in to.recipients}]
    if message.sender not in (task.delegator, HUMAN) or not parts or message.sender in {part.session for part in parts}:
        return None
    make_amendment(ctx, message, task, parts)
    # An assignee that has not been offered the task yet gets its amendments with the offer.
    later = {part.session for part in parts if not part.offer}
    to = to or Address(task.address, [sessions.get(ctx.tx, part.session) for part in parts])
    return Address(to.name, [each for each in to.recipients if each.id not in later])


def make_amendment(ctx: Context, message: Message, task: Task, parts: list[Assignment]) -> None:
    message.kind = "amendment"
    tasks.add_step(ctx.tx, task.id, ctx.now, message.sender, "amended", message.text)
    for part in parts:
        if part.problem and part.status == "blocked":  # the bridge blocked it, so the assignee will not unblock it
            move(ctx, task, part, "working", "", by=message.sender)
            tasks.update_part(ctx.tx, part, inferable=True)
        tasks.update_part(ctx.tx, part, problem="", heard=ctx.awake)
    ctx.hub.due(ctx.awake + ctx.config.stall_after)


def move(
    ctx: Context, task: Task, part: Assignment, status: Status, note: str, progress: int | None = None, by: int = 0
) -> bool:
    """Record a step, and take it if the table allows. Returns whether it was taken."""
    allowed = status in MOVES.get(part.status, ())
    tasks.add_step(
        ctx.tx, task.id, ctx.now, by or part.session, status if allowed else f"late: {status}", note, progress
    )
    if not allowed:
        return False
    newly_blocked = status == "blocked" and part.status != "blocked"
    if status == "done":
        progress = 100
    elif progress is None:
        progress = part.progress
    result = note if status in FINAL or status == "blocked" else ""
    tasks.update_part(ctx.tx, part, status=status, progress=progress, result=result, heard=ctx.awake, problem="")
    ctx.hub.due(ctx.awake + ctx.config.stall_after)
    ctx.emit(events.Moved(task, part))
    if newly_blocked and task.delegator != part.session:
        blocked = draft(ctx, f"t{task.id} is blocked. {note}", "result", sender=by or part.session, task=task.id)
        post(ctx, blocked, sessions.get(ctx.tx, task.delegator))
    if status == "done":
        wake_budget.restart_streak(ctx, sessions.get(ctx.tx, part.session))
    _follow_parts(ctx, task)
    return True


def flag(ctx: Context, part: Assignment, problem: str) -> None:
    """Show that an open task is going nowhere, and tell its delegator unless it knows."""
    if not part.problem and part.status not in ("pending", "blocked"):
        task = task_of(ctx, part)
        tasks.add_step(ctx.tx, task.id, ctx.now, BRIDGE, "stalled", problem)
        tasks.update_part(ctx.tx, part, problem=problem)
        ctx.emit(events.Moved(task, part))
        notify(
            ctx, task.delegator, f"t{task.id} is not finished: {problem}. Wait, amend it or cancel it.", task=task.id
        )


def call_off(ctx: Context, task: Task, status: Status, reason: str) -> tuple[list[str], list[str]]:
    """End a task from outside. Returns the assignees who never saw it, and those who were told to stop."""
    if ctx.caller.id == task.delegator and task.status not in FINAL:  # it knows, so it needs no mail
        tasks.update(ctx.tx, task, notice=0)
    return _end_parts(ctx, task, status, reason)


def _end_parts(ctx: Context, task: Task, status: Status, reason: str) -> tuple[list[str], list[str]]:
    spared: list[str] = []
    told: list[str] = []
    for part in tasks.parts(ctx.tx, task.id):
        if part.status not in FINAL:
            word = "has passed its deadline" if status == "timeout" else "is cancelled"
            reached = _recall(ctx, task, part, f"t{task.id} {word}. Stop work on it. {reason}".strip())
            (told if reached else spared).append(sessions.name_of(ctx.tx, part.session))
            move(ctx, task, part, status, reason, by=ctx.caller.id)
    return spared, told


def _recall(ctx: Context, task: Task, part: Assignment, notice: str) -> bool:
    """Take back the unread offer and amendments. An assignee who has the offer gets the notice instead."""
    reached = False
    for message in messages.instructions(ctx.tx, task.id):
        if deliveries.withdraw(ctx.tx, message.id, part.session) and message.id == part.offer:
            reached = True
    assignee = sessions.get(ctx.tx, part.session)
    if reached and assignee.kind != "remote":
        post(ctx, draft(ctx, notice, "notice", task=task.id), assignee, wake=not assignee.job)
    return reached or (assignee.kind == "remote" and bool(part.offer))  # its own daemon tells it


def _follow_parts(ctx: Context, task: Task) -> None:
    parts = tasks.parts(ctx.tx, task.id)
    if (status := overall({part.status for part in parts})) == task.status:
        return
    tasks.update(ctx.tx, task, status=status, ended_at=ctx.now if status in FINAL else None)
    if status not in FINAL:
        return
    ctx.hub.nudge(task.delegator)
    ctx.hub.nudge(-task.id)
    _release_followers(ctx, task)
    if task.notice is None:
        conclude(ctx, task, parts)
    elif task.batch and not tasks.batch_has_more(ctx.tx, task):
        deliveries.wake_for_batch(ctx.tx, task.delegator, task.batch)


def _release_followers(ctx: Context, task: Task) -> None:
    for waiting in tasks.followers(ctx.tx, task.id):
        follower = find_task(ctx, f"t{waiting.id}")  # an earlier one may have ended it
        if follower.status != "pending":
            continue
        if task.status != "done":
            _end_parts(ctx, follower, "cancelled", f"It never started, as t{task.id} ended as {task.status}.")
        elif all(prior.status == "done" for prior in tasks.priors(ctx.tx, follower.id)):
            offer(ctx, follower, tasks.parts(ctx.tx, follower.id))


def conclude(ctx: Context, task: Task, parts: list[Assignment]) -> None:
    """Tell the delegator how the task ended, once git has said what really changed."""
    assignees = [(part, sessions.get(ctx.tx, part.session)) for part in parts if part.offer and not part.evidence]
    folders = [(part, each.folder) for part, each in assignees if each.branch and each.kind != "remote"]
    if not folders:
        _tell(ctx, task.id)
        return
    hub = ctx.hub
    ctx.after_commit.append(lambda: hub.spawn(_gather(hub, task.id, folders), holds=(task.delegator, HUMAN)))


async def _gather(hub: Runtime, task: int, folders: list[tuple[Assignment, str]]) -> None:
    found = [await asyncio.to_thread(repos.evidence, folder, part.base, part.offered_at) for part, folder in folders]

    def attach(ctx: Context) -> None:
        for (part, _), evidence in zip(folders, found, strict=True):
            tasks.update_part(ctx.tx, part, evidence=msgspec.json.encode(evidence).decode())
        _tell(ctx, task)

    await hub.run(attach)


def evidence_of(part: Assignment) -> Evidence | None:
    return msgspec.json.decode(part.evidence, type=Evidence) if part.evidence else None


def _tell(ctx: Context, id: int) -> None:
    task, parts = find_task(ctx, f"t{id}"), tasks.parts(ctx.tx, id)
    if task.notice is not None:
        return
    lines = [f"t{id} ({task.title}) ended: {task.status}."]
    reported = len(parts) == 1 and task.status not in ("cancelled", "timeout")
    for part in parts:
        if len(parts) > 1:
            lines.append(f"{sessions.name_of(ctx.tx, part.session)}: {part.status}.")
        if part.inferred:
            lines.append("It did not report; the result is inferred from its final answer.")
        if evidence := evidence_of(part):
            lines.append(evidence.render())
        if part.result:  # in the bridge's own message, another's words need a frame of their own
            lines.append(part.result if reported else quote(part.result[: PREVIEW // len(parts)]))
    sender = parts[0].session if reported else BRIDGE
    message = draft(ctx, "\n".join(lines), "result", sender=sender, task=id, topic=task.topic)
    delegator = sessions.get(ctx.tx, task.delegator)
    if task.status == "done":
        wake_budget.restart_streak(ctx, delegator)
    post(ctx, message, delegator, wake=not tasks.batch_has_more(ctx.tx, task))
    tasks.update(ctx.tx, task, notice=message.id)
    ctx.hub.nudge(-id)


def recover(ctx: Context) -> None:
    for task in tasks.untold(ctx.tx):
        conclude(ctx, task, tasks.parts(ctx.tx, task.id))


def sweep(ctx: Context) -> float | None:
    """Act on deadlines and silence. Returns when to look again, on the awake clock."""
    limit = ctx.config.stall_after
    for task in tasks.overdue(ctx.tx, ctx.awake):
        call_off(ctx, find_task(ctx, f"t{task.id}"), "timeout", "")
    for part in tasks.quiet_parts(ctx.tx, ctx.awake - limit):
        assignee = sessions.get(ctx.tx, part.session)
        if assignee.kind == "remote" and assignee.live:  # its own daemon watches it
            tasks.update_part(ctx.tx, part, heard=ctx.awake)
        elif assignee.active_awake > ctx.awake - limit:
            tasks.update_part(ctx.tx, part, heard=assignee.active_awake)
        else:
            flag(ctx, part, f"{assignee.name} has been silent for {duration(limit)}")
    return tasks.next_due(ctx.tx, limit)
