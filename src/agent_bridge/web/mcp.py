"""MCP over streamable HTTP, from the same server as over stdio.

The SDK runs stateless and we issue the session ids, so that a session outlives the daemon that it began with.
"""

import asyncio
import itertools
import os
import re
import secrets
from collections import deque
from contextlib import suppress
from typing import cast

import mcp_types
import msgspec
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from agent_bridge.clients.adapter import Json
from agent_bridge.core.sessions import identity
from agent_bridge.daemon import dispatch
from agent_bridge.daemon.connections import peers
from agent_bridge.daemon.connections.mcp import Answered, Context, RpcMessage, ToolCall, client_name, server_for
from agent_bridge.daemon.hub import Hub
from agent_bridge.kernel.context import Context as Operation
from agent_bridge.model.errors import BadInput, NotFound
from agent_bridge.model.process import NO_PROCESS, Process
from agent_bridge.model.sessions import Claim, slug
from agent_bridge.store import sessions
from agent_bridge.system import processes
from agent_bridge.web.api import body_of, json_response
from agent_bridge.web.evidence import Answer
from agent_bridge.wire.frames import MAX_LINE

SESSION_HEADER = "mcp-session-id"
QUIET_FOR = 600  # a session with no open stream is offline after this long with no call
NAMELESS = (
    "This request names no session, so mail could not find its way back to you. "
    "Add ?name=NAME to the server's address, or begin with initialize and send the Mcp-Session-Id header."
)
_ISSUED = re.compile(r"([a-z0-9-]{1,24})\.[0-9a-f]{24}")


class HttpPeer(peers.Peer):
    mode = "mcp"
    confirms = True
    client_process = NO_PROCESS  # adapters have no part in a session over HTTP

    def __init__(self, hub: Hub, claim: Claim, client: Process) -> None:
        super().__init__()
        self.claim, self.http_client = claim, client
        self.env: dict[str, str] = {}
        self.answered = Answered(hub)
        self.numbers = itertools.count(1)
        self.streams = 0
        self.timer: asyncio.TimerHandle | None = None


class HttpCall(ToolCall):
    def claim(self, meta: Json, arguments: Json) -> Claim:
        return cast(HttpPeer, self.peer).claim


def _call_of(ctx: Context) -> ToolCall:
    return cast(ToolCall, cast(Request, ctx.request).scope["bridge.call"])


class McpOverHttp:
    def __init__(self, hub: Hub) -> None:
        self.hub = hub
        self._process = processes.identity(os.getpid())
        self._peers: dict[str, HttpPeer] = {}
        self._deleted: deque[str] = deque(maxlen=1000)
        self._managers: dict[str, asyncio.Future[StreamableHTTPSessionManager]] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        manager = await self._manager(request.path_params.get("dialect", ""))
        body, line = await body_of(request), RpcMessage()
        with suppress(ValueError, RecursionError):  # the SDK says what is wrong with it
            line = msgspec.json.decode(body, type=RpcMessage)
        identified = SESSION_HEADER in request.headers or request.query_params.get("name")
        if request.method == "POST" and line.method != "initialize" and not identified:
            # The era with no handshake has no session ids either. A client goes back to the one that has on a 400
            # whose error is not of the new era; a 404 with "method not found" would tell it to stay.
            error = {"code": mcp_types.INVALID_REQUEST, "message": NAMELESS}
            return await json_response({"jsonrpc": "2.0", "id": line.id, "error": error}, 400)(scope, receive, send)
        key, peer = await self._peer(request, line)
        try:
            if request.method == "POST":
                await self._post(manager, request, line, peer, key, send)
            elif request.method == "GET":
                await self._stream(peer, receive, send)
            elif request.method == "DELETE":
                self._deleted.append(key)
                await Response()(scope, receive, send)
            else:
                await Response(status_code=405, headers={"Allow": "GET, POST, DELETE"})(scope, receive, send)
        finally:
            if peer.timer:
                peer.timer.cancel()
            delay = QUIET_FOR if request.method == "POST" else 0
            peer.timer = asyncio.get_running_loop().call_later(
                delay, self._leave, key, peer, request.method == "DELETE"
            )

    async def _manager(self, dialect: str) -> StreamableHTTPSessionManager:
        async def run(manager: StreamableHTTPSessionManager) -> None:
            async with manager.run():
                self._managers[dialect].set_result(manager)
                await asyncio.Future()

        if dialect not in self._managers:
            try:
                server = server_for(dialect, _call_of)
            except BadInput as error:
                raise NotFound(str(error)) from None
            self._managers[dialect] = asyncio.Future()
            manager = StreamableHTTPSessionManager(
                server,
                json_response=True,
                stateless=True,
                max_request_body_size=MAX_LINE,
                json_cancel_on_disconnect=True,
            )
            self.hub.spawn(run(manager))
        return await asyncio.shield(self._managers[dialect])

    async def _peer(self, request: Request, line: RpcMessage) -> tuple[str, HttpPeer]:
        """Return the session that the request names, by its id or by the name in its address."""
        client = slug(client_name(line.method, line.params) or "", 24) or "mcp"
        key, name = request.headers.get(SESSION_HEADER, ""), request.query_params.get("name", "")
        if line.method == "initialize":
            key = f"{client}.{secrets.token_hex(12)}"
        if key in self._deleted:
            raise NotFound("That MCP session has been deleted.", "Initialize again.")
        if issued := _ISSUED.fullmatch(key):
            client = issued[1]
        elif key:
            raise NotFound("That MCP session id is not one of ours.", "Initialize again.")
        elif request.method != "POST":
            raise BadInput("This needs the Mcp-Session-Id header.", "Initialize first.")
        key = key or f"name {name}"
        if key not in self._peers:
            # Commands that this client's shell runs must not pass for the human's.
            ports = request.scope["client"][1], request.scope["server"][1]
            process = await asyncio.to_thread(processes.holder_of, *ports)
            claim = Claim(client, NO_PROCESS, name=name) if name else Claim(client, self._process, native_id=key)
            if key not in self._peers:  # another request may have made it meanwhile
                self._peers[key] = peer = HttpPeer(self.hub, claim, process)
                self.hub.peers[peer.id] = peer
        return key, self._peers[key]

    async def _register(self, peer: HttpPeer) -> None:
        (await dispatch.Call(self.hub, peers.Request(peer, peer.claim), bool).run(lambda _: True)).unwrap()

    async def _post(
        self,
        manager: StreamableHTTPSessionManager,
        request: Request,
        line: RpcMessage,
        peer: HttpPeer,
        key: str,
        send: Send,
    ) -> None:
        call = HttpCall(self.hub, peer, self.hub.generic, next(peer.numbers))
        unread: list[Message] = [{"type": "http.request", "body": await request.body()}]

        async def receive() -> Message:
            return unread.pop() if unread else await request.receive()

        async def answer(message: Message) -> None:
            if message["type"] == "http.response.start":
                if line.method == "initialize":
                    message["headers"] = [*message.get("headers", []), (SESSION_HEADER.encode(), key.encode())]
                if line.id is not None:
                    peer.answered.remember(line.id, call)
            await send(message)

        if line.method in ("initialize", "server/discover"):
            await self._register(peer)
        if (cancelled := line.cancels()) is not None:
            peer.answered.give_back(cancelled)
            for session in peer.sessions:
                self.hub.end_waits(session)
        with Answer(self.hub, request.scope, peer, call.number) as watched:
            await manager.handle_request({**request.scope, "bridge.call": call}, receive, answer)
            watched.confirm = call.confirm

    async def _stream(self, peer: HttpPeer, receive: Receive, send: Send) -> None:
        """Nothing is ever sent on it. Its end shows at once that the client has gone."""
        await self._register(peer)
        await send({"type": "http.response.start", "status": 200, "headers": [(b"content-type", b"text/event-stream")]})
        await send({"type": "http.response.body", "body": b":\n\n", "more_body": True})
        peer.streams += 1
        try:
            while (await receive())["type"] != "http.disconnect":
                pass
        finally:
            peer.streams -= 1

    def _leave(self, key: str, peer: HttpPeer, for_good: bool) -> None:
        def leave(ctx: Operation) -> None:
            for id in peer.sessions:
                identity.leave(ctx, sessions.get(ctx.tx, id))

        if self._peers.get(key) is peer and (for_good or not (peer.streams or peer.open)):
            del self._peers[key]
            self.hub.drop(peer)
            if not peer.claim.name and not self.hub.closing:
                self.hub.later(leave)
