"""What the daemon does with no request behind it: picking up after a restart, deadlines and house-keeping.

Each timer is set for a known moment, so an idle daemon sleeps.
"""

import asyncio
import getpass
import logging
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

from agent_bridge.core.sessions import identity
from agent_bridge.daemon.clock import Clock
from agent_bridge.daemon.connections.peers import Peers
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.kernel.parts import Parts
from agent_bridge.model.errors import Unavailable
from agent_bridge.model.sessions import HUMAN, slug
from agent_bridge.ops import upkeep
from agent_bridge.store import deliveries, records, sessions
from agent_bridge.system import git, processes

log = logging.getLogger(__name__)

RECONNECT_GRACE = 10.0
SWEEP_AGAIN = 30.0
TIDY_AFTER = 5.0
REQUEST_MEMORY = 3600  # awake seconds; a replay follows its crash within seconds
FORGET_AT_ONCE = 500


class Host(Runtime, Protocol):
    """What the timers need of the daemon."""

    clock: Clock
    parts: Parts
    peers: Peers

    def later(self, work: Callable[[Context], object]) -> None: ...

    def release(self, ctx: Context, carrier: str, ticket: int | None = None) -> None: ...

    def recheck(self, session: int, delay: float = ...) -> None: ...


class Timers:
    def __init__(self, hub: Host) -> None:
        self.hub = hub
        self.bytes_sent: Counter[int] = Counter()  # into each session, and not yet on disk
        self._next = float("inf")
        self._sweep: asyncio.TimerHandle | None = None
        self._tidy: asyncio.TimerHandle | None = None

    async def start(self) -> None:
        hub, tx = self.hub, self.hub.store.tx
        hub.clock.resume(records.fact(tx, "clock offset", 0.0), records.fact(tx, "awake", 0.0))
        human = slug(hub.config.human) or (sessions.name_of(tx, HUMAN) == "human" and _login_name()) or ""
        with suppress(Unavailable):  # on a full disk, reading still works
            await hub.run(lambda ctx: self._recover(ctx, human))
        release = partial(self._release_orphans, deliveries.carriers(tx))
        asyncio.get_running_loop().call_later(RECONNECT_GRACE, hub.later, release)
        self.due(0)
        self.tidy_soon()

    async def close(self) -> None:
        with suppress(Unavailable):
            await self.hub.run(self._save)

    def _recover(self, ctx: Context, human: str) -> None:
        self._save(ctx)
        identity.name_human(ctx, human)
        for session in sessions.live(ctx.tx):
            if session.kind == "remote":  # until its machine is heard from; its work goes on there
                identity.set_state(ctx, session, "offline")
            elif processes.alive(session.process):
                self.hub.watch(session.process)
                self.hub.nudge(session.id)
                self.hub.recheck(session.id, RECONNECT_GRACE)
            else:
                identity.leave(ctx, session)
        for recover in self.hub.parts.recoveries:
            recover(ctx)

    def _release_orphans(self, carriers: list[str], ctx: Context) -> None:
        """Queue again what the last daemon handed to connections that have not come back."""
        for carrier in carriers:
            if carrier != deliveries.PUSH and carrier not in self.hub.peers:
                self.hub.release(ctx, carrier)

    def due(self, awake: float) -> None:
        if awake < self._next:
            if self._sweep:
                self._sweep.cancel()
            self._next = awake
            delay = min(max(0.01, awake - self.hub.clock.awake()), 86_400)
            self._sweep = asyncio.get_running_loop().call_later(delay, lambda: self.hub.spawn(self.sweep()))

    async def sweep(self) -> None:
        self._next = float("inf")
        for sweep in self.hub.parts.sweeps:
            try:
                following = await self.hub.run(sweep)
            except Exception as error:  # one sweep that fails must not stop the others, or its own next run
                if not isinstance(error, Unavailable):
                    log.exception("a sweep failed")
                following = self.hub.clock.awake() + SWEEP_AGAIN
            if following is not None:
                self.due(following)

    def count(self, session: int, size: int) -> None:
        """Note what went into a session's context. It is written a little later, so that a read needs no sync."""
        self.bytes_sent[session] += size
        self.tidy_soon()

    def tidy_soon(self) -> None:
        if not self._tidy:
            self._tidy = asyncio.get_running_loop().call_later(TIDY_AFTER, self.hub.later, self.tidy)

    def tidy(self, ctx: Context) -> None:
        self._tidy = None
        self._save(ctx)
        upkeep.archive_before(ctx, ctx.now - ctx.config.archive_after)
        if records.forget_requests(ctx.tx, ctx.awake - REQUEST_MEMORY, FORGET_AT_ONCE) == FORGET_AT_ONCE:
            self._tidy = asyncio.get_running_loop().call_later(0.02, self.hub.later, self.tidy)

    def _save(self, ctx: Context) -> None:
        records.set_fact(ctx.tx, "clock offset", self.hub.clock.offset)
        records.set_fact(ctx.tx, "awake", ctx.awake)
        for session, size in self.bytes_sent.items():
            if size:
                records.add_cost(ctx.tx, ctx.now, session, 0, size)
        self.bytes_sent.clear()


def _login_name() -> str:
    with suppress(git.GitFailed, IndexError):
        if name := slug(git.run("/", "config", "user.name").split()[0]):
            return name
    with suppress(OSError, KeyError):
        return slug(getpass.getuser())
    return ""
