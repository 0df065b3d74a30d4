"""Telling other machines who is here, and hearing who is there.

All machines hear when one comes or goes. Its heartbeats and the changes of its sessions reach only those that *follow*
it, so a team's traffic grows with its business and not with the square of its size. A new follower gets the whole list
of sessions. Each heartbeat carries a digest of that list, so a follower that missed a change asks again.

Release 0.1.0 cannot ask to follow, and knows only whole lists. While such a machine is online, all hear everything.
"""

import asyncio
import time
import zlib
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass

from msgspec.structs import replace

from agent_bridge.kernel.context import Runtime
from agent_bridge.machines import packets, roster
from agent_bridge.machines.packets import Beat, Changes, Confirm, Who
from agent_bridge.store import machines

Say = Callable[[str, object], Awaitable[None]]  # publishes a value under a subject of ours

MISSED_BEATS = 3  # after which a machine is out of reach, or has stopped following us
FOLLOWED_BEATS = 6  # for which we follow a machine after the last reason to
PATIENCE = 1.5  # seconds for which a call waits for a machine's answer


@dataclass
class Other:
    """What we have heard of another machine since we connected."""

    heard: float | None = None  # None while it is out of reach
    digest: int | None = None  # of its sessions as we hold them
    skew: float = 0
    epoch: str = ""  # of its store
    takes_changes: bool = False
    followed_since: float = 0
    followed_until: float = 0
    follows_us_until: float = 0
    answer: asyncio.Future[None] | None = None  # while we wait for its list

    @property
    def is_first_release(self) -> bool:
        return self.heard is not None and not self.takes_changes

    def stop_waiting(self) -> None:
        if self.answer:
            self.answer.set_result(None)
            self.answer = None


class Presence:
    """It lasts for one connection. `met` is called with each machine that comes within reach."""

    def __init__(
        self, hub: Runtime, name: str, epoch: str, heartbeat: float, say: Say, met: Callable[[str], None]
    ) -> None:
        self._hub, self._name, self._epoch, self._heartbeat = hub, name, epoch, heartbeat
        self._say, self._met = say, met
        self.others: dict[str, Other] = {}
        self.has_twin = False  # another machine is online under our name
        self.clock: Callable[[], float] = time.monotonic
        self._told: dict[int, Who] = {}
        self._digest = 0
        self._follows_all_until = 0.0

    def other(self, name: str) -> Other:
        return self.others.setdefault(name, Other())

    def online(self) -> list[str]:
        """Return the machines that are within reach. Of one that we do not follow, that may be old news."""
        return sorted(name for name, other in self.others.items() if other.heard is not None)

    def is_current(self, name: str) -> bool:
        """Return whether what we hold of that machine's sessions is true now. One that is away says when it is back."""
        other = self.other(name)
        return other.heard is None or (self._follows(other) and not other.answer)

    def _follows_all(self) -> bool:
        return self.clock() < self._follows_all_until

    def _follows(self, other: Other) -> bool:
        return other.is_first_release or self._follows_all() or self.clock() < other.followed_until

    def _followers(self) -> list[str]:
        return [name for name, other in self.others.items() if self.clock() < other.follows_us_until]

    def _has_first_release(self) -> bool:
        return any(other.is_first_release for other in self.others.values())

    async def follow(self, names: Collection[str]) -> None:
        """Have these machines keep us up to date for a while."""
        for name in names:
            other = self.other(name)
            is_new = self._expect_list(other)
            other.followed_until = self.clock() + FOLLOWED_BEATS * self._heartbeat
            if is_new:
                await self._say_to(name, replace(self._beat(), wants_sessions=True))

    async def follow_all(self, longer: float = 0) -> None:
        """Have every machine keep us up to date for a while, and then for `longer` seconds."""
        is_new = not self._follows_all()
        for other in self.others.values():
            self._expect_list(other)
        until = self.clock() + FOLLOWED_BEATS * self._heartbeat + longer
        self._follows_all_until = max(self._follows_all_until, until)
        if is_new:
            await self._say_to_all(replace(self._beat(), wants_sessions=True))

    def _expect_list(self, other: Other) -> bool:
        """Note that we begin to follow the machine. Returns False if we do already."""
        if self._follows(other):
            return False
        other.followed_since = self.clock()
        if other.heard is not None and not other.answer:
            other.answer = asyncio.get_running_loop().create_future()
        return True

    async def until_current(self, names: Collection[str]) -> None:
        """Wait for the lists that we have asked these machines for. One that does not answer is out of reach."""
        asked = {answer: name for name in names if (answer := self.other(name).answer)}
        waiting = set(asked)
        # While answers still come, the delay may be our own.
        while waiting:
            answered, waiting = await asyncio.wait(waiting, timeout=PATIENCE)
            if not answered:
                break
        for answer in waiting:
            if not answer.done():
                await self.out_of_reach(asked[answer])

    def _beat(self) -> Beat:
        return Beat(self._epoch, self._hub.now(), self._digest, takes_changes=True)

    def _whole(self) -> Beat:
        return replace(self._beat(), sessions=list(self._told.values()))

    async def _say_to_all(self, beat: Beat) -> None:
        await self._say("beat", replace(beat, follows=self._follows_all()))

    async def _say_to(self, name: str, beat: Beat) -> None:
        beat = replace(beat, follows=self._follows(self.other(name)))
        await self._say(f"confirm.{name}", Confirm("-", 0, beat=beat))

    async def _look(self) -> Changes:
        """Bring our list up to date, and return how it differs from the one that our followers have."""
        present = {who.id: who for who in await self._hub.run(roster.ours)}
        changed = [who for id, who in present.items() if who != self._told.get(id)]
        dropped = [replace(who, state="offline") for id, who in self._told.items() if id not in present]
        changes = Changes(self._digest, changed + dropped)
        if changes.sessions:
            self._told, self._digest = present, zlib.crc32(packets.encode(list(present.values())))
        return changes

    async def say_hello(self) -> None:
        await self._look()
        await self._say_to_all(replace(self._beat(), hello=True))

    async def say_goodbye(self) -> None:
        await self._say_to_all(replace(self._beat(), goodbye=True))

    async def beat(self) -> None:
        """Tell our followers that we are here, and those whom we follow that we still do."""
        untold = {name for name, other in self.others.items() if self.clock() < other.followed_until}
        if self._follows_all():
            untold = set()
        if self._follows_all() or self._has_first_release():
            await self._say_to_all(self._beat())
        else:
            untold.update(self._followers())
        for name in untold:
            await self._say_to(name, self._beat())

    async def tell_all(self) -> None:
        await self._say_to_all(self._whole())

    async def tell(self, name: str) -> None:
        """Give one machine the whole list. Release 0.1.0 looks for it only among what all hear."""
        if self.other(name).takes_changes:
            await self._say_to(name, self._whole())
        else:
            await self.tell_all()

    async def tell_changes(self) -> bool:
        """Returns whether there were any."""
        changes = await self._look()
        if not changes.sessions:
            return False
        if self._has_first_release():
            await self.tell_all()
            return True
        beat = replace(self._beat(), changes=changes)
        for name in self._followers():
            await self._say_to(name, beat)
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
        if beat.follows:
            other.follows_us_until = self.clock() + MISSED_BEATS * self._heartbeat
        if beat.hello or beat.wants_sessions:
            await self.tell(name)
        if beat.goodbye or beat.hello:
            await self.out_of_reach(name)
            return
        other.heard, other.skew = self.clock(), self._hub.now() - beat.now
        if beat.epoch != other.epoch:
            await self._hub.run(lambda ctx: machines.welcome_back(ctx.tx, name))
            other.epoch = beat.epoch
            self._met(name)
        if beat.digest != other.digest:
            await self._catch_up(name, other, beat)
        if beat.digest == other.digest:
            other.stop_waiting()

    async def _catch_up(self, name: str, other: Other, beat: Beat) -> None:
        listed, changes = beat.sessions, beat.changes
        if listed is not None:
            await self._hub.run(lambda ctx: roster.take_whole(ctx, name, beat.epoch, listed, other.skew))
        elif changes and changes.since == other.digest:
            await self._hub.run(lambda ctx: roster.take_changes(ctx, name, beat.epoch, changes.sessions, other.skew))
        else:
            if self._follows(other):
                await self._say(f"confirm.{name}", Confirm("-", 0, wants_sessions=True))
            return
        other.digest = beat.digest

    async def out_of_reach(self, name: str) -> None:
        other = self.others[name]
        other.heard, other.digest, other.epoch = None, None, ""
        try:
            await self._hub.run(lambda ctx: roster.take_offline(ctx, machines.sessions_of(ctx.tx, name)))
        finally:
            other.stop_waiting()

    async def drop_silent(self) -> None:
        """Take offline the machines that we follow and that have stopped beating."""
        for name, other in list(self.others.items()):
            if other.heard is None or not self._follows(other):
                continue
            if self.clock() - max(other.heard, other.followed_since) > MISSED_BEATS * self._heartbeat:
                await self.out_of_reach(name)
