"""Shows a plan as the entries that come and go.

A diff of lines would print their neighbours too, and settings files hold keys. So no value of the user's appears.
"""

import json
from collections.abc import Iterator
from dataclasses import replace

from agent_bridge.clients.shell import cmd_line, shell_line
from agent_bridge.clients.target import OwnFile
from agent_bridge.install.document import Edit, dotted
from agent_bridge.install.plan import Change
from agent_bridge.model.text import printable
from agent_bridge.wire.home import lasting_command

LAUNCHER = "<agent-bridge>"


def describe(change: Change) -> Iterator[tuple[str, str]]:
    """Lines, each with its sign: + added, ~ replaced, - removed."""
    if isinstance(change.file, OwnFile):
        yield "-" if change.after is None else "+" if change.before is None else "~", change.file.purpose
        # A unit or a policy rule runs or permits something, so the user gets to read it.
        if change.after and change.file.shown:
            yield from (("+", "  " + printable(line)) for line in change.after.decode().expandtabs(2).splitlines())
    for edit in change.edits:
        if not any(_covers(other, edit) for other in change.edits):
            value = "" if edit.value is None else f" = {_shorten(json.dumps(edit.value, ensure_ascii=False))}"
            yield edit.sign, printable(dotted(edit.key) + value)


def summary(change: Change) -> Iterator[tuple[str, str]]:
    """The same lines, with one for all of a file's hooks. Their entries would fill several screens."""
    hooks = [edit for edit in change.edits if edit.key[0] == "hooks"]
    if len(hooks) < 3:
        yield from describe(change)
        return
    yield from describe(replace(change, edits=[edit for edit in change.edits if edit not in hooks]))
    signs = {edit.sign for edit in hooks}
    is_trust = all(edit.key[1:2] == ("state",) for edit in hooks)  # Codex runs only the hooks that it trusts
    what = "trust in the bridge's hooks" if is_trust else "hooks, which tell the bridge what a session is doing"
    yield signs.pop() if len(signs) == 1 else "~", what


def legend() -> str:
    return f"{LAUNCHER} stands for {shell_line(lasting_command())}"


def _covers(outer: Edit, inner: Edit) -> bool:
    return outer.sign == inner.sign == "-" and outer.key != inner.key and inner.key[: len(outer.key)] == outer.key


def _shorten(text: str) -> str:
    """The long command that starts the bridge is in most entries, so it is spelled out once, in the legend."""
    argv = lasting_command()
    program, *args = (json.dumps(word, ensure_ascii=False) for word in argv)
    text = text.replace(f'{program}, "args": [{", ".join(args)}, ', f'"{LAUNCHER}", "args": [')
    for line in (shell_line(argv), cmd_line(argv)):
        text = text.replace(json.dumps(line, ensure_ascii=False)[1:-1], LAUNCHER)
    return text
