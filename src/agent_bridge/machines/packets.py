"""What machines say to each other. The types are the validation: a packet that does not fit them is dropped."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from agent_bridge.model.mail import Priority
from agent_bridge.model.refs import MACHINE
from agent_bridge.model.tasks import Evidence, Status, Stuck
from agent_bridge.model.text import MAX_TEXT

Name = Annotated[str, Meta(pattern=r"\A[A-Za-z0-9][A-Za-z0-9_.:-]{0,49}\Z")]
FullName = Annotated[str, Meta(pattern=rf"\A[A-Za-z0-9][A-Za-z0-9_.:-]{{0,49}}@{MACHINE}\Z")]
Uid = Annotated[str, Meta(pattern=rf"\A[mtd][0-9]{{1,15}}@{MACHINE}/[0-9a-f]{{16}}\Z")]
Token = Annotated[str, Meta(pattern=r"\A[\w:.-]{1,80}\Z")]
Word = Annotated[str, Meta(max_length=2000)]
Text = Annotated[str, Meta(max_length=2 * MAX_TEXT)]
Number = Annotated[int, Meta(ge=0, le=1 << 53)]
Time = Annotated[float, Meta(ge=0, le=1e11)]
# Release 0.1.0 drops a whole packet for one value that it does not know, so no state may be added here.
State = Literal["busy", "idle", "waiting", "offline"]
MOST_SESSIONS = 300


class Who(Struct, array_like=True):
    """A session of the sending machine."""

    id: Number
    name: Name
    kind: Literal["human", "bridge", "agent", "script", "line"]
    client: Word
    state: State
    since: Time
    folder: Word
    branch: Word
    title: Word
    status: Word
    access: Literal["", "read", "ask"]  # of a restricted job. Nobody can claim the freedom to edit here
    # When its usage limit resets, or 0 if that is unknown. Release 0.1.0 knows no state `limited`, and ignores this.
    limited_until: Time | None = None


class Changes(Struct):
    since: Number  # the digest of the list that they apply to
    sessions: Annotated[list[Who], Meta(max_length=2 * MOST_SESSIONS + 2)]  # one that has left the list is offline


class Beat(Struct):
    """A heartbeat, sent outside the stream. It may bring all of a machine's sessions, or those that have changed."""

    epoch: Token
    now: Time
    digest: Number
    sessions: Annotated[list[Who], Meta(max_length=MOST_SESSIONS + 1)] | None = None
    hello: bool = False
    goodbye: bool = False
    takes_history: bool = True  # 0.1.0 sends its documents' earlier versions only to a machine that says this
    takes_changes: bool = False  # 0.1.0 does not
    changes: Changes | None = None
    follows: bool = False  # the sender wants the receiver's heartbeats and changes, for three heartbeats more
    wants_sessions: bool = False  # and its whole list, now


class Confirm(Struct):
    """Sent to one, outside the stream: all up to `number` is on its disk."""

    epoch: Token
    number: Number
    resend: bool = False  # what followed has gone missing
    wants_sessions: bool = False
    beat: Beat | None = None  # that is for this machine alone


class Piece(Struct, array_like=True):
    epoch: Token  # of the sender's store, so that one restored from a backup is not taken for a repeat
    number: Number
    floor: Number  # all up to here was confirmed, if only by an earlier store of the receiver's
    more: bool
    data: bytes


class Packet(Struct, tag=True):
    pass


class Letter(Packet):
    uid: Uid
    sender: Who
    to: Annotated[list[Name], Meta(min_length=1, max_length=1000)]
    address: Annotated[str, Meta(pattern=r"\A(#?[\w.:@-]{1,90})?\Z")]  # of a group or a broadcast
    document: Uid | None  # that it is about
    priority: Priority
    ask: bool
    topic: Annotated[str, Meta(max_length=100)]
    reply_to: Uid | None
    task: Uid | None
    hops: Annotated[int, Meta(ge=0, le=10_000)]
    at: Time
    data: Annotated[dict[Word, Word | int | None], Meta(max_length=200)]
    text: Text
    amends: bool = False  # believed only of the task's owner
    for_delegator: bool = False  # whoever that is by the time it arrives
    document_ref: Word = ""  # what `text` calls the document. Release 0.1.0 leaves this out


class Receipt(Packet):
    uid: Uid
    reader: Name
    reader_id: Number  # the name may be newer than its machine's last heartbeat
    answered: bool


class Withdrawal(Packet):
    uid: Uid
    reason: Word


class Offer(Packet):
    """The receiver keeps a copy of the task for its assignee to work on. The sender stays its owner."""

    task: Uid
    message: Uid
    delegator: Who
    to: Name
    title: Word
    topic: Annotated[str, Meta(max_length=100)]
    text: Text
    check: Word = ""  # the receiver runs it, with its own human's consent
    pooled: bool = False  # another member takes it if this one has gone


class Report(Packet):
    task: Uid
    assignee: Name
    status: Status
    note: Text
    progress: Annotated[int, Meta(ge=0, le=100)] | None = None
    inferred: bool = False
    problem: Word = ""
    evidence: Evidence | None = None
    stuck: Stuck = ""


class Verdict(Packet):
    """How an assignment ended, by its owner, whose word is the last."""

    task: Uid
    assignee: Name
    status: Status
    note: Word


class Succession(Packet):
    """The heir is now the delegator of these tasks, and of the jobs that the formers started at the receiver."""

    heir: Who
    formers: list[Name]
    tasks: list[Uid]


class Group(Packet):
    name: Name
    members: Annotated[list[FullName], Meta(max_length=10_000)] | None  # None deletes it


class Paper(Packet):
    uid: Uid
    author: Who
    kind: Literal["doc", "snapshot"]
    title: Word
    project: Word
    topic: Annotated[str, Meta(max_length=100)]
    context: Text
    body: Text
    number: Number  # of the version
    at: Time
    history: bool  # it is not news, and the receiver may have later ones


class Acknowledgement(Packet):
    uid: Uid
    reader: Who
    note: Word
    version: Number


class Question(Packet):
    """A call that the receiver runs only if its owner allows."""

    key: Token
    caller: Who
    op: Token
    arguments: dict[str, Any]


class Response(Packet):
    key: Token
    reply: bytes


_OfTasks = Offer | Report | Verdict | Succession
AnyPacket = Letter | Receipt | Withdrawal | _OfTasks | Group | Paper | Acknowledgement | Question | Response
encode = msgspec.msgpack.Encoder().encode
decode = msgspec.msgpack.Decoder(AnyPacket).decode
