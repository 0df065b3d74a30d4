"""Removing the worktrees and branches of work that has landed. Whatever may exist nowhere else is kept."""

import asyncio

from agent_bridge.core.landing.branches import Branches
from agent_bridge.kernel.context import Runtime
from agent_bridge.model.jobs import Job
from agent_bridge.model.landing import Landing
from agent_bridge.runner import removal
from agent_bridge.store import jobs, landings, sessions
from agent_bridge.store.database import Tx
from agent_bridge.system import repos


def owner(tx: Tx, landing: Landing) -> Job | None:
    """Return the job that the landing's branch was made for, or that has carried its work on."""
    job = jobs.get(tx, landing.author or 0)
    return job if job and job.branch == landing.branch else None


async def clear_away(hub: Runtime, arrived: list[Landing]) -> dict[int, str]:
    """Remove what can go. Returns, by landing, a sentence about what was kept, or nothing."""
    tx, project = hub.store.tx, arrived[0].project
    owners = {each.id: owner(tx, each) for each in arrived}
    inhabited = {repos.locate(each.folder).root for each in sessions.live(tx) if each.project == project}
    targets = {each.target for each in landings.under_way(tx, project)}

    def remove_all() -> dict[int, str]:
        branches, notes = Branches(project), {}
        for each in arrived:
            job = owners[each.id]
            if each.branch in targets:
                reason = "other work is to land on it"
            elif not job:
                reason = branches.remove(each.branch, each.head, inhabited)
            elif job.state != "ended" or repos.locate(job.worktree).root in inhabited - {project}:
                reason = "it is in use"
            else:
                reason = removal.remove(job.folder, job.worktree, job.branch, each.target)
            notes[each.id] = f"The branch {each.branch} is kept: {reason}." if reason else ""
        return notes

    return await asyncio.to_thread(remove_all)
