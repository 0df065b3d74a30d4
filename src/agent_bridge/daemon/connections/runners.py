"""The daemon's side of job runners: it starts them, hears them, and knows which connections come from their trees.

After each commit it compares the store with what is running, so it picks up the same way after a crash.
"""

import asyncio
import math
from contextlib import suppress
from functools import cached_property
from typing import cast
from weakref import WeakKeyDictionary

import msgspec

from agent_bridge import clients
from agent_bridge.clients import registry
from agent_bridge.clients.adapter import Route
from agent_bridge.clients.driver import Driver
from agent_bridge.core.jobs import admission, approvals, masking, reports, work
from agent_bridge.core.jobs import lifecycle as job_lifecycle
from agent_bridge.daemon.connections.base import Answer, Connection
from agent_bridge.daemon.connections.peers import Peer, Request
from agent_bridge.daemon.connections.watchdog import Watchdog
from agent_bridge.daemon.dispatch import Call
from agent_bridge.daemon.hub import Hub
from agent_bridge.kernel.context import Context, Runtime, Service
from agent_bridge.model.errors import Unavailable
from agent_bridge.model.jobs import Job, Orders, Outcome, Report, out_of_time
from agent_bridge.model.process import JOB_VARIABLE, Process, mark
from agent_bridge.model.sessions import BRIDGE, Access
from agent_bridge.runner import changes, tree
from agent_bridge.search.masking import ahead
from agent_bridge.store import jobs, sessions, tasks
from agent_bridge.system import processes
from agent_bridge.wire import frames
from agent_bridge.wire.home import launch_command

RECONNECT = 3.0  # for the caller of a spawn that an earlier daemon recorded
LAUNCH_PATIENCE = 20.0
SETTLE = 0.01


class RunnerConnection(Connection):
    """A request is a `Report`, and the reply its `Orders`. A note only says that a report is worth making."""

    def opened(self) -> None:
        self.session, self.run = int(self.facts["session"]), int(self.facts["run"])
        self.process: Process = int(self.facts["pid"]), float(self.facts["started"])
        self.hub.courier.routes[self.session] = Route(self._ring, carries_mail=True, asks_first=True)
        self.note(b"")

    async def _ring(self, _: str) -> None:
        self.hub.service(Runners).poke(self.session)

    async def answer(self, kind: bytes, number: int, payload: bytes) -> Answer:
        report = msgspec.json.decode(payload, type=Report)
        self.hub.service(Runners).watchdog.heard(self.process, self.hub.clock.awake())
        call = Call(
            self.hub, Request(self, None, number, kind == frames.REPLAY, passive=True, session=self.session), Orders
        )
        async with ahead(*masking.needed_for(self.hub, self.session, report)):
            reply = await call.run(lambda ctx: reports.hear(ctx, self.session, self.run, self.process, report))
        if reply.result and report.leaving:
            reply.result.linger = self.hub.service(Runners).keep_if_needed(self)
        return frames.REPLY, msgspec.json.encode(reply.result) if reply.result else self.failed


class Runners(Service):
    hub: Hub

    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self._launching: set[tuple[int, int]] = set()
        self._burying: set[Process] = set()
        self._lingering: set[RunnerConnection] = set()
        self.watchdog = Watchdog()
        self._since = self.hub.clock.now()
        self._known: WeakKeyDictionary[Peer, int] = WeakKeyDictionary()
        self._told: dict[int, object] = {}  # what each runner has been poked about
        self._review: asyncio.TimerHandle | None = None
        self._expiry: asyncio.TimerHandle | None = None

    async def start(self) -> None:
        self.hub.job_of = self._job_of
        self.hub.store.on_commit.append(self._committed)
        self._committed()

    def busy(self) -> bool:
        return bool(jobs.live(self.hub.store.tx))

    def _job_of(self, peer: Peer) -> int:
        if peer not in self._known:
            self._known[peer] = self._trace(peer) if isinstance(peer, Connection) and peer.mode != "runner" else 0
        return self._known[peer]

    def _trace(self, connection: Connection) -> int:
        live = {job.runner: job.session for job in jobs.live(self.hub.store.tx) if job.runner_pid}
        pids, marks = {pid for pid, _ in live}, {mark(runner): session for runner, session in live.items()}
        for each in processes.ancestors(connection.pid) if live else []:
            session = live.get(processes.identity(each.pid)) if each.pid in pids else marks.get(tree.mark_of(each))
            if session:
                return session
        return 0

    def poke(self, session: int) -> None:
        for connection in self.hub.connections_of(None, "runner"):
            if cast(RunnerConnection, connection).session == session:
                connection.note(b"")

    def keep_if_needed(self, runner: RunnerConnection) -> bool:
        """Return whether a runner that has finished its run should linger."""
        ctx = self.hub.context(Peer(), BRIDGE)
        if runner.id in self.hub.peers and job_lifecycle.lends_environment(ctx, runner.session, runner.run):
            self._lingering.add(runner)
        else:
            self._lingering.discard(runner)
        return runner in self._lingering

    def _committed(self) -> None:
        if self.hub.closing:
            return
        live = jobs.live(self.hub.store.tx)
        for job in live:
            if not job.runner_pid and (job.session, job.run) not in self._launching:
                self._launching.add((job.session, job.run))
                # At once, since a command ends with its reply, which is the next thing to be sent.
                self.hub.spawn(self._see_launched(job, self._launch_through_caller(job)))
        for runner in list(self._lingering):
            if not self.keep_if_needed(runner):
                runner.note(b"")
        if live and not self._review:
            self._review = asyncio.get_running_loop().call_later(SETTLE, self._look)

    def _command(self, job: Job, connection: Connection | None) -> list[str]:
        # Some clients give their servers few variables, so the runner takes the rest from the client itself.
        client = connection.client_process if connection and connection.mode == "mcp" else (0, 0.0)
        words = (self.hub.home, job.session, job.run, *client, self._unwanted, *self._head_start(job))
        return launch_command("job", *map(str, words), bare=False)

    @cached_property
    def _drivers(self) -> dict[str, type[Driver]]:
        return {client: part.DRIVER for client, part in clients.parts("launch").items()}

    @property
    def _unwanted(self) -> str:
        """Matches the variables that name a session or a terminal, or that tie git to one checkout, as in its hooks."""
        theirs = [each for driver in self._drivers.values() for each in driver.session_variables]
        return "|".join([JOB_VARIABLE, "TMUX", "TMUX_PANE", "GIT_(DIR|WORK_TREE|INDEX_FILE|PREFIX)", *theirs])

    def _head_start(self, job: Job) -> list[str]:
        """The folder and the command, where the runner need not wait for its plan to start the client."""
        ctx, driver = self.hub.context(Peer(), BRIDGE), registry.driver_for(job.client)
        arguments = driver.idle_arguments(cast(Access, sessions.get(ctx.tx, job.session).access))
        if not arguments or job.worktree or job.session not in admission.admitted(ctx):
            return []
        if job.fork or job.run > 1:  # It may belong to another account than the caller's.
            return []
        return [job.folder, driver.program, *arguments]

    def _launch_through_caller(self, job: Job) -> bool:
        """The daemon has none of the user's keys. The caller has, and so may the session that spawned the job."""
        connections = [each for each in self.hub.peers.values() if isinstance(each, Connection)]
        chosen = [each for each in connections if each.id == job.origin]
        chosen += [each for each in connections if self._lingers_for(each, job)]
        chosen += [each for each in connections if each.mode == "mcp" and job.spawner in each.sessions]
        if chosen:
            chosen[0].send(frames.LAUNCH, 0, frames.join(*self._command(job, chosen[0])))
        return bool(chosen)

    def _lingers_for(self, connection: Connection, job: Job) -> bool:
        if not isinstance(connection, RunnerConnection) or connection not in self._lingering:
            return False
        return connection.session == job.session or self.hub.session(connection.session).handoff == job.task

    async def _see_launched(self, job: Job, sent: bool) -> None:
        def missing() -> bool:
            now = jobs.get(self.hub.store.tx, job.session)
            return bool(now and now.run == job.run and now.state != "ended" and not now.runner_pid)

        reason = "Its runner did not start. See daemon.log."
        try:
            if not sent and job.at < self._since:
                await asyncio.sleep(RECONNECT)
                sent = not missing() or self._launch_through_caller(job)
            if sent:
                await asyncio.sleep(LAUNCH_PATIENCE)
            if missing():
                await Peer().launch(self._command(job, None))
                await asyncio.sleep(LAUNCH_PATIENCE)
        except Unavailable as error:
            reason = str(error)
        if missing():
            await self.hub.run(lambda ctx: job_lifecycle.end(ctx, job.session, Outcome("failed", reason)))
        self._launching.discard((job.session, job.run))

    def _look(self) -> None:
        """Poke each runner whose orders may have changed, bury those that have died or frozen, and see to approvals."""
        self._review = None
        if self.hub.closing:
            return
        hub, ctx = self.hub, self.hub.context(Peer(), BRIDGE)
        admitted, waits, told = admission.admitted(ctx), jobs.waits(ctx.tx), {}
        live = jobs.live(ctx.tx)
        frozen_at = self.watchdog.deadlines(live, ctx.awake, ctx.config.jobs.time_limit)
        for job in live:
            asked = [(id, whom) for id, session, whom, _ in waits if session == job.session]
            due = job.session in admitted or job_lifecycle.rests_in_vain(ctx, job)
            told[job.session] = news = job.state, due, asked, jobs.last_approval(ctx.tx, job)
            if news != self._told.get(job.session):
                self.poke(job.session)
            if not job.runner_pid or job.runner in self._burying:
                frozen_at.pop(job.session, None)
            elif not sessions.get(ctx.tx, job.session).live:
                self._bury(job, Outcome("failed", "Its runner was killed, or the machine stopped."))
            elif frozen_at.get(job.session, math.inf) <= ctx.awake:
                self._bury(job, Outcome("timeout", out_of_time(ctx.config.jobs.time_limit)))
        self._told = dict(told)
        if approvals.neglected(ctx):
            hub.later(approvals.sweep)
        if self._expiry:
            self._expiry.cancel()
        if deadlines := [*frozen_at.values(), *(deadline for *_, deadline in waits)]:
            self._expiry = asyncio.get_running_loop().call_later(max(1, min(deadlines) - ctx.awake), self._look)

    def _bury(self, job: Job, outcome: Outcome) -> None:
        self._burying.add(job.runner)
        self.hub.spawn(self._wind_up(job, outcome))

    async def _wind_up(self, job: Job, outcome: Outcome) -> None:
        """Do what a dead or frozen runner would have done: end its processes and commit the job's work."""
        if processes.alive(job.runner):  # while it lives, its client stays as a zombie that only it can reap
            processes.kill(job.runner_pid)
        await asyncio.to_thread(tree.end, job.runner)
        saved = None
        if job.worktree and tasks.known(self.hub.store.tx, job.task).status not in ("done", "checking"):
            title = f"Save the unfinished work of t{job.task}"
            saved = await asyncio.to_thread(changes.save, job.worktree, job.branch, job.base, job.target, title)
            outcome.changes = saved.summary if saved else ""

        def end(ctx: Context) -> None:
            work.record(ctx, job, saved)
            job_lifecycle.end(ctx, job.session, masking.masked(outcome))

        with suppress(Unavailable):
            await self.hub.run(end)
        self._burying.discard(job.runner)
