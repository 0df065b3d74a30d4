"""Landing finished work, and listing the conflicts that lie ahead."""

import asyncio
from dataclasses import replace
from typing import Annotated, Any

from msgspec import Struct

from agent_bridge.core.landing import asking, queue, telling
from agent_bridge.core.landing.branches import Branches
from agent_bridge.core.landing.conflicts import Lookout
from agent_bridge.core.mail.posting import if_interrupted, why_interrupted
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model.errors import BadInput, Forbidden, Refused
from agent_bridge.model.hints import hint
from agent_bridge.model.landing import Conflict, Landing, State, Status
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.text import joined, listing
from agent_bridge.store import jobs
from agent_bridge.store import landings as store
from agent_bridge.system import git, repos
from agent_bridge.views.delegation import Wait

MOST_LISTED = 20


def _folder(ctx: Context) -> str:
    return ctx.caller.folder if ctx.caller.kind == "agent" else ctx.origin.folder or ctx.caller.folder


def _project(ctx: Context) -> str:
    if not (place := repos.locate(_folder(ctx))).git_dir:
        raise Refused(f"{place.root or 'This call'} is not in a git repository.", "Run it in the project's folder.")
    return place.project


class LandingView(Struct):
    ref: str
    status: Status
    id: int
    state: State
    branch: str
    target: str
    text: str  # how it stands, in words
    files: list[str]  # that conflict
    output: str  # of a red check
    commit: str  # the target's first commit that holds it
    checked: bool  # whether a check passed before it landed
    mend_task: str | None


class Landings(Result):
    landings: list[LandingView]
    summary: str
    timed_out: bool = False
    interrupted: bool = False

    def render(self) -> str:
        return joined("\n", self.summary or "Nothing waits to land here.", self.interrupted and why_interrupted())


def _view(ctx: Context, landing: Landing, ref: str) -> LandingView:
    has_landed = landing.state == "landed"
    return LandingView(
        ref=ref,
        status=landing.status,
        id=landing.id,
        state=landing.state,
        branch=landing.branch,
        target=landing.target,
        text=telling.describe(ctx, landing),
        files=landing.files.splitlines() if landing.status == "conflict" else [],
        output=landing.output,
        commit=landing.merged if has_landed else "",
        checked=has_landed and bool(landing.checked),
        mend_task=f"t{landing.mend_task}" if landing.state == "mending" else None,
    )


def _shown(ctx: Context, ids: dict[str, int]) -> Landings:
    """Show each landing under the name by which the caller knows it."""
    found = {ref: store.get(ctx.tx, id) for ref, id in ids.items()}
    distinct = {each.id: each for each in found.values()}
    return Landings([_view(ctx, each, ref) for ref, each in found.items()], telling.summary(ctx, [*distinct.values()]))


@op(tool=True)
async def land(
    ctx: Context,
    refs: Annotated[list[str], arg("Tasks or branches")],
    *,
    into: Annotated[str, arg("Default: the branch it came from")] = "",
    wait: Wait = 0,
    cancel: Annotated[bool, arg("Withdraw these landings instead", hidden=True)] = False,
) -> Landings:
    """Merge finished work if the project's check passes. Conflicts and failures go back to the author.

    The target branch moves only to a commit that has passed, and its checkout follows. Landed branches and worktrees
    are removed. A landing that waits for your uncommitted files goes on by itself.
    """
    if not (refs := list(dict.fromkeys(filter(None, map(str.strip, refs))))):
        raise BadInput("Nothing is named to land.", "Name tasks such as t7, or branches.")
    projects = {ref: asking.project_of(ctx, ref) or _project(ctx) for ref in refs}
    try:
        wanted = await _resolve(ctx, projects, into.strip())
    except git.GitFailed as error:
        raise Refused(f"Git could not read the repository: {error}") from None

    def act(inner: Context) -> list[int]:
        mine = replace(inner, caller=ctx.caller, origin=ctx.origin)
        return _withdraw(mine, wanted) if cancel else asking.enqueue(mine, wanted, into.strip())

    shown = _shown(ctx, dict(zip(refs, await ctx.hub.run(act), strict=True)))
    if any(each.status == "queued" for each in shown.landings):
        shown.summary += "\nThe outcome will come as mail."
    shown.timed_out = wait > 0
    # Naming the authors lets their requests for approval end this wait, which would otherwise sit on them.
    authors = {each.author for each in wanted if each.author} - {ctx.caller.id}
    ctx.wait(wait, authors, [each.task for each in wanted if each.task])
    return shown


async def _resolve(ctx: Context, projects: dict[str, str], into: str) -> list[Landing]:
    branches = {project: await asyncio.to_thread(Branches, project) for project in set(projects.values())}
    wanted = [asking.resolve(ctx, ref, _folder(ctx), branches[project]) for ref, project in projects.items()]
    fresh = [each for each in wanted if not each.id]

    def start_of(landing: Landing) -> str:
        return "" if into or landing.target else branches[landing.project].started_from(landing.branch)

    for landing, start in zip(fresh, await asyncio.to_thread(lambda: list(map(start_of, fresh))), strict=True):
        asking.choose_target(ctx, landing, into, start, branches[landing.project])
    asking.follow_stacks(fresh)
    return wanted


def _withdraw(ctx: Context, named: list[Landing]) -> list[int]:
    for each in named:
        if not (each.id and (landing := store.get(ctx.tx, each.id)).is_open):
            raise Refused(f"{each.ref} is not waiting to land.", f"{hint('landings')} lists what is.")
        if ctx.caller.id not in (HUMAN, landing.asker):
            raise Forbidden(f"Someone else asked to land {each.ref}.", "Ask them, or the human.")
        queue.withdraw(ctx, landing, "It was withdrawn.")
        if ctx.caller.id == landing.asker and not landing.holds_result:
            store.update(ctx.tx, landing, notice=0)
    telling.tell(ctx)
    return [each.id for each in named]


@land.waits
def _until_at_rest(ctx: Context, so_far: Landings, _: dict[str, Any]) -> Landings | None:
    """End the wait once nothing will happen without somebody's help. The result then takes the place of the mail."""
    found = [store.get(ctx.tx, each.id) for each in so_far.landings]
    now = _shown(ctx, {each.ref: each.id for each in so_far.landings})
    if all(_is_at_rest(ctx, each) for each in found):
        ctx.carried += telling.told_directly(ctx, found)
        return now
    # If the time runs out, the result so far is what the caller gets.
    so_far.landings, so_far.summary = now.landings, f"{now.summary}\nThe outcome will come as mail."
    return if_interrupted(ctx, so_far)


def _is_at_rest(ctx: Context, landing: Landing) -> bool:
    with_a_session = landing.state == "mending" and not jobs.get(ctx.tx, landing.author or 0)
    return not landing.is_open or landing.is_stuck or with_a_session


@op(reads=True)
def landings(ctx: Context) -> Landings:
    """List what waits to land in this project, and the latest landings that have ended."""
    found = store.under_way(ctx.tx, project := _project(ctx)) + store.ended(ctx.tx, project, most=MOST_LISTED)
    views = [_view(ctx, each, each.ref) for each in found]
    return Landings(views, "\n".join(each.text for each in views))


class Conflicts(Result):
    conflicts: list[Conflict]

    def render(self) -> str:
        rows = [f"{' and '.join(each.branches)} conflict in {listing(each.files, 20)}" for each in self.conflicts]
        return "\n".join(rows) or "No two worktrees of this project conflict."


@op(reads=True)
async def conflicts(ctx: Context) -> Conflicts:
    """List the pairs of this project's worktrees that would not merge, counting uncommitted and new files."""
    try:
        return Conflicts(await ctx.hub.service(Lookout).look(_project(ctx)))
    except git.GitFailed as error:
        raise Refused(f"Git could not compare the worktrees: {error}") from None
