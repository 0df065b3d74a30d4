"""Calls that one machine runs for another's session, if its owner allows: transcripts, jobs and approvals."""

import asyncio
import re
import secrets
from typing import Any, TypeVar

import msgspec

from agent_bridge.kernel.context import Context, Runtime
from agent_bridge.kernel.declare import Op, R
from agent_bridge.machines import outgoing, packets
from agent_bridge.machines.incoming import Sender
from agent_bridge.machines.roster import describe
from agent_bridge.machines.settings import NEEDS, Allowance
from agent_bridge.model.errors import Forbidden, Unavailable, by_code
from agent_bridge.model.text import one_line, quote
from agent_bridge.views.reading import Reading

T = TypeVar("T")

PATIENCE = 20.0


class _Outcome(msgspec.Struct):
    error: dict[str, str] | None = None


def _result(machine: str, op: Op[..., R], reply: bytes) -> R:
    """Another machine's answer, in our terms: its references carry its name, and its human is a peer."""
    if error := msgspec.json.decode(reply, type=_Outcome).error:
        raise by_code(error.get("code", ""))(f"On {machine}: {one_line(error.get('message', ''), 2000)}")
    result = msgspec.json.decode(reply, type=op.result_type)
    for each in (result, *getattr(result, "tasks", [])):
        for field in ("id", "ref"):
            if re.fullmatch(r"[\w.:-]+", ref := getattr(each, field, "")):
                setattr(each, field, f"{ref}@{machine}")
    for task in filter(None, [getattr(result, "task", None), *getattr(result, "tasks", [])]):
        for assignee in getattr(task, "assignees", []):
            assignee.quotes = None
    if isinstance(result, Reading):
        result.note = result.note and quote(result.note)
        for entry in result.entries:
            heading = entry.heading or f"{entry.role}:"
            entry.heading = f"On {machine}, {one_line(heading.replace('(the human', '(its human'), 300)}"
            entry.role = "peer" if entry.role == "user" else entry.role
            entry.quotes = None
            if entry.message:
                entry.message.human, entry.message.quotes = False, None
    return result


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
            return _result(machine, op, await asyncio.wait_for(answer, PATIENCE))
        except TimeoutError:
            raise Unavailable(f"{machine} did not answer in time.", "It may still act on this.") from None
        except msgspec.MsgspecError:
            raise Unavailable(f"{machine}'s answer cannot be read.", "Run the same release on both.") from None
        finally:
            self._waiting.pop((machine, question.key), None)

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
            hint = f"Its owner can link it with --allow {needed}." if needed else ""
            reply = {"error": {"code": Forbidden.code, "message": f"That stays on its own machine. {hint}".strip()}}
        response = packets.Response(question.key, msgspec.json.encode(reply))
        await self.hub.run(lambda ctx: outgoing.send(ctx, machine, response))
