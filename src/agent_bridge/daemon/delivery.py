"""The courier wakes sessions. A wake is only a nudge: losing one delays mail and never drops it.

It never trusts `busy` to hold a wake back, and looks again whenever mail arrives, a turn ends or a route appears.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import Protocol

from agent_bridge.clients.adapter import Adapter, Route, WakeFailed
from agent_bridge.core.mail import wake_budget
from agent_bridge.core.turns import hook_events, waking
from agent_bridge.daemon.timers import Timers
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.model import hints
from agent_bridge.model.process import Process
from agent_bridge.model.sessions import Session
from agent_bridge.model.text import printable
from agent_bridge.store import deliveries, sessions
from agent_bridge.store.deliveries import DUE, PUSH, RUNG

log = logging.getLogger(__name__)

PROOF_WITHIN = 15.0  # of a wake to an idle session
AFTER_TURN = 2.0
RETRY_DELAYS = (1, 2, 5, 30)


class Host(Runtime, Protocol):
    """What the courier needs of the daemon."""

    closing: bool
    timers: Timers

    def later(self, work: Callable[[Context], object]) -> None: ...

    def adapter_of(self, session: Session) -> Adapter: ...

    def syntax_of(self, process: Process) -> hints.Syntax: ...


class Courier:
    def __init__(self, hub: Host) -> None:
        self.hub = hub
        self.routes: dict[int, Route] = {}  # of sessions that the bridge runs itself
        self._waiters: dict[Process, asyncio.Future[str]] = {}
        self._all_waiters: set[asyncio.Future[str]] = set()
        self._to_consider: set[int] = set()
        self._waking: dict[int, asyncio.Event] = {}  # set when there has been news meanwhile
        self._rechecks: dict[int, asyncio.TimerHandle] = {}

    def route(self, session: Session) -> Route | None:
        if route := self.routes.get(session.id):
            return route
        if not session.live or session.kind != "agent" or session.job:
            return None
        if (waiter := self._waiters.get(session.process)) and not waiter.done() and session.state == "idle":
            return Route(lambda notice: _answer(waiter, notice))
        return self.hub.adapter_of(session).route(session)

    def has_waiter(self, session: Session) -> bool:
        return session.live and session.process in self._waiters

    def waiters_open(self) -> int:
        return sum(not waiter.done() for waiter in self._all_waiters)

    async def await_wake(self, session: Session) -> str:
        """For a background command whose exit wakes its client. Only the first of a process is answered."""
        waiter = asyncio.Future[str]()
        if not (first := self._waiters.get(session.process)) or first.done():
            self._waiters[session.process] = waiter
            self.consider(session.id)
        self._all_waiters.add(waiter)
        try:
            return await waiter
        finally:
            self._all_waiters.discard(waiter)
            if self._waiters.get(session.process) is waiter:
                del self._waiters[session.process]

    def consider(self, id: int) -> None:
        if not self._to_consider:
            asyncio.get_running_loop().call_soon(self._start_wakes)
        self._to_consider.add(id)

    def _start_wakes(self) -> None:
        tx, ids, self._to_consider = self.hub.store.tx, self._to_consider, set()
        if self.hub.closing:
            return
        for id in ids:
            if id in self._waking:
                self._waking[id].set()
            elif sessions.wakeable(tx, id) and deliveries.has_wake(tx, id, DUE):
                self._waking[id] = asyncio.Event()
                self.hub.spawn(self._keep_waking(id))

    async def _keep_waking(self, id: int) -> None:
        delays, news = list(RETRY_DELAYS), self._waking[id]
        try:
            while True:
                news.clear()
                if not await self._wake(id) and delays:
                    try:
                        await asyncio.wait_for(news.wait(), delays[0])
                    except TimeoutError:
                        del delays[0]
                elif not news.is_set():
                    return
        finally:
            del self._waking[id]

    async def _wake(self, id: int) -> bool:
        """Returns False if it should be tried again."""
        hub = self.hub
        if not (route := self.route(session := sessions.get(hub.store.tx, id))):
            return True
        if route.asks_first:
            if not deliveries.has_wake(hub.store.tx, id, DUE) or not await hub.run(
                lambda ctx: wake_budget.allows(ctx, session)
            ):
                return True
            await route.send("")
            return route.carries_mail  # a client that is still starting misses a bell, so ring until the mail is taken

        def prepare(ctx: Context) -> waking.Wake | None:
            with hints.reading(hub.syntax_of(session.process)):
                return waking.prepare(ctx, id, route.carries_mail)

        if not (wake := await hub.run(prepare)):
            return True
        self.expect_proof(id)
        try:
            await route.send(printable(wake.text))
        except WakeFailed as error:
            reason = str(error)
            log.warning("could not wake %s: %s", session.name, reason)
            await hub.run(lambda ctx: waking.failed(ctx, id, wake, reason))
            return False
        hub.timers.count(id, len(wake.text.encode()))
        return True

    def expect_proof(self, id: int) -> None:
        self.recheck(id, PROOF_WITHIN)

    def recheck(self, id: int, delay: float = AFTER_TURN) -> None:
        if earlier := self._rechecks.pop(id, None):
            earlier.cancel()
        tx = self.hub.store.tx
        if deliveries.tickets(tx, id, PUSH) or deliveries.has_wake(tx, id, RUNG):
            loop = asyncio.get_running_loop()
            self._rechecks[id] = loop.call_later(delay, self.hub.later, lambda ctx: self.check(ctx, id))

    def check(self, ctx: Context, id: int) -> None:
        """A wake has had its time. A busy session, or one at a dialog, may still take it up."""
        session = sessions.get(ctx.tx, id)
        for ticket in deliveries.tickets(ctx.tx, id, PUSH):
            self.check_transcript(ctx, session, ticket)
        if self.hub.observe(session).state == "idle":
            waking.overdue(ctx, session, deliveries.tickets(ctx.tx, id, PUSH))
        self.recheck(id, PROOF_WITHIN)

    def check_transcript(self, ctx: Context, session: Session, ticket: int) -> None:
        if self.hub.adapter_of(session).has_seen(session, hook_events.token(ticket)):
            hook_events.arrived(ctx, session, ticket)


async def _answer(waiter: "asyncio.Future[str]", notice: str) -> None:
    if waiter.done():
        raise WakeFailed("its waiter has gone")
    waiter.set_result(notice)
