"""Claude Code: a window is its process, whose hooks say which session it shows.

Mail goes to its inbox socket, where it ranks as a peer's; the prompt hook that it causes is the receipt,
or else the transcript. Without the socket, a watched file rings and the model gets a fixed notice.
"""

import asyncio
import glob
import re
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import psutil

from agent_bridge.clients.adapter import Adapter, Connection, Host, Json, Route, WakeFailed, specific_output, text
from agent_bridge.clients.claude_code import data_folder, switches
from agent_bridge.clients.claude_code.titles import Titles
from agent_bridge.clients.tail import Tail
from agent_bridge.model.events import Answer, Event, EventKind, HookOutput
from agent_bridge.model.process import Process
from agent_bridge.model.sessions import Claim, Obstacle, Session, State
from agent_bridge.model.text import MARK
from agent_bridge.system import processes

SESSION, SOCKET, TOKEN = "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN"
KINDS: dict[str, EventKind] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PreToolUse": "info",
    "PostToolUse": "info",
    "PostToolBatch": "tool",
    "PermissionRequest": "permission",
    "Stop": "stop",
    "StopFailure": "fail",
    "SessionEnd": "end",
    "CwdChanged": "info",
    "FileChanged": "bell",
}
ACCESS = {"default": "ask", "dontAsk": "read", "plan": "read", "acceptEdits": "edit", "auto": "edit"}
ACCESS["bypassPermissions"] = "edit"
# The client drops, without a word, what comes faster than this after a burst.
BURST, SECONDS_EACH = 25, 2.1
SERVER_STARTS_WITHIN = 7
SOCKET_RESTS = 60  # after it has refused a post; meanwhile the bell rings
SWITCHES_LAST = 1.0  # seconds for which a window's settings are not read again
PROOF_PAUSES = (0.2, 0.3, 0.5, 1, 2, 4)  # between looks at the transcript of a window that runs no hooks
_OF_OTHER_PROGRAMS = ("cursor_version", "hookEventName")  # keys in the payloads of Cursor and Grok
_AFTER_RESET = "Your claude.ai usage limit has reset."  # the prompt with which it carries on by itself
_NOT_TYPED = ("<cross-session-message", "<task-notification", "<system-reminder", MARK[:-1], _AFTER_RESET)
_FRAMING_TAG = re.compile(r"<(?=\s*/?\s*(cross-session-message|system-reminder))", re.I)

Setup = tuple[Path, str, tuple[str, ...]]  # the data folder, project and option that decide a window's switches


class Registered(msgspec.Struct, rename="camel"):
    """The client's own note on a live window."""

    session_id: str = ""
    status: str = ""
    status_updated_at: float = 0


class ClaudeCode(Adapter):
    name = "claude-code"
    prefix = "claude"
    mcp_names = ("claude-code",)
    programs = ("claude",)
    windowed = True
    shell_variable = SESSION
    variables = (SOCKET,)
    max_wait = 110  # at 120 s it moves a call to the background

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._subagent_calls: deque[str] = deque(maxlen=200)
        self._paid_until: dict[int, float] = {}
        self._served: set[Process] = set()
        self._broken_until: dict[Process, float] = {}
        self._titles: dict[str, Titles] = {}
        self._setups: dict[Process, Setup] = {}
        self._switches: dict[Setup, switches.Switches] = {}

    def claim(self, connection: Connection, meta: Json, arguments: Json) -> Claim | None:
        if SESSION not in connection.env:
            return None
        self._served.add(connection.client_process)
        subagent = meta.get("claudecode/toolUseId") in self._subagent_calls
        return self.claim_of(
            connection.client_process, connection.folder, connection.env[SESSION], inherited=True, subagent=subagent
        )

    def event(self, payload: Json, name: str) -> Event | None:
        get = partial(text, payload)
        name = get("hook_event_name")
        if any(key in payload for key in _OF_OTHER_PROGRAMS):  # they load Claude Code's hooks
            return None
        # On these two the same window starts another session at once.
        if name not in KINDS or (name == "SessionEnd" and get("reason") in ("clear", "resume")):
            return None
        if name == "FileChanged" and Path(get("file_path")) != self._bell(get("session_id")):
            return None
        if name == "PreToolUse" and get("agent_id"):
            self._subagent_calls.append(get("tool_use_id"))
        prompt = get("prompt")
        return Event(
            KINDS[name],
            get("session_id"),
            name,
            folder=get("new_cwd") or get("cwd"),
            transcript=get("transcript_path"),
            title=get("session_title"),
            access=ACCESS.get(get("permission_mode"), ""),
            source="retry" if prompt.startswith(_AFTER_RESET) else get("source"),
            text=prompt or get("last_assistant_message") or get("error"),
            human=bool(prompt) and not prompt.lstrip().startswith(_NOT_TYPED),
            edited=[get("file_path")] if name == "PostToolUse" and get("file_path") else [],
            subagent=bool(get("agent_id")),
            unfinished=payload.get("background_tasks") not in (None, "", "[]", []),
            carries="notice" if KINDS[name] in ("start", "prompt", "tool", "stop") else "nothing",
        )

    def output(self, event: Event, answer: Answer) -> HookOutput:
        if event.kind == "bell":
            return HookOutput(stderr=answer.wake, status=2 if answer.wake else 0)
        if event.name not in ("SessionStart", "CwdChanged"):
            return super().output(event, answer)
        # Each of these two replaces the list of watched files.
        bell = self._bell(event.native_id)
        bell.parent.mkdir(exist_ok=True)
        if not bell.exists():
            bell.touch()
        self.host.nudge(answer.session)
        context = {"additionalContext": answer.context} if answer.context else {}
        return specific_output(event, watchPaths=[str(bell)], **context)

    def _bell(self, native_id: str) -> Path:
        return self.host.home / "bells" / re.sub(r"\W", "-", native_id[:80] or "none")

    def route(self, session: Session) -> Route | None:
        found = self._switches_of(session)
        if found.no_messages or self._missing_tools(session):
            return None
        if connection := self._connection_with_socket(session):
            send = partial(self._post_unheard, session) if found.no_hooks else self._post
            return Route(partial(send, connection), carries_mail=True)
        if not found.no_hooks and (bell := self._bell(session.native_id)).exists():
            return Route(partial(self._ring, session, bell), asks_first=True)
        return None

    def obstacle(self, session: Session) -> Obstacle | None:
        found = self._switches_of(session)
        return self._missing_tools(session) or found.no_messages or found.no_hooks

    def _missing_tools(self, session: Session) -> Obstacle | None:
        """A notice would waste a turn on a model that has never had `inbox`."""
        if session.process in self._served:
            return None
        if "--strict-mcp-config" in processes.command_line(session.pid):
            return switches.STRICT
        return None if _is_starting(session) else switches.NO_TOOLS

    def _switches_of(self, session: Session) -> switches.Switches:
        setup = self._setups.get(session.process) or self._setup_of(session)
        if setup not in self._switches:
            self._switches[setup] = switches.read(*setup)
            asyncio.get_running_loop().call_later(SWITCHES_LAST, self._switches.pop, setup, None)
        return self._switches[setup]

    def _setup_of(self, session: Session) -> Setup:
        option = switches.settings_option(processes.command_line(session.pid))
        if not (servers := self.host.connections_of(session.process, "mcp")):
            return data_folder({}), session.folder, option
        # Its server stays in the project's folder when the session moves to another.
        self._setups[session.process] = data_folder(servers[0].env), servers[0].folder, option
        return self._setups[session.process]

    def _connection_with_socket(self, session: Session) -> Connection | None:
        connection = next(
            (connection for connection in self.host.connections_of(session.process, "mcp") if SOCKET in connection.env),
            None,
        )
        if not connection or time.monotonic() < self._broken_until.get(session.process, 0):
            return None
        # A program started inside a session inherits its socket, which belongs to the older of the two.
        sharers = self.host.connections_with(SOCKET, connection.env[SOCKET])
        return connection if min(each.client_process[::-1] for each in sharers)[::-1] == session.process else None

    async def _post(self, connection: Connection, mail: str) -> None:
        pid, now = connection.client_process[0], time.monotonic()
        self._paid_until[pid] = max(self._paid_until.get(pid, 0), now) + SECONDS_EACH
        await asyncio.sleep(max(0, self._paid_until[pid] - now - BURST * SECONDS_EACH))
        mail = _FRAMING_TAG.sub("&lt;", mail)
        content = f'<cross-session-message from-name="agent-bridge">\n{mail}\n</cross-session-message>'
        message = msgspec.json.encode({"type": "user", "message": {"role": "user", "content": content}}).decode()
        try:
            await connection.post(SOCKET, TOKEN, '{"type":"auth","token":"', f'"}}\n{message}\n')
        except WakeFailed:
            self._broken_until[connection.client_process] = time.monotonic() + SOCKET_RESTS
            raise

    async def _post_unheard(self, session: Session, connection: Connection, mail: str) -> None:
        """Post to a window that runs no hooks. Its next mail waits for this one's receipt, so look for that soon."""
        await self._post(connection, mail)
        heading = mail.partition("\n")[0]
        for pause in PROOF_PAUSES:
            await asyncio.sleep(pause)
            if any(self.has_seen(session, token) for token in re.findall(r"\((wake \d+)\)", heading)):
                self.host.recheck(session.id, 0)
                return

    def has_seen(self, session: Session, token: str) -> bool:
        """A message that is only queued, or held for the human, is in a record of another type."""
        paths = [session.transcript] if session.transcript else self._find_transcripts(session)
        found = (record for path in paths for record in Tail(f"({token})".encode()).new_records(path))
        return any(record.get("type") in ("user", "attachment") for record in found)

    def _find_transcripts(self, session: Session) -> list[str]:
        """With no hooks, only the client's own note says which conversation the window shows by now."""
        return [
            str(path)
            for folder, note in self._notes(session)
            for path in folder.glob(f"projects/*/{glob.escape(note.session_id)}.jsonl")
        ]

    def _notes(self, session: Session) -> Iterator[tuple[Path, Registered]]:
        for folder in self.host.folders(self.name):
            with suppress(OSError, msgspec.MsgspecError):
                # `who` reads one for each window, and `pathlib` would take most of that time.
                with open(f"{folder}/sessions/{session.pid}.json", "rb", buffering=0) as file:
                    note = msgspec.json.decode(file.read(), type=Registered)
                yield folder, note

    async def _ring(self, session: Session, bell: Path, _: str) -> None:
        if session.process in self._served:  # or else its server is on the way, with the better route
            bell.write_text(str(time.time()))

    def title(self, session: Session) -> str:
        if not session.native_id:
            return ""
        titles = self._titles.setdefault(session.native_id, Titles())
        return titles.latest(session.transcript or titles.find(self.host.folders(self.name), session.native_id))

    def may_change_unreported(self, session: Session) -> bool:
        """After a dialog is answered, no hook fires until the tool has finished, and none if it was refused."""
        return session.state == "waiting"

    def unreported(self, session: Session) -> Event | None:
        if not (seen := self.peek(session)):
            return None
        return Event("busy" if seen[0] == "busy" else "interrupt", session.native_id)

    def peek(self, session: Session) -> tuple[State, float] | None:
        """No hook tells of Esc, `/compact` or a dialog such as `/config`. The last two hold pushes back."""
        self.follow(session)  # its dialog may have opened under an earlier daemon
        for _, found in self._notes(session):
            since = found.status_updated_at / 1000
            outlasted_turn = (found.status, session.state) == ("waiting", "idle")
            if found.session_id == session.native_id and (since > session.since or outlasted_turn):
                states: tuple[State, ...] = ("idle", "busy", "waiting")
                return next(((state, since) for state in states if state == found.status != session.state), None)
        return None


def _is_starting(session: Session) -> bool:
    with suppress(psutil.Error):
        return time.time() - psutil.Process(session.pid).create_time() < SERVER_STARTS_WITHIN
    return False


ADAPTER = ClaudeCode
