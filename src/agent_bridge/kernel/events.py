"""Things that happen inside a transaction. `daemon/app.py` lists who hears each.

An event lets a part that builds on mail and tasks join their transactions, without their knowing of it.
"""

from msgspec import Struct

from agent_bridge.model.jobs import Approval
from agent_bridge.model.mail import Message
from agent_bridge.model.sessions import Session
from agent_bridge.model.tasks import Assignment, Task


class Event(Struct):
    pass


class Posted(Event):
    message: Message
    readers: list[Session]


class Withdrawn(Event):
    message: Message
    reason: str


class Moved(Event):
    """An assignment has a new status, or a new report."""

    task: Task
    part: Assignment


class TurnEnded(Event):
    session: Session


class Settled(Event):
    """A request for permission has been answered or withdrawn."""

    approval: Approval


class Disconnected(Event):
    """A program that used the Python API has closed its last connection."""

    session: Session


class LandingQueued(Event):
    project: str


class Regrouped(Event):
    name: str
    before: list[Session]  # the members that the group had


class Saved(Event):
    """A document has a new version."""

    document: int


class Acknowledged(Event):
    document: int
    version: int
    note: str


class Limited(Event):
    """A session's client has run out."""

    session: Session
    details: str = ""  # what a job had said and changed by then


class RunEnded(Event):
    """A job's client has gone, and its work is saved."""

    session: Session


class Lifted(Event):
    """A session is no longer limited."""

    session: Session
    by_itself: bool  # its time was up, and nobody asked


class TakenOver(Event):
    heir: Session
    formers: list[Session]
    taken: list[int]  # the tasks


class Forgotten(Event):
    shared_names: set[str]  # by which other machines know what the human has erased
