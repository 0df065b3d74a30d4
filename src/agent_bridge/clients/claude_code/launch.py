"""Claude Code as a job, over its stream-json control protocol.

Allow rules and hooks of the user's can approve a call before any prompt. So a job has a hook of ours before each
call, whose refusal beats them all, and a `read` job does not have the tools that edit files.
"""

import asyncio
from contextlib import suppress
from pathlib import Path

import msgspec

from agent_bridge.clients import SERVER
from agent_bridge.clients.driver import ClientFailed, Driver, Host, Json, ask_for, diff, new_uuid
from agent_bridge.model.jobs import AskKind, Plan, Verdict
from agent_bridge.model.limits import Allowance, fullest
from agent_bridge.model.text import one_line

READING = ("Read", "Grep", "Glob")
# A subagent's own calls come through the hook too.
HARMLESS = (*READING, "Agent", "ToolSearch", "TodoWrite", "TaskCreate", "TaskUpdate", "TaskGet", "TaskList")
EDITING = ("Write", "Edit", "MultiEdit", "NotebookEdit")
KINDS: dict[AskKind, tuple[str, ...]] = {"command": ("Bash", "PowerShell"), "read": READING, "edit": EDITING}
WITH_HOOKS = {"CLAUDE_CODE_SIMPLE": "0"}  # `claude --bare` sets it for all that it starts, and it turns hooks off
PERIODS = {"five_hour": 5 * 3600, "seven_day": 7 * 86_400}
HOOK_SECONDS = 2_000_000  # a hook that times out is passed over


class ClaudeCode(Driver):
    program = "claude"
    choices = ("effort", "profile")
    session_variables = (
        *("CLAUDECODE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR", "CLAUDE_ENV_FILE", "CLAUDE_PLUGIN_.*"),
        *("CLAUDE_CODE_.*SESSION.*", "CLAUDE_CODE_MESSAGING_.*", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_SSE_PORT"),
    )

    def __init__(self, host: Host, plan: Plan) -> None:
        super().__init__(host, plan)
        self.session = plan.resume or new_uuid()
        self.mode = "acceptEdits" if plan.access == "edit" else "manual"
        self._unread: dict[str, str] = {}
        self._requests: dict[str, asyncio.Task[None]] = {}
        self._allowed: set[str] = set()
        self._error = ""
        self._ready = asyncio.Event()

    def arguments(self, env: dict[str, str]) -> list[str]:
        plan = self.plan
        env["CLAUDE_CODE_DISABLE_BACKGROUND_TASKS"] = "1"  # the end of a turn is the end of the work
        server = {"command": self.server[0], "args": self.server[1:], "alwaysLoad": True}
        words = ["-p", "--input-format=stream-json", "--output-format=stream-json", "--verbose"]
        words += ["--replay-user-messages", "--permission-prompt-tool=stdio", f"--permission-mode={self.mode}"]
        words += [f"--mcp-config={msgspec.json.encode({'mcpServers': {SERVER: server}}).decode()}"]
        words += [f"--allowedTools=mcp__{SERVER}", "--disallowedTools=AskUserQuestion,EnterPlanMode,ExitPlanMode"]
        words += [f"--resume={plan.resume}"] if plan.resume else [f"--session-id={self.session}"]
        words += [f"--resume={plan.fork}", "--fork-session"] if plan.fork else []
        env |= WITH_HOOKS
        words += [f"--settings={msgspec.json.encode({'env': WITH_HOOKS}).decode()}"]
        chosen = {"model": plan.model, "effort": plan.effort, "agent": plan.profile}
        words += [f"--{option}={value}" for option, value in chosen.items() if value]
        if plan.access == "read":  # each command comes through the hook, and the daemon allows git's that only look
            words += [f"--tools={','.join(READING)},Bash", "--strict-mcp-config"]
        return words

    async def open(self) -> str:
        self.host.spawn(self._listen())
        hooks = {"PreToolUse": [{"hookCallbackIds": ["access"], "timeout": HOOK_SECONDS}]}
        request = {"subtype": "initialize", "hooks": hooks}
        self.write({"type": "control_request", "request_id": "open", "request": request})
        await self._ready.wait()
        return self.session

    def say(self, text: str) -> None:
        self._unread[id := new_uuid()] = text
        self.write({"type": "user", "uuid": id, "message": {"role": "user", "content": text}})

    async def _listen(self) -> None:
        async for message in self.messages():
            match message:
                case {"type": "control_response", "response": {"subtype": "success", "request_id": "open"} as reply}:
                    self._check_profile(reply.get("response") or {})
                    self._ready.set()
                case {"type": "control_response", "response": {"error": error}}:
                    self.host.rests("failed", str(error))
                case {"type": "user", "uuid": id} if id in self._unread:
                    self.host.took(self._unread.pop(id))
                case {"type": "assistant", "message": {"content": blocks}}:
                    self._error = message.get("error") or ""
                    for block in blocks:
                        self._show(block)
                case {"type": "control_request", "request_id": id, "request": request}:
                    self._requests[id] = self.host.spawn(self._answer(id, request))
                case {"type": "control_cancel_request", "request_id": id} if id in self._requests:
                    self._requests.pop(id).cancel()
                case {"type": "rate_limit_event", "rate_limit_info": {"unifiedWindows": dict(windows)}}:
                    self.host.has_used(_allowance(windows))
                case {"type": "result"}:
                    self._result(message)

    def _check_profile(self, opened: Json) -> None:
        """Claude Code passes over an agent that it does not have without a word."""
        names = [each["name"] for each in opened.get("agents") or []]
        if self.plan.profile and self.plan.profile not in names:
            raise ClientFailed(f"Claude Code has no agent {self.plan.profile!r}. It has: {', '.join(names)}.")

    def _show(self, block: Json) -> None:
        if block["type"] == "text":
            self.host.show(block["text"] + "\n")
        elif block["type"] == "tool_use":
            self.host.show(f"[{block['name']}] {one_line(' '.join(map(str, block['input'].values())), 200)}\n")

    def _result(self, result: Json) -> None:
        usage = result.get("usage") or {}
        read = sum(usage.get(f"{kind}input_tokens") or 0 for kind in ("", "cache_creation_", "cache_read_"))
        self.host.used(read, usage.get("output_tokens") or 0, result.get("total_cost_usd"))
        text = result.get("result") or "\n".join(result.get("errors") or [])
        if result.get("is_error"):
            limited = self._error in ("rate_limit", "billing_error")
            self.host.rests("blocked" if limited else "failed", text or result["subtype"])
            return
        self.host.answered(text)
        if not self._unread:
            self.host.rests()

    async def _answer(self, id: str, request: Json) -> None:
        response: Json = {}
        if request["subtype"] == "can_use_tool":
            verdict = await self._permit(request["tool_name"], request["input"], request.get("tool_use_id", ""))
            allow = {"behavior": "allow", "updatedInput": request["input"]}
            response = allow if verdict.allowed else {"behavior": "deny", "message": verdict.reason}
        elif request["subtype"] == "hook_callback" and self._beyond_access(call := request["input"]):
            verdict = await self._permit(call["tool_name"], call["tool_input"], call["tool_use_id"], call["cwd"])
            decision = {"permissionDecision": "allow" if verdict.allowed else "deny"}
            decision |= {"hookEventName": "PreToolUse", "permissionDecisionReason": verdict.reason}
            response = {"hookSpecificOutput": decision}
        self._requests.pop(id, None)
        reply = {"subtype": "success", "request_id": id, "response": response}
        self.write({"type": "control_response", "response": reply})

    def _beyond_access(self, call: Json) -> bool:
        tool, given = call["tool_name"], call["tool_input"]
        if self.plan.access != "edit":
            return tool not in HARMLESS or "isolation" in given  # which gives a subagent a branch and a folder
        path = Path(call["cwd"], Path(given.get("file_path") or given.get("notebook_path") or "").expanduser())
        return tool in EDITING and not path.resolve().is_relative_to(self.folder)

    async def _permit(self, tool: str, given: Json, call: str, cwd: str = "") -> Verdict:
        # A call that the hook has allowed can come again as a prompt.
        if tool.startswith(f"mcp__{SERVER}__") or (call and call in self._allowed):
            return Verdict(True)
        kind: AskKind = next((kind for kind, tools in KINDS.items() if tool in tools), "tool")
        request = {"tool": tool, "input": given, "cwd": cwd or self.folder}
        verdict = await self.host.ask(ask_for(kind, tool, _detail(kind, given), request, self.mode, exact=True))
        if verdict.allowed:
            self._allowed.add(call)
        return verdict


def _allowance(windows: Json) -> Allowance | None:
    periods = []
    for name, seconds in PERIODS.items():
        match windows.get(name):
            case {"utilization": int() | float() as share, "resetsAt": int() | float() as resets_at}:
                periods.append(Allowance(100 * share, seconds, resets_at))
    return fullest(periods)


def _detail(kind: AskKind, given: Json) -> str:
    match given:
        case {"command": str(command)} if kind == "command":
            return command
        case {"file_path": str(path), "old_string": str(old), "new_string": str(new)} if kind == "edit":
            return diff(path, old, new) + ("\n(wherever it occurs)" if given.get("replace_all") else "")
        case {"file_path": str(path), "content": str(new)} if kind == "edit":
            with suppress(OSError, ValueError):
                return diff(path, Path(path).read_text("utf-8") if Path(path).is_file() else "", new)
    return ""


DRIVER = ClaudeCode
