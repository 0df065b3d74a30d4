"""opencode as a job. Only an agent's own permissions beat the user's, so each access has an agent."""

import os
from contextlib import closing, suppress
from typing import Any

import msgspec

from agent_bridge.clients import SERVER
from agent_bridge.clients.acp_driver import AcpDriver
from agent_bridge.clients.driver import ClientFailed, Json
from agent_bridge.clients.opencode import data_folder

CONFIG = "OPENCODE_CONFIG_CONTENT"
# The last rule that matches wins. A subagent's requests are not forwarded, and nobody is there for a question.
_ALWAYS = {f"{SERVER}_*": "allow", "task": "deny", "question": "deny"}
_READING = {"read": {"*": "allow", "*.env": "ask", "*.env.*": "ask"}, "grep": "allow", "glob": "allow"}
PERMISSIONS: dict[str, Json] = {
    "read": {"*": "deny", **_READING, "external_directory": "ask", **_ALWAYS},
    "commands": {"*": "deny", **_READING, "external_directory": "ask", "bash": "ask", **_ALWAYS},
    "ask": {"*": "ask", **_READING, "todowrite": "allow", **_ALWAYS},
    "edit": {"edit": "allow", "external_directory": "ask", **_ALWAYS},
}
_TOKENS = "tokens_input + tokens_cache_read + tokens_cache_write, tokens_output + tokens_reasoning"


class Opencode(AcpDriver):
    program = "opencode"
    session_variables = ("OPENCODE", "AGENT", "OPENCODE_PID", "OPENCODE_CLIENT", "OPENCODE_SESSION_.*")
    _counted = 0, 0

    @property
    def rules(self) -> str:
        return "commands" if self.plan.access == "read" and self.plan.commands else self.plan.access

    def arguments(self, env: dict[str, str]) -> list[str]:
        import json5

        config = json5.loads(env.get(CONFIG) or "{}")
        config["default_agent"] = agent = f"bridge-{self.rules}"
        config.setdefault("agent", {})[agent] = {"mode": "primary", "permission": PERMISSIONS[self.rules]}
        env[CONFIG] = msgspec.json.encode(config).decode()
        env["OPENCODE_SERVER_PASSWORD"] = os.urandom(24).hex()  # it also opens an HTTP port
        return ["acp"]

    async def fork(self, place: Json) -> str:
        """A fork works in its source's folder, whichever we name."""
        row = _stored("directory", self.plan.fork)
        if self.plan.access != "read" and not (row and os.path.realpath(row[0]) == self.folder):
            raise ClientFailed("opencode keeps a fork in its source's folder, which is not this job's. Use `read`.")
        return await super().fork(place)

    def _totals(self) -> tuple[int, int]:
        return _stored(_TOKENS, self.session) or self._counted

    def count(self, usage: Json) -> None:
        """The usage in a reply is that of the turn's last step alone."""
        before, self._counted = self._counted, self._totals()
        self.host.used(self._counted[0] - before[0], self._counted[1] - before[1])

    async def restrict(self) -> None:
        self._counted = self._totals()
        await self.call("session/set_mode", sessionId=self.session, modeId=f"bridge-{self.rules}")
        if self.plan.model:
            await self.call(
                "session/set_config_option", sessionId=self.session, configId="model", value=self.plan.model
            )


def _stored(columns: str, session: str) -> Any:
    """From the session's row in the client's own database; None if it cannot be read."""
    import apsw

    path = str(data_folder(os.environ) / "opencode.db")
    with suppress(apsw.Error), closing(apsw.Connection(path, apsw.SQLITE_OPEN_READONLY)) as store:
        store.set_busy_timeout(1000)
        return store.execute(f"SELECT {columns} FROM session WHERE id = ?", (session,)).fetchone()
    return None


DRIVER = Opencode
