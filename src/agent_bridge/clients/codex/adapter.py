"""Codex: a session is a thread, and many share one process, so only the thread's id identifies it.

A thread in Codex's daemon gets mail as tool output, and its rollout is the receipt. Any other is woken through
`codex queue`, which speaks as the user and so carries a fixed notice.
"""

import asyncio
import re
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from agent_bridge.clients.adapter import Adapter, Host, Json, Link, Route, WakeFailed, text
from agent_bridge.clients.codex import FOLDER_VARIABLE
from agent_bridge.clients.codex.control import Control
from agent_bridge.model.events import Event, EventKind
from agent_bridge.model.sessions import Claim, Session
from agent_bridge.model.text import MARK

KINDS: dict[str, EventKind] = {
    "SessionStart": "start",
    "UserPromptSubmit": "prompt",
    "PostToolUse": "tool",
    "PermissionRequest": "permission",
    "Stop": "stop",
    "Interrupt": "interrupt",
    "SessionEnd": "end",
}
STATES: dict[str, EventKind] = {"idle": "idle", "active": "busy", "systemError": "fail", "notLoaded": "end"}
ROLLOUT_TAIL = 2 << 20
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)$", re.M)


class Codex(Adapter):
    name = prefix = "codex"
    mcp_names = ("codex-mcp-client",)
    programs = ("codex",)
    shell_variable = "CODEX_THREAD_ID"
    lists_hook_tool = True

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._controls: dict[Path, Control] = {}
        self._looking = asyncio.Lock()

    def claim(self, link: Link, meta: Json, arguments: Json) -> Claim | None:
        if not (thread := text(meta, "threadId")):
            return None
        root = text(meta, "sessionId") or thread
        return self.claim_of(link.client_process, link.folder, root, subagent=root != thread)

    def event(self, payload: Json, name: str) -> Event | None:
        get = partial(text, payload)
        if (name := get("hook_event_name")) not in KINDS:
            return None
        patch = payload.get("tool_input") if get("tool_name") == "apply_patch" else None
        prompt = get("prompt")
        return Event(
            KINDS[name],
            get("session_id"),
            name,
            folder=get("cwd"),
            transcript=get("transcript_path"),
            source=get("source"),
            text=prompt or get("last_assistant_message"),
            human=bool(prompt) and not prompt.startswith(MARK),
            edited=_PATCHED.findall(text(patch, "command") if isinstance(patch, dict) else str(patch)),
            subagent=bool(get("agent_id")),
            carries="notice" if KINDS[name] in ("start", "prompt", "tool", "stop") else "nothing",
        )

    async def look(self) -> None:
        async with self._looking:
            for folder in self.host.folders(self.name):
                if folder not in self._controls and (control := await Control.open(folder)):
                    self._controls[folder] = control
                    self.host.spawn(self._follow(folder, control))
                    for thread in (await control.call("thread/loaded/list"))["data"]:
                        with suppress(WakeFailed):  # it has been unloaded meanwhile
                            await self._loaded(control, (await control.call("thread/read", threadId=thread))["thread"])

    async def _follow(self, folder: Path, control: Control) -> None:
        try:
            await control.listen(partial(self._hear, control))
        finally:
            del self._controls[folder]

    async def _loaded(self, control: Control, thread: Json) -> None:
        if thread.get("threadSource") == "user":
            control.threads.add(thread["id"])
            details = {"folder": text(thread, "cwd"), "transcript": text(thread, "path"), "title": text(thread, "name")}
            await self._report(control, thread["id"], _kind(thread.get("status") or {}), **details)

    async def _hear(self, control: Control, method: str, params: Json) -> None:
        thread = text(params, "threadId")
        if method == "thread/started":
            await self._loaded(control, params["thread"])
        elif method == "thread/status/changed" and thread not in control.threads:
            if _kind(params["status"]) != "end":  # a resumed thread is not announced
                with suppress(WakeFailed):
                    await self._loaded(control, (await control.call("thread/read", threadId=thread))["thread"])
        elif method == "thread/status/changed":
            await self._report(control, thread, _kind(params["status"]))
        elif method == "thread/closed" and thread in control.threads:
            await self._report(control, thread, "end")
        elif method == "thread/name/updated" and thread in control.threads:
            await self._report(control, thread, "info", title=text(params, "threadName"))

    async def _report(
        self, control: Control, thread: str, kind: EventKind, folder: str = "", transcript: str = "", title: str = ""
    ) -> None:
        if kind == "end":
            control.threads.discard(thread)
        await self.host.report(self, Event(kind, thread, "", folder, transcript, title), control.process)

    def _control_of(self, session: Session) -> Control | None:
        return next((each for each in self._controls.values() if session.native_id in each.threads), None)

    def closed(self, link: Link, sessions: list[Session]) -> None:
        """A thread's server ends when the thread is unloaded."""
        for session in sessions:
            if not self._control_of(session):
                self.host.spawn(self.host.report(self, Event("end", session.native_id), session.process))

    def route(self, session: Session) -> Route | None:
        if control := self._control_of(session):
            return Route(partial(self._start_turn, control, session.native_id), carries_mail=True)
        # A busy thread is reached by its hooks. What is queued for `codex exec` is dropped.
        with suppress(psutil.Error):
            process = psutil.Process(session.pid)
            if session.state == "idle" and not {"exec", "e", "app-server"} & set(process.cmdline()[1:]):
                return Route(partial(self._queue, process.exe(), session))
        return None

    async def _start_turn(self, control: Control, thread: str, mail: str) -> None:
        # Nothing else may be passed: a folder, model or policy given here would stay on the user's thread.
        output = {"namespace": "agent_bridge", "name": "inbox", "output": mail}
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
        with suppress(OSError), open(session.transcript, "rb") as rollout:
            rollout.seek(max(0, rollout.seek(0, 2) - ROLLOUT_TAIL))
            return f"({token})".encode() in rollout.read()
        return False


def _kind(status: Json) -> EventKind:
    return "permission" if status.get("activeFlags") else STATES.get(text(status, "type"), "info")


ADAPTER = Codex
