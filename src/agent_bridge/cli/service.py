"""Commands about the daemon itself."""

import os
import sys
import webbrowser
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from agent_bridge.client import Bridge
from agent_bridge.model.errors import Unavailable
from agent_bridge.wire import sign_ins
from agent_bridge.wire.channel import Channel
from agent_bridge.wire.home import home


def _board() -> tuple[str, str]:
    """The board's address, and the one that signs a browser in."""
    with Bridge() as bridge:
        url = bridge.status().url
    if not url:
        raise Unavailable("The daemon could open no port for the board.", "See daemon.log in its folder.")
    return url, f"{url}/?link={sign_ins.new_link(Path(home()))}"


def _open(link: str) -> bool:
    # With no display, `webbrowser` would take over the terminal with a text browser, which cannot run the board.
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"))):
        return False
    # A browser's command line is visible to every user, so it names a file that only the owner can read.
    page = Path(home(), "board.html")
    page.touch(0o600)
    page.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={link}"><a href="{link}">Board</a>')
    return webbrowser.open(page.as_uri())


def start_and_open(browser: bool) -> None:
    url, link = _board()
    port = url.rpartition(":")[2]
    if browser and _open(link):
        click.echo(f"The board is at {url}. If no page opened, `agent-bridge board --link` prints a link to it.")
        return
    click.echo(f"The board is at {url}.{' No browser could be opened here.' * browser}")
    click.echo("`agent-bridge board --link` prints a link that signs you in.")
    click.echo(f"From another machine, first run there: ssh -N -L {port}:127.0.0.1:{port} THIS_HOST")


@click.command()
@click.option("--link", is_flag=True, help="Print a link that signs a browser in. It works once.")
def board(link: bool) -> None:
    """Open the board in a browser, signed in."""
    if link:
        click.echo(_board()[1])
    else:
        start_and_open(browser=True)


@click.command()
@click.option("--name", metavar="NAME", help="The session's name, for a client that has no id of its own.")
@click.option("--dialect", metavar="NAME", help="Offer another system's tools in place of ours.")
@click.option("--home", metavar="FOLDER", help="The bridge's folder, for a client that passes on no variables.")
def mcp(**_: str) -> None:
    """Serve MCP on standard input and output. Clients start this."""
    # A well-formed `mcp` never gets this far; only its help and its errors do.
    raise click.UsageError("Give each option once, with a value.")


@click.command()
def stop() -> None:
    """Stop the daemon. Nothing is lost, and the next call starts another."""
    channel = Channel(home(), "stop")
    if not channel.connect(start=False):
        click.echo("No daemon is running.")
        return
    channel.await_close()
    click.echo("Stopped.")


@click.command()
def token() -> None:
    """Print the bearer token for /mcp and /api."""
    with Bridge() as bridge:
        bridge.status()
    click.echo(Path(home(), "token").read_text("ascii"))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands and names. For bash: eval "$(agent-bridge completion bash)"."""
    script = get_completion_class(shell)
    assert script
    click.echo(script(ctx.find_root().command, {}, "agent-bridge", "_AGENT_BRIDGE_COMPLETE").source())
