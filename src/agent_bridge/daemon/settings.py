"""Applying edits of config.toml while the daemon runs.

Nothing watches the file. Each piece of work looks at its time and size first, which takes one system call.
"""

import logging
import os
import time
from typing import TYPE_CHECKING, Any

from agent_bridge import config
from agent_bridge.core import exclusion
from agent_bridge.core.mail.posting import notify
from agent_bridge.core.sessions import identity
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.errors import BadInput
from agent_bridge.model.sessions import HUMAN, slug
from agent_bridge.store import records

if TYPE_CHECKING:
    from agent_bridge.daemon.hub import Hub

log = logging.getLogger(__name__)

NEED_RESTART = ("port", "transport")
SAVING = 1.0  # seconds for which an editor may leave the file empty or missing while it saves


class Settings(Service):
    hub: "Hub"

    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self._path = str(hub.home / config.FILE)
        self._at_start = hub.config
        self._seen: tuple[int, ...] | None = None
        self._blank_since: float | None = None
        self._problem = ""

    async def start(self) -> None:
        self.hub.refresh_config = self.refresh

    def status(self) -> dict[str, Any]:
        return {"settings": self._problem}

    def refresh(self) -> None:
        try:
            found = os.stat(self._path)
            stamp: tuple[int, ...] = (found.st_size, found.st_ino, found.st_mtime_ns, found.st_ctime_ns)
        except OSError:
            stamp = (0,)
        if stamp == self._seen:
            return
        # To fall back on the defaults in the middle of a save would skip a check, or index an excluded project.
        if not stamp[0] and self._seen and self._seen[0] and self._may_be_saving():
            return
        self._seen, self._blank_since = stamp, None
        self._load()

    def _may_be_saving(self) -> bool:
        self._blank_since = self._blank_since or time.monotonic()
        return time.monotonic() - self._blank_since < SAVING

    def _load(self) -> None:
        hub, before, problem = self.hub, self.hub.config, ""
        try:
            hub.config = config.load(hub.home)
        except BadInput as error:
            problem = f"The last good settings stay in use, because {error}"
        else:
            if waiting := [key for key in NEED_RESTART if getattr(hub.config, key) != getattr(self._at_start, key)]:
                problem = f"The new {' and '.join(waiting)} in config.toml will apply after `agent-bridge stop`."
        if problem and problem != self._problem:
            log.warning("%s", problem)
            hub.later(lambda ctx: notify(ctx, HUMAN, problem))
        self._problem = problem
        if hub.config != before:
            hub.later(lambda ctx: _apply(ctx, before))


def _apply(ctx: Context, before: config.Config) -> None:
    """Act on the settings that are not simply read when they are needed."""
    if ctx.config.human != before.human:
        identity.name_human(ctx, slug(ctx.config.human))
    if ctx.config.search != before.search:
        exclusion.drop_prompts(ctx)
    ctx.hub.due(0)
    # After each commit the daemon looks at the queue of jobs, for which there may be more room now.
    records.set_fact(ctx.tx, "settings changed", ctx.now)
