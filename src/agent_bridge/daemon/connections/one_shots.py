"""What a subcommand or a hook sends, and what it is sent back."""

from agent_bridge.model.events import HookOutput


def unpack(payload: bytes) -> tuple[list[bytes], bytes]:
    """The arguments and the standard input of a one-shot process."""
    count, rest = payload.split(b"\0", 1)
    *args, stdin = rest.split(b"\0", int(count))
    return args, stdin


def pack(output: HookOutput) -> bytes:
    return b"%c%b\0%b" % (output.status, output.stdout.encode(), output.stderr.encode())
