"""Who can carry on a session's work, and starting a job for that.

A job that carries on has the access of the session that it follows, and never more than its caller could give it.
"""

import os
from typing import cast

from msgspec import Struct

from agent_bridge.clients import CLIENTS, registry
from agent_bridge.core.jobs import admission, creation
from agent_bridge.core.jobs import lifecycle as job_lifecycle
from agent_bridge.core.sessions import identity, limits
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import Forbidden, Refused
from agent_bridge.model.hints import argument
from agent_bridge.model.jobs import Job
from agent_bridge.model.sessions import ACCESS_RANK, BRIDGE, HUMAN, Access, Session
from agent_bridge.model.tasks import Task
from agent_bridge.store import jobs, sessions


class NewJob(Struct):
    client: str
    model: str = ""
    access: Access | None = None  # by default the source's


def has_run_out(ctx: Context, client: str) -> bool:
    return any(each.client == client and limits.retry_at(each) > ctx.now for each in sessions.limited(ctx.tx))


def suggest(ctx: Context, source: Session) -> str:
    """Return the client to name in a command for the human: one that is in use here and has not run out."""
    in_use = sessions.clients_by_last_use(ctx.tx)
    installed = [client for client in CLIENTS if any(folder.is_dir() for folder in ctx.hub.folders(client))]
    usable = [
        client
        for client in [*ctx.config.project(source.folder).on_limit, *in_use, *installed, *CLIENTS]
        if client in registry.job_clients(ctx.config) and client != source.client and not has_run_out(ctx, client)
    ]
    return usable[0] if usable else "SESSION"


def add_session(ctx: Context, source: Session, wanted: NewJob) -> Session:
    """Make the new job's session, so that tasks can be given to it before `start_job`."""
    access = _access(ctx, source, wanted.access)
    registry.check_job(ctx.config, wanted.client, access)
    if source.limit_text and wanted.client == source.client and not wanted.model:
        cure = f"Use {suggest(ctx, source)}, or name a model with {argument('handoff', 'model')}."
        raise Refused(f"It is {source.client} that has run out.", cure)
    former = jobs.get(ctx.tx, source.id)
    if source.kind == "remote" or not os.path.isdir(former.folder if former else source.folder):
        raise Refused(f"{source.name} has no folder here for a job to work in.", "Name a session instead.")
    creation.check(ctx, _depth(ctx, source), wanted.model, source.folder)
    name = creation.free_name(ctx, wanted.client)
    session = sessions.add(ctx.tx, name, "agent", client=wanted.client, access=access, active_at=ctx.now, since=ctx.now)
    identity.place(ctx, session, source.folder)
    return session


def start_job(ctx: Context, source: Session, session: Session, task: Task, wanted: NewJob) -> str:
    """Queue the job, or hold it if its caller cannot give it its access. Returns what the caller can expect."""
    caller, former = ctx.caller, jobs.get(ctx.tx, source.id)
    access = cast(Access, session.access)
    spawner = caller.id if caller.id != BRIDGE else former.spawner if former else source.id
    job = Job(
        session.id, task.id, spawner, HUMAN, _depth(ctx, source), wanted.client, wanted.model, access, False, "", ""
    )
    job.folder, job.origin, job.at = source.folder, ctx.origin.id, ctx.now
    if former:
        job.folder, job.worktree, job.branch, job.base = former.folder, former.worktree, former.branch, former.base
        job.target = former.target
        job.commands = former.commands and caller.id in (HUMAN, BRIDGE)
    job.supervisor = _supervisor(ctx, job, former, task)
    if access != "read" and caller.id not in (HUMAN, BRIDGE) and caller.access != "edit":
        job.state = "held"
    sessions.update(ctx.tx, session, job=task.id, title=task.title)
    jobs.add(ctx.tx, job)
    return creation.announce(ctx, job)


def _access(ctx: Context, source: Session, chosen: Access | None) -> Access:
    caller = ctx.caller
    if chosen and caller.id != HUMAN:
        raise Forbidden("Only the human chooses a successor's access.", f"Leave {argument('handoff', 'access')} out.")
    access = chosen or cast(Access, source.access or "ask")
    if caller.job or caller.access == "read":
        return min(access, cast(Access, caller.access), key=ACCESS_RANK.__getitem__)
    return access


def _depth(ctx: Context, source: Session) -> int:
    former = jobs.get(ctx.tx, source.id)
    return former.depth if former else admission.depth_below(ctx, ctx.caller)


def _supervisor(ctx: Context, job: Job, former: Job | None, task: Task) -> int:
    """A supervisor's words go in as the user's, so the delegator is one only if it could have started this job."""
    delegator = sessions.get(ctx.tx, task.delegator)
    was_supervisor = (
        former and former.supervisor == delegator.id and ACCESS_RANK[job.granted] <= ACCESS_RANK[former.granted]
    )
    if job.granted == "read" or was_supervisor or job_lifecycle.could_grant(job, delegator):
        return delegator.id
    return HUMAN
