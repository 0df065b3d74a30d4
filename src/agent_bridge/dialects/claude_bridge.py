"""The tools of claude-bridge: peers, and reading and searching their transcripts."""

import os
import re
import time
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from agent_bridge.dialects import base
from agent_bridge.dialects.base import MOST_PEERS, Core, Dialect, Json, Tools, reference
from agent_bridge.kernel.declare import Op, Text, arg
from agent_bridge.model import refs
from agent_bridge.model.errors import AmbiguousSession, BadInput, BridgeError, NotFound, NoTranscript, UnknownSession
from agent_bridge.model.hints import Value, call
from agent_bridge.model.mail import Mail
from agent_bridge.model.sessions import slug
from agent_bridge.ops import lookup, mail, read, search, surveys, tasks, team
from agent_bridge.version import VERSION
from agent_bridge.views.reading import Format, Reading
from agent_bridge.views.sessions import SessionView

CODES = {
    "unknown_session": "peer_not_found",
    "ambiguous_session": "ambiguous_peer",
    "no_transcript": "session_file_not_found",
    "bad_regex": "invalid_query_regex",
}
Peer = Annotated[str, arg("A peer's id or name")]
Neighbours = Annotated[int, arg("Messages to show on each side of a match", ge=0, le=10)]
Cursor = Annotated[str | None, arg("From the page before")]
Room = Annotated[int, arg("The most text to return", ge=1, le=1_000_000)]
tools = Tools()


class SelfRead(BadInput):
    code = "self_read"


class InvalidTimestamp(BadInput):
    code = "invalid_timestamp"


class OriginalNotFound(NotFound):
    code = "original_not_found"


class SessionNotFound(NotFound):
    code = "session_not_found"


class Detailed(BridgeError):
    """A refusal, with the peers that its caller may have meant."""

    def __init__(self, error: BridgeError, details: object) -> None:
        super().__init__(str(error))
        self.code, self.details = error.code, details


def _time(at: float) -> str | None:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="seconds") if at else None


def _named(each: SessionView) -> Json:
    return {"id": each.id or each.name, "name": each.name}


def _peer(each: SessionView) -> Json:
    shown = _named(each) | {"displayName": each.title or each.name, "source": "ai-title" if each.title else "cwd"}
    shown |= {"pid": each.pid, "ageMs": max(0, round((time.time() - each.active_at) * 1000)), "version": VERSION}
    return shown | {"client": each.client, "state": each.state, "cwd": each.folder, "title": each.title}


async def _who_is(core: Core, name: str) -> Json:
    try:
        return _named((await core(team.me, session=name)).session)
    except UnknownSession:  # a group or a broadcast
        return {"id": name, "name": name}


async def _sent(core: Core, sent: mail.Sent) -> Json:
    delivery = {each.name: each.outlook for each in sent.recipients}
    return {"ok": True, "msgId": sent.id, "to": await _who_is(core, sent.to), "delivery": delivery}


def _folder_name(project: str) -> str:
    """Return the name of Claude Code's folder for a project, by which claude-bridge knows the project."""
    return re.sub("[^A-Za-z0-9]", "-", project)


def _session(each: surveys.Past | surveys.Statistics, meta: bool = True) -> Json:
    shown: Json = {"sessionId": each.id, "client": each.client, "project": each.project}
    shown |= {"projectDir": _folder_name(each.project), "file": each.path, "filename": os.path.basename(each.path)}
    shown |= {"sizeBytes": each.size, "sizeKB": round(each.size / 1024), "modifiedAt": _time(each.active)}
    if meta:
        shown |= {"aiTitle": each.title, "userPrompts": each.prompts, "assistantReplies": each.replies}
    return shown | ({"problem": each.problem} if each.problem else {})


def _progress(percent: int | None) -> Json:
    return {} if percent is None else {"indexedPercent": percent, "note": "The list is not complete. Ask again soon."}


async def _others(core: Core) -> tuple[team.Who, list[SessionView]]:
    who = await core(team.who, limit=MOST_PEERS)
    return who, [each for each in who.sessions if each.state != "offline" and each.name != who.me]


@tools.add(reads=True)
async def peer_list(core: Core) -> Json:
    """List the other chats that are running, of any client."""
    me, (who, others) = await core(team.me), await _others(core)
    peers = [_peer(each) for each in others]
    return {"ok": True, "self": _peer(me.session), "human": who.human, "count": len(peers), "peers": peers}


@tools.add()
async def peer_ask(core: Core, to: Peer, content: Text, threadId: mail.Topic = "") -> Json:
    """Send a message to another chat. Its reply will reach you by itself."""
    return await _sent(core, await core(mail.send, to, content, topic=threadId))


@tools.add()
async def peer_reply(core: Core, inReplyTo: Annotated[str, arg("The msgId, such as m42")], content: Text) -> Json:
    """Answer a message. A reply to a task is its result and ends it, so ask about a task with peer_ask."""
    try:
        original = reference(inReplyTo)
    except BadInput as error:
        raise OriginalNotFound(str(error)) from None
    try:
        finished = await core.report_on(original, "done", content)
        sent = None if finished else await core(mail.send, text=content, reply_to=original)
    except NotFound as error:
        raise OriginalNotFound(str(error)) from None
    if sent:
        return await _sent(core, sent) | {"inReplyTo": inReplyTo}
    assert finished
    to = await _who_is(core, (await core(tasks.tasks, [finished.id])).tasks[0].delegator)
    task = {"task": finished.id, "status": finished.status}
    return {"ok": True, "msgId": finished.id, "to": to, "inReplyTo": inReplyTo} | task


@tools.add()
async def peer_inbox_read(core: Core) -> Json:
    """Take your waiting messages. They also come with every other tool's result, so do not poll."""
    found = await core(mail.inbox)
    names = {name for each in found.messages for name in (each.sender, each.to)}
    ids = {name: (await _who_is(core, name))["id"] for name in sorted(names)}
    messages = [_envelope(each, ids) for each in await core.whole(found.messages)]
    return {"ok": True, "count": len(messages), "messages": messages, "more": found.more}


def _envelope(each: Mail, ids: dict[str, str]) -> Json:
    kind = each.kind if each.kind != "mail" else "reply" if each.reply_to else "ask"
    shown: Json = {"id": each.id, "msgId": each.id, "from": ids[each.sender], "fromName": each.sender}
    shown |= {"to": ids[each.to], "toName": each.to, "human": each.human, "kind": kind, "content": each.worded()}
    shown |= {"inReplyTo": each.reply_to, "threadId": each.topic, "sentAt": _time(each.at), "repeat": each.repeat}
    shown |= {"priority": each.priority, "task": each.task, "access": each.access, "data": each.data}
    return {key: value for key, value in shown.items() if value}


@tools.add(reads=True)
async def peer_chat_read(
    core: Core,
    to: Annotated[str, arg("A chat's id or name, running or not; or m42 or d3")],
    lastN: Annotated[int, arg(ge=0, le=1000)] = 0,
    sinceTimestamp: Annotated[str, arg("An ISO time")] = "",
    sinceLastUserPrompt: Annotated[bool, arg("Only the latest prompt and what followed")] = False,
    rolesOnly: list[Literal["user", "assistant"]] | None = None,
    query: str = "",
    queryRegex: bool = False,
    contextLines: Neighbours = 0,
    crossProject: Annotated[bool, arg("Not needed: every chat can be read")] = False,
    format: Format = "markdown",
    includeThinking: bool = False,
    includeToolCalls: bool = False,
    maxBytes: Room = 30_000,
    cursor: Cursor = None,
) -> Any:
    """Read another chat's transcript, without disturbing it."""
    if refs.local(to):
        shown = await core(lookup.show, to)
        return shown if format == "json" else shown.render()
    try:
        since = sinceTimestamp and datetime.fromisoformat(sinceTimestamp).isoformat()
    except ValueError:
        raise InvalidTimestamp(f"{sinceTimestamp[:60]!r} is not a time.", "Write 2026-09-30T14:00:00Z.") from None
    stats, last = await _readable(core, to), lastN or (1000 if sinceLastUserPrompt else 10)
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
        roles=list(rolesOnly or []),
        since=since,
        room=max(maxBytes, read.LEAST_ROOM),
    )
    if format != "json":
        return found.render()
    asked = {"query": {"text": query, "regex": queryRegex, "contextLines": contextLines}} if query else {}
    return _page(found, stats, last, sinceLastUserPrompt) | asked


def _page(found: Reading, stats: surveys.Stats, last: int, since_prompt: bool) -> Json:
    of = stats.session
    messages: list[Json] = [
        {"uuid": str(each.position), "role": each.role, "kind": each.kind, "text": each.text}
        | {"ts": _time(each.at or 0), "rest": each.rest or None}
        for each in found.entries
    ]
    is_full = len(messages) >= last
    truncated = {
        "byLastN": bool(found.cursor) and is_full,
        "byBytes": (bool(found.cursor) and not is_full) or any(each.rest for each in found.entries),
        "bySinceLastUserPrompt": since_prompt and of.prompts > 1,
    }
    scanned = {"totalEvents": sum(of.records.values())}
    if not any(truncated.values()):  # only then have all been counted
        scanned["matchedMessages"] = len(messages)
    return {
        "ok": True,
        "peer": {"id": of.id, "name": None if stats.name == of.id else stats.name, "aiTitle": of.title},
        "session": msgspec.to_builtins(found.session or {}) | _session(of, meta=False),
        "scanned": scanned,
        "truncated": truncated,
        "returnedCount": len(messages),
        "bytes": sum(len(msgspec.json.encode(each)) for each in messages),
        "messages": messages,
        "cursor": found.cursor,
    }


async def _readable(core: Core, to: str) -> surveys.Stats:
    """Where there is no transcript `read` gives the session's mail, and claude-bridge an error."""
    me = await core(team.me)
    try:
        peer = (await core(team.me, session=to)).name
    except UnknownSession:
        peer = ""  # only a transcript may tell of it
    if peer == me.name:
        raise SelfRead("That is this chat.", "Its history is already in your context.")
    try:
        return await core(surveys.stats, to)
    except (UnknownSession, NoTranscript):
        if not peer:
            raise UnknownSession(f"No chat is called {to[:60]!r}.", "list_sessions lists those that ended.") from None
        raise NoTranscript(f"{peer} has no transcript yet.", "Try again after its first prompt.") from None


@tools.add(reads=True)
async def peer_chat_search(
    core: Core,
    query: str,
    scope: Literal["project", "all-projects"] = "project",
    queryRegex: bool = False,
    contextLines: Neighbours = 1,
    maxMatches: Annotated[int, arg(ge=1, le=500)] = 30,
    maxBytes: Room = 30_000,
    cursor: Cursor = None,
) -> str:
    """Search what was said in other chats, of any age, and the mail and documents."""
    where: Literal["project", "all"] = "project" if scope == "project" else "all"
    limit = min(maxMatches, 200)
    while True:
        hits = await core(
            search.search, query, scope=where, regex=queryRegex, around=contextLines, limit=limit, cursor=cursor
        )
        # The usual advice names options that this tool does not have.
        hits.advice = 'Try scope="all-projects".' if hits.project and not hits.hits else ""
        text = hits.render()
        if len(hits.hits) <= 1 or len(text.encode()) <= maxBytes:
            return text
        limit = len(hits.hits) // 2  # a shorter page, whose cursor goes on where it ends


@tools.add(reads=True)
async def list_projects(core: Core) -> Json:
    """List the projects that have chats."""
    found = await core(surveys.projects)
    projects: list[Json] = [
        {"project": each.project, "projectDir": _folder_name(each.project), "path": each.project}
        | {"sessions": each.sessions, "clients": each.clients, "modifiedAt": _time(each.active)}
        for each in found.projects
    ]
    return {"ok": True, "count": len(projects), "projects": projects} | _progress(found.indexed_percent)


@tools.add(reads=True)
async def list_sessions(
    core: Core,
    includeMeta: Annotated[bool, arg("Add each title, and the counts of prompts and replies")] = False,
    includeActive: Annotated[bool, arg("Say which are running")] = True,
    limit: Annotated[int, arg(ge=1, le=1000)] = 50,
    project: Annotated[str, arg("Only this one, from list_projects")] = "",
    cursor: Annotated[int, arg("From the page before")] = 0,
) -> Json:
    """List chats, running or ended, the most recent first."""
    if project and not os.path.isabs(project):
        known = (each.project for each in (await core(surveys.projects)).projects)
        if not (project := next((path for path in known if _folder_name(path) == project), "")):
            return {"ok": True, "count": 0, "total": 0, "sessions": [], "cursor": None}
    found = await core(
        surveys.transcripts, scope="project" if project else "all", project=project, limit=limit, cursor=cursor
    )
    listed = [_session(each, includeMeta) | ({"active": each.live} if includeActive else {}) for each in found.sessions]
    page = {"ok": True, "count": len(listed), "total": found.total, "sessions": listed, "cursor": found.cursor}
    return page | _progress(found.indexed_percent)


@tools.add(reads=True)
async def session_stats(core: Core, sessionId: str, project: str = "") -> Json:
    """Count one chat's events by type."""
    try:
        of = (await core(surveys.stats, sessionId)).session
    except UnknownSession:
        raise SessionNotFound(f"No chat has the id {sessionId[:60]!r}.", "list_sessions lists them.") from None
    if project not in ("", of.project, _folder_name(of.project)):
        raise SessionNotFound(f"That chat belongs to {of.project}.", "Leave project out.")
    shown = _session(of) | {"totalEvents": sum(of.records.values()), "eventsByType": of.records}
    shown |= {"toolCalls": of.tool_calls, "model": of.model, "contextTokens": of.context_tokens}
    return {"ok": True} | shown | {"instances": [shown]}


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

    async def run(self, op: Op[..., Any], given: Json, core: Core) -> Any:
        try:
            return await super().run(op, given, core)
        except UnknownSession as error:
            active = [_named(each) | {"displayName": each.title or each.name} for each in (await _others(core))[1]]
            raise Detailed(error, {"activePeers": active, "hint": "An id is surer than a name."}) from None
        except AmbiguousSession as error:
            wanted, (_, others) = slug(str(given.get("to", "")), 200), await _others(core)
            alike = [
                each for each in others if wanted in (slug(text, 200) for text in (each.id, each.title, each.branch))
            ]
            raise Detailed(error, [_named(each) | {"cwd": each.folder} for each in alike]) from None

    def explain(self, error: BridgeError) -> Json:
        details = {"details": error.details} if isinstance(error, Detailed) else {}
        return {"ok": False, "code": CODES.get(error.code, error.code), "message": str(error)} | details


DIALECT = ClaudeBridge
