"""The one module that moves jobs. Every change of a job's state goes through `move`, which holds it to `JOB_MOVES`."""

from typing import Any

import msgspec

from agent_bridge.core.jobs import approvals
from agent_bridge.core.jobs.admission import depth_below, state_of
from agent_bridge.core.mail import turn_rule, wake_budget
from agent_bridge.core.sessions import identity, limits
from agent_bridge.core.tasks import lifecycle, results
from agent_bridge.core.tasks.lookup import task_of
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.jobs import JOB_MOVES, Job, JobState, Outcome
from agent_bridge.model.limits import recognise
from agent_bridge.model.mail import Message
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.tasks import FINAL, HANDED_OFF, Assignment, Evidence, Task
from agent_bridge.model.text import joined, one_line
from agent_bridge.store import deliveries, jobs, landings, messages, sessions, tasks, texts
from agent_bridge.store.deliveries import DUE, PUSH, QUIET, RUNG

MOST_AWAITED = 200
MOST_MISSED = 50


def move(ctx: Context, job: Job, state: JobState, **fields: Any) -> None:
    assert state in JOB_MOVES[job.state], f"a job cannot go from {job.state} to {state}"
    jobs.update(ctx.tx, job, state=state, **fields)


def _expects_more(ctx: Context, job: Job) -> bool:
    """Return whether something may start another turn: mail, a check, or an answer that this run waits for."""
    me = job.session
    return (
        deliveries.has_wake(ctx.tx, me, DUE)
        or any(part.status == "checking" and not part.stuck for part in tasks.open_parts(ctx.tx, me))
        or _awaits_others(ctx, job)
    )


def _awaits_others(ctx: Context, job: Job) -> bool:
    me = job.session
    return (
        any(task.delegator == me for task in tasks.untold(ctx.tx))
        or any(_became_its_at(ctx, task) >= job.at for task in tasks.given_open(ctx.tx, me, MOST_AWAITED))
        or any(question.at >= job.at for question in deliveries.questions_from(ctx.tx, me, MOST_AWAITED))
    )


def _became_its_at(ctx: Context, given: Task) -> float:
    inherited = tasks.last_step(ctx.tx, given.id, "taken over")
    return inherited[0] if inherited else given.created_at


def rests_in_vain(ctx: Context, job: Job) -> bool:
    """Return whether the job is idle and nothing will wake it, as when its question was withdrawn."""
    return job.state == "running" and state_of(ctx, job.session) == "idle" and not _expects_more(ctx, job)


def turn_ended(ctx: Context, job: Job, me: Session, outcome: Outcome) -> None:
    """End the job's tasks with this outcome, and then the job, unless it has another turn coming."""
    ctx.hub.end_waits(me.id)
    ctx.emit(events.TurnEnded(me))
    deliveries.move_wakes(ctx.tx, me.id, RUNG, QUIET)
    if outcome.status == "done" and (deliveries.has_wake(ctx.tx, me.id, DUE) or _awaits_others(ctx, job)):
        return
    error, _, words = outcome.text.partition("\n\n")  # the runner puts the client's error before the job's words
    if outcome.status == "blocked" and (limit := recognise(error, ctx.now)):
        limits.reach(ctx, me, limit, joined("\n\n", words, outcome.changes))
    if me.limit_text:  # `on_limit` decides what becomes of its tasks
        return
    for part in tasks.open_parts(ctx.tx, me.id):
        if part.status not in ("pending", "checking") and not (part.status == "blocked" and outcome.status == "done"):
            _end_task(ctx, job, me, part, outcome)
    if outcome.status != "done":
        stop(ctx, job)
        _silence_mail(ctx, me.id)
    elif not _expects_more(ctx, job):
        stop(ctx, job)


def _end_task(ctx: Context, job: Job, me: Session, part: Assignment, outcome: Outcome) -> None:
    status, text = outcome.status, texts.keep(ctx.tx, outcome.text.strip() or "It ended with no answer.")
    if status == "done" and part.result:  # it has reported, which had to wait for the diff
        # The report may be older than an amendment.
        amended = any(each.kind == "amendment" for each in messages.instructions(ctx.tx, part.task))
        text = texts.joined(ctx.tx, "\n\n", part.whole_result, text if amended and outcome.text else "")
    elif status == "done" and part.task != job.task and deliveries.state(ctx.tx, part.offer, me.id) == "queued":
        status, text = "failed", texts.keep(ctx.tx, f"{me.name} ended without reading this task.")
    text = texts.joined(ctx.tx, "\n\n", text, outcome.changes.rstrip())
    evidence = msgspec.json.decode(outcome.evidence, type=Evidence) if outcome.evidence else None
    if status == "done":
        lifecycle.finish(ctx, task_of(ctx, part), part, text, evidence=evidence)
    elif status == "failed" and tasks.last_step(ctx.tx, part.task, HANDED_OFF):
        # Its client may only be missing or signed out, which must not end work that another can still take up.
        results.attach(ctx, part, evidence)
        lifecycle.block(ctx, part, "error", f"{me.name} could not carry on: {one_line(text.start, 300)!r}", note=text)
    else:
        results.attach(ctx, part, evidence)
        lifecycle.move(ctx, task_of(ctx, part), part, status, text)


def _silence_mail(ctx: Context, session: int) -> None:
    """Keep the mail that a job has not read from starting it again, only to fail or be cancelled again."""
    deliveries.release(ctx.tx, PUSH, session=session)
    deliveries.move_wakes(ctx.tx, session, DUE, QUIET)


def stop(ctx: Context, job: Job) -> None:
    """Have its runner end the client. What it has asked for, and the jobs below it, end too."""
    job.state = (jobs.get(ctx.tx, job.session) or job).state  # a task's end may have stopped it already
    if job.state == "held":
        jobs.update(ctx.tx, job, granted="read")  # mail must not start it with access that nobody allowed
    if job.state not in ("stopping", "ended"):
        move(ctx, job, "stopping" if job.runner_pid else "ended")
        for approval in jobs.open_approvals(ctx.tx, job.session):
            approvals.settle(ctx, approval, "withdrawn", BRIDGE, "The job has ended.")
    if not _is_held_up_by_a_limit(ctx, job.session):  # or else it, or a successor, will want their results
        _cancel_jobs_below(ctx, job)


def _is_held_up_by_a_limit(ctx: Context, session: int) -> bool:
    return bool(sessions.get(ctx.tx, session).limit_text and tasks.open_parts(ctx.tx, session, 1))


def _cancel_jobs_below(ctx: Context, job: Job) -> None:
    """A task that a successor has inherited goes on."""
    for below in [each for each in jobs.live(ctx.tx) if each.supervisor == job.session]:
        task = tasks.known(ctx.tx, below.task)
        if task.status not in FINAL and task.delegator in (job.session, BRIDGE):
            lifecycle.call_off(ctx, task, "cancelled", f"t{job.task}, which started it, has ended.")


def end(ctx: Context, session: int, outcome: Outcome) -> None:
    """Record that the run's processes have gone. Unless that was ordered, its tasks end with this outcome."""
    if not (job := jobs.get(ctx.tx, session)) or job.state == "ended":
        return
    me = sessions.get(ctx.tx, session)
    if job.state != "stopping":
        turn_ended(ctx, job, me, outcome)
    if job.state == "stopping":
        move(ctx, job, "ended")
    identity.leave(ctx, me)
    _take_missed_mail(ctx, me)
    ctx.emit(events.RunEnded(me))


def lends_environment(ctx: Context, session: int, run: int) -> bool:
    """Return whether a runner should stay after its run, to start a later one: after a usage limit, or to mend work.

    The daemon has none of the user's keys, and the terminal that started the job may have closed.
    """
    job = jobs.get(ctx.tx, session)
    if not (job and job.run == run):
        return False
    return _is_held_up_by_a_limit(ctx, session) or landings.may_come_back(ctx.tx, session)


def _take_missed_mail(ctx: Context, me: Session) -> None:
    """Start the job for mail that came while it was stopping or limited."""
    for each in deliveries.waiting(ctx.tx, me.id, MOST_MISSED):
        if (me.id, "queued", DUE) in deliveries.receipts(ctx.tx, each.message.id):
            _take_mail(ctx, each.message, me)


def on_limited(ctx: Context, event: events.Limited) -> None:
    if job := jobs.get(ctx.tx, event.session.id):
        stop(ctx, job)


def on_lifted(ctx: Context, event: events.Lifted) -> None:
    if event.session.job:
        _take_missed_mail(ctx, event.session)


def on_settled(ctx: Context, event: events.Settled) -> None:
    """Start or reject a job that was held for the human's approval."""
    approval = event.approval
    job = jobs.get(ctx.tx, approval.session)
    if not (job and job.state == "held" and approval.kind == "spawn"):
        return
    if approval.answer == "allowed":
        move(ctx, job, "queued")
    elif approval.answer == "denied":
        why = f"It never started. {approvals.verdict(ctx, approval).reason}"
        for part in tasks.open_parts(ctx.tx, job.session):
            lifecycle.turn_away(ctx, part, why, by=approval.decider or BRIDGE)


def on_moved(ctx: Context, event: events.Moved) -> None:
    """Stop a job whose last task has ended, or that cannot carry on."""
    task, part = event.task, event.part
    is_turned_away = part.stuck == "error"
    if not (part.status in FINAL or is_turned_away) or not (job := jobs.get(ctx.tx, part.session)):
        return
    if is_turned_away:
        stop(ctx, job)
        return
    others = [each for each in tasks.open_parts(ctx.tx, part.session) if each.task != task.id and each.offer]
    # One that has reported by itself may finish its turn.
    if not others and (ctx.caller.id != part.session or job.state != "running"):
        stop(ctx, job)
        if part.status in ("cancelled", "timeout", "rejected"):
            deliveries.withdraw(ctx.tx, part.offer or 0, part.session)  # it may be mail that continued the job
            _silence_mail(ctx, part.session)


def on_posted(ctx: Context, event: events.Posted) -> None:
    for reader in event.readers:
        if reader.job:
            _take_mail(ctx, event.message, reader)


def _take_mail(ctx: Context, message: Message, me: Session) -> None:
    if not (turn_rule.restarts_job(message) and (job := jobs.get(ctx.tx, me.id))):
        return
    if job.state == "ended":
        _restart(ctx, job, me, message)
    elif job.state == "running" and message.sender in (job.supervisor, HUMAN) and _has_reported(ctx, message, me):
        jobs.update(ctx.tx, job, task=_task_for(ctx, message, me).id)  # or its answer would go nowhere


def _restart(ctx: Context, job: Job, me: Session, message: Message) -> None:
    """Start an ended job again, with no more access than the sender could have given it.

    The bridge itself only hands work back, so its mail changes neither the job's access nor its supervisor.
    """
    sender, ours = sessions.get(ctx.tx, message.sender), message.sender == BRIDGE
    depth = job.depth if ours else depth_below(ctx, sender)
    if depth > ctx.config.jobs.depth or not wake_budget.spend(ctx, me):
        return
    task = _task_for(ctx, message, me)
    if not ours:
        # The task may be another's, whose words then go in as the user's.
        trusted = could_grant(job, sender) and could_grant(job, sessions.get(ctx.tx, task.delegator))
        sessions.update(ctx.tx, me, access=job.granted if trusted else "read")
        jobs.update(ctx.tx, job, supervisor=task.delegator, depth=depth)
    move(ctx, job, "queued", task=task.id, run=job.run + 1, runner_pid=0, origin=ctx.origin.id, at=ctx.now)


def on_taken_over(ctx: Context, event: events.TakenOver) -> None:
    """A supervisor's words go in as the user's, so the heir becomes one only of a job that it could have started."""
    for job in jobs.live(ctx.tx):
        inherited = job.task in event.taken and any(job.supervisor == each.id for each in event.formers)
        if inherited and (sessions.get(ctx.tx, job.session).access == "read" or could_grant(job, event.heir)):
            jobs.update(ctx.tx, job, supervisor=event.heir.id)


def could_grant(job: Job, session: Session) -> bool:
    return session.id == HUMAN or session.access == "edit" or (session.id == job.spawner and session.access != "read")


def _has_reported(ctx: Context, message: Message, me: Session) -> bool:
    """Return whether this mail finds a job with no task left, though its turn has not ended."""
    return message.kind == "mail" and not tasks.open_parts(ctx.tx, me.id)


def _task_for(ctx: Context, message: Message, me: Session) -> Task:
    """Return the job's open task, or a new one, so that its answer comes back as a result."""
    for part in tasks.open_parts(ctx.tx, me.id):
        if part.status != "pending" or part.task == message.task:
            return task_of(ctx, part)
    return lifecycle.begin_from_mail(ctx, message, me)
