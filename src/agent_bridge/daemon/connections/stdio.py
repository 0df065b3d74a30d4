"""MCP over a shim.

Each line goes straight to the SDK's per-connection runner. Its stream loop would cost as much as a send itself, and
could not say which reply answers which line, as replay needs. A plain tool call after a handshake skips the runner
too, which would validate it three times and add nothing to its result.
"""

import asyncio
import re
from typing import Any, cast

import mcp_types
import msgspec
from mcp.server.connection import Connection as SdkConnection
from mcp.server.runner import ServerRunner, modern_error_data
from mcp.shared.exceptions import MCPError
from mcp.shared.inbound import InboundLadderRejection, classify_inbound_request
from mcp.shared.message import ServerMessageMetadata

from agent_bridge.clients.adapter import Json
from agent_bridge.daemon.connections import hooks
from agent_bridge.daemon.connections.base import Answer, Connection, reply_kind
from agent_bridge.daemon.connections.mcp import (
    Answered,
    Context,
    RequestId,
    RpcMessage,
    ToolCall,
    adapter_for,
    client_name,
    is_modern,
    server_for,
    toolset_for,
)
from agent_bridge.daemon.connections.peers import Request
from agent_bridge.daemon.dispatch import Call
from agent_bridge.model.errors import BridgeError
from agent_bridge.model.sessions import Claim, slug
from agent_bridge.store import sessions
from agent_bridge.system import processes
from agent_bridge.wire import frames

_ID = re.compile(rb'"id"\s*:\s*(-?\d{1,18}|"[\w.:-]{0,200}")')


_decode = msgspec.json.Decoder(RpcMessage).decode


class StdioCall(ToolCall):
    """Also what the SDK needs to know of a request. We never send the client requests of our own."""

    can_send_request = False
    progress_token = None

    def __init__(self, connection: "McpConnection", number: int, replay: bool, request_id: RequestId | None) -> None:
        super().__init__(connection.hub, connection, connection.adapter, number, replay)
        self.connection = connection
        self.request_id = request_id
        self.message_metadata = ServerMessageMetadata(request_context=self)

    def claim(self, meta: Json, arguments: Json) -> Claim:
        return self.connection.claim(meta, arguments) or self.connection.own_claim()

    async def hook(self, meta: Json, payload: Json) -> str:
        connection, claim = self.connection, self.adapter.claim(self.connection, meta, dict(payload))
        if claim and claim.subagent:
            payload.setdefault("agent_id", "subagent")
        output, self.confirm = await hooks.answer(
            self.hub, self.adapter, payload, connection, connection.client_process, self.number, self.replay
        )
        return output.stdout


class PlainCall(msgspec.Struct, forbid_unknown_fields=True):
    name: str
    arguments: Json = {}
    meta: Json = msgspec.field(default_factory=dict, name="_meta")


def _plain_call(params: Json | None) -> PlainCall | None:
    """Return nothing for a call that the SDK has to judge: one that is malformed, extended or of the modern era."""
    try:
        return None if is_modern("tools/call", params) else msgspec.convert(params, PlainCall)
    except msgspec.ValidationError:
        return None


def _call_of(ctx: Context) -> ToolCall:
    return cast(ToolCall, ctx.request)


class McpConnection(Connection):
    def opened(self) -> None:
        self.adapter = self.hub.generic
        self.client_name: str | None = None
        self._own: Claim | None = None
        self._handshake = SdkConnection.for_loop(cast(Any, None))
        self._initialized = False
        self._runner: ServerRunner[Any] | None = None
        self._envelope: object = None
        self._running: dict[RequestId, int] = {}
        self._answered = Answered(self.hub)
        self.follow_client()

    def closed(self) -> None:
        super().closed()
        if not self.hub.closing:
            self.adapter.closed(self, [sessions.get(self.hub.store.tx, id) for id in self.sessions])

    def claim(self, meta: Json, arguments: Json) -> Claim | None:
        claim = self.adapter.claim(self, meta, arguments)
        return self.own_claim() if self.facts.get("name") else claim

    def own_claim(self) -> Claim:
        """The connection is the session."""
        if not self._own:
            client = self.adapter.name or slug(self.client_name or "", 24) or "mcp"
            process, name = processes.identity(self.pid), self.facts.get("name", "")
            anonymous = self.adapter is self.hub.generic and not name
            self._own = Claim(
                client, process, self.folder, windowed=True, name=name, prefix=self.adapter.prefix, anonymous=anonymous
            )
        return self._own

    async def answer(self, kind: bytes, number: int, payload: bytes) -> Answer:
        try:
            if kind == frames.OVERSIZE:
                raise ValueError("it is over 100 MiB or a million parts; put long text in a file and send its path")
            line = _decode(payload) if payload.strip() else RpcMessage()
        except (ValueError, RecursionError) as error:
            ids = _ID.findall(payload[:512] + payload[-512:])
            code = mcp_types.INVALID_REQUEST if isinstance(error, msgspec.ValidationError) else mcp_types.PARSE_ERROR
            broken = {"code": code, "message": f"Not a JSON-RPC request: {error}"}
            return frames.REPLY, _encode(msgspec.json.decode(ids[0]) if ids else None, error=broken)
        if (cancelled := line.cancels()) is not None:
            self._cancel(cancelled)
        if line.id is None or line.method is None:
            return frames.REPLY, b""
        call = StdioCall(self, number, kind == frames.REPLAY, line.id)
        self._running[line.id] = number
        opening = False
        try:
            reply = _encode(line.id, result=await self._serve_request(call, line.method, line.params))
            # The next daemon is told only one opening, and a handshake is the one that later requests depend on.
            opening = line.method == "initialize" or (line.method == "server/discover" and not self._initialized)
            self._initialized |= line.method == "initialize"
        except Exception as error:
            reply = _encode(line.id, error=modern_error_data(error).model_dump(mode="json", exclude_none=True))
        finally:
            self._running.pop(line.id, None)
        self._answered.remember(line.id, call)
        if kind == frames.PINNED:
            return frames.HELLO, b""
        return frames.REPLY_AND_PIN if opening else reply_kind(call.confirm), reply

    async def _serve_request(self, call: StdioCall, method: str, params: Json | None) -> Json:
        if self._initialized and method == "tools/call" and (plain := _plain_call(params)):
            call.adapter = self.adapter
            return await call.run(toolset_for(self.facts.get("dialect", "")), plain.name, plain.meta, plain.arguments)
        try:
            runner = self._runner_for(method, params, is_modern(method, params))
            greeting = self.client_name is None and self._greet(client_name(method, params))
        except BridgeError as error:
            raise MCPError(mcp_types.INVALID_REQUEST, str(error)) from None
        call.adapter = self.adapter
        result = await runner.on_request(cast(Any, call), method, params)
        if greeting:
            await self._register(greeting)
        return result

    def _runner_for(self, method: str, params: Json | None, modern: bool) -> ServerRunner[Any]:
        envelope = None
        if modern:
            route = classify_inbound_request({"method": method, "params": params})
            if isinstance(route, InboundLadderRejection):
                raise MCPError(route.code, route.message, route.data)
            envelope = route.protocol_version, route.client_info, route.client_capabilities
        if not self._runner or envelope != self._envelope:
            agreed = SdkConnection.from_envelope(*envelope) if envelope else self._handshake
            self._runner = ServerRunner(server_for(self.facts.get("dialect", ""), _call_of), agreed, {})
            self._envelope = envelope
        return self._runner

    def _greet(self, name: str | None) -> Claim | None:
        """Learn which client this is. Returns its session, unless only its calls can say."""
        if name is None:
            return None
        self.client_name, self.adapter = name, adapter_for(self.hub, name)
        self.hub.spawn(self.adapter.look())
        if self.adapter.announces and not self.facts.get("name"):
            return None
        per_call = self.adapter is not self.hub.generic and not self.adapter.windowed
        return self.claim({}, {}) or (None if per_call else self.own_claim())

    async def _register(self, claim: Claim) -> None:
        reply = await Call(self.hub, Request(self, claim), int).run(lambda ctx: ctx.caller.id)
        if reply.error and claim.name:
            raise MCPError(mcp_types.INVALID_REQUEST, reply.error.message)
        self.hub.nudge(reply.session)

    def _cancel(self, request_id: RequestId) -> None:
        """The client has stopped listening, so mail in that call's result has not been seen."""
        if (number := self._running.get(request_id)) is not None:
            self.requests[number].cancel()
            self.send(frames.REPLY, number)
            asyncio.get_running_loop().call_soon(self.hub.later, lambda ctx: self.hub.release(ctx, self.id, number))
        elif not self.adapter.cancels_finished_calls:
            self._answered.give_back(request_id)


def _encode(request_id: RequestId | None, **outcome: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request_id, **outcome})
