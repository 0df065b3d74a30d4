"""What the shell offers when Tab is pressed: names of sessions, and ids that are open."""

from collections.abc import Iterator
from contextlib import suppress

import click
from click.shell_completion import CompletionItem

from agent_bridge.client import Bridge
from agent_bridge.model.errors import BridgeError
from agent_bridge.model.text import one_line, printable
from agent_bridge.wire import dial
from agent_bridge.wire.home import home

# What each argument can hold: `s` for sessions, and the letters of references.
KINDS = {
    **dict.fromkeys(("to", "sender", "session", "of", "add", "remove", "members", "assignee", "fork"), "s"),
    **dict.fromkeys(("task", "ids", "after", "refs"), "t"),
    "ref": "stmd",
    "reply_to": "tmd",
    "thread": "tm",
    "source": "st",
    "approval": "a",
    "document": "d",
}


def complete(_: click.Context, parameter: click.Parameter, typed: str) -> list[CompletionItem]:
    with suppress(BridgeError, dial.NoDaemon):
        if (kinds := KINDS.get(parameter.name or "")) and dial.connect(home()):  # it must not start a daemon
            with Bridge() as bridge:
                return [
                    CompletionItem(word, help=printable(one_line(about, 60)))
                    for word, about in _candidates(bridge, kinds)
                    if word.lower().startswith(typed.lower())
                ]
    return []


def _candidates(bridge: Bridge, kinds: str) -> Iterator[tuple[str, str]]:
    if "s" in kinds:
        who = bridge.who()
        yield from ((each.name, each.doing) for each in who.sessions)
        yield from ((name, "") for name in (*who.groups, "human", "all", "project"))
    if "t" in kinds:
        found = bridge.tasks(status="open", limit=100).tasks + bridge.tasks().tasks
        yield from {each.id: each.title for each in found}.items()
    if "m" in kinds:
        yield from ((each.id, each.text) for each in bridge.log(peek=True).messages)
    if "d" in kinds:
        yield from ((each.id, each.title) for each in bridge.docs().documents)
    if "a" in kinds:
        yield from ((each.id, each.detail) for each in bridge.approvals().approvals)
