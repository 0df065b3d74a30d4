"""Kimi Code: its hooks name each session, and one of them stamps each of our tool calls with its session.

Mail goes on the end of a short tool result, and a notice continues a turn that is ending. An idle session is woken only
by the exit of a background command, the waiter, which the model has to start.

Kimi Code does not wait for most hooks, so they can arrive out of order. Each is checked against the turns that ended.
"""

import time
from functools import partial

import msgspec

from agent_bridge.clients import SERVER, records
from agent_bridge.clients.adapter import HOOK_LATE_BY, Adapter, Connection, Host, Json, specific_output, text
from agent_bridge.clients.kimi_code import MAIN_AGENT, SESSION_VARIABLE, find_transcript, settings, transcript
from agent_bridge.clients.kimi_code.signs import Signs
from agent_bridge.clients.waiter import GONE, request_to_arm
from agent_bridge.model.events import Answer, Event, EventKind, HookOutput
from agent_bridge.model.process import Process
from agent_bridge.model.sessions import Claim, Session

KINDS: dict[str, EventKind] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "TurnStarted": "busy",
    "PreToolUse": "info",
    "PostToolUse": "tool",
    "PermissionRequest": "permission",
    "PermissionResult": "busy",
    "PostCompact": "info",
    "Stop": "stop",
    "StopFailure": "fail",
    "Interrupt": "interrupt",
    "SessionEnd": "end",
}
STAMP = "_session"  # `SESSION/AGENT`
OUR_TOOLS = f"mcp__{SERVER}__"
EDITING_TOOLS = ("Write", "Edit")
# A hook can only replace a result, and sees only its text, up to this length. Other tools may also return images.
TEXT_TOOLS = (*EDITING_TOOLS, "Bash", "Read", "Grep", "Glob", "Agent", "TodoList", "FetchURL", "WebSearch")
SEEN_OF_RESULT = 2000
HOW_TO_ARM = "exactly as it stands, with Bash, run_in_background=true and the description: Wait for mail"


class Hook(Event):
    """An event, with what its hook has to give back."""

    tool_input: Json = {}  # noqa: RUF012 - msgspec copies it
    tool_output: str = ""
    stamp: str = ""


class KimiCode(Adapter):
    name, prefix = "kimi-code", "kimi"
    mcp_names = programs = ("kimi-code",)
    announces = True
    shell_variable = SESSION_VARIABLE
    max_wait = 300  # the installed entry allows a call 10 minutes

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._signs: dict[str, Signs] = {}

    def claim(self, connection: Connection, meta: Json, arguments: Json) -> Claim | None:
        session, _, agent = str(arguments.pop(STAMP, "")).partition("/")
        subagent = agent not in ("", MAIN_AGENT)
        return self.claim_of(connection.client_process, connection.folder, session, subagent=subagent)

    def claim_of(
        self, process: Process, folder: str, native_id: str, inherited: bool = False, subagent: bool = False
    ) -> Claim:
        """A terminal shows one session at a time, and its waiter names none. A server holds many."""
        windowed = not native_id or self._signs_of(native_id).in_terminal
        claim = super().claim_of(process, folder, native_id, inherited, subagent)
        return msgspec.structs.replace(claim, windowed=windowed)

    def event(self, payload: Json, name: str) -> Event | None:
        if name == "Wait":
            return Event("wait")
        get = partial(text, payload)
        name, session, agent = get("hook_event_name"), get("session_id"), get("agent_id") or MAIN_AGENT
        if name not in KINDS or not session:
            return None
        signs = self._signs_of(session)
        hook = Hook(KINDS[name], session, name, get("cwd"), signs.transcript, get("session_title"))
        hook.subagent, hook.stamp = agent != MAIN_AGENT, f"{session}/{agent}"
        hook.tool_input = payload["tool_input"] if isinstance(payload.get("tool_input"), dict) else {}
        if name == "PostToolUse" and get("tool_name") in EDITING_TOOLS:
            hook.edited = [text(hook.tool_input, "path")]
        if name == "PostToolUse" and get("tool_call_id") in signs.background_calls:
            return None  # it fires when the command ends, which may be long after the turn
        if name == "PermissionResult" and get("decision") == "cancelled":
            return None  # the turn is ending
        if name == "PermissionResult" and hook.subagent:
            hook.kind = "tool"
        if name == "PreToolUse" and get("tool_name") == "AskUserQuestion":
            hook.kind = "permission"
        if hook.subagent:
            return hook
        return self._complete(hook, payload, signs) if signs.is_current(name, payload.get("turn_id")) else None

    def _complete(self, hook: Hook, payload: Json, signs: Signs) -> Hook:
        """Add what a hook of the session's main agent says, and what its answer can carry."""
        get = partial(text, payload)
        match hook.name:
            case "SessionStart":
                signs.needs_brief = get("source") == "resume"
            case "PostCompact":
                signs.needs_brief = True
            case "UserPromptSubmit":
                hook.text, hook.human, hook.carries = "\n".join(records.texts(payload.get("prompt"))), True, "notice"
                signs.note_prompt(hook.text, hook.folder)
            case "PostToolUse" if self._can_add_to_result(payload, signs):
                hook.carries, hook.tool_output = "mail", get("tool_output")
            case "Stop":
                hook.text = get("response_text")
                # It ignores a second continuation in a row.
                hook.carries = "nothing" if payload.get("stop_hook_active") else "notice"
            case "StopFailure":
                hook.text = f"{get('error_type')}: {get('error_message')}"
            case "SessionEnd":
                del self._signs[hook.native_id]
        if signs.needs_brief and hook.kind in ("prompt", "tool") and hook.carries != "nothing":
            hook.source, signs.needs_brief = "resume", False
        return hook

    def _can_add_to_result(self, payload: Json, signs: Signs) -> bool:
        tool, output = text(payload, "tool_name"), payload.get("tool_output")
        if not (tool in TEXT_TOOLS or tool.startswith(OUR_TOOLS)) or not isinstance(output, str):
            return False
        whole = len(output.encode("utf-16-le")) // 2 < SEEN_OF_RESULT  # as JavaScript counts
        return whole and not settings.others_see_results(signs.settings)

    def _signs_of(self, session: str) -> Signs:
        signs = self._signs.setdefault(session, Signs())
        if not signs.transcript:
            for folder in self.host.folders(self.name):
                if path := find_transcript(folder, session):
                    signs.transcript, signs.settings = str(path), settings.load(folder)
                    signs.in_terminal = transcript.state(str(path)).get("clientKind") == "cli"
        signs.read()
        return signs

    def output(self, event: Event, answer: Answer) -> HookOutput:
        session = self.host.session(answer.session)
        if (signs := self._signs.get(session.native_id)) and signs.waiter.is_missed(event, answer, session):
            answer.wake = _paragraphs(GONE, self._request_to_arm(session))
        if not isinstance(event, Hook):  # the waiter, which is over once it has printed this
            return HookOutput(_paragraphs(answer.wake, self._request_to_arm(session)) + "\n")
        if event.name == "PreToolUse" and event.kind == "info":
            return specific_output(event, updatedInput=event.tool_input | {STAMP: event.stamp})
        if event.kind == "tool" and answer.context:
            return specific_output(event, updatedToolOutput=_paragraphs(event.tool_output, answer.context))
        if event.kind == "stop" and answer.wake:
            return specific_output(event, permissionDecision="deny", permissionDecisionReason=answer.wake)
        # A run with `-p` is not asked, since it would wait for the waiter and never end.
        if event.kind == "prompt" and self._signs_of(event.native_id).attended and not self.host.can_wake(session):
            answer.context = _paragraphs(answer.context, self._request_to_arm(session))
        return super().output(event, answer)

    def may_change_unreported(self, session: Session) -> bool:
        return session.state == "busy"

    def unreported(self, session: Session) -> Event | None:
        if session.since < self._signs_of(session.native_id).ended_at < time.time() - HOOK_LATE_BY:
            return Event("idle", session.native_id)
        return None

    def _request_to_arm(self, session: Session) -> str:
        waiter = settings.waiter(self._signs_of(session.native_id).settings)
        return request_to_arm(HOW_TO_ARM, waiter) if waiter else ""


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


ADAPTER = KimiCode
