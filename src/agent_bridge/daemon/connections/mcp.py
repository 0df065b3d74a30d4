"""The MCP server, for every transport: the SDK speaks the protocol, and a toolset runs the operations."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, cast

import mcp_types
import msgspec
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server

from agent_bridge import dialects
from agent_bridge.clients import HOOK_TOOL, SERVER
from agent_bridge.clients.adapter import Adapter, Json, text
from agent_bridge.core.mail.urgent import UrgentFile
from agent_bridge.daemon import dispatch
from agent_bridge.daemon.connections.peers import Peer, Request
from agent_bridge.daemon.dispatch import Reply
from agent_bridge.daemon.hub import Hub
from agent_bridge.dialects.toolsets import Toolset
from agent_bridge.kernel.declare import Done, Op, R
from agent_bridge.kernel.pacing import in_turns
from agent_bridge.model import hints
from agent_bridge.model.errors import BridgeError
from agent_bridge.model.sessions import Claim
from agent_bridge.model.text import in_pieces, printable
from agent_bridge.store import deliveries
from agent_bridge.version import VERSION

# Listed only for clients that call nothing else, and marked so that they keep it from the model.
HIDDEN_HOOK = {"name": HOOK_TOOL, "inputSchema": {"type": "object"}, "_meta": {"ui": {"visibility": []}}}
MOST_REMEMBERED = 32

RequestId = int | str


class RpcMessage(msgspec.Struct):
    """As much of a JSON-RPC message as a transport needs to see."""

    method: str | None = None
    id: RequestId | None = None
    params: dict[str, Any] | None = None

    def cancels(self) -> RequestId | None:
        target = (self.params or {}).get("requestId") if self.method == "notifications/cancelled" else None
        return target if isinstance(target, RequestId) else None


class ToolCall:
    """One MCP request, as a transport hands it to the server."""

    def __init__(self, hub: Hub, peer: Peer, adapter: Adapter, number: int, replay: bool = False) -> None:
        self.hub, self.peer, self.adapter, self.number, self.replay = hub, peer, adapter, number, replay
        self.replies: list[Reply[Any]] = []
        self.confirm = False  # the result carries mail
        self._claim: Claim | None = None

    def claim(self, meta: Json, arguments: Json) -> Claim:
        raise NotImplementedError

    async def hook(self, meta: Json, payload: Json) -> str:
        return ""

    async def invoke(self, op: Op[..., R], arguments: Json, ride: bool = False, patient: bool = False) -> R:
        return await self._step(lambda request: dispatch.call(self.hub, op, arguments, request), ride, patient)

    async def _step(self, run: Callable[[Request], Awaitable[Reply[R]]], ride: bool, patient: bool = False) -> R:
        request = Request(self.peer, self._claim, self.number, self.replay, len(self.replies), by_model=True, ride=ride)
        request.max_wait = request.max_wait if patient else self.adapter.max_wait
        self._rode = ride
        self.replies.append(reply := await run(request))
        self.confirm |= reply.confirm
        self._waited |= request.waited
        return reply.unwrap()

    def note_use(self, toolset: Toolset) -> None:
        if toolset.needs_urgent_file:
            self.hub.service(UrgentFile).want()

    async def run(self, toolset: Toolset, name: str, meta: Json, arguments: Json) -> Json:
        self.note_use(toolset)
        if name == HOOK_TOOL:
            return {"content": [{"type": "text", "text": await self.hook(meta, arguments)}]}
        with hints.reading(toolset.syntax):
            return await self._run_tool(toolset, name, meta, arguments)

    async def _run_tool(self, toolset: Toolset, name: str, meta: Json, arguments: Json) -> Json:
        self._rode = self._waited = failed = False
        try:
            self._claim = self.claim(meta, arguments)
            if self._claim.anonymous and (chat := toolset.chat(name, arguments)):
                self._claim = msgspec.structs.replace(self._claim, chat=chat)
            said = await toolset.call(name, arguments, self.invoke)
        except BridgeError as error:
            said, failed = toolset.refusal(error), True
        if not self._rode and self._claim:
            ride = toolset.rides and not self._waited  # it would count as delivered, though a wait's end is no proof
            await asyncio.gather(self._step(self._nothing, ride), return_exceptions=True)
        last = self.replies[-1] if self.replies else Reply()
        blocks = toolset.blocks(last.banner(), said, last.riders())
        blocks = ["".join(await in_turns(map(printable, in_pieces(block)))) for block in blocks]
        self.hub.timers.count(last.session, sum(len(block.encode()) for block in blocks))
        return {"content": [{"type": "text", "text": block} for block in blocks], "isError": failed}

    async def _nothing(self, request: Request) -> Reply[Done]:
        """A step for the sake of the mail that comes with it."""
        return await dispatch.Call(self.hub, request, Done).run(lambda _: Done(""))


class Answered:
    """The mail in a connection's latest results, in case the client says that it had stopped listening."""

    def __init__(self, hub: Hub) -> None:
        self._hub = hub
        self._mail: dict[RequestId, tuple[int, list[int]]] = {}

    def remember(self, request_id: RequestId, call: ToolCall) -> None:
        if carried := [id for each in call.replies for id in each.carried]:
            self._mail[request_id] = call.replies[-1].session, carried
            if len(self._mail) > MOST_REMEMBERED:
                del self._mail[next(iter(self._mail))]

    def give_back(self, request_id: RequestId) -> None:
        if found := self._mail.pop(request_id, None):
            self._hub.later(lambda ctx: deliveries.unconfirm(ctx.tx, *found))
            self._hub.nudge(found[0])


def client_name(method: str | None, params: Json | None) -> str | None:
    """The client's name for itself, if this request says it."""
    meta = (params or {}).get("_meta")
    if method == "initialize":
        info = (params or {}).get("clientInfo")
    elif is_modern(method, params):
        info = cast(Json, meta).get(mcp_types.CLIENT_INFO_META_KEY)
    else:
        return None
    return text(info, "name") if isinstance(info, dict) else ""


def is_modern(method: str | None, params: Json | None) -> bool:
    """Whether the request is of the era that has no handshake."""
    meta = (params or {}).get("_meta")
    return method != "initialize" and isinstance(meta, dict) and mcp_types.PROTOCOL_VERSION_META_KEY in meta


def adapter_for(hub: Hub, client_name: str) -> Adapter:
    return next((each for each in hub.adapters.values() if client_name in each.mcp_names), hub.generic)


def toolset_for(dialect: str) -> Toolset:
    """Raises `BadInput` for an unknown dialect."""
    return dialects.toolset(dialect) if dialect else Toolset()


Context = ServerRequestContext[Any, Any]


@cache
def server_for(dialect: str, call_of: Callable[[Context], ToolCall]) -> Server[Any]:
    toolset = toolset_for(dialect)
    tools = toolset.tools()

    async def list_tools(ctx: Context, _: mcp_types.PaginatedRequestParams) -> Json:
        call_of(ctx).note_use(toolset)
        return {
            "tools": [*tools, HIDDEN_HOOK] if call_of(ctx).adapter.lists_hook_tool else tools,
            "ttlMs": 0,
            "cacheScope": "private",
            "resultType": "complete",
        }

    async def call_tool(ctx: Context, params: mcp_types.CallToolRequestParams) -> Json:
        meta = (ctx.params or {}).get("_meta") or {}
        result = await call_of(ctx).run(toolset, params.name, meta, params.arguments or {})
        return result | {"resultType": "complete"}

    server: Server[Any] = Server(SERVER, version=VERSION, instructions=toolset.instructions)
    server.add_request_handler("tools/list", mcp_types.PaginatedRequestParams, list_tools)
    server.add_request_handler("tools/call", mcp_types.CallToolRequestParams, call_tool)
    server.middleware.clear()  # tracing, which nothing here collects
    return server
