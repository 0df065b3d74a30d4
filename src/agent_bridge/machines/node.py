"""This machine's end of the link.

What we address to a machine is numbered and kept until its daemon confirms. `receiving.py` is the other side.
"""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import msgspec

from agent_bridge.core.forgetting import remove_unused_passages
from agent_bridge.core.machine import ThisMachine
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.machines import calls, interest, outgoing, packets, server
from agent_bridge.machines.packets import Beat, Confirm, Piece
from agent_bridge.machines.presence import Presence
from agent_bridge.machines.receiving import Receiver
from agent_bridge.machines.settings import Settings, is_machine_name
from agent_bridge.model.errors import BridgeError, Refused, Unavailable
from agent_bridge.store import machines, records

if TYPE_CHECKING:
    from nats.aio.client import Client
    from nats.aio.msg import Msg

log = logging.getLogger(__name__)

ROSTER_EVERY = 0.25  # at most
CONFIRM_AFTER = 0.02  # so that confirmations and receipts stay off the path of the mail itself
AT_ONCE = 32


@dataclass
class Traffic:
    """How far the numbered mail to another machine has got, since we connected."""

    published: int = 0
    stuck_at: int | None = None  # the oldest unconfirmed number at our last heartbeat


class Node:
    def __init__(self, hub: Runtime, settings: Settings) -> None:
        self.hub, self.settings, self.name, self.tx = hub, settings, settings.machine, hub.store.tx
        self.service = hub.service(ThisMachine)
        self.calls = calls.Calls(hub, settings.allow)
        self.problem = "connecting"
        self.epoch: str = records.fact(self.tx, "epoch") or secrets.token_hex(8)
        self._client: Client | None = None
        self._work, self._news = asyncio.Event(), asyncio.Event()
        self._receiver = Receiver(hub, self.calls, lambda name: self.presence.other(name).skew)
        self._task: asyncio.Task[None] | None = None
        self._begin_afresh()

    def _begin_afresh(self) -> None:
        """Forget what we knew through the last connection."""
        self.presence = Presence(self.hub, self.name, self.epoch, self.settings.heartbeat, self._say, self._resume)
        self.service.is_current = self.presence.is_current
        self._traffic: defaultdict[str, Traffic] = defaultdict(Traffic)
        self._receiver.asked_again.clear()
        self._arrived: asyncio.Queue[Msg] = asyncio.Queue()
        self._lost = asyncio.Event()

    def status(self) -> dict[str, Any]:
        return {
            "server": self.settings.server,
            "machine": self.name,
            "connected": not self.problem,
            "problem": self.problem,
            "online": self.presence.online(),
            "backlog": machines.backlog(self.tx),
            "allows": self.settings.allow,
        }

    async def look_at(self, names: set[str]) -> None:
        """Return once we are up to date on these machines. Words that name no machine are passed over."""
        presence = self.presence
        names = names & presence.others.keys()
        with self._despite_a_lost_link():
            await presence.follow(names)
        await presence.until_current(names)

    async def look_at_all(self, longer: float = 0) -> None:
        """Return once we are up to date on every machine. We stay so for a while, and then for `longer` seconds."""
        presence = self.presence
        with self._despite_a_lost_link():
            await presence.follow_all(longer)
        await presence.until_current(presence.online())

    def _despite_a_lost_link(self) -> suppress:
        """A call must not fail with the link. `_keep_linked` notices the loss, and takes all machines offline."""
        from nats.errors import Error

        return suppress(Error, OSError)

    async def start(self, now: bool) -> None:
        """With `now`, raise if the first connection fails; otherwise keep trying in the background."""
        await self.hub.run(lambda ctx: records.set_fact(ctx.tx, "epoch", self.epoch))
        if now:
            try:
                await self._connect()
            except BaseException:
                await self._disconnect(self.problem)
                raise
        self.hub.store.on_commit.append(self._committed)
        self._task = asyncio.create_task(self._keep_linked())

    async def close(self) -> None:
        if self._task:
            self.hub.store.on_commit.remove(self._committed)
            self._task.cancel()
            await asyncio.wait([self._task])
        if self._client:
            with suppress(Exception):
                async with asyncio.timeout(1):
                    await self.presence.say_goodbye()
                    await self._client.flush(1)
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
                await _until_one_fails(self._publish, self._receive, self._tidy, self._keep_beating, self._until_lost)
            except Exception as error:
                reason = str(error) or "no answer"
                if reason != self.problem:
                    log.warning("the link is down: %s", reason)
                await self._disconnect(reason)
            await asyncio.sleep(delay := min(delay * 2, self.settings.heartbeat))

    async def _connect(self) -> None:
        self._begin_afresh()
        lost = self._lost

        async def closed() -> None:
            lost.set()

        with server.keeping_cancellation():
            self._client = client = await server.connect(self.settings, closed)
        try:
            with server.keeping_cancellation():
                await self._introduce(client)
        except BridgeError:
            raise
        except Exception as error:
            reason = client.last_error or error
            raise Unavailable(
                f"{self.settings.server} refused: {reason}.", "Check this machine's name and user."
            ) from None
        self.problem = ""
        self.service.changed.update(machines.backlog(self.tx))
        self._work.set()
        self._news.set()

    async def _introduce(self, client: "Client") -> None:
        await client.subscribe("bridge.*.beat", cb=self._on_beat)
        await client.subscribe(f"bridge.*.confirm.{self.name}", cb=self._on_confirm)
        await client.subscribe(f"{server.inbox(self.name)}.mail", cb=self._arrived.put)
        await self.presence.say_hello()
        await client.flush(4)
        await asyncio.sleep(0.15)  # for the others to answer
        if self.presence.has_twin:
            raise Refused(f"Another machine is online as {self.name}.", "Choose another name.")
        await server.open_consumer(client, self.name)
        for name, held in (await server.pieces_held(client, self.name)).items():
            # If the stream holds fewer pieces than we left there, it may have lost any of them, so all go again.
            published = records.fact(self.tx, self._published_fact(name), 0)
            if held >= published - self._confirmed(name):
                self._traffic[name].published = published

    def _published_fact(self, name: str) -> str:
        return f"published by {self.epoch} to {name}"

    def _confirmed(self, name: str) -> int:
        """Return the number before the oldest piece in that machine's outbox."""
        return (machines.oldest(self.tx, name) or 1) - 1

    async def _note_published(self) -> None:
        """Record how much of each outbox the stream has, so that the next connection does not publish it again."""
        marks = {
            self._published_fact(name): traffic.published
            for name, traffic in self._traffic.items()
            if traffic.published and machines.oldest(self.tx, name)
        }

        def note(ctx: Context) -> None:
            for key, published in marks.items():
                if records.fact(ctx.tx, key) != published:
                    records.set_fact(ctx.tx, key, published)

        if marks:
            with suppress(Unavailable):
                await self.hub.run(note)

    async def _disconnect(self, reason: str) -> None:
        client, self._client, self.problem = self._client, None, reason
        if client:
            await server.hang_up(client)
        await self._note_published()
        for name in self.presence.online():
            with suppress(Unavailable):
                await self.presence.out_of_reach(name)

    async def _until_lost(self) -> None:
        # With mail in its buffers, the library gives up on a silent server without telling us.
        while self._client and not (self._lost.is_set() or self._client.is_closed):
            with suppress(TimeoutError):
                async with asyncio.timeout(self.settings.heartbeat):
                    await self._lost.wait()
        raise Unavailable(f"The connection to {self.settings.server} has closed.")

    async def _say(self, subject: str, value: object) -> None:
        if self._client:
            with server.keeping_cancellation():
                await self._client.publish(f"bridge.{self.name}.{subject}", packets.encode(value))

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
            if epoch := self.presence.other(name).epoch:
                outgoing.send_history(ctx, name, epoch)
            floor, traffic = self._confirmed(name), self._traffic[name]
            batch = machines.outbox(ctx.tx, name, traffic.published, AT_ONCE)
            pieces += [(name, Piece(self.epoch, number, floor, bool(more), data)) for number, more, data in batch]
            traffic.published = batch[-1][0] if batch else traffic.published
            if len(batch) == AT_ONCE:
                self._resume(name)
        return pieces

    def _resume(self, name: str, after: int | None = None) -> None:
        if after is not None:
            self._traffic[name].published = after
        self.service.changed.add(name)
        self._work.set()

    async def _receive(self) -> None:
        while True:
            batch = [await self._arrived.get()]
            batch += [self._arrived.get_nowait() for _ in range(min(self._arrived.qsize(), AT_ONCE))]
            pieces = [self._read(message, f"mail.{self.name}", Piece) for message in batch]
            await self._receiver.take([(name, piece) for name, piece in pieces if piece])
            self._news.set()
            with server.keeping_cancellation():
                for each in batch:
                    await each.ack()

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
            due, self._receiver.to_confirm = self._receiver.to_confirm, {}
            numbers = await self.hub.run(lambda ctx: [machines.received(ctx.tx, *key) for key in due])  # noqa: B023
            for ((name, epoch), missing), number in zip(due.items(), numbers, strict=True):
                await self._say(f"confirm.{name}", Confirm(epoch, number, missing))
            if machines.any_receipt_due(self.tx):
                await self.hub.run(outgoing.receipts)
            if loop.time() - told_at < ROSTER_EVERY:
                self._news.set()
            elif await self.presence.tell_changes():
                told_at = loop.time()
            else:
                told_at = loop.time() - ROSTER_EVERY * 0.6

    async def _keep_beating(self) -> None:
        await self.presence.tell_all()
        while True:
            await asyncio.sleep(self.settings.heartbeat)
            await self.presence.follow(interest.with_open_work(self.tx))
            await self.presence.beat()
            await self.presence.drop_silent()
            for name in self.presence.online():
                oldest, traffic = machines.oldest(self.tx, name), self._traffic[name]
                if oldest and oldest == traffic.stuck_at:
                    self._resume(name, 0)  # it is there and has confirmed nothing, so the server has lost something
                traffic.stuck_at = oldest
            await self._note_published()

    async def _on_beat(self, message: "Msg") -> None:
        name, beat = self._read(message, "beat", Beat)
        if beat:
            await self.presence.hear(name, beat)

    async def _on_confirm(self, message: "Msg") -> None:
        name, confirm = self._read(message, f"confirm.{self.name}", Confirm)
        if not confirm:
            return
        if confirm.wants_sessions:
            await self.presence.tell(name)
        elif confirm.beat:
            await self.presence.hear(name, confirm.beat)
        elif confirm.epoch == self.epoch:
            self._traffic[name].stuck_at = None
            if await self.hub.run(lambda ctx: machines.confirm(ctx.tx, name, confirm.number)):
                self.hub.spawn(remove_unused_passages(self.hub))  # the mail may have been withdrawn meanwhile
            if confirm.resend:
                self._resume(name, confirm.number)


async def _until_one_fails(*works: Callable[[], Coroutine[Any, Any, None]]) -> None:
    """Run endless tasks together. A `TaskGroup` would drop our own cancellation if one of them failed just then."""
    tasks = [asyncio.create_task(work()) for work in works]
    try:
        ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    ended.pop().result()
