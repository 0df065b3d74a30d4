"""The tools of agent-comm-hub: chat, a task ledger and groups, all answered in JSON."""

from typing import Annotated, ClassVar, Literal

from agent_bridge.dialects import base
from agent_bridge.dialects.base import Core, Dialect, Json, Tools, first_known, reference
from agent_bridge.kernel.declare import Text, arg
from agent_bridge.model.errors import BadInput, BridgeError, HopLimit, Refused
from agent_bridge.model.hints import Blank, Value, call
from agent_bridge.model.mail import Mail
from agent_bridge.model.tasks import FINAL
from agent_bridge.ops import lookup, mail, names, tasks, team, upkeep
from agent_bridge.views import delegation
from agent_bridge.views import tasks as task_views

MAX_HOPS = 5
STATUSES = {"offered": "pending"}
Milliseconds = Annotated[int, arg(ge=0, le=10**11)]
Limit = Annotated[int, arg(ge=1, le=200)]
Thread = Annotated[str, arg("A label that holds one dialogue together", max_length=100)]
tools = Tools()


def _ms(at: float) -> int:
    return round(at * 1000)


def _channel(group: str) -> str:
    return f"#{group.removeprefix('#')}"


def _ack(task: task_views.TaskView, note: str) -> Json:
    return {"kind": "ack", "ref": task.id, "content": {"status": task.status, "note": note}}


def _task_content(text: str) -> Json:
    content = {}
    for label in ("Deadline", "Deliverable", "Context"):
        head, found, tail = text.rpartition(f"\n\n{label}: ")
        if found:
            text, content[label.lower()] = head, tail
    return {"prompt": text} | content


async def _message(core: Core, each: Mail) -> Json:
    shown: Json = {"id": each.id, "from": each.sender, "to": each.to.removeprefix("#"), "kind": "chat"}
    shown |= {"content": each.worded(), "ts": _ms(each.at)}
    facts = {"ref": each.task or each.reply_to, "threadId": each.topic, "human": each.human, "repeat": each.repeat}
    facts |= {"channel": each.to.startswith("#") and each.to[1:], "urgent": each.priority == "urgent"}
    shown |= {key: value for key, value in (facts | {"access": each.access}).items() if value}
    if each.task and each.kind == "task":
        return shown | {"id": each.task, "kind": "task", "content": _task_content(each.text)}
    if each.task and each.kind == "result":
        return shown | _ack((await core(tasks.tasks, [each.task])).tasks[0], each.text)
    if each.task and each.data.get("ack"):
        return shown | {"kind": "ack", "content": {"note": each.text} | each.data}
    return shown | ({"data": each.data} if each.data else {})


async def _messages(core: Core, found: list[Mail]) -> list[Json]:
    return [await _message(core, each) for each in await core.whole(found)]


def _receipt(sent: mail.Sent | delegation.Delegated) -> Json:
    return {"ok": True, "id": sent.id, "delivery": {each.name: each.outlook for each in sent.recipients}}


def _task(task: task_views.TaskView) -> Json:
    def status(ours: str) -> str:
        return STATUSES.get(ours, ours)

    return {
        "id": task.id,
        "from": task.delegator,
        "to": task.to,
        "status": status(task.status),
        "title": task.title,
        "progress": task.progress,
        "result": task.result,
        "problem": task.problem,
        "threadId": task.topic,
        "assignees": [
            {"id": each.name, "status": status(each.status), "progress": each.progress} for each in task.assignees
        ],
        "timeline": [
            {"ts": _ms(each.at), "from": each.by, "status": status(each.status), "progress": each.progress}
            | {"note": each.note}
            for each in task.timeline
        ],
    }


async def _task_id(core: Core, ref: str) -> str:
    if task := await core.task_behind(reference(ref)):
        return task
    raise BadInput(f"{ref} is a chat message and no task.", "Answer it with bridge_chat, giving it as `ref`.")


@tools.add()
async def bridge_register(core: Core, peerId: Annotated[names.Alias, arg(min_length=1)]) -> Json:
    """Choose a readable id, such as tool:project. You are on the hub without it."""
    named = await core(names.alias, peerId, rename=True)
    if named.taken:
        raise Refused(f"The id {peerId!r} is already taken.", f"Choose another, or stay {named.name}.")
    return {"ok": True, "peerId": named.name}


@tools.add()
async def bridge_chat(
    core: Core,
    to: Annotated[str, arg("A peer, a group or all")],
    message: Text,
    threadId: Thread = "",
    ref: Annotated[str, arg("The message or task that this answers")] = "",
) -> Json:
    """Send a chat message. A chain of replies ends after 5 hops."""
    parent = reference(ref) if ref else None

    async def send(address: str) -> mail.Sent:
        return await core(mail.send, address, message, reply_to=parent, topic=threadId, max_hops=MAX_HOPS)

    return _receipt(await first_known([to, _channel(to)], send))


@tools.add()
async def bridge_task(
    core: Core,
    to: str,
    prompt: Text,
    context: Text = "",
    deliverable: str = "",
    timeoutMs: Annotated[Milliseconds, arg("The task ends as timeout after this long")] = 0,
    threadId: Thread = "",
) -> Json:
    """Hand a task to a peer or a group. Its id is the ref for acks and waits."""
    text = f"{prompt}\n\nContext: {context}" if context and prompt.strip() else prompt

    async def give(peer: str) -> delegation.Delegated:
        return await core(tasks.delegate, peer, text, deliverable=deliverable, deadline=timeoutMs / 1e3, topic=threadId)

    given = await first_known([to, _channel(to)], give)
    return _receipt(given) | {"ref": given.id}


@tools.add()
async def bridge_ack(
    core: Core,
    ref: str,
    status: Literal["accepted", "working", "rejected", "done", "failed"],
    note: Text = "",
    progress: Annotated[int | None, arg("0 to 100")] = None,
) -> Json:
    """Tell a task's sender how it stands. rejected, done and failed close it for good."""
    updated = await core(tasks.report, await _task_id(core, ref), status, note=note, progress=progress)
    if updated.status not in FINAL:  # the ledger itself sends only the outcome
        data: dict[str, str | int | None] = {"ack": 1, "status": status, "progress": progress}
        await core(mail.send, text=note.strip() or status, reply_to=updated.id, priority="fyi", data=data)
    return {"ok": True, "ref": updated.id, "status": updated.status, "late": updated.late}


@tools.add(reads=True)
async def bridge_task_status(core: Core, ref: str) -> Json:
    """Show a task, each assignee's state and every ack so far."""
    task = (await core(tasks.tasks, [await _task_id(core, ref)])).tasks[0]
    return _task(task) | ({"result": (await core(lookup.show, task.id)).text} if task.cut else {})


@tools.add(reads=True)
async def bridge_tasks(
    core: Core, role: Literal["sent", "received", "all"] = "all", status: str | None = None, limit: Limit = 20
) -> Json:
    """List the tasks that you sent or received, the newest first."""
    roles: dict[str, Literal["given", "taken"]] = {"sent": "given", "received": "taken"}
    ours = next((ours for ours, theirs in STATUSES.items() if theirs == status), status)
    found = await core(tasks.tasks, role=roles.get(role), status=ours, limit=limit)
    return {"tasks": [_task(each) for each in found.tasks], "more": bool(found.cursor)}


@tools.add()
async def bridge_wait(
    core: Core,
    from_: str | None = None,
    ref: Annotated[str, arg("Only acks of this task, or mail in this message's thread")] = "",
    threadId: str | None = None,
    timeoutMs: Milliseconds = 30_000,
) -> Json:
    """Wait for the next message. {"type":"timeout"} only means that none came yet."""
    about = reference(ref) if ref else None
    task = (await core(tasks.tasks, [about])).tasks[0] if about and about[0] == "t" else None
    # The outcome may already have come as a wake, and a loop that waits for it has to end all the same.
    ended = task if task and task.status in FINAL else None
    seconds = 0 if ended else timeoutMs / 1000
    found = await core(mail.inbox, wait=seconds, sender=from_, topic=threadId, thread=about, limit=1)
    if found.messages:
        return {"type": "message", "message": (await _messages(core, found.messages))[0]}
    if ended:
        outcome = _ack(ended, (await core(lookup.show, ended.id)).text)
        return {"type": "message", "message": {"id": ended.id, "from": ended.to, "repeat": True} | outcome}
    return {"type": "timeout"}


@tools.add()
async def bridge_poll(core: Core, from_: str | None = None) -> Json:
    """Take the messages that are waiting for you, without blocking. Call again while `more` is true."""
    found = await core(mail.inbox, sender=from_, limit=200)
    return {"messages": await _messages(core, found.messages), "more": found.more}


@tools.add(reads=True)
async def bridge_peers(core: Core) -> Json:
    """List the peers, and say which are connected. Mail for the others waits for them."""
    who = await core(team.who)
    peers = [
        {"id": each.name, "client": each.client, "connected": each.state != "offline", "state": each.state}
        | {"queued": each.unread, "status": each.status, "lastSeenMs": _ms(each.active_at)}
        for each in who.sessions
    ]
    return {"self": who.me, "human": who.human, "peers": peers}


@tools.add(reads=True)
async def bridge_status(core: Core) -> Json:
    """Show the hub's health and its peers."""
    status = await core(upkeep.status)
    return {"ok": True, "version": status.version, "messages": status.messages} | await bridge_peers(core)


@tools.add(reads=True)
async def bridge_history(
    core: Core,
    peer: Annotated[str, arg("Whose messages: yours by default, or all")] = "me",
    limit: Limit = 20,
    channel: Annotated[str, arg("A group")] = "",
    ref: Annotated[str, arg("Only this message, or this document")] = "",
    before: Annotated[str, arg("From the page before")] = "",
) -> Json:
    """List recent messages, the newest first. It takes none from your queue."""
    if ref:
        shown = await core(lookup.show, ref)
        return {"messages": await _messages(core, [shown.message])} if shown.message else {"text": shown.render()}
    of = _channel(channel) if channel else "" if peer == "all" else peer
    found = await core(lookup.log, of=of, limit=limit, before=before, peek=True)
    return {"messages": await _messages(core, found.messages[::-1]), "before": found.before}


def _groups(found: team.Groups) -> list[Json]:
    return [{"id": each.name.removeprefix("#"), "members": each.members} for each in found.groups]


@tools.add()
async def bridge_group_create(
    core: Core, group: str, members: list[str] | None = None, name: Annotated[str, arg("Not kept")] = ""
) -> Json:
    """Make a group of you and these peers."""
    return {"ok": True, "group": _groups(await core(team.group, group, add=["me", *(members or [])]))[0]}


@tools.add()
async def bridge_group_send(core: Core, group: str, message: Text, threadId: Thread = "") -> Json:
    """Send a message to the other members of a group."""
    return await bridge_chat(core, _channel(group), message, threadId)


@tools.add(reads=True)
async def bridge_group_list(core: Core) -> Json:
    """List the groups with their members."""
    return {"groups": _groups(await core(team.group))}


@tools.add()
async def bridge_group_delete(core: Core, group: str) -> Json:
    """Delete a group. Its history is kept."""
    await core(team.group, group, delete=True)
    return {"ok": True, "group": group}


@tools.add()
async def bridge_group_add_member(core: Core, group: str, member: str) -> Json:
    """Add a peer to a group."""
    return {"ok": True, "group": _groups(await core(team.group, group, add=[member], create=False))[0]}


@tools.add()
async def bridge_group_remove_member(core: Core, group: str, member: str) -> Json:
    """Take a peer out of a group."""
    return {"ok": True, "group": _groups(await core(team.group, group, remove=[member]))[0]}


class HubSyntax(base.DialectSyntax):
    names: ClassVar[dict[str, str]] = {
        "inbox": "bridge_poll",
        "send": "bridge_chat",
        "delegate": "bridge_task",
        "report": "bridge_ack",
        "tasks": "bridge_tasks",
        "who": "bridge_peers",
        "status": "bridge_status",
        "read": "bridge_history",
        "group": "bridge_group_create",
    }
    arguments: ClassVar[dict[str, str]] = {"reply_to": "ref", "text": "message"}

    def translate(self, op: str, given: dict[str, Value]) -> str | None:
        match op, given:
            case "send", {"reply_to": ref, "text": text}:
                return call("bridge_chat", {"to": Blank("PEER"), "ref": ref, "message": text})
            case "report", {"task": task, **rest}:
                return call("bridge_ack", {"ref": task} | rest)
            case "read", {"ref": ref} if base.is_stored(ref):
                return call("bridge_history", {"ref": ref})
            case "who", _:
                return "bridge_peers"
        return None


class Hub(Dialect):
    table, prefix = tools, "bridge_"
    instructions = f"Chat and share tasks with the user's other agents. bridge_peers lists them. {base.PEERS_WORDS}"
    rides = False  # a loop on bridge_wait would never see a message that came with another result
    syntax = HubSyntax()

    def explain(self, error: BridgeError) -> Json:
        return {"ok": False, "error": f"hop limit exceeded. {error}" if isinstance(error, HopLimit) else str(error)}


DIALECT = Hub
