"""Hooks and subcommands: hand the arguments to the daemon, print what comes back and exit with its status."""

import sys

from agent_bridge.wire import dial, frames
from agent_bridge.wire.channel import Channel
from agent_bridge.wire.home import getenv, system

HOOK_TIMEOUT = 10.0
MOST_INPUT = frames.MAX_LINE // 4
AGAIN = 255  # in place of an exit status: `watch` goes on


def _run(channel: Channel, args: list[str], stdin: bytes, patient: bool = False) -> int:
    status = AGAIN
    request = b"%d\0%b\0%b" % (len(args), frames.join(*args), stdin)
    while status == AGAIN:
        reply = channel.call(request, patient=patient)
        status, patient = reply[2][0], True
        for stream, text in zip((sys.stdout, sys.stderr), reply[2][1:].split(b"\0"), strict=True):
            stream.buffer.write(text)
            stream.buffer.flush()
        channel.confirm(reply)
    return status


def hook(home: str, client: str, event: str) -> int:
    """A fault of ours must not block, deny or wake, so every one of them ends in silence and status 0."""
    try:
        waiter = event == "Wait"
        channel = Channel(home, "hook", None if waiter else HOOK_TIMEOUT, client=client)
        return _run(channel, [event], b"{}" if waiter else sys.stdin.buffer.read(frames.MAX_LINE), waiter)
    except Exception as error:
        print(f"agent-bridge: {error}", file=sys.stderr)
        return 0


def _width() -> str:
    """Return the width of the terminal, or nothing if the output goes elsewhere."""
    return str(system.get_terminal_size(1).columns or 80) if sys.stdout.isatty() else ""


def command(home: str, args: list[str]) -> int:
    colour = sys.stdout.isatty() and not getenv("NO_COLOR")
    progress = sys.stderr.isatty()
    channel = Channel(home, "cli", colour="1" if colour else "", progress="1" if progress else "", width=_width())
    try:
        if len(stdin := sys.stdin.buffer.read(MOST_INPUT) if "-" in args else b"") == MOST_INPUT:
            print("Error: The input is larger than 16 MiB. Put it in a file and send the path.", file=sys.stderr)
            return 2
        return _run(channel, args, stdin)
    except BrokenPipeError:
        return 1
    except (dial.NoDaemon, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
