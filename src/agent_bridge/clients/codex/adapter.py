"""Codex: a session is a thread, and many share one process, so only the thread's id identifies it.

A thread in Codex's daemon gets mail as tool output, and its rollout is the receipt. Any other is woken through
`codex queue`, which speaks as the user and so carries a fixed notice.
"""

import asyncio
import glob
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from weakref import WeakSet

import msgspec
import psutil
from msgspec.structs import replace

from agent_bridge.clients.adapter import Adapter, Connection, Host, Json, Route, WakeFailed, text
from agent_bridge.clients.codex import FOLDER_VARIABLE, rollout, windows
from agent_bridge.clients.codex.control import Control
from agent_bridge.clients.codex.threads import Threads
from agent_bridge.model.events import Answer, Event, EventKind, HookOutput
from agent_bridge.model.limits import Allowance
from agent_bridge.model.sessions import Claim, Session, State
from agent_bridge.model.text import MARK
from agent_bridge.system import processes

KINDS: dict[str, EventKind] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PostToolUse": "tool",
    "PermissionRequest": "permission",
    "Stop": "stop",
    "Interrupt": "interrupt",
    "SessionEnd": "end",
}
ACCESS = {"read-only": "read", "workspace-write": "edit", "danger-full-access": "edit"}
_HEADING = re.compile(r"^m\d+ from [\w.:@-]+", re.M)
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.M)


class Codex(Adapter):
    name = prefix = "codex"
    mcp_names = ("codex-mcp-client",)
    programs = ("codex",)
    shell_variable = "CODEX_THREAD_ID"
    lists_hook_tool = True

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._daemons: dict[Path, Threads] = {}
        self._of_subagents: WeakSet[Connection] = WeakSet()
        self._unshown: dict[str, list[str]] = {}  # by thread: the mail of its present turn
        self._windows = windows.Windows()
        self._looking = asyncio.Lock()

    def claim(self, connection: Connection, meta: Json, arguments: Json) -> Claim | None:
        if not (thread := text(meta, "threadId")):
            return None
        root = text(meta, "sessionId") or text(arguments, "session_id") or thread  # a hook says it in its payload
        if root != thread:
            self._of_subagents.add(connection)
        turn = meta.get("x-codex-turn-metadata")
        access = ACCESS.get(text(turn, "sandbox_mode"), "") if isinstance(turn, dict) else ""
        return replace(
            self.claim_of(connection.client_process, connection.folder, root, subagent=root != thread), access=access
        )

    def event(self, payload: Json, name: str) -> Event | None:
        get = partial(text, payload)
        if (name := get("hook_event_name")) not in KINDS:
            return None
        patch = payload.get("tool_input") if get("tool_name") == "apply_patch" else None
        prompt = get("prompt")
        human = bool(prompt) and not prompt.startswith(MARK)
        for threads in self._daemons.values() if human else ():
            threads.prompted(get("session_id"))
        return Event(
            KINDS[name],
            get("session_id"),
            name,
            folder=get("cwd"),
            transcript=get("transcript_path"),
            source=get("source"),
            text=prompt or get("last_assistant_message"),
            human=human,
            edited=_PATCHED.findall(text(patch, "command") if isinstance(patch, dict) else str(patch)),
            subagent=bool(get("agent_id")),
            carries="notice" if KINDS[name] in ("start", "prompt", "tool", "stop") else "nothing",
        )

    def output(self, event: Event, answer: Answer) -> HookOutput:
        if event.kind == "start" and event.source in ("clear", "startup"):
            self.host.spawn(self._take_window(self.host.session(answer.session)))
        # The window shows nothing of a push, so say what the model has been answering.
        if event.kind == "stop" and not answer.wake and (mail := self._unshown.pop(event.native_id, None)):
            return HookOutput(msgspec.json.encode({"systemMessage": f"{MARK} {', '.join(mail)}"}).decode())
        return super().output(event, answer)

    async def _take_window(self, new: Session) -> None:
        """Put a blank thread in the place of the one that its window showed, if the window holds its own threads.

        Such a window keeps the old thread loaded, so mail would wake that one with nobody watching.
        """
        if new.job or not windows.is_window(processes.command_line(new.pid)[1:]):
            return
        ids = {id for connection in self.host.connections_of(new.process, "mcp") for id in connection.sessions}
        others = [each for each in map(self.host.session, ids - {new.id}) if each.live and each.process == new.process]
        if old := max(others, key=lambda each: each.prompted_at, default=None):
            await self.host.report(self, Event("info", new.native_id, replaces=old.native_id), new.process)
            await self.host.report(self, Event("end", old.native_id), new.process)

    async def look(self) -> None:
        async with self._looking:
            in_use = {connection.client_process for connection in self.host.connections_of(None, "mcp")}
            for folder in self.host.folders(self.name):
                if folder not in self._daemons and (control := await Control.open(folder, in_use)):
                    self._daemons[folder] = Threads(control, partial(self.host.report, self))
                    self.host.spawn(self._follow(folder, listed := asyncio.Event()))
                    await listed.wait()

    async def _follow(self, folder: Path, listed: asyncio.Event) -> None:
        try:
            await self._daemons[folder].follow(listed)
        finally:
            listed.set()
            del self._daemons[folder]

    def _daemon_of(self, session: Session) -> Threads | None:
        return next((each for each in self._daemons.values() if session.native_id in each.loaded), None)

    def closed(self, connection: Connection, sessions: list[Session]) -> None:
        """A thread's server ends when the thread is unloaded. A subagent's speaks for its root, which goes on."""
        for session in [] if connection in self._of_subagents else sessions:
            if not self._daemon_of(session):
                self.host.spawn(self.host.report(self, Event("end", session.native_id), session.process))

    def route(self, session: Session) -> Route | None:
        if threads := self._daemon_of(session):
            send = partial(self._start_turn, threads.control, session.native_id)
            return Route(send, carries_mail=True) if threads.loaded[session.native_id].online else None
        # A busy thread is reached by its hooks.
        if self._is_attended(session) and (session.state == "idle" or self.peek(session)):
            with suppress(psutil.Error):
                return Route(partial(self._queue, psutil.Process(session.pid).exe(), session))
        return None

    def _is_attended(self, session: Session) -> bool:
        """Whether a queued notice would start a turn in front of someone."""
        arguments = processes.command_line(session.pid)[1:]
        if not windows.is_shared_server(arguments):
            return not windows.is_one_shot(arguments)  # what is queued for `codex exec` is dropped
        is_followed = any(each.control.process == session.process for each in self._daemons.values())
        return not is_followed and self._windows.shows(session)

    def peek(self, session: Session) -> tuple[State, float] | None:
        self.follow(session)  # its turn may have begun under an earlier daemon
        ended = self._unreported_end(session)
        # An error is left to `unreported`, which passes on its text.
        return ("idle", ended.timestamp.timestamp()) if ended and not ended.payload.get("error") else None

    def may_change_unreported(self, session: Session) -> bool:
        """Outside the daemon, only the rollout tells of a turn that has failed."""
        return session.state in ("busy", "waiting") and not self._daemon_of(session)

    def unreported(self, session: Session) -> Event | None:
        ended = self._unreported_end(session)
        if ended and isinstance(error := ended.payload.get("error"), dict):
            return Event("fail", session.native_id, text=text(error, "message"))
        return None

    def _unreported_end(self, session: Session) -> rollout.Record | None:
        if not self.may_change_unreported(session):
            return None
        return rollout.end_of_turn(session.transcript, session.since)

    def allowance(self, session: Session) -> Allowance | None:
        return rollout.allowance(session.transcript)

    def can_resume(self, session: Session) -> bool:
        if session.transcript:
            return super().can_resume(session)
        # Either its hooks are not trusted, or it was run with `--ephemeral`.
        pattern = f"sessions/*/*/*/rollout-*-{glob.escape(session.native_id)}*"
        return any(any(folder.glob(pattern)) for folder in self.host.folders(self.name))

    async def _start_turn(self, control: Control, thread: str, mail: str) -> None:
        # Nothing else may be passed: a folder, model or policy given here would stay on the user's thread.
        output = {"namespace": "agent_bridge", "name": "inbox", "output": mail}
        self._unshown[thread] = list(dict.fromkeys([*self._unshown.get(thread, []), *_HEADING.findall(mail)]))[-5:]
        await control.call("turn/start", threadId=thread, input=[], turnTrigger="agent-bridge", toolOutput=output)

    async def _queue(self, program: str, session: Session, notice: str) -> None:
        folders = self.host.folders(self.name)
        folder = next((each for each in folders if Path(session.transcript).is_relative_to(each)), folders[0])
        quiet = asyncio.subprocess.DEVNULL
        command = (program, "queue", "--thread", session.native_id, "--message", notice)
        env = psutil.Process().environ() | {FOLDER_VARIABLE: str(folder)}
        child = await asyncio.create_subprocess_exec(*command, env=env, stdin=quiet, stdout=quiet, stderr=quiet)
        if await child.wait():
            raise WakeFailed("`codex queue` failed")

    def has_seen(self, session: Session, token: str) -> bool:
        return rollout.mentions(session.transcript, f"({token})")


ADAPTER = Codex
