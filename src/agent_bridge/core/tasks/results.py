"""Telling a delegator how its task ended, once git has said what really changed.

If an agent gives several tasks in one turn, it is woken once, when the last one ends.
"""

import asyncio
from collections import defaultdict

import msgspec

from agent_bridge.core.mail import questions, wake_budget
from agent_bridge.core.mail.posting import draft, post
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.model.hints import Wording, as_lines, hint
from agent_bridge.model.sessions import BRIDGE, HUMAN
from agent_bridge.model.tasks import Assignment, Evidence, Task
from agent_bridge.model.text import PREVIEW, quote
from agent_bridge.search.masking import mask
from agent_bridge.store import deliveries, jobs, landings, messages, sessions, tasks
from agent_bridge.system import evidence, repos


def evidence_of(part: Assignment) -> Evidence | None:
    return msgspec.json.decode(part.evidence, type=Evidence) if part.evidence else None


def attach(ctx: Context, part: Assignment, found: Evidence | None) -> None:
    if found:
        found.commits = [mask(subject) for subject in found.commits]
    tasks.update_part(ctx.tx, part, evidence=msgspec.json.encode(found).decode() if found else "")


def add_to(ctx: Context, part: Assignment, text: str) -> None:
    """Add to the result of an assignment that has ended. Nobody is told."""
    tasks.update_part(ctx.tx, part, result=f"{part.result}\n\n{text}".strip())


def conclude(ctx: Context, task: Task) -> None:
    """Tell the delegator of a task that has ended, now or when the missing evidence is in."""
    if task.notice is not None:  # it knows already, but the results that waited for this one are now due
        if task.batch and not tasks.batch_has_more(ctx.tx, task):
            deliveries.wake_for_batch(ctx.tx, task.delegator, task.batch)
        return
    by_worktree: defaultdict[str, list[Assignment]] = defaultdict(list)
    for part in tasks.parts(ctx.tx, task.id):
        assignee = sessions.get(ctx.tx, part.session)
        if part.offer and not part.evidence and assignee.branch and assignee.kind != "remote":
            by_worktree[repos.locate(assignee.folder).root].append(part)
    if not by_worktree:
        _tell(ctx, task.id)
        return
    hub = ctx.hub
    ctx.after_commit.append(lambda: hub.spawn(_gather(hub, task.id, by_worktree), holds=(task.delegator, HUMAN)))


def told_otherwise(ctx: Context, task: Task) -> None:
    """End the waits for a task whose result is told in another message, with that of its landing."""
    tasks.update(ctx.tx, task, notice=0)
    ctx.hub.nudge_task(task.id)
    if task.status == "done":
        wake_budget.restart_streak(ctx, sessions.get(ctx.tx, task.delegator))


def recover(ctx: Context) -> None:
    for task in tasks.untold(ctx.tx):
        conclude(ctx, task)


async def _gather(hub: Runtime, task: int, by_worktree: dict[str, list[Assignment]]) -> None:
    """Ask git once for each worktree, and for all of them at the same time."""
    found = await asyncio.gather(
        *(
            asyncio.to_thread(evidence.gather_each, root, [(part.base, part.offered_at) for part in parts])
            for root, parts in by_worktree.items()
        )
    )

    def store_and_tell(ctx: Context) -> None:
        for parts, seen in zip(by_worktree.values(), found, strict=True):
            for part, each in zip(parts, seen, strict=True):
                attach(ctx, part, each)
        _tell(ctx, task)

    await hub.run(store_and_tell)


def ended_by(ctx: Context, task: Task) -> str:
    """Name who cancelled the task. It is empty for any other ending, and where the bridge itself did."""
    step = tasks.last_step(ctx.tx, task.id, "cancelled") if task.status == "cancelled" else None
    if not step or step[1] == BRIDGE:
        return ""
    return "the human" if step[1] == HUMAN else sessions.name_of(ctx.tx, step[1])


def _tell(ctx: Context, id: int) -> None:
    task, parts = tasks.known(ctx.tx, id), tasks.parts(ctx.tx, id)
    if task.notice is not None or landings.holds_result(ctx.tx, id):
        return
    canceller = ended_by(ctx, task)
    lines: list[Wording] = [f"t{id} ({task.title}) ended: {task.status}{canceller and f' by {canceller}'}."]
    reported = len(parts) == 1 and bool(parts[0].offer) and task.status not in ("cancelled", "timeout")
    for part in parts:
        if len(parts) > 1:
            lines.append(f"{sessions.name_of(ctx.tx, part.session)}: {part.status}.")
        if part.inferred:
            lines.append("It did not report; the result is inferred from its final answer.")
        if seen := evidence_of(part):
            lines.append(seen.render())
        if part.result:  # in the bridge's own message, another's words need a frame of their own
            lines.append(part.result if reported else excerpt(part.result, PREVIEW // len(parts), id))
    if has_diff(ctx, id):
        lines.append(["Diff: ", hint("read", ref=f"diff:t{id}")])
    sender = parts[0].session if reported else BRIDGE
    # Plain mail that started a job again has a task made for it, and this result is the answer to that mail.
    offer = messages.get(ctx.tx, parts[0].offer or 0) if reported else None
    asked = offer if offer and offer.kind != "task" else None
    message = draft(ctx, as_lines(lines), "result", sender=sender, parent=asked, task=id, topic=task.topic)
    delegator = sessions.get(ctx.tx, task.delegator)
    if task.status == "done":
        wake_budget.restart_streak(ctx, delegator)
    post(ctx, message, delegator, quiet=tasks.batch_has_more(ctx.tx, task))
    if asked:
        questions.note_reply(ctx, asked, sender)
    tasks.update(ctx.tx, task, notice=message.id)
    ctx.hub.nudge_task(id)


def has_diff(ctx: Context, task: int) -> bool:
    """Return whether a job has changed something for the task, in a worktree."""
    work = jobs.work(ctx.tx, task)
    return bool(work and work.summary and work.head)


def excerpt(result: str, room: int, task: int) -> Wording:
    if len(result) <= room:
        return quote(result)
    return [f"{quote(result[:room])}\nThe rest: ", hint("read", ref=f"t{task}")]
