"""Antigravity, from published descriptions only: none of this has run against the program.

A session is a conversation, whose id comes with each MCP call, hook and shell. Hooks speak with the system's voice, so
they carry notices only. The exit of a background `watch --once`, which the model has to start, wakes an idle one.
"""

from collections import Counter
from functools import partial

import msgspec

from agent_bridge.clients.adapter import Adapter, Connection, Host, Json, text
from agent_bridge.clients.shell import shell_line
from agent_bridge.clients.waiter import request_to_arm
from agent_bridge.model.events import Answer, Event, EventKind, HookOutput
from agent_bridge.model.sessions import Claim
from agent_bridge.wire.home import launch_command

CONVERSATION = "antigravity.google/conversation_id"
FINISHED = ("", "NO_TOOL_CALL")
MOST_REQUESTS = 3  # in a row for a watcher that never comes, since one that fails starts a turn too


class Antigravity(Adapter):
    name = prefix = "antigravity"
    mcp_names = ("antigravity-client",)
    programs = ("agy", "antigravity")
    shell_variable = "ANTIGRAVITY_CONVERSATION_ID"

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._requests: Counter[int] = Counter()

    def claim(self, connection: Connection, meta: Json, arguments: Json) -> Claim | None:
        conversation = text(meta, CONVERSATION)
        return self.claim_of(connection.client_process, connection.folder, conversation) if conversation else None

    def event(self, payload: Json, name: str) -> Event | None:
        get = partial(text, payload)
        if name not in ("PreInvocation", "Stop") or not get("conversationId"):
            return None
        folder = next((each for each in payload.get("workspacePaths") or () if isinstance(each, str)), "")
        kind: EventKind = "tool" if payload.get("invocationNum") else "prompt"  # it comes before each model request
        event = Event(kind, get("conversationId"), name, folder, get("transcriptPath"), carries="notice")
        if name == "Stop" and (reason := get("terminationReason").upper()) in FINISHED:
            event.kind, event.text = "stop", get("finalModelOutput")
        elif name == "Stop":
            event.kind, event.text = "interrupt" if "CANCEL" in reason else "fail", get("error") or reason
        return event

    def output(self, event: Event, answer: Answer) -> HookOutput:
        notes = [answer.context] if answer.context else []
        if self.host.can_wake(self.host.session(answer.session)):
            del self._requests[answer.session]
        elif event.kind == "prompt" and self._requests[answer.session] < MOST_REQUESTS:
            self._requests[answer.session] += 1
            command = shell_line(launch_command("watch", "--once", bare=False))
            notes.append(request_to_arm("in the background", command))
        said: Json = {"injectSteps": [{"ephemeralMessage": note} for note in notes]} if notes else {}
        said = {"decision": "continue", "reason": answer.wake} if answer.wake else said
        return HookOutput(msgspec.json.encode(said).decode())


ADAPTER = Antigravity
