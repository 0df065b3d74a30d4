"""Calls that one machine runs for another's session, if its owner allows: transcripts, jobs and approvals."""

import asyncio
import re
import secrets
from typing import Any, TypeVar

import msgspec

from agent_bridge.link import outgoing, packets
from agent_bridge.link.incoming import Sender
from agent_bridge.link.roster import describe
from agent_bridge.model.errors import Forbidden, Unavailable, by_code
from agent_bridge.ops.context import Context, Runtime
from agent_bridge.ops.declare import Op, R
from agent_bridge.ops.machines import NEEDS, Allowance

T = TypeVar("T")

PATIENCE = 20.0


class Calls:
    def __init__(self, hub: Runtime, allowed: list[Allowance]) -> None:
        self.hub, self.allowed = hub, allowed
        self._waiting: dict[tuple[str, str], asyncio.Future[bytes]] = {}

    async def ask(self, ctx: Context, machine: str, op: Op[..., R], arguments: dict[str, Any], key: str) -> R:
        """A replayed request has the same `key`, and so acts once there too."""
        question = packets.Question(key or secrets.token_hex(12), describe(ctx.caller), op.name, arguments)
        self._waiting[machine, question.key] = answer = asyncio.get_running_loop().create_future()
        try:
            await self.hub.run(lambda bridge: outgoing.send(bridge, machine, question))
            reply = msgspec.json.decode(await asyncio.wait_for(answer, PATIENCE), type=dict)
        except TimeoutError:
            raise Unavailable(f"{machine} did not answer in time.", "It may still act on this.") from None
        finally:
            self._waiting.pop((machine, question.key), None)
        if error := reply.get("error"):
            raise by_code(str(error["code"]))(f"On {machine}: {error['message']}")
        for each in (reply, *reply.get("tasks", [])):  # its numbers mean nothing here without its name
            for field in ("id", "ref"):
                if re.fullmatch(r"[\w.:-]+", str(each.get(field, ""))):
                    each[field] += f"@{machine}"
        return msgspec.convert(reply, op.result_type)

    def take(self, sender: Sender, packet: Any) -> None:
        if isinstance(packet, packets.Response):
            if (answer := self._waiting.get((sender.machine, packet.key))) and not answer.done():
                answer.set_result(packet.reply)
            return
        caller = sender.acting(packet.caller).caller.id
        sender.ctx.after_commit.append(lambda: self.hub.spawn(self._answer(sender.machine, caller, packet)))

    async def _answer(self, machine: str, caller: int, question: packets.Question) -> None:
        if (needed := NEEDS.get(question.op, "")) in self.allowed:
            arguments = {name: value for name, value in question.arguments.items() if name != "wait"}
            reply = await self.hub.call_as(caller, question.op, arguments, f"{machine}/{question.key}")
        else:
            hint = f"Its owner can link it with --allow {needed}." * bool(needed)
            reply = {"error": {"code": Forbidden.code, "message": f"That stays on its own machine. {hint}".strip()}}
        response = packets.Response(question.key, msgspec.json.encode(reply))
        await self.hub.run(lambda ctx: outgoing.send(ctx, machine, response))
