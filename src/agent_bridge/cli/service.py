"""Commands about the daemon itself."""

import os
import sys
import time
import webbrowser
from contextlib import closing, suppress
from pathlib import Path

import click
from click.shell_completion import get_completion_class

from agent_bridge.client import Bridge
from agent_bridge.model.errors import Unavailable
from agent_bridge.model.process import NO_PROCESS, Process
from agent_bridge.system import processes
from agent_bridge.wire import dial, liveness, sign_ins
from agent_bridge.wire.channel import Channel
from agent_bridge.wire.home import home

STOP_PATIENCE = 30.0
KILL_PATIENCE = 5.0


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
    """Stop the daemon, even a frozen one. Nothing is lost, and the next call starts another."""
    daemon = _running_daemon()
    channel = Channel(home(), "stop", STOP_PATIENCE)
    try:
        if channel.connect(start=False):
            channel.await_close()
            click.echo("Stopped.")
            return
        if not processes.alive(daemon) or liveness.noted_pid(home(), liveness.FROZEN_NOTE) != daemon[0]:
            click.echo("No daemon is running.")
            return
    except (liveness.Frozen, TimeoutError):
        pass
    _end(daemon)


def _running_daemon() -> Process:
    """Return the process that holds our socket, or else the one that last said that it serves this folder."""
    if not dial.endpoint(home())[0].isdigit() and (found := dial.connect(home())):
        with closing(found[0]) as sock:
            if pid := liveness.peer_pid(sock):
                return processes.identity(pid)
    with suppress(OSError, ValueError):
        noted, started = Path(home(), liveness.PID_FILE).read_text("ascii").split()
        return int(noted), float(started)
    return NO_PROCESS


def _end(daemon: Process) -> None:
    """All that it has accepted is on disk, so killing it loses nothing."""
    if not processes.alive(daemon):
        Path(home(), "endpoint").unlink(missing_ok=True)  # another program has its port now
        click.echo("No daemon is running.")
        return
    Path(home(), "release.json").unlink(missing_ok=True)
    processes.kill(daemon[0])
    deadline = time.monotonic() + KILL_PATIENCE
    while processes.alive(daemon):
        if time.monotonic() > deadline:
            raise Unavailable(f"The daemon (pid {daemon[0]}) cannot be ended.", "Check that its disk still answers.")
        time.sleep(0.02)
    click.echo(f"The daemon (pid {daemon[0]}) did not answer, so it was killed. Nothing that it had accepted is lost.")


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
