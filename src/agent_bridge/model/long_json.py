"""JSON written a piece at a time, so that a very long text in it does not hold up the event loop."""

from collections.abc import Iterator

from msgspec import Struct
from msgspec.json import encode

from agent_bridge.model.text import PIECE


class InPieces(Struct):
    """Stands for a long text, which then need not be joined: one wide character would make it four times the size."""

    pieces: list[str]


def pieces(value: object) -> Iterator[bytes]:
    """Yield the value's JSON. Only an object with a long text in it, or in an object in it, is taken apart."""
    if isinstance(value, str | InPieces) and is_long(value):
        yield b'"'
        for text in [value] if isinstance(value, str) else value.pieces:
            for start in range(0, len(text), PIECE):
                yield encode(text[start : start + PIECE])[1:-1]
        yield b'"'
    elif isinstance(value, dict) and is_long(value):
        for number, (key, each) in enumerate(value.items()):
            yield (b"," if number else b"{") + encode(key) + b":"
            yield from pieces(each)
        yield b"}"
    elif isinstance(value, list) and value:
        for number, each in enumerate(value):
            yield b"," if number else b"["
            yield from pieces(each)
        yield b"]"
    else:
        yield encode(value)


def is_long(value: object) -> bool:
    if isinstance(value, dict):
        return any(map(is_long, value.values()))
    return isinstance(value, InPieces) or (isinstance(value, str) and len(value) > PIECE)
