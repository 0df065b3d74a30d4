"""What the daemon and a job's runner tell each other. A report and its orders share a transaction, so each acts once.

A job speaks to its client as the user. So only its supervisor's and the human's words, and the bridge's own, go in as
they are. For anyone else's mail it gets a fixed notice.
"""

import secrets

from agent_bridge.clients import CLIENTS
from agent_bridge.core import exclusion
from agent_bridge.core.jobs import approvals, masking, work
from agent_bridge.core.jobs import lifecycle as job_lifecycle
from agent_bridge.core.jobs.admission import admitted
from agent_bridge.core.mail import wake_budget
from agent_bridge.core.mail.posting import collect
from agent_bridge.core.sessions import identity, limits
from agent_bridge.core.tasks import lifecycle
from agent_bridge.core.tasks.lookup import task_of
from agent_bridge.core.turns import hook_events
from agent_bridge.kernel.context import Context
from agent_bridge.model.hints import hint
from agent_bridge.model.jobs import Job, Orders, Outcome, Plan, Report
from agent_bridge.model.mail import Message, render_mail, unread_notice
from agent_bridge.model.process import Process
from agent_bridge.model.sessions import BRIDGE, HUMAN, Session
from agent_bridge.model.text import MARK, joined, one_line
from agent_bridge.search.masking import mask
from agent_bridge.store import deliveries, jobs, messages, sessions, tasks, texts
from agent_bridge.store.deliveries import DUE, PUSH, RUNG

MOST_BRIEFED = 4_000_000  # characters, about a million tokens. Orders are stored for a replay, in one transaction
ACCESS = {
    "read": "You can read, also with git log, show and diff, but change nothing.",
    "ask": "Each change needs approval, which is asked for you when you try it.",
    "edit": "You may change files in your folder.",
}


def hear(ctx: Context, session: int, run: int, runner: Process, report: Report) -> Orders:
    job = jobs.get(ctx.tx, session)
    # Two runners can be started for one run, as after a crash. The first to report has it.
    if not job or job.run != run or job.state == "ended" or (job.runner_pid and job.runner != runner):
        return Orders(stop=True, keep=True)
    me = sessions.get(ctx.tx, session)
    if not job.runner_pid:
        jobs.update(ctx.tx, job, runner_pid=runner[0], runner_started=runner[1])
        sessions.update(ctx.tx, me, pid=runner[0], started=runner[1], state="idle", since=ctx.now)
        ctx.after_commit.append(lambda: ctx.hub.watch(runner))
    _record(ctx, job, me, report)
    if report.outcome:
        job_lifecycle.turn_ended(ctx, job, me, masking.masked(report.outcome))
    if report.leaving:
        masking.drop_output(ctx, session)
        job_lifecycle.end(ctx, session, Outcome("failed", "Its runner was told to end."))
    if not (job := jobs.get(ctx.tx, session)) or job.state in ("stopping", "ended") or job.run != run:
        orders = Orders(stop=True)
    else:
        orders = _orders(ctx, job, sessions.get(ctx.tx, session), report)
    orders.keep = orders.stop and any(part.status == "checking" for part in tasks.open_parts(ctx.tx, session))
    return orders


def _record(ctx: Context, job: Job, me: Session, report: Report) -> None:
    jobs.update(
        ctx.tx,
        job,
        base=report.base or job.base,
        output=masking.output_with(ctx, job, report.output),
        input_tokens=job.input_tokens + report.input_tokens,
        output_tokens=job.output_tokens + report.output_tokens,
        cost=job.cost if report.cost is None else report.cost,
    )
    work.record(ctx, job, report.work)
    limits.note_allowance(ctx, me, report.allowance)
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


def _plan(ctx: Context, job: Job, me: Session) -> Plan:
    return Plan(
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
        target=job.target,
        after=work.to_build_on(ctx, job),
        setup=ctx.config.project(job.folder).setup,
        title=one_line(mask(tasks.kept_prompt(ctx.tx, job.task).start[:2000]).strip().partition("\n")[0], 72),
        effort=job.effort,
        profile=job.profile,
        excluded=[] if job.spawner == HUMAN or exclusion.covers(ctx, me) else ctx.config.search.exclude,
        accounts=[str(folder) for folder in ctx.hub.folders(job.client)] if job.client in CLIENTS else [],
        transcript=next((each.transcript for each in sessions.with_native_id(ctx.tx, me.native_id or job.fork)), ""),
    )


def _orders(ctx: Context, job: Job, me: Session, report: Report) -> Orders:
    orders = Orders()
    if job.state == "queued" and me.id in admitted(ctx):
        job_lifecycle.move(ctx, job, "running")
        orders.plan = _plan(ctx, job, me)
    for number in report.awaits:
        if (approval := jobs.numbered(ctx.tx, job, number)) and approval.answer != "open":
            orders.verdicts[number] = approvals.verdict(ctx, approval)
    takes = report.takes == "all" or (report.takes == "urgent" and deliveries.urgent(ctx.tx, me.id, 1))
    if job.state == "running" and (orders.plan or takes) and _hand_mail(ctx, job, me, orders, report.busy):
        sessions.update(ctx.tx, me, turn=me.turn + (not report.busy))
    asked = any(session == me.id and whom == HUMAN for _, session, whom, _ in jobs.waits(ctx.tx))
    identity.set_state(ctx, me, "waiting" if asked else "busy" if report.busy or orders.text else "idle")
    if report.takes == "all" and job_lifecycle.rests_in_vain(ctx, job):
        if any(part.status not in ("pending", "blocked", "checking") for part in tasks.open_parts(ctx.tx, me.id)):
            orders.text = f"{MARK} Nothing that you waited for is open. Check `inbox`, then give your final answer."
            sessions.update(ctx.tx, me, turn=me.turn + 1)
            identity.set_state(ctx, me, "busy")
        else:
            job_lifecycle.stop(ctx, job)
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
    offers = {part.offer: part.task for part in tasks.open_parts(ctx.tx, me.id)}
    for id, each in zip(*collect(ctx, me.id), strict=True):
        message = messages.get(ctx.tx, id)
        if message and _goes_in_whole(job, message):
            ids.append(id)
            if id in offers:
                parts.append(_briefing(ctx, job, me, message, offers[id]))
            elif message.kind == "rework":
                parts.append(f"{MARK} {messages.whole_text(ctx.tx, message)}")
            else:
                mail.append(each)
    if orders.plan and not me.native_id and not parts and job.task in offers.values():
        # It carries on a task whose delegator is not its supervisor, so the task must come as a tool's result.
        where = f"Your task, t{job.task}, is in your inbox. Your final answer is its result."
        parts.append(f"{_introduction(job, me)} {where}")
    deliveries.hand(ctx.tx, me.id, ids, PUSH, orders.ticket)
    parts += [render_mail(mail)] if mail else []
    if deliveries.move_wakes(ctx.tx, me.id, DUE, RUNG):
        parts.append(unread_notice(deliveries.count_queued(ctx.tx, me.id)))
    orders.text = "\n\n".join(parts)
    for part in tasks.open_parts(ctx.tx, me.id):
        if part.status in ("offered", "blocked"):
            lifecycle.move(ctx, task_of(ctx, part), part, "working", "")
    return True


def _goes_in_whole(job: Job, message: Message) -> bool:
    return message.sender in (job.supervisor, HUMAN) or (
        message.sender == BRIDGE and message.kind in ("task", "rework")
    )


def _introduction(job: Job, me: Session) -> str:
    commits = job.worktree and me.access != "read" and "Your changes are committed for you when you finish."
    return joined(" ", f"{MARK} You are {me.name}, a background job. {ACCESS[me.access]}", commits)


def _briefing(ctx: Context, job: Job, me: Session, offer: Message, task: int) -> str:
    giver = "the human" if offer.sender == HUMAN else sessions.name_of(ctx.tx, offer.sender)
    text = texts.between(ctx.tx, [messages.kept_text(ctx.tx, offer)], 0, MOST_BRIEFED)
    if offer.length > MOST_BRIEFED:
        rest = hint("read", ref=f"m{offer.id}", cursor=str(MOST_BRIEFED))
        text += f"\n\n{MARK} The task is cut here. The rest: {rest}"
    if priors := tasks.priors(ctx.tx, task):
        # Earlier results are other agents' words, so the job reads them as a tool's output, not as the user's.
        text = text.partition(f"\n\nResult of t{priors[0].id} (")[0]
        calls = ", ".join(str(hint("read", ref=f"t{prior.id}")) for prior in priors)
        text += f"\n\n{MARK} This task follows others. Begin with their results: {calls}"
    return joined(
        " ",
        _introduction(job, me),
        f"Your final answer goes to {giver} as the result of t{task}, so do not call report for that.",
        f"The task:\n\n{text}",
    )
