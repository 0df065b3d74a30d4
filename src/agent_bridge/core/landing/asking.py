"""Turning a caller's tasks and branches into landings.

A landing moves a branch and runs the check outside any sandbox. So it needs a caller who could do that by hand,
or else the human's approval.
"""

import os
from contextlib import suppress
from difflib import get_close_matches

import psutil

from agent_bridge.core.jobs import approvals, consent
from agent_bridge.core.landing import queue
from agent_bridge.core.landing.branches import Branches
from agent_bridge.core.tasks import results
from agent_bridge.core.tasks.lookup import find_task
from agent_bridge.kernel.context import Context
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput, Forbidden, NotFound, Refused
from agent_bridge.model.hints import argument, setting
from agent_bridge.model.jobs import Job
from agent_bridge.model.landing import Landing
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.tasks import FINAL, Task
from agent_bridge.model.text import listing
from agent_bridge.runner import worktrees
from agent_bridge.store import jobs, landings, sessions, tasks
from agent_bridge.system import processes, repos


def needs_approval(ctx: Context, landing: Landing) -> bool:
    """Return whether the human must allow this caller this landing. One that may only read is refused."""
    me = ctx.caller
    if me.id == HUMAN:
        return False
    if me.kind == "remote":
        raise Forbidden("A session of another machine cannot land here.", "Ask a session of this machine.")
    if me.access == "read":
        raise Forbidden("You have read access, and landing changes a branch.", "Say what is ready to land instead.")
    if job := jobs.get(ctx.tx, me.id):  # it may take the work of its own jobs into its own worktree
        below = jobs.get(ctx.tx, landing.author or 0)
        is_its_own = below is not None and (below.supervisor, below.branch) == (me.id, landing.branch)
        return not (me.access == "edit" and job.branch == landing.target and is_its_own)
    return not (consent.acts_freely(me) and me.project == landing.project)


def new(ctx: Context, folder: str, branch: str, target: str) -> Landing:
    """Make the record of a landing for work that was done in that folder. It is not stored yet."""
    place, me = repos.locate(folder), ctx.caller
    top = place.root if place.project == place.common_dir else place.project  # a submodule's project is no checkout
    home = os.path.normpath(os.path.join(top, os.path.relpath(os.path.realpath(folder), place.root)))
    batch = f"{me.id}:{me.turn}" if me.turn else f"{me.id}@{ctx.now}"
    landing = Landing(0, place.project, home, branch, target, me.id, batch, "held", ctx.now, origin=ctx.origin.id)
    if me.id == HUMAN and ctx.origin.pid:
        landing.caller_pid, landing.caller_started = processes.identity(ctx.origin.pid)
        with suppress(psutil.Error, OSError):
            landing.search_path = psutil.Process(ctx.origin.pid).environ().get("PATH", "")
    return landing


def with_spawn(ctx: Context, job: Job, task: Task) -> None:
    """Have a new job's work land when it is done. If the job is held, the human's answer covers both."""
    if not job.target:
        raise Refused(f"No branch is checked out in {job.folder}, so there is none to land on.", "Check one out.")
    landing = new(ctx, job.folder, job.branch, job.target)
    landing.task, landing.author, landing.holds_result = task.id, job.session, True
    landing.batch = task.batch or f"t{task.id}"
    landings.add(ctx.tx, landing)
    if job.state != "held" and needs_approval(ctx, landing):
        _ask_human(ctx, [landing])
    else:
        queue.admit(ctx, landing)


def project_of(ctx: Context, ref: str) -> str:
    """Return the project of the task that a reference names, or nothing if it names none."""
    if not (parsed := refs.parse(ref)) or parsed.kind != "t":
        return ""
    if parsed.machine:
        raise Refused(f"The work of {ref} is on another machine.", "Land it there.")
    if not tasks.get(ctx.tx, parsed.number):  # it may be a branch's name
        return ""
    return _of_task(ctx, find_task(ctx, ref)).project


def _of_task(ctx: Context, task: Task) -> Landing:
    ref, parts = f"t{task.id}", tasks.parts(ctx.tx, task.id)
    if len(parts) != 1:
        raise Refused(f"{ref} has {len(parts)} assignees.", "Name their branches instead.")
    author, job = sessions.get(ctx.tx, parts[0].session), jobs.get(ctx.tx, parts[0].session)
    if author.kind == "remote":
        raise Refused(f"The work of {ref} is on another machine.", "Land it there.")
    if job and job.branch:
        checkout = worktrees.checkout_of(root := worktrees.root_of(job.worktree, job.branch))
        landing = new(ctx, os.path.join(checkout, os.path.relpath(job.worktree, root)), job.branch, job.target)
    elif task.status not in FINAL:
        raise Refused(f"{ref} is not done yet, so its branch is not known.", "Land it when its result has come.")
    elif branch := seen.branch if (seen := results.evidence_of(parts[0])) else author.branch:
        # The session's worktree may have gone since.
        landing = new(ctx, author.folder if os.path.isdir(author.folder) else author.project, branch, "")
    else:
        raise Refused(f"{ref} was not done on a git branch, so there is nothing to land.")
    if task.status in FINAL - {"done"}:
        raise Refused(f"{ref} ended as {task.status}.", f"To land its work all the same, name {landing.branch}.")
    landing.task, landing.author = task.id, author.id
    return landing


def resolve(ctx: Context, ref: str, folder: str, branches: Branches) -> Landing:
    """Return the landing that a reference stands for: one that is stored already, or a new one.

    A new one has a target only if that is known without git.
    """
    is_task = bool(project_of(ctx, ref))
    if is_task:
        landing = _of_task(ctx, find_task(ctx, ref))
    else:
        landing = new(ctx, folder, branches.find(ref) or ref.removeprefix("refs/heads/"), "")
    earlier = landings.of_branch(ctx.tx, landing.project, landing.branch)
    tip = branches.tips.get(landing.branch, "")
    if earlier and (earlier.is_open or (earlier.state == "landed" and not tip)):
        return earlier
    job = jobs.get(ctx.tx, landing.author or 0) if is_task else _job_of(ctx, landing)
    if not (tip or (job and job.branch)):
        close = get_close_matches(landing.branch, branches.tips, 5)
        hint = f"Did you mean {listing(close)}?" if close else "Name a task such as t7, or a branch."
        raise NotFound(f"There is no task or branch {landing.branch[:80]!r} in {landing.project}.", hint)
    if not is_task:
        landing.author = job.session if job else _session_on(ctx, landing)
        landing.target = job.target if job else ""
        if job and job.state != "ended" and tasks.open_parts(ctx.tx, job.session):
            landing.task = job.task  # what it has committed so far is neither finished nor checked
    if not (landing.task and tasks.known(ctx.tx, landing.task).status not in FINAL):
        landing.head = tip
    return landing


def _job_of(ctx: Context, landing: Landing) -> Job | None:
    candidates = [*jobs.with_worktrees(ctx.tx), *jobs.live(ctx.tx)]
    return next((each for each in reversed(candidates) if each.branch == landing.branch), None)


def _session_on(ctx: Context, landing: Landing) -> int | None:
    """Return the live session that has the branch checked out, and of several the one that was active last."""
    present = [each for each in sessions.live(ctx.tx) if each.project == landing.project and each.kind != "remote"]
    on_it = [each for each in present if repos.locate(each.folder).branch == landing.branch]
    return max(on_it, key=lambda each: each.active_at).id if on_it else None


def choose_target(ctx: Context, landing: Landing, into: str, started_from: str, branches: Branches) -> None:
    """Set a new landing's target. Work that started from a branch which has landed follows it to its target."""
    target = into.removeprefix("refs/heads/") or landing.target or started_from
    passed: set[str] = set()
    while not into and not branches.is_local(target) and target not in passed:
        passed.add(target)
        if (onward := landings.of_branch(ctx.tx, landing.project, target)) and onward.state == "landed":
            target = onward.target
    if not branches.is_local(target):
        problem = f"There is no branch {target[:80]!r}" if target else f"It is not known where {landing.ref} started"
        raise NotFound(f"{problem}.", f"Name a local branch to land on in {argument('land', 'into')}.")
    if target == landing.branch:
        raise BadInput(
            f"{landing.ref} is on {target} itself.", f"Name another branch to land on in {argument('land', 'into')}."
        )
    landing.target = target


def follow_stacks(fresh: list[Landing]) -> None:
    """Send a branch that started from another of the same call to that one's target."""
    by_branch = {(each.project, each.branch): each for each in reversed(fresh)}
    for landing in fresh:
        for _ in fresh:  # at most, in case the branches started from each other in a circle
            below = by_branch.get((landing.project, landing.target))
            if not below or below.target == landing.branch:
                break
            landing.target = below.target


def enqueue(ctx: Context, wanted: list[Landing], into: str) -> list[int]:
    """Store the new landings and revive those that wait. One approval covers all that need one. Returns their ids."""
    ids, held = [], []
    for landing in wanted:
        is_held = needs_approval(ctx, landing)
        current = landings.of_branch(ctx.tx, landing.project, landing.branch)
        if current and (current.is_open or current.id == landing.id):
            if current.is_open and into and current.target != into.removeprefix("refs/heads/"):
                cure = f"Withdraw that first, with {setting('land', cancel=True)}."
                raise Refused(f"{current.ref} is on its way to {current.target} already.", cure)
            if current.is_open and not is_held:
                queue.retry(ctx, current)
            ids.append(current.id)
            continue
        landings.add(ctx.tx, landing)
        ids.append(landing.id)
        if is_held:
            held.append(landing)
        else:
            queue.admit(ctx, landing)
    if held:
        _ask_human(ctx, held)
    return ids


def _ask_human(ctx: Context, held: list[Landing]) -> None:
    lines = [f"{ctx.caller.name} wants to land, in {held[0].project}:"]
    for each in held:
        commit = f"at {each.head[:10]}" if each.head else "once it is done"
        lines.append(f"{each.branch} {commit} on {each.target}")
    approval = approvals.ask_human(ctx, held[0].task or 0, "land", "\n".join(lines))
    for each in held:
        landings.update(ctx.tx, each, approval=approval.id)
