"""Reading Kimi Code's config.toml, and our own lines in it."""

from contextlib import suppress
from pathlib import Path

import tomli

from agent_bridge.clients import records
from agent_bridge.clients.target import Json, is_ours
from agent_bridge.clients.waiter import OPTION

FILE = "config.toml"


def load(folder: Path) -> Json:
    with suppress(OSError, ValueError):  # the client reports such a file itself
        return tomli.loads((folder / FILE).read_text("utf-8-sig"))
    return {}


def waiter(settings: Json) -> str:
    """Return the waiter's command exactly as the installed rule allows it, or nothing."""
    ours = [hook["command"] for hook in records.items(settings.get("hooks")) if is_ours(hook)]
    return f"{ours[0]} {OPTION}" if ours else ""


def others_see_results(settings: Json) -> bool:
    """Whether the user has a hook that may replace a tool's result. Only the last replacement would count."""
    hooks = records.items(settings.get("hooks"))
    return any(hook.get("event") == "PostToolUse" and not is_ours(hook) for hook in hooks)
