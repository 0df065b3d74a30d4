"""Asking the indexer process about tokens and cost."""

from agent_bridge.core import history
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import Unavailable
from agent_bridge.model.usage import Tally, UsageAnswer, UsageQuestion
from agent_bridge.search.history import PATIENCE_SECONDS
from agent_bridge.store import jobs as store

JOBS_PATIENCE_SECONDS = 3


async def measure(
    ctx: Context, question: UsageQuestion, patience: float = PATIENCE_SECONDS
) -> tuple[UsageAnswer, int | None]:
    """Return the sums and, if transcripts were still being read when patience ran out, the percentage read."""
    if not history.has_folders(ctx) and not (ctx.hub.home / "usage.db").exists():
        return UsageAnswer(Tally(), {}, [], 0), None
    if question.by == "task" and not question.stretches:
        question.stretches = store.task_stretches(ctx.tx, question.since, question.until)
    return await history.ask(ctx, question, UsageAnswer, patience)


async def spent(ctx: Context, project: str, since: float) -> Tally:
    """Return what the sessions of a project have used since then. An empty path means all projects."""
    answer, _ = await measure(ctx, UsageQuestion("client", since, project=project))
    return answer.totals


async def of_jobs(ctx: Context, sessions: list[int]) -> dict[int, Tally]:
    """Return what each of these jobs has used, by its session. Leave out those for which it cannot be said soon."""
    stretches = [stretch for session in sessions if (stretch := store.job_stretch(ctx.tx, session))]
    if not stretches:
        return {}
    question = UsageQuestion("task", min(each.start for each in stretches), stretches=stretches)
    question.sessions = [each.session for each in stretches]
    try:
        answer, percent = await measure(ctx, question, JOBS_PATIENCE_SECONDS)
    except Unavailable:  # the jobs themselves can still be listed
        return {}
    return {int(label): tally for label, tally in answer.groups.items() if label and percent is None}
