"""The Python API. Each method is an operation, with that operation's own arguments, result type and errors."""

import os
from collections.abc import Callable, Iterator
from typing import Any, Concatenate, Generic, Self, cast

import msgspec

from agent_bridge.kernel.declare import Op, P, R
from agent_bridge.machines import operations
from agent_bridge.model.errors import BadInput, BridgeError, Unavailable, by_code
from agent_bridge.model.mail import Mail
from agent_bridge.ops import (
    approvals,
    brief,
    documents,
    forget,
    jobs,
    landing,
    lookup,
    mail,
    names,
    needs,
    overview,
    read,
    search,
    settings,
    surveys,
    tasks,
    team,
    upkeep,
    usage,
)
from agent_bridge.wire import dial
from agent_bridge.wire.channel import Channel
from agent_bridge.wire.home import home as default_home

__all__ = ["Bridge", "BridgeError"]


class _Reply(msgspec.Struct, Generic[R]):
    result: R | None = None
    error: dict[str, str] | None = None
    urgent: list[Mail] = []


def _method(op: Op[P, R]) -> Callable[Concatenate["Bridge", P], R]:
    positional = list(op.signature.parameters)[1:]

    def method(self: "Bridge", *args: Any, **kwargs: Any) -> R:
        op.signature.bind_partial(self, *args, **kwargs)
        return self.call(op, dict(zip(positional, args, strict=False)) | kwargs)

    method.__name__, method.__doc__ = op.name, op.doc
    return cast(Callable[Concatenate["Bridge", P], R], method)


class Bridge:
    """A connection to the daemon, which is started if need be. Threads may share one.

    With a `name` it is a script's own session, made on first use. Without, it is the agent whose shell started the
    program, or else the human.
    """

    def __init__(self, name: str | None = None, *, home: str | os.PathLike[str] | None = None) -> None:
        self.name = name
        self.home = os.path.abspath(home) if home else default_home()
        self.urgent: list[Mail] = []  # unread, as of the last call
        self._spare: list[Channel] = []
        self._pid = os.getpid()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        while self._spare:
            self._spare.pop().close()

    def call(self, op: Op[..., R], arguments: dict[str, Any], patient: bool = False) -> R:
        op.check(arguments)  # what is too large is refused before it travels
        try:
            request = msgspec.json.encode((op.name, arguments))
        except UnicodeError as error:
            raise BadInput(f"An argument of {op.name} is not valid Unicode: {error}.") from None
        if self._pid != os.getpid():  # a forked child must not share its parent's connections
            self._pid, self._spare = os.getpid(), []
        try:
            channel = self._spare.pop()
        except IndexError:
            channel = Channel(self.home, "api", name=self.name or "")
        try:
            frame = channel.call(request, patient=patient)
            reply = msgspec.json.decode(frame[2], type=_Reply[op.result_type])  # type: ignore[name-defined]
            channel.confirm(frame)
        except BaseException as error:
            channel.close()  # so that an interrupted wait takes no mail
            raise Unavailable(str(error)) if isinstance(error, dial.NoDaemon) else error from None
        self._spare.append(channel)
        self.urgent = reply.urgent
        if reply.error:
            raise by_code(reply.error["code"])(reply.error["message"])
        return cast(R, reply.result)

    def watch(self) -> Iterator[Mail]:
        """Yield mail as it comes, for ever. A message counts as delivered once it is yielded."""
        yield from self.inbox(limit=1).messages
        while True:
            yield from self.call(mail.inbox, {"wait": 3600, "limit": 1}, patient=True).messages

    who = _method(team.who)
    me = _method(team.me)
    group = _method(team.group)
    handoff = _method(team.handoff)
    pause = _method(mail.pause)
    resume = _method(mail.resume)
    send = _method(mail.send)
    inbox = _method(mail.inbox)
    cancel = _method(mail.cancel)
    delegate = _method(tasks.delegate)
    report = _method(tasks.report)
    reassign = _method(tasks.reassign)
    tasks = _method(tasks.tasks)
    save = _method(documents.save)
    show = _method(lookup.show)
    log = _method(lookup.log)
    snapshot = _method(lookup.snapshot)
    overview = _method(overview.overview)
    alias = _method(names.alias)
    line = _method(names.line)
    human = _method(names.human)
    spawn = _method(jobs.spawn)
    diff = _method(jobs.diff)
    settings = _method(settings.settings)
    prune = _method(jobs.prune)
    jobs = _method(jobs.jobs)
    land = _method(landing.land)
    landings = _method(landing.landings)
    conflicts = _method(landing.conflicts)
    decide = _method(approvals.decide)
    approvals = _method(approvals.approvals)
    docs = _method(documents.docs)
    ack = _method(documents.ack)
    read = _method(read.read)
    search = _method(search.search)
    transcripts = _method(surveys.transcripts)
    projects = _method(surveys.projects)
    stats = _method(surveys.stats)
    index = _method(surveys.index)
    usage = _method(usage.usage)
    digest = _method(brief.digest)
    brief = _method(brief.brief)
    needs = _method(needs.needs)
    link = _method(operations.link)
    unlink = _method(operations.unlink)
    retire = _method(operations.retire)
    status = _method(upkeep.status)
    archive = _method(upkeep.archive)
    export = _method(upkeep.export)
    forget = _method(forget.forget)
    backup = _method(upkeep.backup)
