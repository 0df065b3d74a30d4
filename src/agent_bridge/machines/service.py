"""The link as a part of the daemon. The NATS client loads only on a machine that has been linked."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec

from agent_bridge.core.machine import ThisMachine
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.kernel.declare import Op
from agent_bridge.machines import interest
from agent_bridge.machines.settings import NEEDS, Settings
from agent_bridge.model import refs
from agent_bridge.model.errors import Forbidden, NotFound, Unavailable
from agent_bridge.model.refs import Ref
from agent_bridge.store import machines, records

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

        def ours(given: Any) -> Any:
            if not (isinstance(given, str) and (ref := refs.parse(given)) and ref.machine):
                return given
            if ref.machine == self.name:
                return str(Ref(ref.kind, ref.number, ref.version))
            copies = machines.known_as(self.hub.store.tx, str(Ref(ref.kind, ref.number, machine=ref.machine)))
            return str(Ref(ref.kind, copies[0].id, ref.version)) if copies else given

        for name in arguments.keys() & _REFS:
            given = arguments[name]
            arguments[name] = [ours(each) for each in given] if isinstance(given, list) else ours(given)

    async def prepare_for(self, op: Op[..., Any], arguments: dict[str, Any]) -> None:
        """Get up to date on the machines that this call is about."""
        if interest.is_about_all(op.name, arguments):
            await self.look_at_all()
        elif self.node and (names := interest.named_in(self.hub.store.tx, arguments)):
            await self.node.look_at(names)

    async def look_at_all(self, longer: float = 0) -> None:
        """Get up to date on every machine, and stay so for at least `longer` seconds."""
        if self.node:
            await self.node.look_at_all(longer)

    def elsewhere(
        self, op: Op[..., Any], given: dict[str, Any], key: str
    ) -> Callable[[Context], Awaitable[Any]] | None:
        """The call to make in this one's place, if it is about something that another machine holds."""
        first = "machine" if op.name == "spawn" else next(iter(op.parameters), "")
        target = given.get(first)
        target = target[0] if isinstance(target, list) and len(target) == 1 else target
        if op.name not in NEEDS or not isinstance(target, str) or target.startswith(("#", "mail:", "topic:")):
            return None
        if (ref := refs.parse(target)) and ref.kind in "md":  # these are read from our own copies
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
