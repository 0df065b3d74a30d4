"""The permission profile of a job. It takes the place of the user's own, so it keeps whatever that one withholds."""

from pathlib import Path

from agent_bridge.clients.driver import Json
from agent_bridge.model.jobs import Plan


def built_in(plan: Plan) -> str:
    return ":workspace" if plan.access == "edit" else ":read-only"


def profile(plan: Plan, settings: Json, harmless_to_deny: str) -> Json:
    """`settings` is what `config/read` gave, with layers."""
    files, reads_all = _users_own(settings["config"])
    # A built-in profile can already read where the user's can write.
    files = _without_writes(files, "" if reads_all else "read")
    if plan.worktree:
        # The user's rules for a workspace are meant for the main checkout too. It may lie among temporary files,
        # which a job could otherwise change.
        in_workspace = files.get(":workspace_roots")
        files[plan.folder] = {".": "read"} | (in_workspace if isinstance(in_workspace, dict) else {})
    if plan.access != "edit":
        # A command that the user's rules allow would run with no sandbox, unless the sandbox denies some read. That
        # slows its start and keeps approved commands off the network, so it is done only where there are rules.
        if _has_rules(settings.get("layers") or []):
            files[harmless_to_deny] = "deny"
    elif plan.worktree or not reads_all:
        files[plan.worktree or plan.folder] = "write"
    return ({"extends": built_in(plan)} if reads_all else {}) | ({"filesystem": files} if files else {})


def _users_own(config: Json) -> tuple[Json, bool]:
    """The paths in the user's profile and those that it extends, and whether all others can be read."""
    profiles, name = dict(config.get("permissions") or {}), config.get("default_permissions") or ":workspace"
    files: Json = {}
    while found := profiles.pop(name, None):
        for path, rule in (found.get("filesystem") or {}).items():
            nearer = files.get(path)
            files[path] = rule | nearer if isinstance(rule, dict) and isinstance(nearer, dict) else nearer or rule
        name = found.get("extends")
    return files, bool(name)


def _without_writes(files: Json, instead: str) -> Json:
    changed = {
        path: _without_writes(rule, instead) if isinstance(rule, dict) else instead if rule == "write" else rule
        for path, rule in files.items()
    }
    return {path: rule for path, rule in changed.items() if rule}


def _has_rules(layers: list[Json]) -> bool:
    """Rules lie beside a layer of its settings, and are read once, as a thread starts. No layers means unknown."""
    sources = [layer["name"] for layer in layers]
    folders = [Path(each["dotCodexFolder"]) for each in sources if "dotCodexFolder" in each]
    folders += [Path(each["file"]).parent for each in sources if "file" in each]
    return not folders or any(any(each.glob("rules/*")) for each in folders)
