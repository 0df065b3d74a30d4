"""Takes secrets out of what a job's runner reports, before any of it is stored. The job's files keep the true bytes."""

from msgspec.structs import replace

from agent_bridge.core.jobs import commands
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.jobs import Job, Outcome, Report
from agent_bridge.search.masking import Masking, mask, mask_command
from agent_bridge.store import jobs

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
    tail = ctx.hub.service(JobOutput).tails[job.session] = _tail(ctx.hub, job, more)
    return mask(tail)[-OUTPUT_KEPT:]


def _tail(hub: Runtime, job: Job, more: str) -> str:
    return (hub.service(JobOutput).tails.get(job.session, job.output) + more)[-OUTPUT_MASKED:]


def needed_for(hub: Runtime, session: int, report: Report) -> list[Masking]:
    """List the texts of any length that hearing this report will mask."""
    needed: list[Masking] = []
    if report.output and (job := jobs.get(hub.store.tx, session)):
        needed.append((mask, _tail(hub, job, report.output)))
    if report.outcome:
        needed += [(mask, report.outcome.text), (mask, report.outcome.changes)]
    for ask in report.asks.values():
        needed += [(mask_command, commands.asked_for(ask) or ask.detail), (mask_command, ask.request)]
    return needed


def drop_output(ctx: Context, session: int) -> None:
    ctx.hub.service(JobOutput).tails.pop(session, None)


def masked(outcome: Outcome) -> Outcome:
    return replace(outcome, text=mask(outcome.text), changes=mask(outcome.changes))
