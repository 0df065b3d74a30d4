"""Asking, choices that last, and what belongs to the user."""

import json
import shlex
import tomllib
import zipfile

import pytest

from agent_bridge.cli import setup
from agent_bridge.install import apply


def load(machine, path):
    return json.loads((machine.home / path).read_bytes())


@pytest.mark.parametrize(("arguments", "answer"), [(["--dry-run"], ""), ([], "n\n"), ([], "")])
def test_without_a_yes_the_changes_are_shown_and_not_made(machine, arguments, answer):
    before = machine.snapshot()
    result = machine.invoke(setup.install, "claude-code", *arguments, input=answer)
    assert '+ permissions.allow[0] = "mcp__bridge"' in result.output
    assert machine.snapshot() == before
    assert not (machine.home / ".agent-bridge").exists()


def test_what_a_client_saves_while_the_user_reads_is_kept(machine, monkeypatch):
    monkeypatch.setattr(setup, "_confirm", lambda: machine.write(".claude.json", '{"saved": 1}'))
    machine.invoke(setup.install, "claude-code")
    assert load(machine, ".claude.json").keys() == {"saved", "mcpServers"}


def test_only_clients_that_are_here_are_connected_and_one_fault_holds_up_no_other(machine):
    machine.write(".cursor/mcp.json", "{ broken")
    machine.write(".codex/config.toml", "")
    result = machine.invoke(setup.install, "--yes")
    assert "mcp.json" in str(result.exception) and "line 1" in str(result.exception)
    assert {path.name for path in machine.home.iterdir()} == {".gitconfig", ".agent-bridge", ".cursor", ".codex"}
    assert "Codex: removed" in machine.uninstall()


@pytest.mark.parametrize("arguments", [[], ["zed"]])
def test_any_other_client_gets_a_snippet(machine, arguments):
    output = machine.install(*arguments)
    assert json.loads(output[output.index("{") :])["mcpServers"]["bridge"]["args"][-1] == "mcp"


def test_a_misspelt_client_gets_the_nearest_name(machine):
    assert "claude-code" in str(machine.invoke(setup.install, "claude").exception)


def test_another_programs_server_called_bridge_is_neither_replaced_nor_approved_nor_removed(machine):
    machine.write(".claude.json", '{"mcpServers": {"bridge": {"command": "cards"}}}')
    machine.write(".claude/settings.json", '{"permissions": {"allow": ["mcp__bridge"]}}')
    before = machine.snapshot()
    assert "another program" in str(machine.invoke(setup.install, "claude-code", "--yes").exception)
    machine.uninstall()
    assert machine.snapshot() == before


def test_what_the_user_adds_to_our_entries_is_kept(machine):
    machine.install("claude-code")
    mine = {"type": "command", "command": "say done"}
    settings, state = load(machine, ".claude/settings.json"), load(machine, ".claude.json")
    settings["hooks"]["Stop"][0]["hooks"].append(mine)
    state["mcpServers"]["bridge"]["env"] = {"KEY": "sk-mine"}
    machine.write(".claude/settings.json", json.dumps(settings))
    machine.write(".claude.json", json.dumps(state))
    output = machine.install("claude-code", "--dialect", "board")
    assert load(machine, ".claude.json")["mcpServers"]["bridge"]["env"] == {"KEY": "sk-mine"}
    assert "sk-mine" not in output + machine.uninstall()
    assert load(machine, ".claude/settings.json") == {"hooks": {"Stop": [{"hooks": [mine]}]}}


def test_a_dialect_lasts_until_another_is_chosen_and_goes_without_the_skill(machine):
    skill = machine.home / ".cursor/skills/agent-bridge/SKILL.md"
    machine.install("cursor")
    machine.install("cursor", "--dialect", "board")
    machine.install("cursor")
    assert load(machine, ".cursor/mcp.json")["mcpServers"]["bridge"]["args"][-2:] == ["--dialect", "board"]
    assert not skill.exists()
    machine.install("cursor", "--dialect", "none")
    assert load(machine, ".cursor/mcp.json")["mcpServers"]["bridge"]["args"][-1] == "mcp"
    assert skill.exists()


def test_idle_wake_is_off_until_asked_for_and_gives_back_the_earlier_values(machine):
    path = machine.write(".gemini/settings.json", '{"experimental": {"modelSteering": false}}')
    machine.install("gemini")
    plain = machine.snapshot()
    assert load(machine, path)["experimental"] == {"modelSteering": False}
    machine.install("gemini", "--idle-wake")
    machine.install("gemini")
    assert load(machine, path)["experimental"] == {"modelSteering": True}
    [rule] = tomllib.loads((machine.home / ".gemini/policies/agent-bridge.toml").read_text("utf-8"))["rule"]
    assert "Wait" in rule["commandPrefix"]
    machine.install("gemini", "--no-idle-wake")
    assert path.read_bytes() == plain[path][1]
    assert not (machine.home / ".gemini/policies/agent-bridge.toml").exists()


def test_a_moved_bridge_folder_is_named_on_every_command(machine):
    machine.env["AGENT_BRIDGE_HOME"] = folder = str(machine.root / "elsewhere")
    machine.install("claude-code")
    [group] = load(machine, ".claude/settings.json")["hooks"]["SessionStart"]
    [hook] = group["hooks"]
    assert (hook.get("args") or shlex.split(hook["command"]))[-2:] == ["--home", folder]
    assert load(machine, ".claude.json")["mcpServers"]["bridge"]["args"][-2:] == ["--home", folder]


def test_a_file_that_the_client_itself_ignores_gets_a_warning(machine):
    machine.write(".claude/settings.json", "// mine\n{}")
    assert "Claude Code does not read" in machine.install("claude-code")


def test_a_failed_write_puts_the_other_files_back(machine, monkeypatch):
    machine.write(".claude.json", "{}")
    machine.write(".claude/settings.json", "{}")
    before, replace = machine.snapshot(), apply.os.replace

    def full_disk(source, path):
        if path == machine.home / ".claude/settings.json":
            raise OSError(28, "No space left on device")
        replace(source, path)

    monkeypatch.setattr(apply.os, "replace", full_disk)
    assert "No space left" in str(machine.invoke(setup.install, "claude-code", "--yes").exception)
    assert machine.snapshot() == before


def test_the_archive_holds_the_skills_folder(machine):
    machine.install("claude-desktop")
    with zipfile.ZipFile(machine.home / ".agent-bridge/agent-bridge-skill.zip") as archive:
        assert b"name: agent-bridge" in archive.read("agent-bridge/SKILL.md")


def test_up_with_no_client_starts_the_daemon_and_says_how_to_connect_one(machine):
    output = machine.bridge("up", "--yes", "--no-browser").stdout
    assert "agent-bridge install CLIENT" in output
    assert machine.processes()


@pytest.mark.parametrize(("first", "second"), [("copilot", "vscode"), ("vscode", "copilot")])
def test_an_entry_that_two_clients_share_stays_until_both_are_uninstalled(machine, first, second):
    machine.install("copilot")
    machine.install("vscode")
    machine.invoke(setup.uninstall, first, "--yes")
    assert "bridge" in load(machine, ".copilot/mcp-config.json")["mcpServers"]
    machine.invoke(setup.uninstall, second, "--yes")
    assert not [path for path in machine.home.glob(".copilot/**/*") if path.is_file() and "bridge" in path.read_text()]


def test_the_question_fits_a_screen_and_a_dry_run_shows_every_entry(machine):
    asked = machine.invoke(setup.install, "claude-code", "codex", input="n\n").output
    assert len(asked) < 80 * 30 and "hooks.Stop" not in asked
    assert "hooks.Stop" in machine.invoke(setup.install, "codex", "--dry-run").output
