"""The process that holds a job's client for one run. It has the user's environment, which it never passes on to us.

It makes one report at a time and holds it until a daemon has taken it, so nothing depends on the daemon staying up.
"""

import asyncio
import itertools
import os
import signal
import time
import traceback
from collections.abc import Awaitable, Coroutine
from subprocess import Popen
from typing import Any, TypeVar

import msgspec

from agent_bridge.clients import registry
from agent_bridge.clients.driver import ClientFailed, Driver
from agent_bridge.model.jobs import Ask, Ending, Orders, Outcome, Plan, Report, Verdict, out_of_time
from agent_bridge.model.limits import Allowance
from agent_bridge.model.process import JOB_VARIABLE, mark
from agent_bridge.model.text import MARK, MAX_TEXT, joined, quote
from agent_bridge.runner import accounts, child, tree
from agent_bridge.runner.reporter import Reporter
from agent_bridge.runner.workplace import Workplace
from agent_bridge.system import evidence, git, processes
from agent_bridge.system.exits import on_exit
from agent_bridge.wire import frames
from agent_bridge.wire.channel import Channel

T = TypeVar("T")

OUTPUT_EVERY = 0.3
SIGN_OF_LIFE = 1.5  # seconds between reports while it winds up; the daemon ends a runner that is silent then
MOST_OUTPUT = 8_000
MOST_STDERR = 4_000
MOST_ANSWER = MAX_TEXT // 8


class Runner:
    """The `Host` of its driver."""

    def __init__(self, home: str, session: str, run: str, client: Popen[bytes] | None) -> None:
        self.home, self.process = home, processes.identity(os.getpid())
        os.environ[JOB_VARIABLE] = mark(self.process)  # so that git and `setup` can be found if this process is killed
        self.news, self.due = Report(), asyncio.Event()
        self.reporter = Reporter(
            Channel(home, "runner", session=session, run=run, started=str(self.process[1])), self.due.set
        )
        self.plan: Plan | None = None
        self.driver: Driver | None = None  # once it is open
        self.client = client
        self.workplace: Workplace | None = None
        self.unsaved = False  # the client has had a turn since its work was last committed
        self.began = time.time()
        self.busy = self.heard = False
        self.answers: list[str] = []
        self.before_rest: list[str] = []  # its result only if it says nothing more
        self.ending: tuple[Ending, str] | None = None
        self.tickets: dict[str, list[int]] = {}
        self.verdicts: dict[int, asyncio.Future[Verdict]] = {}
        self.numbers = itertools.count(1)
        self.tasks: set[asyncio.Task[None]] = set()
        self.stderr = b""

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        signal.signal(signal.SIGTERM, lambda *_: loop.call_soon_threadsafe(self.rests, "failed", "It was terminated."))
        try:
            while not (orders := await self.reporter.exchange(await self._report())).stop:
                self._obey(orders)
                await self.due.wait()
        finally:
            await self._patiently(self._close())
        last = Report(input_tokens=self.news.input_tokens, output_tokens=self.news.output_tokens, leaving=True)
        if (place := self.workplace) and not orders.keep:
            last.base = place.plan.base
            if self.unsaved:
                last.work = await self._patiently(place.save())
            await self._patiently(place.remove_if_empty())
        last.blank = bool(self.plan and not (self.plan.resume or self.heard))
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        while (await self.reporter.exchange(last)).linger:
            await self.due.wait()
            self.due.clear()
            last = Report(leaving=True)

    async def _patiently(self, slow: Awaitable[T]) -> T:
        """Await a step that may be slow, and meanwhile show the daemon that this process has not frozen."""
        step = asyncio.ensure_future(slow)
        while not (await asyncio.wait([step], timeout=SIGN_OF_LIFE))[0]:
            if self.plan:  # before it has one, the answer could be a plan
                await self.reporter.exchange(Report(busy=True))
        return step.result()

    async def _report(self) -> Report:
        outcome = await self._patiently(self._outcome()) if self.ending else None
        self.due.clear()
        report, self.news = self.news, Report()
        report.outcome, report.busy, report.awaits = outcome, self.busy, list(self.verdicts)
        if self.ending:  # it came while the outcome was being gathered, or is being held back
            self.due.set()
            report.busy = True
        elif self.driver:
            report.takes = "urgent" if self.busy and not self.driver.joins_turns else "all"
        return report

    async def _outcome(self) -> Outcome:
        assert self.ending
        status, reason = self.ending
        if status != "done":
            await self._close()  # at once, whether or not a daemon is there to say so
        text = joined("\n\n", reason, *(self.answers or self.before_rest))
        if len(text) > MOST_ANSWER:
            text = text[:MOST_ANSWER] + "\nThe answer is cut here; the job's transcript has the rest."
        outcome = Outcome(status, text)
        if (place := self.workplace) and (plan := place.plan).base:
            if self.unsaved:  # else a check may be running there, whose files are not the job's work
                self.unsaved = False
                self.news.base, self.news.work = plan.base, await place.save()
            outcome.changes = place.summary()
            seen = await asyncio.to_thread(evidence.gather, plan.worktree, plan.base, self.began)
            outcome.evidence = msgspec.json.encode(seen).decode()
        if self.ending == (status, reason):
            self.ending = None
        return outcome

    def _obey(self, orders: Orders) -> None:
        for number, verdict in orders.verdicts.items():
            if (waiting := self.verdicts.get(number)) and not waiting.done():
                waiting.set_result(verdict)
        if not orders.text:
            if self.answers and not (self.busy or self.ending):
                self.before_rest, self.answers = self.answers, []
            return
        self.tickets.setdefault(orders.text, []).append(orders.ticket)
        self.busy = self.unsaved = True
        if self.ending and self.ending[0] == "done":  # the turn ended while these orders were on their way
            self.ending = None
        if orders.plan:
            self.plan = orders.plan
            self.spawn(self._start(orders.plan, orders.text))
        elif self.driver:
            self.driver.say(orders.text)

    async def _start(self, plan: Plan, text: str) -> None:
        asyncio.get_running_loop().call_later(plan.time_limit, self.rests, "timeout", out_of_time(plan.time_limit))
        accounts.enter(plan)
        driver = registry.driver_for(plan.client)(self, plan)
        program = child.locate(driver.program)  # before there is a worktree to clear away
        if not (os.path.isdir(plan.folder) or os.path.isdir(driver.folder)):
            raise ClientFailed(f"Its folder {plan.folder} no longer exists.")
        if plan.worktree:
            text = await self._make_worktree(plan, text)
        env = child.environment(self.home, driver.folder)
        command = [program, *driver.arguments(env)]
        if self.client and self.client.args != command:
            raise ClientFailed("Its access changed while it was starting. A message starts it again.")
        self.client = client = self.client or child.start(command, driver.folder, env)
        driver.stdin, driver.stdout = await _writer(client.stdin), await _reader(client.stdout)
        reading = self.spawn(self._read_errors(await _reader(client.stderr)))
        on_exit(processes.identity(client.pid), lambda: self.spawn(self._exited(client, reading)))
        self.news.native_id = await driver.open()
        self.driver = driver
        driver.say(text)
        self.due.set()

    async def _make_worktree(self, plan: Plan, text: str) -> str:
        """Return the client's first text, with a warning of whatever could not be prepared."""
        self.workplace = Workplace(plan)
        await self.workplace.make()
        self.news.base = plan.base
        self.due.set()
        if not (problems := "\n".join(self.workplace.problems)):
            return text
        self.show(problems + "\n")
        warned = f"{text}\n\n{MARK} Your worktree could not be fully prepared:\n{quote(problems)}"
        self.tickets[warned] = self.tickets.pop(text)
        return warned

    async def _read_errors(self, stream: asyncio.StreamReader) -> None:
        while data := await stream.read(65_536):
            self.stderr = (self.stderr + data)[-MOST_STDERR:]

    async def _exited(self, client: Popen[bytes], reading: "asyncio.Task[None]") -> None:
        # Its last words may have a better reason. A child that it has left can hold the pipes open.
        await asyncio.wait([reading], timeout=1)
        status = client.poll() or 0
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        if self.client:
            self.rests("failed", f"The client {how}. {self.stderr.decode(errors='replace')}".strip())

    async def _close(self) -> None:
        client, self.client, self.driver = self.client, None, None
        for task in list(self.tasks):
            task.cancel()
        preparing = self.workplace and self.workplace.interrupt()
        if client or preparing:
            await asyncio.to_thread(tree.end, self.process)
        if self.workplace:
            await self.workplace.settled()

    def spawn(self, work: Coroutine[Any, Any, None]) -> "asyncio.Task[None]":
        self.tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._finished)
        return task

    def _finished(self, task: "asyncio.Task[None]") -> None:
        self.tasks.discard(task)
        error = None if task.cancelled() else task.exception()
        if isinstance(error, ConnectionError):  # the client is going, and how it ends says more
            asyncio.get_running_loop().call_later(3, self.rests, "failed", "The client closed its connection.")
        elif isinstance(error, ClientFailed | git.GitFailed | OSError):
            self.rests("failed", str(error))
        elif error:
            self.rests("failed", "The bridge failed at this job:\n" + "".join(traceback.format_exception(error)))

    def show(self, output: str) -> None:
        if not self.news.output and not self.reporter.resting:
            asyncio.get_running_loop().call_later(OUTPUT_EVERY, self.due.set)
        self.news.output = (self.news.output + output)[-MOST_OUTPUT:]

    def took(self, text: str) -> None:
        if tickets := self.tickets.pop(text, None):
            self.heard = True
            self.news.arrived += tickets
            self.due.set()

    def used(self, input_tokens: int = 0, output_tokens: int = 0, cost: float | None = None) -> None:
        self.news.input_tokens += input_tokens
        self.news.output_tokens += output_tokens
        self.news.cost = self.news.cost if cost is None else cost

    def has_used(self, allowance: Allowance | None) -> None:
        self.news.allowance = allowance or self.news.allowance

    async def ask(self, ask: Ask) -> Verdict:
        number = next(self.numbers)
        self.news.asks[number], self.verdicts[number] = ask, asyncio.get_running_loop().create_future()
        self.due.set()
        try:
            return await self.verdicts[number]
        except asyncio.CancelledError:
            self.news.dropped.append(number)
            self.due.set()
            raise
        finally:
            del self.verdicts[number]

    def answered(self, text: str) -> None:
        self.answers += filter(None, [text.strip()])

    def rests(self, status: Ending = "done", reason: str = "") -> None:
        if not self.ending or self.ending[0] == "done":  # the first fault is the cause of any others
            self.ending, self.busy = (status, reason), False
            self.due.set()


async def _reader(pipe: object) -> asyncio.StreamReader:
    reader = asyncio.StreamReader(frames.MAX_LINE)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(reader), pipe)
    return reader


async def _writer(pipe: object) -> asyncio.StreamWriter:
    loop, protocol = asyncio.get_running_loop(), asyncio.StreamReaderProtocol(asyncio.StreamReader())
    transport, _ = await loop.connect_write_pipe(lambda: protocol, pipe)
    return asyncio.StreamWriter(transport, protocol, None, loop)


def main(home: str, session: str, run: str, client: Popen[bytes] | None) -> None:
    async def serve() -> None:
        await Runner(home, session, run, client).serve()
        os._exit(0)  # a thread is blocked on the daemon's socket

    asyncio.run(serve())
