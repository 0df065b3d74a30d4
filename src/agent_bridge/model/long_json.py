"""JSON written a piece at a time, so that a very long text in it does not hold up the event loop."""

from collections.abc import Iterator

from msgspec.json import encode

from agent_bridge.model.text import PIECE


def pieces(value: object) -> Iterator[bytes]:
    """Yield the value's JSON. Only an object that has a long text as a field of its own is taken apart."""
    if _is_long(value) and isinstance(value, str):
        yield b'"'
        for start in range(0, len(value), PIECE):
            yield encode(value[start : start + PIECE])[1:-1]
        yield b'"'
    elif isinstance(value, dict) and any(map(_is_long, value.values())):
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


def _is_long(value: object) -> bool:
    return isinstance(value, str) and len(value) > PIECE
