"""A session is one conversation of a client. The human, the bridge and each line have such a record too."""

import re
import unicodedata
from typing import Literal

from msgspec import Struct

from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput
from agent_bridge.model.process import Process

State = Literal["busy", "idle", "waiting", "limited", "offline"]
Kind = Literal["human", "bridge", "agent", "script", "line", "remote"]
Access = Literal["read", "ask", "edit"]
ACCESS_RANK = {"read": 0, "ask": 1, "edit": 2}

HUMAN, BRIDGE = 1, 2

MAX_NAME = 40
_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_.:-]{{0,{MAX_NAME - 1}}}")
_RESERVED = re.compile(rf"human|user|system|bridge|project|docs|groups|me|all|(all|topic|mail):.*|{refs.SHAPE}", re.I)


class Session(Struct):
    id: int
    name: str
    kind: Kind
    client: str
    native_id: str  # the client's own id for it
    pid: int
    started: float
    folder: str
    project: str
    branch: str
    title: str
    transcript: str
    status: str
    state: State
    since: float
    line: int | None
    active_at: float
    active_awake: float
    turn: int  # counts turns, where hooks report them
    streak: int  # wakes since the human last spoke to it or a task finished
    paused: Literal["", "human", "streak", "hourly"]
    told: float  # the `since` of the wait that the human has been told about
    access: str  # what its client may do unasked; empty when unknown
    job: int | None  # the task it was started for, if the bridge started it
    problem: str  # why the last wake failed
    doing: str  # the human's latest prompt that names some work
    prompted_at: float  # when the human last gave it work by a prompt
    question: str  # that a turn ended with, and the human has not answered
    asked_at: float
    gone: bool  # it has ended, and its client cannot open it again
    successor: int | None  # the session that took its place in its window, until it is resumed
    limit_text: str  # what its client said when it ran out. It stays while the session is offline
    limited_at: float
    resets_at: float  # 0 if the client did not say
    told_of_limit: float  # until when the human need not hear of its limit again
    allowance: str  # an `Allowance` as JSON, where the client reports one
    handoff: int | None  # the task by which its work was handed off, until the human gives it new work

    @property
    def process(self) -> Process:
        return self.pid, self.started

    @property
    def live(self) -> bool:
        return self.state != "offline"


class Chat(Struct, frozen=True):
    """What a model says of itself, where several chats may share a connection."""

    label: str
    window: str
    is_personal: bool  # the call reads an inbox or signs something, so it matters whose it is


class Obstacle(Struct, frozen=True):
    """A setting of a session's client that keeps a part of the bridge from working there."""

    reason: str  # a clause, such as "it has none of the bridge's tools"
    cure: str


class Claim(Struct, frozen=True):
    """Who a client says is calling."""

    client: str
    process: Process
    folder: str = ""
    native_id: str = ""
    windowed: bool = False  # the process shows one session at a time
    inherited: bool = False  # the id comes from variables, which go stale and leak to children
    name: str = ""  # given with --name or --as
    prefix: str = ""  # of a made-up name
    subagent: bool = False
    access: str = ""  # where the client states it with each call
    is_fork: bool = False  # it starts as a copy of a conversation that can go on by itself
    anonymous: bool = False  # the client has no id for its conversations, so the connection is the session
    chat: Chat | None = None


def reserved(name: str) -> bool:
    return _RESERVED.fullmatch(name) is not None


def check_name(name: str, address: bool = True) -> str:
    if not _NAME.fullmatch(name):
        raise BadInput(f"{name[:60]!r} cannot be a name.", f"Use up to {MAX_NAME} letters, digits and `-_.:`.")
    if address and reserved(name):
        raise BadInput(f"{name!r} already means something in an address.", "Choose another name.")
    return name


def slug(text: str, most: int = MAX_NAME) -> str:
    plain = unicodedata.normalize("NFKD", text[:200]).encode("ascii", "ignore").decode()
    return re.sub(r"[^a-z0-9]+", "-", plain.lower()).strip("-")[:most].rstrip("-")
