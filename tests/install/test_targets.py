"""What holds for every client: the user's settings survive, and can be had back byte for byte."""

import json
import sys
import tomllib

import json5
import pytest

from agent_bridge.cli import setup
from agent_bridge.clients.target import Hooks, Settings, Setup, Table
from agent_bridge.install.targets import client_targets
from agent_bridge.wire import home

NAMES = list(client_targets())
SECRET = "sk-do-not-print"
FOREIGN = {"hooks": [{"type": "command", "command": f"notify --key {SECRET}"}]}
VARIANTS = {
    "plain": lambda text, comment: text,
    "bom": lambda text, comment: "\ufeff" + text,
    "crlf": lambda text, comment: text.replace("\n", "\r\n"),
    "comments": lambda text, comment: f"{comment} mine\n" + text.replace("\n", f" {comment} note\n"),
    "trailing-comma": lambda text, comment: text.replace("\n}", ",\n}"),
    "one-line": lambda text, comment: json.dumps(json.loads(text)) if comment == "//" else text.rstrip(),
    "empty": lambda text, comment: "",
}


def settings_files(machine, name):
    files = machine.call(lambda: client_targets()[name].files(Setup()))
    return [file for file in files if isinstance(file, Settings)]


WITH_SETTINGS = [
    name for name, target in client_targets().items() if any(isinstance(f, Settings) for f in target.files(Setup()))
]


def furnish(machine, name, variant="plain"):
    """Settings with another server, and with another hook on each event that we use."""
    for file in settings_files(machine, name):
        data = {"theme": "dunkel ö", "env": {"KEY": SECRET}}
        for entry in file.entries:
            if isinstance(entry, Hooks):
                data["hooks"] = {event: [FOREIGN] for event in entry.table}
            elif isinstance(entry, Table) and len(entry.key) > 1:
                data[entry.key[0]] = {"other": {"command": "other", "env": {"KEY": SECRET}}}
        if file.path.suffix == ".toml":
            text = VARIANTS[variant](f"model = 'ö'\n\n[mcp_servers.other]\nenv = {{KEY = '{SECRET}'}}\n", "#")
        else:
            text = VARIANTS[variant](json.dumps(data, indent=4, ensure_ascii=False) + "\n", "//")
        machine.write(file.path, text).chmod(0o640)
    return [file.path for file in settings_files(machine, name)]


def read(path):
    text = path.read_text("utf-8-sig")
    if path.suffix == ".toml":
        return tomllib.loads(text)
    try:
        return json.loads(text or "{}")
    except ValueError:
        return json5.loads(text)


def contains(outer, inner):
    if isinstance(inner, dict):
        return all(contains(outer[key], value) for key, value in inner.items())
    return outer[: len(inner)] == inner if isinstance(inner, list) else outer == inner


def add_setting(path):
    text = path.read_bytes()
    path.write_bytes(b"later = 1\n" + text if path.suffix == ".toml" else text.replace(b"{", b'{"later": 1,', 1))


@pytest.mark.parametrize("name", WITH_SETTINGS)
def test_settings_survive_two_installs_and_come_back_exactly(machine, name):
    for variant in VARIANTS:
        paths = furnish(machine, name, variant)
        before, values = machine.snapshot(), [read(path) for path in paths]
        output = machine.install(name)
        installed = machine.snapshot()
        for path, value in zip(paths, values, strict=True):
            assert "agent_bridge.entry" in path.read_text("utf-8"), variant
            assert contains(read(path), value), variant
            assert installed[path][0] == before[path][0]
            assert before[path][1] in [copy.read_bytes() for copy in machine.home.glob(".agent-bridge/backups/*/*")]
        assert "Nothing to change" in machine.install(name)
        assert machine.snapshot() == installed
        assert SECRET not in output + machine.uninstall(name)
        assert machine.snapshot() == before, variant


@pytest.mark.parametrize("name", NAMES)
def test_a_home_with_no_settings_ends_as_it_began(machine, name):
    before = machine.snapshot()
    machine.install(name, "--idle-wake")
    assert machine.snapshot() != before
    machine.uninstall()
    assert machine.snapshot() == before


@pytest.mark.parametrize("name", WITH_SETTINGS)
def test_later_changes_outlast_an_upgrade_and_the_uninstall(machine, name, monkeypatch):
    paths = furnish(machine, name)
    for path in paths:
        add_setting(path)
    expected = machine.snapshot()
    furnish(machine, name)
    with monkeypatch.context() as patch:
        patch.setattr(home, "PACKAGE_ROOT", "/old-place")
        machine.install(name)
    sizes = [path.read_bytes().count(b"bridge") for path in paths]
    for path in paths:
        add_setting(path)
    machine.install(name)
    assert not any(b"/old-place" in content for _, content in machine.snapshot().values() if content)
    launches = [path.read_bytes().replace(json.dumps(home.PACKAGE_ROOT)[1:-1].encode(), b"") for path in paths]
    assert [text.count(b"bridge") for text in launches] == sizes
    machine.uninstall(name)
    assert machine.snapshot() == expected


@pytest.mark.parametrize("name", WITH_SETTINGS)
def test_one_unparsable_file_leaves_the_whole_client_alone(machine, name):
    for broken in (b'{"a": [1 2], = ', "{}".encode("utf-16")):
        path = furnish(machine, name)[-1]
        path.write_bytes(broken)
        before = machine.snapshot()
        result = machine.invoke(setup.install, name, "--yes")
        assert str(path) in str(result.exception)
        assert machine.snapshot() == before


@pytest.mark.skipif(sys.platform == "win32", reason="Links need a privilege on Windows")
@pytest.mark.parametrize("name", WITH_SETTINGS)
def test_links_are_followed(machine, name):
    paths = furnish(machine, name)
    for path in paths:
        path.symlink_to(path.rename(machine.home / f"dotfile-{path.name}"))
    before = machine.snapshot()
    machine.install(name)
    assert all(path.is_symlink() and "agent_bridge.entry" in path.read_text("utf-8") for path in paths)
    machine.uninstall(name)
    assert machine.snapshot() == before


@pytest.mark.parametrize("name", WITH_SETTINGS)
def test_uninstall_needs_no_record(machine, name):
    furnish(machine, name)
    before = {path: state for path, state in machine.snapshot().items() if state[1]}
    machine.install(name)
    for record in machine.home.glob(".agent-bridge/installed/*"):
        record.unlink()
    machine.uninstall()
    assert {path: state for path, state in machine.snapshot().items() if state[1]} == before
