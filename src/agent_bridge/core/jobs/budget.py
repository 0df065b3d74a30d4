"""A project's `budget`: once its sessions have cost that much in a day, no job starts in it, and the human is told.

The cost comes from transcripts, which cannot be read inside a transaction. So a queued job waits for a fresh reading.
"""

from datetime import datetime
from typing import NamedTuple

from agent_bridge.core import usage
from agent_bridge.core.mail.posting import notify
from agent_bridge.core.tasks import lifecycle
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.errors import BridgeError, Refused
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.tasks import FINAL
from agent_bridge.model.usage import UsageQuestion, dollars
from agent_bridge.store import jobs, records, tasks
from agent_bridge.system import repos

FRESH_SECONDS = 10
PATIENCE_SECONDS = 600
CURE = "Jobs start again at midnight, or when the human raises `budget` in config.toml."


class Reading(NamedTuple):
    midnight: float  # from which the cost was counted
    cost: float
    fresh_until: float  # on the awake clock


class Budgets(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self.readings: dict[str, Reading] = {}  # by project
        # The projects that are being measured, each with whether a job has ended there since that began.
        self.measuring: dict[str, bool] = {}


def check(ctx: Context, folder: str) -> None:
    """Refuse a new job at once where the budget is already known to be spent."""
    if reason := _spent(ctx, folder):
        raise Refused(reason, CURE)


def allows(ctx: Context, folder: str) -> bool:
    """Say whether a queued job may start there now. If not, a new reading will admit the job or turn it away."""
    if ctx.config.project(folder).budget is None:
        return True
    project, budgets = _project(folder), ctx.hub.service(Budgets)
    if project in budgets.measuring:
        return False
    reading = budgets.readings.get(project)
    if reading and ctx.awake < reading.fresh_until and not _spent(ctx, folder):
        return True
    _begin_measuring(ctx, folder)
    return False


def on_moved(ctx: Context, event: events.Moved) -> None:
    """Measure again when a job has done its task, so that the next one is judged with this one's cost."""
    job = jobs.get(ctx.tx, event.part.session) if event.part.status in FINAL else None
    if job and event.part.status != "rejected" and ctx.config.project(job.folder).budget is not None:
        _begin_measuring(ctx, job.folder)


def _project(folder: str) -> str:
    return repos.locate(folder).project


def _midnight(now: float) -> float:
    return datetime.fromtimestamp(now).replace(hour=0, minute=0, second=0, microsecond=0).timestamp()


def _spent(ctx: Context, folder: str) -> str:
    """Return a sentence that says that today's budget is spent, or nothing if it is not known to be."""
    if (budget := ctx.config.project(folder).budget) is None:
        return ""
    reading = ctx.hub.service(Budgets).readings.get(project := _project(folder))
    if not reading or reading.midnight != _midnight(ctx.now) or reading.cost < budget:
        return ""
    return f"{project} has cost about {dollars(reading.cost)} today, and its budget is {dollars(budget)} a day."


def _begin_measuring(ctx: Context, folder: str) -> None:
    project, measuring = _project(folder), ctx.hub.service(Budgets).measuring
    is_under_way = measuring[project] = project in measuring
    if not is_under_way:
        ctx.hub.spawn(_measure(ctx.hub, project, folder))


async def _measure(hub: Runtime, project: str, folder: str) -> None:
    budgets, failure = hub.service(Budgets), ""
    try:
        while True:
            budgets.measuring[project] = False
            ctx = await hub.run(lambda ctx: ctx)
            question = UsageQuestion("client", _midnight(ctx.now), project=project)
            found, _ = await usage.measure(ctx, question, PATIENCE_SECONDS)
            if not budgets.measuring[project]:
                break
        budgets.readings[project] = Reading(question.since, found.totals.cost or 0, ctx.awake + FRESH_SECONDS)
    except BridgeError as error:
        failure = f"The project has a budget, and today's cost could not be read. {error}"
    finally:
        del budgets.measuring[project]
    await hub.run(lambda ctx: _act_on_reading(ctx, project, folder, failure))


def _act_on_reading(ctx: Context, project: str, folder: str, failure: str) -> None:
    # Queued jobs are looked at again after each commit that changes something.
    records.set_fact(ctx.tx, "budget measured", ctx.now)
    for job in jobs.live(ctx.tx):
        if job.state == "queued" and _project(job.folder) == project:
            spent = _spent(ctx, job.folder)
            if spent or (failure and ctx.config.project(job.folder).budget is not None):
                why = f"Its job could not start. {spent} {CURE}" if spent else f"Its job could not start. {failure}"
                for part in tasks.open_parts(ctx.tx, job.session):
                    lifecycle.turn_away(ctx, part, why)
    key, occasion = f"budget told {project}", f"{_midnight(ctx.now)} {ctx.config.project(folder).budget}"
    if (spent := _spent(ctx, folder)) and records.fact(ctx.tx, key) != occasion:
        records.set_fact(ctx.tx, key, occasion)
        notify(ctx, HUMAN, f"{spent} No new job starts there until midnight, unless you raise `budget` in config.toml.")
