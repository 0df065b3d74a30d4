"""Every operation. This list stands apart from `daemon/app.py` because the command line needs it without a daemon."""

from functools import cache
from typing import Any

from agent_bridge.kernel.declare import Op
from agent_bridge.machines import operations as machines
from agent_bridge.ops import (
    approvals,
    brief,
    documents,
    forget,
    jobs,
    landing,
    lookup,
    mail,
    names,
    needs,
    overview,
    read,
    search,
    settings,
    surveys,
    tasks,
    team,
    upkeep,
    usage,
)

OPERATIONS: tuple[Op[..., Any], ...] = (
    approvals.decide,
    approvals.approvals,
    brief.brief,
    brief.digest,
    documents.save,
    documents.ack,
    documents.docs,
    forget.forget,
    jobs.spawn,
    jobs.jobs,
    jobs.diff,
    jobs.prune,
    landing.land,
    landing.landings,
    landing.conflicts,
    lookup.show,
    lookup.snapshot,
    lookup.log,
    machines.link,
    machines.retire,
    machines.unlink,
    mail.send,
    mail.inbox,
    mail.watch,
    mail.cancel,
    mail.pause,
    mail.resume,
    names.alias,
    names.line,
    names.human,
    needs.needs,
    overview.overview,
    read.read,
    search.search,
    settings.settings,
    surveys.transcripts,
    surveys.projects,
    surveys.stats,
    surveys.index,
    tasks.delegate,
    tasks.report,
    tasks.tasks,
    tasks.reassign,
    team.who,
    team.me,
    team.group,
    team.handoff,
    upkeep.status,
    upkeep.archive,
    upkeep.backup,
    upkeep.export,
    usage.usage,
)


@cache
def operations() -> dict[str, Op[..., Any]]:
    """Return the operations by name, in alphabetical order."""
    by_name = {each.name: each for each in OPERATIONS}
    if len(by_name) != len(OPERATIONS):
        raise ValueError("Two operations have the same name.")
    return dict(sorted(by_name.items()))
