"""The one path of every call: identify, authorise, validate, act once, commit, and only then answer.

Mail in a reply is `handed`, not `delivered`. A prompt reply is confirmed when it has been passed on. The end of a
model's wait is confirmed only by its next call or hook, since clients abandon calls without a word.
"""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar

import msgspec
from msgspec import Struct

from agent_bridge.core import staging
from agent_bridge.core.mail.posting import collect, present
from agent_bridge.core.sessions import identity
from agent_bridge.daemon.clock import Clock
from agent_bridge.daemon.connections.peers import Peer, Request
from agent_bridge.daemon.timers import Timers
from agent_bridge.daemon.waits import Wait, Waits
from agent_bridge.kernel.context import Awaited, Context, Origin, Runtime
from agent_bridge.kernel.declare import Op, R
from agent_bridge.machines.service import Machines
from agent_bridge.model.errors import BridgeError, Forbidden, NotFound, Unavailable, by_code
from agent_bridge.model.hints import hint, reader
from agent_bridge.model.mail import Mail, render_mail
from agent_bridge.model.sessions import HUMAN, Session
from agent_bridge.model.text import MARK, one_line, quote
from agent_bridge.store import deliveries, records, sessions

log = logging.getLogger(__name__)
T = TypeVar("T")

FAILED = "The bridge failed at this request. See daemon.log in its folder."
# These wait a moment for a result whose evidence is still being gathered. No other call is held up by git.
SHOW_RESULTS = {"inbox", "tasks", "read", "show", "log", "brief"}
MOST_REPLAYS = 8
RIDING_ROOM = 12_000


class Host(Runtime, Protocol):
    """What a call needs of the daemon."""

    clock: Clock
    timers: Timers
    waits: Waits
    job_of: Callable[[Peer], int]

    def context(self, origin: Origin, caller: int) -> Context: ...

    def bind(self, peer: Peer, session: int) -> None: ...

    def moved_on(self, ctx: Context) -> None: ...

    def tell_news(self) -> None: ...

    async def settle(self, session: int) -> bool: ...

    async def finish(self, ctx: Context, first: bool = False) -> None: ...


class Refusal(Struct):
    code: str
    message: str


class Reply(Struct, Generic[T], omit_defaults=True):
    result: T | None = None
    error: Refusal | None = None
    urgent: list[Mail] = []  # unread, and heading every reply until it is read
    mail: list[Mail] = []  # riding along
    carried: list[int] = []  # all the mail that it shows
    confirm: bool = False  # once it has been passed on
    session: int = 0
    wait: Awaited | None = None

    def unwrap(self) -> T:
        if self.error:
            raise by_code(self.error.code)(self.error.message)
        assert self.result is not None
        return self.result

    def json_form(self) -> dict[str, Any]:
        form: dict[str, Any] = msgspec.to_builtins({"error": self.error} if self.error else self.result)
        return form | ({"urgent": msgspec.to_builtins(self.urgent)} if self.urgent else {})

    def banner(self) -> str:
        rows = [f"{mail.heading()}\n{quote(one_line(mail.worded(), 400))}" for mail in self.urgent]
        if not rows:
            return ""
        return "\n".join([f"{MARK} {reader().urgent} mail is unread. Call {hint('inbox')} now.", *rows])

    def riders(self) -> str:
        return render_mail(self.mail) if self.mail else ""


def refusal(error: BridgeError) -> Reply[Any]:
    return Reply(error=Refusal(error.code, str(error)))


async def call(hub: Host, op: Op[..., R], given: dict[str, Any], request: Request) -> Reply[R]:
    """Run an operation. A refusal comes back in the reply, since mail may come with it."""
    arguments: dict[str, Any] = {}
    if (machines := hub.service(Machines)).name:
        machines.localize(given)
        await machines.prepare_for(op, given)
        if ask := machines.elsewhere(op, given, request.key if request.number else ""):
            return await Call(hub, request, op.result_type).run(ask, is_async=True)

    def work(ctx: Context) -> Any:
        if op.human and ctx.caller.id != HUMAN:
            raise Forbidden(f"Only the human can {op.name}.", f"Ask them with {hint('send')}.")
        arguments.update(op.check(given))
        return op.function(ctx, **arguments)

    def poll(ctx: Context, so_far: R) -> R | None:
        assert op.poll
        return op.poll(ctx, so_far, arguments or op.check(given))

    run, steps = Call(hub, request, op.result_type).run, (work, poll, op.is_async, op.name in SHOW_RESULTS)
    if (long := staging.long_texts(given.values())) or request.peer.queued:
        return await staging.before(hub, request.peer.in_turn(), long, lambda: run(*steps))
    return await run(*steps)


class Call(Generic[T]):
    def __init__(self, hub: Host, request: Request, result_type: type[T]) -> None:
        self.hub, self.request, self.result_type = hub, request, result_type
        self.store, self.tx = hub.store, hub.store.tx

    async def run(
        self,
        work: Callable[[Context], Any],
        poll: Callable[[Context, T], T | None] | None = None,
        is_async: bool = False,
        shows_results: bool = False,
    ) -> Reply[T]:
        try:
            reply = await self._recall() if self.request.replay else None
            ctx = self.store.transact(self._enter)
            if not reply:
                if shows_results and await self.hub.settle(ctx.caller.id):
                    ctx = self._fresh(ctx)
                reply = await (self._act_async(ctx, work) if is_async else self._act(ctx, work))
            else:
                await self.hub.finish(ctx)
            if reply.wait and poll:
                reply = await self._wait(ctx, reply, poll)
            return reply
        except BridgeError as error:
            return refusal(error)
        except Exception:
            log.exception("a request failed")
            return refusal(BridgeError(FAILED))

    async def _recall(self) -> Reply[T] | None:
        """What an earlier daemon did with this request. The try is counted on disk first, in case it is fatal."""
        key = self.request.key
        tries, stored = self.store.transact(lambda: records.recall(self.tx, key, self.hub.clock.awake()))
        await self.store.committed()
        if stored:
            return msgspec.json.decode(stored, type=Reply[self.result_type])  # type: ignore[name-defined]
        if tries > MOST_REPLAYS:
            raise Unavailable(
                "The daemon ended each time it tried this request, which changed nothing.", "See its log."
            )
        return None

    def _enter(self) -> Context:
        request, ctx = self.request, self.hub.context(self.request.peer, self.request.session)
        claim = request.claim
        ctx.subagent = bool(claim and claim.subagent)
        if job := self.hub.job_of(request.peer):  # whatever it claims to be
            ctx.caller = sessions.get(self.tx, job)
        elif claim:
            ctx.caller = self._existing() if request.passive else identity.identify(ctx, claim)
            if claim.access and not (ctx.caller.job or claim.subagent):
                sessions.update(self.tx, ctx.caller, access=claim.access)
        if not request.passive:
            identity.touch(ctx, ctx.caller)
        self.hub.bind(request.peer, ctx.caller.id)
        if request.by_model and not (request.replay or ctx.subagent or request.step):
            self.hub.moved_on(ctx)
        return ctx

    def _existing(self) -> Session:
        claim = self.request.claim
        assert claim
        for session in sessions.in_process(self.tx, claim.process):
            if claim.native_id in ("", session.native_id):
                return session
        raise NotFound("That session is not live.")

    def _fresh(self, ctx: Context) -> Context:
        fresh = self.hub.context(ctx.origin, ctx.caller.id)
        fresh.subagent, fresh.after_commit = ctx.subagent, ctx.after_commit
        return fresh

    async def _act(self, ctx: Context, work: Callable[[Context], T]) -> Reply[T]:
        def both() -> Reply[T]:
            before = self.tx.changes
            reply: Reply[T]
            try:
                reply = Reply(ctx.attempt(lambda: work(ctx)), wait=ctx.waiting)
            except Unavailable:
                raise
            except BridgeError as error:
                reply = refusal(error)
            return self._seal(ctx, reply, before)

        reply = self.store.transact(both)
        await self.hub.finish(ctx)
        return reply

    async def _act_async(self, ctx: Context, work: Callable[[Context], Any]) -> Reply[T]:
        await self.hub.finish(ctx)
        outcome: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        try:
            outcome.set_result(await work(ctx))
        except Exception as error:  # raised again inside the transaction, which knows what each kind means
            outcome.set_exception(error)
        return await self._act(ctx, lambda _: outcome.result())

    def _seal(self, ctx: Context, reply: Reply[T], before: int, wait: Wait | None = None) -> Reply[T]:
        """Add the caller's mail, mark what is shown as handed over, and record the reply with its effects."""
        request, tx, me = self.request, self.tx, ctx.caller.id
        reply.session = me
        if not reply.wait and not ctx.subagent and ctx.caller.kind != "remote":
            reply.carried = self._hand(ctx, ctx.carried, wait)
            if deliveries.any_waiting(tx, me):
                # Urgent mail waits for `inbox`, and nothing overtakes a push.
                if request.ride and not (wait and wait.doubtful) and not deliveries.tickets(tx, me, deliveries.PUSH):
                    ids, reply.mail = collect(ctx, me, RIDING_ROOM, urgent=0)
                    reply.carried += self._hand(ctx, ids, wait)
                urgent = deliveries.urgent(tx, me, 3)
                reply.urgent = [present(ctx, each) for each in urgent if each.id not in reply.carried]
            reply.confirm = bool(reply.carried) and request.peer.confirms and not (wait and wait.by_model)
        if request.number and (tx.changes != before or request.replay):
            records.remember(tx, request.key, msgspec.json.encode(reply), ctx.awake)
            self.hub.timers.tidy_soon()
        return reply

    def _hand(self, ctx: Context, ids: list[int], wait: Wait | None) -> list[int]:
        """Returns those that were unread."""
        peer, me = self.request.peer, ctx.caller.id
        if not ids:
            return []
        if wait and wait.doubtful:
            ctx.after_commit.append(lambda: self.hub.nudge(me))
            return deliveries.doubt(self.tx, me, ids)
        if peer.confirms or (wait and wait.by_model):
            return deliveries.hand(self.tx, me, ids, peer.id, self.request.number)
        return deliveries.deliver(self.tx, me, ids)

    async def _wait(self, ctx: Context, so_far: Reply[T], poll: Callable[[Context, T], T | None]) -> Reply[T]:
        assert so_far.wait
        self.request.waited = True
        wait = Wait(ctx.caller.id, so_far.wait, self.request.by_model, self.request.peer)

        def look() -> Reply[T] | None:
            before, result = self.tx.changes, so_far.unwrap()
            if wait.over:
                return self._seal(ctx, Reply(result), before, wait)
            found = poll(ctx, result)
            return None if found is None else self._seal(ctx, Reply(found), before, wait)

        seconds = min(so_far.wait.seconds, self.request.max_wait, 86_400)
        timer = asyncio.get_running_loop().call_later(seconds, wait.end)
        try:
            with self.hub.waits.open(wait):
                self.hub.tell_news()
                while True:
                    wait.news.clear()
                    ctx = self._fresh(ctx)
                    reply = self.store.transact(look)
                    if reply:
                        break
                    await wait.news.wait()
        finally:
            timer.cancel()
        await self.hub.finish(ctx, first=True)  # a reader has waited longer than the sender who woke it
        return reply
