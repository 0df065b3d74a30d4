"""Encoding a packet without copying its long texts, which would hold up every other call.

MessagePack writes a text as its size and then its UTF-8. So the outbox can name the text's passages where that goes.
"""

import re
import secrets

from msgspec.structs import asdict, replace

from agent_bridge.machines import packets
from agent_bridge.model.text import Kept
from agent_bridge.store import texts
from agent_bridge.store.database import Tx
from agent_bridge.store.machines import Span

_LONG_STRING = b"\xdb"  # MessagePack's mark for a text whose size follows in four bytes


class _StandIn(str):
    kept: Kept


def field(text: Kept) -> str:
    """Return what to put in a packet's field for that text."""
    if not text.rest:
        return text.start
    stand_in = _StandIn()
    stand_in.kept = text
    return stand_in


def encode(tx: Tx, packet: packets.Packet) -> list[bytes | Span]:
    """Return the parts that make up the packet's bytes."""
    long = {name: value.kept for name, value in asdict(packet).items() if isinstance(value, _StandIn)}
    if not long:
        return [packets.encode(packet)]
    marks = {name: secrets.token_hex(16) for name in long}
    text_at = {packets.encode(marks[name]): text for name, text in long.items()}
    parts: list[bytes | Span] = []
    for part in re.split(b"(%b)" % b"|".join(map(re.escape, text_at)), packets.encode(replace(packet, **marks))):
        parts += _encode_text(tx, text_at[part]) if part in text_at else [part]
    return parts


def _encode_text(tx: Tx, text: Kept) -> list[bytes | Span]:
    start = text.start.encode()
    spans = [Span(id, len(texts.whole(tx, Kept.of("", [(id, length)])).encode())) for id, length in text.passages]
    size = len(start) + sum(span.size for span in spans)
    return [_LONG_STRING + size.to_bytes(4) + start, *spans]
