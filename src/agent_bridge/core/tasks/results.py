"""Telling a delegator how its task ended, once git has said what really changed.

If an agent gives several tasks in one turn, it is woken once, when the last one ends.
"""

import asyncio
from collections import defaultdict

import msgspec

from agent_bridge.core.mail import questions, wake_budget
from agent_bridge.core.mail.posting import draft, post
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.model.hints import hint
from agent_bridge.model.mail import Part, Quoted
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.tasks import Assignment, Evidence, Task
from agent_bridge.model.text import PREVIEW, Kept, joined, quote
from agent_bridge.search.masking import mask
from agent_bridge.store import deliveries, jobs, landings, messages, sessions, tasks, texts
from agent_bridge.system import evidence, repos

LAST_REPORT = "\n\nWhat it reported last:\n"  # in the result of a task whose check has failed too often


def evidence_of(part: Assignment) -> Evidence | None:
    return msgspec.json.decode(part.evidence, type=Evidence) if part.evidence else None


def evidence_line(part: Assignment, assignee: Session) -> list[Part]:
    """Another machine's evidence is quoted, since this bridge has not seen it for itself."""
    if not (seen := evidence_of(part)):
        return []
    return ["\n", Quoted(seen.render()) if assignee.kind == "remote" else seen.render()]


def attach(ctx: Context, part: Assignment, found: Evidence | None) -> None:
    if found:
        found.commits = [mask(subject) for subject in found.commits]
    tasks.update_part(ctx.tx, part, evidence=msgspec.json.encode(found).decode() if found else "")


def add_to(ctx: Context, part: Assignment, text: str) -> None:
    """Add to the result of an assignment that has ended. Nobody is told."""
    tasks.update_part(ctx.tx, part, result=texts.joined(ctx.tx, "\n\n", part.whole_result, text.strip()))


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
    text: list[Part] = [*titled(task), f" ended: {joined(' by ', task.status, canceller)}."]
    reported = len(parts) == 1 and bool(parts[0].offer) and task.status not in ("cancelled", "timeout")
    for part in parts:
        assignee = sessions.get(ctx.tx, part.session)
        if len(parts) > 1:
            text.append(f"\n{assignee.name}: {part.status}.")
        if part.inferred:
            text.append("\nIt did not report; the result is inferred from its final answer.")
        text += evidence_line(part, assignee)
        if part.result and (reported or _never_started(ctx, part)):
            text += ["\n", *answer(ctx, part)]
        elif part.result:
            text += ["\n", *excerpt(part.result, PREVIEW // len(parts), id)]
    if has_diff(ctx, id):
        text += ["\nDiff: ", hint("read", ref=f"diff:t{id}")]
    sender = parts[0].session if reported else BRIDGE
    # Plain mail that started a job again has a task made for it, and this result is the answer to that mail.
    offer = messages.get(ctx.tx, parts[0].offer or 0) if reported else None
    asked = offer if offer and offer.kind != "task" else None
    for_human = task.delegator == HUMAN
    message = draft(
        ctx, text, "result", sender=sender, parent=asked, task=id, topic=task.topic, for_human=for_human, by_bridge=True
    )
    delegator = sessions.get(ctx.tx, task.delegator)
    if task.status == "done":
        wake_budget.restart_streak(ctx, delegator)
    post(ctx, message, delegator, quiet=tasks.batch_has_more(ctx.tx, task))
    if asked:
        questions.note_reply(ctx, asked, sender)
    tasks.update(ctx.tx, task, notice=message.id)
    ctx.hub.nudge_task(id)


def titled(task: Task) -> list[Part]:
    return [f"t{task.id} (", Quoted(task.title, inline=True), ")"]


def has_diff(ctx: Context, task: int) -> bool:
    """Return whether a job has changed something for the task, in a worktree."""
    work = jobs.work(ctx.tx, task)
    return bool(work and work.summary and work.head)


def split(ctx: Context, part: Assignment) -> tuple[Kept, str]:
    """Return the assignee's words in a result, and the line after them that says what the bridge has committed."""
    work = jobs.work(ctx.tx, part.task)
    result = part.whole_result
    if work and work.committed and "\n" not in work.summary and texts.ends_with(ctx.tx, result, f"\n\n{work.summary}"):
        return result.first(len(result) - len(f"\n\n{work.summary}")), work.summary
    return result, ""


def answer(ctx: Context, part: Assignment) -> list[Part]:
    """Return a result with only an agent's words in it quoted."""
    words, committed = split(ctx, part)
    parts: list[Part] = [Quoted(words)]
    if _never_started(ctx, part):
        parts = [words.start]
    elif _failed_its_check(ctx, part):
        # The check's output in the verdict is quoted already.
        verdict, heading, claim = words.start.partition(LAST_REPORT)
        parts = [verdict + heading, Quoted(Kept(claim, words.rest))]
    return [*parts, f"\n\n{committed}"] if committed else parts


def _never_started(ctx: Context, part: Assignment) -> bool:
    return part.status == "cancelled" and not part.offer and _was_ended_by_the_bridge(ctx, part)


def _failed_its_check(ctx: Context, part: Assignment) -> bool:
    seen = evidence_of(part) if part.status == "failed" else None
    return bool(seen and seen.check and seen.check.verdict == "red") and _was_ended_by_the_bridge(ctx, part)


def _was_ended_by_the_bridge(ctx: Context, part: Assignment) -> bool:
    """The timeline does not say whose part a step of the bridge's was about, so this needs a task with one part."""
    step = tasks.last_step(ctx.tx, part.task, part.status)
    is_here = sessions.get(ctx.tx, part.session).kind != "remote"
    return bool(step and step[1] == BRIDGE) and is_here and len(tasks.parts(ctx.tx, part.task)) == 1


def excerpt(result: str, room: int, task: int) -> list[Part]:
    if len(result) <= room:
        return [quote(result)]
    return [f"{quote(result[:room])}\nThe rest: ", hint("read", ref=f"t{task}")]
