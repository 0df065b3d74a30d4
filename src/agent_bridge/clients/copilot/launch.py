"""Copilot CLI as a job, over the JSON-RPC protocol of its SDK.

Saved approvals and hooks of the user's can allow a call before any prompt, and over ACP nothing comes before them. This
protocol has a callback before each call, whose refusal beats them all. A `read` job also lacks the tools that edit.
"""

import asyncio
import itertools
import os
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

import msgspec

from agent_bridge.clients import SERVER, calls, records
from agent_bridge.clients.copilot import EDITING_TOOLS, SESSION_VARIABLE
from agent_bridge.clients.copilot.provider import own_provider
from agent_bridge.clients.copilot.signs import error_text
from agent_bridge.clients.driver import ClientFailed, Driver, Host, Json, ask_for, diff, new_uuid
from agent_bridge.model.jobs import AskKind, Plan, Verdict
from agent_bridge.model.text import one_line

READING = ("view", "grep", "rg", "glob")
SHELLS = ("bash", "powershell")
SHELL_HELPERS = tuple(f"{verb}_{shell}" for verb in ("read", "stop", "list") for shell in SHELLS)
# A subagent's own calls come through the callback too.
HARMLESS = (*READING, *SHELL_HELPERS, "task", "read_agent", "list_agents", "skill", "report_intent", "task_complete")
PROMPT_KINDS: dict[str, AskKind] = {"shell": "command", "write": "edit", "read": "read"}


class Copilot(Driver):
    program = "copilot"
    choices = ("effort",)
    session_variables = (SESSION_VARIABLE, "COPILOT_CLI", "COPILOT_LOADER_PID", "COPILOT_PROJECT_DIR")

    def __init__(self, host: Host, plan: Plan) -> None:
        super().__init__(host, plan)
        self.session = plan.resume
        self._our_tools = [f"{SERVER}-{tool}" for tool in plan.tools]
        self._numbers = itertools.count(1)
        self._replies: dict[int, asyncio.Future[Json]] = {}
        self._unread: list[str] = []
        self._error: Json = {}

    def arguments(self, env: dict[str, str]) -> list[str]:
        env.pop("COPILOT_ALLOW_ALL", None)
        return ["--headless", "--stdio", "--no-auto-update"]

    async def open(self) -> str:
        self.host.spawn(self._listen())
        plan = self.plan
        server = {"type": "stdio", "command": self.server[0], "args": self.server[1:], "tools": ["*"]}
        settings: Json = {
            "clientName": "agent-bridge",
            "workingDirectory": self.folder,
            "mcpServers": {SERVER: server},
            "streaming": True,
            "hooks": True,
            "requestPermission": True,
            "enableConfigDiscovery": plan.access != "read",  # of the user's other servers
        }
        if plan.access == "read":
            # Each command comes through the callback, and the daemon allows those of git's that only look.
            settings["availableTools"] = [*READING, *SHELLS, *SHELL_HELPERS, *self._our_tools]
        if plan.effort:
            settings["reasoningEffort"] = plan.effort
        if model := plan.model or os.environ.get("COPILOT_MODEL"):
            settings["model"] = model
        if provider := own_provider(os.environ):
            settings["provider"] = provider
        await self._call("connect")
        if plan.fork:
            self.session = (await self._call("sessions.fork", sessionId=plan.fork))["sessionId"]
        method = "session.resume" if self.session else "session.create"
        self.session = self.session or new_uuid()
        await self._call(method, sessionId=self.session, **settings)
        return self.session

    def say(self, text: str) -> None:
        self._unread.append(text)
        self.host.spawn(self._send(text))

    async def _send(self, text: str) -> None:
        await self._call("session.send", sessionId=self.session, prompt=text, mode="immediate")

    def write(self, message: Json) -> None:
        body = msgspec.json.encode({"jsonrpc": "2.0", **message})
        self.stdin.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    async def messages(self) -> AsyncIterator[Json]:
        with suppress(asyncio.IncompleteReadError):  # the client has gone, and how it ended says more
            async for line in self.stdout:
                if line.startswith(b"Content-Length:"):
                    await self.stdout.readuntil(b"\r\n")
                    yield records.decode(await self.stdout.readexactly(int(line.partition(b":")[2]))) or {}

    async def _call(self, method: str, **params: Any) -> Json:
        number = next(self._numbers)
        self._replies[number] = asyncio.get_running_loop().create_future()
        self.write({"id": number, "method": method, "params": params})
        reply = await self._replies[number]
        if "error" in reply:
            raise ClientFailed(reply["error"]["message"])
        return reply.get("result") or {}

    async def _listen(self) -> None:
        async for message in self.messages():
            match message:
                case {"method": "session.event", "params": {"event": event}}:
                    self._event(event)
                case {"method": "hooks.invoke", "id": id, "params": params}:
                    self.host.spawn(self._answer_callback(id, params))
                case {"method": method, "id": id}:
                    self.write({"id": id, "error": {"code": -32601, "message": f"{method} is not offered"}})
                case {"id": id} if id in self._replies:
                    self._replies.pop(id).set_result(message)

    def _event(self, event: Json) -> None:
        data = event.get("data") or {}
        match event["type"]:
            case "permission.requested" if not data.get("resolvedByHook"):
                self.host.spawn(self._answer_prompt(data["requestId"], data["permissionRequest"]))
            case "assistant.usage":
                self.host.used(data.get("inputTokens") or 0, data.get("outputTokens") or 0)
            case _ if event.get("agentId"):  # a subagent's
                pass
            case "user.message" if data["content"] in self._unread:
                self._unread.remove(data["content"])
                self.host.took(data["content"])
            case "assistant.message":
                self._show(data)
            case "session.error":
                self._error = data
            case "session.idle":
                self._rest()

    def _show(self, message: Json) -> None:
        self._error = {}
        if message["content"]:
            self.host.show(message["content"] + "\n")
        for request in message.get("toolRequests") or []:
            self.host.show(f"[{one_line(calls.call(request['name'], request.get('arguments')).text, 200)}]\n")
        if not message.get("toolRequests"):
            self.host.answered(message["content"])

    def _rest(self) -> None:
        if "No GitHub OAuth token" in self._error.get("message", ""):
            self.host.rests("failed", f"Copilot CLI is not logged in. Run `copilot login`. {self._error['message']}")
        elif self._error:
            limited = self._error.get("errorType") in ("quota", "rate_limit")
            self.host.rests("blocked" if limited else "failed", error_text(self._error))
        elif not self._unread:
            self.host.rests()

    async def _answer_callback(self, id: object, params: Json) -> None:
        output: Json = {}
        if params["hookType"] == "preToolUse":
            tool, given = params["input"]["toolName"], params["input"].get("toolArgs")
            if verdict := await self._permit(tool, given):
                output["permissionDecision"] = "allow" if verdict.allowed else "deny"
                output["permissionDecisionReason"] = verdict.reason
        self.write({"id": id, "result": {"output": output}})

    async def _permit(self, tool: str, given: object) -> Verdict | None:
        """Decide on a call before the client does. None leaves it to the client, which may then prompt."""
        if tool in self._our_tools:
            return Verdict(True)
        if isinstance(given, str):
            given = records.decode(given.encode()) or given
        if tool in HARMLESS or (self.plan.access == "edit" and tool not in EDITING_TOOLS):
            return None
        kind: AskKind = "command" if tool in SHELLS else "edit" if tool in EDITING_TOOLS else "tool"
        paths = calls.call(tool, given).files
        if self.plan.access == "edit" and paths and all(map(self.is_inside, paths)):
            return Verdict(True)
        return await self.host.ask(ask_for(kind, tool, _detail(kind, given), {"tool": tool, "input": given}))

    async def _answer_prompt(self, id: str, request: Json) -> None:
        request.pop("toolCallId", None)
        kind = PROMPT_KINDS.get(request["kind"], "tool")
        detail = request.get("fullCommandText") or request.get("diff") or request.get("path") or ""
        verdict = await self.host.ask(ask_for(kind, request.get("toolName") or request["kind"], detail, request))
        result = {"kind": "approve-once"} if verdict.allowed else {"kind": "reject", "feedback": verdict.reason}
        method = "session.permissions.handlePendingPermissionRequest"
        await self._call(method, sessionId=self.session, requestId=id, result=result)


def _detail(kind: AskKind, given: object) -> str:
    match kind, given:
        case ("command", {"command": str(text)}) | ("edit", str(text)):
            return text
        case "edit", {"path": str(path), "old_str": str(old), "new_str": str(new)}:
            return diff(path, old, new)
        case "edit", {"path": str(path), "file_text": str(new)}:
            return diff(path, "", new)
    return ""


DRIVER = Copilot
