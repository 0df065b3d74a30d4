"""The tools of claude-bridge: peers, and reading and searching their transcripts."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from agent_bridge.core import history
from agent_bridge.dialects import base
from agent_bridge.dialects.base import Core, Dialect, Json, Tools, reference
from agent_bridge.kernel.declare import Text, arg
from agent_bridge.model import refs
from agent_bridge.model.errors import BadInput, BridgeError, NotFound, NoTranscript, UnknownSession
from agent_bridge.model.hints import Value, call
from agent_bridge.ops import lookup, mail, read, search, surveys, team
from agent_bridge.search.protocol import Summary
from agent_bridge.views import sessions as session_views
from agent_bridge.views.reading import Format

CODES = {
    "unknown_session": "peer_not_found",
    "ambiguous_session": "ambiguous_peer",
    "no_transcript": "session_file_not_found",
    "bad_regex": "invalid_query_regex",
}
Peer = Annotated[str, arg("A peer's id or name")]
Neighbours = Annotated[int, arg("Messages to show on each side of a match", ge=0, le=10)]
Cursor = Annotated[str | None, arg("From the page before")]
tools = Tools()


class SelfRead(BadInput):
    code = "self_read"


class OriginalNotFound(NotFound):
    code = "original_not_found"


def _time(at: float) -> str | None:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds") if at else None


def _peer(each: session_views.SessionView) -> Json:
    facts = {"client": each.client, "state": each.state, "cwd": each.folder, "title": each.title}
    return {"id": each.id or each.name, "name": each.name} | facts


def _sent(sent: mail.Sent) -> Json:
    return {"ok": True, "msgId": sent.id, "delivery": {each.name: each.outlook for each in sent.recipients}}


def _session(each: Summary, meta: bool = True) -> Json:
    shown = {"sessionId": each.id, "client": each.client, "project": each.project, "sizeBytes": each.size}
    counts = {"aiTitle": each.title, "userPrompts": each.prompts, "assistantReplies": each.replies}
    problem = {"problem": each.problem} if each.problem else {}
    return shown | {"modifiedAt": _time(each.active)} | (counts if meta else {}) | problem


def _progress(percent: int | None) -> Json:
    return {} if percent is None else {"note": history.building_note(percent)[0]}


@tools.add(reads=True)
async def peer_list(core: Core) -> Json:
    """List the other chats that are running, of any client."""
    me, who = await core(team.me), await core(team.who)
    peers = [_peer(each) for each in who.sessions if each.state != "offline" and each.name != me.name]
    return {"ok": True, "self": _peer(me.session), "human": who.human, "count": len(peers), "peers": peers}


@tools.add()
async def peer_ask(core: Core, to: Peer, content: Text, threadId: mail.Topic = "") -> Json:
    """Send a message to another chat. Its reply will reach you by itself."""
    return _sent(await core(mail.send, to, content, topic=threadId))


@tools.add()
async def peer_reply(core: Core, inReplyTo: Annotated[str, arg("The msgId, such as m42")], content: Text) -> Json:
    """Answer a message. A reply to a task is its result and ends it, so ask about a task with peer_ask."""
    try:
        original = reference(inReplyTo)
    except BadInput as error:
        raise OriginalNotFound(str(error)) from None
    try:
        if finished := await core.report_on(original, "done", content):
            return {"ok": True, "task": finished.id, "status": finished.status}
        return _sent(await core(mail.send, text=content, reply_to=original))
    except NotFound as error:
        raise OriginalNotFound(str(error)) from None


@tools.add()
async def peer_inbox_read(core: Core) -> Json:
    """Take your waiting messages. They also come with every other tool's result, so do not poll."""
    found = await core(mail.inbox)
    messages: list[Json] = [
        {"msgId": each.id, "from": each.sender, "human": each.human, "kind": each.kind, "content": each.worded()}
        | {"inReplyTo": each.reply_to, "threadId": each.topic, "sentAt": _time(each.at), "repeat": each.repeat}
        | {"priority": each.priority, "task": each.task, "access": each.access, "data": each.data}
        for each in await core.whole(found.messages)
    ]
    messages = [{key: value for key, value in each.items() if value} for each in messages]
    return {"ok": True, "count": len(messages), "messages": messages, "more": found.more}


@tools.add(reads=True)
async def peer_chat_read(
    core: Core,
    to: Annotated[str, arg("A chat's id or name, running or not; or m42 or d3")],
    lastN: Annotated[int, arg(ge=0, le=1000)] = 0,
    sinceLastUserPrompt: Annotated[bool, arg("Only the latest prompt and what followed")] = False,
    query: str = "",
    queryRegex: bool = False,
    contextLines: Neighbours = 0,
    crossProject: Annotated[bool, arg("Not needed: every chat can be read")] = False,
    format: Format = "markdown",
    includeThinking: bool = False,
    includeToolCalls: bool = False,
    cursor: Cursor = None,
) -> Any:
    """Read another chat's transcript, without disturbing it."""
    if refs.local(to):
        shown = await core(lookup.show, to)
        return shown if format == "json" else shown.render()
    await _check_readable(core, to)
    last = lastN or (1000 if sinceLastUserPrompt else 20)
    found = await core(
        read.read,
        to,
        last=last,
        since_prompt=sinceLastUserPrompt,
        query=query,
        regex=queryRegex,
        around=contextLines,
        format=format,
        thinking=includeThinking,
        tools=includeToolCalls,
        cursor=cursor,
    )
    if format != "json":
        return found.render()
    messages = [
        {"role": each.role, "kind": each.kind, "text": each.text, "ts": _time(each.at or 0), "rest": each.rest or None}
        for each in found.entries
    ]
    return {"ok": True, "session": found.session, "messages": messages, "cursor": found.cursor}


async def _check_readable(core: Core, to: str) -> None:
    """Where there is no transcript `read` gives the session's mail, and claude-bridge an error."""
    me = await core(team.me)
    try:
        peer = (await core(team.me, session=to)).name
    except UnknownSession:
        peer = ""  # only a transcript may tell of it
    if peer == me.name:
        raise SelfRead("That is this chat.", "Its history is already in your context.")
    try:
        await core(surveys.stats, to)
    except UnknownSession:
        if not peer:
            raise
        raise NoTranscript(f"{peer} has no transcript yet.", "Try again after its first prompt.") from None


@tools.add(reads=True)
async def peer_chat_search(
    core: Core,
    query: str,
    scope: Literal["project", "all-projects"] = "project",
    queryRegex: bool = False,
    contextLines: Neighbours = 0,
    maxMatches: Annotated[int, arg(ge=1, le=200)] = 30,
    cursor: Cursor = None,
) -> str:
    """Search what was said in other chats, of any age, and the mail and documents."""
    where: history.Scope = "project" if scope == "project" else "all"
    hits = await core(
        search.search, query, scope=where, regex=queryRegex, around=contextLines, limit=maxMatches, cursor=cursor
    )
    # The usual advice names options that this tool does not have.
    hits.advice = 'Try scope="all-projects".' if hits.project and not hits.hits else ""
    return hits.render()


@tools.add(reads=True)
async def list_projects(core: Core) -> Json:
    """List the projects that have chats."""
    found = await core(surveys.projects)
    projects = [
        {"project": each.project, "sessions": each.sessions, "clients": each.clients, "modifiedAt": _time(each.active)}
        for each in found.projects
    ]
    return {"ok": True, "count": len(projects), "projects": projects} | _progress(found.indexed_percent)


@tools.add(reads=True)
async def list_sessions(
    core: Core,
    includeMeta: Annotated[bool, arg("Add each title, and the counts of prompts and replies")] = False,
    limit: Annotated[int, arg(ge=1, le=1000)] = 50,
    project: Annotated[str, arg("Only this one, from list_projects")] = "",
    cursor: Annotated[int, arg("From the page before")] = 0,
) -> Json:
    """List chats, running or ended, the most recent first."""
    found = await core(
        surveys.transcripts, scope="project" if project else "all", project=project, limit=limit, cursor=cursor
    )
    listed = [_session(each, includeMeta) | {"active": each.live} for each in found.sessions]
    page = {"ok": True, "count": len(listed), "total": found.total, "sessions": listed, "cursor": found.cursor}
    return page | _progress(found.indexed_percent)


@tools.add(reads=True)
async def session_stats(core: Core, sessionId: str) -> Json:
    """Count one chat's events by type."""
    of = (await core(surveys.stats, sessionId)).session
    events = {"totalEvents": sum(of.records.values()), "eventsByType": of.records, "toolCalls": of.tool_calls}
    return {"ok": True} | _session(of) | events | {"model": of.model, "contextTokens": of.context_tokens}


class PeerSyntax(base.DialectSyntax):
    names: ClassVar[dict[str, str]] = {
        "inbox": "peer_inbox_read",
        "send": "peer_ask",
        "report": "peer_reply",
        "who": "peer_list",
        "read": "peer_chat_read",
        "search": "peer_chat_search",
    }
    arguments: ClassVar[dict[str, str]] = {"reply_to": "inReplyTo", "text": "content", "regex": "queryRegex"}

    def tool(self, op: str, argument: str = "") -> str:
        return "peer_reply with inReplyTo" if argument == "reply_to" else super().tool(op, argument)

    def translate(self, op: str, given: dict[str, Value]) -> str | None:
        match op, given:
            case ("send", {"reply_to": ref, "text": text}) | ("report", {"task": ref, "note": text}):
                return call("peer_reply", {"inReplyTo": ref, "content": text})
            case "read", {"ref": ref} if base.is_stored(ref):
                return call("peer_chat_read", {"to": ref})
            case "read", {"ref": ref, "cursor": cursor}:
                return call("peer_chat_read", {"to": ref, "cursor": cursor})
            case "who", {"past": True}:
                return "list_sessions"
        return None


class ClaudeBridge(Dialect):
    table = tools
    instructions = (
        "See, message, read and search the user's other agent chats. Messages come by themselves: never poll. "
        f"{base.PEERS_WORDS}"
    )
    syntax = PeerSyntax()

    def explain(self, error: BridgeError) -> Json:
        return {"ok": False, "code": CODES.get(error.code, error.code), "message": str(error)}


DIALECT = ClaudeBridge
