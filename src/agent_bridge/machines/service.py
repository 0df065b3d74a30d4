"""The link as a part of the daemon. The NATS client loads only on a machine that has been linked."""

import re
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from agent_bridge.core.machine import ThisMachine
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.kernel.declare import Op
from agent_bridge.machines.settings import NEEDS, Settings
from agent_bridge.model.errors import Forbidden, NotFound, Unavailable
from agent_bridge.store import machines, records

_FOREIGN_REF = re.compile(r"([mtd]\d+)(\.\d+)?@([a-z0-9-]+)")
_REFS = ("ref", "reply_to", "task", "ids", "after", "document", "thread")


class Machines(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self.here = hub.service(ThisMachine)
        self.node: Any = None
        self.problem = ""
        self.file = hub.home / "link.json"

    @property
    def name(self) -> str:
        return self.here.name

    async def start(self) -> None:
        try:
            await self.join(msgspec.json.decode(self.file.read_bytes(), type=Settings), now=False)
        except FileNotFoundError:
            return
        except (OSError, msgspec.MsgspecError, Unavailable) as error:
            self.problem = f"{self.file} cannot be used ({error}). Run `agent-bridge link` again."

    async def join(self, settings: Settings, now: bool) -> None:
        from agent_bridge.machines.node import Node

        node = Node(self.hub, settings)
        await self.close()
        await node.start(now)
        self.node, self.problem = node, ""
        self.here.name, self.here.allowed = settings.machine, set(settings.allow)
        await self.hub.run(lambda ctx: records.set_fact(ctx.tx, "machine", self.name))

    async def close(self) -> None:
        node, self.node = self.node, None
        self.here.allowed = set()
        if node:
            await node.close()

    def busy(self) -> bool:
        return bool(self.node and (self.node.settings.allow or machines.backlog(self.hub.store.tx)))

    def status(self) -> dict[str, Any]:
        if self.node:
            return {"link": self.node.status()}
        backlog = machines.backlog(self.hub.store.tx) if self.name else {}
        down = {"machine": self.name, "connected": False, "problem": self.problem or "unlinked", "backlog": backlog}
        return {"link": down} if backlog or self.problem else {}

    def localize(self, arguments: dict[str, Any]) -> None:
        """Turn each `m42@laptop` that we have a copy of into our own reference for it."""

        def ours(ref: Any) -> Any:
            if not isinstance(ref, str) or not (found := _FOREIGN_REF.fullmatch(ref)):
                return ref
            if found[3] == self.name:
                return found[1] + (found[2] or "")
            copies = machines.known_as(self.hub.store.tx, f"{found[1]}@{found[3]}")
            return f"{ref[0]}{copies[0].id}{found[2] or ''}" if copies else ref

        for name in arguments.keys() & _REFS:
            given = arguments[name]
            arguments[name] = [ours(each) for each in given] if isinstance(given, list) else ours(given)

    def elsewhere(
        self, op: Op[..., Any], given: dict[str, Any], key: str
    ) -> Callable[[Context], Awaitable[Any]] | None:
        """The call to make in this one's place, if it is about something that another machine holds."""
        first = "machine" if op.name == "spawn" else next(iter(op.parameters), "")
        target = given.get(first)
        target = target[0] if isinstance(target, list) and len(target) == 1 else target
        if op.name not in NEEDS or not isinstance(target, str) or re.match(r"#|mail:|topic:|[md]\d+[.@]", target):
            return None
        bare, at, machine = target.rpartition("@")
        if not (at or first == "machine") or machine not in machines.names(self.hub.store.tx):
            return None

        async def ask(ctx: Context) -> Any:
            op.check(given)
            if ctx.caller.job or ctx.caller.kind == "remote":
                raise Forbidden("A job cannot act on another machine.", "Ask the session that started it.")
            if not self.node or machine not in self.node.status()["online"]:
                raise NotFound(f"The machine {machine} is not online.", "`agent-bridge status` shows the link.")
            theirs = given | {first: [bare] if isinstance(given[first], list) else bare}
            return await self.node.calls.ask(ctx, machine, op, theirs, key)

        return ask
