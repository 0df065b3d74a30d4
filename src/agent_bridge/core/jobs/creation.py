"""What `spawn` and a handoff share when they make a job."""

import msgspec

from agent_bridge.core.jobs import admission, approvals, budget
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import BadInput, Refused
from agent_bridge.model.hints import argument
from agent_bridge.model.jobs import Ask, Job
from agent_bridge.model.text import joined
from agent_bridge.store import jobs, landings, sessions, tasks

MOST_UNDER_WAY = 64  # each has a runner, also while it is queued
MOST_ASKED = 4_000  # characters of a prompt that a request for approval copies


def check(ctx: Context, depth: int, model: str, folder: str) -> None:
    """Refuse a job for which there is no room or no budget."""
    if depth > ctx.config.jobs.depth:
        raise Refused(f"Jobs nest only {ctx.config.jobs.depth} deep.", "Do this yourself.")
    if len(jobs.live(ctx.tx)) >= MOST_UNDER_WAY:
        raise Refused(f"{MOST_UNDER_WAY} jobs are under way or queued.", "Wait for some, or cancel some.")
    if model.startswith("-") or "\0" in model:
        raise BadInput(
            f"{model!r} is not a model's name.", f"Leave {argument('spawn', 'model')} out for the client's default."
        )
    budget.check(ctx, folder)


def free_name(ctx: Context, client: str) -> str:
    return sessions.free_name(ctx.tx, f"{client.partition('-')[0]}-job")


def announce(ctx: Context, job: Job) -> str:
    """Ask the human about a new job that is held. Returns what its caller can expect."""
    if job.state == "held":
        return f"it starts once the human allows a{_ask_human(ctx, job)}"
    if (task := tasks.known(ctx.tx, job.task)).waits_for == "consent":
        return "it starts once the human allows its check"
    if task.status == "pending":
        return "it starts once the tasks before it are done"
    if ctx.config.project(job.folder).budget is not None:
        return "it starts in its turn, if today's budget allows"
    return "it is starting" if job.session in admission.admitted(ctx) else "it is queued behind other jobs"


def _ask_human(ctx: Context, job: Job) -> int:
    name, kept, has_worktree = ctx.caller.name, tasks.kept_prompt(ctx.tx, job.task), bool(job.worktree)
    prompt = kept.start[:MOST_ASKED]
    if len(kept) > MOST_ASKED:
        prompt += f"\nThe prompt is cut here. Read all of it in t{job.task} before you allow this."
    wanted = {"by": name, "client": job.client, "access": job.granted, "worktree": has_worktree, "prompt": prompt}
    profile = job.profile and f"and the profile {job.profile}"
    terms = joined(" ", f"{job.granted} access", has_worktree and "in a worktree", profile)
    if landings.of_task(ctx.tx, job.task):
        terms += f", and its work is to land on {job.target}"
    detail = f"{name} wants a {job.client} job with {terms}:\n{prompt}"
    return approvals.request(ctx, job, 0, Ask("spawn", "spawn", detail, msgspec.json.encode(wanted).decode())).id
