"""What a client tells us about a session, and what we answer, in words that belong to no client."""

from typing import Literal

from msgspec import Struct

from agent_bridge.model.limits import Allowance, Limit

EventKind = Literal[
    "start",  # opened, or carried on after `source`
    "prompt",  # input is entering the conversation: the human's, or our own wake
    "busy",  # a turn is running
    "tool",  # a tool call has returned
    "permission",  # a dialog waits for the human
    "stop",  # the turn ended normally
    "fail",  # the turn ended in an error or a usage limit
    "interrupt",  # the human ended the turn
    "idle",  # no turn is running, for a reason unknown
    "bell",  # a hook asks whether there is a reason to wake
    "wait",  # a background command asks to be answered when there is one
    "end",
    "info",  # only the session's details
]


class Event(Struct):
    kind: EventKind
    native_id: str = ""
    name: str = ""  # the client's own name for the event
    folder: str = ""
    transcript: str = ""
    title: str = ""
    access: str = ""
    source: str = ""  # `compact` and `resume` bring the brief; `retry` takes up the turn that a limit ended
    text: str = ""  # the prompt, the final answer, the error or what the dialog asks
    human: bool = False  # the prompt was typed by the human
    edited: list[str] = []
    subagent: bool = False
    unfinished: bool = False  # the turn ended with background work running
    limit: Limit | None = None  # with `fail`, if the adapter knows more than `limits.recognise` reads in the text
    allowance: Allowance | None = None
    replaces: str = ""  # the client's id for the session that this one's window showed until it was cleared
    # What an answer to this event can do: nothing, add a fixed notice, or add mail at the rank of tool output.
    carries: Literal["nothing", "notice", "mail"] = "nothing"


class Answer(Struct):
    context: str = ""  # to add to the conversation
    wake: str = ""  # a notice with which to continue or start a turn
    session: int = 0


class HookOutput(Struct):
    stdout: str = ""
    stderr: str = ""
    status: int = 0
