"""Kimi Code as a job, over ACP.

In a git checkout it writes files unasked, and the user's rules can allow any command. But where the other end offers
to, it has that end write its files and run its commands. So we offer, and each write and command passes through here.
"""

import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from agent_bridge.clients import SERVER, records
from agent_bridge.clients.acp_driver import AcpDriver
from agent_bridge.clients.driver import ClientFailed, Host, Json, ask_for, diff
from agent_bridge.clients.kimi_code import SESSION_VARIABLE, WIRE, data_folder, find_transcript, settings, usage
from agent_bridge.clients.kimi_code.terminals import Terminal
from agent_bridge.model.jobs import AskKind, Plan, Verdict
from agent_bridge.model.transcript import Bookmark, Facts

DISABLED = "KIMI_CODE_TOOLS_DISABLED"
# Nobody is there for a question, and the end of a turn is the end of the work.
UNATTENDED = ["AskUserQuestion", "EnterPlanMode", "ExitPlanMode", "CronCreate", "CreateGoal"]
OTHER_SERVERS = f"mcp__!({SERVER}__*)"
BEYOND_READING = ["Write", "Edit", "Agent", "AgentSwarm", "FetchURL", "WebSearch"]
CONVERSATION = (b'{"type":"turn.', b'{"type":"context.')  # how the lines that a fork needs begin
DENIED = -32603


class KimiCode(AcpDriver):
    program = "kimi"
    session_variables = (SESSION_VARIABLE, "KIMI_CODE_WORKSPACE_ID")
    joins_turns = queues_prompts = False

    def __init__(self, host: Host, plan: Plan) -> None:
        super().__init__(host, plan)
        self.capabilities = {"fs": {"writeTextFile": True}, "terminal": plan.access != "edit"}
        self._env: dict[str, str] = {}
        self._begun: dict[str, Json] = {}  # the first update of each call, which has its kind and its arguments
        self._allowed: Counter[str] = Counter()  # commands that were allowed at a prompt, and have yet to run
        self._retries: dict[Path, tuple[Verdict, list[Path]]] = {}  # denied writes, and the folders they lacked
        self._unwanted: list[Path] = []  # folders that were made for a denied write, the innermost first
        self._terminals: dict[str, Terminal] = {}
        self._counted: dict[Path, Bookmark] = {}

    def arguments(self, env: dict[str, str]) -> list[str]:
        # The variable replaces the list in the user's settings.
        theirs = env.get(DISABLED) or ",".join(settings.load(data_folder(env)).get("tools", {}).get("disabled", []))
        disabled = [theirs, *UNATTENDED]
        if self.plan.access != "edit":
            disabled.append(OTHER_SERVERS)
        if self.plan.access == "read":
            disabled += BEYOND_READING  # it keeps Bash, for the git commands that the daemon allows
        env[DISABLED] = ",".join(disabled)
        self._env = env
        return ["acp"]

    async def fork(self, place: Json) -> str:
        """Copy the conversation into a new session. Its own fork refuses an open session, and cannot change folder."""
        folder = data_folder(self._env)
        if not (source := find_transcript(folder, self.plan.fork)):
            raise ClientFailed(f"It has no transcript of {self.plan.fork} in {folder}.")
        session = str((await self.call("session/new", **place))["sessionId"])
        await self.call("session/close", sessionId=session)
        if not (copy := find_transcript(folder, session)):
            raise ClientFailed(f"It kept no transcript of the new session in {folder}.")
        with source.open("rb") as lines, copy.open("ab") as output:
            output.writelines(line for line in lines if line.startswith(CONVERSATION) and line.endswith(b"\n"))
        self.opened = await self.call("session/load", sessionId=session, **place)
        return session

    async def restrict(self) -> None:
        self._new_tokens()
        await self.call("session/set_mode", sessionId=self.session, modeId="default")
        if self.plan.model:
            await self.choose_model(self.plan.model)

    def count(self, usage: Json) -> None:
        """Its replies give no usage, but its transcripts do."""
        self.host.used(*self._new_tokens())

    def _new_tokens(self) -> tuple[int, int]:
        read = written = 0
        if main := find_transcript(data_folder(self._env), self.session):
            for path in main.parents[1].glob(f"*/{WIRE}"):
                for request in filter(None, usage.read(str(path), self._counted.setdefault(path, Bookmark(Facts())))):
                    read += request.input_tokens + request.cache_read_tokens + request.cache_write_tokens
                    written += request.output_tokens
        return read, written

    def observe(self, update: Json) -> None:
        call = update.get("toolCallId", "")
        if update.get("status") in ("completed", "failed"):
            self._begun.pop(call, None)
            while self._unwanted:
                with suppress(OSError):
                    self._unwanted.pop(0).rmdir()
        elif call:
            self._begun[call] = self._begun.get(call, {}) | update

    async def whole_call(self, call: Json) -> Json:
        """A request has the tool's name as its title, and for a command the command as its first text."""
        kind, given = "other", _first_text(self._begun.get(call["toolCallId"], {}))
        arguments = records.decode(given.encode()) or {}
        if call["title"] == "Bash":
            kind, arguments = "execute", arguments or {"command": _first_text(call)}
        elif call["title"] in ("Write", "Edit"):
            kind = "edit"
        elif call["title"] in ("Read", "ReadMediaFile", "Grep", "Glob"):
            kind = "read"
        return call | {"kind": kind, "rawInput": arguments}

    def needs_no_answer(self, kind: AskKind, call: Json) -> bool:
        """A write is asked about later, when its content comes, unless the job may make it."""
        if kind == "edit":
            return self.plan.access != "edit" or not self.is_inside(str(call["rawInput"].get("path", "")))
        if kind == "command":  # one for another folder is asked about when it comes with its `cd`
            return self.plan.access != "edit" and bool(call["rawInput"].get("cwd"))
        return bool(call["title"].startswith(f"mcp__{SERVER}__"))

    async def ask_about(self, kind: AskKind, call: Json) -> bool:
        allowed = await super().ask_about(kind, call)
        if allowed and kind == "command":
            self._allowed[call["rawInput"].get("command", "")] += 1
        return allowed

    async def serve(self, method: str, params: Json) -> Json:
        if method == "fs/write_text_file":
            await self._write_file(Path(params["path"]), params["content"])
            return {}
        if method == "terminal/create":
            return {"terminalId": await self._start_command(params)}
        if not (terminal := self._terminals.get(params.get("terminalId", ""))):
            return await super().serve(method, params)
        if method == "terminal/output":
            return terminal.output()
        if method == "terminal/wait_for_exit":
            return await terminal.wait()
        terminal.kill()
        if method == "terminal/release":
            del self._terminals[params["terminalId"]]
        return {}

    async def _write_file(self, path: Path, content: str) -> None:
        """If a write fails and its folder is missing, Kimi Code makes the folder itself and tries once more."""
        if path in self._retries:
            verdict, made = self._retries.pop(path)
            self._unwanted += made  # while they are missing, the model would not be told the reason
            _require(verdict)
        if not (self.plan.access == "edit" and self.is_inside(str(path))):
            old = path.read_text("utf-8", "replace") if path.is_file() else ""
            request = {"path": str(path), "content": content}
            verdict = await self.host.ask(ask_for("edit", "Write", diff(str(path), old, content), request))
            if not verdict.allowed and (missing := [folder for folder in path.parents if not folder.exists()]):
                self._retries[path] = verdict, missing
            _require(verdict)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode())

    async def _start_command(self, request: Json) -> str:
        """Kimi Code puts `cd FOLDER &&` before the model's command."""
        line = request["args"][-1]
        command = line.removeprefix("cd '" + self.folder.replace("'", "'\\''") + "' && ")
        if self._allowed[command]:
            self._allowed[command] -= 1
        else:
            _require(await self.host.ask(ask_for("command", "shell", command, {"command": line})))
        id = os.urandom(8).hex()
        self._terminals[id] = await Terminal.start(request, self._env, self.folder)
        return id


def _require(verdict: Verdict) -> None:
    from acp import RequestError

    if not verdict.allowed:
        raise RequestError(DENIED, verdict.reason)


def _first_text(call: Json) -> str:
    match call:
        case {"content": [{"content": {"text": str(text)}}, *_]}:
            return text
    return ""


DRIVER = KimiCode
