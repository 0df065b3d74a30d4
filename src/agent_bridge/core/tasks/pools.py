"""A task for `any:#group` waits until one member of the group is free, and only that member has it."""

from collections import defaultdict

from agent_bridge.core.mail import addresses
from agent_bridge.core.mail.addresses import POOL, Address
from agent_bridge.core.tasks import lifecycle
from agent_bridge.core.tasks.lookup import task_of
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.sessions import BRIDGE, Session
from agent_bridge.model.tasks import Stuck, Task
from agent_bridge.model.text import duration
from agent_bridge.store import groups, tasks


def resolve(ctx: Context, to: str) -> Address:
    """Return whom a task is for. A pool's address lists all who could take it."""
    if not to.strip().lower().startswith(POOL) or addresses.find_session(ctx, to):
        return addresses.resolve(ctx, to)
    name = addresses.group(ctx, to.strip()[len(POOL) :].strip())
    return Address(f"{POOL}#{name}", _members(ctx, name, ctx.caller.id))


def group_of(address: Address) -> str:
    """Return the pool's group, or nothing if the address is not a pool's."""
    return address.name.removeprefix(f"{POOL}#") if address.name.startswith(f"{POOL}#") else ""


def _members(ctx: Context, pool: str, delegator: int = 0) -> list[Session]:
    """A job has one task of its own, and the human and lines are never idle, so none of those takes pooled work."""
    return [
        each
        for each in groups.members(ctx.tx, pool)
        if each.kind in ("agent", "script", "remote") and not each.job and each.id != delegator
    ]


def _is_free(ctx: Context, member: Session) -> bool:
    if member.paused or member.limit_text:
        return False
    if (awaited := ctx.hub.blocked_on(member.id)) is not None:
        return not awaited  # it waits for mail, and not for a task of its own
    return ctx.hub.observe(member).state == "idle" and ctx.hub.can_wake(member)


def share_out(ctx: Context) -> None:
    """Give each waiting task, oldest first, to the member that has been free for longest."""
    holders = set(tasks.pool_holders(ctx.tx))
    by_pool: defaultdict[str, list[Task]] = defaultdict(list)
    for task in tasks.waiting_for_members(ctx.tx):
        by_pool[task.pool].append(task)
    for pool, waiting in by_pool.items():
        members = _members(ctx, pool)
        free = sorted((each for each in members if each.id not in holders and _is_free(ctx, each)), key=_idle_since)
        for task in waiting:
            if not (free or tasks.last_step(ctx.tx, task.id, "rejected") or not members):
                continue
            unwilling = tasks.stepped_by(ctx.tx, task.id, "rejected") | {task.delegator}
            if member := next((each for each in free if each.id not in unwilling and _is_back(ctx, task, each)), None):
                free.remove(member)
                holders.add(member.id)
                lifecycle.give_to_member(ctx, task, member)
            elif all(each.id in unwilling for each in members):
                _give_up(ctx, task)


def _is_back(ctx: Context, task: Task, member: Session) -> bool:
    """A machine's report that its member has gone can arrive before the presence that shows it."""
    returned = tasks.last_step(ctx.tx, task.id, "returned") if member.kind == "remote" else None
    return not returned or returned[1] != member.id or member.since > returned[0]


def _idle_since(member: Session) -> float:
    return member.since


def _give_up(ctx: Context, task: Task) -> None:
    reasons = [f"{who}: {note}" for _, who, status, _, note in tasks.steps(ctx.tx, task.id) if status == "rejected"]
    why = f"No member of #{task.pool} is left who has not rejected it."
    lifecycle.move(ctx, task, tasks.parts(ctx.tx, task.id)[0], "rejected", "\n".join([why, *reasons]), by=BRIDGE)


def on_limited(ctx: Context, event: events.Limited) -> None:
    _take_from(ctx, event.session, "limited", "has reached its usage limit")


def on_disconnected(ctx: Context, event: events.Disconnected) -> None:
    if not ctx.hub.observe(event.session).live:
        _take_from(ctx, event.session, "offline", "went offline")


def _take_from(ctx: Context, member: Session, reason: Stuck, what: str) -> None:
    for part in tasks.open_parts(ctx.tx, member.id):
        if task_of(ctx, part).pool:
            lifecycle.flag(ctx, part, reason, f"{member.name} {what}")


def sweep(ctx: Context) -> float | None:
    """Tell the delegator of a task whose pool has done nothing for long. Returns when to look again."""
    limit, at_work, ahead = ctx.config.stall_after, set(tasks.pool_holders(ctx.tx).values()), []
    for task in tasks.waiting_for_members(ctx.tx):
        [part] = tasks.parts(ctx.tx, task.id)
        if part.stuck:
            continue
        if task.pool in at_work:
            lifecycle.unstick(ctx, part)
        if part.heard + limit <= ctx.awake:
            lifecycle.flag(ctx, part, "nobody_free", f"no member of #{task.pool} has been free for {duration(limit)}")
        else:
            ahead.append(part.heard + limit)
    return min(ahead, default=None)


class Pools(Service):
    """While a task waits, this looks for a free member whenever anything has happened to a session."""

    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self._waiting = self._due = False

    async def start(self) -> None:
        self.hub.store.on_commit.append(self._committed)
        self.hub.on_news.append(self._look_soon)
        self._committed()

    def _committed(self) -> None:
        self._waiting = bool(tasks.waiting_for_members(self.hub.store.tx, 1))
        self._look_soon()

    def _look_soon(self) -> None:
        if self._waiting and not self._due:
            self._due = True
            self.hub.spawn(self._look())

    async def _look(self) -> None:
        self._due = False
        await self.hub.run(share_out)
