"""The daemon's state, and the services that operations and adapters ask of it. It knows nothing of sockets."""

import asyncio
import logging
from collections import Counter
from collections.abc import Callable, Collection, Coroutine
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from msgspec.structs import replace

from agent_bridge import clients, dialects
from agent_bridge.clients.adapter import Adapter, Connection
from agent_bridge.config import Config
from agent_bridge.core.sessions import identity
from agent_bridge.daemon import dispatch
from agent_bridge.daemon.clock import Clock
from agent_bridge.daemon.connections import hooks
from agent_bridge.daemon.connections.peers import Peer, Peers, Request
from agent_bridge.daemon.delivery import AFTER_TURN, Courier
from agent_bridge.daemon.timers import Timers
from agent_bridge.daemon.waits import Waits
from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context, Origin, S, Service
from agent_bridge.kernel.parts import Parts
from agent_bridge.model import hints
from agent_bridge.model.errors import Unavailable
from agent_bridge.model.events import Event
from agent_bridge.model.process import NO_PROCESS, Process
from agent_bridge.model.sessions import BRIDGE, Obstacle, Session
from agent_bridge.store import deliveries, records, sessions
from agent_bridge.store.database import Store
from agent_bridge.system.exits import on_exit

log = logging.getLogger(__name__)
T = TypeVar("T")

HOLD = 3.0  # how long a call waits for background work that would change its answer


class Hub:
    def __init__(self, home: Path, config: Config, parts: Parts, clock: Clock | None = None) -> None:
        self.home, self.config, self.clock = home, config, clock or Clock()
        self.store = Store(home / "bridge.db")
        self.parts, self.operations = parts, parts.operations
        self.adapters: dict[str, Adapter] = {
            name: part.ADAPTER(self) for name, part in clients.parts("adapter").items()
        }
        self.generic = Adapter(self)
        self.courier = Courier(self)
        self.timers = Timers(self)
        self.peers = Peers()
        self.waits = Waits()
        self.holds: dict[asyncio.Task[None], Collection[int]] = {}
        self.on_news: list[Callable[[], None]] = []
        self.on_process_end: list[Callable[[Process], None]] = []
        self.job_of: Callable[[Peer], int] = lambda peer: 0  # the session of the job that a connection comes from
        self.refresh_config: Callable[[], None] = lambda: None  # brings `config` up to date with its file
        self.closing = self._closed = False
        self._bound: Counter[int] = Counter()  # open connections of each session
        self._watched: set[Process] = set()
        self._folders: dict[str, list[Path]] = {}
        self._background: set[asyncio.Task[None]] = set()
        self._nobody = Peer()
        self._services: dict[type[Service], Service] = {}

    async def start(self) -> None:
        await self.timers.start()
        for kind in self.parts.services:
            await self.service(kind).start()

    async def close(self) -> None:
        self.closing = True
        for service in reversed(self._services.values()):
            await service.close()
        await self.timers.close()
        self._closed = True
        for task in self._background:
            task.cancel()
        await asyncio.gather(*self._background, return_exceptions=True)
        self.store.close()

    def service(self, kind: type[S]) -> S:
        if kind not in self._services:
            self._services[kind] = kind(self)
        return cast(S, self._services[kind])

    def emit(self, ctx: Context, event: events.Event) -> None:
        for subscriber in self.parts.subscribers.get(type(event), ()):
            subscriber(ctx, event)

    def tool_names(self) -> list[str]:
        return [op.name for op in self.operations.values() if op.tool]

    def status(self) -> dict[str, Any]:
        return {key: value for service in self._services.values() for key, value in service.status().items()}

    def needed(self) -> bool:
        live = [each for each in sessions.live(self.store.tx) if each.kind != "remote"]
        return bool(self.peers or live) or any(service.busy() for service in self._services.values())

    def context(self, origin: Origin, caller: int) -> Context:
        self.refresh_config()
        tx, clock = self.store.tx, self.clock
        return Context(self, tx, self.config, sessions.get(tx, caller), origin, clock.now(), clock.awake())

    async def finish(self, ctx: Context, first: bool = False) -> None:
        """Wait until the context's work is on disk, then do what it put off until then."""
        try:
            await self.store.committed(first)
        except asyncio.CancelledError:  # the caller has gone, but its work stands
            if not self.closing:
                self.spawn(self.finish(ctx))
            raise
        while ctx.after_commit:
            ctx.after_commit.pop(0)()

    async def run(self, work: Callable[[Context], T]) -> T:
        ctx = self.context(self._nobody, BRIDGE)
        with hints.reading(hints.TOOLS):  # background work must not inherit the syntax of whoever set it off
            result = self.store.transact(lambda: work(ctx))
        await self.finish(ctx)
        return result

    async def call_as(self, session: int, op: str, arguments: dict[str, Any], key: str) -> dict[str, Any]:
        peer = Peer(str(Path.home()))
        peer.id = key
        request = Request(peer, None, number=1, replay=True, session=session)
        return (await dispatch.call(self, self.operations[op], arguments, request)).json_form()

    def now(self) -> float:
        return self.clock.now()

    def later(self, work: Callable[[Context], object]) -> None:
        """`run`, in the background."""
        self.spawn(self.run(work))

    def spawn(self, work: Coroutine[Any, Any, Any], holds: Collection[int] = ()) -> None:
        if self._closed:  # a timer that was already due
            work.close()
            return
        task = asyncio.create_task(work)
        self._background.add(task)
        if holds:
            self.holds[task] = holds
        task.add_done_callback(self._done)

    def _done(self, task: "asyncio.Task[None]") -> None:
        self._background.discard(task)
        self.holds.pop(task, None)
        if not task.cancelled() and (error := task.exception()):
            log.error("background work failed: %s", error, exc_info=None if isinstance(error, Unavailable) else error)

    async def settle(self, session: int) -> bool:
        """Wait a moment for the background work that holds this session. Returns whether there was any."""
        if held := [task for task, whom in self.holds.items() if session in whom]:
            await asyncio.wait(held, timeout=HOLD)
        return bool(held)

    def folders(self, client: str) -> list[Path]:
        if client not in self._folders:
            usual = clients.package(client).data_folder({})
            moved = [Path(folder) for folder in records.client_folders(self.store.tx, client)]
            self._folders[client] = list(dict.fromkeys([usual, *moved]))
        return self._folders[client]

    def learn_folders(self, env: dict[str, str]) -> None:
        def keep(name: str, folder: Path) -> None:
            self._folders[name].append(folder)
            self.later(lambda ctx: records.add_client_folder(ctx.tx, name, str(folder)))

        for name in clients.CLIENTS if env else ():
            if (folder := clients.package(name).data_folder(env)).is_absolute() and folder not in self.folders(name):
                keep(name, folder)

    def session(self, id: int) -> Session:
        return sessions.get(self.store.tx, id)

    def adapter_of(self, session: Session) -> Adapter:
        return self.adapters.get(session.client, self.generic) if session.kind == "agent" else self.generic

    def connections_of(self, process: Process | None, mode: str) -> list[Connection]:
        if process is None:
            return [cast(Connection, peer) for peer in self.peers.values() if peer.mode == mode]
        return self.peers.grouped(mode, "", lambda connection: connection.client_process).get(process, [])

    def connections_with(self, variable: str, value: str) -> list[Connection]:
        return self.peers.grouped("mcp", variable, lambda connection: connection.env.get(variable)).get(value, [])

    def syntax_of(self, process: Process) -> hints.Syntax:
        """Return the syntax of the tools that this client has been given, for its wakes and its hooks' output."""
        connections = self.connections_of(process, "mcp")
        dialect = next((connection.facts.get("dialect", "") for connection in connections), "")
        return dialects.toolset(dialect).syntax if dialects.known(dialect) else hints.TOOLS

    async def report(self, adapter: Adapter, event: Event, process: Process) -> None:
        await hooks.handle(self, adapter, event, self._nobody, process)

    def observe(self, session: Session) -> Session:
        if not session.live:
            # A script's connections are too brief to be worth a write each.
            return replace(session, state="idle") if session.kind == "script" and self._bound[session.id] else session
        # A client that has run out calls itself idle.
        seen = None if session.limit_text else self.adapter_of(session).peek(session)
        return replace(session, state=seen[0], since=seen[1]) if seen else session

    def title_of(self, session: Session) -> str:
        return self.adapter_of(session).title(session)

    def can_wake(self, session: Session) -> bool:
        waits = bool(self.waits.of_session(session.id)) or self.courier.has_waiter(session)
        return (
            waits
            or bool(session.job)
            or (session.kind == "remote" and session.live)
            or self.courier.route(session) is not None
        )

    def obstacle(self, session: Session) -> Obstacle | None:
        return self.adapter_of(session).obstacle(session) if session.live and not session.job else None

    def can_resume(self, session: Session) -> bool:
        return self.adapter_of(session).can_resume(session)

    def can_push(self, session: Session) -> bool:
        return bool((route := self.courier.route(session)) and route.carries_mail)

    def due(self, awake: float) -> None:
        self.timers.due(awake)

    def recheck(self, session: int, delay: float = AFTER_TURN) -> None:
        self.courier.recheck(session, delay)

    def nudge(self, session: int) -> None:
        for wait in self.waits.of_session(session):
            wait.news.set()
        self.courier.consider(session)
        self.tell_news()

    def tell_news(self) -> None:
        for listener in self.on_news:
            listener()

    def nudge_task(self, task: int) -> None:
        for wait in self.waits.for_task(task):
            wait.news.set()

    def tell_terminals(self, task: int, text: str) -> None:
        for wait in self.waits.for_task(task):
            wait.peer.progress(text)

    def blocked_on(self, session: int) -> set[int] | None:
        waits = [wait for wait in self.waits.of_session(session) if not (wait.doubtful or wait.over)]
        return {worker for wait in waits for worker in wait.on.sessions} if waits else None

    def end_waits(self, session: int | None = None) -> None:
        """End a session's waiting tool calls, which nobody is listening to any more; or, at a stop, all waits."""
        for wait in self.waits.all() if session is None else self.waits.of_session(session):
            if wait.by_model or session is None:
                wait.doubtful = True
                wait.end()

    def moved_on(self, ctx: Context) -> None:
        """A model has made a call, so it has seen every earlier result, and is no longer in any call that is open."""
        me = ctx.caller
        for wait in self.waits.of_session(me.id):
            wait.doubtful |= wait.by_model
        for carrier, ticket in deliveries.handed(ctx.tx, me.id):
            if carrier == deliveries.PUSH:
                self.courier.check_transcript(ctx, me, ticket)
            elif (other := self.peers.get(carrier)) and other.mode == "mcp" and ticket not in other.open:
                deliveries.confirm(ctx.tx, carrier, ticket, me.id)

    def bind(self, peer: Peer, session: int) -> None:
        if session not in peer.sessions and peer.id in self.peers:
            peer.sessions.add(session)
            self._bound[session] += 1

    def drop(self, peer: Peer) -> None:
        """A connection has closed for good. What it never confirmed comes again."""
        if self.peers.get(peer.id) is peer:
            del self.peers[peer.id]
        for session in peer.sessions:
            self._bound[session] -= 1
            if self._bound[session] <= 0:
                del self._bound[session]
                if peer.mode == "api" and not self.closing:
                    self.later(partial(self._disconnected, session))
        if not self.closing and any(deliveries.handed(self.store.tx, id) for id in peer.sessions):
            self.later(lambda ctx: self.release(ctx, peer.id))

    def _disconnected(self, session: int, ctx: Context) -> None:
        ctx.emit(events.Disconnected(self.session(session)))

    def release(self, ctx: Context, carrier: str, ticket: int | None = None) -> None:
        for session in deliveries.release(ctx.tx, carrier, ticket):
            self.nudge(session)

    def watch(self, process: Process) -> None:
        if process != NO_PROCESS and process not in self._watched:
            self._watched.add(process)
            on_exit(process, lambda: self._ended(process))

    def _ended(self, process: Process) -> None:
        def leave(ctx: Context) -> None:
            for session in sessions.in_process(ctx.tx, process):
                identity.leave(ctx, session)

        self._watched.discard(process)
        if not self.closing:
            self.later(leave)
            for listener in self.on_process_end:
                listener(process)
