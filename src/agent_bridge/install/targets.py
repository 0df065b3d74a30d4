"""Every install target, and which of them are on this machine."""

import os
import shutil

from agent_bridge import clients
from agent_bridge.clients import others
from agent_bridge.clients.target import Target
from agent_bridge.install.desktop import desktop_targets


def all_targets() -> dict[str, Target]:
    return client_targets() | desktop_targets()


def client_targets() -> dict[str, Target]:
    return {name: module.target() for name, module in clients.parts("install").items()} | others.targets()


def program_path(target: Target) -> str | None:
    return shutil.which(target.program) if target.program else None


def is_present(target: Target) -> bool:
    return bool(program_path(target)) or any(map(os.path.exists, target.signs or [target.folder]))
