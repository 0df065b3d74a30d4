"""The connections that do not speak MCP: the Python API, subcommands, command hooks and a plugin's relay."""

import asyncio
import io
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import msgspec

from agent_bridge.daemon import dispatch
from agent_bridge.daemon.connections import hooks, shells
from agent_bridge.daemon.connections.base import Answer, Connection, reply_kind
from agent_bridge.daemon.connections.peers import Request
from agent_bridge.daemon.dispatch import FAILED, Reply, refusal
from agent_bridge.model import hints, long_json
from agent_bridge.model.errors import BadInput, BridgeError, by_code
from agent_bridge.model.events import HookOutput
from agent_bridge.model.sessions import Claim
from agent_bridge.model.text import joined, printable
from agent_bridge.oneshot import AGAIN
from agent_bridge.wire import frames


class ApiConnection(Connection):
    """A request is `[operation, arguments]`, and the reply a `Reply`."""

    failed = msgspec.json.encode(refusal(BridgeError(FAILED)))

    @cached_property
    def claim(self) -> Claim | None:
        return shells.claim(self, self.facts.get("name", ""))

    async def answer(self, kind: bytes, number: int, payload: bytes) -> Answer:
        name, arguments = msgspec.json.decode(payload, type=tuple[str, dict[str, Any]])
        try:
            if not (op := self.hub.operations.get(name)):
                raise BadInput(f"The running daemon has no operation {name!r}.", "Run `agent-bridge stop`, and retry.")
            request = Request(self, self.claim, number, kind == frames.REPLAY)
            with hints.reading(hints.PYTHON):
                reply = await dispatch.call(self.hub, op, arguments, request)
        except BridgeError as error:
            reply = refusal(error)
        return reply_kind(reply.confirm), msgspec.json.encode(reply)


def _unpack(payload: bytes) -> tuple[list[bytes], bytes]:
    """The arguments and the standard input of a one-shot process."""
    count, rest = payload.split(b"\0", 1)
    *args, stdin = rest.split(b"\0", int(count))
    return args, stdin


def _pack(output: HookOutput) -> bytes:
    return b"%c%b\0%b" % (output.status, output.stdout.encode(), output.stderr.encode())


class CommandConnection(Connection):
    """The daemon has the parser loaded already, which spares each subcommand most of its start-up."""

    failed = _pack(HookOutput(stderr=f"Error: {FAILED}\n", status=1))

    def progress(self, text: str) -> None:
        if self.facts.get("progress"):
            self.note(f"\r\x1b[K{printable(text)}".encode())

    async def answer(self, kind: bytes, number: int, payload: bytes) -> Answer:
        with hints.reading(hints.COMMANDS):
            return await self._run(kind, number, payload)

    async def _run(self, kind: bytes, number: int, payload: bytes) -> Answer:
        from agent_bridge.cli import derived

        reply: Reply[Any]
        as_json = False
        try:
            call = derived.parse(*_unpack(payload))
            as_json = call.json
            request = Request(self, shells.claim(self, call.name), number, kind == frames.REPLAY)
            reply = await dispatch.call(self.hub, call.op, call.arguments, request)
        except BridgeError as error:
            reply = refusal(error)
        return reply_kind(reply.confirm), await self._output(reply, as_json)

    async def _output(self, reply: Reply[Any], as_json: bool) -> bytes:
        """Return the same form as `_pack`. Other calls are served between the pieces of a long text."""
        status = by_code(reply.error.code).exit_status if reply.error else 0
        if getattr(reply.result, "again", False):
            status = AGAIN
            if not reply.carried:
                return _pack(HookOutput(status=status))
        complaint = printable(f"Error: {reply.error.message}\n") if reply.error else ""
        output = io.BytesIO()
        output.write(b"%c" % status)
        for number, piece in enumerate(_json_pieces(reply) if as_json else self._text_pieces(reply)):
            if number > 1:
                await asyncio.sleep(0)
            output.write(piece.encode())
        if output.tell() > 1:
            output.write(b"\n")
        output.write(b"\0" + complaint.encode())
        return output.getvalue()

    def _text_pieces(self, reply: Reply[Any]) -> Iterator[str]:
        from agent_bridge.cli import derived

        pieces = reply.result.render_in_pieces() if reply.result else iter(())
        head = printable(joined("\n\n", reply.banner(), next(pieces, "")))
        yield derived.colour(head) if self.facts.get("colour") else head
        yield from map(printable, pieces)  # the rest is quoted, and quotes get no colour


def _json_pieces(reply: Reply[Any]) -> Iterator[str]:
    return (printable(piece.decode()) for piece in long_json.pieces(reply.json_form()))


class HookConnection(Connection):
    failed = _pack(HookOutput())

    async def answer(self, kind: bytes, number: int, payload: bytes) -> Answer:
        (name,), stdin = _unpack(payload)
        try:
            adapter, fields = self.hub.adapters[self.facts["client"]], msgspec.json.decode(stdin, type=dict)
        except (KeyError, msgspec.MsgspecError, UnicodeError, RecursionError):
            return frames.REPLY, _pack(HookOutput(stderr="agent-bridge: an unknown client, or no JSON object\n"))
        self.hub.spawn(adapter.look())
        replay = kind == frames.REPLAY
        output, mail = await hooks.answer(
            self.hub, adapter, fields, self, self.client_process, number, replay, name.decode()
        )
        return reply_kind(mail), _pack(output)


class Relayed(msgspec.Struct):
    id: int
    client: str
    payload: dict[str, Any]


class RelayConnection(Connection):
    """A plugin's hooks over one lasting connection, on which its adapter can also send it notes."""

    def opened(self) -> None:
        self.follow_client()
        if adapter := self.hub.adapters.get(self.facts.get("client", "")):
            self.hub.spawn(adapter.look())

    async def answer(self, kind: bytes, number: int, payload: bytes) -> Answer:
        line = msgspec.json.decode(payload, type=Relayed)
        adapter, replay = self.hub.adapters[line.client], kind == frames.REPLAY
        output, mail = await hooks.answer(self.hub, adapter, line.payload, self, self.client_process, number, replay)
        return reply_kind(mail), msgspec.json.encode({"id": line.id, "output": output.stdout})
