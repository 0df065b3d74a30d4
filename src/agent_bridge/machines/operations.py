"""Joining and leaving other machines."""

import os
from pathlib import Path
from typing import Annotated

import msgspec

from agent_bridge.kernel.context import Context
from agent_bridge.kernel.declare import Done, Text, arg, op
from agent_bridge.machines import retirement
from agent_bridge.machines.service import Machines
from agent_bridge.machines.settings import NEEDS, Allowance, Settings
from agent_bridge.model.errors import NotFound, Refused
from agent_bridge.model.text import count
from agent_bridge.store import machines

NEEDS |= dict.fromkeys(("spawn", "tasks", "cancel"), "spawn")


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


@op(human=True)
def retire(ctx: Context, machine: str) -> Done:
    """Give up on another machine that will not come back.

    What waits to be sent to it is dropped, its open tasks end, and the senders are told. If it does come online again,
    it is linked as before.
    """
    known, node = machines.names(ctx.tx), ctx.hub.service(Machines).node
    if machine not in known:
        raise NotFound(f"No linked machine is called {machine[:60]!r}.", f"Known: {', '.join(known) or 'none'}.")
    if node and machine in node.status()["online"]:
        raise Refused(f"{machine} is online.", "Run `agent-bridge unlink` there first.")
    return Done(retirement.retire(ctx, machine))
