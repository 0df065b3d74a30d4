"""Takes forgotten text out of the packets that still wait for another machine."""

from msgspec import DecodeError
from msgspec.structs import replace

from agent_bridge.kernel import events
from agent_bridge.kernel.context import Context
from agent_bridge.machines import packets
from agent_bridge.model.text import FORGOTTEN
from agent_bridge.store import machines
from agent_bridge.store.forgetting import erasure

# What each field that holds words is left with.
BLANKS: dict[str, object] = {
    **dict.fromkeys(("text", "title", "body"), FORGOTTEN),
    **dict.fromkeys(("note", "context", "topic", "problem", "reason"), ""),
    "data": {},
    "evidence": None,
}


def on_forgotten(ctx: Context, event: events.Forgotten) -> None:
    """Empty the packets in place. They are still sent, because the receiver counts them."""
    if not event.shared_names:
        return
    for machine in machines.backlog(ctx.tx):
        after = 0
        while pieces := erasure.next_packet(ctx.tx, machine, after):
            after = max(pieces)
            try:
                packet = packets.decode(b"".join(pieces.values()))
            except DecodeError:  # the receiver would drop it, whatever it holds
                erasure.replace_packet(ctx.tx, machine, list(pieces), b"")
                continue
            if _name(packet) in event.shared_names:
                blanks = {name: blank for name, blank in BLANKS.items() if name in packet.__struct_fields__}
                erasure.replace_packet(ctx.tx, machine, list(pieces), packets.encode(replace(packet, **blanks)))


def _name(packet: packets.Packet) -> str:
    if isinstance(packet, packets.Paper):
        return f"{packet.uid}.{packet.number}"
    return getattr(packet, "uid", "") or getattr(packet, "task", "")
