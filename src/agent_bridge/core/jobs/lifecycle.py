"""A job's life, as the daemon keeps it. A runner reports and gets its orders in one transaction, so each acts once.

A job speaks to its client as the user. So only its supervisor's and the human's words go in as they are; for anyone
else's mail it gets a fixed notice.
"""

import secrets

from agent_bridge.core.jobs import approvals
from agent_bridge.core.jobs.admission import admitted, depth_below, state_of
from agent_bridge.core.mail import wake_budget
from agent_bridge.core.mail.posting import collect
from agent_bridge.core.sessions import identity
from agent_bridge.core.tasks import lifecycle
from agent_bridge.core.turns import hook_events
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.model.jobs import Job, Orders, Outcome, Plan, Report
from agent_bridge.model.mail import Message, render_mail, unread_notice
from agent_bridge.model.process import Process
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.tasks import FINAL, Task
from agent_bridge.model.text import MARK, joined, one_line
from agent_bridge.store import deliveries, jobs, messages, sessions, tasks
from agent_bridge.store.deliveries import DUE, PUSH, QUIET, RUNG

OUTPUT_KEPT = 8_000
MOST_AWAITED = 200
ACCESS = {
    "read": "You can read but change nothing.",
    "ask": "Each change needs approval, which is asked for you when you try it.",
    "edit": "You may change files in your folder.",
}


def hear(ctx: Context, session: int, run: int, runner: Process, report: Report) -> Orders:
    job = jobs.get(ctx.tx, session)
    # Two runners can be started for one run, as after a crash. The first to report has it.
    if not job or job.run != run or job.state == "ended" or (job.runner_pid and job.runner != runner):
        return Orders(stop=True)
    me = sessions.get(ctx.tx, session)
    if not job.runner_pid:
        jobs.update(ctx.tx, job, runner_pid=runner[0], runner_started=runner[1])
        sessions.update(ctx.tx, me, pid=runner[0], started=runner[1], state="idle", since=ctx.now)
        ctx.after_commit.append(lambda: ctx.hub.watch(runner))
    _record(ctx, job, me, report)
    if report.outcome:
        _turn_ended(ctx, job, me, report.outcome)
    if report.leaving:
        end(ctx, session, "Its runner was told to end.")
    if not (job := jobs.get(ctx.tx, session)) or job.state in ("stopping", "ended") or job.run != run:
        return Orders(stop=True)
    return _orders(ctx, job, sessions.get(ctx.tx, session), report)


def _record(ctx: Context, job: Job, me: Session, report: Report) -> None:
    jobs.update(
        ctx.tx,
        job,
        base=report.base or job.base,
        output=(job.output + report.output)[-OUTPUT_KEPT:],
        input_tokens=job.input_tokens + report.input_tokens,
        output_tokens=job.output_tokens + report.output_tokens,
        cost=job.cost if report.cost is None else report.cost,
    )
    if report.native_id:
        sessions.update(ctx.tx, me, native_id=report.native_id)
        identity.place(ctx, me, job.worktree or job.folder)
    if report.blank:
        sessions.update(ctx.tx, me, native_id="")
    if report.output:
        identity.touch(ctx, me)
    for ticket in report.arrived:
        hook_events.arrived(ctx, me, ticket)
    for number, ask in report.asks.items() if job.state == "running" else ():
        approvals.request(ctx, job, number, ask)
    for approval in jobs.open_approvals(ctx.tx, me.id) if report.dropped else []:
        if approval.number in report.dropped:
            approvals.settle(ctx, approval, "withdrawn", me.id, "")


def _orders(ctx: Context, job: Job, me: Session, report: Report) -> Orders:
    orders = Orders()
    if job.state == "queued" and me.id in admitted(ctx):
        jobs.update(ctx.tx, job, state="running")
        orders.plan = Plan(
            client=job.client,
            access=me.access,  # type: ignore[arg-type]
            commands=bool(job.commands),
            model=job.model,
            folder=job.folder,
            worktree=job.worktree,
            branch=job.branch,
            base=job.base,
            resume=me.native_id,
            fork="" if me.native_id else job.fork,
            time_limit=ctx.config.jobs.time_limit,
            tools=ctx.hub.tool_names(),
            command=ctx.config.agents.get(job.client, []),
        )
    for number in report.awaits:
        if (approval := jobs.numbered(ctx.tx, job, number)) and approval.answer != "open":
            orders.verdicts[number] = approvals.verdict(ctx, approval)
    takes = report.takes == "all" or (report.takes == "urgent" and deliveries.urgent(ctx.tx, me.id, 1))
    if job.state == "running" and (orders.plan or takes) and _hand_mail(ctx, job, me, orders, report.busy):
        sessions.update(ctx.tx, me, turn=me.turn + (not report.busy))
    asked = any(session == me.id and whom == HUMAN for _, session, whom, _ in jobs.waits(ctx.tx))
    identity.set_state(ctx, me, "waiting" if asked else "busy" if report.busy or orders.text else "idle")
    if report.takes == "all" and rests_in_vain(ctx, job):
        if any(part.status not in ("pending", "blocked") for part in tasks.open_parts(ctx.tx, me.id)):
            orders.text = f"{MARK} Nothing that you waited for is open. Check `inbox`, then give your final answer."
            sessions.update(ctx.tx, me, turn=me.turn + 1)
            identity.set_state(ctx, me, "busy")
        else:
            _stop(ctx, job)
            orders.stop = True
    elif orders.plan and not orders.text:  # the mail that it was started for has been withdrawn
        orders.text = f"{MARK} Carry on with t{job.task}."
    return orders


def _hand_mail(ctx: Context, job: Job, me: Session, orders: Orders, busy: bool) -> bool:
    if not deliveries.has_wake(ctx.tx, me.id, DUE):
        return False
    if not (orders.plan or (wake_budget.allows(ctx, me) if busy else wake_budget.spend(ctx, me))):
        return False
    orders.ticket = secrets.randbelow(10**9) + 1
    ids, parts, mail = [], [], []
    for id, each in zip(*collect(ctx, me.id), strict=True):
        message = messages.get(ctx.tx, id)
        if message and message.sender in (job.supervisor, HUMAN):
            ids.append(id)
            if message.kind == "task":
                parts.append(_briefing(ctx, me, message))
            else:
                mail.append(each)
    deliveries.hand(ctx.tx, me.id, ids, PUSH, orders.ticket)
    parts += [render_mail(mail)] if mail else []
    if deliveries.move_wakes(ctx.tx, me.id, DUE, RUNG):
        parts.append(unread_notice(deliveries.count_queued(ctx.tx, me.id)))
    orders.text = "\n\n".join(parts)
    for part in tasks.open_parts(ctx.tx, me.id):
        if part.status in ("offered", "blocked"):
            lifecycle.move(ctx, lifecycle.task_of(ctx, part), part, "working", "")
    return True


def _briefing(ctx: Context, me: Session, offer: Message) -> str:
    giver = "the human" if offer.sender == HUMAN else sessions.name_of(ctx.tx, offer.sender)
    return (
        f"{MARK} You are {me.name}, a background job. {ACCESS[me.access]} Your final answer goes to {giver} as the "
        f"result of t{offer.task}, so do not call report for that. The task:\n\n{messages.whole_text(ctx.tx, offer)}"
    )


def _expects_more(ctx: Context, job: Job) -> bool:
    """Whether something will start another turn: mail, or the answer to a task or question of this run."""
    me = job.session
    return (
        deliveries.has_wake(ctx.tx, me, DUE)
        or any(task.delegator == me for task in tasks.untold(ctx.tx))
        or any(task.created_at >= job.at for task in tasks.given_open(ctx.tx, me, MOST_AWAITED))
        or any(question.at >= job.at for question in deliveries.questions_from(ctx.tx, me, MOST_AWAITED))
    )


def rests_in_vain(ctx: Context, job: Job) -> bool:
    """As when its question was withdrawn, or was answered by mail that wakes nobody."""
    return job.state == "running" and state_of(ctx, job.session) == "idle" and not _expects_more(ctx, job)


def _turn_ended(ctx: Context, job: Job, me: Session, outcome: Outcome) -> None:
    ctx.hub.end_waits(me.id)
    deliveries.move_wakes(ctx.tx, me.id, RUNG, QUIET)
    if outcome.status == "done" and _expects_more(ctx, job):
        return
    for part in tasks.open_parts(ctx.tx, me.id):
        if part.status == "pending" or (part.status == "blocked" and outcome.status == "done"):
            continue
        status, text = outcome.status, outcome.text or "It ended with no answer."
        if status == "done" and part.result:  # it has reported, which had to wait for the diff
            amended = any(each.kind == "amendment" for each in messages.instructions(ctx.tx, part.task))
            text = joined("\n\n", part.result, amended and outcome.text)  # the report may be older than that
        elif status == "done" and part.task != job.task and deliveries.state(ctx.tx, part.offer, me.id) == "queued":
            status, text = "failed", f"{me.name} ended without reading this task."
        tasks.update_part(ctx.tx, part, evidence=outcome.evidence)
        lifecycle.move(ctx, lifecycle.task_of(ctx, part), part, status, f"{text}\n\n{outcome.changes}".strip())
    _stop(ctx, job)
    if outcome.status != "done":  # or the mail that it has not read would start it again, only to fail again
        deliveries.release(ctx.tx, PUSH, session=me.id)
        deliveries.move_wakes(ctx.tx, me.id, DUE, QUIET)


def _stop(ctx: Context, job: Job) -> None:
    """Have its runner end the client. What it has asked for, and the jobs below it, end too."""
    if job.state in ("stopping", "ended"):
        return
    if job.state == "held":
        jobs.update(ctx.tx, job, granted="read")  # mail must not start it with access that nobody allowed
    jobs.update(ctx.tx, job, state="stopping" if job.runner_pid else "ended")
    for approval in jobs.open_approvals(ctx.tx, job.session):
        approvals.settle(ctx, approval, "withdrawn", BRIDGE, "The job has ended.")
    for below in jobs.live(ctx.tx):
        if below.supervisor == job.session and (task := lifecycle.find_task(ctx, f"t{below.task}")).status not in FINAL:
            lifecycle.call_off(ctx, task, "cancelled", f"t{job.task}, which started it, has ended.")


def end(ctx: Context, session: int, reason: str) -> None:
    """The run's processes have gone. Unless that was ordered, its tasks fail for this reason."""
    if not (job := jobs.get(ctx.tx, session)) or job.state == "ended":
        return
    me = sessions.get(ctx.tx, session)
    if job.state != "stopping":
        _turn_ended(ctx, job, me, Outcome("failed", reason))
    jobs.update(ctx.tx, job, state="ended")
    identity.leave(ctx, me)
    for each in deliveries.waiting(ctx.tx, session, 50):  # it may have come while the job was stopping
        if (session, "queued", DUE) in deliveries.receipts(ctx.tx, each.message.id):
            on_posted(ctx, events.Posted(each.message, [me]))


def on_moved(ctx: Context, event: events.Moved) -> None:
    task, part = event.task, event.part
    if part.status in FINAL and (job := jobs.get(ctx.tx, part.session)):
        others = [each for each in tasks.open_parts(ctx.tx, part.session) if each.task != task.id and each.offer]
        # One that has reported by itself may finish its turn.
        if not others and (ctx.caller.id != part.session or job.state != "running"):
            _stop(ctx, job)
            if part.status in ("cancelled", "timeout", "rejected"):
                deliveries.withdraw(ctx.tx, part.offer or 0, part.session)  # it may be mail that continued the job
                deliveries.release(ctx.tx, PUSH, session=part.session)
                deliveries.move_wakes(ctx.tx, part.session, DUE, QUIET)


def on_posted(ctx: Context, event: events.Posted) -> None:
    """Direct mail starts an ended job again, with no more access than its sender could have given it."""
    message, readers = event.message, event.readers
    if message.priority == "fyi" or message.kind in ("result", "notice") or message.sender == BRIDGE:
        return
    for me in readers:
        direct = message.address == me.name or message.kind != "mail"
        if not (me.job and direct and (job := jobs.get(ctx.tx, me.id))):
            continue
        if job.state == "running" and message.sender in (job.supervisor, HUMAN) and _has_reported(ctx, message, me):
            jobs.update(ctx.tx, job, task=_task_for(ctx, message, me).id)  # or its answer would go nowhere
        if job.state != "ended":
            continue
        sender = sessions.get(ctx.tx, message.sender)
        if (depth := depth_below(ctx, sender)) > ctx.config.jobs.depth or not wake_budget.spend(ctx, me):
            continue
        task = _task_for(ctx, message, me)
        # The task may be another's, whose words then go in as the user's.
        trusted = _could_grant(job, sender) and _could_grant(job, sessions.get(ctx.tx, task.delegator))
        sessions.update(ctx.tx, me, access=job.granted if trusted else "read")
        fresh = {"state": "queued", "run": job.run + 1, "runner_pid": 0, "origin": ctx.origin.id, "at": ctx.now}
        jobs.update(ctx.tx, job, task=task.id, supervisor=task.delegator, depth=depth, **fresh)


def on_taken_over(ctx: Context, event: events.TakenOver) -> None:
    """A supervisor's words go in as the user's, so the heir becomes one only of a job that it could have started."""
    heir, formers, taken = event.heir, event.formers, event.taken
    for job in jobs.live(ctx.tx):
        inherited = job.task in taken and any(job.supervisor == each.id for each in formers)
        if inherited and (sessions.get(ctx.tx, job.session).access == "read" or _could_grant(job, heir)):
            jobs.update(ctx.tx, job, supervisor=heir.id)


def _could_grant(job: Job, session: Session) -> bool:
    return session.id == HUMAN or session.access == "edit" or (session.id == job.spawner and session.access != "read")


def _has_reported(ctx: Context, message: Message, me: Session) -> bool:
    """Whether this mail finds a job with no task left, though its turn has not ended."""
    return message.kind == "mail" and not tasks.open_parts(ctx.tx, me.id)


def _task_for(ctx: Context, message: Message, me: Session) -> Task:
    """The job's open task, or a new one, so that its answer comes back as a result."""
    for part in tasks.open_parts(ctx.tx, me.id):
        if part.status != "pending" or part.task == message.task:
            return lifecycle.task_of(ctx, part)
    task = Task(
        0, message.sender, me.name, "offered", "", "", None, ctx.now, None, None, one_line(message.text, 80), ""
    )
    tasks.add(ctx.tx, task, messages.whole_text(ctx.tx, message), [])
    tasks.assign(ctx.tx, task.id, me.id)
    for part in tasks.parts(ctx.tx, task.id):
        lifecycle.hand_to(ctx, part, me)
        tasks.update_part(ctx.tx, part, status="offered", offer=message.id)
    tasks.add_step(ctx.tx, task.id, ctx.now, message.sender, "offered", f"to {me.name}, by m{message.id}")
    return task
