"""Landing finished work, and listing the conflicts that lie ahead."""

from agent_bridge.core.landing.conflicts import Lookout
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, op
from agent_bridge.model.errors import Refused
from agent_bridge.model.landing import Conflict
from agent_bridge.model.text import listing
from agent_bridge.system import git, repos


def _here(ctx: Context) -> repos.Place:
    folder = ctx.caller.folder if ctx.caller.kind == "agent" else ctx.origin.folder or ctx.caller.folder
    place = repos.locate(folder)
    if not place.git_dir:
        raise Refused(f"{folder or 'This call'} is not in a git repository.", "Run it in the project's folder.")
    return place


class Conflicts(Result):
    conflicts: list[Conflict]

    def render(self) -> str:
        rows = [f"{' and '.join(each.branches)} conflict in {listing(each.files, 20)}" for each in self.conflicts]
        return "\n".join(rows) or "No two worktrees of this project conflict."


@op(reads=True)
async def conflicts(ctx: Context) -> Conflicts:
    """List the pairs of this project's worktrees that would not merge, counting uncommitted and new files."""
    try:
        return Conflicts(await ctx.hub.service(Lookout).look(_here(ctx).project))
    except git.GitFailed as error:
        raise Refused(f"Git could not compare the worktrees: {error}") from None
