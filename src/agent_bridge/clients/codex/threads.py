"""Following the threads of Codex's daemon.

The daemon keeps a thread loaded after its window has closed or moved on to another, and would run a wake there with
nobody watching. Such a thread counts as offline, once it has finished what it was doing.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from agent_bridge.clients.adapter import Json, WakeFailed, text
from agent_bridge.clients.codex.control import Control
from agent_bridge.model.events import Event, EventKind
from agent_bridge.model.process import NO_PROCESS, Process
from agent_bridge.system import processes
from agent_bridge.system.exits import on_exit

STATES: dict[str, EventKind] = {"idle": "idle", "active": "busy", "systemError": "fail", "notLoaded": "end"}


@dataclass
class Thread:
    id: str
    folder: str
    kind: EventKind  # of its latest status
    window: Process = NO_PROCESS  # where that is known
    shown: bool = True
    replaces: str = ""  # the thread that its window showed until this one was started

    @property
    def online(self) -> bool:
        return self.kind != "end" and (self.shown or self.kind == "busy")


class Threads:
    def __init__(self, control: Control, report: Callable[[Event, Process], Awaitable[None]]) -> None:
        self.control = control
        self.loaded: dict[str, Thread] = {}
        self._report = report
        self._watched: set[Process] = set()

    async def follow(self, listed: asyncio.Event) -> None:
        """Until the connection ends. `listed` is set when the threads that were loaded before have been reported."""
        with suppress(WakeFailed):
            ids = (await self.control.call("thread/loaded/list"))["data"]
            found = [thread for id in ids if (thread := await self._read(id))]
            # Of a window's threads, it shows the one that was last used.
            found.sort(key=lambda thread: (thread.get("recencyAt") or 0, thread["id"]))
            for thread in found:
                await self._add(thread)
            for thread in found:
                await self._introduce(thread)
        listed.set()
        await self.control.listen(self._hear)

    def prompted(self, id: str) -> None:
        """The human has typed into this thread, so its window shows it."""
        if (thread := self.loaded.get(id)) and not thread.shown and processes.alive(thread.window):
            thread.shown = True

    async def _read(self, id: str) -> Json | None:
        with suppress(WakeFailed):  # it has been unloaded meanwhile
            thread: Json = (await self.control.call("thread/read", threadId=id))["thread"]
            return thread if _is_users(thread) else None
        return None

    async def _hear(self, method: str, params: Json) -> None:
        id = text(params, "threadId")
        thread = self.loaded.get(id)
        match method:
            case "thread/started" if _is_users(params["thread"]):
                await self._arrive(params["thread"], is_blank=not params["thread"].get("forkedFromId"))
            case "thread/status/changed" if thread:
                await self._move(thread, _kind(params["status"]))
            # A resumed thread is not announced.
            case "thread/status/changed" if _kind(params["status"]) != "end" and (found := await self._read(id)):
                await self._arrive(found)
            case "thread/closed" if thread:
                await self._move(thread, "end")
            case "thread/name/updated" if thread and thread.online:
                await self._tell(thread, "info", title=text(params, "threadName"))
            case "window/closed":
                await self._hide(params["window"])

    async def _arrive(self, found: Json, is_blank: bool = False) -> None:
        shown = {each.window: each.id for each in self.loaded.values() if each.shown and each.window != NO_PROCESS}
        await self._add(found)
        if is_blank:  # as after /clear, and unlike a fork or a resumed thread
            thread = self.loaded[found["id"]]
            thread.replaces = shown.get(thread.window, "")
        await self._introduce(found)

    async def _add(self, found: Json) -> None:
        self.loaded.pop(found["id"], None)
        window = await self.control.window_of(found["id"])
        thread = Thread(found["id"], text(found, "cwd"), _kind(found.get("status") or {}))
        if window == NO_PROCESS:
            thread.shown = False
        elif window:
            thread.window = window
            await self._hide(window)
            if window not in self._watched:
                self._watched.add(window)
                on_exit(window, lambda: self.control.announce("window/closed", window=window))
        self.loaded[thread.id] = thread

    async def _introduce(self, found: Json) -> None:
        thread = self.loaded[found["id"]]
        # A turn that failed before we were here has been dealt with.
        kind: EventKind = "end" if not thread.online else "idle" if thread.kind == "fail" else thread.kind
        await self._tell(thread, kind, transcript=text(found, "path"), title=text(found, "name"))

    async def _hide(self, window: Process) -> None:
        for thread in [each for each in self.loaded.values() if each.window == window]:
            thread.shown = False
            if not thread.online:
                await self._tell(thread, "end")

    async def _move(self, thread: Thread, kind: EventKind) -> None:
        was_online, thread.kind = thread.online, kind
        if kind == "end":
            del self.loaded[thread.id]
        if kind == "fail" and was_online:
            await self._tell(thread, kind, said=await self.control.error_of(thread.id))
        elif thread.online:
            await self._tell(thread, kind)
        if not thread.online:
            await self._tell(thread, "end")

    async def _tell(
        self, thread: Thread, kind: EventKind, transcript: str = "", title: str = "", said: str = ""
    ) -> None:
        event = Event(kind, thread.id, "", thread.folder, transcript, title, text=said)
        event.replaces, thread.replaces = thread.replaces, ""
        await self._report(event, self.control.process)


def _is_users(thread: Json) -> bool:
    return thread.get("threadSource") == "user" and not thread.get("ephemeral")


def _kind(status: Json) -> EventKind:
    return "permission" if status.get("activeFlags") else STATES.get(text(status, "type"), "info")
