"""Asks Codex whether it has our server and will run our hooks."""

from agent_bridge.clients import SERVER
from agent_bridge.clients.probe import ask, converse, listing
from agent_bridge.clients.target import Finding, Json, is_ours
from agent_bridge.version import VERSION
from agent_bridge.wire.home import home


def probe(program: str) -> list[Finding]:
    server = ask(program, "mcp", "get", SERVER, "--json")
    return [listing(server, f"codex mcp get {SERVER}", f'"name": "{SERVER}"', '"enabled": true'), _trust(program)]


def _trust(program: str) -> Finding:
    hooks = [
        hook
        for hook in _list_hooks(program)
        if is_ours({**hook, "type": "mcp_tool" if hook.get("handlerType") == "mcpTool" else "command"})
    ]
    if not hooks:
        cure = "Save hooks.json as plain JSON with no byte order mark, and keep `features.hooks` on in config.toml."
        return Finding("hooks", "Codex loads none of our hooks.", cure)
    idle = [hook["eventName"] for hook in hooks if hook["trustStatus"] != "trusted" or not hook["enabled"]]
    if idle:
        cure = "Run `agent-bridge install codex`. If this remains, trust and enable them under /hooks in Codex."
        return Finding("hooks", f"Codex will not run our hooks for {', '.join(idle)}.", cure)
    return Finding("hooks", f"Codex trusts all {len(hooks)} of ours.")


def _list_hooks(program: str) -> list[Json]:
    """From a private server: the shared one would name its threads after us, were we its first client."""
    requests: list[Json] = [
        {"id": 1, "method": "initialize", "params": {"clientInfo": {"name": "agent-bridge", "version": VERSION}}},
        {"method": "initialized"},
        {"id": 2, "method": "hooks/list", "params": {"cwds": [home()]}},
    ]
    reply = converse([program, "app-server"], requests)
    return [hook for folder in reply["result"]["data"] for hook in folder["hooks"]]
