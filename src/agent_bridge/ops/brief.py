"""Catching up: a session's open work, and what has happened in a project."""

from typing import Annotated

from agent_bridge.core import history
from agent_bridge.core.mail import addresses
from agent_bridge.core.sessions.brief import build
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.text import joined
from agent_bridge.model.times import moment
from agent_bridge.store import digest as store
from agent_bridge.views import digest as digests
from agent_bridge.views.digest import Digest

FIRST_DIGEST = 86_400  # how far it looks back if the human has never read one


class Brief(Result):
    of: str
    text: str
    digest: Digest | None = None

    def render(self) -> str:
        own = self.text or (self.of != "project" and f"{self.of} has nothing open.")
        return joined("\n\n", own, self.digest and self.digest.render())


@op(tool=True, reads=True)
async def brief(
    ctx: Context,
    of: Annotated[str | None, arg("A session or `project`; default me")] = None,
    *,
    since: Annotated[str, arg("Such as 12h")] = "",
) -> Brief:
    """Catch up after a compaction or absence: open work, and what happened in the project."""
    result = Brief("project", "")
    if of != "project":
        subject = addresses.session(ctx, of or "me")
        result = Brief(subject.name, build(ctx, subject, f"Open work of {subject.name}.", quotes=True))
    is_asked_for = of == "project" or bool(since)
    project = addresses.project(ctx)
    if is_asked_for or (project and not of):
        found = await digests.build(ctx, project, _start(ctx, project, since), is_short=not is_asked_for)
        found.for_model = ctx.caller.kind == "agent"
        if is_asked_for:
            await digests.add_cost(ctx, found)
        if is_asked_for or found.sections:
            result.digest = found
    return result


@op()
async def digest(
    ctx: Context,
    *,
    since: Annotated[str, arg("A date, or an age such as 12h; by default since you last looked")] = "",
    scope: history.Scope = "project",
    folder: history.Folder = "",
    all: Annotated[bool, arg("Every line, and not just one screen")] = False,
    seen: Annotated[bool, arg("Start the next digest from now")] = True,
) -> Digest:
    """Say what has happened in this project: what needs you, what failed, what landed and what it cost."""
    project = history.project_in_scope(ctx, scope, folder)
    found = await digests.build(ctx, project, _start(ctx, project, since), in_full=all)
    await digests.add_cost(ctx, found)
    # A look at a shorter stretch leaves a part unseen, so the next digest must still cover it.
    if seen and ctx.caller.id == HUMAN and found.since <= (store.last_look(ctx.tx, project) or ctx.now):
        await ctx.hub.run(lambda writing: store.note_look(writing.tx, project, found.at))
    return found


def _start(ctx: Context, project: str, since: str) -> float:
    return moment(since, ctx.now) or store.last_look(ctx.tx, project) or ctx.now - FIRST_DIGEST
