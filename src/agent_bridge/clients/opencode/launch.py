"""opencode as a job. Only an agent's own permissions beat the user's, so each access has an agent."""

import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from agent_bridge.clients import SERVER
from agent_bridge.clients.acp_driver import AcpDriver
from agent_bridge.clients.driver import ClientFailed, Json
from agent_bridge.clients.opencode import data_folder
from agent_bridge.clients.opencode.gate import Gate
from agent_bridge.model.jobs import AskKind

CONFIG = "OPENCODE_CONFIG_CONTENT"
# The last rule that matches wins. A subagent's requests are not forwarded, and nobody is there for a question.
_ALWAYS = {f"{SERVER}_*": "allow", "task": "deny", "question": "deny"}
_READING = {"read": {"*": "allow", "*.env": "ask", "*.env.*": "ask"}, "grep": "allow", "glob": "allow"}
# The daemon allows those that only look. On Windows there is no `Gate`, without which a shell can write.
_GIT = "deny" if sys.platform == "win32" else {"*": "deny", "git *": "ask"}
PERMISSIONS: dict[str, Json] = {
    "read": {"*": "deny", **_READING, "external_directory": "ask", "bash": _GIT, **_ALWAYS},
    "commands": {"*": "deny", **_READING, "external_directory": "ask", "bash": "ask", **_ALWAYS},
    "ask": {"*": "ask", **_READING, "todowrite": "allow", **_ALWAYS},
    "edit": {"edit": "allow", "external_directory": "ask", **_ALWAYS},
}
_TOKENS = "tokens_input + tokens_cache_read + tokens_cache_write, tokens_output + tokens_reasoning"


class Opencode(AcpDriver):
    program = "opencode"
    session_variables = ("OPENCODE", "AGENT", "OPENCODE_PID", "OPENCODE_CLIENT", "OPENCODE_SESSION_.*")
    _counted = 0, 0
    _gate: Gate | None = None

    @property
    def rules(self) -> str:
        return "commands" if self.plan.access == "read" and self.plan.commands else self.plan.access

    def arguments(self, env: dict[str, str]) -> list[str]:
        import json5

        config = json5.loads(env.get(CONFIG) or "{}")
        permissions = PERMISSIONS[self.rules]
        for theirs in (*_settings(env, self.folder), config):
            permissions = _keeping_denials(permissions, theirs.get("permission"))
        config["default_agent"] = agent = f"bridge-{self.rules}"
        config.setdefault("agent", {})[agent] = {"mode": "primary", "permission": permissions}
        if self.plan.access != "edit" and sys.platform != "win32":
            theirs_fits = os.path.basename(env.get("SHELL", "")) in ("bash", "zsh")
            self._gate = Gate(self.host.home, env, env["SHELL"] if theirs_fits else shutil.which("bash") or "/bin/sh")
            config["shell"] = str(self._gate.path)
        env[CONFIG] = msgspec.json.encode(config).decode()
        env["OPENCODE_SERVER_PASSWORD"] = os.urandom(24).hex()  # it also opens an HTTP port
        return ["acp", "--print-logs", "--log-level=ERROR"]

    async def ask_about(self, kind: AskKind, call: Json) -> bool:
        allowed = await super().ask_about(kind, call)
        command = (call.get("rawInput") or {}).get("command")
        if allowed and self._gate and isinstance(command, str):
            self._gate.let_through(command)
        return allowed

    async def call(self, method: str, **params: Any) -> Json:
        """Where it answers only that a service has failed, its log has the cause."""
        try:
            return await super().call(method, **params)
        except ClientFailed as error:
            logged = re.findall(r' error="((?:[^"\\]|\\.)*)"', self.host.stderr.decode(errors="replace"))
            if logged and "service failure" in str(error):
                raise ClientFailed(f"{logged[-1]} {error}") from None
            raise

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
            self.opened |= await self.call(
                "session/set_config_option", sessionId=self.session, configId="model", value=self.plan.model
            )


def _settings(env: dict[str, str], folder: str) -> Iterator[Json]:
    """The user's files that deny anything, the most general first."""
    import json5

    folders = [Path(env.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode")]
    folders += [each / inner for each in reversed(Path(folder, "_").parents) for inner in ("", ".opencode")]
    folders += map(Path, filter(None, [env.get("OPENCODE_CONFIG_DIR")]))
    files = [each / name for each in folders for name in ("opencode.json", "opencode.jsonc")]
    for path in (Path(env.get("OPENCODE_CONFIG", "")), *files):
        with suppress(OSError, ValueError):
            if "deny" in (text := path.read_text("utf-8-sig")):
                yield json5.loads(text)


def _keeping_denials(ours: Json, theirs: object) -> Json:
    """Our rules come last, so they would undo what the user has denied, such as reading a folder of secrets."""
    kept = dict(ours)
    for tool, rule in theirs.items() if isinstance(theirs, dict) else ():
        mine, rule = _by_pattern(ours.get(tool, ours.get("*", "deny"))), _by_pattern(rule)
        if tool != "*" and tool not in _ALWAYS and mine["*"] != "deny" and "deny" in rule.values():
            kept[tool] = mine | {
                pattern: action if action == "deny" else mine.get(pattern, mine["*"])
                for pattern, action in rule.items()
            }
    return kept


def _by_pattern(rule: Any) -> Json:
    return rule if isinstance(rule, dict) else {"*": rule}


def _stored(columns: str, session: str) -> Any:
    """From the session's row in the client's own database; None if it cannot be read."""
    import apsw

    path = str(data_folder(os.environ) / (os.environ.get("OPENCODE_DB") or "opencode.db"))
    with suppress(apsw.Error), closing(apsw.Connection(path, apsw.SQLITE_OPEN_READONLY)) as store:
        store.set_busy_timeout(1000)
        return store.execute(f"SELECT {columns} FROM session WHERE id = ?", (session,)).fetchone()
    return None


DRIVER = Opencode
