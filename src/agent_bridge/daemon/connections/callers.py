"""The connections that do not speak MCP: the Python API, subcommands, command hooks and a plugin's relay."""

from functools import cached_property
from typing import Any

import msgspec

from agent_bridge.daemon import dispatch
from agent_bridge.daemon.connections import hooks, shells
from agent_bridge.daemon.connections.base import Answer, Connection, reply_kind
from agent_bridge.daemon.connections.one_shots import pack, unpack
from agent_bridge.daemon.connections.peers import Request
from agent_bridge.daemon.dispatch import FAILED, refusal
from agent_bridge.kernel.pacing import in_turns
from agent_bridge.model import hints, long_json
from agent_bridge.model.errors import BadInput, BridgeError
from agent_bridge.model.events import HookOutput
from agent_bridge.model.sessions import Claim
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
        if long_json.is_long(getattr(reply.result, "text", None)):
            return reply_kind(reply.confirm), b"".join(await in_turns(long_json.pieces(msgspec.to_builtins(reply))))
        return reply_kind(reply.confirm), msgspec.json.encode(reply)


class HookConnection(Connection):
    failed = pack(HookOutput())

    async def answer(self, kind: bytes, number: int, payload: bytes) -> Answer:
        (name,), stdin = unpack(payload)
        try:
            adapter, fields = self.hub.adapters[self.facts["client"]], msgspec.json.decode(stdin, type=dict)
        except (KeyError, msgspec.MsgspecError, UnicodeError, RecursionError):
            return frames.REPLY, pack(HookOutput(stderr="agent-bridge: an unknown client, or no JSON object\n"))
        self.hub.spawn(adapter.look())
        replay = kind == frames.REPLAY
        output, mail = await hooks.answer(
            self.hub, adapter, fields, self, self.client_process, number, replay, name.decode()
        )
        return reply_kind(mail), pack(output)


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
