"""The `agent-bridge` command."""

import difflib
import sys
from importlib import import_module
from typing import Any, cast

import click

from agent_bridge import oneshot
from agent_bridge.catalog import operations
from agent_bridge.cli import derived, overview
from agent_bridge.model.errors import BadInput, BridgeError
from agent_bridge.model.text import printable
from agent_bridge.version import VERSION
from agent_bridge.wire import dial
from agent_bridge.wire.home import check_owner, home

# The commands that are not operations, by the module that has them.
MODULES = {
    "setup": ("up", "install", "uninstall"),
    "history": ("restore",),
    "doctor": ("doctor",),
    "nats": ("nats-config",),
    "service": ("board", "mcp", "stop", "token", "completion"),
}
LOCAL = {name: module for module, names in MODULES.items() for name in names}


def _complete(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[Any]:
    from agent_bridge.cli import completing

    return completing.complete(ctx, parameter, typed)


@click.command()
@click.argument("command", required=False)
@click.option("--all", "everything", is_flag=True, help="List every command, and not only the everyday ones.")
@click.pass_context
def help(ctx: click.Context, command: str | None, everything: bool) -> None:
    """List the commands, or explain one."""
    root = ctx.find_root()

    def found(name: str) -> click.Command:
        return cast(click.Command, cli.resolve_command(root, [name])[1])

    if command:
        click.echo(found(command).get_help(click.Context(found(command), root, command)))
    elif everything:
        formatter = root.make_formatter()
        overview.write_all(formatter, cli.list_commands(root), lambda name: found(name).get_short_help_str(200))
        click.echo(formatter.getvalue().strip())
    else:
        click.echo(root.get_help())


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return ["help", *LOCAL, *(name for name in operations() if name not in LOCAL)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name == "help":
            return help
        if module := LOCAL.get(cmd_name):
            command: click.Command = getattr(import_module(f"agent_bridge.cli.{module}"), cmd_name.replace("-", "_"))
            return command
        if not (op := operations().get(cmd_name)):
            return None
        command = derived.command(op, _complete)
        command.callback = lambda **_: sys.exit(oneshot.command(home(), sys.argv[1:]))
        if cmd_name == "forget":
            command.callback = import_module("agent_bridge.cli.forget").ask_first
        if cmd_name == "read":
            command.callback = import_module("agent_bridge.cli.history").read
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not (ctx.resilient_parsing or args[0].startswith("-") or args[0] in self.list_commands(ctx)):
            near = difflib.get_close_matches(args[0].lower(), self.list_commands(ctx), 3)
            cure = f"Did you mean {' or '.join(near)}?" if near else "`agent-bridge help --all` lists them."
            raise BadInput(f"No such command {args[0][:60]!r}.", cure)
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        overview.write_everyday(formatter)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            check_owner(home())
            return super().invoke(ctx)
        except (BridgeError, dial.NoDaemon) as error:
            click.echo(printable(f"Error: {error}"), err=True)
            sys.exit(getattr(error, "exit_status", 1))


@click.group(cls=Commands, params=derived.shared_options(), context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="agent-bridge")
def cli(**_: object) -> None:
    """Let your coding agents find, wake and work with each other. Start with `agent-bridge up`.

    Run from an agent's shell, a command acts as that agent; from any other, as you.
    """
