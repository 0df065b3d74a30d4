"""A job's request for permission, as its readers are shown it."""

from msgspec import Struct

from agent_bridge.core.jobs.approvals import WANTS
from agent_bridge.kernel.context import Context
from agent_bridge.model.jobs import Answer, Approval, AskKind
from agent_bridge.model.text import quote
from agent_bridge.store import sessions


class ApprovalView(Struct):
    id: str
    task: str
    job: str
    kind: AskKind
    tool: str
    detail: str  # the command, the diff or the input
    request: str  # the whole of it, as JSON
    folder: str
    to: str
    answer: Answer
    by: str
    reason: str
    reuses: str | None
    at: float
    expires_in: float | None

    def render(self) -> str:
        state = f"waits for {self.to}" if self.answer == "open" else f"{self.answer} by {self.by}"
        if self.reuses:
            state += f", reusing {self.reuses}"
        if self.reason:
            state += f": {self.reason}"
        return f"{self.id} {self.job} ({self.task}) asks to {WANTS[self.kind]} [{state}]\n{quote(self.detail)}"


def view(ctx: Context, approval: Approval) -> ApprovalView:
    asker = sessions.get(ctx.tx, approval.session)
    return ApprovalView(
        id=f"a{approval.id}",
        task=f"t{approval.task}",
        job=asker.name,
        kind=approval.kind,
        tool=approval.tool,
        detail=approval.detail,
        request=approval.request,
        folder=asker.folder,
        to=sessions.name_of(ctx.tx, approval.addressee),
        answer=approval.answer,
        by=sessions.name_of(ctx.tx, approval.decider) if approval.decider else "",
        reason=approval.reason,
        reuses=f"a{approval.reuses}" if approval.reuses else None,
        at=approval.at,
        expires_in=approval.deadline - ctx.awake if approval.answer == "open" else None,
    )
