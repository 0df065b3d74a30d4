"""One list of all that waits on the human."""

from functools import cache, partial
from typing import Annotated, Literal

from msgspec import Struct

from agent_bridge.core.jobs.approvals import WANTS
from agent_bridge.core.tasks.lookup import task_of
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model import paging
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.tasks import Stuck
from agent_bridge.model.text import count, duration, joined, one_line, quote
from agent_bridge.store import deliveries, jobs, sessions, tasks

SHOWN = 400  # characters of each one's text
Kind = Literal["question", "permission", "blocked", "stalled", "paused", "task", "approval"]


class Need(Struct):
    kind: Kind
    ref: str
    session: str
    text: str
    since: float
    stuck: int  # tasks that cannot go on until this is settled
    cure: str  # the command that settles it
    age: float = 0
    reason: Stuck = ""  # of a task that the bridge has found stuck

    def render(self) -> str:
        subject = self.ref if self.ref == self.session else f"{self.ref} ({self.session})"
        facts = joined(", ", subject, duration(self.age), self.stuck and f"holds up {count(self.stuck, 'task')}")
        cut = len(self.text) > SHOWN and f"  The text is cut here; `agent-bridge {self._reader()}` has all of it."
        return joined("\n", f"{self.kind}: {facts}", quote(self.text[:SHOWN]), cut, f"  {self.cure}")

    def _reader(self) -> str:
        return "approvals" if self.kind == "approval" else f"read {self.ref}"


class Needs(Result):
    needs: list[Need]
    total: int = 0  # on all pages
    cursor: int | None = None  # for the next page

    def render(self) -> str:
        more = self.cursor and f"{self.cursor} of {self.total}. Next: agent-bridge needs --cursor {self.cursor}"
        return joined("\n\n", *(each.render() for each in self.needs), more) or "Nothing needs you."


def stuck_behind(ctx: Context, session: int) -> int:
    """Count the tasks that cannot go on without the session, each once."""
    own = [part.task for part in tasks.open_parts(ctx.tx, session, -1)]
    return len({*own, *tasks.waiting_behind(ctx.tx, *own)})


def _questions(ctx: Context) -> list[Need]:
    found = []
    held_up = cache(partial(stuck_behind, ctx))
    for each in deliveries.questions_to(ctx.tx, HUMAN):
        ref, asker = f"m{each.id}", sessions.name_of(ctx.tx, each.sender)
        cure = f"agent-bridge send --reply-to {ref} ANSWER"
        found.append(Need("question", ref, asker, each.text, each.at, held_up(each.sender), cure))
    return found


def _sessions(ctx: Context) -> list[Need]:
    found = []
    for each in map(ctx.hub.observe, sessions.unsettled(ctx.tx)):
        name = each.name
        if each.state == "waiting" and not each.job:
            text, cure = f"A dialog is open in {each.client}, in {each.folder}.", "Answer it in that window."
            found.append(Need("permission", name, name, text, each.since, stuck_behind(ctx, each.id), cure))
        if each.paused:
            text = f"Its wakes are paused, with {count(deliveries.count_unread(ctx.tx, each.id), 'unread message')}."
            cure = f"agent-bridge resume {name}"
            found.append(Need("paused", name, name, text, each.since, stuck_behind(ctx, each.id), cure))
    return found


def _tasks(ctx: Context) -> list[Need]:
    found = []
    mine = [part for part in tasks.open_parts(ctx.tx, HUMAN, -1) if part.offer]
    for part in mine + [part for part in tasks.stuck_parts(ctx.tx) if part.session != HUMAN]:
        task, name = task_of(ctx, part), sessions.name_of(ctx.tx, part.session)
        ref, stuck = f"t{task.id}", 1 + tasks.held_behind(ctx.tx, task.id)
        text = f"{task.title}\n{part.problem or one_line(part.result, 1000)}".strip()
        since = tasks.steps(ctx.tx, task.id, 1)[0][0]
        if part.session == HUMAN:
            found.append(Need("task", ref, name, text, since, stuck, f"agent-bridge report {ref} done --note RESULT"))
            continue
        cure = f"agent-bridge resume {ref} | send --reply-to {ref} TEXT | reassign {ref} SESSION | cancel {ref}"
        kind: Kind = "blocked" if part.status == "blocked" else "stalled"
        found.append(Need(kind, ref, name, text, since, stuck, cure, reason=part.stuck))
    return found


@op(reads=True)
def needs(
    ctx: Context,
    *,
    limit: Annotated[int, arg("At most this many", ge=1, le=1000)] = 50,
    cursor: Annotated[int, arg("From the page before", ge=0, le=10**15)] = 0,
) -> Needs:
    """List what waits on the human, with what holds up the most work first."""
    found = [need for each in (_questions, _sessions, _tasks, _approvals) for need in each(ctx)]
    for need in found:
        need.age = round(ctx.now - need.since)
    found.sort(key=lambda need: (-need.stuck, need.since))
    shown, following = paging.page(found[cursor:], limit, cursor)
    return Needs(shown, len(found), following)


def _approvals(ctx: Context) -> list[Need]:
    return [
        Need(
            "approval",
            f"a{each.id}",
            sessions.name_of(ctx.tx, each.session),
            f"It asks to {WANTS[each.kind]}:\n{each.detail}",
            each.at,
            stuck_behind(ctx, each.session),
            f"agent-bridge approvals | decide a{each.id} allow | decide a{each.id} deny --reason WHY",
        )
        for each in jobs.open_approvals(ctx.tx)
        if each.addressee == HUMAN
    ]
