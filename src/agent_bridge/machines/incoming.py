"""Acting on another machine's packets. It speaks only for its own sessions, and only of what it owns or was given."""

from dataclasses import replace

import msgspec

from agent_bridge.core.jobs import consent
from agent_bridge.core.mail import posting, questions
from agent_bridge.core.mail.addresses import Address
from agent_bridge.core.mail.posting import draft, notify, post
from agent_bridge.core.sessions import lines
from agent_bridge.core.tasks import amendments, lifecycle, results
from agent_bridge.kernel.context import Context
from agent_bridge.machines import outgoing, packets, roster
from agent_bridge.model import refs
from agent_bridge.model.errors import Forbidden
from agent_bridge.model.mail import Message, MessageKind
from agent_bridge.model.sessions import BRIDGE, Session
from agent_bridge.model.tasks import FINAL, Task
from agent_bridge.model.text import one_line
from agent_bridge.store import documents, groups, machines, messages, sessions, tasks, texts
from agent_bridge.store.documents import Document, Version


class Sender:
    def __init__(self, ctx: Context, machine: str, epoch: str, skew: float) -> None:
        self.ctx, self.tx, self.machine, self.epoch, self.skew = ctx, ctx.tx, machine, epoch, skew

    def apply(self, packet: packets.Packet) -> None:
        getattr(self, f"_{type(packet).__name__.lower()}")(packet)

    def acting(self, who: packets.Who) -> Context:
        return replace(self.ctx, caller=roster.learn(self.ctx, self.machine, self.epoch, who))

    def _its_own(self, uid: str, kind: str) -> list[machines.Crossing]:
        """Our copies of a thing that it claims to own."""
        if not uid.startswith(kind) or f"@{self.machine}/" not in uid:
            raise Forbidden(f"{uid} is not {self.machine}'s.")
        return machines.copies(self.tx, uid)

    def _ours(self, uid: str | None, kind: str) -> list[int]:
        return [each.id for each in machines.copies(self.tx, uid)] if uid and uid.startswith(kind) else []

    def _local(self, name: str) -> Session | None:
        found = sessions.named(self.tx, name)
        return found if found and found.kind not in ("remote", "bridge") else None

    def _letter(self, letter: packets.Letter) -> None:
        if self._its_own(letter.uid, "m"):
            return
        ctx, text = self.acting(letter.sender), letter.text
        found = {name: self._local(name) for name in letter.to}
        readers = [each for each in found.values() if each]
        if (unknown := [name for name, each in found.items() if not each]) and letter.sender.kind != "bridge":
            ref = letter.uid.partition("@")[0]
            notify(self.ctx, ctx.caller.id, f"{ref} was not delivered: there is no {', '.join(unknown)} here.")
        parent = messages.get(self.tx, next(iter(self._ours(letter.reply_to, "m")), 0))
        document = next(iter(self._ours(letter.document, "d")), None)
        if letter.document:  # its words name the document by the sender's number for it
            origin = letter.document.partition("/")[0]
            theirs = refs.parse(letter.document_ref) or refs.first(text, "d")
            ours = refs.Ref("d", document) if document else refs.parse(origin)
            text = refs.rename(text, {theirs: ours}) if theirs and ours else text
        name = letter.address
        if name.startswith("#"):
            name = name.removesuffix(f"@{outgoing.here(ctx)}") if "@" in name else f"{name}@{self.machine}"
        # Each assignee here has a copy of a shared task, and so gets its own copy of mail about it.
        audiences = [[reader] for reader in readers] if letter.task else [readers]
        for each in audiences if readers else []:
            shared = self._task_between(letter.task, ctx.caller, each[0])
            data = msgspec.json.encode(letter.data).decode() if letter.data else ""
            kind: MessageKind = "document" if letter.document else "mail"
            message = draft(
                ctx, text, kind, parent=parent, topic=letter.topic, priority=letter.priority, ask=letter.ask, data=data
            )
            message.task, message.document = shared.id if shared else None, document
            message.hops, message.at = letter.hops, min(ctx.now, letter.at + self.skew)
            holders = self._holders(letter, message, shared) if shared else []
            post(ctx, message, Address(name or (holders or each)[0].name, holders or each))
            machines.cross(self.tx, message.id, letter.uid, self.machine, each[0].name if holders else "")
        if parent:
            questions.note_reply(ctx, parent, ctx.caller.id)

    def _task_between(self, uid: str | None, sender: Session, reader: Session) -> machines.Crossing | None:
        for copy in reversed(machines.copies(self.tx, uid) if uid and uid.startswith("t") else []):
            holders = {part.session for part in tasks.parts(self.tx, copy.id)}
            # Who holds a task of ours on another machine is that machine's business.
            if not copy.machine or self._offered_to(copy, reader.name) or holders & {sender.id, reader.line, reader.id}:
                return copy
        return None

    def _offered_to(self, copy: machines.Crossing, name: str) -> bool:
        """Whether that name, which may be a later one, is of the session or line that the copy was made for."""
        then, now = self._local(copy.assignee), self._local(name)
        return copy.assignee == name or bool(then and now and then.id == now.id)

    def _holders(self, letter: packets.Letter, message: Message, copy: machines.Crossing) -> list[Session]:
        """Who must read it, if that goes by the task, which may have changed hands without the sender's knowing."""
        task = tasks.known(self.ctx.tx, copy.id)
        if letter.for_delegator and not copy.machine:
            return [sessions.get(self.tx, task.delegator)]
        parts = [part for part in tasks.parts(self.tx, copy.id) if part.status not in FINAL]
        if not letter.amends or copy.machine != self.machine or not parts:
            return []
        amendments.record(self.ctx, message, task, parts)
        return [sessions.get(self.tx, part.session) for part in parts]

    def _receipt(self, receipt: packets.Receipt) -> None:
        reader = roster.recognise(self.ctx, self.machine, self.epoch, receipt.reader_id, receipt.reader)
        for message in self._ours(receipt.uid, "m"):
            machines.set_receipt(self.tx, message, reader.id, receipt.answered)

    def _withdrawal(self, withdrawal: packets.Withdrawal) -> None:
        for copy in self._its_own(withdrawal.uid, "m"):
            if (message := messages.get(self.tx, copy.id)) and not message.withdrawn:
                posting.withdraw(
                    replace(self.ctx, caller=sessions.get(self.tx, message.sender)), message, withdrawal.reason
                )

    def _offer(self, offer: packets.Offer) -> None:
        self._its_own(offer.task, "t")
        if self._its_own(offer.message, "m") and any(
            each.assignee == offer.to for each in machines.copies(self.tx, offer.task)
        ):
            return
        ctx = self.acting(offer.delegator)
        if not (assignee := self._local(offer.to)):
            refusal = packets.Report(offer.task, offer.to, "rejected", f"There is no {offer.to} here.")
            outgoing.send(ctx, self.machine, refusal)
            return
        title = one_line(offer.title, 80)
        task = Task(0, ctx.caller.id, assignee.name, "pending", "", offer.topic, None, ctx.now, None, None, title, "")
        task.check_command = offer.check
        consent.begin(ctx, task, offer.text or title or "(empty)", [assignee], [])
        machines.cross(self.tx, task.id, offer.task, self.machine, offer.to)
        if message := tasks.parts(self.tx, task.id)[0].offer:
            machines.cross(self.tx, message, offer.message, self.machine)
        if offer.pooled and not ctx.hub.observe(assignee).live:
            lifecycle.flag(ctx, tasks.parts(self.tx, task.id)[0], "offline", f"{assignee.name} went offline")

    def _report(self, report: packets.Report) -> None:
        assignee = roster.find(self.ctx, self.machine, report.assignee)
        ctx = replace(self.ctx, caller=assignee)
        problem = report.problem and f"{self.machine} says {one_line(report.problem, 400)!r}"
        for id in self._ours(report.task, "t"):
            task, part = tasks.known(ctx.tx, id), tasks.part_of(self.tx, id, assignee.id)
            if not (part and part.offer) or report.status in ("pending", "checking"):
                continue
            if problem and report.status == "blocked":
                lifecycle.block(ctx, part, report.stuck or "remote", problem, by=assignee.id)
            elif problem:
                lifecycle.flag(ctx, part, report.stuck or "remote", problem)
            elif report.status == "done":
                lifecycle.finish(ctx, task, part, report.note, report.inferred, report.evidence)
            elif report.status != "offered":
                if part.status not in FINAL:
                    results.attach(ctx, part, report.evidence)
                lifecycle.move(ctx, task, part, report.status, report.note, report.progress)

    def _verdict(self, verdict: packets.Verdict) -> None:
        copies = [each for each in self._its_own(verdict.task, "t") if self._offered_to(each, verdict.assignee)]
        if not copies or verdict.status not in FINAL:
            return
        task = tasks.known(self.ctx.tx, copies[-1].id)
        ctx = replace(self.ctx, caller=sessions.get(self.tx, task.delegator))
        if task.status not in FINAL:
            lifecycle.call_off(ctx, task, verdict.status, verdict.note)
        elif task.status not in (verdict.status, "rejected"):  # our report crossed with its word
            lifecycle.overrule(ctx, task, verdict.status, f"{self.machine} had ended it first.")

    def _succession(self, packet: packets.Succession) -> None:
        heir = self.acting(packet.heir).caller
        copies = [copy for uid in packet.tasks for copy in self._its_own(uid, "t")]
        found = [tasks.known(self.ctx.tx, copy.id) for copy in copies]
        for former in filter(None, (roster.named(self.ctx, f"{name}@{self.machine}") for name in packet.formers)):
            given = tasks.given_open(self.tx, former.id, 1000)
            found += [task for task in given if not machines.crossing(self.tx, "t", task.id)]
        for task in found:
            lines.inherit(self.ctx, task, heir)

    def _group(self, group: packets.Group) -> None:
        name = f"{group.name}@{self.machine}"
        groups.delete(self.tx, name)
        if group.members is not None:
            groups.create(self.tx, name, BRIDGE)
        for member in group.members or []:
            bare, _, machine = member.partition("@")
            found = self._local(bare) if machine == outgoing.here(self.ctx) else roster.find(self.ctx, machine, bare)
            if found:
                groups.add(self.tx, name, found.id)

    def _paper(self, paper: packets.Paper) -> None:
        """Our copy may lack any of the versions. The history comes in order, so each finds its place."""
        copy = next((documents.get(self.tx, each.id) for each in self._its_own(paper.uid, "d")), None)
        held = documents.version(self.tx, copy.id, paper.number) if copy else None
        if held and (texts.whole(self.tx, held.context), texts.whole(self.tx, held.body)) == (
            paper.context,
            paper.body,
        ):
            return
        at = min(self.ctx.now, paper.at + self.skew)
        author = roster.learn(self.ctx, self.machine, self.epoch, paper.author, at)
        if held and paper.history:
            kept = texts.keep(self.tx, paper.context), texts.keep(self.tx, paper.body)
            documents.insert(self.tx, Version(0, held.document, held.number, author.id, at, *kept))
            return
        # Its project is not one of ours, so nobody here can make a version of it.
        project = f"{one_line(paper.project, 2000)}@{self.machine}"
        document = Document(0, paper.kind, one_line(paper.title, 200), project, author.id, "", paper.topic, 0, at)
        documents.append(self.tx, copy, document, paper.context, paper.body)
        machines.cross(self.tx, document.id, paper.uid, self.machine)

    def _acknowledgement(self, packet: packets.Acknowledgement) -> None:
        reader = self.acting(packet.reader).caller
        for document in filter(None, (documents.get(self.tx, id) for id in self._ours(packet.uid, "d"))):
            version = min(document.version, packet.version)
            documents.acknowledge(self.tx, document.id, version, reader.id, self.ctx.now, packet.note)
