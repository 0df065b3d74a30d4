"""Every route of the HTTP server, behind the one guard."""

from functools import cached_property
from importlib import import_module

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_bridge.daemon.connections import sdk
from agent_bridge.daemon.hub import Hub
from agent_bridge.model.errors import BridgeError, NotFound
from agent_bridge.web import api, pages
from agent_bridge.web.guard import Guard, refuse
from agent_bridge.web.live import Pulse


class _Mcp:
    """MCP over HTTP, which loads when it is first called."""

    def __init__(self, hub: Hub) -> None:
        self.hub = hub

    @cached_property
    def _app(self) -> ASGIApp:
        sdk.load()
        app: ASGIApp = import_module("agent_bridge.web.mcp").McpOverHttp(self.hub)
        return app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)


async def _refused(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        response = refuse(NotFound(f"{error.detail}.", "GET /api/openapi.json lists the routes."))
        response.status_code = error.status_code
        response.headers.update(error.headers or {})
        return response
    return refuse(error) if isinstance(error, BridgeError) else Response(status_code=204)


def application(hub: Hub) -> ASGIApp:
    mcp = _Mcp(hub)
    routes = [
        Route("/", pages.shell),
        Route("/view", pages.view),
        Route("/piece", pages.piece),
        Mount(pages.STATIC, StaticFiles(directory=pages.HERE / "static")),
        Route("/api/openapi.json", api.describe),
        Route("/api/{operation}", api.call, methods=["POST"]),
        Route("/mcp", mcp),
        Route("/mcp/{dialect}", mcp),
    ]
    expected = (BridgeError, HTTPException, ClientDisconnect)
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(expected, _refused))
    app.state.hub, app.state.pulse = hub, Pulse(hub)
    return Guard(app, hub.home)
