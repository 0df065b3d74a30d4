"""The rows of a long list of sessions, which callers share.

A row is dear, because the session's client is asked about it. So a row of a long list is kept until the store says
something new of its session, and for a second at most: what a client does without telling us can show that late.
"""

from agent_bridge.core import exclusion
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.store import sessions
from agent_bridge.views.sessions import SessionView, view

LONG = 12  # rows
KEPT_FOR = 1.0  # seconds


class SessionList(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self._rows: dict[int, SessionView] = {}
        self._begun_at = 0.0

    def views(self, ctx: Context, ids: list[int]) -> list[SessionView]:
        """Return the rows of these sessions. They must not be changed."""
        if len(ids) < LONG or exclusion.may_hide(ctx):  # what is hidden depends on the caller
            return [view(ctx, sessions.get(ctx.tx, id)) for id in ids]
        if not (sessions.report_changes(ctx.tx, self._drop) and 0 <= ctx.now - self._begun_at < KEPT_FOR):
            self._rows, self._begun_at = {}, ctx.now
        for id in ids:
            if id not in self._rows:
                self._rows[id] = view(ctx, sessions.get(ctx.tx, id))
        return [self._rows[id] for id in ids]

    def _drop(self, session: int) -> None:
        self._rows.pop(session, None)
