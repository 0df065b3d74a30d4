"""Commands about the daemon itself."""

from pathlib import Path

import click
from click.shell_completion import get_completion_class

from agent_bridge.client import Bridge
from agent_bridge.wire.channel import Channel
from agent_bridge.wire.home import home


def start_and_open(browser: bool) -> None:
    with Bridge() as bridge:
        click.echo(bridge.status().render())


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
