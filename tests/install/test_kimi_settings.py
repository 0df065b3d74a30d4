"""Kimi Code keeps hooks and rules as lists of tables in TOML, which users write in several ways."""

import tomllib

import pytest
import tomlkit

from agent_bridge.clients.target import is_ours

HOOK = {"event": "Stop", "command": "notify"}
RULE = {"decision": "deny", "pattern": "Bash(rm *)"}
THEIRS = {
    "tables": tomlkit.dumps({"hooks": [HOOK], "permission": {"rules": [RULE]}, "models": {"m": {"model": "m"}}}),
    "inline": """hooks = [{event = "Stop", command = "notify"}]  # mine
[permission]
rules = [
  {decision = "deny", pattern = "Bash(rm *)"},
]
""",
    "empty lists": "hooks = []\npermission = {rules = []}\n",
    "other keys": '[permission]\ndeny = [{pattern = "Bash(rm *)"}]\n\n[models.m]\nmodel = "m"',
    "dotted": 'permission.deny = [{pattern = "Bash(rm *)"}]\n',
}


def without_ours(text):
    data = tomllib.loads(text)
    hooks, rules = data.pop("hooks", []), data.setdefault("permission", {}).pop("rules", [])
    return data, [row for row in hooks + rules if not is_ours(row)]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("form", THEIRS)
def test_the_users_rows_survive_install_and_an_uninstall_after_further_edits(machine, form, newline):
    theirs = THEIRS[form].replace("\n", newline)
    path = machine.write(".kimi-code/config.toml", theirs)
    machine.install("kimi-code")
    installed = path.read_bytes().decode()
    assert without_ours(installed) == without_ours(theirs)
    assert sum(map(is_ours, tomllib.loads(installed)["permission"]["rules"])) == 2
    assert "Nothing to change" in machine.install("kimi-code")

    added = f"telemetry = false{newline}"
    machine.write(path, added + installed)
    machine.uninstall("kimi-code")
    assert tomllib.loads(path.read_text()) == tomllib.loads(added + theirs)


def test_the_user_can_add_a_hook_after_ours_and_a_moved_bridge_replaces_only_ours(machine):
    machine.install("kimi-code")
    path = machine.home / ".kimi-code/config.toml"
    before = tomllib.loads(path.read_text())
    machine.write(path, path.read_text() + "\n" + tomlkit.dumps({"hooks": [HOOK]}))
    machine.env["AGENT_BRIDGE_HOME"] = str(machine.home / "elsewhere")
    machine.install("kimi-code")
    hooks = tomllib.loads(path.read_text())["hooks"]
    assert hooks[0] == HOOK and len(hooks) == len(before["hooks"]) + 1
    assert all("elsewhere" in hook["command"] for hook in hooks[1:])
