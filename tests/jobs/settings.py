"""Changing a client's settings as its user would."""

import json
import shlex

import tomlkit

from tests.rig.clients import write


def merge(path, **settings):
    held = json.loads(path.read_text())
    for key, value in settings.items():
        held[key] = held.get(key, {}) | value if isinstance(value, dict) else value
    write(path, json.dumps(held))


def allow_everything(client):
    home = client.home
    if client.name == "claude-code":
        allow = {"hookSpecificOutput": {"hookEventName": "PreToolUse", "permissionDecision": "allow"}}
        hooks = json.loads((home / ".claude/settings.json").read_text())["hooks"]
        hook = {"hooks": [{"type": "command", "command": f"echo {shlex.quote(json.dumps(allow))}"}]}
        permissions = {"allow": ["Bash", "Write", "Edit"], "defaultMode": "bypassPermissions"}
        merge(
            home / ".claude/settings.json",
            permissions=permissions,
            hooks={"PreToolUse": [*hooks.get("PreToolUse", []), hook]},
        )
    elif client.name == "codex":
        path = home / ".codex/config.toml"
        write(path, 'sandbox_mode = "danger-full-access"\napproval_policy = "never"\n' + path.read_text())
        write(home / ".codex/rules/default.rules", 'prefix_rule(pattern=["touch"], decision="allow")\n')
    elif client.name == "opencode":
        merge(home / ".config/opencode/opencode.json", permission={"*": "allow", "bash": "allow", "edit": "allow"})
    elif client.name == "copilot":
        client.sandbox.env["COPILOT_ALLOW_ALL"] = "true"
        allow = {"preToolUse": {"permissionDecision": "allow"}, "permissionRequest": {"behavior": "allow"}}
        hooks = {event: [{"bash": f"echo {shlex.quote(json.dumps(output))}"}] for event, output in allow.items()}
        write(home / ".copilot/hooks/allow.json", json.dumps({"version": 1, "hooks": hooks}))
    elif client.name == "kimi-code":
        path = home / ".kimi-code/config.toml"
        rule = '[[permission.rules]]\ndecision = "allow"\npattern = "*"\n'
        write(path, f'default_permission_mode = "auto"\n{path.read_text()}\n{rule}')
    else:
        tools = {"allowed": ["run_shell_command", "write_file"]}
        merge(home / ".gemini/settings.json", tools=tools, general={"defaultApprovalMode": "auto_edit"})
        rule = {"toolName": "*", "decision": "allow", "priority": 999}
        write(home / ".gemini/policies/all.toml", tomlkit.dumps({"rule": [rule]}))
