"""This machine's end of the link.

What we address to a machine is numbered and kept until its daemon confirms. A receiver takes only the next number,
in the transaction that acts on it, so delivery is once and in order whatever the server loses or repeats.
"""

import asyncio
import logging
import secrets
import zlib
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from agent_bridge.core.machine import ThisMachine
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.machines import calls, incoming, outgoing, packets, roster, server
from agent_bridge.machines.packets import Beat, Confirm, Piece
from agent_bridge.machines.settings import Settings, is_machine_name
from agent_bridge.model.errors import BridgeError, Refused, Unavailable
from agent_bridge.model.text import MAX_TEXT
from agent_bridge.store import machines, records

if TYPE_CHECKING:
    from nats.aio.client import Client
    from nats.aio.msg import Msg

log = logging.getLogger(__name__)

MISSED_BEATS = 3
ROSTER_EVERY = 0.25  # at most
CONFIRM_AFTER = 0.02  # so that confirmations and receipts stay off the path of the mail itself
AT_ONCE = 32
MOST_PIECES = 5 * MAX_TEXT // machines.PIECE


@dataclass
class Other:
    """What we know of another machine since we connected."""

    published: int = 0
    stuck_at: int | None = None  # the oldest unconfirmed number at our last heartbeat
    heard: float | None = None
    digest: int | None = None
    skew: float = 0
    asked_again: int | None = None
    epoch: str = ""  # of its store, if it takes our documents' history


class Node:
    def __init__(self, hub: Runtime, settings: Settings) -> None:
        self.hub, self.settings, self.name, self.tx = hub, settings, settings.machine, hub.store.tx
        self.service = hub.service(ThisMachine)
        self.calls = calls.Calls(hub, settings.allow)
        self.others: dict[str, Other] = {}
        self.problem = "connecting"
        self.epoch = ""
        self._client: Client | None = None
        self._roster: list[packets.Who] = []
        self._digest = 0
        self._twin = False
        self._work, self._news, self._lost = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._to_confirm: dict[tuple[str, str], bool] = {}
        self._arrived: asyncio.Queue[Msg] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None

    def status(self) -> dict[str, Any]:
        return {
            "server": self.settings.server,
            "machine": self.name,
            "connected": not self.problem,
            "problem": self.problem,
            "online": sorted(name for name, other in self.others.items() if other.heard is not None),
            "backlog": machines.backlog(self.tx),
            "allows": self.settings.allow,
        }

    async def start(self, now: bool) -> None:
        """With `now`, raise if the first connection fails; otherwise keep trying in the background."""
        self.epoch = records.fact(self.tx, "epoch") or secrets.token_hex(8)
        await self.hub.run(lambda ctx: records.set_fact(ctx.tx, "epoch", self.epoch))
        if now:
            await self._connect()
        self.hub.store.on_commit.append(self._committed)
        self._task = asyncio.create_task(self._keep_linked())

    async def close(self) -> None:
        if self._task:
            self.hub.store.on_commit.remove(self._committed)
            self._task.cancel()
            await asyncio.wait([self._task])
        with suppress(Exception):
            await asyncio.wait_for(self._beat(goodbye=True), 1)
        await self._disconnect("unlinked")

    def _committed(self) -> None:
        self._news.set()
        if self.service.changed:
            self._work.set()

    async def _keep_linked(self) -> None:
        delay = 0.1
        while True:
            try:
                if not self._client:
                    await self._connect()
                delay = 0.1
                async with asyncio.TaskGroup() as group:
                    for work in (self._publish, self._receive, self._tidy, self._keep_beating, self._until_lost):
                        group.create_task(work())
            except Exception as error:
                reason = str(error.exceptions[0] if isinstance(error, ExceptionGroup) else error) or "no answer"
                if reason != self.problem:
                    log.warning("the link is down: %s", reason)
                await self._disconnect(reason)
            await asyncio.sleep(delay := min(delay * 2, self.settings.heartbeat))

    async def _connect(self) -> None:
        self._lost = lost = asyncio.Event()
        self._arrived, self._twin, self.others = asyncio.Queue(), False, {}

        async def closed() -> None:
            lost.set()

        self._client = client = await server.connect(self.settings, closed)
        try:
            await client.subscribe("bridge.*.beat", cb=self._on_beat)
            await client.subscribe(f"bridge.*.confirm.{self.name}", cb=self._on_confirm)
            await client.subscribe(f"{server.inbox(self.name)}.mail", cb=self._arrived.put)
            await self._beat(hello=True)
            await client.flush(4)
            await asyncio.sleep(0.15)  # for the others to answer
            if self._twin:
                raise Refused(f"Another machine is online as {self.name}.", "Choose another name.")
            await server.open_consumer(client, self.name)
        except Exception as error:
            await self._disconnect(self.problem)
            if isinstance(error, BridgeError):
                raise
            reason = client.last_error or error
            raise Unavailable(
                f"{self.settings.server} refused: {reason}.", "Check this machine's name and user."
            ) from None
        self.problem = ""
        self.service.changed.update(machines.backlog(self.tx))
        self._work.set()
        self._news.set()

    async def _disconnect(self, reason: str) -> None:
        client, self._client, self.problem = self._client, None, reason
        if client:
            await server.hang_up(client)
        for name in list(self.others):
            with suppress(Unavailable):
                await self._out_of_reach(name)

    async def _until_lost(self) -> None:
        # With mail in its buffers, the library gives up on a silent server without telling us.
        while self._client and not (self._lost.is_set() or self._client.is_closed):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._lost.wait(), self.settings.heartbeat)
        raise Unavailable(f"The connection to {self.settings.server} has closed.")

    async def _say(self, subject: str, value: object) -> None:
        if self._client:
            await self._client.publish(f"bridge.{self.name}.{subject}", packets.encode(value))

    def _other(self, name: str) -> Other:
        return self.others.setdefault(name, Other())

    async def _publish(self) -> None:
        while True:
            await self._work.wait()
            self._work.clear()
            # `run` returns once all that it read is on disk, and only that may leave.
            for name, piece in await self.hub.run(self._next_pieces):
                await self._say(f"mail.{name}", piece)

    def _next_pieces(self, ctx: Context) -> list[tuple[str, Piece]]:
        pieces = []
        names, self.service.changed = self.service.changed, set()
        for name in names:
            if (other := self._other(name)).epoch:
                outgoing.send_history(ctx, name, other.epoch)
            floor = (machines.oldest(ctx.tx, name) or 1) - 1
            batch = machines.outbox(ctx.tx, name, other.published, AT_ONCE)
            pieces += [(name, Piece(self.epoch, number, floor, bool(more), data)) for number, more, data in batch]
            other.published = batch[-1][0] if batch else other.published
            if len(batch) == AT_ONCE:
                self._resume(name)
        return pieces

    def _resume(self, name: str, after: int | None = None) -> None:
        if after is not None:
            self._other(name).published = after
        self.service.changed.add(name)
        self._work.set()

    async def _receive(self) -> None:
        while True:
            batch = [await self._arrived.get()]
            batch += [self._arrived.get_nowait() for _ in range(min(self._arrived.qsize(), AT_ONCE))]
            await self.hub.run(partial(self._take_all, batch))
            self._news.set()
            for each in batch:
                await each.ack()

    def _take_all(self, batch: "list[Msg]", ctx: Context) -> None:
        for message in batch:
            self._take(ctx, message)

    def _take(self, ctx: Context, message: "Msg") -> None:
        name, piece = self._read(message, f"mail.{self.name}", Piece)
        if not piece:
            return
        last, other = machines.received(ctx.tx, name, piece.epoch), self._other(name)
        if piece.floor > last:
            machines.take_pieces(ctx.tx, name, piece.epoch)
            machines.set_received(ctx.tx, name, piece.epoch, last := piece.floor)
        missing = piece.number > last + 1 and other.asked_again != last
        other.asked_again = last if missing else other.asked_again
        self._to_confirm[name, piece.epoch] = self._to_confirm.get((name, piece.epoch)) or missing
        if piece.number != last + 1:
            return
        machines.set_received(ctx.tx, name, piece.epoch, piece.number)
        if piece.more:
            machines.keep_piece(ctx.tx, name, piece.epoch, piece.data, MOST_PIECES)
            return
        sender = incoming.Sender(ctx, name, piece.epoch, other.skew)
        effects = len(ctx.after_commit)
        try:
            packet = packets.decode(machines.take_pieces(ctx.tx, name, piece.epoch) + piece.data)
            act = self.calls.take if isinstance(packet, packets.Question | packets.Response) else incoming.Sender.apply
            self.hub.store.transact(lambda: act(sender, packet))
        except Unavailable:
            raise
        except Exception as error:  # one bad packet must not hold up all that follow it
            del ctx.after_commit[effects:]
            log.warning("dropped a packet from %s: %s: %.200s", name, type(error).__name__, error)

    def _read(self, message: "Msg", subject: str, kind: type[calls.T]) -> tuple[str, calls.T | None]:
        """The server vouches only for the subject. A machine can have its own mail sent on to our inbox."""
        name = message.subject.removeprefix("bridge.").partition(".")[0]
        if message.subject != f"bridge.{name}.{subject}":
            return name, None
        with suppress(msgspec.MsgspecError, UnicodeError, RecursionError):
            if is_machine_name(name) and (name != self.name or kind is Beat):
                return name, msgspec.msgpack.decode(message.data, type=kind)
        return name, None

    async def _tidy(self) -> None:
        """After any change: confirmations, receipts, and our sessions if they are not as last told."""
        loop, told_at = asyncio.get_running_loop(), 0.0
        while True:
            await self._news.wait()
            await asyncio.sleep(CONFIRM_AFTER)
            self._news.clear()
            due, self._to_confirm = self._to_confirm, {}
            numbers = await self.hub.run(lambda ctx: [machines.received(ctx.tx, *key) for key in due])  # noqa: B023
            for ((name, epoch), missing), number in zip(due.items(), numbers, strict=True):
                await self._say(f"confirm.{name}", Confirm(epoch, number, missing))
            if machines.any_receipt_due(self.tx):
                await self.hub.run(outgoing.receipts)
            if loop.time() - told_at < ROSTER_EVERY:
                self._news.set()
            elif await self.hub.run(roster.ours) != self._roster:
                await self._beat(whole=True)
                told_at = loop.time()
            else:
                told_at = loop.time() - ROSTER_EVERY * 0.6

    async def _beat(self, whole: bool = False, hello: bool = False, goodbye: bool = False) -> None:
        if whole or hello:
            self._roster = await self.hub.run(roster.ours)
            self._digest = zlib.crc32(packets.encode(self._roster))
        listed = self._roster if whole else None
        await self._say("beat", Beat(self.epoch, self.hub.now(), self._digest, listed, hello, goodbye, True))
        if goodbye and self._client:
            await self._client.flush(1)

    async def _keep_beating(self) -> None:
        loop, every = asyncio.get_running_loop(), self.settings.heartbeat
        await self._beat(whole=True)
        while True:
            await asyncio.sleep(every)
            await self._beat()
            for name, other in list(self.others.items()):
                if other.heard is not None and loop.time() - other.heard > MISSED_BEATS * every:
                    await self._out_of_reach(name)
                oldest = machines.oldest(self.tx, name)
                if other.heard is not None and oldest and oldest == other.stuck_at:
                    self._resume(name, 0)  # it is there and has confirmed nothing, so the server has lost something
                other.stuck_at = oldest

    async def _out_of_reach(self, name: str) -> None:
        self.others[name].heard = self.others[name].digest = None
        await self.hub.run(lambda ctx: roster.update(ctx, name, "", [], 0))

    async def _on_beat(self, message: "Msg") -> None:
        name, beat = self._read(message, "beat", Beat)
        if not beat or (name == self.name and beat.epoch == self.epoch):
            return
        if beat.hello:
            await self._beat(whole=True)
        if name == self.name:
            self._twin = not beat.hello
            return
        other = self._other(name)
        if beat.goodbye or beat.hello:
            await self._out_of_reach(name)
            return
        other.heard, other.skew = asyncio.get_running_loop().time(), self.hub.now() - beat.now
        if beat.takes_history and beat.epoch != other.epoch:
            other.epoch = beat.epoch
            self._resume(name)  # the publisher sends it, as that runs only once our own name is settled
        if beat.digest == other.digest:
            return
        if (listed := beat.sessions) is None:
            await self._say(f"confirm.{name}", Confirm("-", 0, wants_sessions=True))
            return
        await self.hub.run(lambda ctx: roster.update(ctx, name, beat.epoch, listed, other.skew))
        other.digest = beat.digest

    async def _on_confirm(self, message: "Msg") -> None:
        name, confirm = self._read(message, f"confirm.{self.name}", Confirm)
        if confirm and confirm.wants_sessions:
            await self._beat(whole=True)
        elif confirm and confirm.epoch == self.epoch:
            self._other(name).stuck_at = None
            await self.hub.run(lambda ctx: machines.confirm(ctx.tx, name, confirm.number))
            if confirm.resend:
                self._resume(name, confirm.number)
