"""Checks one client for `doctor`: what its files hold, and what the program itself says that it has loaded."""

import subprocess

from agent_bridge.clients.target import Finding, Target
from agent_bridge.clients.versions import TESTED, check_version
from agent_bridge.install.plan import Choices, is_installed, plan_install
from agent_bridge.install.targets import program_path
from agent_bridge.model.errors import Refused


def check_client(name: str, target: Target) -> list[Finding]:
    findings = _check_set_up(name, target)
    if name in TESTED and (program := program_path(target)):
        findings.append(check_version(name, program))
    return findings


def _check_set_up(name: str, target: Target) -> list[Finding]:
    install = f"`agent-bridge install {name}`"
    try:
        plan = plan_install(name, target, Choices())
        installed = is_installed(name, target)
    except Refused as error:
        return [Finding("settings", str(error), f"Then run {install}.")]
    if not installed:
        # An editor that is merely on the machine is no fault, but a client that the bridge is made for is.
        if target.probe:
            return [Finding("settings", "It is not connected to the bridge.", f"Run {install}.")]
        return [Finding("settings", f"It is not connected. To connect it, run {install}.", notable=True)]
    stale = ", ".join(str(change.file.path) for change in plan.changes)
    findings = [
        Finding("settings", f"Our entries are missing or out of date in {stale}.", f"Run {install}.")
        if stale
        else Finding("settings", "Our entries are in place."),
        *plan.warnings,
    ]
    if target.idle_wake_question and not plan.record.idle_wake:
        detail = f"It is not woken when idle. To allow that, run {install} with --idle-wake."
        findings.append(Finding("wake", detail, notable=True))
    return findings + _probe(target)


def _probe(target: Target) -> list[Finding]:
    if not target.probe:
        return []
    if not (program := program_path(target)):
        return [Finding("server", f"Not checked, as `{target.program}` is not on PATH.", notable=True)]
    try:
        return target.probe(program)
    except (OSError, ValueError, LookupError, subprocess.TimeoutExpired) as error:
        cure = f"Check that `{target.program}` starts and is up to date."
        return [Finding("server", f"It gave no answer that we understand: {error}.", cure)]
