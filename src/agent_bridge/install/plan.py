"""Works out what installing or uninstalling would change. It writes nothing.

A client is changed whole or not at all: hooks without their server fail at every turn, and an approval without
it could apply to another program's tools.
"""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from agent_bridge.clients.target import MARK, Document, File, Finding, Option, OwnFile, Settings, Setup, Target
from agent_bridge.install import entries
from agent_bridge.install.document import Edit, TextDocument
from agent_bridge.install.jsonc import JsonDocument
from agent_bridge.install.record import Record, Written, digest, load_record
from agent_bridge.install.toml import TomlDocument
from agent_bridge.model.errors import Refused
from agent_bridge.wire.home import HOME_VARIABLE, home


@dataclass(frozen=True)
class Change:
    file: File
    before: bytes | None
    after: bytes | None
    edits: Sequence[Edit] = field(default_factory=tuple)


@dataclass(frozen=True)
class Plan:
    name: str
    target: Target
    changes: list[Change]
    record: Record
    installs: bool
    warnings: Sequence[Finding] = ()
    is_only_noted: bool = False  # no file changes, as when another client has the same entries, but our record must


@dataclass(frozen=True)
class Choices:
    """None keeps what was chosen at the last install. An empty dialect is the bridge's own tools."""

    dialect: str | None = None
    idle_wake: bool | None = None


def setup_for(chosen: Record | Choices) -> Setup:
    return Setup(chosen.dialect or None, bool(chosen.idle_wake), home() if os.environ.get(HOME_VARIABLE) else None)


def plan_install(name: str, target: Target, choices: Choices) -> Plan:
    old = load_record(name, target)
    record = Record(
        installed=True,
        dialect=old.dialect if choices.dialect is None else choices.dialect,
        idle_wake=old.idle_wake if choices.idle_wake is None else choices.idle_wake,
        made_folders=old.made_folders,
    )
    earlier = {change.file.path: change for change in _removal(target, old)}
    changes, warnings = [], []
    versions: dict[Path, tuple[Document, Document]] = {}
    for file in target.files(setup_for(record)):
        was = earlier.pop(file.path, None)
        before = was.before if was else _read(file.path)
        if isinstance(file, OwnFile):
            changes.append(Change(file, before, file.content))
            continue
        without_us = was.after if was else before
        with _editing(file.path):
            document, original = _open(file.path, before), _open(file.path, without_us)
            for entry in was.file.entries if was and isinstance(was.file, Settings) else ():
                if isinstance(entry, Option) and entry not in file.entries:
                    entries.remove(document, entry, original)
            for entry in file.entries:
                entries.add(document, entry, original)
            after = _finish(file, before, document, versions)
        changes.append(Change(file, before, after, document.edits))
        record.files[str(file.path)] = Written(digest(after), without_us)
        if file.plain and not _is_plain_json(after):
            detail = f"{target.title} does not read {file.path}, as it has comments or trailing commas."
            warnings.append(Finding("settings", detail, "Take them out."))
    changes = _real([*changes, *earlier.values()])
    return Plan(name, target, changes, record, True, warnings, is_only_noted=not (changes or old.installed))


def plan_uninstall(name: str, target: Target, staying: Mapping[str, Target] | None = None) -> Plan:
    """A file that one of the `staying` clients needs too is left alone, as VS Code and Copilot CLI share some."""
    record = load_record(name, target)
    try:
        changes = _real(_removal(target, record))
    except Refused:
        paths = (file.path for file in target.files(Setup()))
        if record.installed or any(MARK.encode() in (_read(path) or b"") for path in paths):
            raise
        changes = []  # A broken file of a client that was never connected is not our business.
    for other_name, other in (staying or {}).items():
        if (theirs := load_record(other_name, other)).installed:
            needed = {file.path for file in other.files(setup_for(theirs))}
            changes = [change for change in changes if change.file.path not in needed]
    return Plan(name, target, changes, record, installs=False, is_only_noted=record.installed and not changes)


def is_installed(name: str, target: Target) -> bool:
    plan = plan_uninstall(name, target)
    return bool(plan.changes) or plan.record.installed


def _removal(target: Target, record: Record) -> list[Change]:
    """Each file as it would be without the bridge."""
    # With no record, a file of ours that depends on a choice may still be there.
    own = [file for file in target.files(Setup(idle_wake=True)) if isinstance(file, OwnFile)]
    settings = [file for file in target.files(setup_for(record)) if isinstance(file, Settings)]
    changes = []
    versions: dict[Path, tuple[Document, Document]] = {}
    found = record.installed
    for file in settings:
        before = _read(file.path)
        written = record.files.get(str(file.path))
        with _editing(file.path):
            document, original = _open(file.path, before), _open(file.path, written.original if written else None)
            for entry in file.entries:
                found = found or entries.present(document, entry)
                entries.remove(document, entry, original)
            after = _finish(file, before, document, versions)
        if written and before is not None:
            untouched = written.digest == digest(before)
            if untouched or (written.original is None and document.text.strip() in ("", "{}")):
                after = written.original
        changes.append(Change(file, before, after, document.edits))
    # With no trace of us, an approval under our server's name is the user's own.
    return (changes if found else []) + [Change(file, _read(file.path), None) for file in own]


def _finish(
    file: Settings, before: bytes | None, document: TextDocument, versions: dict[Path, tuple[Document, Document]]
) -> bytes | None:
    if file.follow:
        file.follow(document, versions)
    versions[file.path] = (_open(file.path, before), document)
    return document.content() if document.edits else before


def _is_plain_json(content: bytes | None) -> bool:
    try:
        json.loads(content or b"{}")
    except ValueError:
        return False
    return True


def _real(changes: list[Change]) -> list[Change]:
    return [change for change in changes if change.before != change.after]


def _open(path: Path, content: bytes | None) -> TextDocument:
    return TomlDocument(content) if path.suffix == ".toml" else JsonDocument(content)


def _read(path: Path) -> bytes | None:
    with _editing(path):
        return path.read_bytes() if path.exists() else None


@contextmanager
def _editing(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise Refused(f"{path} is not UTF-8.", hint="Save it as UTF-8, then run this again.") from error
    except (ValueError, OSError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise Refused(f"{path} cannot be edited: {cause}.", hint="Put that right, then run this again.") from error
