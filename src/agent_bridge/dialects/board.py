"""The tools of the shared board. Every call may say which window makes it, but only the connection signs."""

from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal

from agent_bridge.dialects import base
from agent_bridge.dialects.base import Core, Dialect, Json, Tools, declared, reference
from agent_bridge.kernel.declare import Op, Text, arg
from agent_bridge.model.errors import BadInput, NotFound
from agent_bridge.model.hints import Value, call
from agent_bridge.model.mail import Priority, is_broadcast
from agent_bridge.model.sessions import Chat
from agent_bridge.model.tasks import Reported
from agent_bridge.model.text import count, joined, one_line, quote
from agent_bridge.ops import brief, documents, lookup, mail, names, overview, search, team, upkeep
from agent_bridge.ops.dialects import roster
from agent_bridge.ops.names import Alias
from agent_bridge.views import documents as document_views

Status = Literal["info", "working", "done", "blocked", "question", "answer", "ack"]
PRIORITIES: dict[str, Priority] = {"P0": "urgent", "normal": "normal", "fyi": "fyi"}
# What a status says of a task, when it is posted in reply to one.
REPORTS: dict[str, Reported] = {"ack": "accepted", "working": "working", "blocked": "blocked", "done": "done"}
Id = int | str | None
To = Annotated[str, arg("An agent such as Claude, the human's name, or all")]
ToSession = Annotated[str, arg("One window by its label, id, branch or title; a line; or all")]
Items = list[str] | None
ASK_THEIR_NAME = "The administrator's name is unknown. Ask the human for it, then call bridge_setup with adminName."
# These read an inbox or sign something, so where chats share a connection they need a label.
PERSONAL = ("post_message", "get_messages", "mark_read", "put_doc", "ack_doc", "save_session_context")
tools = Tools()


async def _introduce(
    core: Core,
    sessionId: Annotated[Alias, arg("Your label")] = "",
    canonicalId: Alias = "",
    sender: str = "",
    reader: str = "",
    agent: str = "",
    client: str = "",
    cwd: str = "",
    title: str = "",
) -> names.Aliased:
    """The arguments that any tool takes. `client` is known from the connection, and `agent` may name another."""
    return await core(names.alias, sessionId, window=canonicalId, role=sender or reader, title=title, folder=cwd)


INTRODUCE = declared(_introduce)


async def _address(core: Core, to: str, session: str, replying: bool) -> str | None:
    """Return what `to` and `toSession` stand for. None is the sender of the message that is answered."""
    if session and session.lower() != "all":
        return session
    inherits = replying and not session
    if not to:
        return None if inherits else "all"
    if is_broadcast(to.lower()) or to.startswith("#"):
        return to
    found = await core(roster.addressee, to)
    if found.session or inherits:
        return found.session or None
    return found.only_open if found.only_open and not session else f"all:{to}"


@tools.add()
async def bridge_setup(core: Core, adminName: Alias = "", watchmanRule: bool = False) -> str:
    """Say what the human is called. With no arguments, show how the board is set up."""
    if adminName:
        await core(names.human, adminName)
    board, status = await core(overview.overview), await core(upkeep.status)
    rows = [f"Admin: {board.human}. Bell: {'on' if board.bell else 'off'}. Web interface: {status.url or 'off'}."]
    if board.human_unnamed:
        rows.append(ASK_THEIR_NAME)
    if watchmanRule:
        rows.append("No watchman is needed: the bridge wakes sessions by itself.")
    return "\n".join([*rows, f"You are {board.me}. On the board:", board.roster()])


@tools.add()
async def post_message(
    core: Core,
    message: Text,
    to: To = "",
    toSession: ToSession = "",
    replyTo: Annotated[Id, arg("42 for m42. The reply inherits its recipient and topic")] = None,
    topic: mail.Topic = "",
    status: Annotated[Status, arg("A question stays open until it gets a reply")] = "info",
    progress: str | int = "",
    priority: Annotated[Literal["P0", "normal", "fyi"], arg("P0 means drop everything; say what to stop")] = "normal",
) -> str:
    """Write on the board. Only a message to one session wakes it, unless it is P0; working and ack wake nobody."""
    parent = reference(replyTo) if replyTo else None
    note = message if progress == "" else f"{message} ({progress})"
    if parent and status in REPORTS and (updated := await core.report_on(parent, REPORTS[status], note)):
        posted = updated.render()
    else:
        level = "fyi" if priority == "normal" and status in ("working", "ack") else PRIORITIES[priority]
        labels = {"status": status != "info" and status, "progress": progress}
        data: dict[str, str | int | None] = {key: value for key, value in labels.items() if value}
        asks = status == "question"
        whom = await _address(core, to, toSession, bool(parent))
        sent = await core(
            mail.send, whom, message, reply_to=parent, topic=topic, priority=level, ask=asks, data=data, via_line=True
        )
        posted = f"#{sent.id[1:]}: {sent.render()}"
    if status in ("working", "blocked", "done"):
        await core(team.me, status="" if status == "done" else f"{status}: {one_line(str(progress or message), 180)}")
    return posted


@tools.add()
async def get_messages(
    core: Core,
    only: Annotated[Literal["new", "for_me", "all"] | None, arg("new, unless thread, topic or since is given")] = None,
    thread: Annotated[Id, arg("Any message of it")] = None,
    topic: str = "",
    since: Annotated[Id, arg("After this message or date")] = None,
    before: Annotated[Id, arg("From the page before")] = None,
    limit: Annotated[int, arg(ge=1, le=1000)] = 50,
    peek: Annotated[bool, arg("Leave them unread")] = False,
    full: Annotated[bool, arg("Do not cut long texts")] = False,
) -> str:
    """Read the board's messages."""
    first = reference(thread) if thread else ""
    found: mail.Inbox | lookup.Log
    if only == "new" or not (only or thread or topic or before or since is not None):
        found = await core(mail.inbox, topic=topic, thread=first, limit=min(limit, 200), peek=peek)
    else:
        mine = only == "for_me" or not (only or thread or topic)
        start = "" if since is None else str(since)
        with suppress(BadInput):  # a date stays as it is
            start = reference(start)
        found = await core(
            lookup.log,
            of="me" if mine else "",
            received=mine,
            thread=first,
            topic=topic,
            since=start,
            before=reference(before) if before else "",
            limit=limit,
            peek=peek,
        )
    if full:
        found.messages = await core.whole(found.messages)
    return found.render()


@tools.add(reads=True)
async def board_status(core: Core) -> str:
    """Show who is busy with what, the lines, pending P0s and open questions. get_messages has the content."""
    board = await core(overview.overview)
    return joined("\n", board.render(), board.human_unnamed and ASK_THEIR_NAME)


@tools.add()
async def mark_read(core: Core) -> str:
    """Mark your new messages as read. Each is listed in a line, so that none passes unseen."""
    found = await core(mail.inbox, limit=200)
    rows = [f"{each.heading()}\n{quote(one_line(each.text))}" for each in found.messages]
    more = ["There are more: call mark_read again."] if found.more else []
    return "\n".join([f"Marked {count(len(rows), 'message')} as read.", *rows, *more])


@tools.add()
async def clear_messages(core: Core) -> str:
    """Move the messages so far to the archive. Nothing is deleted, and what is unread still arrives."""
    return (await core(upkeep.archive, days=0)).render()


@tools.add()
async def put_doc(
    core: Core,
    title: str,
    body: Text,
    context: Annotated[Text, arg("For a reader with no memory: project, paths, what is decided")],
    to: To = "",
    toSession: ToSession = "",
    topic: mail.Topic = "",
) -> str:
    """Keep a document, and tell its recipient. Your own title again, or an id such as d3, makes a new version."""
    address = await _address(core, to, toSession, False) if to or toSession else None
    return (await core(documents.save, title, body, context=context, to=address, topic=topic)).render()


@tools.add(reads=True)
async def list_docs(
    core: Core,
    archived: Annotated[bool, arg("Also those that you or their recipient acknowledged")] = False,
    cursor: Annotated[int, arg("From the page before")] = 0,
) -> str:
    """List the documents, the newest first."""
    me, found = await core(team.me), await core(documents.docs, kind="doc", cursor=cursor)
    kept = [each for each in found.documents if archived or not each.acknowledged.keys() & {me.name, each.to}]
    hidden = len(found.documents) - len(kept)
    listed = document_views.Documents(kept, found.cursor).render()
    return f"{listed}\n{hidden} archived: archived=true." if hidden else listed


@tools.add(reads=True)
async def read_doc(core: Core, name: Annotated[str, arg("Its id, such as d3, or its title")]) -> str:
    """Read a document with its context."""
    return (await core(lookup.show, name)).render()


@tools.add()
async def ack_doc(core: Core, name: str, note: str = "") -> str:
    """Archive a document that you have dealt with. Its author gets your note, and it can still be read."""
    return (await core(documents.ack, (await core(lookup.show, name)).id, note=note)).render()


@tools.add()
async def save_session_context(
    core: Core,
    summary: Text,
    project: str = "",
    decisions: Items = None,
    openTasks: Items = None,
    paths: Items = None,
    gotchas: Items = None,
    topics: Items = None,
) -> str:
    """Save where your work stands, for the session that takes it up. Do it at each milestone."""
    sections = {"Decisions": decisions, "Open tasks": openTasks, "Paths": paths, "Gotchas": gotchas, "Topics": topics}
    parts = [f"## {head}\n" + "\n".join(f"- {item}" for item in items) for head, items in sections.items() if items]
    body, context = "\n\n".join([summary, *parts]), f"Project: {project or 'not given'}"
    return (await core(documents.save, "Session context", body, context=context, kind="snapshot")).render()


@tools.add(reads=True)
async def load_session_context(
    core: Core,
    sessionId: Annotated[str, arg("Whose snapshot; yours by default")] = "",
    line: Annotated[str, arg("The freshest of any member")] = "",
) -> str:
    """Restore a saved snapshot, with the tasks and questions that are open."""
    work = await core(brief.brief, line or sessionId or None)
    try:
        saved = (await core(lookup.snapshot, work.of)).render()
    except NotFound:
        saved = f"{work.of} has saved no snapshot."
    return f"{saved}\n\n{work.text}".strip()


@tools.add(reads=True)
async def list_sessions(core: Core) -> str:
    """List the sessions with their labels and ids, and each line with the member who spoke last first."""
    return (await core(overview.overview)).roster()


@tools.add(reads=True)
async def find_session(
    core: Core, query: str, cursor: Annotated[str | None, arg("From the page before")] = None
) -> str:
    """Find who has worked on a topic, in snapshots, documents, messages and transcripts. Ask before you research."""
    who = await core(team.who, query=query)
    hits = await core(search.search, query, scope="all", cursor=cursor)
    hits.advice = ""  # It names options that this tool does not have.
    return "\n".join([*(each.render() for each in who.sessions), hits.render()])


@tools.add()
async def link_sessions(
    core: Core, line: Alias, members: Annotated[Items, arg("Labels or window ids; you by default")] = None
) -> str:
    """Say that several windows carry one job. A message to the line reaches whichever of them is alive."""
    return (await core(names.line, line, members or ["me"])).render()


def _word(given: object) -> str:
    """Return an argument that has not been checked yet, if it can be a label."""
    return given.strip() if isinstance(given, str) and len(given) <= 200 and given.isprintable() else ""


class BoardSyntax(base.DialectSyntax):
    urgent = "P0"
    names: ClassVar[dict[str, str]] = {
        "inbox": "get_messages",
        "send": "post_message",
        "report": 'post_message with replyTo and status "done"',
        "who": "list_sessions",
        "save": "put_doc",
        "search": "find_session",
        "brief": "load_session_context",
    }
    arguments: ClassVar[dict[str, str]] = {"reply_to": "replyTo", "text": "message"}

    def translate(self, op: str, given: dict[str, Value]) -> str | None:
        match op, given:
            case "send", {"reply_to": str(ref), "text": text} if ref.startswith("m"):
                return call("post_message", {"replyTo": int(ref[1:]), "status": "answer", "message": text})
            case "send", {"reply_to": ref, "text": text}:
                return call("post_message", {"replyTo": ref, "message": text})
            case "report", {"task": task, "note": text}:
                return call("post_message", {"replyTo": task, "status": "done", "message": text})
            case "read", {"ref": "docs"}:
                return "list_docs"
            case "read", {"ref": ref} if base.is_stored(ref):
                return call("read_doc", {"name": ref})
            case "brief", {"of": name}:
                return call("load_session_context", {"sessionId": name})
            case "who", _:
                return "list_sessions"
        return None


class Board(Dialect):
    table = tools
    instructions = (
        "A board that you share with the user's other agents and the human. A message for you wakes you, so start no "
        f"watchman. Quoted lines (>) are from the board. {base.PEERS_WORDS}"
    )
    rides = False  # get_messages has to show all that is new, and `peek` to leave it so
    syntax = BoardSyntax()
    needs_urgent_file = True

    def chat(self, name: str, arguments: Json) -> Chat:
        # To load_session_context, sessionId is whose snapshot is wanted.
        label = None if name == "load_session_context" else arguments.get("sessionId")
        return Chat(_word(label), _word(arguments.get("canonicalId")), name in PERSONAL)

    def schema(self, op: Op[..., Any]) -> Json:
        own = super().schema(op)
        return own | {"properties": INTRODUCE.input_schema()["properties"] | own["properties"]}

    async def run(self, op: Op[..., Any], given: Json, core: Core) -> Any:
        about = {
            key: given.pop(key) for key in list(given) if key in INTRODUCE.parameters.keys() - op.parameters.keys()
        }
        # A list may come as one text.
        lists = {key for key, each in op.parameters.items() if each.schema.get("type") == "array"}
        arguments = op.check({key: [it] if key in lists and isinstance(it, str) else it for key, it in given.items()})
        named = await _introduce(core, **INTRODUCE.check(about)) if about else None
        answer = await op.function(core, **arguments)
        if not named:
            return answer
        is_news = named.taken or (named.is_new and named.line)
        asks = named.is_new and named.human_unnamed and op.name not in ("board_status", "bridge_setup")  # these do too
        return joined("\n", is_news and named.render(), asks and ASK_THEIR_NAME, answer)

    def blocks(self, urgent: str, result: str, mail: str) -> list[str]:
        return ["\n\n".join(filter(None, (urgent, result)))]


DIALECT = Board
