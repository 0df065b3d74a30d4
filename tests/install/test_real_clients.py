"""The real clients read what the installer wrote."""

import json
import tomllib

import pytest

from agent_bridge.clients.codex.probe import _list_hooks
from agent_bridge.clients.gemini.hooks import waiter
from agent_bridge.clients.target import Setup
from tests.rig.sandbox import need
from tests.rig.script import Say, Shell


def codex_trust(machine):
    """The trust status of each hook that Codex loads, by its command. Ours are under None."""
    statuses = {}
    for hook in machine.call(_list_hooks, need("codex")):
        command = hook.get("command", "")
        statuses.setdefault(command if command.startswith("say") else None, set()).add(hook["trustStatus"])
    return statuses


@pytest.mark.parametrize("linked", [False, True])
def test_codex_trusts_our_hooks_and_keeps_its_view_of_the_users(machine, client, linked):
    client("codex")
    folder = machine.home / ".codex"
    if linked:
        folder.symlink_to(folder.rename(machine.home / "dotfiles"))
        machine.env["CODEX_HOME"] = str(folder)
    first, later = ({"hooks": [{"type": "command", "command": f"say {word}"}]} for word in ("first", "later"))
    hooks = machine.write(folder / "hooks.json", json.dumps({"hooks": {"Stop": [first]}}))
    machine.install("codex")
    assert codex_trust(machine) == {None: {"trusted"}, "say first": {"untrusted"}}

    # The user adds a hook behind ours and trusts it. Taking ours out moves it up the list.
    data = json.loads(hooks.read_text())
    data["hooks"]["Stop"].append(later)
    hooks.write_text(json.dumps(data))
    [added] = (hook for hook in machine.call(_list_hooks, need("codex")) if hook.get("command") == "say later")
    with (folder / "config.toml").open("a") as config:
        config.write(f'\n[hooks.state."{added["key"]}"]\ntrusted_hash = "{added["currentHash"]}"\n')
    machine.uninstall("codex")
    assert codex_trust(machine) == {"say first": {"untrusted"}, "say later": {"trusted"}}
    assert len(tomllib.loads((folder / "config.toml").read_text())["hooks"]["state"]) == 1


def test_gemini_may_run_the_waiter_and_no_other_command(machine, client):
    model = client("gemini").model
    machine.install("gemini", "--idle-wake")
    proof, results = machine.project / "proof", []
    allowed = Shell(waiter(Setup()), {"is_background": True})
    steps = [Shell(f"touch {proof}"), Shell(f"{waiter(Setup())}; touch {proof}"), allowed]
    model.on("begin", *steps, lambda request: results.append(request.result) or Say("done"))
    machine.run("gemini", "-p", "begin")
    assert not proof.exists()
    assert "background" in results[0].lower(), results


@pytest.mark.parametrize(
    ("name", "command"),
    [("claude-code", ["claude", "-p"]), ("codex", ["codex", "exec"]), ("gemini", ["gemini", "-p"])],
)
def test_the_model_is_offered_the_skill(machine, client, name, command):
    model = client(name).model
    machine.install(name)
    model.on("begin", Say("done"))
    machine.run(*command, "begin")
    body = json.dumps(model.wait("begin").body)
    assert "agent-bridge/SKILL.md" in body or "agent-bridge: Work with other coding agents" in body
