"""`doctor` believes the real client, not our own files, and its cures work."""

import json
import re

import pytest

from agent_bridge.cli import doctor
from tests.rig.sandbox import until

# The variable that moves each client's folder, the folder that it then stands for, and the file with our server.
LAYOUT = {
    "claude-code": ("CLAUDE_CONFIG_DIR", ".claude", ".claude.json"),
    "codex": ("CODEX_HOME", ".codex", ".codex/config.toml"),
    "copilot": ("COPILOT_HOME", ".copilot", ".copilot/mcp-config.json"),
    "gemini": ("GEMINI_CLI_HOME", "", ".gemini/settings.json"),
    "opencode": ("OPENCODE_CONFIG_DIR", ".config/opencode", ".config/opencode/plugins/agent-bridge.js"),
}


def examine(machine, *names):
    """The checks that passed and the faults, each by name."""
    result = machine.invoke(doctor.doctor, "--json", *names)
    report = json.loads(result.stdout)
    faults = {each["check"]: each for each in report["checks"] if not each["ok"]}
    assert result.exit_code == bool(faults) != report["ok"]
    return {each["check"]: each["detail"] for each in report["checks"] if each["ok"]}, faults


@pytest.mark.parametrize("name", LAYOUT)
def test_the_client_lists_our_server_from_its_usual_and_from_a_moved_folder(machine, client, name):
    client(name)
    machine.env["npm_config_offline"] = "true"  # or opencode fetches a package into each new folder
    variable, folder, file = LAYOUT[name]
    path = machine.home / file
    original = path.read_bytes() if path.exists() else b""
    machine.install(name)
    passed, faults = examine(machine, name)
    assert not faults
    assert "lists bridge" in passed["server"] and "round trip" in passed
    until(lambda: not json.loads(machine.bridge("who", "--json").stdout)["sessions"], "the trial sessions to go")

    # The entry now sits in a file that the client does not read.
    path.rename(path.with_name("mcp.txt"))
    path.write_bytes(original)
    faults = examine(machine, name)[1]
    assert "does not list bridge" in faults["server"]["detail"]
    assert f"agent-bridge install {name}" in faults["settings"]["cure"]

    machine.uninstall(name)
    moved = machine.root / "moved"
    moved.mkdir()
    (machine.home / (folder or ".gemini")).rename(moved / "client" if folder else moved / ".gemini")
    machine.env[variable] = str(moved / "client" if folder else moved)
    machine.install(name)
    passed, faults = examine(machine, name)
    assert not faults and "lists bridge" in passed["server"]


def test_kimi_code_accepts_our_hooks_and_a_file_that_it_refuses_is_a_fault(machine, client):
    client("kimi-code")
    machine.install("kimi-code")
    passed, faults = examine(machine, "kimi-code")
    assert not faults and "accepts config.toml" in passed["hooks"]
    with (machine.home / ".kimi-code/config.toml").open("a") as config:
        config.write('[[hooks]]\nevent = "NoSuchEvent"\ncommand = "true"\n')
    assert "kimi doctor" in examine(machine, "kimi-code")[1]["hooks"]["cure"]


def test_hooks_that_codex_does_not_trust_are_a_fault_that_install_cures(machine, client):
    client("codex")
    machine.install("codex")
    config = machine.home / ".codex/config.toml"
    config.write_text(re.sub("sha256:.", "sha256:x", config.read_text(), count=1))
    assert "sessionStart" in examine(machine)[1]["hooks"]["detail"]
    machine.install("codex")
    assert not examine(machine)[1]


def test_settings_that_stop_claude_codes_hooks_and_wakes_are_faults(machine, client):
    client("claude-code")
    machine.write(".claude/settings.json", '{"disableAllHooks": true, "crossSessionInbound": "refuse"}')
    machine.install("claude-code")
    assert examine(machine)[1].keys() == {"hooks", "wake"}


def test_a_damaged_store_is_reported_and_the_clients_are_still_checked(machine):
    machine.install("cursor")
    store = machine.write(".agent-bridge/bridge.db", "not a database" * 100)
    passed, faults = examine(machine)
    assert "bridge.db" in faults["daemon"]["detail"] and "in place" in passed["settings"]
    assert store.read_text() == "not a database" * 100


def test_the_command_counts_transcripts_it_cannot_read(machine):
    machine.write(".claude/projects/-p/1af7fc5e-8455-4414-9ccd-011d40f70b2a.jsonl", '{"type": "invented"}\n' * 3)
    machine.install("claude-code")
    output = machine.bridge("doctor").stdout
    assert "note  history: 1 transcript, 1 not understood" in output and "No fault found" in output


def test_an_open_sessions_wake_route_is_named(machine, client):
    claude = client("claude-code")
    machine.install("claude-code")
    claude.open()
    until(lambda: "with the mail itself" in examine(machine)[0].get("wake", ""), "the session's route")
