"""Takes secrets out of what a job's runner reports, before any of it is stored. The job's files keep the true bytes."""

from msgspec.structs import replace

from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.jobs import Job, Outcome
from agent_bridge.search.masking import mask

OUTPUT_KEPT = 8_000
# More is masked than is kept, so that the cut cannot part a secret from the name or header that gives it away.
OUTPUT_MASKED = 2 * OUTPUT_KEPT


class JobOutput(Service):
    """Holds the end of each running job's true output, in memory only.

    Output comes in pieces, and a piece may end in the middle of a secret. So the pieces are masked together.
    """

    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self.tails: dict[int, str] = {}


def output_with(ctx: Context, job: Job, more: str) -> str:
    """Return the masked end of the job's output, with a new piece added."""
    if not more:
        return job.output
    tails = ctx.hub.service(JobOutput).tails
    tail = tails[job.session] = (tails.get(job.session, job.output) + more)[-OUTPUT_MASKED:]
    return mask(tail)[-OUTPUT_KEPT:]


def drop_output(ctx: Context, session: int) -> None:
    ctx.hub.service(JobOutput).tails.pop(session, None)


def masked(outcome: Outcome) -> Outcome:
    return replace(outcome, text=mask(outcome.text), changes=mask(outcome.changes))
