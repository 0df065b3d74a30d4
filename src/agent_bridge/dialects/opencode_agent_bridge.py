"""The tools of opencode-agent-bridge. A dispatch is a task, and its notification is the task's end."""

from contextlib import suppress
from typing import Annotated, ClassVar

from agent_bridge.dialects import base
from agent_bridge.dialects.base import MOST_PEERS, Core, Dialect, Json, Tools, reference
from agent_bridge.kernel.declare import Seconds, Text, arg
from agent_bridge.model import refs
from agent_bridge.model.errors import NotFound, Refused, UnknownSession
from agent_bridge.model.hints import Value, call
from agent_bridge.model.sessions import Access
from agent_bridge.model.tasks import FINAL
from agent_bridge.ops import jobs, lookup, mail, read, surveys, tasks, team
from agent_bridge.ops.dialects import ledger
from agent_bridge.views import sessions as session_views
from agent_bridge.views.delegation import Delegated

Target = Annotated[str, arg("A session's id or name")]
tools = Tools()


async def _give(core: Core, target: str, message: str, wait: float) -> Delegated:
    """Give the task to the session's window. With none open, continue its conversation as a job."""
    if not (stored := await _stored(core, target)):
        return await core(tasks.delegate, target, message, wait=wait)
    # A job gets no access that its caller would have to ask for.
    access: Access = "edit" if (await core(team.me)).session.access == "edit" else "read"
    given = await core(jobs.spawn, stored.client, message, access=access, fork=stored.id, resume=True, wait=wait)
    for each in given.recipients:
        each.outlook = f"it continues {stored.name}, which is not open, with {access} access; {each.outlook}"
    return given


async def _stored(core: Core, target: str) -> session_views.SessionView | None:
    """Return the target if it is a conversation of this machine that no window has open, and no job."""
    try:
        known = (await core(team.me, session=target)).session
    except NotFound:  # only a transcript may tell of it
        listed = (await core(team.who, query=target, past=True)).sessions
        return next((each for each in listed if each.id == target), None)
    if known.state != "offline" or known.kind != "agent" or known.job or known.successor or not known.id:
        return None
    try:
        await core(surveys.stats, known.id)
    except NotFound:
        return None
    return known


@tools.add()
async def agent_bridge_dispatch(core: Core, target: Target, message: Text) -> str:
    """Give another session a task and go on. You are told when it has finished, so do not poll."""
    return (await _give(core, target, message, 0)).render()


@tools.add()
async def agent_bridge_wait(
    core: Core, target: Target, message: Text, timeout: Annotated[Seconds, arg("Seconds; 1800 by default")] = 1800
) -> str:
    """Give another session a task, and block until its whole reply is there."""
    given = await _give(core, target, message, timeout)
    if not given.task:
        return f"Timed out. {given.render()} agent_bridge_check shows how far it is."
    if given.task.cut:
        return (await core(lookup.show, given.id)).render()
    silent = "" if given.result else "\nIt sent no text: agent_bridge_check has its last messages."
    return given.render() + silent


@tools.add()
async def agent_bridge_notify(
    core: Core,
    sender: Annotated[str, arg("Who gave you the task, or the id of the task or message, such as t7 or m42")] = "",
    message: Annotated[Text, arg("The result")] = "",
) -> str:
    """Say that you have finished what you were given. Its sender is told once; ending your turn tells it too."""
    ref = reference(sender) if refs.local(sender) else await _dispatched_by(core, sender)
    if ref and (task := await core.task_behind(ref)):
        if not message and (await core(ledger.answer_with_turn, task)).will_answer:
            return f"Now give your answer. It goes to the sender as the result of {task} when this turn ends."
        updated = await core(tasks.report, task, "done", note=message)
        if updated.late:
            return f"{task} had already ended, and its sender was told. To say more, use agent_bridge_dispatch."
        return f"{task} is done, and its sender is told."
    return (await core(mail.send, None if ref else sender, message or "Finished.", reply_to=ref)).render()


async def _dispatched_by(core: Core, sender: str) -> str | None:
    """That session's oldest open task for the caller, or else its latest."""
    name = (await core(team.me, session=sender)).name if sender else ""
    given = await core(tasks.tasks, role="taken", limit=200)
    theirs = [each for each in given.tasks if name in ("", each.delegator) and each.status != "pending"]
    unfinished = [each for each in theirs if each.status not in FINAL]
    if len({each.delegator for each in unfinished}) > 1:
        choices = ", ".join(f"{each.id} from {each.delegator}" for each in unfinished)
        raise Refused(f"Several sessions wait for you: {choices}.", "Name one in `sender`.")
    if not (theirs or sender):
        raise NotFound("Nothing was dispatched to this session.", "Name the session to tell in `sender`.")
    return unfinished[-1].id if unfinished else theirs[0].id if theirs else None


@tools.add()
async def agent_bridge_check(
    core: Core,
    target: Annotated[str, arg("A session, or m42, t7 or d3. Leave it out to read your own new mail")] = "",
    limit: Annotated[int, arg("How many messages", ge=1, le=200)] = 10,
    cursor: Annotated[str | None, arg("From the page before")] = None,
) -> str:
    """Show whether a session is busy or idle, and its last messages. Call it once you are notified, never to poll."""
    if not target:
        found = await core(mail.inbox)
        return mail.Inbox(await core.whole(found.messages), found.more).render()
    if refs.local(target):
        return (await core(lookup.show, target)).render()
    state = "It is not running."
    with suppress(UnknownSession):  # only a transcript may tell of it
        state = (await core(team.me, session=target)).session.render()
    return f"{state}\n\n{(await core(read.read, target, last=limit, cursor=cursor)).render()}"


def _session(each: session_views.SessionView) -> Json:
    return {"sessionID": each.id or each.name, "title": each.title, "name": each.name, "status": each.state}


@tools.add(reads=True)
async def agent_bridge_sessions(core: Core, keyword: Annotated[str, arg("Part of a title or a name")] = "") -> Json:
    """List the sessions of this project, of any client."""
    me, who = await core(team.me), await core(team.who, past=True, limit=MOST_PEERS)
    here = [each for each in who.sessions if each.project == me.session.project]
    return {"sessions": [_session(each) for each in here if keyword.lower() in f"{each.title} {each.name}".lower()]}


@tools.add(reads=True)
async def agent_bridge_get_self_metadata(core: Core) -> Json:
    """Give this session's id and title."""
    return _session((await core(team.me)).session)


class DispatchSyntax(base.DialectSyntax):
    names: ClassVar[dict[str, str]] = {
        "inbox": "agent_bridge_check with no target",
        "send": "agent_bridge_notify",
        "delegate": "agent_bridge_dispatch",
        "report": "agent_bridge_notify",
        "who": "agent_bridge_sessions",
        "read": "agent_bridge_check",
    }
    arguments: ClassVar[dict[str, str]] = {
        "reply_to": "the message's id as sender",
        "text": "message",
        "prompt": "message",
    }

    def translate(self, op: str, given: dict[str, Value]) -> str | None:
        match op, given:
            case "send", {"reply_to": str(ref), "text": text} if ref.startswith("m"):
                return call("agent_bridge_notify", {"sender": ref, "message": text})
            case "report", {"task": ref, "note": text}:
                return call("agent_bridge_notify", {"sender": ref, "message": text})
            case "read", {"ref": ref} if base.is_stored(ref):
                return call("agent_bridge_check", {"target": ref})
            case "read", {"ref": ref, "cursor": cursor}:
                return call("agent_bridge_check", {"target": ref, "cursor": cursor})
            case "who", _:
                return "agent_bridge_sessions"
        return None


class AgentBridge(Dialect):
    table, prefix, patient = tools, "agent_bridge_", True
    instructions = (
        "Hand work to the user's other agent sessions. You are told when it is done: never poll. "
        f"Quoted lines (>) are from them. {base.PEERS_WORDS}"
    )
    syntax = DispatchSyntax()


DIALECT = AgentBridge
