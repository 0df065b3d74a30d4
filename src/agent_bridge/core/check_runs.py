"""Running checks outside the daemon, a few at a time. A run goes on while the daemon restarts."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from agent_bridge.kernel.context import Runtime, Service
from agent_bridge.model.checks import CheckOrder, CheckRun
from agent_bridge.model.process import NO_PROCESS, Process
from agent_bridge.runner import tree
from agent_bridge.search.masking import mask
from agent_bridge.system import processes
from agent_bridge.system.exits import on_exit
from agent_bridge.wire import dial
from agent_bridge.wire.home import launch_command

MOST_STARTS = 3  # its process may be killed, or the machine may stop
START_TIME_LIMIT = 60.0
FORGOTTEN_AFTER = 7 * 86_400  # the files of a run that nobody has come back for


class CheckRuns(Service):
    def __init__(self, hub: Runtime) -> None:
        super().__init__(hub)
        self._folder = hub.home / "checks"
        self._under_way = 0
        self._room = asyncio.Condition()

    async def start(self) -> None:
        for order in self._folder.glob("*.order"):
            if order.stat().st_mtime < self.hub.now() - FORGOTTEN_AFTER:
                self.discard(order.stem)

    def busy(self) -> bool:
        return self._under_way > 0

    async def run(
        self,
        key: str,
        command: str,
        folder: str,
        environments: Sequence[Process] = (),
        variables: dict[str, str] | None = None,
    ) -> CheckRun:
        """Run the command, or join the run that an earlier call or daemon started with this key.

        The key is letters, digits and hyphens. Call `discard` once the result is stored or no longer wanted.
        """
        if found := self._result(key):
            return found
        async with self._room:
            if not processes.alive(self._process(key)):
                await self._room.wait_for(lambda: self._under_way < self.hub.config.checks.concurrency)
            self._under_way += 1
        try:
            order = CheckOrder(command, folder, self.hub.config.checks.time_limit, list(environments), variables or {})
            return await self._see_through(key, order)
        finally:
            self._under_way -= 1
            async with self._room:
                self._room.notify_all()

    def discard(self, key: str) -> None:
        """End the run if it is still going, and remove its files."""
        if processes.alive(process := self._process(key)) and not self._result(key):
            with suppress(psutil.Error):
                psutil.Process(process[0]).terminate()
        for path in self._folder.glob(f"{key}.*"):
            with suppress(OSError):
                path.unlink()

    async def _see_through(self, key: str, order: CheckOrder) -> CheckRun:
        complaint = ""
        for _ in range(MOST_STARTS):
            if not (processes.alive(self._process(key)) or self._result(key)):
                complaint = await self._launch(key, order)
            process, ended = self._process(key), asyncio.Event()
            if process != NO_PROCESS:
                on_exit(process, ended.set)
                await ended.wait()
            if found := self._result(key):
                return found
            await asyncio.to_thread(tree.end, process)  # what a killed run has left behind
        return CheckRun(mask(order.command), "broken", output=complaint or "Its process was killed each time.")

    async def _launch(self, key: str, order: CheckOrder) -> str:
        """Start the run's process. Returns its complaint, if it has one."""
        try:
            self._folder.mkdir(exist_ok=True)
            self._file(key, "order").write_bytes(msgspec.json.encode(order))
        except OSError as error:
            return str(error)
        command = launch_command("check-runner", str(self.hub.home), str(self._file(key, "order")), bare=False)
        return await asyncio.to_thread(dial.launch, command, None, START_TIME_LIMIT)

    def _file(self, key: str, kind: str) -> Path:
        return self._folder / f"{key}.{kind}"

    def _process(self, key: str) -> Process:
        with suppress(FileNotFoundError, msgspec.DecodeError):
            process: Process = msgspec.json.decode(self._file(key, "pid").read_bytes(), type=tuple[int, float])
            return process
        return NO_PROCESS

    def _result(self, key: str) -> CheckRun | None:
        with suppress(FileNotFoundError, msgspec.DecodeError):  # a power cut can leave it empty
            return msgspec.json.decode(self._file(key, "result").read_bytes(), type=CheckRun)
        return None
