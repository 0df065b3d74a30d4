"""The tools of agent-comm-hub: chat, a task ledger and groups, all answered in JSON."""

import time
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from agent_bridge.dialects import base, hub_shapes
from agent_bridge.dialects.base import MOST_PEERS, Core, Dialect, Json, Tools, first_known, reference
from agent_bridge.dialects.hub_shapes import given, ms
from agent_bridge.kernel.declare import Op, Text, arg
from agent_bridge.model.errors import BadInput, BridgeError, Forbidden, HopLimit, Refused, UnknownSession
from agent_bridge.model.hints import Blank, Value, call
from agent_bridge.model.tasks import FINAL, Reported
from agent_bridge.model.text import PREVIEW
from agent_bridge.ops import lookup, mail, names, tasks, team, upkeep
from agent_bridge.ops.dialects import ledger, roster
from agent_bridge.views import delegation
from agent_bridge.views.tasks import TaskView

MAX_HOPS = 5
SAFE_WAIT = 25  # seconds that any client lets a call take
OUR_STATUSES = {"pending": "offered", "input-required": "blocked", "canceled": "cancelled"}
Milliseconds = Annotated[int, arg(ge=0, le=10**11)]
Limit = Annotated[int, arg(ge=1, le=1000)]
Thread = Annotated[str, arg("A label that holds one dialogue together", max_length=100)]
# These come from later releases of the hub. Models are not shown them, and programs may pass them.
Rank = Annotated[int | None, arg("Shown to the reader", hidden=True)]
Expiry = Annotated[int | None, arg("Shown to the reader", hidden=True)]
Lease = Annotated[Literal["auto", "manual"], arg("Mail comes again whenever its arrival is in doubt", hidden=True)]
tools = Tools()


class HubCore(Core):
    standing: roster.Standing  # the caller's, as the call began


def _channel(group: str) -> str:
    return f"#{group.removeprefix('#')}"


def _check_listed(core: HubCore, peer: str) -> None:
    if peer in core.standing.unlisted:
        raise UnknownSession(f"unknown peer: {peer} has left the hub.", "bridge_peers lists who is on it.")


def _envelope(core: HubCore, id: str, to: str, kind: str) -> Json:
    me = core.standing
    return {"ok": True, "id": id, "from": me.name, "to": to.removeprefix("#"), "kind": kind, "ts": ms(me.now)}


def _receipt(core: HubCore, sent: mail.Sent | delegation.Delegated, to: str, kind: str) -> Json:
    return _envelope(core, sent.id, to, kind) | {"delivery": {each.name: each.outlook for each in sent.recipients}}


@tools.add()
async def bridge_register(
    core: HubCore,
    peerId: Annotated[names.Alias, arg(min_length=1)],
    alias: Annotated[names.Alias, arg("A display name")] = "",
) -> Json:
    """Choose a readable id, such as tool:project. You are on the hub without it."""
    named = await core(names.alias, peerId, rename=True)
    if named.taken:
        raise Refused(f"The id {peerId!r} is already taken.", f"Choose another, or stay {named.name}.")
    if alias:
        await core(names.alias, title=alias)
    core.standing = await core(roster.standing, listed=True)
    peers = [each["id"] for each in (await bridge_peers(core))["peers"]]
    return {"ok": True, "peerId": named.name, "peers": peers} | given({"alias": alias})


@tools.add()
async def bridge_unregister(core: HubCore, peer: Annotated[str, arg("Only yourself", hidden=True)] = "") -> Json:
    """Leave the hub until you call bridge_register again. Your mail is kept."""
    me = core.standing.name
    if peer not in ("", me):
        raise Forbidden("No peer can remove another.", "The human can pause it.")
    await core(roster.standing, listed=False)
    return {"ok": True, "peerId": None if me in core.standing.unlisted else me}


@tools.add()
async def bridge_chat(
    core: HubCore,
    to: Annotated[str, arg("A peer, a group or all")],
    message: Text,
    threadId: Thread = "",
    ref: Annotated[str, arg("The message or task that this answers")] = "",
    priority: Rank = None,
    expiresAt: Expiry = None,
) -> Json:
    """Send a chat message. A chain of replies ends after 5 hops."""
    _check_listed(core, to)
    parent, labels = reference(ref) if ref else None, given({"priority": priority, "expiresAt": expiresAt})

    async def send(address: str) -> mail.Sent:
        return await core(
            mail.send, address, message, reply_to=parent, topic=threadId, max_hops=MAX_HOPS, data=labels, amends=False
        )

    sent = await first_known([to, _channel(to)], send)
    return _receipt(core, sent, sent.to, "chat")


@tools.add()
async def bridge_task(
    core: HubCore,
    to: str,
    prompt: Text,
    context: Text = "",
    deliverable: str = "",
    timeoutMs: Annotated[Milliseconds, arg("The task ends as timeout after this long")] = 0,
    threadId: Thread = "",
    ref: Annotated[str, arg("Not kept", hidden=True)] = "",
    priority: Rank = None,
    expiresAt: Expiry = None,
) -> Json:
    """Hand a task to a peer or a group. Its id is the ref for acks and waits."""
    _check_listed(core, to)

    async def give(peer: str) -> delegation.Delegated:
        seconds = timeoutMs / 1000
        return await core(
            ledger.assign, peer, prompt, context=context, deliverable=deliverable, deadline=seconds, topic=threadId
        )

    task = await first_known([to, _channel(to)], give)
    return _receipt(core, task, to, "task") | {"ref": task.id}


@tools.add()
async def bridge_ack(
    core: HubCore,
    ref: str,
    status: Literal["accepted", "working", "input-required", "rejected", "done", "failed"],
    note: Text = "",
    progress: Annotated[int | None, arg("0 to 100")] = None,
    artifacts: Annotated[list[Json] | None, arg("They go ahead as a chat, in JSON", hidden=True)] = None,
) -> Json:
    """Tell a task's sender how it stands. rejected, done and failed close it for good."""
    about = reference(ref)
    task = await core.task_behind(about)

    async def tell(text: str, data: Json) -> mail.Sent:
        if task:
            return await core(mail.send, text=text, reply_to=task, priority="fyi", data=data, amends=False)
        return await core(mail.send, text=text, reply_to=about, data=data, max_hops=MAX_HOPS, amends=False)

    if artifacts:
        await tell(msgspec.json.encode(artifacts).decode(), {"artifacts": len(artifacts)})
    ack = {"ack": 1, "status": status} | given({"progress": progress, "bare": not note.strip() and 1})
    if not task:
        sent = await tell(note if note.strip() else status, ack)
        return _receipt(core, sent, sent.to, "ack") | {"ref": about}
    ours: Reported = "blocked" if status == "input-required" else status
    updated = await core(tasks.report, task, ours, note=note, progress=progress)
    state = {"ref": task, "status": updated.status, "late": updated.late}
    if updated.status in FINAL or ours not in ("accepted", "working"):  # the ledger itself tells the sender
        return _envelope(core, task, (await _task(core, task)).delegator, "ack") | state
    sent = await tell(note if note.strip() else status, ack)
    return _envelope(core, sent.id, sent.to, "ack") | state


async def _task(core: Core, ref: str) -> TaskView:
    return (await core(tasks.tasks, [ref])).tasks[0]


@tools.add(reads=True)
async def bridge_task_status(core: HubCore, ref: str) -> Json:
    """Show a task, each assignee's state and every ack so far."""
    if not (id := await core.task_behind(reference(ref))):
        raise BadInput(f"unknown task: {ref} is a chat message and no task.", "bridge_tasks lists yours.")
    view, [terms] = await _task(core, id), (await core(ledger.terms, [id])).terms
    shown = hub_shapes.task(view, terms, core.standing.now)
    if view.cut:
        shown["result"] = (await core(lookup.show, id)).text
    # Release 0.1.0 gave the fields at the top, and the hub gives them under `task`.
    at_top = {key: value for key, value in shown.items() if key not in ("prompt", "context", "acks")}
    return at_top | {"task": shown, "taskId": id} | given({"contextId": view.topic})


@tools.add(reads=True)
async def bridge_tasks(
    core: HubCore,
    role: Literal["sent", "received", "all"] = "all",
    status: str | None = None,
    limit: Limit = 20,
    peer: Annotated[str, arg("Another peer's tasks, or all")] = "",
) -> Json:
    """List the tasks that you sent or received, the newest first."""
    roles: dict[str, Literal["given", "taken"]] = {"sent": "given", "received": "taken"}
    ours = OUR_STATUSES.get(status or "", status)
    if peer in ("", core.standing.name):
        found = await core(tasks.tasks, role=roles.get(role), status=ours, limit=min(limit, 200))
        listed = found.tasks
    else:
        found = await core(tasks.tasks, role="all", status=ours, limit=200)
        listed = [each for each in found.tasks if peer == "all" or _takes_part(each, peer, role)]
    ids = [each.id for each in listed[:limit]]
    views = (await core(tasks.tasks, ids)).tasks if ids else []  # a list has only the last step of each
    terms = (await core(ledger.terms, ids, most=PREVIEW)).terms
    shown = [hub_shapes.task(view, each, core.standing.now) for view, each in zip(views, terms, strict=True)]
    return {"tasks": shown, "more": bool(found.cursor) or len(listed) > limit}


def _takes_part(task: TaskView, peer: str, role: str) -> bool:
    has_sent, has_received = task.delegator == peer, any(each.name == peer for each in task.assignees)
    return (has_sent and role != "received") or (has_received and role != "sent")


@tools.add()
async def bridge_wait(
    core: HubCore,
    from_: str | None = None,
    ref: Annotated[str, arg("Only acks of this task, or mail in this message's thread")] = "",
    threadId: str | None = None,
    timeoutMs: Milliseconds = 30_000,
    terminalOnly: Annotated[bool, arg("Only the ack that ends the task")] = False,
    statuses: Annotated[list[str] | None, arg("Only acks with one of these", hidden=True)] = None,
    maxMessages: Annotated[int, arg("With more than 1, the answer is a list", hidden=True, ge=1, le=200)] = 1,
    ack: Lease = "auto",
) -> Json:
    """Wait for the next message. {"type":"timeout"} only means that none came yet."""
    wanted = _wanted_statuses(statuses, terminalOnly)
    about, began = reference(ref) if ref else None, time.monotonic()
    task = await _task(core, about) if about and about[0] == "t" else None
    # The outcome may already have come as a wake, and a loop that waits for it has to end all the same.
    ended = task if task and task.status in FINAL else None
    patience = seconds = 0 if ended else timeoutMs / 1000
    heard: list[Json] = []
    skipped: list[Json] = []  # it has left the inbox, so it is shown all the same
    while not heard:
        found = await core(mail.inbox, wait=seconds, sender=from_, topic=threadId, thread=about, limit=maxMessages)
        if not found.messages:
            break
        for each in await hub_shapes.messages(core, found.messages):
            status = each["content"].get("status") if each["kind"] == "ack" else None
            (heard if not wanted or status in wanted else skipped).append(each)
        seconds = max(0, min(patience, SAFE_WAIT) - (time.monotonic() - began))
    if not heard and ended and (not wanted or ended.status in wanted):
        heard = [{"id": ended.id, "from": ended.to, "repeat": True} | await hub_shapes.outcome(core, ended)]
    others = {"skipped": skipped} if skipped else {}
    if not heard:
        return {"type": "timeout", "waitedMs": ms(time.monotonic() - began)} | others
    if maxMessages > 1:
        return {"type": "messages", "messages": heard} | others
    return {"type": "message", "message": heard[0]} | others


def _wanted_statuses(statuses: list[str] | None, terminal_only: bool) -> set[str]:
    """Return the statuses of the acks that end a wait. With none, any message does."""
    wanted = {OUR_STATUSES.get(each, each) for each in statuses or []}
    if unknown := wanted - hub_shapes.ACKS:
        raise BadInput(f"{min(unknown)[:60]!r} is no ack's status.", f"Use: {', '.join(sorted(hub_shapes.ACKS))}.")
    if not terminal_only:
        return wanted
    if wanted and not wanted & FINAL:
        raise BadInput("None of those statuses ends a task.", "Leave out statuses or terminalOnly.")
    return wanted & FINAL or set(FINAL)


@tools.add()
async def bridge_poll(core: HubCore, from_: str | None = None, ack: Lease = "auto") -> Json:
    """Take the messages that are waiting for you, without blocking. Call again while `more` is true."""
    found = await core(mail.inbox, sender=from_, limit=200)
    return {"messages": await hub_shapes.messages(core, found.messages), "more": found.more}


@tools.add(reads=True)
async def bridge_peers(core: HubCore) -> Json:
    """List the peers, and say which are connected. Mail for the others waits for them."""
    who = await core(team.who, limit=MOST_PEERS)
    peers = [hub_shapes.peer(each) for each in who.sessions if each.name not in core.standing.unlisted]
    return {"self": who.me, "human": who.human, "peers": peers} | given({"more": who.more or None})


@tools.add(reads=True)
async def bridge_status(core: HubCore) -> Json:
    """Show the hub's health and its peers."""
    status = await core(upkeep.status)
    health = {"ok": True, "server": "agent-bridge", "version": status.version, "messages": status.messages}
    return health | {"lastSeq": core.standing.last_message} | await bridge_peers(core)


@tools.add(reads=True)
async def bridge_history(
    core: HubCore,
    peer: Annotated[str, arg("Whose messages: yours by default, or all")] = "me",
    limit: Limit = 20,
    channel: Annotated[str, arg("A group")] = "",
    ref: Annotated[str, arg("Only this message, or this document")] = "",
    before: Annotated[str, arg("From the page before")] = "",
    since: Annotated[int, arg("Only after this seq", hidden=True, ge=0, le=10**14)] = 0,
) -> Json:
    """List recent messages, the newest first. It takes none from your queue."""
    if ref:
        shown = await core(lookup.show, ref)
        if not shown.message:
            return {"text": shown.render()}
        return {"messages": await hub_shapes.messages(core, [shown.message])}
    of = _channel(channel) if channel else "" if peer == "all" else peer
    after = f"m{since}" if since else ""
    found = await core(lookup.log, of=of, limit=limit, before=before, since=after, peek=True)
    return {"messages": await hub_shapes.messages(core, found.messages[::-1]), "before": found.before}


def _groups(found: team.Groups) -> list[Json]:
    return [
        {"id": each.name.removeprefix("#"), "members": each.members, "createdBy": each.creator} for each in found.groups
    ]


@tools.add()
async def bridge_group_create(
    core: HubCore, group: str, members: list[str] | None = None, name: Annotated[str, arg("Not kept")] = ""
) -> Json:
    """Make a group of you and these peers."""
    return {"ok": True, "group": _groups(await core(team.group, group, add=["me", *(members or [])]))[0]}


@tools.add()
async def bridge_group_send(core: HubCore, group: str, message: Text, threadId: Thread = "") -> Json:
    """Send a message to the other members of a group."""
    return await bridge_chat(core, _channel(group), message, threadId)


@tools.add(reads=True)
async def bridge_group_list(core: HubCore) -> Json:
    """List the groups with their members."""
    return {"groups": _groups(await core(team.group))}


@tools.add()
async def bridge_group_delete(core: HubCore, group: str) -> Json:
    """Delete a group. Its history is kept."""
    await core(team.group, group, delete=True)
    return {"ok": True, "group": group}


@tools.add()
async def bridge_group_add_member(core: HubCore, group: str, member: str) -> Json:
    """Add a peer to a group."""
    return {"ok": True, "group": _groups(await core(team.group, group, add=[member], create=False))[0]}


@tools.add()
async def bridge_group_remove_member(core: HubCore, group: str, member: str) -> Json:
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

    async def run(self, op: Op[..., Any], given: Json, core: Core) -> Any:
        hub = HubCore(core.invoke, self.patient)
        hub.standing = await hub(roster.standing)
        if hub.standing.name in hub.standing.unlisted and op.name not in ("bridge_register", "bridge_unregister"):
            raise Refused("You are not registered.", "Call bridge_register first.")
        return await super().run(op, given, hub)

    def explain(self, error: BridgeError) -> Json:
        return {"ok": False, "error": f"hop limit exceeded. {error}" if isinstance(error, HopLimit) else str(error)}


DIALECT = Hub
