"""A client's hook, from its payload to its output. Whatever goes wrong, the output is empty and the status 0."""

import logging
from typing import Protocol

from msgspec.structs import replace

from agent_bridge.clients.adapter import Adapter, Json
from agent_bridge.core.turns import hook_events
from agent_bridge.daemon import dispatch
from agent_bridge.daemon.connections.peers import Peer, Peers, Request
from agent_bridge.daemon.delivery import Courier
from agent_bridge.daemon.dispatch import Call, Reply
from agent_bridge.kernel.context import Context
from agent_bridge.model import hints
from agent_bridge.model.events import Answer, Event, HookOutput
from agent_bridge.model.process import NO_PROCESS, Process
from agent_bridge.model.text import printable
from agent_bridge.search import masking
from agent_bridge.store import deliveries, sessions

log = logging.getLogger(__name__)


class Host(dispatch.Host, Protocol):
    """What a hook needs of the daemon, beyond what any call does."""

    courier: Courier
    peers: Peers

    def release(self, ctx: Context, carrier: str, ticket: int | None = None) -> None: ...

    def syntax_of(self, process: Process) -> hints.Syntax: ...


async def handle(
    hub: Host, adapter: Adapter, event: Event, peer: Peer, process: Process, number: int = 0, replay: bool = False
) -> Reply[Answer]:
    claim = adapter.claim_of(process, event.folder or peer.folder, event.native_id, subagent=event.subagent)
    if event.source == "fork":
        claim = replace(claim, is_fork=True)
    passive = event.kind in ("end", "bell", "wait")
    # A hook that follows a tool call shows that the model has its result.
    request = Request(peer, claim, number, replay, by_model=event.kind == "tool", passive=passive)

    def work(ctx: Context) -> Answer:
        if event.kind in ("stop", "fail", "interrupt", "idle", "end"):
            # What came after its last call, the model may have ended the turn without seeing.
            for carrier, ticket in deliveries.handed(ctx.tx, ctx.caller.id):
                if carrier == deliveries.PUSH:
                    hub.courier.check_transcript(ctx, ctx.caller, ticket)
                elif (other := hub.peers.get(carrier)) and other.mode == "mcp" and event.kind != "idle":
                    hub.release(ctx, carrier, ticket)
            event.allowance = event.allowance or adapter.allowance(ctx.caller)
        ctx.after_commit.append(lambda: adapter.follow(ctx.caller))
        with hints.reading(hub.syntax_of(process)):
            return hook_events.handle(ctx, event)

    async with masking.ahead((masking.mask, event.text if event.kind == "stop" else "")):
        return await Call(hub, request, Answer).run(work)


async def answer(
    hub: Host, adapter: Adapter, payload: Json, peer: Peer, process: Process, number: int, replay: bool, name: str = ""
) -> tuple[HookOutput, bool]:
    """The hook's output, and whether it carries mail."""
    try:
        event = adapter.event(payload, name)
        if not event or process == NO_PROCESS:
            return HookOutput(), False
        await adapter.catch_up(event, payload)
        reply = await handle(hub, adapter, event, peer, process, number, replay)
        if not (said := reply.result):
            return HookOutput(), False
        if event.kind == "wait":
            said.wake = await hub.courier.await_wake(sessions.get(hub.store.tx, reply.session))
        if event.kind == "bell" and said.wake:
            hub.courier.expect_proof(reply.session)
        if said.context or said.wake:
            said.context = printable(said.context)
            hub.timers.count(reply.session, len((said.context + said.wake).encode()))
        return adapter.output(event, said), reply.confirm
    except Exception:
        log.exception("a hook of %s failed", adapter.name)
        return HookOutput(), False
