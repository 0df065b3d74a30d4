"""What the daemon asks of the indexer process, and what it gets back. Each frame is a length and MessagePack."""

from typing import Any

from msgspec import Raw, Struct, msgpack

from agent_bridge.model.text import PAGE
from agent_bridge.model.transcript import Kind, Role
from agent_bridge.model.usage import UsageQuestion

LENGTH_BYTES = 4
# The series that brings places instead of notes.
SESSIONS = "sessions"
_ENCODER = msgpack.Encoder()


class Settings(Struct):
    folders: dict[str, list[str]]  # each client's data folders, the usual one first
    exclude: list[str] = []
    # By session id, or "" for all sessions: the time up to which the human has had their transcripts forgotten.
    forgotten: dict[str, float] = {}
    forgotten_mail: list[int] = []  # that a transcript may hold
    erasures: int = 0  # how often the human has had anything forgotten


class Place(Struct, omit_defaults=True):
    """Where a session began."""

    session: str
    folder: str
    project: str
    root: str = ""  # the top of its worktree, if that is known
    transcript: str = ""


class Note(Struct):
    """A message, document or snapshot from the store. It takes the place of an earlier one with the same `ref`."""

    number: int
    ref: str
    text: str
    at: float
    role: Role
    author: str
    client: str
    projects: list[str]
    folders: list[str] = []  # of its author and its recipients
    rest: list[str] = []  # what follows `text`. Joining a long one would hold up the daemon


class Question(Struct, tag=True):
    pass


class Feed(Question):
    series: str
    notes: list[Note]
    after: int
    through: int
    # When the notes `after` and `through` were written. In a restored store, a number may stand for another note.
    after_at: float = 0
    through_at: float = 0
    places: list[Place] = []


class Erase(Question):
    """Takes notes out of the index. It is answered once their bytes have left the file."""

    refs: list[str]


class Search(Question):
    query: str
    regex: bool = False
    project: str = ""
    client: str = ""
    sessions: list[str] = []  # only these: clients' ids, or authors of notes
    without: str = ""
    since: float = 0
    until: float = 0
    around: int = 0
    limit: int = 20
    cursor: str = ""
    exact: bool = False  # leave out the partial hits
    tools: bool = False
    file: str = ""  # absolute, or else from the top of a worktree. A folder ends in a slash
    file_project: str = ""  # whose worktree; if that is not known, `file` may also be just the end of a path


class Read(Question):
    session: str
    last: int = 20
    since_prompt: bool = False
    query: str = ""
    regex: bool = False
    around: int = 0
    thinking: bool = False
    tools: bool = False
    cursor: str = ""
    width: int = 0  # the most characters of one entry
    budget: int = PAGE  # and of all
    roles: list[str] = []  # whose entries are wanted; all if it is empty
    since: float = 0


class Stats(Question):
    session: str


class Sessions(Question):
    project: str = ""
    client: str = ""
    query: str = ""
    subagents: bool = False
    skip: int = 0
    limit: int = 20


class Projects(Question):
    pass


class Health(Question):
    pass


AnyQuestion = Feed | Erase | Search | Read | Stats | Sessions | Projects | Health | UsageQuestion


class Request(Struct):
    question: AnyQuestion
    settings: Settings
    latest: dict[str, int]  # the store's newest number in each series of notes
    patient: bool  # wants no answer from an index that is behind


class Progress(Struct):
    """How far the reading of transcripts is."""

    done: int
    total: int

    @property
    def percent(self) -> int:
        return min(99, 100 * self.done // max(self.total, 1))


class Reply(Struct):
    answer: Raw = Raw(b"\xc0")
    error: tuple[str, str] | None = None
    building: Progress | None = None
    not_understood: int | None = None  # how many transcripts, once all have been read
    missing: dict[str, int] = {}  # the series of notes that are behind, with the last number that the index has


class Passage(Struct, omit_defaults=True):
    """An entry as it is shown."""

    role: Role
    text: str
    at: float = 0
    kind: Kind = "text"
    more: int = 0  # characters left out
    rest: str = ""  # the cursor that gives them
    match: bool = False
    skipped: int = 0  # characters left out before it
    position: int = 0  # in its transcript


class About(Struct, kw_only=True):
    """The session that a transcript belongs to."""

    id: str
    client: str
    title: str = ""
    folder: str = ""
    project: str = ""
    parent: str = ""
    resume: str = ""
    variables: dict[str, str] = {}  # what the client needs in its environment to find the session


class Found(Struct):
    ref: str  # of a note; empty in a transcript
    session: About
    role: Role
    text: str
    at: float
    cursor: str
    before: list[Passage] = []
    after: list[Passage] = []
    partial: bool = False
    kind: Kind = "text"
    position: int = 0
    mail: dict[int, list[int]] = {}  # by position: the messages that this entry and its neighbours delivered


class Findings(Struct):
    hits: list[Found]
    cursor: str


class Page(Struct):
    session: About
    entries: list[Passage]
    cursor: str  # goes on in the same direction
    newer: str  # gives whatever is written after this page
    skipped: int  # records that are damaged or of unknown kinds


class Summary(About, kw_only=True):
    path: str
    size: int
    started: float
    active: float
    prompts: int
    replies: int
    problem: str = ""


class Statistics(Summary, kw_only=True):
    model: str
    tool_calls: int
    compactions: int
    subagents: int
    context_tokens: int
    context_window: int
    context_percent: int | None
    records: dict[str, int]
    damaged: int
    unknown: int


class Listing(Struct):
    sessions: list[Summary]
    total: int


class Project(Struct):
    project: str
    sessions: int
    clients: list[str]
    size: int
    active: float


class Condition(Struct):
    transcripts: int
    not_understood: int
    problems: dict[str, str]  # the first few, by path
    index_bytes: int


def frame(message: Any) -> memoryview:
    """Encode it in place, and give a view, because each copy of a long note holds up the daemon."""
    data = bytearray(LENGTH_BYTES)
    _ENCODER.encode_into(message, data, LENGTH_BYTES)
    data[:LENGTH_BYTES] = (len(data) - LENGTH_BYTES).to_bytes(LENGTH_BYTES)
    return memoryview(data)
