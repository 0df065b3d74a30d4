"""Lets a part that builds on mail and tasks join their transactions, without their knowing of it."""

from collections.abc import Callable
from typing import Generic, ParamSpec

from agent_bridge.kernel.context import Context
from agent_bridge.model.mail import Message
from agent_bridge.model.sessions import Session
from agent_bridge.model.tasks import Assignment, Task

P = ParamSpec("P")


class Signal(Generic[P]):
    def __init__(self) -> None:
        self._listeners: list[Callable[P, None]] = []

    def listen(self, listener: Callable[P, None]) -> Callable[P, None]:
        self._listeners.append(listener)
        return listener

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> None:
        for listener in self._listeners:
            listener(*args, **kwargs)


posted: Signal[[Context, Message, list[Session]]] = Signal()  # with its recipients
withdrawn: Signal[[Context, Message, str]] = Signal()  # with the reason
moved: Signal[[Context, Task, Assignment]] = Signal()  # an assignment has a new status, or a new report
regrouped: Signal[[Context, str, list[Session]]] = Signal()  # with the members that it had
acknowledged: Signal[[Context, int, str]] = Signal()  # a document, with the note
saved: Signal[[Context, int]] = Signal()  # a document has a new version
taken_over: Signal[[Context, Session, list[Session], list[int]]] = Signal()  # the heir, from whom, and which tasks
