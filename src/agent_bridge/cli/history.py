"""Commands about the history that do more than call one operation."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import msgspec

from agent_bridge import oneshot
from agent_bridge.cli import derived
from agent_bridge.client import Bridge
from agent_bridge.core import restoring
from agent_bridge.model.errors import Forbidden, Refused, Unavailable
from agent_bridge.model.text import printable
from agent_bridge.wire import dial
from agent_bridge.wire.channel import Channel
from agent_bridge.wire.home import home


def read(follow: bool, **_: Any) -> None:
    """With `--follow`, prints the page and then each new entry, until it is interrupted."""
    if not follow:
        sys.exit(oneshot.command(home(), sys.argv[1:]))
    call = derived.parse([word.encode(errors="replace") for word in sys.argv[1:]], b"")
    with suppress(KeyboardInterrupt, BrokenPipeError), Bridge(call.name or None) as bridge:
        while True:
            page = bridge.read(**call.arguments)
            if "cursor" in call.arguments:
                page.note = ""
            call.arguments["cursor"], page.cursor = page.newer, None
            if page.entries:
                click.echo(printable(msgspec.json.encode(page).decode() if call.json else page.render() + "\n"))


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Go back to a backup. The store that it replaces is kept."""
    # A store that is damaged cannot say who is calling, and is the usual reason to restore.
    with suppress(Unavailable, dial.NoDaemon):
        if dial.connect(home()):
            _check_caller_and_jobs()
    aside = restoring.restore(file, Path(home()), _stop_daemon)
    click.echo(printable(f"The store is restored from {file}."))
    if aside:
        click.echo(printable(f"The one that it replaces is kept as {aside}. Delete its folder once all is well."))


def _check_caller_and_jobs() -> None:
    with Bridge() as bridge:
        who = bridge.who()
        if who.me != who.human:
            raise Forbidden("Only the human can restore.", "Ask them with `send`.")
        if running := [job.task for job in bridge.jobs(ended=0).jobs]:
            raise Refused(f"Jobs are under way: {', '.join(running)}.", "Let them end, or cancel them.")


def _stop_daemon() -> None:
    channel = Channel(home(), "stop")
    if channel.connect(start=False):
        channel.await_close()
