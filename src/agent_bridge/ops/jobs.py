"""Starting and listing jobs. `spawn` records the intent; the daemon starts a runner once that is on disk."""

import asyncio
import os
import secrets
from pathlib import Path
from typing import Annotated

from msgspec import Struct

from agent_bridge.clients import CLIENTS, registry
from agent_bridge.core import exclusion, usage
from agent_bridge.core.jobs import admission, creation, masking
from agent_bridge.core.landing import asking
from agent_bridge.core.machine import ThisMachine
from agent_bridge.core.mail import addresses
from agent_bridge.core.mail.addresses import Address
from agent_bridge.core.mail.forecast import Recipient
from agent_bridge.core.sessions import identity
from agent_bridge.core.tasks.lookup import find_task
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Done, Result, Seconds, Text, arg, op
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput, Forbidden, NotFound, Refused
from agent_bridge.model.hints import argument, hint, setting
from agent_bridge.model.jobs import Job, JobState
from agent_bridge.model.sessions import ACCESS_RANK, HUMAN, Access
from agent_bridge.model.tasks import Status
from agent_bridge.model.text import MAX_TEXT, PAGE, joined, quote
from agent_bridge.model.usage import dollars
from agent_bridge.runner import removal, worktrees
from agent_bridge.store import jobs as store
from agent_bridge.store import sessions, tasks
from agent_bridge.system import repos
from agent_bridge.views import approvals as approval_views
from agent_bridge.views import changes
from agent_bridge.views.approvals import ApprovalView
from agent_bridge.views.changes import Diff
from agent_bridge.views.delegation import Check, Delegated, Wait, await_result, give


@op(tool=True)
def spawn(
    ctx: Context,
    client: Annotated[str, arg(f"{', '.join(CLIENTS)} or a configured agent")],
    prompt: Text,
    *,
    access: Annotated[
        Access, arg("read (default) changes nothing; ask: I decide each write and command; edit: writes freely")
    ] = "read",
    worktree: Annotated[bool, arg("Work on its own branch, from HEAD")] = False,
    land: Annotated[bool, arg("Use a worktree, and merge it when done (not with read)")] = False,
    check: Check = "",
    model: str = "",
    effort: Annotated[str, arg("low, medium or high")] = "",
    profile: Annotated[str, arg("A Codex profile or Claude Code agent", hidden=True)] = "",
    after: Annotated[list[str] | None, arg("Tasks to wait for and build on")] = None,
    fork: Annotated[str, arg("A session whose conversation it copies")] = "",
    wait: Wait = 0,
    resume: Annotated[bool, arg("Continue the `fork` session itself, which must not be open", hidden=True)] = False,
    commands: Annotated[bool, arg("Let a read job ask to run commands", hidden=True)] = False,
    folder: Annotated[str, arg("Where it works, for the human; by default here", hidden=True)] = "",
    deadline: Annotated[Seconds | None, arg("Seconds, queueing included", hidden=True)] = None,
    machine: Annotated[str, arg("A linked machine that allows it", hidden=True)] = "",
) -> Delegated:
    """Start a new background agent (a job) on a task. It sees only the prompt. The result comes as mail.

    A reply to its task steers or continues the job.
    """
    if machine and machine != ctx.hub.service(ThisMachine).name:  # a known one would have been sent this call
        raise NotFound(f"No linked machine is called {machine!r}.", f"{hint('status')} lists them.")
    client = registry.named(ctx.config, client)
    registry.check_job(ctx.config, client, access)
    registry.check_choices(client, effort=effort, profile=profile)
    me, depth = ctx.caller, admission.depth_below(ctx, ctx.caller)
    if land and access == "read":
        raise BadInput(
            "A job with read access changes nothing, so it has nothing to land.",
            f"Use {setting('spawn', access='edit')}.",
        )
    held = _needs_approval(ctx, access)
    native_id, its_folder = _source(ctx, client, fork) if fork else ("", "")
    if resume and (not fork or any(each.live for each in sessions.with_native_id(ctx.tx, native_id))):
        raise Refused("Only a session that is not open can be continued as a job.", "Give an open one a task.")
    # A fork that only reads is most use where its knowledge applies.
    folder = _folder(ctx, folder, its_folder if access == "read" or (resume and _is_ours(ctx, its_folder)) else "")
    creation.check(ctx, depth, model, folder)
    name = creation.free_name(ctx, client)
    session = sessions.add(
        ctx.tx, name, "agent", client=client, access=access, job=tasks.next_id(ctx.tx), active_at=ctx.now
    )
    identity.place(ctx, session, folder)
    given = give(ctx, Address(name, [session]), prompt, "", after or [], deadline, wait, "", check)
    task = find_task(ctx, given.id)
    sessions.update(ctx.tx, session, title=task.title, since=ctx.now, native_id=native_id if resume else "")
    job = Job(session.id, task.id, me.id, me.id, depth, client, model, access, commands, native_id, folder)
    job.state, job.origin, job.at = "held" if held else "queued", ctx.origin.id, ctx.now
    job.effort, job.profile = effort, profile
    if worktree or land:
        job.target = worktrees.checked_out(folder)
        job.worktree, job.branch = worktrees.choose(folder, f"{given.id}-{secrets.token_hex(2)}")
    store.add(ctx.tx, job)
    if land:
        asking.with_spawn(ctx, job, task)
    given.recipients = [Recipient(name, "queued", creation.announce(ctx, job))]
    return given


spawn.waits(await_result)


def _needs_approval(ctx: Context, access: Access) -> bool:
    me = ctx.caller
    if access == "read" or me.id == HUMAN or me.access == "edit":
        return False
    if (me.job or me.access == "read") and ACCESS_RANK[access] > ACCESS_RANK[me.access]:
        raise Forbidden(
            f"You have {me.access} access, and a job cannot have more.",
            f"Use {setting('spawn', access='read')}, or ask the human.",
        )
    return True


def _is_ours(ctx: Context, folder: str) -> bool:
    return bool(folder) and repos.locate(folder).project == ctx.caller.project


def _source(ctx: Context, client: str, fork: str) -> tuple[str, str]:
    """The client's id for a session, and its folder."""
    if not addresses.find_session(ctx, fork) and len(fork) >= 24 and fork.replace("-", "").replace("_", "").isalnum():
        return fork.lstrip("-"), ""  # an id from the history, of a session that never met the bridge
    source = addresses.session(ctx, fork)
    if exclusion.hides_session(ctx, source):
        raise exclusion.refusal(source.name)
    if not source.native_id or source.kind != "agent":
        cure = f"Choose an agent's session from {hint('who')}."
        raise Refused(f"{source.name} has no conversation to copy here.", cure)
    if source.client != client:
        raise BadInput(f"{source.name} is a {source.client} session.", f"Use the client {source.client} to fork it.")
    return source.native_id, source.folder if os.path.isdir(source.folder) else ""


def _folder(ctx: Context, chosen: str, preferred: str) -> str:
    if chosen and ctx.caller.id != HUMAN:
        raise Forbidden("Only the human chooses a job's folder.", f"Leave {argument('spawn', 'folder')} out.")
    here = ctx.caller.folder if ctx.caller.kind == "agent" else ctx.origin.folder or ctx.caller.folder
    folder = os.path.join(here, os.path.expanduser(chosen)) if chosen else preferred or here
    if not (os.path.isabs(folder) and os.path.isdir(folder)):
        raise BadInput(
            f"The job has no folder to work in ({folder or 'none given'}).",
            f"Name one in {argument('spawn', 'folder')}.",
        )
    if (folder := os.path.realpath(folder)) != folder.encode(errors="replace").decode():
        raise BadInput(f"The name of {folder!a} is not UTF-8, which clients need.", "Rename it, or work in another.")
    return folder


class JobView(Struct):
    task: str
    name: str
    client: str
    model: str
    access: str
    state: JobState
    status: Status  # of its task
    title: str
    supervisor: str
    folder: str
    worktree: str
    branch: str
    target: str  # the branch that its worktree started from
    changes: str  # a summary of its work there
    depth: int
    at: float
    input_tokens: int
    output_tokens: int
    cost: float | None  # an estimate in US dollars; None if the price is not known
    output: str
    approvals: list[ApprovalView]  # open ones

    def render(self) -> str:
        facts = [self.status if self.state == "ended" else self.state, f"{self.access} access", self.branch]
        if self.input_tokens:
            facts.append(f"{self.input_tokens} tokens in, {self.output_tokens} out")
        if self.cost:
            facts.append(f"about {dollars(self.cost)}")
        head = f"{self.task} {self.name} for {self.supervisor} [{joined(', ', *facts)}] {self.title}"
        output = self.output.strip() and quote(self.output.strip())
        return joined("\n", head, output, self.changes, *(each.render() for each in self.approvals))


def _view(ctx: Context, job: Job, room: int) -> JobView:
    session, task = sessions.get(ctx.tx, job.session), tasks.known(ctx.tx, job.task)
    return JobView(
        task=f"t{task.id}",
        name=session.name,
        client=job.client,
        model=job.model,
        access=session.access,
        state=job.state,
        status=task.status,
        title=task.title,
        supervisor=sessions.name_of(ctx.tx, job.supervisor),
        folder=session.folder,
        worktree=job.worktree,
        branch=job.branch,
        target=job.target,
        changes=work.summary if (work := store.work(ctx.tx, job.task)) else "",
        depth=job.depth,
        at=job.at,
        input_tokens=job.input_tokens,
        output_tokens=job.output_tokens,
        cost=job.cost,
        output=job.output[-room:] if room else "",
        approvals=[approval_views.view(ctx, each) for each in store.open_approvals(ctx.tx, job.session)],
    )


class Jobs(Result):
    jobs: list[JobView]

    def render(self) -> str:
        return "\n\n".join(each.render() for each in self.jobs) or "No jobs."


@op(reads=True)
async def jobs(
    ctx: Context,
    ref: Annotated[str | None, arg("A job's name or task")] = None,
    *,
    ended: Annotated[int, arg("Add this many that have ended", ge=0, le=200)] = 10,
    output: Annotated[int, arg("Characters of each one's latest output", ge=0)] = 400,
) -> Jobs:
    """List jobs with their state, usage, latest output and open approvals."""
    if not ref:
        return await _listed(ctx, store.live(ctx.tx) + store.ended(ctx.tx, ended), output)
    if refs.local(ref):
        ids = [part.session for part in tasks.parts(ctx.tx, find_task(ctx, ref).id)]
    else:
        ids = [addresses.session(ctx, ref).id]
    return await _listed(ctx, [job for id in ids if (job := store.get(ctx.tx, id))], masking.OUTPUT_KEPT)


async def _listed(ctx: Context, found: list[Job], room: int) -> Jobs:
    """Show the jobs with the usage in their transcripts. A job without one has what its client reported."""
    views = {job.session: _view(ctx, job, room) for job in found if not exclusion.hides_task(ctx, job.task)}
    for session, tally in (await usage.of_jobs(ctx, list(views))).items():
        view = views[session]
        view.input_tokens, view.output_tokens, view.cost = tally.all_input_tokens, tally.output_tokens, tally.cost
    return Jobs(list(views.values()))


@op(reads=True)
async def diff(
    ctx: Context,
    ref: Annotated[str, arg("A task that a job did in a worktree, or for which a session made commits")],
    *,
    file: Annotated[str, arg("Show the patch of this file alone")] = "",
    offset: Annotated[int, arg("The byte of the patch to start at", ge=0, le=2**48)] = 0,
    limit: Annotated[int, arg("Bytes of the patch in one page; 0 lists only the files", ge=0, le=MAX_TEXT)] = PAGE,
) -> Diff:
    """Show the files that a job has changed, and their patch. It also works while the job runs, and after it landed."""
    return await changes.page(ctx, find_task(ctx, ref).id, file, offset, limit)


@op(human=True)
async def prune(
    ctx: Context,
    refs: Annotated[list[str] | None, arg("Only the jobs of these tasks")] = None,
    *,
    force: Annotated[bool, arg("Also delete what has not landed. It needs the tasks named")] = False,
) -> Done:
    """Remove the worktrees and branches of ended jobs whose work has landed, by a merge, a rebase or a squash."""
    if force and not refs:
        raise BadInput("`force` deletes work that may exist nowhere else.", "Name the tasks whose work is to go.")
    found = [_ended_job(ctx, ref) for ref in refs] if refs else store.with_worktrees(ctx.tx)
    lines, example = [], ""
    for job in found:
        root = worktrees.root_of(job.worktree, job.branch)
        if not (os.path.isdir(root) or repos.has_branch(repos.locate(worktrees.checkout_of(root)), job.branch)):
            continue
        if _in_use(ctx, job):
            lines.append(f"Kept {root}: it is still in use.")
        elif kept := await asyncio.to_thread(
            removal.remove, job.folder, job.worktree, job.branch, job.target, force, job.base
        ):
            lines.append(f"Kept {root}: {kept}.")
            example = f"To delete one anyway: {hint('prune', refs=f't{job.task}', force=True).bare}"
        else:
            lines.append(f"Removed {root}.")
    return Done(joined("\n", *lines, not force and example) or "No ended job has a worktree.")


def _ended_job(ctx: Context, ref: str) -> Job:
    if not (job := store.with_worktree_for(ctx.tx, find_task(ctx, ref).id)):
        raise NotFound(f"No job did {ref} in a worktree.", f"{hint('jobs')} lists them.")
    if job.state != "ended":
        raise Refused(f"The job of {ref} has not ended.", "Wait for it, or cancel it.")
    return job


def _in_use(ctx: Context, job: Job) -> bool:
    """Whether a job or a session works in this job's worktree, or its task is still being checked."""
    root = Path(worktrees.root_of(job.worktree, job.branch))
    folders = [each.worktree or each.folder for each in store.live(ctx.tx)]
    folders += [each.folder for each in sessions.live(ctx.tx) if each.kind == "agent"]
    checking = tasks.known(ctx.tx, job.task).status == "checking"
    return checking or any(Path(folder).is_relative_to(root) for folder in folders)
