"""Sessions as other machines see them, and theirs as we keep them: a `remote` record called `name@machine`."""

from msgspec.structs import replace

from agent_bridge.core import exclusion
from agent_bridge.core.mail.addresses import BROADCAST_REACH
from agent_bridge.core.tasks import lifecycle
from agent_bridge.kernel.context import Context
from agent_bridge.machines.packets import MOST_SESSIONS, Who
from agent_bridge.model.sessions import HUMAN, Session, slug
from agent_bridge.model.text import one_line
from agent_bridge.store import machines, sessions, tasks

SKEW_VARIES = 1.0  # seconds, with the time that each heartbeat takes to come


def machine_of(session: Session) -> str:
    return session.name.partition("@")[2]


def bare_name(session: Session) -> str:
    return session.name.partition("@")[0]


def describe(each: Session) -> Who:
    assert each.kind != "remote"
    access = each.access if each.job and each.access != "edit" else ""
    state, limited_until = ("waiting", each.resets_at) if each.state == "limited" else (each.state, None)
    details = (each.folder[:300], each.branch[:100], each.title, each.status, access, limited_until)
    return Who(each.id, each.name, each.kind, each.client, state, each.since, *details)  # type: ignore[arg-type]


def ours(ctx: Context) -> list[Who]:
    found = sessions.lines(ctx.tx) + sessions.recent(ctx.tx, ctx.now - BROADCAST_REACH, MOST_SESSIONS, remote=False)
    listed = [ctx.hub.observe(each) for each in [sessions.get(ctx.tx, HUMAN), *found[:MOST_SESSIONS]]]
    return [describe(replace(each, title="", status="") if exclusion.covers(ctx, each) else each) for each in listed]


def named(ctx: Context, full_name: str) -> Session | None:
    """An alias of one of our own sessions does not count, and gives way when the name is taken."""
    found = sessions.named(ctx.tx, full_name)
    return found if found and found.kind == "remote" else None


def find(ctx: Context, machine: str, name: str) -> Session:
    """The record for that name, made bare if we have not heard of it. A machine never reuses a name."""
    full = f"{name}@{machine}"
    return named(ctx, full) or sessions.add(ctx.tx, full, "remote")


def recognise(ctx: Context, machine: str, epoch: str, id: int, name: str) -> Session:
    """As `find`, but a session that has just been renamed is known by its id."""
    if session := named(ctx, f"{name}@{machine}"):
        return session
    renamed = sessions.with_native_id(ctx.tx, f"{machine}/{epoch}/{id}")
    return renamed[0] if renamed else find(ctx, machine, name)


def learn(ctx: Context, machine: str, epoch: str, who: Who, active_at: float = 0) -> Session:
    """Keep all but its state, which only a fresh heartbeat can tell. `active_at` is for old news of it."""
    store, name = f"{machine}/{epoch}/", f"{who.name}@{machine}"
    session = recognise(ctx, machine, epoch, who.id, who.name)
    if session.native_id and not session.native_id.startswith(store):
        for part in tasks.open_parts(ctx.tx, session.id):
            lifecycle.flag(ctx, part, "remote", f"{machine} has a new store, which may not hold this task")
    if not named(ctx, name):
        sessions.rename(ctx.tx, session, name)
    if who.kind == "human" and not named(ctx, f"human@{machine}"):
        sessions.rename(ctx.tx, session, f"human@{machine}")
        sessions.rename(ctx.tx, session, name)
    client = slug(who.client, 24) or who.kind
    sessions.update(
        ctx.tx,
        session,
        native_id=f"{store}{who.id}",
        client="remote-human" if "human" in client else client,  # never our own human
        folder=one_line(who.folder, 300),
        project=f"{one_line(who.folder, 300)}@{machine}",
        branch="-".join(one_line(who.branch).split()),  # as in git, so that it cannot be a sentence
        title=one_line(who.title),
        status=one_line(who.status, 200),
        access=who.access,
    )
    if who.kind in ("agent", "script") and session.active_at < (active_at or ctx.now) - BROADCAST_REACH:
        sessions.update(ctx.tx, session, active_at=active_at or ctx.now)
    return session


def take_whole(ctx: Context, machine: str, epoch: str, listed: list[Who], skew: float) -> None:
    """Take a machine's list of all its sessions. Any other session of that machine is offline."""
    machines.add(ctx.tx, machine)
    heard_of = take_changes(ctx, machine, epoch, listed, skew)
    take_offline(ctx, [each for each in machines.sessions_of(ctx.tx, machine) if each.id not in heard_of])


def take_changes(ctx: Context, machine: str, epoch: str, listed: list[Who], skew: float) -> set[int]:
    """Take a machine's word for some of its sessions, and return our ids for them."""
    ids = set()
    for who in listed:
        session = learn(ctx, machine, epoch, who)
        ids.add(session.id)
        sessions.update(ctx.tx, session, name=f"{who.name}@{machine}")  # it may have gone back to an earlier one
        since = min(ctx.now, who.since + skew)
        if who.state == "offline" or who.kind not in ("agent", "script"):
            take_offline(ctx, [session], since if who.since else None)
            continue
        state = who.state if who.limited_until is None else "limited"
        # It may have left this state and come back while we did not follow its machine.
        if state != session.state or since > session.since + SKEW_VARIES:
            sessions.update(ctx.tx, session, state=state, since=since, active_at=ctx.now)
        limit_text = "Its own machine has the details." if state == "limited" else ""
        sessions.update(ctx.tx, session, limit_text=limit_text, resets_at=who.limited_until or 0)
    return ids


def take_offline(ctx: Context, gone: list[Session], since: float | None = None) -> None:
    """`since` is when they went, if that is known."""
    at = ctx.now if since is None else since
    for session in gone:
        if session.live:
            sessions.update(ctx.tx, session, state="offline", since=at, active_at=at, limit_text="", resets_at=0)
