"""What the caller of a handoff is shown."""

from agent_bridge.core.handoff import transfer
from agent_bridge.core.handoff.successors import NewJob
from agent_bridge.core.mail.forecast import Recipient, render_recipients
from agent_bridge.kernel.declare import Result
from agent_bridge.model.sessions import Session
from agent_bridge.model.text import joined, listing


class HandedOff(Result):
    id: str  # the task that carries the work on
    source: str
    to: str
    tasks: list[str]  # all that the successor now has to do
    inherited: list[str]  # tasks that the source gave out, whose results now go to the successor
    access: str  # of a new job
    recipients: list[Recipient]
    note: str  # what the successor is told

    def render(self) -> str:
        job = f", a new job with {self.access} access" if self.access else ""
        return joined(
            "\n",
            f"{listing(self.tasks)} went from {self.source} to {self.to}{job}.",
            self.inherited and f"It also gets the results of {listing(self.inherited)}.",
            render_recipients(self.recipients),
            f"{self.source} must leave this work alone now.",
        )


def view(source: Session, handed: transfer.Handed, to: Session | NewJob) -> HandedOff:
    successor = handed.successor
    return HandedOff(
        id=f"t{handed.tasks[0]}",
        source=source.name,
        to=successor.name,
        tasks=[f"t{id}" for id in handed.tasks],
        inherited=[f"t{id}" for id in handed.inherited],
        access="" if isinstance(to, Session) else successor.access,
        recipients=[Recipient(successor.name, "queued", handed.outlook)],
        note=handed.note,
    )
