"""Telling other machines who is here, and hearing who is there.

A machine sends its whole list of sessions when it connects, and to any machine that asks. After that it sends only the
sessions that have changed. Each heartbeat carries a digest of the list, so a machine that missed a change asks again.
"""

import asyncio
import zlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from msgspec.structs import replace

from agent_bridge.kernel.context import Runtime
from agent_bridge.machines import packets, roster
from agent_bridge.machines.packets import Beat, Changes, Confirm, Who
from agent_bridge.store import machines

Say = Callable[[str, object], Awaitable[None]]  # publishes a value under a subject of ours


@dataclass
class Other:
    """What we have heard of another machine since we connected."""

    heard: float | None = None  # None while it is out of reach
    digest: int | None = None  # of its sessions as we hold them
    skew: float = 0
    epoch: str = ""  # of its store
    takes_changes: bool = False


class Presence:
    """It lasts for one connection. `met` is called with each machine that comes within reach."""

    def __init__(self, hub: Runtime, name: str, epoch: str, say: Say, met: Callable[[str], None]) -> None:
        self._hub, self._name, self._epoch, self._say, self._met = hub, name, epoch, say, met
        self.others: dict[str, Other] = {}
        self.has_twin = False  # another machine is online under our name
        self._told: dict[int, Who] = {}
        self._digest = 0

    def other(self, name: str) -> Other:
        return self.others.setdefault(name, Other())

    def online(self) -> list[str]:
        return sorted(name for name, other in self.others.items() if other.heard is not None)

    def _beat(self) -> Beat:
        return Beat(self._epoch, self._hub.now(), self._digest, takes_changes=True)

    def _whole(self) -> Beat:
        return replace(self._beat(), sessions=list(self._told.values()))

    async def _look(self) -> Changes:
        """Bring our list up to date, and return how it differs from the one that the others have."""
        present = {who.id: who for who in await self._hub.run(roster.ours)}
        changed = [who for id, who in present.items() if who != self._told.get(id)]
        dropped = [replace(who, state="offline") for id, who in self._told.items() if id not in present]
        changes = Changes(self._digest, changed + dropped)
        if changes.sessions:
            self._told, self._digest = present, zlib.crc32(packets.encode(list(present.values())))
        return changes

    async def say_hello(self) -> None:
        await self._look()
        await self._say("beat", replace(self._beat(), hello=True))

    async def say_goodbye(self) -> None:
        await self._say("beat", replace(self._beat(), goodbye=True))

    async def beat(self) -> None:
        await self._say("beat", self._beat())

    async def tell_all(self) -> None:
        await self._say("beat", self._whole())

    async def tell(self, name: str) -> None:
        """Give one machine the whole list. Release 0.1.0 looks for it only among the heartbeats, which all hear."""
        if self.other(name).takes_changes:
            await self._say(f"confirm.{name}", Confirm("-", 0, beat=self._whole()))
        else:
            await self.tell_all()

    async def tell_changes(self) -> bool:
        """Returns whether there were any."""
        changes = await self._look()
        if not changes.sessions:
            return False
        if all(self.others[name].takes_changes for name in self.online()):
            await self._say("beat", replace(self._beat(), changes=changes))
        else:
            await self.tell_all()
        return True

    async def hear(self, name: str, beat: Beat) -> None:
        if name == self._name:
            if beat.epoch != self._epoch:
                self.has_twin = not beat.hello
                if beat.hello:
                    await self.tell_all()
            return
        other = self.other(name)
        other.takes_changes = beat.takes_changes
        if beat.hello:
            await self.tell(name)
        if beat.goodbye or beat.hello:
            await self.out_of_reach(name)
            return
        other.heard, other.skew = asyncio.get_running_loop().time(), self._hub.now() - beat.now
        if beat.epoch != other.epoch:
            await self._hub.run(lambda ctx: machines.welcome_back(ctx.tx, name))
            other.epoch = beat.epoch
            self._met(name)
        if beat.digest != other.digest:
            await self._catch_up(name, other, beat)

    async def _catch_up(self, name: str, other: Other, beat: Beat) -> None:
        listed, changes = beat.sessions, beat.changes
        if listed is not None:
            await self._hub.run(lambda ctx: roster.take_whole(ctx, name, beat.epoch, listed, other.skew))
        elif changes and changes.since == other.digest:
            await self._hub.run(lambda ctx: roster.take_changes(ctx, name, beat.epoch, changes.sessions, other.skew))
        else:
            await self._say(f"confirm.{name}", Confirm("-", 0, wants_sessions=True))
            return
        other.digest = beat.digest

    async def out_of_reach(self, name: str) -> None:
        other = self.others[name]
        other.heard, other.digest, other.epoch = None, None, ""
        await self._hub.run(lambda ctx: roster.take_offline(ctx, machines.sessions_of(ctx.tx, name)))

    async def drop_silent(self, seconds: float) -> None:
        for name, other in list(self.others.items()):
            if other.heard is not None and asyncio.get_running_loop().time() - other.heard > seconds:
                await self.out_of_reach(name)
