"""Listing and answering what jobs ask permission for."""

from typing import Annotated, Literal

from agent_bridge.core import exclusion
from agent_bridge.core.jobs.approvals import escalate, may_allow, settle
from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Result, arg, op
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput, Forbidden, NotFound, Refused
from agent_bridge.model.jobs import Answer
from agent_bridge.model.sessions import HUMAN
from agent_bridge.model.text import quote
from agent_bridge.store import jobs, sessions
from agent_bridge.views.approvals import ApprovalView, view


class Decided(Result):
    id: str
    answer: Answer
    for_job: bool = False

    def render(self) -> str:
        if self.for_job:
            return f"{self.id} is allowed, and so is that very command for the rest of the job."
        return f"{self.id} is {'with the human now' if self.answer == 'open' else self.answer}."


@op(tool=True)
def decide(
    ctx: Context,
    approval: str,
    decision: Literal["allow", "deny", "escalate"],
    *,
    reason: str = "",
    for_job: Annotated[bool, arg("Also allow its repeats in this job")] = False,
) -> Decided:
    """Answer my job's request for permission. escalate asks the human."""
    if not (found := jobs.approval(ctx.tx, refs.expect(approval, "a").number)):
        raise NotFound(f"There is no approval {approval}.", "Use the id in the request.")
    me, shown = ctx.caller, view(ctx, found)
    if found.answer != "open":
        raise Refused(f"{shown.id} was already {shown.answer} by {shown.by}.", "The first answer stands.")
    if me.id not in (HUMAN, found.addressee):
        whose = "the human" if found.addressee == HUMAN else shown.to
        raise Forbidden(f"{shown.id} is for {whose} to decide.", "Wait for their answer, or cancel the task.")
    if decision == "escalate" and me.id == HUMAN:
        raise Refused("There is nobody above the human.", "Allow or deny it.")
    if decision == "allow" and not may_allow(me, found):
        raise Forbidden(f"{shown.id} asks for more than you may do unasked.", "Deny it, or escalate it to the human.")
    if for_job and decision == "allow":
        if not found.command_key:
            raise BadInput(f"`for_job` is only for commands, and {shown.id} is not one.", "Leave it out.")
        jobs.update(ctx.tx, found, for_job=True)
    if decision == "escalate":
        escalate(ctx, found, f"{me.name} passed it on" + (f":\n{quote(reason)}" if reason else "."))
    else:
        settle(ctx, found, "allowed" if decision == "allow" else "denied", me.id, reason)
    return Decided(shown.id, found.answer, bool(found.for_job))


class Approvals(Result):
    approvals: list[ApprovalView]

    def render(self) -> str:
        return "\n\n".join(each.render() for each in self.approvals) or "No approvals."


@op(reads=True)
def approvals(
    ctx: Context, *, answered: Annotated[int, arg("Add this many answered ones", ge=0, le=200)] = 0
) -> Approvals:
    """List the open requests of jobs, each in full."""
    found = jobs.open_approvals(ctx.tx) + jobs.answered_approvals(ctx.tx, answered)
    shown = [each for each in found if not exclusion.hides_session(ctx, sessions.get(ctx.tx, each.session))]
    return Approvals([view(ctx, each) for each in shown])
