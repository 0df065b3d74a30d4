"""Taking the numbered pieces that other machines send, and acting on each packet that they make up.

Only the next number is taken, in the transaction that acts on it. So delivery is once and in order, whatever the server
loses or repeats.
"""

import logging
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial

from msgspec.structs import astuple

from agent_bridge.core import staging
from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.machines import incoming, packets
from agent_bridge.machines.calls import Calls
from agent_bridge.machines.packets import Piece
from agent_bridge.model.errors import Unavailable
from agent_bridge.model.text import MAX_TEXT
from agent_bridge.store import machines
from agent_bridge.store.database import Tx

log = logging.getLogger(__name__)

MOST_PIECES = 5 * MAX_TEXT // machines.PIECE


class Receiver:
    def __init__(self, hub: Runtime, calls: Calls, skew_of: Callable[[str], float]) -> None:
        self._hub, self._calls, self._skew_of = hub, calls, skew_of
        self.to_confirm: dict[tuple[str, str], bool] = {}  # by machine and epoch: whether a piece has gone missing
        self.asked_again: dict[str, int] = {}  # the number after which each machine was asked to send all again
        self._mid_packet: dict[str, bool] = {}  # whether the last piece from each machine left its packet unfinished

    async def take(self, pieces: list[tuple[str, Piece]]) -> None:
        """Each comes with its machine's name. They share a transaction, except one that completes a large packet."""
        together: list[tuple[str, Piece]] = []
        for name, piece in pieces:
            if self._mid_packet.get(name) and not piece.more:
                await self._hub.run(partial(self._take_all, together))
                await self._take_last(name, piece)
                together = []
            else:
                together.append((name, piece))
            self._mid_packet[name] = piece.more
        await self._hub.run(partial(self._take_all, together))

    def _take_all(self, pieces: list[tuple[str, Piece]], ctx: Context) -> None:
        for name, piece in pieces:
            self._take(ctx, name, piece)

    async def _take_last(self, name: str, piece: Piece) -> None:
        """Put the packet together and store its long texts beforehand, so that acting on it holds up nobody."""

        def read_ahead(tx: Tx) -> packets.Packet | None:
            if piece.floor <= machines.received(tx, name, piece.epoch) == piece.number - 1:
                with suppress(Exception):  # `_take` meets the same fault, and reports it
                    return _packet(tx, name, piece)
            return None

        packet = await self._hub.store.read_apart(read_ahead)
        long = staging.long_texts(astuple(packet)) if packet else []
        take = partial(self._take, name=name, piece=piece, packet=packet)
        await staging.before(self._hub, nullcontext(), long, lambda: self._hub.run(take))

    def _take(self, ctx: Context, name: str, piece: Piece, packet: packets.Packet | None = None) -> None:
        """`packet` is the one that this piece ends, if it has been read ahead."""
        last = machines.received(ctx.tx, name, piece.epoch)
        if piece.floor > last:
            machines.drop_pieces(ctx.tx, name, piece.epoch)
            machines.set_received(ctx.tx, name, piece.epoch, last := piece.floor)
        if missing := piece.number > last + 1 and self.asked_again.get(name) != last:
            self.asked_again[name] = last
        self.to_confirm[name, piece.epoch] = self.to_confirm.get((name, piece.epoch)) or missing
        if piece.number != last + 1:
            return
        machines.set_received(ctx.tx, name, piece.epoch, piece.number)
        if piece.more:
            machines.keep_piece(ctx.tx, name, piece.epoch, piece.data, MOST_PIECES)
            return
        sender = incoming.Sender(ctx, name, piece.epoch, self._skew_of(name))
        effects = len(ctx.after_commit)
        try:
            whole = packet or _packet(ctx.tx, name, piece)
            act = self._calls.take if isinstance(whole, packets.Question | packets.Response) else incoming.Sender.apply
            self._hub.store.transact(lambda: act(sender, whole))
        except Unavailable:
            raise
        except Exception as error:  # one bad packet must not hold up all that follow it
            del ctx.after_commit[effects:]
            log.warning("dropped a packet from %s: %s: %.200s", name, type(error).__name__, error)
        machines.drop_pieces(ctx.tx, name, piece.epoch)


def _packet(tx: Tx, machine: str, last: Piece) -> packets.Packet:
    return packets.decode(b"".join([*machines.kept_pieces(tx, machine, last.epoch), last.data]))
