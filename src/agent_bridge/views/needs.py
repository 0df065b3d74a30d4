"""All that waits on the human, each with the command that settles it."""

from functools import cache, lru_cache, partial
from textwrap import indent
from typing import Literal

from msgspec import Struct

from agent_bridge.core import exclusion
from agent_bridge.core.handoff import on_limit
from agent_bridge.core.jobs.approvals import WANTS
from agent_bridge.core.sessions import limits
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.hints import Blank, Hint, commands, hint
from agent_bridge.model.limits import until
from agent_bridge.model.sessions import BRIDGE, HUMAN
from agent_bridge.model.tasks import Stuck
from agent_bridge.model.text import count, duration, joined, listing, one_line, quote
from agent_bridge.store import deliveries, jobs, landings, sessions, tasks

SHOWN = 400  # characters of each one's text
Kind = Literal["question", "permission", "blocked", "stalled", "paused", "limited", "task", "approval", "landing"]


class Need(Struct):
    kind: Kind
    ref: str
    session: str
    text: str
    since: float
    stuck: int  # tasks that cannot go on until this is settled
    cure: str  # the commands that settle it, one on each line
    age: float = 0
    reason: Stuck = ""  # of a task that the bridge has found stuck
    project: str = ""  # of its session

    def render(self) -> str:
        subject = self.ref if self.ref == self.session else f"{self.ref} ({self.session})"
        facts = joined(", ", subject, duration(self.age), self.stuck and f"holds up {count(self.stuck, 'task')}")
        cut = len(self.text) > SHOWN and f"  The text is cut here; {self._whole()} has all of it."
        text = self.text[:SHOWN] if self.kind in ("limited", "paused") else quote(self.text[:SHOWN])
        return joined("\n", f"{self.kind}: {facts}", text, cut, indent(self.cure, "  "))

    def _whole(self) -> Hint:
        return hint("approvals") if self.kind == "approval" else hint("read", ref=self.ref)


def gather(ctx: Context) -> list[Need]:
    """Return every need, with what holds up the most work first."""
    found = [need for each in (_questions, _sessions, _limits, _approvals, _landings) for need in each(ctx)]
    for need in found:
        need.project = need.project or sessions.project_of(ctx.tx, need.session)
    found += ctx.hub.service(TaskNeeds).all(ctx)
    if exclusion.may_hide(ctx):
        found = [need for need in found if not exclusion.hides(ctx, need.ref, need.session)]
    for need in found:
        need.age = round(ctx.now - need.since)
    return sorted(found, key=lambda need: (-need.stuck, need.since))


def stuck_behind(ctx: Context, session: int) -> int:
    """Count the tasks that cannot go on without the session, each once."""
    own = tasks.open_ids(ctx.tx, session)
    return len({*own, *tasks.waiting_behind(ctx.tx, *own)})


def _questions(ctx: Context) -> list[Need]:
    found = []
    held_up = cache(partial(stuck_behind, ctx))
    for each in deliveries.questions_to(ctx.tx, HUMAN):
        ref, asker = f"m{each.id}", sessions.name_of(ctx.tx, each.sender)
        cure = commands(hint("send", reply_to=ref, text=Blank("ANSWER")))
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
            cure = commands(hint("resume", ref=name))
            found.append(Need("paused", name, name, text, each.since, stuck_behind(ctx, each.id), cure))
    return found


def _limits(ctx: Context) -> list[Need]:
    found = []
    for each in sessions.limited(ctx.tx):
        held = [f"t{part.task}" for part in tasks.open_parts(ctx.tx, each.id) if part.stuck == "limited"]
        if not held and (each.job or each.handoff or each.successor or each.gone):
            continue
        fate = "Carries on when the limit is over" if limits.waits_for_reset(ctx, each) else "Waiting"
        text = joined(
            "\n",
            f"It is at its usage limit {until(each.resets_at, ctx.now)}.",
            held and f"{fate}: {listing(held)}.",
            not held and each.doing and f"It was on: {each.doing!r}",
            f"{each.client} says: {each.limit_text!r}",
        )
        stuck = stuck_behind(ctx, each.id)
        found.append(
            Need("limited", each.name, each.name, text, each.limited_at, stuck, commands(*on_limit.cures(ctx, each)))
        )
    return found


class TaskNeeds(Service):
    """Keeps the needs of tasks until a task is written. The board asks for them after every message."""

    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self._kept: list[Need] | None = None

    def all(self, ctx: Context) -> list[Need]:
        if not tasks.report_changes(ctx.tx, self._drop) or self._kept is None:
            self._kept = _tasks(ctx)
        return self._kept

    def _drop(self, _task: int) -> None:
        self._kept = None


def _tasks(ctx: Context) -> list[Need]:
    found = []
    for each in tasks.held_up(ctx.tx):
        ref, stuck = f"t{each.task}", 1 + (tasks.held_behind(ctx.tx, each.task) if each.has_followers else 0)
        text = f"{each.title}\n{each.problem or one_line(each.result, 1000)}".strip()
        if each.session == HUMAN:
            cure = commands(hint("report", task=ref, status="done", note=Blank("RESULT")))
            found.append(Need("task", ref, each.name, text, each.since, stuck, cure))
            continue
        name = each.address if each.session == BRIDGE else each.name  # the bridge only holds it for the pool
        kind: Kind = "blocked" if each.status == "blocked" else "stalled"
        cure = _cure_of_stuck(ref, each.stuck, each.pool)
        found.append(Need(kind, ref, name, text, each.since, stuck, cure, reason=each.stuck, project=each.project))
    return found


@lru_cache(maxsize=1024)  # spelling four commands takes longer than all else that is done for a task
def _cure_of_stuck(ref: str, reason: Stuck, pool: str) -> str:
    resume, reassign = hint("resume", ref=ref), hint("reassign", task=ref, to=Blank("SESSION"))
    if reason == "check":
        return f"Mend the check, then: {commands(resume)}"
    if reason == "nobody_free":
        return f"Open a member of #{pool}, or: {commands(reassign)}"
    return commands(resume, hint("send", reply_to=ref, text=Blank("TEXT")), reassign, hint("cancel", ref=ref))


def _approvals(ctx: Context) -> list[Need]:
    return [
        Need(
            "approval",
            f"a{each.id}",
            sessions.name_of(ctx.tx, each.session),
            f"It asks to {WANTS[each.kind]}:\n{each.detail}",
            each.at,
            stuck_behind(ctx, each.session),
            commands(
                hint("approvals"),
                hint("decide", approval=f"a{each.id}", decision="allow"),
                hint("decide", approval=f"a{each.id}", decision="deny", reason=Blank("WHY")),
            ),
        )
        for each in jobs.open_approvals(ctx.tx)
        if each.addressee == HUMAN
    ]


def _landings(ctx: Context) -> list[Need]:
    """List those that wait for the target's checkout, which only its owner can clear."""
    return [
        Need(
            "landing",
            each.ref,
            sessions.name_of(ctx.tx, each.author or each.asker),
            f"It waits to land on {each.target}. {each.note}",
            each.at,
            0,
            f"It lands by itself. To give it up: {commands(hint('land', cancel=True, refs=each.ref))}",
            project=each.project,
        )
        for each in landings.under_way(ctx.tx)
        if each.state == "queued" and each.note
    ]
