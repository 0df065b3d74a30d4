"""What Codex needs installed.

Codex runs a hook only if config.toml holds its hash, under a key made of its position in hooks.json.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

from agent_bridge.clients import SERVER
from agent_bridge.clients.codex import hooks
from agent_bridge.clients.codex.probe import probe
from agent_bridge.clients.skill import skill_in
from agent_bridge.clients.target import (
    Document,
    File,
    Hooks,
    Json,
    Settings,
    Setup,
    Table,
    Target,
    Versions,
    folder_from,
    is_ours,
)

STATE = ("hooks", "state")


def target() -> Target:
    folder = folder_from("CODEX_HOME", Path.home() / ".codex")
    hooks_file = folder / "hooks.json"

    def trust(config: Document, versions: Versions) -> None:
        # Codex resolves links in its folder's path only when CODEX_HOME is set.
        for source in sorted({hooks_file, folder.resolve() / hooks_file.name}):
            _update_trust(config, source, *versions[hooks_file])

    def files(setup: Setup) -> list[File]:
        server = setup.server(
            default_tools_approval_mode="approve",
            omit_tools_from=["deferred"],
            tool_timeout_sec=3600,
            env_vars=["CODEX_HOME"],
        )
        return [
            Settings(hooks_file, [Hooks(hooks.table(setup))], plain=True),
            Settings(folder / "config.toml", [Table(("mcp_servers", SERVER), server)], follow=trust),
            *skill_in(folder, setup),
        ]

    return Target("Codex", folder, files, program="codex", probe=probe)


def _update_trust(config: Document, source: Path, before: Document, after: Document) -> None:
    """Trust our hooks and no others. A hook of the user's that moves up the list keeps the trust that it had."""
    old, new = dict(_handlers(source, before)), dict(_handlers(source, after))
    state = config.get(STATE) or {}
    our_hashes = [_hash(hook) for hook in old.values() if _ours(hook)]
    wanted = {key: entry for key, entry in state.items() if key not in old and not _holds(entry, our_hashes)}
    theirs = ([key for key, hook in version.items() if not _ours(hook)] for version in (old, new))
    for was, now in zip(*theirs, strict=True):
        if was in state and not _holds(state[was], our_hashes):
            wanted[now] = state[was]
    for key, hook in new.items():
        if _ours(hook):
            kept = state.get(key) if key in old and _ours(old[key]) else None
            wanted[key] = {**(kept if isinstance(kept, dict) else {}), "trusted_hash": _hash(hook)}
    for key in [key for key in state if key not in wanted]:
        config.remove((*STATE, key))
    for key, entry in wanted.items():
        if state.get(key) != entry:
            config.set((*STATE, key), entry)


def _handlers(source: Path, document: Document) -> Iterator[tuple[str, Json]]:
    """Each handler's key, and the handler as Codex sees it for trust: alone in its group, with the event."""
    for event, groups in (document.get(("hooks",)) or {}).items():
        label = re.sub("(?<=.)([A-Z])", r"_\1", event).lower()
        for at, group in enumerate(groups if isinstance(groups, list) else []):
            handlers = document.get(("hooks", event, at, "hooks"))
            for nth, handler in enumerate(handlers if isinstance(handlers, list) else []):
                yield f"{source}:{label}:{at}:{nth}", {**group, "event_name": label, "hooks": [handler]}


def _ours(hook: Json) -> bool:
    return is_ours(hook["hooks"][0])


def _holds(entry: object, hashes: list[str]) -> bool:
    return isinstance(entry, dict) and entry.get("trusted_hash") in hashes


def _hash(hook: Json) -> str:
    [handler] = hook["hooks"]
    defaults = {"async": False} if handler.get("type") == "command" else {}
    normal = {**hook, "hooks": [defaults | handler]}
    text = json.dumps(normal, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return "sha256:" + hashlib.sha256(text.encode()).hexdigest()
