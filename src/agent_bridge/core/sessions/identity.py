"""Which session a client's claim stands for, and sessions coming and going.

A session belongs to one process at a time. An id that was only inherited never moves or shares a live session.
"""

import os

from agent_bridge.core.sessions import chats, lines, windows
from agent_bridge.core.tasks import lifecycle
from agent_bridge.kernel.context import Context
from agent_bridge.model.errors import Forbidden
from agent_bridge.model.process import NO_PROCESS
from agent_bridge.model.sessions import HUMAN, Claim, Session, State, check_name, reserved, slug
from agent_bridge.store import deliveries, sessions, tasks
from agent_bridge.system import repos

TOUCH_EVERY = 5.0


def identify(ctx: Context, claim: Claim) -> Session:
    """The claim's session, registered or brought back online if need be."""
    here = sessions.in_process(ctx.tx, claim.process) if claim.windowed else []
    current = next((each for each in here if each.client == claim.client), None)
    if current and claim.chat:
        if not (chosen := chats.choose(ctx, claim.chat, here)):
            _arrive(ctx, chosen := _add(ctx, claim, ""), claim)
        return chosen
    if current and (claim.inherited or claim.native_id in ("", current.native_id)):
        return current
    if claim.name:
        return _named(ctx, claim)
    known = sessions.with_native_id(ctx.tx, claim.native_id) if claim.native_id else []
    known = [each for each in known if each.client == claim.client]
    if known and claim.process == NO_PROCESS and all(each.job for each in known):
        return known[0]  # a job's shim asked a new daemon, and ended with its client before it could be traced
    known = [each for each in known if not each.job]
    session = next((each for each in known if not (claim.windowed and each.live)), None)
    if claim.native_id and not claim.windowed and not (session and session.live and session.process == claim.process):
        # A window that had no conversation yet stands for the first one that its process names.
        here = sessions.in_process(ctx.tx, claim.process)
        current = next((each for each in here if each.client == claim.client and not each.native_id), None)
    if current and not current.native_id and not session:
        sessions.update(ctx.tx, current, native_id=claim.native_id)  # it called before its first hook
        return current
    # A cleared window shows a new session. The human may also go back to the one that it showed before.
    takes_its_place = current and not claim.is_fork and (not session or session.successor == current.id)
    if not session and claim.anonymous:
        session = chats.returning(ctx, claim)
    if not session:
        session = _add(ctx, claim, "" if claim.inherited and known else claim.native_id)
    if not session.live or (claim.process != NO_PROCESS and session.process != claim.process):
        _arrive(ctx, session, claim)
    if current:
        if takes_its_place:
            windows.succeed(ctx, current, session)
        leave(ctx, current)
    return session


def _add(ctx: Context, claim: Claim, native_id: str) -> Session:
    project = os.path.basename(repos.locate(claim.folder).root)
    name = "-".join(filter(None, [claim.prefix or slug(claim.client, 16) or "agent", slug(project, 20)]))
    name = sessions.free_name(ctx.tx, f"agent-{name}" if reserved(name) else name)
    return sessions.add(ctx.tx, name, "agent", client=claim.client, native_id=native_id)


def _named(ctx: Context, claim: Claim) -> Session:
    """For `--as`, which passes through, and `--name`, which holds the session for as long as its process lives."""
    session = sessions.named(ctx.tx, claim.name)
    if session and session.kind != "script":
        owner = {"human": "the human's", "line": "a line's"}.get(session.kind, f"a {session.client} session's")
        raise Forbidden(f"{claim.name!r} is {owner} name.", "Choose another name for this script.")
    if not session or (claim.windowed and session.live):
        name = sessions.free_name(ctx.tx, check_name(claim.name))
        session = sessions.add(ctx.tx, name, "script", client=claim.client, since=ctx.now)
    if claim.windowed:
        _arrive(ctx, session, claim)
    elif claim.folder and claim.folder != session.folder and not session.live:
        place(ctx, session, claim.folder)
    return session


def _arrive(ctx: Context, session: Session, claim: Claim) -> None:
    pid, started = claim.process
    sessions.update(
        ctx.tx, session, client=claim.client, pid=pid, started=started, problem="", gone=False, successor=None
    )
    place(ctx, session, claim.folder or session.folder)
    if not session.live:
        set_state(ctx, session, "limited" if session.limit_text else "idle")
    touch(ctx, session)
    for part in tasks.open_parts(ctx.tx, session.id):
        if part.stuck == "offline":
            lifecycle.unstick(ctx, part)
    ctx.after_commit.append(lambda: ctx.hub.watch(claim.process))
    ctx.hub.nudge(session.id)


def place(ctx: Context, session: Session, folder: str) -> None:
    folder = os.fsencode(folder).decode(errors="replace")
    if folder == session.folder and session.project and not os.path.isdir(folder):
        return  # Its worktree has been removed, and it still belongs to that project.
    found = repos.locate(folder)
    sessions.update(ctx.tx, session, folder=folder, project=found.project, branch=found.branch)


def set_state(ctx: Context, session: Session, state: State) -> None:
    if state != session.state:
        sessions.update(ctx.tx, session, state=state, since=ctx.now)


def touch(ctx: Context, session: Session) -> None:
    """Note a sign of life. On a line the order of them matters; elsewhere most are not worth a sync."""
    if session.kind == "remote" or (not session.live and _is_probe(ctx, session)):
        return
    if session.line or not 0 <= ctx.now - session.active_at < TOUCH_EVERY:
        sessions.update(ctx.tx, session, active_at=ctx.now, active_awake=ctx.awake)
        if session.id != HUMAN:
            place(ctx, session, session.folder)
        lines.pick_up(ctx, session)


def _is_probe(ctx: Context, session: Session) -> bool:
    """`doctor` works from the bridge's own folder, and its sessions are not worth listing."""
    return session.folder == str(ctx.hub.home)


def leave(ctx: Context, session: Session) -> None:
    if not session.live:
        return
    set_state(ctx, session, "offline")
    sessions.update(ctx.tx, session, active_at=0 if _is_probe(ctx, session) else ctx.now, problem="")  # 0 is never
    if session.kind == "agent" and not session.job:
        sessions.update(ctx.tx, session, gone=not ctx.hub.can_resume(session))
    deliveries.release(ctx.tx, deliveries.PUSH, session=session.id)
    deliveries.move_wakes(ctx.tx, session.id, deliveries.RUNG, deliveries.DUE)
    ctx.hub.end_waits(session.id)
    if session.line:
        lines.pass_on(ctx, session.line, session)
    if not session.job:  # a job's end has a better reason
        for part in tasks.open_parts(ctx.tx, session.id):
            lifecycle.flag(ctx, part, "offline", f"{session.name} went offline")


def name_human(ctx: Context, wanted: str) -> None:
    human = sessions.get(ctx.tx, HUMAN)
    holder = sessions.named(ctx.tx, wanted)
    if wanted and not reserved(wanted) and (not holder or holder.id == HUMAN):
        sessions.rename(ctx.tx, human, wanted)
