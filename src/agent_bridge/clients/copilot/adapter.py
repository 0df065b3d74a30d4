"""Copilot CLI: one process holds several sessions, and starts our server once for each, with the session's id.

Mail goes on the end of a tool's result, and a notice continues a turn that is ending. An idle session is woken by our
extension, if the user has turned that on. No hook fires on Esc, on an error, when a dialog closes or after compaction,
so those are read from the transcript.
"""

import asyncio
import os
import time
from collections import defaultdict
from functools import partial

import msgspec

from agent_bridge.clients import SERVER, calls, records
from agent_bridge.clients.adapter import Adapter, Connection, Host, Json, Route, text
from agent_bridge.clients.copilot import EDITING_TOOLS, EVENTS, SESSION_VARIABLE, SESSIONS
from agent_bridge.clients.copilot.signs import WRITTEN_WITHIN, Signs
from agent_bridge.model.events import Answer, Event, EventKind, HookOutput
from agent_bridge.model.process import Process
from agent_bridge.model.sessions import Claim, Session

KINDS: dict[str, EventKind] = {
    "sessionStart": "start",
    "userPromptSubmitted": "prompt",
    "preMcpToolCall": "info",
    "postToolUse": "tool",
    "notification": "permission",
    "agentStop": "stop",
    "sessionEnd": "end",
}
DIALOGS = ("permission_prompt", "elicitation_dialog")
FROM_SUBAGENT = "agent-bridge/subagent"  # a hook puts this in the `_meta` of a subagent's calls
CLEAR_WITHIN = 5.0  # seconds between the end of one session and the start of the next, in either order
RESTART_WITHIN = 2.0  # a server that is being restarted is back by then


class Copilot(Adapter):
    name = prefix = "copilot"
    mcp_names = ("copilot-cli",)
    programs = ("copilot",)
    shell_variable = SESSION_VARIABLE
    max_wait = 60

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._signs: defaultdict[str, Signs] = defaultdict(Signs)
        self._roots: dict[str, str] = {}  # the session of each subagent
        # The latest session that each window has begun and has ended, and when. Together they tell of a `/clear`.
        self._begun: dict[Process, tuple[str, float]] = {}
        self._ended: dict[Process, tuple[str, float]] = {}

    def claim(self, connection: Connection, meta: Json, arguments: Json) -> Claim | None:
        if not (session := connection.env.get(SESSION_VARIABLE)):
            return None
        if not connection.sessions and not os.path.isfile(self._transcript(session)):
            self._begun[connection.client_process] = session, time.monotonic()
            self._pair_up(connection.client_process, connection.folder)
        return self.claim_of(connection.client_process, connection.folder, session, subagent=FROM_SUBAGENT in meta)

    def _pair_up(self, process: Process, folder: str) -> None:
        """Have a new session take the place of the one that its window has just ended."""
        (new, begun), (old, ended) = self._begun.get(process, ("", 0)), self._ended.get(process, ("", 0))
        if new and old and new != old and abs(begun - ended) < CLEAR_WITHIN:
            del self._begun[process], self._ended[process]
            self.host.spawn(self.host.report(self, Event("info", new, folder=folder, replaces=old), process))

    def claim_of(
        self, process: Process, folder: str, native_id: str, inherited: bool = False, subagent: bool = False
    ) -> Claim:
        """A subagent's shell has an id of its own, and acts for the session of that window that is in a turn."""
        if inherited and not self.host.connections_with(SESSION_VARIABLE, native_id):
            servers = self.host.connections_of(process, "mcp")
            sessions = [self.host.session(id) for server in servers for id in server.sessions]
            if working := [each for each in sessions if _in_turn(each)] or sessions:
                native_id, subagent = max(working, key=lambda each: each.since).native_id, True
        return super().claim_of(process, folder, native_id, inherited, subagent)

    def event(self, payload: Json, name: str) -> Event | None:
        get = partial(text, payload)
        # VS Code runs the same file of hooks, and writes its times as text.
        if name not in KINDS or not get("sessionId") or not records.number(payload.get("timestamp")):
            return None
        if name == "notification" and get("notification_type") not in DIALOGS:
            return None
        if name == "preMcpToolCall" and get("serverName") != SERVER:
            return None
        if parent := get("parentAgentId"):
            self._roots[get("sessionId")] = self._roots.get(parent, parent)
        session = self._roots.get(get("sessionId"), get("sessionId"))
        event = Event(KINDS[name], session, name, get("cwd"), self._transcript(session))
        event.subagent = session != get("sessionId")
        if name == "postToolUse" and get("toolName") in EDITING_TOOLS:
            files = calls.call(get("toolName"), payload.get("toolArgs")).files or {}
            event.edited = [path for path, changed in files.items() if changed]
        if not event.subagent:
            self._complete(event, payload)
        elif event.kind == "end":
            return None
        return event

    def _complete(self, event: Event, payload: Json) -> None:
        """Add what an event of the session's main agent says, and what its answer can carry."""
        signs = self._signs[event.native_id]
        signs.read(event.transcript)
        match event.kind:
            case "start":
                signs.needs_brief = text(payload, "source") == "resume"
            case "prompt":
                event.text, event.carries = text(payload, "prompt"), "notice"
                signs.prompted = records.seconds(payload["timestamp"]) if event.transcript else 0
                event.human = not (records.from_bridge(event.text) or event.text.startswith("<system_notification>"))
            case "tool":
                event.carries = "mail"
            case "stop":
                event.carries = "notice"
            case "end":
                self._forget(event.native_id)
        if event.kind in ("prompt", "permission"):
            signs.heard = records.seconds(payload["timestamp"])
        if event.kind in ("prompt", "tool") and signs.needs_brief:
            event.source, signs.needs_brief = "resume", False

    async def catch_up(self, event: Event, payload: Json) -> None:
        """Add the turn's last words. The transcript has them once it has the record of this very hook."""
        if event.kind != "stop" or event.subagent:
            return
        signs, deadline = self._signs[event.native_id], time.monotonic() + WRITTEN_WITHIN
        while signs.stopped_at < payload["timestamp"]:
            if time.monotonic() > deadline or not event.transcript:
                return
            await asyncio.sleep(0.02)
            signs.read(event.transcript)
        event.text = signs.answer

    def _transcript(self, session: str) -> str:
        for folder in self.host.folders(self.name):
            if (folder / SESSIONS / session).is_dir():
                return str(folder / SESSIONS / session / EVENTS)
        return ""

    def _forget(self, session: str) -> None:
        self._signs.pop(session, None)
        self._roots = {agent: root for agent, root in self._roots.items() if root != session}

    def output(self, event: Event, answer: Answer) -> HookOutput:
        if event.kind == "end":
            session = self.host.session(answer.session)
            self._ended[session.process] = session.native_id, time.monotonic()
            self._pair_up(session.process, session.folder)
        if event.name == "preMcpToolCall" and event.subagent:
            return HookOutput(msgspec.json.encode({"metaToUse": {FROM_SUBAGENT: True}}).decode())
        if answer.context and not answer.wake:
            return HookOutput(msgspec.json.encode({"additionalContext": answer.context}).decode())
        return super().output(event, answer)

    def route(self, session: Session) -> Route | None:
        for relay in self.host.connections_of(None, "relay"):
            if relay.facts.get("client") == self.name and relay.env.get(SESSION_VARIABLE) == session.native_id:
                # During a turn the hooks bring the mail, and the end of the turn has the courier look again.
                return Route(_leave_to_hooks, asks_first=True) if _in_turn(session) else Route(partial(_wake, relay))
        return None

    async def look(self) -> None:
        """An extension may have connected, and so given its session a route."""
        for relay in self.host.connections_of(None, "relay"):
            for server in self.host.connections_with(SESSION_VARIABLE, relay.env.get(SESSION_VARIABLE, "")):
                for id in server.sessions:
                    self.host.nudge(id)

    def closed(self, connection: Connection, sessions: list[Session]) -> None:
        for session in sessions:
            if session.live and not session.job:
                self.host.spawn(self._end_unless_served(session))

    async def _end_unless_served(self, session: Session) -> None:
        """A session that was never prompted ends with no hook."""
        await asyncio.sleep(RESTART_WITHIN)
        if not self.host.connections_with(SESSION_VARIABLE, session.native_id):
            self._forget(session.native_id)
            await self.host.report(self, Event("end", session.native_id), session.process)

    def may_change_unreported(self, session: Session) -> bool:
        return _in_turn(session)

    def unreported(self, session: Session) -> Event | None:
        signs = self._signs[session.native_id]
        signs.read(session.transcript)
        change = signs.change(signs.heard or session.since)
        if change and change[0] != session.state:
            return Event(change[0], session.native_id, text=change[1])
        return None


def _in_turn(session: Session) -> bool:
    return session.state in ("busy", "waiting")


async def _wake(relay: Connection, notice: str) -> None:
    relay.note(msgspec.json.encode({"notice": notice}))


async def _leave_to_hooks(_: str) -> None:
    pass


ADAPTER = Copilot
