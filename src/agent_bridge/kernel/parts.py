"""What a daemon is put together from. `daemon/app.py` fills this in."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from agent_bridge.kernel.context import Context, Service
from agent_bridge.kernel.declare import Op
from agent_bridge.kernel.events import Event

E = TypeVar("E", bound=Event)
Subscribers = Sequence[Callable[[Context, Any], None]]


@dataclass(frozen=True)
class Parts:
    operations: Mapping[str, Op[..., Any]]
    services: Sequence[type[Service]]
    subscribers: Mapping[type[Event], Subscribers]
    # Each acts on what is due, and returns when to run again on the awake clock, or None if nothing is ahead.
    sweeps: Sequence[Callable[[Context], float | None]]
    # Each finishes, when the daemon starts, what the daemon before it left half done.
    recoveries: Sequence[Callable[[Context], None]]


def on(kind: type[E], *subscribers: Callable[[Context, E], None]) -> tuple[type[Event], Subscribers]:
    """Pair an event with its subscribers, so that the type checker sees that they fit."""
    return kind, subscribers


def by_event(*entries: tuple[type[Event], Subscribers]) -> dict[type[Event], Subscribers]:
    """Gather the entries that `on` makes. A second one for an event would silently replace the first."""
    if len(subscribers := dict(entries)) != len(entries):
        raise ValueError("An event is listed twice.")
    return subscribers
