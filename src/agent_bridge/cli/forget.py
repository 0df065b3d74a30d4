"""`forget` on the command line, which shows what would be erased and asks before it erases."""

import sys

import click

from agent_bridge import oneshot
from agent_bridge.client import Bridge
from agent_bridge.model.errors import Refused
from agent_bridge.model.text import printable
from agent_bridge.wire.home import home


def ask_first(refs: tuple[str, ...], before: str | None, yes: bool, as_: str | None, json_: bool) -> None:
    outer = click.get_current_context().find_root().params
    if yes or json_ or as_ or outer["json_"] or outer["as_"]:
        sys.exit(oneshot.command(home(), sys.argv[1:]))
    named = [ref for each in refs for ref in each.split(",") if ref]
    with Bridge() as bridge:
        click.echo(printable(bridge.forget(named, before=before or "").summary()))
        try:
            agreed = click.confirm("Erase it?", default=False)
        except click.Abort:
            click.echo()
            raise Refused("Nothing was erased, as there was no answer.", "Pass --yes to agree.") from None
        if agreed:
            bridge.forget(named, before=before or "", yes=True)
        click.echo("It is erased." if agreed else "Nothing was erased.")
