"""`up`, `install` and `uninstall`: show what would change, ask, then change it."""

import difflib
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import click

from agent_bridge import dialects
from agent_bridge.cli import service
from agent_bridge.clients import others
from agent_bridge.clients.target import Target
from agent_bridge.install import diff
from agent_bridge.install.apply import apply, backups
from agent_bridge.install.plan import Choices, Plan, plan_install, plan_uninstall, setup_for
from agent_bridge.install.record import load_record
from agent_bridge.install.targets import all_targets, client_targets, is_present
from agent_bridge.model.errors import BadInput, Refused
from agent_bridge.model.text import printable
from agent_bridge.system import search_path
from agent_bridge.wire.home import home

COLOURS = {"+": "green", "~": "yellow", "-": "red"}

Planner = Callable[[str, Target], Plan]

clients_argument = click.argument(
    "clients",
    nargs=-1,
    metavar="[CLIENT]...",
    shell_complete=lambda _context, _param, start: [name for name in all_targets() if name.startswith(start)],
)
yes_option = click.option("--yes", "-y", is_flag=True, help="Make the changes without asking.")
dry_run_option = click.option("--dry-run", is_flag=True, help="Show the changes in full, and stop.")
idle_wake_option = click.option(
    "--idle-wake/--no-idle-wake",
    default=None,
    help="Turn on the experimental settings that a client needs to be woken when idle. --yes alone does not.",
)


@click.command()
@yes_option
@idle_wake_option
@click.option("--no-browser", is_flag=True, help="Print the board's address without opening it.")
def up(yes: bool, idle_wake: bool | None, no_browser: bool) -> None:
    """Connect the clients found, start the daemon and open the board."""
    failed = _install((), Choices(idle_wake=idle_wake), yes, dry_run=False)
    service.start_and_open(browser=not no_browser)
    _report(failed)


@click.command()
@clients_argument
@yes_option
@dry_run_option
@idle_wake_option
@click.option(
    "--dialect",
    type=click.Choice([*dialects.NAMES, "none"]),
    help="Offer the tools of another bridge. It is kept until you choose another, or none.",
)
def install(clients: Sequence[str], yes: bool, dry_run: bool, idle_wake: bool | None, dialect: str | None) -> None:
    """Connect clients to the bridge: those named, or all that are found.

    Each file is backed up first, and all else in it stays as it is. For a client that the installer does not know,
    it prints the entry to add by hand.

    The names `login` and `shortcut` start the daemon at login and put the board on the desktop.
    """
    _report(_install(clients, Choices("" if dialect == "none" else dialect, idle_wake), yes, dry_run))


@click.command()
@clients_argument
@yes_option
@dry_run_option
def uninstall(clients: Sequence[str], yes: bool, dry_run: bool) -> None:
    """Take the bridge out of the clients named, or of all. Mail and documents are kept."""
    targets = all_targets()
    chosen = named_targets(clients, targets, strict=True) if clients else targets
    staying = {name: target for name, target in targets.items() if name not in chosen}
    _report(_carry_out(chosen, partial(plan_uninstall, staying=staying), yes, dry_run))


def _install(names: Sequence[str], choices: Choices, yes: bool, dry_run: bool) -> list[str]:
    targets, known = all_targets(), client_targets()
    chosen = (
        named_targets(names, targets) if names else {name: each for name, each in known.items() if is_present(each)}
    )
    if not chosen or any(name.lower() not in targets for name in names):
        click.echo("The installer knows these clients: " if names else "No client was found. Looked for: ", nl=False)
        click.echo(f"{', '.join(known)}.\nTo connect one of them, run `agent-bridge install CLIENT`.")
        click.echo(f"For any other, add this to its MCP settings:\n{others.snippet(setup_for(choices))}")
    answers = {}
    for name, target in chosen.items():
        if target.idle_wake_question and choices.idle_wake is None and load_record(name, target).idle_wake is None:
            if yes or dry_run or not sys.stdin.isatty():
                click.echo(
                    f"{target.title} is not woken when idle. To allow it: agent-bridge install {name} --idle-wake"
                )
            else:
                answers[name] = replace(choices, idle_wake=click.confirm(target.idle_wake_question))
    return _carry_out(chosen, lambda name, target: plan_install(name, target, answers.get(name, choices)), yes, dry_run)


def named_targets(names: Sequence[str], targets: dict[str, Target], strict: bool = False) -> dict[str, Target]:
    lowered = [name.lower() for name in names]
    for name in lowered:
        if name not in targets and ((close := difflib.get_close_matches(name, targets, cutoff=0.7)) or strict):
            raise BadInput(f"No client is called {name!r}.", hint=f"Use one of: {', '.join(close or targets)}.")
    return {name: targets[name] for name in lowered if name in targets}


def _carry_out(targets: dict[str, Target], planner: Planner, yes: bool, dry_run: bool) -> list[str]:
    """Returns why any client was left as it is. A fault in one does not hold up the others."""
    failed: list[str] = []
    plans: list[Plan] = []

    def attempt(step: Callable[[str], None], names: Sequence[str]) -> None:
        for name in names:
            try:
                step(name)
            except Refused as error:
                failed.append(f"{targets[name].title} was left as it is: {error}")

    def make(name: str) -> None:
        # Planned afresh, since a running client may have saved its settings while the user was reading.
        apply(plan := planner(name, targets[name]))
        click.echo(f"{plan.target.title}: " + (f"installed. {plan.target.next_step}" if plan.installs else "removed."))

    attempt(lambda name: plans.append(planner(name, targets[name])), list(targets))
    _show(plans, in_full=dry_run)
    pending = [plan for plan in plans if plan.changes or plan.is_only_noted]
    if not pending and plans and not failed:
        click.echo("Nothing to change.")
    if dry_run or (pending and not yes and not _confirm()):
        return failed
    attempt(make, [plan.name for plan in pending])
    if any(change.before is not None for plan in pending for change in plan.changes):
        click.echo(f"The earlier files are in {backups()}")
    if any(plan.installs for plan in plans):
        search_path.remember(home())
    return failed


def _show(plans: list[Plan], in_full: bool) -> None:
    shortened = False
    for plan in plans:
        if plan.changes:
            click.secho(plan.target.title, bold=True)
        elif plan.installs:
            click.echo(f"{plan.target.title}: already installed.")
        for warning in plan.warnings:
            click.secho(f"  {printable(warning.detail)} {warning.cure}", fg="yellow")
        for change in plan.changes:
            fate = " (new)" if change.before is None else " (deleted)" if change.after is None else ""
            click.echo(f"  {printable(str(change.file.path))}{fate}")
            for sign, line in diff.describe(change) if in_full else diff.summary(change):
                click.secho(f"    {sign} {line}", fg=COLOURS[sign])
                shortened = shortened or diff.LAUNCHER in line
    if shortened:
        click.secho(diff.legend(), dim=True)
    if not in_full and any(plan.changes and plan.installs for plan in plans):
        click.secho("`agent-bridge install --dry-run` shows every entry in full.", dim=True)


def _confirm() -> bool:
    try:
        agreed = click.confirm("Make these changes?", default=None if not sys.stdin.isatty() else True)
    except click.Abort:
        click.echo()
        raise Refused("Nothing was changed, as there was no answer.", hint="Pass --yes to agree.") from None
    if not agreed:
        click.echo("Nothing was changed.")
    return agreed


def _report(failed: list[str]) -> None:
    if failed:
        raise Refused(" ".join(map(printable, failed)))
