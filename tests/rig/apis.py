"""The model APIs: how each spells a request, a reply and a spent quota."""

import json
import re
import time
import uuid

from tests.rig.script import Call, Native, Piece, Request, Say, Shell, Write


def fresh(prefix):
    return prefix + uuid.uuid4().hex[:20]


def flat(content):
    """The text of a string, or of a list of parts."""
    if isinstance(content, list):
        return "\n".join(flat(part) for part in content)
    return content.get("text", "") if isinstance(content, dict) else content or ""


class Anthropic:
    path = "/v1/messages"

    def read(self, headers, body):
        pieces = [Piece("system", flat(body.get("system")))]
        for message in body["messages"]:
            content = message["content"]
            for block in [{"text": content}] if isinstance(content, str) else content:
                if block.get("type") == "tool_result":
                    pieces.append(Piece("tool", flat(block.get("content"))))
                else:
                    pieces.append(Piece(message["role"], flat(block)))
        request = Request("claude-code", headers.get("X-Claude-Code-Session-Id", ""), pieces, body)
        if "create a detailed summary of the conversation" in request.text:
            request.side = "summary"
        elif not body.get("tools"):
            request.side = "title"
        return request

    def native(self, step):
        match step:
            case Call():
                return Native(f"mcp__bridge__{step.tool}", step.arguments)
            case Shell():
                return Native("Bash", {"command": step.command, **step.options})
            case Write():
                return Native("Write", {"file_path": str(step.path), "content": step.text})
        return step

    def events(self, step, request):
        if isinstance(step, Say):
            block, delta, stop = {"type": "text", "text": ""}, {"type": "text_delta", "text": step.text}, "end_turn"
        else:
            block = {"type": "tool_use", "id": fresh("toolu_"), "name": step.name, "input": {}}
            delta, stop = {"type": "input_json_delta", "partial_json": json.dumps(step.arguments)}, "tool_use"
        usage = {"input_tokens": 10, "output_tokens": 5}
        message = {"id": fresh("msg_"), "type": "message", "role": "assistant", "content": [], "usage": usage}
        return [
            {"type": "message_start", "message": message | {"model": request.body["model"]}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
            {"type": "message_stop"},
        ]

    def limit(self):
        return {"type": "error", "error": {"type": "rate_limit_error", "message": "You have reached your usage limit."}}


class Responses:
    path = "/v1/responses"

    def read(self, headers, body):
        pieces = [Piece("system", flat(body.get("instructions")))]
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind == "message":
                pieces.append(Piece(item["role"], flat(item["content"])))
            elif kind == "agent_message":
                pieces.append(Piece("user", json.dumps(item["content"])))
            elif kind.endswith("_output"):
                pieces.append(Piece("tool", flat(item.get("output"))))
            elif kind.endswith("_call"):
                pieces.append(Piece("assistant", ""))
        request = Request("codex", headers.get("thread-id", ""), pieces, body)
        if "CONTEXT CHECKPOINT COMPACTION" in request.text:
            request.side = "summary"
        elif (body.get("text") or {}).get("format"):
            request.side = "title"
        return request

    def native(self, step):
        """The default models reach every tool from JavaScript."""
        match step:
            case Call():
                call = f"mcp__bridge__{step.tool}({json.dumps(step.arguments)})"
                return Native("exec", f"for (const part of (await tools.{call}).content) text(part.text)")
            case Shell():
                arguments = json.dumps({"cmd": step.command, "login": False, **step.options})
                return Native("exec", f"text((await tools.exec_command({arguments})).output)")
            case Write():
                lines = "".join(f"+{line}\n" for line in step.text.splitlines())
                patch = f"*** Begin Patch\n*** Add File: {step.path}\n{lines}*** End Patch"
                return Native("exec", f"text(await tools.apply_patch({json.dumps(patch)}))")
        return step

    def events(self, step, request):
        if isinstance(step, Say):
            content = [{"type": "output_text", "text": step.text}]
            item = {"type": "message", "id": fresh("msg_"), "role": "assistant", "content": content}
        elif isinstance(step.arguments, str):
            item = {"type": "custom_tool_call", "call_id": fresh("c"), "name": step.name, "input": step.arguments}
        else:
            arguments = json.dumps(step.arguments)
            item = {"type": "function_call", "call_id": fresh("c"), "name": step.name, "arguments": arguments}
            item["namespace"] = step.namespace
        response = {"id": fresh("resp_"), "usage": {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}}
        return [
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]

    def limit(self):
        return {"error": {"type": "usage_limit_reached", "resets_at": int(time.time()) + 3600}}


class Chat:
    path = "/v1/chat/completions"

    def read(self, headers, body):
        pieces = [Piece(message["role"], flat(message.get("content"))) for message in body["messages"]]
        request = Request("opencode", headers.get("x-opencode-session-id", ""), pieces, body)
        if not body.get("tools"):
            request.side = "title" if "title generator" in pieces[0].text else "summary"
        return request

    def native(self, step):
        match step:
            case Call():
                return Native(f"bridge_{step.tool}", step.arguments)
            case Shell():
                return Native("bash", {"command": step.command, "description": "Run a command", **step.options})
            case Write():
                return Native("write", {"filePath": str(step.path), "content": step.text})
        return step

    def events(self, step, request):
        if isinstance(step, Say):
            delta, finish = {"content": step.text}, "stop"
        else:
            function = {"name": step.name, "arguments": json.dumps(step.arguments)}
            call = {"index": 0, "id": fresh("call_"), "type": "function", "function": function}
            delta, finish = {"tool_calls": [call]}, "tool_calls"
        choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": finish}
        return [{"id": fresh("chat_"), "choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}]

    def limit(self):
        kind = "insufficient_quota"
        return {"error": {"type": kind, "code": kind, "message": "You have reached your usage limit."}}


class CopilotChat(Chat):
    """Chat Completions under a path of its own, since each client that speaks it has other names for its tools."""

    path = "/copilot/chat/completions"

    def read(self, headers, body):
        request = super().read(headers, body)
        request.client = "copilot"
        # Its requests name no session, but its instructions name the session's folder.
        request.session = "".join(re.findall(r"session-state/([\w-]{36})", request.pieces[0].text)[:1])
        if "create a detailed summary of the conversation" in request.text:
            request.side = "summary"
        return request

    def native(self, step):
        match step:
            case Call():
                return Native(f"bridge-{step.tool}", step.arguments)
            case Write():
                return Native("create", {"path": str(step.path), "file_text": step.text})
        return super().native(step)


class KimiChat(Chat):
    path = "/kimi/chat/completions"

    def read(self, headers, body):
        request = super().read(headers, body)
        request.client, request.session = "kimi-code", body.get("prompt_cache_key", "")
        if "You are about to run out of context" in request.text:
            request.side = "summary"
        return request

    def native(self, step):
        """Its tools are those of Claude Code, but for the name of one argument."""
        if isinstance(step, Write):
            return Native("Write", {"path": str(step.path), "content": step.text})
        return Anthropic().native(step)

    def limit(self):
        return {"error": {"type": "exceeded_current_quota_error", "message": "You have reached your usage limit."}}


class QwenChat(Chat):
    path = "/qwen/chat/completions"

    def read(self, headers, body):
        request = super().read(headers, body)
        request.client = "qwen"
        return request

    def native(self, step):
        match step:
            case Call():
                return Native(f"mcp__bridge__{step.tool}", step.arguments)
            case Shell():
                return Native("run_shell_command", {"command": step.command, "is_background": False})
            case Write():
                return Native("write_file", {"file_path": str(step.path), "content": step.text})
        return step


class Gemini:
    path = "/v1beta/models/"

    def read(self, headers, body):
        pieces = [Piece("system", flat(body.get("systemInstruction", {}).get("parts")))]
        for content in body["contents"]:
            for part in content["parts"]:
                if response := part.get("functionResponse"):
                    pieces.append(Piece("tool", "\n".join(map(str, response["response"].values()))))
                else:
                    pieces.append(Piece("assistant" if content.get("role") == "model" else "user", flat(part)))
        request = Request("gemini", headers.get("x-goog-api-key", ""), pieces, body)
        if not body.get("tools"):
            request.side = "summary" if "<state_snapshot>" in pieces[0].text else "title"
        return request

    def native(self, step):
        match step:
            case Call():
                return Native(f"mcp_bridge_{step.tool}", step.arguments)
            case Shell():
                return Native("run_shell_command", {"command": step.command, **step.options})
            case Write():
                return Native("write_file", {"file_path": str(step.path), "content": step.text})
        return step

    def events(self, step, request):
        if isinstance(step, Say):
            part = {"text": step.text}
        else:
            part = {"functionCall": {"name": step.name, "args": step.arguments}}
        candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
        # With a small count it refuses to compress.
        usage = {"promptTokenCount": 50_000, "candidatesTokenCount": 5, "totalTokenCount": 50_005}
        return [{"candidates": [candidate], "usageMetadata": usage}]

    def limit(self):
        detail = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [{"quotaId": "RequestsPerDay"}]}
        message = "You have reached your usage limit."
        return {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": message, "details": [detail]}}


APIS = (Anthropic(), Responses(), Chat(), CopilotChat(), KimiChat(), QwenChat(), Gemini())
