"""Codex as a job, over a private app-server. Its sandbox enforces the access; what would leave the sandbox is asked."""

import asyncio
import os
from typing import Any

import tomli

from agent_bridge.clients import SERVER
from agent_bridge.clients.codex import data_folder, rollout, sandbox
from agent_bridge.clients.codex.rpc import Rpc
from agent_bridge.clients.driver import ClientFailed, Driver, Host, Json, ask_for, denial
from agent_bridge.model.jobs import Ask, Plan
from agent_bridge.model.sessions import Access
from agent_bridge.model.text import one_line

# Each of these can act outside the sandbox, or approve in our place.
UNSANDBOXED = ("hooks", "plugins", "apps", "computer_use", "browser_use")
# The job's access decides these, whatever the user's chosen profile says.
ACCESS_KEYS = ("sandbox_mode", "sandbox_workspace_write", "approval_policy", "approvals_reviewer")
PERMISSIONS = "agent-bridge"
METHOD_NOT_FOUND = -32601


class Codex(Driver):
    program = "codex"
    choices = ("effort", "profile")
    session_variables = ("CODEX_THREAD_ID", "CODEX_SESSION_ID", "CODEX_SANDBOX.*", "CODEX_CI")

    def __init__(self, host: Host, plan: Plan) -> None:
        super().__init__(host, plan)
        self.thread = ""
        self.sandbox = sandbox.built_in(plan)
        self._rpc = Rpc(self.write, ClientFailed)
        self._requests: dict[Any, asyncio.Task[None]] = {}
        self._patches: dict[str, list[Json]] = {}  # a request to change files has no diff, but its item has
        self._starting = 0
        self._turns: dict[str, bool] = {}  # and whether each has ended
        self._answer = ""

    @staticmethod
    def idle_arguments(access: Access) -> list[str]:
        return ["app-server", *(f"--disable={name}" for name in UNSANDBOXED if access != "edit")]

    def arguments(self, env: dict[str, str]) -> list[str]:
        return self.idle_arguments(self.plan.access)

    async def open(self) -> str:
        plan = self.plan
        self.host.spawn(self._listen())
        await self._rpc.initialize(capabilities={"experimentalApi": True})
        options = {"cwd": self.folder, "permissions": PERMISSIONS, "model": plan.model or None}
        asks = plan.access != "read" or plan.commands
        options |= {"approvalPolicy": "on-request" if asks else "never", "approvalsReviewer": "user"}
        source = {"threadId": plan.resume or plan.fork, "excludeTurns": True} if plan.resume or plan.fork else {}
        method = "thread/resume" if plan.resume else "thread/fork" if plan.fork else "thread/start"
        started = await self._rpc.call(method, config=await self._config(), **options, **source)
        self.thread = str(started["thread"]["id"])
        return self.thread

    async def _config(self) -> Json:
        ours = {"command": self.server[0], "args": self.server[1:], "enabled": True, "required": True}
        ours |= {"default_tools_approval_mode": "approve", "omit_tools_from": ["deferred"], "tool_timeout_sec": 3600}
        theirs = await self._rpc.call("config/read", cwd=self.folder, includeLayers=True)
        chosen = self._chosen_profile()
        # What the chosen profile keeps Codex from reading holds too.
        settings = theirs["config"]
        settings["permissions"] = (settings.get("permissions") or {}) | chosen.pop("permissions", {})
        settings["default_permissions"] = chosen.pop("default_permissions", settings.get("default_permissions"))
        servers = chosen.pop("mcp_servers", {})
        if self.plan.access != "edit":  # servers run outside the sandbox
            servers = {name: {"enabled": False} for name in settings.get("mcp_servers") or {}}
            chosen = {key: value for key, value in chosen.items() if key not in ("features", *UNSANDBOXED)}
        if self.plan.effort:
            chosen["model_reasoning_effort"] = self.plan.effort
        return chosen | {
            "mcp_servers": servers | {SERVER: ours},
            "permissions": {PERMISSIONS: sandbox.profile(self.plan, theirs, os.path.join(self.host.home, "token"))},
            "default_permissions": PERMISSIONS,
        }

    def _chosen_profile(self) -> Json:
        """Read the file that `codex --profile` would. An app-server does not take that option."""
        if not self.plan.profile:
            return {}
        path = data_folder(os.environ) / f"{self.plan.profile}.config.toml"
        try:
            found = tomli.loads(path.read_text("utf-8-sig"))
        except (OSError, ValueError) as error:
            raise ClientFailed(f"Codex's profile {self.plan.profile!r} cannot be read from {path}: {error}") from None
        return {key: value for key, value in found.items() if key not in ACCESS_KEYS}

    def say(self, text: str) -> None:
        self._starting += 1
        self.host.spawn(self._start_turn(self._rpc.call("turn/start", threadId=self.thread, input=[_text(text)])))

    async def _start_turn(self, reply: "asyncio.Future[Json]") -> None:
        self._turns.setdefault((await reply)["turn"]["id"], False)
        self._starting -= 1
        self._rest()

    def _rest(self) -> None:
        if not self._starting and all(self._turns.values()):
            self.host.rests()

    async def _listen(self) -> None:
        async for message in self.messages():
            if self._rpc.take(message):
                continue
            match message:
                case {"id": id, "method": method}:
                    self._requests[id] = self.host.spawn(self._serve(id, method, message.get("params") or {}))
                case {"method": method, "params": dict(params)}:
                    self._hear(method, params)

    def _hear(self, method: str, params: Json) -> None:
        ours = params.get("threadId") == self.thread  # or else a subagent's
        match method, params:
            case "item/started", {"item": {"type": "fileChange", "id": id, "changes": changes}}:
                self._patches[id] = changes
                self.host.show(f"[edit] {', '.join(change['path'] for change in changes)}\n")
            case "item/started", {"item": {"type": "commandExecution", "command": command}}:
                self.host.show(f"[shell] {one_line(command, 200)}\n")
            case "item/started", {"item": {"type": "mcpToolCall", "server": server, "tool": tool}}:
                self.host.show(f"[{server}.{tool}]\n")
            case "item/completed", {"item": {"type": "userMessage", "content": [{"text": text}]}}:
                self.host.took(text)
            case "item/completed", {"item": {"type": "agentMessage", "text": text}} if ours:
                self._answer = text
                self.host.show(text + "\n")
            # A thread that is resumed repeats its last usage.
            case "thread/tokenUsage/updated", {"tokenUsage": {"last": last}, "turnId": turn} if (
                turn in self._turns or not ours
            ) and self._turns:
                self.host.used(last["inputTokens"], last["outputTokens"])
            case "account/rateLimits/updated", {"rateLimits": limits}:
                self.host.has_used(rollout.allowance_in(limits))
            case "serverRequest/resolved", {"requestId": id} if id in self._requests:
                self._requests.pop(id).cancel()
            case "turn/started", {"turn": turn} if ours:
                self._turns.setdefault(turn["id"], False)
            case "turn/completed", {"turn": turn} if ours:
                self._completed(turn)

    def _completed(self, turn: Json) -> None:
        self._turns[turn["id"]] = True
        if turn["status"] == "completed":
            self.host.answered(self._answer)
            self._answer = ""
            self._rest()
            return
        error = turn.get("error") or {}
        limited = "LimitExceeded" in str(error.get("codexErrorInfo")) or "429" in str(error.get("codexErrorInfo"))
        self.host.rests("blocked" if limited else "failed", error.get("message") or f"Its turn was {turn['status']}.")

    async def _serve(self, id: Any, method: str, params: Json) -> None:
        if not (ask := self._ask(method, params)):
            self.write({"id": id, "error": {"code": METHOD_NOT_FOUND, "message": "Nobody attends this job."}})
            return
        verdict = await self.host.ask(ask)
        if not verdict.allowed:
            self.say(denial(ask.tool, verdict))
        word = "accept" if verdict.allowed else "decline"
        self._requests.pop(id, None)
        self.write({"id": id, "result": {"action": word, "content": {}} if ask.kind == "tool" else {"decision": word}})

    def _ask(self, method: str, params: Json) -> Ask | None:
        request = {key: value for key, value in params.items() if not key.endswith(("Id", "AtMs")) and value}
        meta = params.get("_meta") or {}
        if method == "item/commandExecution/requestApproval":
            return ask_for("command", "shell", params.get("command") or "", request, self.sandbox)
        if method == "item/fileChange/requestApproval":
            changes = self._patches.get(params["itemId"], [])
            detail = "\n".join(f"{each['kind']['type']} {each['path']}\n{each['diff']}" for each in changes)
            return ask_for("edit", "apply_patch", detail, request | {"changes": changes}, self.sandbox)
        if method == "mcpServer/elicitation/request" and meta.get("codex_approval_kind") == "mcp_tool_call":
            tool = f"{params['serverName']}.{meta.get('tool_name', '')}"
            return ask_for("tool", tool, "", request, self.sandbox, exact="tool_params" in meta)
        return None


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


DRIVER = Codex
