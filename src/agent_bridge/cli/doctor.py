"""`doctor`: checks the daemon and each client, and gives every fault its cure."""

import json
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import chdir
from pathlib import Path
from typing import Any

import click
import msgspec

from agent_bridge.cli.setup import clients_argument, named_targets
from agent_bridge.client import Bridge
from agent_bridge.clients.probe import converse
from agent_bridge.clients.target import Finding, Setup
from agent_bridge.install.health import check_client
from agent_bridge.install.record import load_record
from agent_bridge.install.targets import all_targets, client_targets, is_present
from agent_bridge.model.errors import BridgeError
from agent_bridge.model.text import count, printable
from agent_bridge.ops import surveys
from agent_bridge.ops.upkeep import Status, plain
from agent_bridge.version import VERSION
from agent_bridge.views.sessions import SessionView
from agent_bridge.wire.home import home

SENDER, RECEIVER = "doctor-sender", "doctor-receiver"
PATIENCE = 5
CURES = {"link": "Check that the NATS server runs and can be reached, or run `agent-bridge link` again. Mail is kept."}


@click.command()
@clients_argument
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def doctor(clients: Sequence[str], as_json: bool) -> None:
    """Check the daemon, and the clients named or all that are found. Exits 1 if there is a fault."""
    rows = []
    for subject, title, findings in _examine(clients):
        rows += [{"subject": subject, "ok": not each.cure, **msgspec.to_builtins(each)} for each in findings]
        if not as_json:
            _show(title, findings)
    faults = sum(not row["ok"] for row in rows)
    summary = f"{count(faults, 'fault')} found." if faults else "No fault found."
    click.echo(json.dumps({"ok": not faults, "checks": rows}) if as_json else summary)
    sys.exit(bool(faults))


def _examine(names: Sequence[str]) -> Iterator[tuple[str, str, list[Finding]]]:
    targets, known = all_targets(), client_targets()
    chosen = named_targets(names, targets, strict=True) or {
        name: target
        for name, target in targets.items()
        if (name in known and is_present(target)) or load_record(name, target).installed
    }
    findings, sessions = _check_daemon(home())
    yield "bridge", "The bridge", findings
    for name, target in chosen.items():
        live = [each for each in sessions if each.client == name and each.state != "offline" and not each.job]
        yield name, target.title, check_client(name, target) + [_check_wake(each) for each in live]
    if not chosen:
        yield "clients", "Clients", [Finding("found", "None. `agent-bridge install` says how to connect one.")]


def _check_daemon(folder: str) -> tuple[list[Finding], list[SessionView]]:
    cure = f"Run `agent-bridge stop` and try again. The daemon's log is {Path(folder, 'daemon.log')}."
    findings: list[Finding] = []
    try:
        Path(folder).mkdir(mode=0o700, parents=True, exist_ok=True)
        with chdir(folder), Bridge(RECEIVER, home=folder) as bridge:  # so that our sessions belong to no project
            status = _settled_status(bridge)
            findings.append(
                Finding("daemon", f"Version {status.version} runs as process {status.pid} in {status.home}.")
            )
            findings += [_detail(key, value) for key, value in status.details.items() if isinstance(value, dict)]
            findings.append(_check_history(bridge))
            sessions = bridge.who().sessions
            if _round_trip(bridge):
                return [*findings, Finding("round trip", "Mail sent over MCP was stored and read back.")], sessions
            return [*findings, Finding("round trip", "Mail sent over MCP did not arrive.", cure)], sessions
    except (BridgeError, OSError, ValueError, subprocess.SubprocessError) as error:
        return [*findings, Finding("round trip" if findings else "daemon", str(error), cure)], []


def _settled_status(bridge: Bridge) -> Status:
    """A daemon that we have only just started may still be dialling other machines."""
    deadline = time.monotonic() + PATIENCE
    while True:
        status = bridge.status()
        problems = [each.get("problem") for each in status.details.values() if isinstance(each, dict)]
        if "connecting" not in problems or time.monotonic() > deadline:
            return status
        time.sleep(0.1)


def _round_trip(receiver: Bridge) -> bool:
    """Send through the very command that clients start."""
    text = f"A test by agent-bridge doctor, {secrets.token_hex(4)}."
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "doctor", "version": VERSION}}
    send = {"name": "send", "arguments": {"to": receiver.name, "text": text, "priority": "fyi"}}
    requests: list[dict[str, Any]] = [
        {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": hello},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 2, "method": "tools/list"},
        {"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": send},
    ]
    converse([*Setup(home=receiver.home).mcp(), "--name", SENDER], requests)
    return any(each.text == text for each in receiver.inbox().messages)


def _detail(key: str, value: dict[str, Any]) -> Finding:
    """What a part of the daemon says of itself, such as the link to other machines."""
    if value.get("problem"):
        return Finding(key, str(value["problem"]), CURES.get(key, "See daemon.log in the bridge's folder."))
    return Finding(key, plain(value))


def _check_history(bridge: Bridge) -> Finding:
    try:
        state = bridge.call(surveys.index, {"wait": PATIENCE})
    except BridgeError as error:
        return Finding("history", str(error), "Mail is not affected. Run `agent-bridge index` to try again.")
    detail = f"{count(state.transcripts, 'transcript')}, {state.not_understood} not understood."
    if state.not_understood:
        detail += " `agent-bridge index` lists those."
    if state.indexed_percent is not None:
        detail += f" The index is {state.indexed_percent}% built."
    return Finding("history", detail, notable=bool(state.not_understood))


def _check_wake(session: SessionView) -> Finding:
    name = session.name
    if obstacle := session.obstacle:
        effect = "is woken, but tells us nothing of its turns" if session.wakeable else "cannot be woken"
        return Finding("wake", f"{name} {effect}, because {obstacle.reason}.", obstacle.cure)
    if session.problem:
        return Finding("wake", f"{name} could not be woken: {session.problem}", "Restart that session.")
    if session.paused:
        return Finding("wake", f"Wakes of {name} are paused until `agent-bridge resume {name}`.", notable=True)
    if not session.wakeable:
        return Finding("wake", f"{name} cannot be woken now, and gets mail on its next turn.", notable=True)
    return Finding("wake", f"{name} is woken " + ("with the mail itself." if session.push else "by a notice."))


def _show(title: str, findings: list[Finding]) -> None:
    click.secho(title, bold=True)
    for finding in findings:
        word, colour = ("fault", "red") if finding.cure else ("note", "yellow") if finding.notable else ("ok", "green")
        mark = click.style(f"{word:5}", fg=colour)
        click.echo(f"  {mark} {printable(f'{finding.check}: {finding.detail}')}")
        if finding.cure:
            click.echo(f"        {printable(finding.cure)}")
