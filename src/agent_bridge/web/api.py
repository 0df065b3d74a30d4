"""`POST /api/<operation>` and its OpenAPI description, both derived from the operations' declarations."""

import asyncio
import hashlib
from collections.abc import Coroutine
from typing import Any, TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from agent_bridge.daemon import dispatch
from agent_bridge.daemon.connections import peers
from agent_bridge.daemon.connections.base import too_intricate
from agent_bridge.daemon.hub import Hub
from agent_bridge.kernel.declare import Op
from agent_bridge.model.errors import BadInput, NotFound, TooLarge, Unavailable, by_code
from agent_bridge.model.process import NO_PROCESS
from agent_bridge.model.sessions import Claim
from agent_bridge.ops.board import mail, review, team
from agent_bridge.version import VERSION
from agent_bridge.web.evidence import Answer
from agent_bridge.web.links import linked

T = TypeVar("T")

AS_HEADER = "X-Bridge-As"
RETRY_HEADER = "Idempotency-Key"
MOST_SAID = 600
# The changes that only the board makes.
BOARD_OPERATIONS: dict[str, Op[..., Any]] = {
    each.name: each for each in (mail.mark_read, team.remove_line, team.switch_bell, review.mark_seen)
}


def json_response(value: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


async def body_of(request: Request) -> bytes:
    if await too_intricate(body := await request.body()):
        raise TooLarge("The request has over a million parts.", "Put long data in a file and send the path.")
    return body


def arguments_in(body: bytes) -> dict[str, Any]:
    try:
        return msgspec.json.decode(body.removeprefix(b"\xef\xbb\xbf") or b"{}", type=dict)
    except (msgspec.MsgspecError, UnicodeError, RecursionError) as error:
        raise BadInput(
            f"The body cannot be read: {error}.", "Send the arguments as one JSON object, in UTF-8."
        ) from None


async def while_connected(request: Request, work: Coroutine[Any, Any, T]) -> T:
    """Give up `work` when its caller hangs up, so that an abandoned wait takes no mail. The body must be read first."""
    doing, leaving = asyncio.ensure_future(work), asyncio.ensure_future(request.receive())
    try:
        await asyncio.wait([doing, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not doing.done():
            raise ClientDisconnect
        return doing.result()
    finally:
        doing.cancel()
        leaving.cancel()


async def call(request: Request) -> Response:
    hub: Hub = request.app.state.hub
    name, from_board = request.path_params["operation"], "seal" in request.scope
    if not (op := hub.operations.get(name) or (BOARD_OPERATIONS.get(name) if from_board else None)):
        raise NotFound(f"There is no operation {name[:60]!r}.", f"Use one of: {', '.join(hub.operations)}.")
    body = await body_of(request)
    if hub.closing:
        raise Unavailable("The daemon is stopping.", "Retry when another has started.")
    peer, script = peers.Peer(), request.headers.get(AS_HEADER) or request.query_params.get("as", "")
    asked = peers.Request(peer, Claim("script", NO_PROCESS, name=script) if script else None)
    if key := request.headers.get(RETRY_HEADER):
        peer.id = hashlib.sha256(msgspec.json.encode([key, name, script]) + body).hexdigest()[:32]
        asked.number, asked.replay = 1, True
    peer.confirms = not from_board  # mail stays on show in the board's conversations, whatever becomes of an answer
    with Answer(hub, request.scope, peer, asked.number) as watched:
        reply = await while_connected(request, dispatch.call(hub, op, arguments_in(body), asked))
        watched.confirm = reply.confirm
    answer = reply.json_form()
    if from_board:  # which tells the human what happened in the operation's own words
        answer["html"] = str(linked(reply.error.message if reply.error else reply.unwrap().render()[:MOST_SAID]))
    return json_response(answer, by_code(reply.error.code).http_status if reply.error else 200)


class Failure(msgspec.Struct):
    error: dispatch.Refusal


async def describe(request: Request) -> Response:
    ops = list(request.app.state.hub.operations.values())
    kinds = [Failure, *(op.result_type for op in ops)]
    (failure, *results), schemas = msgspec.json.schema_components(kinds, ref_template="#/components/schemas/{name}")

    def content(schema: dict[str, Any]) -> dict[str, Any]:
        return {"content": {"application/json": {"schema": schema}}}

    parameters = [
        {"name": name, "in": place, "description": description, "schema": {"type": "string"}}
        for name, place, description in (
            (
                "as",
                "query",
                f"Act as this script's own session, not as the human. The header {AS_HEADER} does the same.",
            ),
            (RETRY_HEADER, "header", "A request that is repeated with the same key and body acts once."),
        )
    ]
    paths = {
        f"/api/{op.name}": {
            "post": {
                "operationId": op.name,
                "summary": op.summary,
                "description": op.doc,
                "parameters": parameters,
                "requestBody": content(op.input_schema(hidden=True) | {"additionalProperties": False}),
                "responses": {
                    "200": {"description": "The result"} | content(result),
                    "default": {"description": "A refusal, which names the cause and the next step"} | content(failure),
                },
            }
        }
        for op, result in zip(ops, results, strict=True)
    }
    return json_response(
        {
            "openapi": "3.1.0",
            "info": {"title": "agent-bridge", "version": VERSION},
            "paths": paths,
            "security": [{"token": []}],
            "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        }
    )
