"""Joining and leaving other machines. The code that links them loads only on a machine that has been linked."""

import ipaddress
import os
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec

from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.kernel.declare import Done, Op, Text, arg, op
from agent_bridge.model.errors import BadInput, Forbidden, NotFound, Refused, Unavailable
from agent_bridge.model.text import count
from agent_bridge.store import machines, records

Allowance = Literal["transcripts", "spawn", "approvals"]
# The operations that can run on another machine, and what its owner must have allowed.
NEEDS: dict[str, Allowance] = {"read": "transcripts", "decide": "approvals"}
NEEDS |= dict.fromkeys(("spawn", "tasks", "cancel"), "spawn")
MACHINE = "[a-z0-9][a-z0-9-]{0,31}"
_FOREIGN_REF = re.compile(r"([mtd]\d+)(\.\d+)?@([a-z0-9-]+)")
_REFS = ("ref", "reply_to", "task", "ids", "after", "document", "thread")


def is_machine_name(name: str) -> bool:
    return re.fullmatch(MACHINE, name) is not None


class Settings(msgspec.Struct):
    """`link.json`, which holds the secrets."""

    url: str
    machine: str
    password: str = ""
    creds: str = ""
    ca: str = ""
    cert: str = ""
    key: str = ""
    allow: list[Allowance] = []
    heartbeat: float = 5

    @property
    def encrypted(self) -> bool:
        return self.url.startswith("tls://") or bool(self.ca or self.cert)

    @property
    def server(self) -> str:
        """The address with no secret in it."""
        return f"{'tls' if self.encrypted else 'nats'}://{urlsplit(self.url).netloc.rpartition('@')[2]}"

    @property
    def loopback(self) -> bool:
        host = urlsplit(self.url).hostname or ""
        with suppress(ValueError):
            return ipaddress.ip_address(host).is_loopback
        return host == "localhost"

    def check(self) -> None:
        check_machine(self.machine)
        try:
            url = urlsplit(self.url)
            if url.scheme not in ("nats", "tls") or not url.hostname or url.port == 0 or url.path.strip("/"):
                raise ValueError
        except ValueError:
            raise BadInput("That is not a NATS address.", "It looks like tls://USER@HOST:4222.") from None
        if not (self.loopback or self.encrypted):
            raise Refused(
                f"A link to {url.hostname} must be encrypted.", "Use tls://, with --ca for your own authority."
            )
        if not (self.loopback or url.username or self.password or self.creds or self.cert):
            raise Refused(
                f"A link to {url.hostname} must be authenticated.", "Give a user and --password, --creds or --cert."
            )


def check_machine(name: str) -> None:
    if not is_machine_name(name):
        raise BadInput(f"{name[:60]!r} cannot name a machine.", "Use up to 32 small letters, digits and hyphens.")


class Machines(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self.name: str = records.fact(hub.store.tx, "machine", "")  # kept after `unlink`, as others know it
        self.changed: set[str] = set()  # whose outbox has grown
        self.node: Any = None
        self.problem = ""
        self.file = hub.home / "link.json"

    async def start(self) -> None:
        if self.name:
            import_module("agent_bridge.machines.outgoing")  # mail for other machines is kept even while unlinked
        try:
            await self.join(msgspec.json.decode(self.file.read_bytes(), type=Settings), now=False)
        except FileNotFoundError:
            return
        except (OSError, msgspec.MsgspecError, Unavailable) as error:
            self.problem = f"{self.file} cannot be used ({error}). Run `agent-bridge link` again."

    async def join(self, settings: Settings, now: bool) -> None:
        node = import_module("agent_bridge.machines.node").Node(self.hub, settings)
        await self.close()
        await node.start(now)
        self.node, self.name, self.problem = node, settings.machine, ""
        await self.hub.run(lambda ctx: records.set_fact(ctx.tx, "machine", self.name))

    async def close(self) -> None:
        node, self.node = self.node, None
        if node:
            await node.close()

    def allows(self, what: Allowance) -> bool:
        return bool(self.node) and what in self.node.settings.allow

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


def _path(ctx: Context, path: str) -> str:
    return path and str(Path(ctx.origin.folder, os.path.expanduser(path)))


@op(human=True)
async def link(
    ctx: Context,
    url: Annotated[str, arg("Such as tls://USER@HOST:4222")],
    *,
    machine: Annotated[str, arg("This machine's name; others see its sessions as SESSION@NAME")],
    password: Annotated[Text, arg("Or a token. Give - to keep it out of the process list")] = "",
    creds: Annotated[str, arg("A NATS credentials file")] = "",
    ca: Annotated[str, arg("The certificate authority, if it is your own")] = "",
    cert: Annotated[str, arg("A client certificate")] = "",
    key: Annotated[str, arg("Its key")] = "",
    allow: Annotated[list[Allowance] | None, arg("What others may use here: transcripts, spawn, approvals")] = None,
    heartbeat: Annotated[float, arg("Seconds; the same on every machine", ge=0.1, le=3600)] = 5,
) -> Done:
    """Join other machines through a NATS server that runs JetStream."""
    creds, ca, cert, key = (_path(ctx, each) for each in (creds, ca, cert, key))
    settings = Settings(url, machine, password.strip(), creds, ca, cert, key, allow or [], heartbeat)
    settings.check()
    service = ctx.hub.service(Machines)
    if service.name not in ("", machine) and machines.names(ctx.tx):
        raise Refused(f"Other machines know this one as {service.name}.", "Link it under that name.")
    try:
        await service.join(settings, now=True)
    except Exception:
        await service.start()  # the link that it had, if any
        raise
    service.file.write_bytes(msgspec.json.encode(settings))
    online = ", ".join(service.node.status()["online"]) or "no other machine yet"
    return Done(f"Linked to {settings.server} as {machine}. Online: {online}.")


@op(human=True)
async def unlink(ctx: Context) -> Done:
    """Leave the other machines and forget the credentials. What has not been sent is kept for the next link."""
    service = ctx.hub.service(Machines)
    service.file.unlink(missing_ok=True)
    service.problem = ""
    await service.close()
    kept = sum(machines.backlog(ctx.tx).values())
    return Done(f"Unlinked. {count(kept, 'packet')} will be sent if you link again." if kept else "Unlinked.")
