"""The `agent-bridge` command."""

import sys
from contextlib import suppress
from importlib import import_module
from typing import Any

import click

from agent_bridge import oneshot
from agent_bridge.catalog import operations
from agent_bridge.cli import derived
from agent_bridge.model.errors import BridgeError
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
# For `--help`. A command that is in none of these comes last.
SECTIONS = {
    "Set-up": "up board doctor settings status stop install uninstall",
    "Sessions and mail": "who needs digest inbox send watch cancel me group pause resume",
    "Tasks and jobs": "delegate tasks report reassign handoff brief spawn jobs diff approvals decide prune",
    "History and documents": "search read transcripts projects stats usage save docs ack forget",
    "Several machines": "link unlink retire nats-config",
}


def _session_names(_: click.Context, __: click.Parameter, typed: str) -> list[str]:
    from agent_bridge.client import Bridge

    with suppress(BridgeError, dial.NoDaemon):
        if dial.connect(home()):  # completing must not start a daemon
            who = Bridge().who()
            names = [*(each.name for each in who.sessions), *who.groups, "human", "all", "project"]
            return [name for name in names if name.lower().startswith(typed.lower())]
    return []


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*LOCAL, *(name for name in operations() if name not in LOCAL)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if module := LOCAL.get(cmd_name):
            command: click.Command = getattr(import_module(f"agent_bridge.cli.{module}"), cmd_name.replace("-", "_"))
            return command
        if not (op := operations().get(cmd_name)):
            return None
        command = derived.command(op, _session_names)
        command.callback = lambda **_: sys.exit(oneshot.command(home(), sys.argv[1:]))
        if cmd_name == "forget":
            command.callback = import_module("agent_bridge.cli.forget").ask_first
        if cmd_name == "read":
            command.callback = import_module("agent_bridge.cli.history").read
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections = {title: names.split() for title, names in SECTIONS.items()}
        listed = {name for names in sections.values() for name in names}
        sections["For scripts and upkeep"] = sorted(set(self.list_commands(ctx)) - listed)
        for title, names in sections.items():
            with formatter.section(title):
                found = {name: command for name in names if (command := self.get_command(ctx, name))}
                formatter.write_dl([(f"{name:11}", each.get_short_help_str(200)) for name, each in found.items()])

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
