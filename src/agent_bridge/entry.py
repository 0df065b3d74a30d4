"""Every process starts here, and imports only the part that it is."""

import sys

from agent_bridge.wire.home import getenv, home, system

# Parts that only the bridge itself starts; each module has `main(args)`.
PARTS = {"daemon": "daemon.main", "indexer": "search.indexer", "job": "runner.main", "check-runner": "runner.check"}
ALWAYS_A_DAEMON = "agent-bridge: AGENT_BRIDGE_DAEMON=0 is ignored, as there is no mode without the daemon. Unset it."


def _options(args: list[str], *names: str) -> dict[str, str] | None:
    """`--name value` pairs, or None at anything else."""
    words = [word for arg in args for word in (arg.split("=", 1) if arg.startswith("--") else [arg])]
    options = {key[2:]: value for key, value in zip(words[::2], words[1::2], strict=False)}
    return options if len(words) == 2 * len(options) and set(options) <= set(names) else None


def _is_operation(args: list[str]) -> bool:
    """Whether a running daemon can take the command as it is, which saves importing the parser."""
    from agent_bridge.wire.dial import endpoint

    words = [arg for before, arg in zip(["", *args], args, strict=False) if before != "--as" and arg[:1] != "-"]
    if words[:1] == ["forget"]:  # it asks first, which only the parser's side can do
        return False
    if "--follow" in args:  # it asks again and again, each time from where the last page ended
        return False
    return bool(words) and words[0] in endpoint(home())[2].split() and not {"--help", "-h", "--version"} & set(args)


def main() -> None:
    args = sys.argv[1:]
    first = args[0] if args else ""
    if getenv("AGENT_BRIDGE_DAEMON") == "0" and first not in ("hook", *PARTS):
        print(ALWAYS_A_DAEMON, file=sys.stderr)
    if first in ("mcp", "relay") and (options := _options(args[1:], "home", "name", "dialect", "client")) is not None:
        from agent_bridge import shim

        shim.main(options.pop("home", "") or home(), first, options)
    elif first in PARTS:
        __import__(f"agent_bridge.{PARTS[first]}", fromlist=["main"]).main(args[1:])
    elif first == "hook":
        from agent_bridge import oneshot

        if len(args) < 2 or (options := _options(args[2:], "home", "event")) is None:
            sys.exit("usage: agent-bridge hook CLIENT [--event NAME] [--home FOLDER]")
        system._exit(oneshot.hook(options.get("home") or home(), args[1], options.get("event", "")))
    elif _is_operation(args):
        from agent_bridge import oneshot

        system._exit(oneshot.command(home(), args))
    else:
        from agent_bridge.cli.main import cli

        cli(prog_name="agent-bridge")
