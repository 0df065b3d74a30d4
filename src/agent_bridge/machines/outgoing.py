"""What is written to the outbox, in the transaction of the change that it tells of."""

import secrets
from collections import defaultdict

import msgspec

from agent_bridge.core import exclusion
from agent_bridge.core.machine import ThisMachine
from agent_bridge.core.tasks import results
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.machines import long_texts, packets
from agent_bridge.machines.roster import bare_name, describe, machine_of
from agent_bridge.model import refs
from agent_bridge.model.mail import Message, is_broadcast
from agent_bridge.model.sessions import Session
from agent_bridge.model.tasks import FINAL, Assignment
from agent_bridge.model.text import Kept
from agent_bridge.store import deliveries, documents, groups, jobs, machines, messages, records, sessions, tasks


def here(ctx: Context) -> str:
    return ctx.hub.service(ThisMachine).name


def send(ctx: Context, machine: str, packet: packets.Packet) -> None:
    machines.enqueue(ctx.tx, machine, *long_texts.encode(ctx.tx, packet))
    ctx.hub.service(ThisMachine).changed.add(machine)


def uid(ctx: Context, kind: str, id: int) -> str:
    if found := machines.crossing(ctx.tx, kind, id):
        return found.uid
    machines.cross(ctx.tx, id, made := f"{kind}{id}@{here(ctx)}/{secrets.token_hex(8)}")
    return made


def _copy_of_task(ctx: Context, task: int | None) -> machines.Crossing | None:
    found = machines.crossing(ctx.tx, "t", task) if task else None
    return found if found and found.machine else None


def on_posted(ctx: Context, event: events.Posted) -> None:
    message, readers = event.message, event.readers
    away: defaultdict[str, list[str]] = defaultdict(list)
    for reader in readers:
        if reader.kind == "remote":
            away[machine_of(reader)].append(bare_name(reader))
    if not away or message.kind == "task":
        return
    if message.kind in ("result", "notice") and (copy := _copy_of_task(ctx, message.task)):
        # The owner tells its delegator itself. By now the evidence is in.
        part = tasks.parts(ctx.tx, copy.id)[0]
        deliveries.deliver(ctx.tx, readers[0].id, [message.id])
        if message.kind == "result" and part.status in FINAL:
            _report(ctx, copy, part, part.whole_result)
        return
    sender = sessions.get(ctx.tx, message.sender)
    if sender.kind == "remote":  # nothing is passed on from one machine to a third
        return
    text, about = messages.kept_text(ctx.tx, message), None
    if message.document:
        about = uid(ctx, "d", message.document)
    elif message.task and (message.kind == "result" or sender.kind == "bridge"):
        text = Kept(_with_our_name(ctx, message, text.start), text.rest)
    wide = message.address.startswith("#") or is_broadcast(message.address)
    shared_task = message.task and machines.crossing(ctx.tx, "t", message.task)
    for machine, names in away.items():
        letter = packets.Letter(
            uid=uid(ctx, "m", message.id),
            sender=describe(sender),
            to=names,
            address=message.address if wide else "",
            document=about,
            priority=message.priority,
            ask=bool(message.ask),
            topic=message.topic,
            reply_to=uid(ctx, "m", message.reply_to) if message.reply_to else None,
            task=shared_task.uid if shared_task else None,
            hops=message.hops,
            at=message.at,
            data=msgspec.json.decode(message.data or "{}"),
            text=long_texts.field(text),
            document_ref=f"d{message.document}" if message.document else "",
            amends=message.kind == "amendment",
            for_delegator=not wide and _answers_offer(ctx, message, readers[0]),
        )
        send(ctx, machine, letter)


def _with_our_name(ctx: Context, message: Message, text: str) -> str:
    """Add this machine's name to the references in the bridge's own words, which head the message."""
    named = [refs.Ref("t", message.task or 0)]
    named += [refs.Ref("a", each.id) for each in jobs.open_approvals(ctx.tx) if each.task == message.task]
    *ours, theirs = f"{text}\n".split("\n", 1 if message.kind == "result" else 2)
    head = refs.rename("\n".join(ours), {ref: refs.Ref(ref.kind, ref.number, machine=here(ctx)) for ref in named})
    return f"{head}\n{theirs}".removesuffix("\n")


def _answers_offer(ctx: Context, message: Message, reader: Session) -> bool:
    """Whether it is a reply to a task itself, and goes to the delegator that we know of."""
    parent = messages.get(ctx.tx, message.reply_to) if message.task and message.reply_to else None
    return bool(parent and parent.kind == "task" and tasks.known(ctx.tx, parent.task or 0).delegator == reader.id)


def on_withdrawn(ctx: Context, event: events.Withdrawn) -> None:
    message, reason = event.message, event.reason
    readers = [sessions.get(ctx.tx, id) for id, *_ in deliveries.receipts(ctx.tx, message.id)]
    for machine in {machine_of(each) for each in readers} - {""}:
        send(ctx, machine, packets.Withdrawal(uid(ctx, "m", message.id), reason))


def on_moved(ctx: Context, event: events.Moved) -> None:
    task, part = event.task, event.part
    if not here(ctx):
        return
    if copy := _copy_of_task(ctx, task.id):
        if part.status not in FINAL and (part.status != "offered" or part.problem):
            _report(ctx, copy, part, part.whole_result or Kept(tasks.steps(ctx.tx, task.id, 1)[0][-1]))
        return
    assignee = sessions.get(ctx.tx, part.session)
    if assignee.kind != "remote" or not part.offer:
        return
    machine, name, shared = machine_of(assignee), bare_name(assignee), uid(ctx, "t", task.id)
    if part.status in FINAL:
        send(ctx, machine, packets.Verdict(shared, name, part.status, part.result[:2000]))
    elif part.status == "offered" and not part.problem and (offer := messages.get(ctx.tx, part.offer)):
        delegator = describe(sessions.get(ctx.tx, task.delegator))
        text = long_texts.field(messages.kept_text(ctx.tx, offer))
        send(
            ctx,
            machine,
            packets.Offer(
                shared,
                uid(ctx, "m", offer.id),
                delegator,
                name,
                task.title,
                task.topic,
                text,
                task.check_command,
                bool(task.pool),
            ),
        )


def _report(ctx: Context, copy: machines.Crossing, part: Assignment, note: Kept) -> None:
    details = (part.progress, bool(part.inferred), part.problem, results.evidence_of(part), part.stuck)
    status = "working" if part.status == "checking" else part.status  # a check is this machine's own business
    send(ctx, copy.machine, packets.Report(copy.uid, copy.assignee, status, long_texts.field(note), *details))


def on_taken_over(ctx: Context, event: events.TakenOver) -> None:
    """Every machine is told, as we keep no record of the jobs that were started on others."""
    heir, formers, taken = event.heir, event.formers, event.taken
    crossed = filter(None, (machines.crossing(ctx.tx, "t", id) for id in taken))
    given = [each.uid for each in crossed if not each.machine and tasks.known(ctx.tx, each.id).delegator == heir.id]
    for machine in machines.names(ctx.tx) if formers else []:
        send(ctx, machine, packets.Succession(describe(heir), [each.name for each in formers], given))


def on_regrouped(ctx: Context, event: events.Regrouped) -> None:
    name, before = event.name, event.before
    members = groups.members(ctx.tx, name)
    names = [each.name if each.kind == "remote" else f"{each.name}@{here(ctx)}" for each in members]
    concerned = {machine_of(each) for each in members}
    for machine in (concerned | {machine_of(each) for each in before}) - {""}:
        send(ctx, machine, packets.Group(name, names if machine in concerned else None))


def on_saved(ctx: Context, event: events.Saved) -> None:
    """A document from before the link was not written for others, so it stays here until it is saved again."""
    id = event.document
    if not ((known := machines.names(ctx.tx)) or here(ctx)):
        return
    document = documents.get(ctx.tx, id)
    if document and not document.address and exclusion.covers_document(ctx, document):
        return
    unshared = not machines.crossing(ctx.tx, "d", id)
    latest = _paper(ctx, id)
    earlier = [_paper(ctx, id, number) for number in range(1, latest.number)] if unshared else []
    for machine in known:
        for paper in (*earlier, latest):
            send(ctx, machine, paper)


def send_history(ctx: Context, machine: str, epoch: str) -> None:
    """Once for each store that a machine has: all that we have shared. Later ones go as they are saved."""
    if not records.fact(ctx.tx, sent := f"history for {machine}/{epoch}"):
        records.set_fact(ctx.tx, sent, 1)
        machines.add(ctx.tx, machine)
        for id, number in machines.shared_versions(ctx.tx):
            send(ctx, machine, _paper(ctx, id, number))


def _paper(ctx: Context, id: int, number: int = 0) -> packets.Paper:
    """A new version, or with `number` one from the document's history."""
    document = documents.get(ctx.tx, id)
    assert document
    version = documents.version(ctx.tx, id, number or document.version)
    assert version
    context, body = long_texts.field(version.context), long_texts.field(version.body)
    details = (document.kind, document.title, document.project[:2000], document.topic, context, body)
    author = describe(sessions.get(ctx.tx, version.author))
    return packets.Paper(uid(ctx, "d", id), author, *details, version.number, version.at, history=bool(number))


def on_acknowledged(ctx: Context, event: events.Acknowledged) -> None:
    id, note = event.document, event.note
    if (copy := machines.crossing(ctx.tx, "d", id)) and copy.machine:
        send(ctx, copy.machine, packets.Acknowledgement(copy.uid, describe(ctx.caller), note, event.version))


def receipts(ctx: Context) -> None:
    for machine, message, reader, reader_id, answered in machines.take_receipts(ctx.tx):
        send(ctx, machine, packets.Receipt(message, reader, reader_id, bool(answered)))
