"""Gemini CLI: a window is its process, whose hooks say which session it shows.

Mail goes on the end of a tool's result, and a notice continues a turn that is ending. An idle session is woken only by
the exit of a background command, which the model has to start. No hook fires on Esc, on an error or after compaction,
so those are read from the transcript.
"""

import re
import time
import tomllib
from collections import defaultdict
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from agent_bridge.clients.adapter import LOOK_EVERY, Adapter, Connection, Host, Json, text
from agent_bridge.clients.gemini import POLICY, SUBAGENT_TOOL
from agent_bridge.clients.gemini.signs import Signs
from agent_bridge.clients.shell import shell_line
from agent_bridge.clients.waiter import GONE, request_to_arm
from agent_bridge.model.events import Answer, Event, EventKind, HookOutput
from agent_bridge.model.sessions import Claim, Session
from agent_bridge.model.text import MARK

KINDS: dict[str, EventKind] = {
    "SessionStart": "start",
    "BeforeAgent": "prompt",
    "BeforeTool": "info",
    "AfterTool": "tool",
    "Notification": "permission",
    "AfterAgent": "stop",
    "SessionEnd": "end",
}
EDITING_TOOLS = ("write_file", "replace")
BUSY_EXPIRES = 660.0  # with no sign of life: longer than the client gives any tool
_NOT_TYPED = ("User steering update:", "System: ", MARK)
_SHELL_WRAPPER = re.compile(r"""\S*sh +-c +(['"]?)(.+)\1""", re.S)
_UNATTENDED = {"-p", "--prompt", "--acp", "--experimental-acp"}


class Gemini(Adapter):
    name = prefix = "gemini"
    mcp_names = ("gemini-cli-mcp-client",)
    windowed = announces = True
    shell_variable = "GEMINI_CLI"
    max_wait = 300  # it allows a call 10 minutes

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._signs: defaultdict[str, Signs] = defaultdict(Signs)

    def claim(self, connection: Connection, meta: Json, arguments: Json) -> Claim | None:
        arguments.pop("wait_for_previous", None)  # the client adds it to every tool
        running = map(self.host.session, self._followed)
        subagent = any(
            self._signs[each.native_id].subagents for each in running if each.process == connection.client_process
        )
        return self.claim_of(connection.client_process, connection.folder, "", subagent=subagent)

    def event(self, payload: Json, name: str) -> Event | None:
        if name == "Wait":
            return Event("wait")
        get = partial(text, payload)
        name, session, tool = get("hook_event_name"), get("session_id"), get("tool_name")
        # After /clear the same window starts another session at once.
        if name not in KINDS or (name == "SessionEnd" and get("reason") == "clear"):
            return None
        if name == "Notification" and get("notification_type") != "ToolPermission":
            return None
        event = Event(KINDS[name], session, name, get("cwd"), get("transcript_path"))
        signs = self._signs[session]
        if event.kind in ("prompt", "stop"):
            signs.subagents = 0
        elif tool == SUBAGENT_TOOL:
            signs.subagents = max(0, signs.subagents + (1 if name == "BeforeTool" else -1))
        event.subagent = signs.subagents > 0
        event.carries = "notice" if event.kind in ("prompt", "stop") else "nothing"
        signs.read(event.transcript)
        match event.kind:
            case "start":  # loading a resumed history may overwrite what this hook adds
                signs.needs_brief = get("source") == "resume"
            case "prompt":
                event.text, event.human = get("prompt"), not get("prompt").startswith(_NOT_TYPED)
            case "tool" if signs.resting:  # run by a slash command, for the screen alone
                return None
            case "tool" if not _field(payload, "tool_response").get("error"):  # or only the error reaches the model
                event.carries = "mail"
                if tool in EDITING_TOOLS:
                    event.edited = [text(_field(payload, "tool_input"), "file_path")]
            case "stop":  # it also fires after a failure, and gives all the turn's text as the answer
                event.kind, event.text = signs.ending(0) or ("stop", signs.answer())
            case "permission":
                signs.asked_to_run = text(_field(payload, "details"), "command").strip()
            case "end":
                del self._signs[session]
        if event.kind in ("prompt", "tool") and event.carries != "nothing" and not event.subagent:
            event.source, signs.needs_brief = "resume" if signs.needs_brief else "", False
        signs.quiet = 0
        signs.heard, signs.resting = time.time(), name in ("SessionStart", "AfterAgent")
        return event

    def output(self, event: Event, answer: Answer) -> HookOutput:
        session = self.host.session(answer.session)
        if (signs := self._signs.get(session.native_id)) and signs.waiter.is_missed(event, answer, session):
            answer.wake = GONE  # the turn goes on with a prompt, to which the request below is added
        if event.kind == "wait":
            return HookOutput(answer.wake + "\n")
        # A waiter that fails starts a turn too, and asking at each such prompt would never end.
        asks = event.kind == "prompt" and (event.human or MARK in event.text)
        if asks and not self.host.can_wake(session) and (command := self._waiter(session)):
            arm = request_to_arm("exactly as it stands, with run_shell_command and is_background=true", command)
            answer.context = "\n\n".join(filter(None, [answer.context, arm]))
        return super().output(event, answer)

    def _waiter(self, session: Session) -> str:
        """The command that our policy lets it run unasked. There is no policy unless the user chose idle wake."""
        with suppress(OSError, ValueError, LookupError, psutil.Error):
            if not _UNATTENDED & {word.partition("=")[0] for word in psutil.Process(session.pid).cmdline()}:
                folder = Path(session.transcript).parents[3]
                allowed = tomllib.loads((folder / POLICY).read_text("utf-8"))["rule"][0]["commandPrefix"]
                return f"{allowed} {shell_line(['--home', str(self.host.home)]).removeprefix('& ')}"
        return ""

    def may_change_unreported(self, session: Session) -> bool:
        return session.state in ("busy", "waiting")

    def unreported(self, session: Session) -> Event | None:
        """No hook fires when a command is approved, or when a turn ends in an error or by Esc. A hook can also fail."""
        signs = self._signs[session.native_id]
        signs.read(session.transcript)
        signs.quiet = signs.quiet + LOOK_EVERY if session.state == "busy" else 0
        if ending := signs.ending(session.since) or (signs.quiet > BUSY_EXPIRES and ("idle", "")):
            signs.subagents = 0
            return Event(ending[0], session.native_id, text=ending[1])
        if session.state == "waiting" and signs.asked_to_run and _has_begun(session, signs.asked_to_run):
            return Event("busy", session.native_id)
        return None


def _has_begun(session: Session, command: str) -> bool:
    """Return whether the client has started that command since its dialog opened."""
    if wrapped := _SHELL_WRAPPER.fullmatch(command):  # which the client takes off
        command = wrapped[2]
    with suppress(psutil.Error):
        # Start times are only exact to the second.
        new = [child for child in psutil.Process(session.pid).children() if child.create_time() > session.since - 1]
        return any(command in " ".join(child.cmdline()) for child in new)
    return False


def _field(payload: Json, key: str) -> Json:
    value = payload.get(key)
    return value if isinstance(value, dict) else {}


ADAPTER = Gemini
