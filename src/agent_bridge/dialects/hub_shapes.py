"""Our messages, tasks and sessions in the shapes that agent-comm-hub gives them."""

from agent_bridge.dialects.base import Core, Json
from agent_bridge.model.mail import Mail
from agent_bridge.model.tasks import FINAL
from agent_bridge.ops import lookup, tasks
from agent_bridge.ops.dialects import ledger
from agent_bridge.views.sessions import SessionView
from agent_bridge.views.tasks import Step, TaskView

STATUSES = {"offered": "pending"}
ACKS = {"accepted", "working", "blocked", *FINAL}
LATE = "late: "  # before the status of a step that came after the task's end
LABELS = ("priority", "expiresAt")  # that the hub has as fields of a message


def ms(at: float) -> int:
    return round(at * 1000)


def given(fields: Json) -> Json:
    """Leave out what is not set, as the hub does."""
    return {key: value for key, value in fields.items() if value not in (None, "") and value is not False}


async def outcome(core: Core, task: TaskView) -> Json:
    """Return the ack that ended the task, with the assignee's own note."""
    note = (await core(lookup.show, task.id)).text
    content = given({"status": task.status, "note": note, "inferred": task.inferred})
    return {"kind": "ack", "ref": task.id, "taskId": task.id, "content": content}


def _content(terms: ledger.Terms) -> Json:
    others = {"context": terms.context, "deliverable": terms.deliverable, "notes": terms.notes, "cut": terms.cut}
    return {"prompt": terms.prompt} | given(others)


async def message(core: Core, each: Mail) -> Json:
    data = dict(each.data)
    shown: Json = {"id": each.id, "seq": int(each.id[1:]), "from": each.sender, "to": each.to.removeprefix("#")}
    shown |= {"kind": "chat", "content": each.worded(), "ts": ms(each.at)}
    shown |= given({"ref": each.task or each.reply_to, "threadId": each.topic, "contextId": each.topic})
    shown |= given({"channel": each.to.startswith("#") and each.to[1:], "urgent": each.priority == "urgent"})
    shown |= given({"human": each.human, "repeat": each.repeat, "access": each.access})
    shown |= given({label: data.pop(label, None) for label in LABELS})
    if each.task and each.kind == "task":
        [terms] = (await core(ledger.offered, each.id, each.task)).terms
        return shown | {"id": each.task, "kind": "task", "content": _content(terms)}
    if each.task and each.kind == "result":
        return shown | await outcome(core, (await core(tasks.tasks, [each.task])).tasks[0])
    # Only the ledger says that a task has ended, so mail that claims it stays a chat.
    if data.get("ack") and not (each.task and data.get("status") in FINAL):
        note = "" if data.get("bare") else each.text
        content = given({"status": data.get("status"), "note": note, "progress": data.get("progress")})
        return shown | {"kind": "ack", "content": content} | given({"taskId": each.task})
    return shown | ({"data": data} if data else {})


async def messages(core: Core, found: list[Mail]) -> list[Json]:
    return [await message(core, each) for each in await core.whole(found)]


def _status(ours: str) -> str:
    return STATUSES.get(ours, ours)


def _ack(step: Step) -> Json:
    status = step.status.removeprefix(LATE)
    shown = {"from": step.by, "status": status, "ts": ms(step.at), "applied": status == step.status}
    return shown | given({"note": step.note, "progress": step.progress, "system": step.by == "bridge"})


def task(view: TaskView, terms: ledger.Terms, now: float) -> Json:
    acks = [_ack(step) for step in view.timeline if step.status.removeprefix(LATE) in ACKS]
    shown: Json = {"id": view.id, "from": view.delegator, "to": view.to.removeprefix("#")} | _content(terms)
    shown |= {"status": _status(view.status), "title": view.title, "progress": view.progress, "result": view.result}
    shown |= {"problem": view.problem, "threadId": view.topic, "createdAt": ms(view.created_at), "acks": acks}
    shown["updatedAt"] = ms(view.timeline[-1].at if view.timeline else view.created_at)
    if view.due_in is not None:
        shown |= {"deadlineAt": ms(now + view.due_in), "timeoutMs": ms(now + view.due_in - view.created_at)}
    shown["assignees"] = [
        {"id": each.name, "peerId": each.name, "status": _status(each.status), "progress": each.progress}
        | {"acks": [ack for ack in acks if ack["from"] == each.name]}
        for each in view.assignees
    ]
    shown["timeline"] = [
        {"ts": ms(each.at), "from": each.by, "status": _status(each.status), "progress": each.progress}
        | {"note": each.note}
        for each in view.timeline
    ]
    return shown


def peer(each: SessionView) -> Json:
    shown = {"id": each.name, "client": each.client, "clientName": each.client, "connected": each.state != "offline"}
    shown |= {"state": each.state, "queued": each.unread, "status": each.status, "lastSeenMs": ms(each.active_at)}
    return shown | given({"alias": each.title})
